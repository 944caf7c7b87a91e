"""A folder of flight-recorder dumps, or of the evidence that `run` saves."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from faultledger.node.diagnosis.dumps import MAX_BYTES, MAX_RANK, convert_dump, decode, merge_dumps
from faultledger.node.diagnosis.evidence import RankEvidence, RecorderDump, name_ranks

_NAME = re.compile(r"(.*?)(\d+)((?:\.(?:json|pkl|pickle|pt|bin|dump|trace|fr))*)", re.DOTALL | re.IGNORECASE)
_MAX_DEPTH = 3
_MAX_NOTES = 10
_CLOCK_SLACK_MS = 60_000
_DEFAULT_TIMEOUT_MS = 1_800_000


@dataclass
class _Series:
    """Files whose paths differ only in the rank."""

    ranks: dict[int, RankEvidence] = field(default_factory=dict)
    modified: float = 0
    is_evidence: bool = False

    def recency(self) -> tuple[int, bool, float]:
        return max(map(_newest, self.ranks.values())), self.is_evidence, self.modified


def save_evidence(folder: Path, evidence: Iterable[RankEvidence]) -> None:
    """One file a rank, so that each node can write its own into a shared folder. Raises OSError."""
    folder.mkdir(parents=True, exist_ok=True)
    for each in evidence:
        draft = folder / f".evidence_{each.rank}.new"
        draft.write_bytes(msgspec.json.encode(each))
        draft.replace(folder / f"evidence_{each.rank}.json")


def read_folder(folder: Path) -> tuple[list[RankEvidence], list[str]]:
    """The evidence of the newest attempt in it, and notes on what was left out."""
    notes: list[str] = []
    found: dict[str, _Series] = defaultdict(_Series)
    member_lists: dict[tuple[int, ...], tuple[int, ...]] = {}
    for path in _files(str(folder), _MAX_DEPTH, notes):
        if not (name := _NAME.fullmatch(path.name)) or int(name[2]) >= MAX_RANK:
            continue
        relative = path.path.removeprefix(str(folder)).lstrip("/")
        try:
            each, is_evidence = _read(path, int(name[2]))
        except (OSError, ValueError) as error:
            notes.append(f"{relative} was left out: {getattr(error, 'strerror', None) or error}.")
            continue
        if is_evidence:  # hold each list once, however many ranks' files repeat it
            for lists in (each.members, each.dump.members if each.dump else {}):
                lists.update({group: member_lists.setdefault(ranks, ranks) for group, ranks in lists.items()})
        series = found[f"{relative.removesuffix(path.name)}{name[1]}*{name[3]}"]
        series.ranks[each.rank], series.is_evidence = each, is_evidence
        series.modified = max(series.modified, path.stat().st_mtime)
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"{len(notes) - _MAX_NOTES} more files were left out."]
    chosen: dict[int, RankEvidence] = {}
    for pattern, series in sorted(found.items(), key=lambda item: item[1].recency(), reverse=True):
        shared = series.ranks.keys() & chosen.keys()
        if all(_is_same_attempt(chosen[rank], series.ranks[rank]) for rank in shared):
            chosen |= {rank: _combine(chosen.get(rank), each) for rank, each in series.ranks.items()}
        else:
            notes.append(f"{pattern} was left out: there are newer dumps of the same ranks.")
    if stale := _stale(chosen):
        notes.append(f"The dump of {name_ranks(stale)} was left out: it is from an earlier attempt.")
    return [each for rank, each in sorted(chosen.items()) if rank not in stale], notes


def _files(folder: str, depth: int, notes: list[str]) -> Iterable[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            paths = sorted(listing, key=lambda path: path.name)
    except OSError as error:
        notes.append(f"{folder} was left out: {error.strerror}.")
        return
    for path in paths:
        if path.name.startswith("."):
            continue
        if os.path.isfile(path):  # opening a pipe, such as NCCL's, would block
            yield path
        elif depth and os.path.isdir(path):
            yield from _files(path.path, depth - 1, notes)


def _read(path: os.DirEntry[str], rank: int) -> tuple[RankEvidence, bool]:
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ValueError("it is too large for a dump")
    with open(path, "rb", buffering=0) as file:
        raw = decode(file.read(size))
    if isinstance(raw, dict) and raw.get("kind") == RankEvidence.__struct_config__.tag:
        if not path.name.endswith(".json") or raw.get("rank") != rank:
            raise ValueError("it is evidence of another rank, or not the JSON that `run` saves")
        return msgspec.convert(raw, RankEvidence), True
    return RankEvidence(rank, convert_dump(raw)), False


def _newest(each: RankEvidence) -> int:
    return each.dump.newest_ns if each.dump else 0


def _backends(dump: RecorderDump | None) -> set[str]:
    return {operation.backend for operation in dump.operations} if dump else set()


def _is_same_attempt(first: RankEvidence, second: RankEvidence) -> bool:
    """True of one recorder saved twice, and of a rank's two recorders."""
    ours, theirs = _backends(first.dump), _backends(second.dump)
    return _newest(first) == _newest(second) or bool(ours and theirs and ours.isdisjoint(theirs))


def _combine(first: RankEvidence | None, second: RankEvidence) -> RankEvidence:
    if first and first.dump and second.dump and _backends(first.dump).isdisjoint(_backends(second.dump)):
        first.dump = merge_dumps(*sorted((first.dump, second.dump), key=lambda dump: "gloo" in _backends(dump)))
    return first or second


def _stale(evidence: dict[int, RankEvidence]) -> set[int]:
    """A restart writes over the dumps, but for those of ranks that wrote none this time."""
    dumps = {rank: each.dump for rank, each in evidence.items() if each.dump and each.dump.newest_ns and not each.pid}
    if not dumps:
        return set()
    latest = max(dumps.values(), key=lambda dump: dump.newest_ns)
    awaited = {(op.group, op.backend): op.number for op in reversed(latest.operations) if not op.finished}
    stale = set()
    for rank, dump in dumps.items():
        limit_ms = (dump.timeout_ms or _DEFAULT_TIMEOUT_MS) + _CLOCK_SLACK_MS
        # Work that was unfinished for so long would have timed out. A stuck rank's dump is old too, but not ahead.
        if latest.newest_ns - dump.newest_ns > limit_ms * 10**6 and any(
            not op.finished or op.number >= awaited.get((op.group, op.backend), op.number + 1) for op in dump.operations
        ):
            stale.add(rank)
    return stale
