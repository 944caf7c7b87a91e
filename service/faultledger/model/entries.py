"""The entries of a cluster's log, described once.

A field's annotation gives its stored type, the check of what a client sends, and its OpenAPI schema (see `forms`).
Times are UTC. Durations are seconds. A `device` of None means the whole node.
"""

from collections.abc import Callable
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Struct, field

from faultledger.model.fields import (
    Amount,
    AnyJson,
    Brief,
    Code,
    Count,
    DeviceId,
    Document,
    Duration,
    Label,
    Length,
    LevelName,
    LevelOrEmpty,
    LongText,
    Name,
    NameOrBlank,
    NameOrEmpty,
    Ordinal,
    TargetDevice,
    Text,
    Time,
    duration_between,
    number,
    whole_number,
)
from faultledger.model.forms import SetByService, Shorthand, Size
from faultledger.model.levels import SPELLINGS
from faultledger.model.names import unique_pod_name

MAX_NODES = 200_000
MAX_DEVICES = 1024
MAX_RANKS = 2_000_000
MAX_ALIASES = 32
MAX_LABELS = 256
MAX_DOMAINS = 16
MAX_WAITS, MAX_STACKS, MAX_FRAMES, MAX_STEP_TIMES = 16, 6, 24, 256  # of a diagnosis

Assertion = Literal["occur", "recover", "once"]
Strategy = Literal["retry", "recover-in-place", "recover", "elastic-training", "dump", "exit"]
Reschedule = Literal["job", "pod", "off", "observe"]
SubHealth = Literal["ignore", "graceExit", "forceExit", "hotSwitch"]
AgentMessage = Literal["fault", "stopped", "offer", "result", "tested", "notice", "progress"]
Symptom = Literal["crash", "hang", "slow"]
FaultKind = Literal["normal", "uce", "hccl"]
ComponentKind = Literal["apply", "page", "power_cycle"]  # the last is an `apply` that has the command for it
HoldAction = Literal["cordon", "isolate"]
StressOperation = Literal["aic", "p2p"]
Rank = Annotated[int, whole_number(0, MAX_RANKS)]
Port = Annotated[int, whole_number(1, 65535)]
# 0 passed, 1 could not run, 2 fault found, 3 timed out, 4 voltage not restored
StressResult = Annotated[int, whole_number(0, 4)]
Figures = Annotated[dict[Name, Annotated[float, number(-1e18, 1e18)]], Size(64)]  # what a test measured, by name


