"""What is known of each rank when a job hangs, and the diagnosis that is drawn from it."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

# More ranks than this that are only known to be absent, or to lag, are likelier one fault between them than so many.
MOST_INFERRED = 16


class StackFrame(Struct, frozen=True, gc=False):
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return f"{self.function} ({self.file}:{self.line})"


class Operation(Struct, frozen=True, gc=False, omit_defaults=True):
    """A collective, a send or a receive. A coalesced batch is one operation."""

    backend: str  # "nccl", "gloo", ...: a group that has two numbers their operations apart
    group: str
    number: int  # a collective has the same one on every member
    name: str
    finished: bool
    peers: tuple[int, ...] | None = None  # of a send or receive, in the group's own rank numbers; None for a collective
    payload: str = ""  # such as "1024 Float", where every member must pass the same


class RecorderDump(Struct, omit_defaults=True):
    """The part of a flight recorder's dump that the analysis uses."""

    operations: list[Operation] = []  # oldest first
    members: dict[str, tuple[int, ...]] = {}  # by group
    descriptions: dict[str, str] = {}  # by group
    counters: dict[str, tuple[int, int]] = {}  # by group: the last collective queued, and completed
    stack: tuple[StackFrame, ...] = ()  # of the call that queued the oldest unfinished operation
    newest_ns: int = 0  # when the last operation was queued
    timeout_ms: int = 0


class RankEvidence(Struct, tag_field="kind", tag="faultledger-rank", omit_defaults=True):
    rank: int
    dump: RecorderDump | None = None
    members: dict[str, tuple[int, ...]] = {}  # by group. gloo's dumps lack them; one member's evidence is enough
    stack: tuple[StackFrame, ...] = ()  # of the main thread, innermost first
    # `stopped` is by a signal. `unresponsive` runs no Python, as when it holds the GIL.
    state: Literal["running", "stopped", "unresponsive", "exited"] = "running"
    # Set while it is blocked in a call that is not recorded, such as gloo's `recv`: for whom, or () if that is unknown.
    blocked_on: tuple[int, ...] | None = None
    node: str | None = None
    pid: int | None = None


class Waiting(Struct):
    """Ranks that wait in one operation. `waits_for` is empty if no member is known to be behind."""

    ranks: list[int]
    waits_for: list[int]
    group: str | None
    description: str | None
    operation: str
    number: int | None


class StackGroup(Struct):
    ranks: list[int]
    frames: tuple[StackFrame, ...]


class Diagnosis(Struct):
    verdict: Literal["stuck", "mismatch", "unknown", "none"]
    ranks: list[int]
    reason: str
    nodes: list[str] = []  # those of `ranks`, where the evidence names them
    waiting: list[Waiting] = []  # nearest to the culprits first
    stacks: list[StackGroup] = []  # the culprits' first, then the rarest
    missing: list[int] = []  # ranks that left no dump
    notes: list[str] = []


def name_ranks(ranks: Iterable[int], most: int = 8) -> str:
    """Such as "rank 3" or "ranks 0-7, 9"."""
    ordered = sorted(ranks)
    spans: list[list[int]] = []
    for rank in ordered:
        if spans and spans[-1][1] == rank - 1:
            spans[-1][1] = rank
        else:
            spans.append([rank, rank])
    text = ", ".join(str(low) if low == high else f"{low}-{high}" for low, high in spans[:most])
    if len(spans) > most:
        text += f" and {sum(high - low + 1 for low, high in spans[most:])} more"
    return f"rank {text}" if len(ordered) == 1 else f"ranks {text}"
