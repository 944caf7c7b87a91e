"""The entries of a cluster's log, in their checked form. `parsing` makes them from what clients send.

Times are UTC. Durations are seconds. A `device` of None means the whole node.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct, field

Assertion = Literal["occur", "recover", "once"]
Strategy = Literal["retry", "recover-in-place", "recover", "elastic-training", "dump", "exit"]
Reschedule = Literal["job", "pod", "off", "observe"]
SubHealth = Literal["ignore", "graceExit", "forceExit", "hotSwitch"]
AgentMessage = Literal["fault", "stopped", "offer", "result", "tested"]
FaultKind = Literal["normal", "uce", "hccl"]
HoldAction = Literal["cordon", "isolate"]
StressOperation = Literal["aic", "p2p"]


class Part(Struct, kw_only=True, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """An object inside an entry."""


class BaseEntry(Part, kw_only=True, frozen=True, tag_field="type"):
    id: str | None = None
    source: str | None = None
    time: datetime | None = None
    # The log assigns these two. They are set only in files: `export` writes them, `replay` and `import` read them.
    at: datetime | None = None
    position: int | None = None


class Report(BaseEntry, kw_only=True, frozen=True, tag="report"):
    """A fault occurs, ends (`recover`), or happened with no end to follow (`once`)."""

    node: str
    code: str
    device: str | None = None
    assertion: Assertion = "occur"
    level: str | None = None
    ttl: float | None = None
    repair: Literal["reset", "reboot"] | None = None
    message: str | None = None
    labels: dict[str, str] | None = None


class Snapshot(BaseEntry, kw_only=True, frozen=True, tag="snapshot"):
    """All that `source` sees on a node, or on one device: any other fault that it opened there has recovered."""

    node: str
    device: str | None = None
    present: tuple[tuple[str | None, str], ...] = ()  # (device, code)


class Device(Part, kw_only=True, frozen=True):
    id: str
    aliases: tuple[str, ...] = ()
    cores: float | None = None
    memory: float | None = None


class Inventory(BaseEntry, kw_only=True, frozen=True, tag="node"):
    """What a node is. A field that is left out keeps its earlier value."""

    node: str
    aliases: tuple[str, ...] | None = None
    devices: tuple[Device, ...] | None = None
    rack: str | None = None


class RepairResult(BaseEntry, kw_only=True, frozen=True, tag="repair"):
    """A reset, or with no `device` a reboot, was done or failed."""

    node: str
    ok: bool
    device: str | None = None
    decision: int | None = None
    message: str | None = None


class Applied(BaseEntry, kw_only=True, frozen=True, tag="applied"):
    """A consumer carried out a decision, or could not. For the audit only."""

    decision: int
    ok: bool
    message: str | None = None


class Order(BaseEntry, kw_only=True, frozen=True):
    actor: str | None = None
    on_behalf_of: str | None = None
    reason: str | None = None


class Hold(Order, kw_only=True, frozen=True, tag="hold"):
    """Keeps a target at `action` or worse until `unhold` or the end of `for`."""

    node: str
    device: str | None = None
    action: HoldAction = "cordon"
    duration: float | None = field(default=None, name="for")
    name: str | None = None


class Unhold(Order, kw_only=True, frozen=True, tag="unhold"):
    """Lifts one hold."""

    node: str
    device: str | None = None
    name: str | None = None


class Silence(Order, kw_only=True, frozen=True, tag="silence"):
    """Hides the faults that open during it and match every pattern given."""

    duration: float = field(name="for")
    node: str | None = None
    device: str | None = None
    code: str | None = None
    rack: str | None = None
    start: datetime | None = field(default=None, name="from")
    discard: bool = False
    name: str | None = None


class Unsilence(Order, kw_only=True, frozen=True, tag="unsilence"):
    """Ends a silence now."""

    name: str


class Release(Order, kw_only=True, frozen=True, tag="release"):
    """Overrules automation: lifts quarantines, closes faults and zeroes counts."""

    node: str
    device: str | None = None


class Retire(Order, kw_only=True, frozen=True, tag="retire"):
    """As `release`, and the part's holds, history and inventory are forgotten."""

    node: str
    device: str | None = None


class PolicyChange(BaseEntry, kw_only=True, frozen=True, tag="policy"):
    """The policy from here on. The service adds `defaults`: the built-in settings and catalogue of that day."""

    policy: dict[str, Any]
    defaults: dict[str, Any] | None = None
    actor: str | None = None
    reason: str | None = None


