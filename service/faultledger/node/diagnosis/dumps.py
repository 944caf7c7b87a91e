"""Reads one dump of PyTorch's flight recorder, pickled or JSON, in any version of its format."""

import math
import re
import sys
from collections import Counter
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct

from faultledger.node.diagnosis.evidence import Operation, RecorderDump, StackFrame
from faultledger.node.diagnosis.unpickling import load_plain

MAX_BYTES = 2**26
MAX_RANK = 2**20
_MAX_CONTAINERS = 2**22
_MAX_ENTRIES = 200_000
_MAX_TEXT = 200
_FINISHED_KEPT = 16  # of each group: enough to compare with what the others wait in

_PEER = re.compile(r"(?:send|recv) \d+ ?(?:->|<-) ?(\d{1,7})")
# In the others, such as all_to_all, gather and scatter, members may pass different sizes.
_SAME_INPUT = {
    "all_reduce", "broadcast", "reduce", "all_gather", "all_gather_single", "_all_gather_base", "reduce_scatter",
    "reduce_scatter_single", "_reduce_scatter_base",
}  # fmt: skip


class _RawEntry(Struct, gc=False):
    profiling_name: str = ""
    process_group: tuple[str, str] | str | None = None
    pg_id: int | None = None
    record_id: int = -1
    collective_seq_id: int | None = None
    seq_id: int = 0  # before format 2.0, one counter served collectives, sends and receives
    p2p_seq_id: int = 0
    is_p2p: bool = False
    state: str = ""
    retired: bool = False
    time_created_ns: int | None = None
    time_discovered_completed_ns: int | None = None
    timeout_ms: int = 0
    # Not typed, since a pickle can refer to one long list a million times, and each would be copied.
    input_sizes: Any = None
    input_dtypes: Any = None
    frames: Any = None
    group: str = ""
    number: int = 0

    def __post_init__(self) -> None:
        named = self.process_group[0] if isinstance(self.process_group, tuple) else self.process_group
        self.group = sys.intern(named[:_MAX_TEXT] if named else str(self.pg_id or 0))
        self.number = self.seq_id if self.collective_seq_id is None else self.collective_seq_id


class _RawGroup(Struct):
    desc: str = ""
    ranks: Any = ""


class _RawStatus(Struct):
    last_enqueued_collective: int = -1
    last_completed_collective: int = -1


class _RawDump(Struct):
    entries: list[_RawEntry] = []  # JSON leaves it out when there are none
    pg_config: dict[str, _RawGroup] = {}
    pg_status: dict[int, _RawStatus] = {}


def decode(data: bytes) -> Any:
    """The plain data in a pickle or a JSON file. Raises ValueError, with the cause."""
    if not data:
        raise ValueError("it is empty")
    if len(data) > MAX_BYTES or (len(data) > _MAX_CONTAINERS and sum(map(data.count, b"]}")) > _MAX_CONTAINERS):
        raise ValueError("it is too large for a dump")
    if data.startswith(b"\x80"):
        return load_plain(data)
    try:
        if data.startswith((b"\xff\xfe", b"\xfe\xff")):  # saved by PowerShell
            data = data.decode("utf-16").encode()
        return msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"))
    except (ValueError, RecursionError) as error:
        raise ValueError("it is cut short" if "truncated" in str(error) else "it is no pickle and no JSON") from None


def parse_dump(data: bytes) -> RecorderDump:
    """Raises ValueError, with the cause."""
    return convert_dump(decode(data))


def convert_dump(raw: Any) -> RecorderDump:
    if isinstance(raw, list) and raw:  # PyTorch 2.2 wrote the entries alone
        raw = {"entries": raw}
    if not isinstance(raw, dict) or not raw.keys() & {"entries", "pg_config", "pg_status"}:
        raise ValueError("it is not a flight recorder's dump")
    if isinstance(raw.get("entries"), list) and len(raw["entries"]) > _MAX_ENTRIES:
        raise ValueError(f"it has over {_MAX_ENTRIES:,} entries")
    try:
        return _summarize(msgspec.convert(raw, _RawDump, strict=False))
    except (msgspec.ValidationError, TypeError, KeyError, AttributeError) as error:
        raise ValueError(f"it is not a flight recorder's dump: {error}") from None


