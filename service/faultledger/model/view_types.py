"""The current state as the REST API shows it. `views` fills these in."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from faultledger.model.entries import Rendezvous
from faultledger.model.output import Step


class FaultView(Struct, kw_only=True):
    device: str | None
    code: str
    level: str
    action: str  # the standing that its level calls for
    rule: str
    open: bool  # false while a duration rule outlasts the fault's recovery
    opened_at: datetime
    repeats: int
    hidden_by: str | None
    message: str | None
    causes: list[int]
    incident: int | None = None
    position: int | None = None  # the report that opened it; `causes` may begin with a trigger on another node


class HiddenFault(Struct, kw_only=True):
    node: str
    device: str | None
    code: str
    level: str
    opened_at: datetime
    message: str | None
    hidden_by: str  # silence, window, or another filter
    silences: list[str]
    windows: list[str] = []  # those that hold its node, if a window hides it


class QuarantineView(Struct, kw_only=True):
    device: str | None
    code: str | None
    rule: str
    level: str
    reason: str
    since: datetime
    until: datetime | None  # null while the fault is open, or when only an operator lifts it


class CountView(Struct, kw_only=True):
    device: str | None
    code: str
    rule: str
    count: int
    times: int
    within: float
    expires: list[datetime] = []  # when each of them leaves the window, oldest first


class HoldView(Struct, kw_only=True):
    node: str
    device: str | None
    name: str
    action: str
    actor: str | None
    on_behalf_of: str | None
    reason: str | None
    since: datetime
    until: datetime | None
    planned: bool = False  # a window or a rollout has set it, and lifts it


class SilenceView(Struct, kw_only=True):
    name: str
    node: str | None
    device: str | None
    code: str | None
    rack: str | None
    discard: bool
    actor: str | None
    reason: str | None
    since: datetime
    until: datetime
    hiding: int


class RepairView(Struct, kw_only=True):
    node: str
    device: str | None
    method: str
    decision: int
    since: datetime
    shadow: bool
    reason: str = ""
    claimed_by: str | None = None
    waits_for_jobs: bool = False
    jobs: list[str] = []  # the registered ones that it waits for
    waits_for_apply: bool = False  # to take the node out of the scheduler; until then more jobs may start
    deadline: datetime | None = None  # when it fails for want of an answer; null while none is running


class CheckView(Struct, kw_only=True):
    node: str
    decision: int
    since: datetime
    shadow: bool
    claimed_by: str | None = None
    deadline: datetime | None = None  # as a repair's
    task: str | None = None  # which the node must pass too


class TaskView(Struct, kw_only=True):
    """An outstanding `run_task`."""

    decision: int
    campaign: str
    task: str
    nodes: list[str]  # the same on both nodes of a pair
    is_rollout: bool
    since: datetime
    shadow: bool
    claimed_by: str | None = None


class CampaignView(Struct, kw_only=True):
    name: str
    kind: str  # test or rollout
    task: str
    state: str  # running, halted or ending
    halted_because: str | None
    pairs: bool
    max_out: int
    since: datetime
    actor: str | None
    reason: str | None
    shadow: bool
    total: int
    to_do: int
    unavailable: dict[str, list[str]] = {}  # those of `to_do` that cannot start, by the reason, such as `powered down`
    lacks_room: bool = False  # none is under way, and the guard's cap lets none start
    passed: int
    active: dict[str, str]  # by node: waiting (for jobs), working, rebooting, settling or checking
    failed: list[str]
    domains: list[str]
    untested: list[str]


class OrdersView(Struct, kw_only=True):
    """What a node's agent has to do. Shadow orders are left out."""

    node: str
    repairs: list[RepairView]
    check: CheckView | None
    jobs: list[str]
    interval: float  # seconds until the next heartbeat is due
    registered: bool  # the inventory has the node, with `checks`
    now: datetime | None = None  # by the service's clock
    devices: list["DeviceView"] = []  # as the inventory lists them
    held: list[str] = []  # the devices that no reset may reach
    task: TaskView | None = None


class EscalationView(Struct, kw_only=True):
    """A target that needs a person."""

    node: str
    device: str | None
    action: str  # escalate or overdue
    decision: int
    since: datetime
    codes: list[str]
    reason: str
    shadow: bool
    explained_by: str | None = None  # the kind of a problem of the cluster's that accounts for it
    began_at: datetime | None = None  # of the outage, or of an earlier one whose repairs count against the target


class IncidentView(Struct, kw_only=True):
    incident: int
    domain: str
    decision: int
    shadow: bool
    began_at: datetime
    opened_at: datetime
    codes: list[str]
    nodes: list[str]
    still_faulty: list[str]
    jobs: list[str]
    suspects: list[str]
    repairing: bool  # an operator has let its repairs go ahead


