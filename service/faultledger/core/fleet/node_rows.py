"""The stored state of nodes: their standings, holds and tasks, the inventory, and the scheduler's reports."""

from collections.abc import Iterable, Mapping

from faultledger.core.fleet.fault_rows import Quarantine
from faultledger.core.fleet.rows import Holder, Row, Stored
from faultledger.model.decisions import Standing
from faultledger.model.levels import STANDINGS
from faultledger.model.names import WHOLE_NODE, name_key

# The kinds of task that several features look for.
REPAIRS, VERIFY, ESCALATIONS = "repair", "verify", "escalate"


class HoldRow(Stored, kw_only=True):
    position: int
    name: str
    standing: int
    since: int
    until: int | None = None
    actor: str | None = None
    window: str | None = None  # the planned work that it is for
    on_behalf_of: str | None = None
    reason: str | None = None
    allows_planned_reboot: bool = False


class Result(Stored, kw_only=True):
    """How a task ended on one node."""

    outcome: str
    message: str | None = None
    values: dict[str, float] = {}


class Task(Stored, kw_only=True):
    """One node's part in a decision that awaits an executor or a person. See `kernel.tasks`."""

    seq: int
    since: int
    causes: list[int]
    codes: list[str]
    shadow: bool = False
    reason: str = ""
    claimed_by: str | None = None
    claimed_at: int | None = None
    peers: list[str] = []  # the other nodes that have yet to answer
    results: dict[str, Result] = {}  # of those that have
    callers: list[str] = []  # of a repair: the devices whose faults it is for


class CurrentExplanation(Stored, kw_only=True):
    level: str | None
    codes: list[str]
    rule: str
    reason: str


class PlannedCordon(Stored, kw_only=True):
    """Keeps a healthy node out for work on it. That bars no repair, calls for no check and is nothing to the guard."""

    rule: str
    reason: str
    position: int
    owner: str  # the key of the work's row. Work that timers began can share a position.


class Target(Holder, kw_only=True):
    name: str | None = None
    wanted: int = 0  # by faults and quarantines
    automatic: int = 0  # the same, after the guard and probation
    standing: int = 0  # as last decided, with holds and the wait for a check
    holds: dict[str, HoldRow] = {}
    quarantines: dict[str, Quarantine] = {}
    # On a node with checks: it has been out, for a fault or under a hold, and no check has passed since.
    unchecked_fault: bool = False
    unchecked_hold: bool = False
    routine_check: str | None = None  # of the whole node: why it awaits one
    planned: PlannedCordon | None = None  # of the whole node
    carried_out: list[int] = []  # when its latest repairs were ordered
    seq: int | None = None
    since: int | None = None
    present: CurrentExplanation | None = None  # for the audit views, where the decision's is out of date

    @property
    def is_unchecked(self) -> bool:
        return self.unchecked_fault or self.unchecked_hold or self.routine_check is not None


class Outage(Stored, kw_only=True):
    seq: int
    since: int
    reason: str
    unapplied: bool = False  # `apply` has yet to say that the scheduler has taken the node out
    only_down: bool = False  # our own standing is in service, and the scheduler has it down
    out_seq: int | None = None  # the decision that took it out, where that is not `seq`
    # For the review: see `standings.outages`.
    causes: list[str] = []  # all so far, as they came
    cause: str | None = None  # the one that gets its hours now, where that is not the first
    next_causes: list[str] = []  # the other open faults' codes, as they came
    planned: bool = False
    began_planned: bool = False
    trouble: str | None = None  # the first faults, quarantine or failed check
    fault_at: int | None = None  # when that began
    work: str | None = None  # the first of `hold` and `window`
    person: bool = False  # one gave an order or an answer
    retired: bool = False  # the whole node