class JobNode(Part, kw_only=True, frozen=True):
    node: str
    devices: tuple[str, ...] = ()


class JobFilters(Part, kw_only=True, frozen=True):
    codes: dict[str, float] = {}
    levels: dict[str, float] = {}


class JobPlaced(BaseEntry, kw_only=True, frozen=True, tag="job"):
    """Registers a training job, or gives its new placement."""

    job: str
    nodes: tuple[JobNode, ...]
    strategies: tuple[Strategy, ...] = ()
    reschedule: Reschedule = "job"
    sub_health: SubHealth = "ignore"
    wait_reschedule: float = 270
    crash_retries: int = 3
    filters: JobFilters | None = None
    attempt: int | None = None
    duration: float | None = field(default=None, name="for")


class JobEnded(BaseEntry, kw_only=True, frozen=True, tag="job_end"):
    """Drops a job and its recovery."""

    job: str
    attempt: int | None = None


class AgentAnswer(BaseEntry, kw_only=True, frozen=True, tag="agent"):
    """What a job's agent says: `fault`, `stopped`, `offer`, `result`, or `tested` after a stress test."""

    job: str
    message: AgentMessage
    recovery: int | None = None
    ranks: tuple[int, ...] = ()
    kind: FaultKind = "normal"
    strategies: tuple[str, ...] = ()
    strategy: str | None = None
    ok: bool | None = None
    exclude: tuple[str, ...] = ()
    results: dict[int, int] = {}  # rank: 0 passed, 1 could not run, 2 fault found, 3 timed out, 4 voltage not restored


class StressTest(Order, kw_only=True, frozen=True, tag="stress_test"):
    """Pauses a job to test its nodes: all of them, unless `nodes` names some."""

    job: str
    nodes: tuple[str, ...] = ()
    operations: tuple[StressOperation, ...] = ("aic", "p2p")


class ServiceEntry(BaseEntry, kw_only=True, frozen=True):
    """Logged by the service alone."""


class EngineVersion(ServiceEntry, kw_only=True, frozen=True, tag="engine"):
    """Opens every log, and marks each change of the rules. An older engine stops here."""

    version: int
    cluster: str


class Tick(ServiceEntry, kw_only=True, frozen=True, tag="tick"):
    """Moves the clock of a quiet log past a timer."""


class Stalled(ServiceEntry, kw_only=True, frozen=True, tag="stalled"):
    """Nothing could be published after `since`. Deadlines stand still from then until `resumed`."""

    since: datetime


class Resumed(ServiceEntry, kw_only=True, frozen=True, tag="resumed"):
    """Publishing has caught up."""


class ClockJump(ServiceEntry, kw_only=True, frozen=True, tag="clock_jump"):
    """The database's clock jumped by `seconds`. For the audit only."""

    seconds: float


class Resync(ServiceEntry, kw_only=True, frozen=True, tag="resync"):
    """Moves `seq` beyond `past`, and tells consumers to reload the current state."""

    past: int
    actor: str | None = None


class Skip(ServiceEntry, kw_only=True, frozen=True, tag="skip"):
    """Voids the earlier entry at position `target`."""

    target: int
    actor: str | None = None
    reason: str | None = None


class Void(ServiceEntry, kw_only=True, frozen=True, tag="void"):
    """Stands in for a skipped entry when the log is read, so that no reader has to look ahead for the `skip`."""

    entry: Any = None


class Checkpoint(ServiceEntry, kw_only=True, frozen=True, tag="checkpoint"):
    """Stands in for an archived part of the log, as the state that it led to. Only ever first in a file."""

    rows: tuple[tuple[str, str, str], ...]  # (kind, key, JSON)


ClientEntry = (
    Report
    | Snapshot
    | Inventory
    | RepairResult
    | Applied
    | Hold
    | Unhold
    | Silence
    | Unsilence
    | Release
    | Retire
    | PolicyChange
    | JobPlaced
    | JobEnded
    | AgentAnswer
    | StressTest
)
Entry = ClientEntry | EngineVersion | Tick | Stalled | Resumed | ClockJump | Resync | Skip | Void | Checkpoint

ENTRY_TYPES: dict[str, type[Entry]] = {kind.__struct_config__.tag: kind for kind in get_args(Entry)}

# The stored form. Neither function checks more than types: use `parsing` for anything from outside.
encode_entry = msgspec.json.Encoder().encode
decode_entry: Callable[[bytes | str], Entry] = msgspec.json.Decoder(Entry).decode


def type_of(entry: Entry) -> str:
    return str(entry.__struct_config__.tag)