class GatheringView(Struct, kw_only=True):
    """Faults that will open an incident, once others have had time to join."""

    domains: list[str]
    codes: list[str]
    nodes: list[str]


class WindowView(Struct, kw_only=True):
    name: str
    nodes: list[str]  # until it begins, only those that the order named
    rack: str | None
    domain: str | None
    since: datetime
    until: datetime
    begun: bool
    actor: str | None
    reason: str | None


class SchedulerView(Struct, kw_only=True):
    down: bool
    drained: bool
    busy: bool
    message: str | None
    since: datetime
    cpu_only: bool = False
    off: bool = False
    rebooting: bool = False
    machine: str | None = None

    @property
    def is_out(self) -> bool:
        return self.down or self.drained


class DeviceView(Struct, kw_only=True):
    id: str
    aliases: list[str]
    parent: str | None
    serial: str | None


class InventoryView(Struct, kw_only=True):
    node: str
    aliases: list[str]
    devices: list[str]
    described: bool  # its devices are more than a count, so a `device_count` does not change them
    rack: str | None
    domains: dict[str, str]
    labels: dict[str, str]
    checks: bool
    driver: str | None = None
    model: str | None = None
    low_count: int | None = None  # the scheduler's `device_count`, while that is under the number of `devices`


class TargetView(Struct, kw_only=True):
    device: str | None
    action: str
    wanted: str | None  # what the guard holds back
    seq: int | None
    since: datetime | None  # when it got this standing
    reason: str | None  # what holds it there now
    rule: str | None = None
    codes: list[str] = []
    causes: list[int] = []


class AccusationView(Struct, kw_only=True):
    """A job's accusation of a node that was not cleared, and that still counts against it."""

    job: str
    time: datetime
    proved: bool


class NodeSummary(Struct, kw_only=True):
    node: str
    node_action: str
    live_action: str  # the last `node_action` that was published live; differs only in shadow mode
    live_seq: int | None  # the decision that said so
    rack: str | None
    in_inventory: bool
    open_faults: int
    targets: list[TargetView]  # those that are not at `release`
    out_since: datetime | None = None
    checks: bool = False  # it returns to service only after a pass
    awaits_check: bool = False
    cleared_at: datetime | None = None  # when it last passed a check, or was let back without one
    powered_off_at: datetime | None = None  # a power cycle was confirmed, and it has given no sign of life since
    needs_person: bool = False
    held_back: bool = False  # it is faulty, and only the guard keeps it in service
    only_down: bool = False  # it is in service by its standing, and the scheduler has it down
    scheduler: SchedulerView | None = None
    domains: dict[str, str] = {}
    driver: str | None = None
    model: str | None = None


class NodeView(NodeSummary, kw_only=True):
    aliases: list[str]
    devices: list[str]
    jobs: list[str]
    faults: list[FaultView]
    quarantines: list[QuarantineView]
    counts: list[CountView]
    holds: list[HoldView]
    repairs: list[RepairView]
    check: CheckView | None = None
    power_cycle: RepairView | None = None
    silent_since: datetime | None = None  # while its heartbeats are missing
    waits_for_jobs: bool = False  # its next repair or check goes ahead once they have left
    # Of one that is out or down: planned, hold, person, incident, scheduler, drain, apply, jobs, executor, repair,
    # check, timer or nothing.
    waits_for: str | None = None
    escalations: list[EscalationView] = []
    accusations: list[AccusationView] = []
    task: TaskView | None = None
    policy: int = 0  # the version in force
    labels: dict[str, str] = {}
    inventory: list[DeviceView] = []


class RecoveryView(Struct, kw_only=True):
    recovery: int
    kind: str
    state: str
    opened_at: datetime
    ranks: list[int]
    nodes: list[str]
    steps: list[Step]
    awaiting: list[dict[str, Any]]  # the decisions of the current step, for an agent that has just started
    deadline: datetime | None = None  # when it stops waiting and takes the next step


class NoticeView(Struct, kw_only=True):
    """A hang or a slow node that the job's runner has seen, and that has stopped nothing so far."""

    symptom: str
    since: datetime
    text: str
    culprit: str | None


class JobSummary(Struct, kw_only=True):
    job: str
    name: str | None = None
    user: str | None = None
    account: str | None = None
    state: str  # running, downgraded, recovering or failed
    health: str  # Healthy, SubHealthy or UnHealthy
    faulty_ranks: list[int]
    faulty_nodes: list[str]
    pods: int
    ranks: int
    recoveries: int
    started_at: datetime
    recovery: RecoveryView | None
    notice: NoticeView | None = None