class Node(Row, kw_only=True):
    kind = "node"
    name: str
    targets: dict[str, Target] = {}
    out: bool = False
    waiting: int | None = None  # its place in the guard's queue
    tasks: dict[str, dict[str, Task]] = {}  # by kind and device
    live_seq: int | None = None  # its last standing decision outside shadow mode
    outage: Outage | None = None  # by live decisions
    merged_at: int | None = None  # when it last took an alias's place. An outage that began then is the alias's too
    # These last for an outage, live or in shadow.
    out_since: int | None = None
    rebooted: bool = False
    out_for: list[str] = []  # all the codes and rules that have called it out; of a node that waits, those that do

    def tasks_of(self, kind: str) -> Mapping[str, Task]:
        """By device."""
        return self.tasks.get(kind, {})

    @property
    def node_action(self) -> Standing:
        return STANDINGS[max([target.standing for target in self.targets.values()], default=0)]

    @property
    def planned(self) -> PlannedCordon | None:
        whole = self.targets.get(WHOLE_NODE)
        return whole.planned if whole else None

    @property
    def is_unchecked(self) -> bool:
        return any(target.is_unchecked for target in self.targets.values())

    @property
    def awaits_full_check(self) -> bool:
        """It has been out for a fault or under a hold, so its check is no routine one."""
        return any(target.unchecked_fault or target.unchecked_hold for target in self.targets.values())

    @property
    def has_unchecked_fault(self) -> bool:
        return any(target.unchecked_fault for target in self.targets.values())


class DeviceRow(Stored, kw_only=True):
    name: str
    aliases: list[str] = []
    cores: float | None = None
    memory: float | None = None
    parent: str | None = None
    serial: str | None = None


def count_whole(devices: dict[str, DeviceRow]) -> int:
    """A GPU counts once, however many instances it has."""
    return sum(device.parent is None for device in devices.values())


class InventoryRow(Row, kw_only=True):
    kind = "inventory"
    name: str
    aliases: list[str] = []
    devices: dict[str, DeviceRow] = {}
    rack: str | None = None
    domains: dict[str, str] = {}  # by kind, in lower case
    labels: dict[str, str] = {}
    driver: str | None = None
    model: str | None = None
    checks: bool = False
    booted_before: int = 0  # a boot up to this time is no news: it has been checked, or is to be, or needs no check
    cleared_at: int | None = None  # when it last passed a check, or was let back without one

    @property
    def labels_in_index(self) -> Iterable[str]:
        return self.domain_names.keys()

    @property
    def domain_names(self) -> dict[str, str]:
        """`leaf=leaf10` and the like, the rack among them, by their keys."""
        names = [f"{kind}={name}" for kind, name in (*self.domains.items(), ("rack", self.rack)) if name]
        return {name.lower(): name for name in names}

    @property
    def has_only_a_count(self) -> bool:
        """Its devices, if any, are 0, 1, 2…, and nothing else is known of them."""
        return all(self.devices.get(str(n)) == DeviceRow(name=str(n)) for n in range(len(self.devices)))

    @property
    def gpus(self) -> int | None:
        return count_whole(self.devices) or None

    @property
    def units(self) -> list[str]:
        """The devices that a rank runs on: a GPU that has instances is not one of them."""
        parents = {device.parent for device in self.devices.values()}
        return [key for key in self.devices if key not in parents]


class SchedulerRow(Row, kw_only=True):
    """Only for a node of which the scheduler says any of these."""

    kind = "scheduler"
    name: str
    since: int
    position: int
    down: bool = False
    drained: bool = False
    busy: bool = False
    cpu_only: bool = False
    in_pods: bool = False
    off: bool = False
    rebooting: bool = False
    was_down: bool = False  # just before it was `off`
    machine: str | None = None
    message: str | None = None


def domain_keys(rack: str | None, domain: str | None) -> set[str]:
    """Of an order's rack and domain, as the inventory files its nodes."""
    given = filter(None, (rack and f"rack={rack}", domain))
    return {"=".join(map(name_key, each.split("=", 1))) for each in given}
