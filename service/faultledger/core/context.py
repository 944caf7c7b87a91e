"""What the fold works with while it takes one entry or timer: the time, the state, and the work that is left."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from faultledger.core.compiled_policy import CodeSettings
from faultledger.core.incidents.rows import Incident
from faultledger.core.job_rows import Job, JobFault
from faultledger.core.rows import Fault, Node, Target
from faultledger.core.state import State
from faultledger.model.decisions import Decision, DecisionHeader
from faultledger.model.names import WHOLE_NODE
from faultledger.model.output import (
    FaultRecord,
    GpuCount,
    Issued,
    JobRecord,
    Note,
    OutageRecord,
    RecoveryRecord,
    RepairRecord,
)
from faultledger.model.times import iso

if TYPE_CHECKING:
    from faultledger.core.demands import Demand

D = TypeVar("D", bound=Decision)
T = TypeVar("T", int, str)

MAX_CAUSES = 16


class FallReason(NamedTuple):
    """Why a standing may fall. What held it up is gone by the time it is settled, so this is noted beforehand."""

    rule: str
    reason: str
    causes: tuple[int, ...] = ()
    actor: str | None = None


def first_and_latest(positions: Iterable[int]) -> list[int]:
    ordered = sorted(set(positions))
    del ordered[1 : 1 - MAX_CAUSES]
    return ordered


def add_sorted(ordered: list[T], item: T) -> None:
    """For a list without repeats that can be as long as the fleet, and grows by one node at a time."""
    index = bisect_left(ordered, item)
    if ordered[index : index + 1] != [item]:
        ordered.insert(index, item)


class RuleContext:
    """What a rule's hooks may do: read the state, take notes, and queue faults and nodes. They issue no decision."""

    def __init__(self, state: State, *, keep_audit: bool) -> None:
        self.state = state
        self.keep_audit = keep_audit
        self.now = 0
        self.position = 0
        self.firing = False  # a timer is being folded, and `position` is the entry that comes after it

        self.to_judge: dict[str, Fault] = {}
        self.touched: set[str] = set()
        self.falls: dict[tuple[str, str], FallReason] = {}  # by node and device
        self.notes: list[Note] = []
        self.ended_jobs: dict[int, JobRecord] = {}
        self.changed_incidents: dict[int, Incident] = {}
        self.incident_news: list[Incident] = []  # to be announced

    def passed(self, end: int) -> bool:
        """A window includes its end: entries at that instant are inside it, and only its timer is past it."""
        return end < self.now or (self.firing and end == self.now)

    def own_cause(self) -> list[int]:
        """The entry that is being folded, unless a timer is."""
        return [] if self.firing else [self.position]

    def next_order(self) -> int:
        meta = self.state.meta
        meta.order += 1
        return meta.order

    def code_of(self, fault: Fault) -> CodeSettings:
        policy = self.state.policy
        return policy.codes.get(fault.code, policy.unlisted)

    def code_name(self, fault: Fault) -> str:
        return self.code_of(fault).name or fault.name

    def judge_later(self, fault: Fault) -> None:
        self.to_judge[fault.key] = fault

    def touch(self, node: str, device: str = WHOLE_NODE, fall: FallReason | None = None) -> None:
        """Has the node's standings settled."""
        self.touched.add(node)
        if fall:
            self.falls[node, device] = fall

    def target(self, node: str, device: str, node_name: str, device_name: str | None) -> tuple[Node, Target]:
        """Finds or adds a target, to be changed. Settling drops it again if nothing came of it."""
        state = self.state
        listed = state.inventory.get(node)
        row = state.nodes.get(node)
        if row is None:
            row = Node(key=node, name=listed.name if listed else node_name)
            state.put(row)
        target = row.targets.get(device)
        if target is None:
            known = listed.devices.get(device) if listed else None
            target = row.targets[device] = Target(name=known.name if known else device_name if device else None)
        self.touched.add(node)
        return row, target

    def note(self, kind: str, text: str, position: int | None = None, **about: str | None) -> None:
        meta = self.state.meta
        meta.notes += 1
        if self.keep_audit:
            place = position or self.position
            self.notes.append(Note(number=meta.notes, at=self.now, position=place, kind=kind, text=text, **about))

    def note_fault(self, fault: Fault, kind: str, text: str, position: int | None = None, **more: str | None) -> None:
        device = self.state.nodes[fault.node].targets[fault.device].name
        self.note(kind, text, position, node_key=fault.node, device=device, code=self.code_name(fault), **more)


class Context(RuleContext):
    """What stages, and the handlers of entries and timers, may do as well."""

    def __init__(self, state: State, *, keep_audit: bool) -> None:
        super().__init__(state, keep_audit=keep_audit)
        self.general_fall: FallReason | None = None  # for every target that has none of its own
        self.settled: list[tuple[Node, list[Demand]]] = []  # from the standings, for the stages after them
        self.job_events: dict[str, list[tuple[str, Any]]] = {}
        self.reported_faults: dict[str, list[JobFault]] = {}  # by job: what an agent or a stress test found

        self.decisions: list[Issued] = []
        self.fault_records: dict[int, FaultRecord] = {}
        self.outage_records: dict[int, OutageRecord] = {}
        self.repair_records: dict[int, RepairRecord] = {}
        self.recovery_records: dict[tuple[int, int], RecoveryRecord] = {}
        self.gpu_counts: list[GpuCount] = []
        self.changed_jobs: set[str] = set()
        self._stamp = (-1, "")

    def end_step(self) -> None:
        self.firing, self.general_fall = False, None
        self.incident_news.clear()
        for left in (self.to_judge, self.touched, self.falls, self.settled, self.job_events, self.reported_faults):
            left.clear()

    def tell_job(self, job: Job, event: str, detail: Any = None) -> None:
        """Jobs act last, once the standings and repairs are out."""
        self.job_events.setdefault(job.key, []).append((event, detail))

    def next_header(self) -> DecisionHeader:
        """Takes the next `seq`, so the decision that gets it must be issued."""
        state = self.state
        meta = state.meta
        meta.seq += 1
        if self._stamp[0] != self.now:
            self._stamp = self.now, iso(self.now)
        return {
            "id": f"{meta.cluster}:{meta.seq}",
            "seq": meta.seq,
            "cluster": meta.cluster,
            "time": self._stamp[1],
            "policy": state.policy_version,
            "shadow": state.policy.shadow,
        }

    def issue(self, decision: D, node: str | None = None) -> D:
        self.decisions.append(Issued(decision.seq, self.now, self.position, self.firing, node, decision))
        return decision