class JobView(JobSummary, kw_only=True):
    nodes: list[dict[str, Any]]  # as in the `job` entry
    standby: list[str] = []
    accused: list[str] = []  # it moves onto none of these
    listed_pods: list[dict[str, Any]] = []  # the `pods` of the scheduler's last `job` entry
    leaving: list[str] = []  # the UIDs of the pods that it has given back, and that are still there
    stopping: list[str] = []  # as in the scheduler's last `job` entry
    may_still_train: list[str] = []  # the UIDs of former pods. No spare gets a rank until one of them has ended.
    settings: dict[str, Any]


class Restart(Struct, kw_only=True):
    """A live `reschedule` that awaits its placement."""

    recovery: int
    reason: str
    replace: dict[str, str | None]  # each node that must leave, and its spare if there is one
    lost: list[str] = []  # those of them that have no fault, and leave only because they do not answer


class ListedPod(Struct, kw_only=True):
    name: str  # with the start of its UID
    index: int
    address: str | None  # once it runs


class PlacementView(Struct, kw_only=True):
    """All that a job's runner acts on. Nodes are spelled as in the `job` entry. With `pods`, each is a pod's name."""

    version: str = ""  # differs whenever any of the rest does
    attempt: int | None = None
    nodes: list[str] = []  # none if there is no such job
    ranks: list[int] = []  # how many each node has
    standby: list[str] = []
    faulty_standby: list[str] = []  # isolated, waiting for a repair, or taken out on the job's accusation
    degraded: list[str] = []  # of `nodes`: those that work, but badly
    rendezvous: Rendezvous | None = None
    recoveries: int = 0
    restart: Restart | None = None
    failed: bool = False
    shadow: bool = False  # no restart will be ordered
    pods: list[ListedPod] = []  # as the scheduler lists them. There are no `nodes` until a runner has placed them.
    size: int | None = None  # how many pods the job has when none is missing
    observed: bool = False  # it has not opted in to recovery, so no runner may place its pods
    exit_code: int | None = None  # once the runners in its pods have ended it


class SomeNodes(Struct):
    items: list[NodeView]  # those that have waited longest
    total: int


class AttentionView(Struct, kw_only=True):
    escalated: SomeNodes  # or overdue
    held_back: SomeNodes  # faulty, and kept in service by the guard
    silent: SomeNodes
    unattended: SomeNodes  # out or down, with no repair, check, hold or incident
    held: SomeNodes  # faulty, and under an operator's hold
    held_back_by_cause: dict[str, list[str]] = {}  # all of `held_back`, by the codes or rules that call them out
    stuck: int = 0  # nodes that nothing automatic is bringing back, and that are not yet overdue
    gathering: GatheringView | None = None
    windows: list[WindowView] = []
    campaigns: list[CampaignView] = []  # those that are not halted
    incidents: list[IncidentView]
    jobs: list[JobSummary]  # failed or recovering
    repairs: list[RepairView]
    checks: list[CheckView]
    halted_campaigns: list[CampaignView]
    suspect_checks: str | None  # why checks are not trusted, until `resume_checks`


class GuardView(Struct, kw_only=True):
    cap: int | None  # null with the guard off
    out: int
    waiting: int
    tripped: bool
    all_out: int = 0  # for faults. Under a share, `cap` and `out` are only of the nodes that the inventory lists
    bound: str | None = None  # while it is tripped: the limit that was reached, in words


class ClusterProblem(Struct, frozen=True):
    kind: str
    detail: str


class FleetView(Struct, kw_only=True):
    nodes: dict[str, int]  # by standing
    guard: GuardView
    jobs: int
    shadow: bool
    policy: int
    newer_defaults: bool  # applying a policy would bring in this release's defaults and catalogue
    campaigns: int = 0  # that have yet to finish
    halted_campaigns: int = 0
    escalated: int  # nodes
    overdue: int  # nodes
    incidents: int
    gathering: int = 0  # nodes of domains that are hit, and whose incident is about to open
    in_inventory: int  # nodes
    problems: list[str]  # what the rules have stopped doing, until a person looks
    suspicions: list[ClusterProblem] = []  # the same, each with its kind: `checks` or `silence`
    components: list[str] = []  # the kinds that have been seen, and are not `gone`
    silent: int = 0  # nodes whose heartbeats have stopped, other than in planned work
    held_back_in_service: int = 0  # of the guard's `waiting`, those that no hold keeps out
    folded_at: datetime | None = None  # the log time of this state
    out_in_scheduler: int = 0  # of the nodes at `release` or `degrade`, those that it has down or someone has drained


class PolicyView(Struct, kw_only=True):
    version: int
    policy: dict[str, Any]  # the user's part
    effective: dict[str, Any]  # laid over the defaults and the catalogue


class Candidate(Struct, kw_only=True):
    node: str
    devices: list[str]
    rack: str | None
    degraded: bool
    fullness: float


class Rejection(Struct, kw_only=True):
    node: str
    reason: str


class Ranking(Struct, kw_only=True):
    candidates: list[Candidate]  # best first
    rejected: list[Rejection]
