"""What a rank's hook tells its runner, and what the runner passes on to the leader."""

from msgspec import Raw, Struct

from faultledger.node.diagnosis.evidence import RankEvidence, StackFrame
from faultledger.node.diagnosis.ras import RasReport


class RankHello(Struct, tag="hello"):
    rank: int
    size: int
    local_rank: int | None
    thread: int  # the watch's own
    stack_pipe: int | None  # where the stacks can be read once that thread has got SIGURG
    ras: str | None  # NCCL_RAS_ADDR
    port: str | None = None  # MASTER_PORT, which tells apart two jobs that a script runs side by side


class RankPulse(Struct, tag="pulse"):
    """The counters are sums over its groups, and only their change means anything."""

    queued: int = 0
    finished: int = 0
    transfers: int = 0  # gloo's sends and receives since each group's last collective
    steps: int = 0  # of the optimizer
    step_seconds: float | None = None
    timeouts: list[float] = []


class RankSnapshot(Struct, tag="snapshot"):
    recorders: list[Raw]  # NCCL's first
    since_ns: int  # older entries are of groups that are gone
    groups: dict[str, tuple[int, ...]]
    stack: tuple[StackFrame, ...]
    blocked_on: tuple[int, ...] | None


class SampledEntry(Struct, gc=False):
    """Of a flight recorder."""

    time_created_ns: int
    profiling_name: str
    process_group: tuple[str, str]  # its name and its description
    collective_seq_id: int = 0
    op_id: int = 0
    is_p2p: bool = False


class SampledRecorder(Struct):
    entries: list[SampledEntry] = []


class RankSample(Struct, tag="sample"):
    starts: list[tuple[int, int]]  # each optimizer step's number, and its time on the recorder's clock
    parameters: int
    recorders: list[SampledRecorder]


class RankFailure(Struct, tag="failed"):
    error: str


FromRank = RankHello | RankPulse | RankSnapshot | RankSample | RankFailure


class NodePulse(Struct, kw_only=True):
    ranks: int  # that are watched
    still_for: float = 0  # since a collective last finished on any
    step_seconds: float = 0  # a usual one
    steps: int = 0
    queued: int = 0
    is_training: bool = False
    has_stopped_rank: bool = False
    has_ended: bool = False  # the script of every rank
    alarms: int = 0  # how often a rank has come near a collective's time-out


class StepTime(Struct, array_like=True, gc=False):
    rank: int
    local_rank: int
    step: int
    seconds: float
    work: int  # equal for ranks that do the same
    arrivals: list[float]  # seconds from the optimizer's step to each of the next collectives


class GroupSpan(Struct, array_like=True, frozen=True):
    """A group's members. Most are evenly spaced, and listing a large job's on each node would swamp the leader."""

    name: str
    spacing: tuple[int, int, int] | None
    listed: tuple[int, ...] = ()

    @classmethod
    def of(cls, name: str, members: tuple[int, ...]) -> "GroupSpan":
        if len(members) > 1 and members[1] > members[0]:
            spacing = members[0], members[-1] + 1, members[1] - members[0]
            if members == tuple(range(*spacing)):
                return cls(name, spacing)
        return cls(name, None, members)

    @property
    def members(self) -> tuple[int, ...]:
        return tuple(range(*self.spacing)) if self.spacing else self.listed


class NodeSnapshot(Struct, kw_only=True, omit_defaults=True):
    """A node's answer to one gathering."""

    number: int
    ranks: list[RankEvidence] = []
    groups: list[GroupSpan] = []
    local_ranks: dict[int, int] = {}
    is_debugged: bool = False
    ras: RasReport | None = None
