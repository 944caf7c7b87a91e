"""A cluster's rows in memory, with the indexes that make each look-up independent of the fleet's size.

Every index follows from single rows, so rows can be loaded in any order. Decisions never depend on an index's order.
"""

from bisect import insort
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from functools import cache
from heapq import heappop, heappush
from typing import Any, ClassVar, Protocol, TypeVar

import msgspec

from faultledger.core.fleet.fault_rows import Fault
from faultledger.core.fleet.job_rows import Job, Placement, Pod
from faultledger.core.fleet.label_index import LabelIndex
from faultledger.core.fleet.node_rows import InventoryRow, Node, SchedulerRow
from faultledger.core.fleet.policy import CHECKS, Policy
from faultledger.core.fleet.rows import Meta, PolicyRow, Row
from faultledger.core.fleet.timer_queue import TimerQueue
from faultledger.model.names import NODE_SILENT, WHOLE_NODE, device_key, name_key
from faultledger.model.output import StateRow

_SHARED_ROWS: tuple[type[Row], ...] = (Meta, PolicyRow, Node, Fault, InventoryRow, SchedulerRow, Job, Placement)
_decoder = cache(msgspec.json.Decoder)
_encode = msgspec.json.Encoder().encode

K = TypeVar("K")
I = TypeVar("I", bound="RowIndex")  # noqa: E741
R = TypeVar("R", bound=Row)
Compile = Callable[[dict[str, Any], dict[str, Any] | None], Policy]


@cache
def _default_policy(compile_policy: Compile) -> Policy:
    return compile_policy({}, None)


def discard(index: dict[K, dict[str, Any]], outer: K, inner: str) -> None:
    if (group := index.get(outer)) is not None:
        group.pop(inner, None)
        if not group:
            del index[outer]


class NodeCache(Protocol):
    """Keeps something of each node, until the node is among those that have changed."""

    changed: set[str]


class RowIndex:
    """A feature's own look-up over rows of some kinds."""

    kinds: ClassVar[tuple[type[Row], ...]]

    def __init__(self, state: "State") -> None:
        self.state = state

    def changed(self, old: Any, new: Any) -> None:
        """A row was added, replaced or removed."""
        raise NotImplementedError


class _Kind(msgspec.Struct):
    """The rows of one kind, and all that has to follow when one is added, replaced or removed."""

    table: dict[str, Any]
    filer: "_Filer | None"  # keeps the state's own indexes
    labels: LabelIndex | None
    indexes: list[RowIndex]