class Part(Struct, kw_only=True, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """An object inside an entry."""


class BaseEntry(Part, kw_only=True, frozen=True, tag_field="type"):
    id: NameOrEmpty | None = None
    source: NameOrEmpty | None = None
    time: Time | None = None
    # The log assigns these. They are set only in files: `export` writes them, `replay` and `import` read them.
    at: Annotated[Time, SetByService] | None = None
    position: Annotated[Ordinal, SetByService] | None = None
    sent_by: Annotated[NameOrEmpty, SetByService] | None = None  # the token's name


class Report(BaseEntry, kw_only=True, frozen=True, tag="report"):
    """A fault occurs, ends (`recover`), or happened with no end to follow (`once`)."""

    node: Name
    code: Code
    device: TargetDevice | None = None
    assertion: Assertion = "occur"
    level: LevelOrEmpty | None = None
    ttl: Duration | None = None
    repair: Literal["reset", "reboot"] | None = None
    message: Text | None = None
    labels: Annotated[dict[Name, Label], Size(MAX_LABELS)] | None = None
    count: Annotated[int, whole_number(1, 10**9)] | None = None  # it stands for this many reports


class Snapshot(BaseEntry, kw_only=True, frozen=True, tag="snapshot"):
    """All that `source` sees on a node, or on one device: any other fault that it opened there has recovered."""

    node: Name
    device: TargetDevice | None = None
    present: Annotated[tuple[tuple[TargetDevice | None, Code], ...], Size(10_000)] = ()


class Device(Part, kw_only=True, frozen=True):
    id: DeviceId
    aliases: Annotated[tuple[DeviceId, ...], Size(MAX_ALIASES)] | None = None
    cores: Amount | None = None
    memory: Amount | None = None
    parent: DeviceId | None = None  # of a MIG instance: its GPU
    serial: NameOrEmpty | None = None


class Inventory(BaseEntry, kw_only=True, frozen=True, tag="node"):
    """What a node is. A field that is left out keeps its earlier value."""

    node: Name
    aliases: Annotated[tuple[Name, ...], Size(MAX_ALIASES)] | None = None
    devices: Annotated[tuple[Annotated[Device, Shorthand("id")], ...], Size(MAX_DEVICES)] | None = None
    device_count: Annotated[int, whole_number(0, MAX_DEVICES)] | None = None  # all that a scheduler knows of them
    rack: NameOrEmpty | None = None
    # Of these two, a key that is left out keeps its value, and an empty value removes it.
    domains: Annotated[dict[Name, NameOrBlank], Size(MAX_DOMAINS)] | None = None
    labels: Annotated[dict[Name, Label], Size(MAX_LABELS)] | None = None
    driver: NameOrEmpty | None = None
    model: NameOrEmpty | None = None  # of its accelerators
    checks: bool | None = None  # something answers `verify` for it
    # It tells what was found, not what should be there, so it never lowers the number of devices. Left out, that is
    # so of an entry with `checks: true` or a `device_count`.
    observed: bool | None = None


class SchedulerState(BaseEntry, kw_only=True, frozen=True, tag="scheduler"):
    """What the scheduler says of a node, apart from our own drains. It takes the place of the last one."""

    node: Name
    down: bool = False
    drained: bool = False  # by a person, or by another program
    busy: bool = False  # it runs jobs, registered or not
    cpu_only: bool = False  # all of those are known to have no accelerators
    in_pods: bool = False  # and they are pods, which may be services that never end
    off: bool = False  # the scheduler has powered it down or removed it, and it has yet to wake
    rebooting: bool = False  # a reboot that the scheduler announced, and that is not ours, has begun
    machine: Name | None = None  # of a node that is out. Another than the last one ends the faults from before `time`.
    message: Text | None = None


class Component(BaseEntry, kw_only=True, frozen=True, tag="component"):
    """This cluster has an `apply` or a pager, whose silence is a problem. With `gone`, it no longer has."""

    kind: ComponentKind
    gone: bool = False


class ExecutorEntry(BaseEntry, kw_only=True, frozen=True):
    """From whatever carries out a node's tasks. Any token that may report for the node may send one."""

    node: Name


class RepairResult(ExecutorEntry, kw_only=True, frozen=True, tag="repair"):
    """A reset, or with no `device` a reboot, was done or failed. With its `decision`, it answers a power cycle too."""

    ok: bool
    device: TargetDevice | None = None
    decision: Ordinal | None = None
    message: Text | None = None


class Claim(ExecutorEntry, kw_only=True, frozen=True, tag="claim"):
    """The executor `by` is about to carry out a repair or another task. The first claim stands."""

    decision: Ordinal
    by: Name


class CheckResult(ExecutorEntry, kw_only=True, frozen=True, tag="check"):
    """The answer to `verify`. An `ok` of null, or none, says that the check could not run."""

    ok: bool | None = None
    decision: Ordinal | None = None
    message: Text | None = None
    values: Figures = {}


class TaskResult(ExecutorEntry, kw_only=True, frozen=True, tag="result"):
    """A node's answer to `run_task`. An `ok` of null, or none, says that the task could not run."""

    ok: bool | None = None
    decision: Ordinal | None = None
    message: Text | None = None
    values: Figures = {}  # rates: more is better


class Applied(BaseEntry, kw_only=True, frozen=True, tag="applied"):
    """A consumer carried out a decision, or could not. Only `await_apply` acts on it, and needs its `node`."""

    decision: Ordinal
    ok: bool
    message: Text | None = None
    node: Name | None = None


class Order(BaseEntry, kw_only=True, frozen=True):
    actor: Annotated[NameOrEmpty, SetByService] | None = None
    on_behalf_of: NameOrEmpty | None = None
    reason: Text | None = None


class Hold(Order, kw_only=True, frozen=True, tag="hold"):
    """Keeps a target at `action` or worse until `unhold` or the end of `for`."""

    node: Name
    device: TargetDevice | None = None
    action: HoldAction = "cordon"
    duration: Length | None = field(default=None, name="for")
    name: NameOrEmpty | None = None


class Unhold(Order, kw_only=True, frozen=True, tag="unhold"):
    """Lifts one hold."""

    node: Name
    device: TargetDevice | None = None
    name: NameOrEmpty | None = None


class Silence(Order, kw_only=True, frozen=True, tag="silence"):
    """Hides the faults that open during it and match every pattern given."""

    duration: Length = field(name="for")
    node: Name | None = None
    device: TargetDevice | None = None
    code: Code | None = None
    rack: NameOrEmpty | None = None
    start: Time | None = field(default=None, name="from")
    discard: bool = False
    name: NameOrEmpty | None = None


class Unsilence(Order, kw_only=True, frozen=True, tag="unsilence"):
    """Ends a silence now."""

    name: Name


class Release(Order, kw_only=True, frozen=True, tag="release"):
    """It is fixed: lifts quarantines, closes faults and zeroes counts. A node with checks is then checked."""

    node: Name
    device: TargetDevice | None = None
    force: bool = False  # it returns with no check, as after a false alarm


class Retire(Order, kw_only=True, frozen=True, tag="retire"):
    """As `release`, and the part's holds and history are forgotten. A node leaves the inventory."""

    node: Name
    device: TargetDevice | None = None


class ResumeChecks(Order, kw_only=True, frozen=True, tag="resume_checks"):
    """Trusts the checks again, after too many nodes in a row have not passed. Those that wait are checked afresh."""


class IncidentOrder(Order, kw_only=True, frozen=True, tag="incident"):
    """Lets an incident's repairs go ahead, or closes its faults."""

    incident: Ordinal
    action: Literal["repair", "close"]


class Window(Order, kw_only=True, frozen=True, tag="window"):
    """Planned work: it holds these nodes and those of the `rack` and `domain`, and hides idle ones' faults."""

    duration: Length = field(name="for")
    nodes: Annotated[tuple[Name, ...], Size(MAX_NODES)] = ()
    rack: NameOrEmpty | None = None
    domain: NameOrEmpty | None = None  # such as leaf=leaf10
    start: Time | None = field(default=None, name="from")
    name: NameOrEmpty | None = None


class CampaignOrder(Order, kw_only=True, frozen=True):
    name: Name
    task: Name  # only its name: what it runs is in each agent's own settings
    nodes: Annotated[tuple[Name, ...], Size(MAX_NODES)] = ()
    rack: NameOrEmpty | None = None
    domain: NameOrEmpty | None = None  # such as leaf=leaf10
    max_out: Ordinal | None = None


class FleetTest(CampaignOrder, kw_only=True, frozen=True, tag="test"):
    """Takes these nodes, and those of the `rack` and `domain`, through a test: a few at a time, alone or in `pairs`."""

    pairs: bool = False


class Expectation(Part, kw_only=True, frozen=True):
    """What the inventory must say of a node once a rollout is through with it."""

    driver: NameOrEmpty | None = None
    model: NameOrEmpty | None = None
    labels: Annotated[dict[Name, Label], Size(MAX_LABELS)] = {}


class Rollout(CampaignOrder, kw_only=True, frozen=True, tag="rollout"):
    """Takes these nodes, and those of the `rack` and `domain`, through a change: one first, then a few at a time."""

    reboot: bool = False
    expect: Expectation | None = None


class EndCampaign(Order, kw_only=True, frozen=True, tag="end_campaign"):
    """Starts no more nodes, and returns those that have not begun."""

    name: Name


class ResumeCampaign(Order, kw_only=True, frozen=True, tag="resume_campaign"):
    """Lets a halted campaign go on."""

    name: Name


class EndWindow(Order, kw_only=True, frozen=True, tag="end_window"):
    """Ends a window now, or calls off one that has not begun."""

    name: Name


class PolicyChange(BaseEntry, kw_only=True, frozen=True, tag="policy"):
    """The policy from here on. The service adds `defaults`: the built-in settings and catalogue of that day."""

    policy: Document
    defaults: Annotated[Document, SetByService] | None = None
    upgrade: Annotated[bool, SetByService] = False  # it only brings a version's defaults: open faults keep their level
    actor: Annotated[NameOrEmpty, SetByService] | None = None
    reason: Text | None = None


class JobNode(Part, kw_only=True, frozen=True):
    node: Name
    devices: Annotated[tuple[DeviceId, ...], Size(MAX_DEVICES)] = ()
    # In the place of `devices`, on a node that it shares: it has so many, and which they are is not known.
    device_count: Annotated[int, whole_number(1, MAX_DEVICES)] | None = None


class JobPod(JobNode, kw_only=True, frozen=True):
    """A Kubernetes pod of a job."""

    name: Name
    uid: Name
    index: Count  # its place in the job, which its replacement has too
    address: Name | None = None  # once it runs

    @property
    def unique_name(self) -> str:
        return unique_pod_name(self.name, self.uid)


class JobFilters(Part, kw_only=True, frozen=True):
    codes: Annotated[dict[Code, Duration], Size(1000)] = {}
    levels: Annotated[dict[LevelName, Duration], Size(len(SPELLINGS))] = {}


class Rendezvous(Part, kw_only=True, frozen=True):
    """Where the runners of a job meet for one start of its command."""

    round: Count  # each placement has the next
    leader: Name  # the node whose runner the others report to
    leader_addr: Name
    leader_port: Port
    master_addr: Name
    master_port: Port


class JobPlaced(BaseEntry, kw_only=True, frozen=True, tag="job"):
    """Registers a training job, or gives its new placement."""

    job: Name
    nodes: Annotated[tuple[Annotated[JobNode, Shorthand("node")], ...], Size(MAX_NODES, least=1)]
    strategies: Annotated[tuple[Strategy, ...], Size(32)] = ()
    reschedule: Reschedule = "job"
    sub_health: SubHealth = "ignore"
    wait_reschedule: Annotated[float, duration_between(30, 270)] = 270
    crash_retries: Count = 3
    filters: JobFilters | None = None
    attempt: Count | None = None
    user: NameOrEmpty | None = None
    account: NameOrEmpty | None = None
    name: NameOrEmpty | None = None  # as its owner calls it
    standby: Annotated[tuple[Name, ...], Size(MAX_NODES)] | None = None
    runner: bool = False  # it restarts itself, so only an entry that says so too places this attempt
    requeue: bool = False  # the scheduler is to requeue it when it is told to `reschedule`
    recovery: Ordinal | None = None  # this placement answers that recovery, and has no effect once that has ended
    rendezvous: Rendezvous | None = None
    cpu_only: bool = False  # it is known to have no accelerators
    pods: Annotated[tuple[JobPod, ...], Size(MAX_NODES)] | None = None  # from a scheduler; its runners then name these
    size: Ordinal | None = None  # how many `pods` it has when none is missing
    stopping: Annotated[tuple[Name, ...], Size(MAX_NODES)] = ()  # the UIDs of deleted pods that have not ended
    give_back: Annotated[tuple[Name, ...], Size(MAX_NODES)] = ()  # from a runner: spare pods that no longer answer
    by_owner: Annotated[bool, SetByService] = False  # it came with the job's own token
    duration: Length | None = field(default=None, name="for")


class JobEnded(BaseEntry, kw_only=True, frozen=True, tag="job_end"):
    """Drops a job and its recovery."""

    job: Name
    attempt: Count | None = None
    exit_code: Annotated[int, whole_number(0, 255)] | None = None  # from a runner in a pod, for pods that start later
    by_owner: Annotated[bool, SetByService] = False  # it came with the job's own token


class RankWait(Part, kw_only=True, frozen=True):
    """Ranks that wait in one operation, in words such as `ranks 0-7 on gpu-1`."""

    who: Brief
    operation: Brief
    waits_for: Brief | None = None  # left out if no member is known to be behind
    group: Brief | None = None


class RankStack(Part, kw_only=True, frozen=True):
    who: Brief
    frames: Annotated[tuple[Brief, ...], Size(MAX_FRAMES)] = ()  # innermost first
    named: bool = False  # the diagnosis names one of these ranks


class NodeStepTime(Part, kw_only=True, frozen=True):
    """Of its slowest rank."""

    node: Name
    seconds: Amount  # its own part of a step, without its waits
    ratio: Amount  # to the time of ranks that do the same work


class JobDiagnosis(Part, kw_only=True, frozen=True):
    """What is known of a hang or a slow node. It is for people, and decides nothing."""

    waits: Annotated[tuple[RankWait, ...], Size(MAX_WAITS)] = ()  # nearest to the cause first
    stacks: Annotated[tuple[RankStack, ...], Size(MAX_STACKS)] = ()
    step_times: Annotated[tuple[NodeStepTime, ...], Size(MAX_STEP_TIMES)] = ()  # the slowest first
    usual_seconds: Amount | None = None  # the median of all nodes
    # How many did not fit.
    more_waits: Count = 0
    more_stacks: Count = 0
    more_step_times: Count = 0


class AgentAnswer(BaseEntry, kw_only=True, frozen=True, tag="agent"):
    """What a job's agent says: `fault`, `stopped`, `offer`, `result`, or `tested` after a stress test.

    A `notice` stops nothing: it tells of a hang or a slow node, or with no `symptom` that this is over.
    Nor does `progress`, which tells the review what the job had lost when a recovery opened.
    """

    job: Name
    message: AgentMessage
    recovery: Ordinal | None = None
    ranks: Annotated[tuple[Rank, ...], Size(MAX_RANKS)] = ()
    kind: FaultKind = "normal"
    strategies: Annotated[tuple[Name, ...], Size(32)] = ()
    strategy: NameOrEmpty | None = None
    ok: bool | None = None
    exclude: Annotated[tuple[Name, ...], Size(32)] = ()
    lost: Annotated[tuple[Name, ...], Size(MAX_NODES)] = ()  # of a `fault`: the nodes that no longer answer
    exit_code: Annotated[int, whole_number(-255, 255)] | None = None
    error: Text | None = None
    symptom: Symptom | None = None
    culprit: NameOrEmpty | None = None  # the node that may be the cause
    stalled_for: Duration | None = None  # of `progress`: how long the job had made none
    unsaved: Duration | None = None  # likewise: how long it had worked since its last checkpoint
    diagnosis: JobDiagnosis | None = None
    results: Annotated[dict[Rank, StressResult], Size(MAX_RANKS)] = {}


class StressTest(Order, kw_only=True, frozen=True, tag="stress_test"):
    """Pauses a job to test its nodes: all of them, unless `nodes` names some."""

    job: Name
    nodes: Annotated[tuple[Name, ...], Size(MAX_NODES)] = ()
    operations: Annotated[tuple[StressOperation, ...], Size(8, least=1)] = ("aic", "p2p")


class ServiceEntry(BaseEntry, kw_only=True, frozen=True):
    """Logged by the service alone."""


class EngineVersion(ServiceEntry, kw_only=True, frozen=True, tag="engine"):
    """Opens every log, and marks each change of the rules. An older engine stops here."""

    version: Ordinal
    cluster: Name


class Tick(ServiceEntry, kw_only=True, frozen=True, tag="tick"):
    """Moves the clock of a quiet log past a timer."""


class Stalled(ServiceEntry, kw_only=True, frozen=True, tag="stalled"):
    """Nothing could be published after `since`. Deadlines stand still from then until `resumed`."""

    since: Time


class Resumed(ServiceEntry, kw_only=True, frozen=True, tag="resumed"):
    """Publishing has caught up."""


class ClockJump(ServiceEntry, kw_only=True, frozen=True, tag="clock_jump"):
    """The database's clock jumped by `seconds`. For the audit only."""

    seconds: Annotated[float, number(-1e12, 1e12)]


class Resync(ServiceEntry, kw_only=True, frozen=True, tag="resync"):
    """Moves `seq` beyond `past`, and tells consumers to reload the current state."""

    past: Count
    actor: Annotated[NameOrEmpty, SetByService] | None = None


class Skip(ServiceEntry, kw_only=True, frozen=True, tag="skip"):
    """Voids the earlier entry at position `target`."""

    target: Ordinal
    actor: Annotated[NameOrEmpty, SetByService] | None = None
    reason: Text | None = None


class Void(ServiceEntry, kw_only=True, frozen=True, tag="void"):
    """Stands in for a skipped entry when the log is read, so that no reader has to look ahead for the `skip`."""

    entry: AnyJson = None


class Checkpoint(ServiceEntry, kw_only=True, frozen=True, tag="checkpoint"):
    """The state after the entry at its `position`. Only in files: first, in place of what is archived, or as a seal."""

    seal: Ordinal | None = None  # of a seal: the engine version that folded the entries before it
    rows: Annotated[tuple[tuple[LongText, LongText, LongText], ...], Size(2**30)]  # (kind, key, JSON)


ClientEntry = (
    Report
    | Snapshot
    | Inventory
    | SchedulerState
    | Component
    | RepairResult
    | Claim
    | CheckResult
    | TaskResult
    | Applied
    | Hold
    | Unhold
    | Silence
    | Unsilence
    | Release
    | Retire
    | ResumeChecks
    | IncidentOrder
    | Window
    | EndWindow
    | FleetTest
    | Rollout
    | EndCampaign
    | ResumeCampaign
    | PolicyChange
    | JobPlaced
    | JobEnded
    | AgentAnswer
    | StressTest
)
Entry = ClientEntry | EngineVersion | Tick | Stalled | Resumed | ClockJump | Resync | Skip | Void | Checkpoint

ENTRY_TYPES: dict[str, type[Entry]] = {kind.__struct_config__.tag: kind for kind in get_args(Entry)}
_TYPE_NAMES: dict[type, str] = {kind: name for name, kind in ENTRY_TYPES.items()}

# The stored form. Neither function checks more than types: use `formats.parsing` for anything from outside.
encode_entry = msgspec.json.Encoder().encode
decode_entry: Callable[[bytes | str], Entry] = msgspec.json.Decoder(Entry).decode


def type_of(entry: BaseEntry) -> str:
    return _TYPE_NAMES[type(entry)]