def _summarize(raw: _RawDump) -> RecorderDump:
    if not all(entry.state or entry.profiling_name for entry in raw.entries):
        raise ValueError("it is not a flight recorder's dump")
    dump = RecorderDump(counters=_counters(raw))
    listed = 0
    for name, config in raw.pg_config.items():
        if members := _members(config.ranks if isinstance(config.ranks, str) else _as_text(config.ranks)):
            dump.members[sys.intern(name)] = members
        if (listed := listed + len(members)) > _MAX_CONTAINERS:
            raise ValueError("it lists too many members")
    batches = _batches(raw.entries)
    is_active_only = not any(entry.state == "completed" for entry in raw.entries)
    batching = {batch[0].group for batch in batches if len(batch) > 1 and is_active_only}
    recorded = {entry.record_id for entry in raw.entries} if batching else set()
    kept: Counter[tuple[str, str]] = Counter()
    oldest = None
    for batch in reversed(batches):
        last = batch[-1]
        group = last.group
        backend, name = _split_name(last.profiling_name)
        peers = _peers(batch)
        # gloo's entries stay `scheduled`. NCCL's is retired and not completed when it has timed out.
        finished = last.state == "completed" or bool(last.time_discovered_completed_ns)
        finished = finished or (last.retired and backend == "gloo")
        if group in batching and "coalesced" not in name and last.record_id + 1 not in recorded:
            # The parts of a batch never complete, only its closing entry, which a dump of active ones leaves out.
            completed = dump.counters.get(group, (0, math.inf))[1]
            finished = finished or len(batch) > 1 or (peers is not None and last.p2p_seq_id <= completed)
        if finished:
            kept[backend, group] += peers is None
            if peers is not None or kept[backend, group] > _FINISHED_KEPT:
                continue
        else:
            oldest = last
        if isinstance(last.process_group, tuple) and last.process_group[1] not in ("", "undefined"):
            dump.descriptions[group] = sys.intern(last.process_group[1][:_MAX_TEXT])
        number = last.number if peers is None else last.p2p_seq_id or last.number
        dump.operations.append(Operation(backend, group, number, name, finished, peers, _payload(name, last)))
    dump.operations.reverse()
    for group in {entry.group for entry in raw.entries if entry.p2p_seq_id or entry.is_p2p}:
        dump.counters.pop(group, None)  # it holds the number of a send or a collective, whichever came last
    if oldest and oldest.frames:
        dump.stack = _stack(tuple((each["filename"], each["line"], each["name"]) for each in oldest.frames[:64]))
    dump.newest_ns = max((entry.time_created_ns or 0 for entry in raw.entries), default=0)
    dump.timeout_ms = max((entry.timeout_ms for entry in raw.entries), default=0)
    return dump


def _batches(entries: list[_RawEntry]) -> list[list[_RawEntry]]:
    """A coalesced batch is recorded as its parts and then a closing entry, all with the same numbers."""
    batches: list[list[_RawEntry]] = []
    previous = None
    for entry in entries:
        key = (entry.group, entry.number, entry.p2p_seq_id, entry.profiling_name[:4])
        if key == previous and _is_part_of(batches[-1][-1], entry):
            batches[-1].append(entry)
        else:
            batches.append([entry])
        previous = key
    return batches


def _is_part_of(before: _RawEntry, entry: _RawEntry) -> bool:
    is_open = not before.retired and before.state != "completed"
    return is_open and (before.is_p2p == entry.is_p2p or "coalesced" in entry.profiling_name)


@lru_cache(maxsize=4096)
def _split_name(profiling_name: str) -> tuple[str, str]:
    backend, _, name = profiling_name[:_MAX_TEXT].rpartition(":")
    return backend or "nccl", name or "collective"


def _peers(batch: list[_RawEntry]) -> tuple[int, ...] | None:
    if not (batch[0].is_p2p or _split_name(batch[0].profiling_name)[1].startswith(("send", "recv"))):
        return None
    names = (_split_name(entry.profiling_name)[1] for entry in batch)
    return tuple({int(found[1]) for name in names if (found := _PEER.match(name))})


def _payload(name: str, entry: _RawEntry) -> str:
    if name not in _SAME_INPUT or not entry.input_sizes:
        return ""
    return _size_and_type(tuple(entry.input_sizes[0][:16]), entry.input_dtypes[0] if entry.input_dtypes else "elements")


@lru_cache(maxsize=4096)
def _size_and_type(shape: Any, dtype: Any) -> str:
    return f"{math.prod(msgspec.convert(shape, list[int]))} {msgspec.convert(dtype, str)[:20]}"


def _counters(raw: _RawDump) -> dict[str, tuple[int, int]]:
    """`pg_status` is keyed by a number that is local to the rank, and only an entry gives its group."""
    names = {entry.pg_id: entry.group for entry in raw.entries}
    if len(raw.pg_config) == len(raw.pg_status) and all(name.isdecimal() for name in raw.pg_config):
        # Both count up as groups are made, so where the entries agree, the rest can be paired in order.
        paired = dict(zip(sorted(raw.pg_status), sorted(raw.pg_config, key=int), strict=True))
        if names.items() <= paired.items():
            names.update(paired.items())
    return {
        names[local]: (status.last_enqueued_collective, status.last_completed_collective)
        for local, status in raw.pg_status.items()
        if local in names
    }


def _as_text(ranks: Any) -> str:
    return msgspec.json.encode(msgspec.convert(ranks, list[int])).decode()


@lru_cache(maxsize=2**14)  # every rank's dump lists the whole job, which is then parsed and held once
def _members(text: str) -> tuple[int, ...]:
    members = msgspec.json.decode(text or "[]", type=tuple[int, ...])
    if members and not 0 <= min(members) <= max(members) < MAX_RANK:
        raise ValueError("a group has a member that can be no rank")
    return members


@lru_cache(maxsize=256)
def _stack(frames: tuple[tuple[Any, Any, Any], ...]) -> tuple[StackFrame, ...]:
    checked = msgspec.convert(frames, tuple[tuple[str, int, str], ...])
    return tuple(StackFrame(file[-_MAX_TEXT:], line, function[:_MAX_TEXT]) for file, line, function in checked)


def merge_dumps(first: RecorderDump, second: RecorderDump) -> RecorderDump:
    """Of one rank's two recorders. Give NCCL's first: the CPU runs past it, and only then blocks in gloo."""
    return RecorderDump(
        first.operations + second.operations,
        second.members | first.members,
        second.descriptions | first.descriptions,
        first.counters,
        first.stack or second.stack,
        max(first.newest_ns, second.newest_ns),
        max(first.timeout_ms, second.timeout_ms),
    )