class State:
    def __init__(
        self, meta: Meta, rows: Iterable[type[Row]], indexes: Iterable[type[RowIndex]], compile_policy: Compile
    ) -> None:
        kinds = (*_SHARED_ROWS, *rows)
        self._decoders = {kind.kind: _decoder(kind) for kind in kinds}
        self._compile_policy = compile_policy
        self.tables: dict[str, dict[str, Any]] = {kind: {} for kind in self._decoders}
        self.nodes: dict[str, Node] = self.tables[Node.kind]
        self.inventory: dict[str, InventoryRow] = self.tables[InventoryRow.kind]
        self.scheduler: dict[str, SchedulerRow] = self.tables[SchedulerRow.kind]
        self.jobs: dict[str, Job] = self.tables[Job.kind]
        self.placements: dict[str, Placement] = self.tables[Placement.kind]
        self.changed: dict[tuple[str, str], Row | None] = {}
        self._unstored: set[tuple[str, str]] = set()  # those of `changed` that are new
        self.timers = TimerQueue(self.tables)
        self._expiries: list[tuple[int, str, str]] = []  # a heap of (time, kind, key), with items that no longer hold

        self.meta = self.tables[Meta.kind][meta.key] = meta
        self.policy = _default_policy(compile_policy)
        self.policy_version = 0

        self.faults: dict[str, dict[str, dict[str, Fault]]] = {}  # node, device, code
        self.active: dict[str, dict[str, Fault]] = {}  # by node: those with an episode or a quarantine
        self.faults_by_job: dict[tuple[str, str], dict[str, Fault]] = {}  # by (job, code): those with an episode
        self.node_aliases: dict[str, str] = {}
        self.device_aliases: dict[str, dict[str, str]] = {}
        self.kin: dict[str, dict[str, tuple[str, ...]]] = {}  # node, device: see `reach`
        self.pods: dict[str, dict[str, list[Pod]]] = {}  # node, job
        self.reserved: dict[str, dict[str, list[str]]] = {}  # node, job
        self.silenced: dict[str, dict[str, Fault]] = {}  # by silence
        self.units: dict[str, list[str]] = {}  # by node: `InventoryRow.units`, which every placement asks for
        self.node_caches: dict[Hashable, NodeCache] = {}
        self._indexes = {kind: kind(self) for kind in indexes}
        self._kinds = {
            kind.kind: _Kind(
                self.tables[kind.kind],
                _FILERS.get(kind.kind),
                None if kind.labels_in_index is Row.labels_in_index else LabelIndex(),
                [index for index in self._indexes.values() if kind in index.kinds],
            )
            for kind in kinds
        }

    def table(self, kind: type[R]) -> dict[str, R]:
        return self.tables[kind.kind]

    def index(self, kind: type[I]) -> I:
        return self._indexes[kind]  # type: ignore[return-value]

    def labelled(self, kind: type[R], label: str) -> dict[str, R]:
        labels = self._kinds[kind.kind].labels
        return labels.rows_with(label) if labels else {}

    def standby_for(self, node: str) -> Collection[str]:
        return self.labelled(Placement, node).keys()

    def resolve_node(self, name: str) -> str:
        key = name_key(name)
        return self.node_aliases.get(key, key)

    def resolve_device(self, node: str, name: str | None) -> str:
        key = device_key(name)
        aliases = self.device_aliases.get(node)
        return aliases.get(key, key) if aliases else key

    def node_name(self, node: str, otherwise: str) -> str:
        known = self.inventory.get(node) or self.nodes.get(node)
        return known.name if known else otherwise

    def nodes_in(self, names: Iterable[str], domains: Iterable[str]) -> dict[str, str]:
        """The names of these nodes and of those in the domains, by their keys."""
        found = {self.resolve_node(name): name for name in names}
        for domain in domains:
            found |= {key: listed.name for key, listed in self.labelled(InventoryRow, domain).items()}
        return found

    def code_name(self, fault: Fault) -> str:
        return self.policy.code(fault.code).name or fault.name

    def faults_on(self, node: str, device: str | None = None) -> list[Fault]:
        """Remembered ones too; with no `device`, those of the node and all its devices."""
        by_device = self.faults.get(node, {})
        groups = by_device.values() if device is None else [by_device.get(device, {})]
        return sorted((fault for group in groups for fault in group.values()), key=lambda fault: fault.key)

    def fault(self, node: str, device: str, code: str) -> Fault | None:
        return self.faults.get(node, {}).get(device, {}).get(code)

    def silent_fault(self, node: str) -> Fault | None:
        """Its `node-silent`, while that is open."""
        fault = self.fault(node, WHOLE_NODE, NODE_SILENT)
        return fault if fault and fault.episode and fault.episode.open else None

    def has_checks(self, node: str) -> bool:
        """Whether it returns to service only after a pass."""
        listed = self.inventory.get(node)
        return listed is not None and listed.checks and CHECKS in self.policy.sections

    def active_on(self, node: str) -> list[Fault]:
        active = self.active.get(node)
        return [active[key] for key in sorted(active)] if active else []

    def is_at_rest(self, key: str) -> bool:
        """Only the memory of past faults is left of it, if that, so the coming and going of jobs changes nothing."""
        if (node := self.nodes.get(key)) is None:
            return True
        if node.tasks or node.timers or node.outage or key in self.active:
            return False
        for target in node.targets.values():  # noqa: SIM110 - a generator takes twice as long, for each node of each job
            if target.standing or target.quarantines:
                return False
        return True

    def all_active(self) -> Iterator[Fault]:
        for node in sorted(self.active):
            yield from self.active_on(node)

    def reach(self, node: str, device: str) -> tuple[str, ...]:
        """The devices that a fault on this one hits: a GPU's instances, or an instance's GPU. Empty: all."""
        if not device:
            return ()
        return self.kin[node].get(device, (device,)) if node in self.kin else (device,)

    def jobs_on(self, node: str, device: str) -> list[str]:
        if not (jobs := self.pods.get(node)):
            return []
        reached = self.reach(node, device)
        return sorted(job for job, pods in jobs.items() if any(pod.occupies(reached) for pod in pods))

    def jobs_with_pods_on(self, node: str) -> list[Job]:
        return [self.jobs[key] for key in self.pods.get(node, ())]

    def save(self, row: Row) -> None:
        self.changed[row.kind, row.key] = row

    def put(self, row: Row) -> None:
        """Adds a row, or takes the place of another object with its key."""
        identity = row.kind, row.key
        if self._replace(row.kind, row.key, row) is None and identity not in self.changed:
            self._unstored.add(identity)
        self.changed[identity] = row

    def remove(self, row: Row) -> None:
        identity = row.kind, row.key
        self._replace(row.kind, row.key, None)
        if identity in self._unstored:  # in a backlog, most jobs come and go between two commits
            self._unstored.remove(identity)
            del self.changed[identity]
        else:
            self.changed[identity] = None

    def keep_until(self, row: Row, time: int) -> None:
        """For a row that no stage reads. Unlike a timer, its end is no step, and so needs no `tick` in a quiet log."""
        row.expires = time
        heappush(self._expiries, (time, row.kind, row.key))
        self.save(row)

    def expire(self, before: int) -> None:
        expiries = self._expiries
        while expiries and expiries[0][0] < before:
            time, kind, key = heappop(expiries)
            row = self.tables[kind].get(key)
            if row is None or row.expires != time:
                continue
            if left := row.after_expiry():
                self.put(left)
            else:
                self.remove(row)

    def load(self, rows: Iterable[StateRow]) -> None:
        for row in rows:
            self._replace(row.kind, row.key, None if row.value is None else self._decoders[row.kind].decode(row.value))
        self.expire(before=self.meta.clock)  # such rows are gone already, and a reader must not pile up their items
        for of_kind in self._kinds.values():
            if of_kind.labels:
                of_kind.labels.catch_up()  # readers share a state between threads, so a look-up must change nothing

    def take_changes(self) -> list[StateRow]:
        rows = [StateRow(kind, key, _encode(row) if row else None) for (kind, key), row in self.changed.items()]
        self.forget_changes()
        return rows

    def forget_changes(self) -> None:
        self.changed.clear()
        self._unstored.clear()

    def all_rows(self) -> list[StateRow]:
        return [StateRow(row.kind, row.key, _encode(row)) for table in self.tables.values() for row in table.values()]

    def _replace(self, kind: str, key: str, row: Row | None) -> Row | None:
        """Gives the row that was there."""
        of_kind = self._kinds[kind]
        old: Row | None = of_kind.table.pop(key, None)
        if old is not None and old.timers:
            self.timers.drop(old)
        if row is not None:
            of_kind.table[key] = row
            if row.timers:
                self.timers.watch_all(row)
            if row.expires is not None:
                heappush(self._expiries, (row.expires, kind, key))
        elif old is None:
            return None
        if of_kind.labels:
            of_kind.labels.changed(key, old, row)
        if of_kind.filer:
            of_kind.filer(self, old, row)
        for index in of_kind.indexes:
            index.changed(old, row)
        return old

    def file_activity(self, fault: Fault) -> None:
        if fault.episode or fault.quarantines:
            self.active.setdefault(fault.node, {})[fault.key] = fault
        else:
            discard(self.active, fault.node, fault.key)

    def attach_jobs(self, fault: Fault, jobs: list[str]) -> None:
        if episode := fault.episode:
            for job in episode.jobs:
                discard(self.faults_by_job, (job, fault.code), fault.key)
            episode.jobs = jobs
            for job in jobs:
                self.faults_by_job.setdefault((job, fault.code), {})[fault.key] = fault

    def file_node(self, node: Node) -> None:
        """After it was changed in place."""
        for index in self._kinds[Node.kind].indexes:
            index.changed(node, node)
        self._node_changed(node.key)

    def _node_changed(self, node: str) -> None:
        for each in self.node_caches.values():
            each.changed.add(node)

    def set_silences(self, fault: Fault, silences: list[str]) -> None:
        if episode := fault.episode:
            for silence in episode.silences:
                discard(self.silenced, silence, fault.key)
            episode.silences = silences
            for silence in silences:
                self.silenced.setdefault(silence, {})[fault.key] = fault

    def replace_pod(self, placement: Placement, pod: Pod) -> None:
        """As a `put` of the placement with this pod in it, at a cost that does not grow with the job."""
        old = placement.pods[pod.index]
        placement.pods[pod.index] = pod
        self.pods[old.node][placement.key].remove(old)
        if not self.pods[old.node][placement.key]:
            discard(self.pods, old.node, placement.key)
        insort(self.pods.setdefault(pod.node, {}).setdefault(placement.key, []), pod, key=lambda each: each.index)
        self._node_changed(old.node)
        self._node_changed(pod.node)
        self.save(placement)

    def reserve(self, job: Job, devices: dict[str, list[str]]) -> None:
        """Replaces all that the job's recovery has reserved."""
        if recovery := job.recovery:
            for node in recovery.reserved:
                discard(self.reserved, node, job.key)
                self._node_changed(node)
            recovery.reserved = devices
            for node, ids in devices.items():
                self.reserved.setdefault(node, {})[job.key] = ids
                self._node_changed(node)

    def _file_fault(self, old: Fault | None, new: Fault | None) -> None:
        if old:
            discard(self.faults.get(old.node, {}), old.device, old.code)
            if not self.faults.get(old.node):
                self.faults.pop(old.node, None)
            discard(self.active, old.node, old.key)
            for job in old.episode.jobs if old.episode else ():
                discard(self.faults_by_job, (job, old.code), old.key)
            for silence in old.episode.silences if old.episode else ():
                discard(self.silenced, silence, old.key)
            self._node_changed(old.node)
        if new:
            self.faults.setdefault(new.node, {}).setdefault(new.device, {})[new.code] = new
            if new.episode or new.quarantines:
                self.file_activity(new)
                self.attach_jobs(new, new.episode.jobs if new.episode else [])
                self.set_silences(new, new.episode.silences if new.episode else [])
            self._node_changed(new.node)

    def _file_listed(self, old: InventoryRow | None, new: InventoryRow | None) -> None:
        if old:
            for index in (self.device_aliases, self.kin, self.units):
                index.pop(old.key, None)
            for alias in map(name_key, old.aliases):
                if self.node_aliases.get(alias) == old.key:
                    del self.node_aliases[alias]
        if new:
            self.units[new.key] = new.units
            self.node_aliases.update(dict.fromkeys(map(name_key, new.aliases), new.key))
            if aliases := {device_key(a): key for key, device in new.devices.items() for a in device.aliases}:
                self.device_aliases[new.key] = aliases
            for key, device in new.devices.items():
                if device.parent:
                    kin = self.kin.setdefault(new.key, {})
                    kin[key] = key, device.parent
                    kin[device.parent] = (*kin.get(device.parent, (device.parent,)), key)
        self._file_row_of_node(old, new)

    def _file_row_of_node(self, old: Any, new: Any) -> None:
        self._node_changed((new or old).key)

    def _file_placement(self, old: Placement | None, new: Placement | None) -> None:
        on_node = self.pods
        if old:
            for pod in old.pods:
                discard(on_node, pod.node, old.key)
        if new:
            for pod in new.pods:
                on_node.setdefault(pod.node, {}).setdefault(new.key, []).append(pod)
        for node_cache in self.node_caches.values():
            for each in filter(None, (old, new)):
                node_cache.changed.update(each.nodes, each.standby or ())

    def _file_job(self, old: Job | None, new: Job | None) -> None:
        if old and old.recovery:
            for node in old.recovery.reserved:
                discard(self.reserved, node, old.key)
                self._node_changed(node)
        if new and new.recovery:
            self.reserve(new, new.recovery.reserved)

    def _file_policy(self, _: PolicyRow | None, new: PolicyRow | None) -> None:
        if new:
            self.policy, self.policy_version = self._compile_policy(new.user, new.defaults), new.version

    def _file_meta(self, _: Meta | None, new: Meta | None) -> None:
        self.meta = new or self.meta


_Filer = Callable[[State, Any, Any], None]
_FILERS: dict[str, _Filer] = {
    Fault.kind: State._file_fault,
    InventoryRow.kind: State._file_listed,
    Node.kind: State._file_row_of_node,
    SchedulerRow.kind: State._file_row_of_node,
    Placement.kind: State._file_placement,
    Job.kind: State._file_job,
    PolicyRow.kind: State._file_policy,
    Meta.kind: State._file_meta,
}
