"""A folder of flight-recorder dumps, or of the evidence that `run` saves."""

import gzip
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from faultledger.files import replacing
from faultledger.node.diagnosis.dumps import MAX_BYTES, MAX_RANK, convert_dump, decode, merge_dumps
from faultledger.node.diagnosis.evidence import RankEvidence, RecorderDump, name_ranks
from faultledger.node.diagnosis.ras import RasReport, parse_ras

_NAME = re.compile(r"(.*?)([0-9]+)((?:\.(?:json|pkl|pickle|bin|dump|trace|fr|gz))*)", re.DOTALL | re.IGNORECASE)
_RAS_FILE = "ras.json"
_MAX_DEPTH = 3
_MAX_NOTES = 10
_CLOCK_SLACK_MS = 60_000
_DEFAULT_TIMEOUT_MS = 1_800_000


@dataclass
class _Series:
    """Files whose paths differ only in the rank."""

    files: dict[str, RankEvidence] = field(default_factory=dict)  # by the digits that end the name
    ranks: dict[int, RankEvidence] = field(default_factory=dict)
    modified: float = 0
    is_evidence: bool = False

    def recency(self) -> tuple[int, float]:
        return max(map(_newest, self.files.values())), self.modified

    def find_ranks(self) -> bool:
        """PyTorch puts the rank straight after the user's prefix, which may itself end in digits, such as a job id."""
        lists = {id(ranks): ranks for each in self.files.values() if each.dump for ranks in each.dump.members.values()}
        known = set().union(*lists.values())
        first, last = min(self.files), max(self.files)
        shared = max(size for size in range(min(map(len, self.files))) if first[:size] == last[:size])
        skips = range(shared + 1) if known else [shared if shared > 2 and not self.is_evidence else 0]
        for skip in skips:
            ranks = {int(digits[skip:]): each for digits, each in self.files.items()}
            is_listed = not known or 2 * len(known.intersection(ranks)) > len(ranks)
            if self.is_evidence or (is_listed and max(ranks) < MAX_RANK):
                self.ranks = {rank: msgspec.structs.replace(each, rank=rank) for rank, each in ranks.items()}
                return True
        return False


def save_evidence(folder: Path, evidence: Iterable[RankEvidence], ras: RasReport | None = None) -> None:
    """One file a rank, so that each node can write its own into a shared folder. Raises OSError."""
    folder.mkdir(parents=True, exist_ok=True)
    for each in evidence:
        with replacing(folder / f"evidence_{each.rank}.json", sync=False) as file:
            file.write(msgspec.json.encode(each))
    if ras:
        (folder / _RAS_FILE).write_bytes(msgspec.json.encode(ras))


def read_ras(folder: Path, notes: list[str]) -> RasReport | None:
    path = folder / _RAS_FILE
    try:
        return parse_ras(_contents(str(path))) if path.is_file() else None
    except (OSError, ValueError, RecursionError) as error:
        notes.append(f"{_RAS_FILE} was left out: {error}.")
        return None


def read_folder(folder: Path) -> tuple[list[RankEvidence], list[str]]:
    """The evidence of the newest attempt in it, and notes on what was left out."""
    notes: list[str] = []
    found: dict[str, _Series] = defaultdict(_Series)
    member_lists: dict[tuple[int, ...], tuple[int, ...]] = {}
    for path in _files(str(folder), _MAX_DEPTH, notes):
        if not (name := _NAME.fullmatch(path.name)):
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
        series.files[name[2]], series.is_evidence = each, is_evidence
        series.modified = max(series.modified, path.stat().st_mtime)
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"{len(notes) - _MAX_NOTES} more files were left out."]
    saved_by_run = {os.path.dirname(pattern) for pattern, series in found.items() if series.is_evidence}
    chosen: dict[int, RankEvidence] = {}
    for pattern, series in sorted(found.items(), key=lambda item: item[1].recency(), reverse=True):
        if not series.is_evidence and os.path.dirname(pattern) in saved_by_run:
            continue  # the evidence holds what these dumps say, and more
        if not series.find_ranks():
            notes.append(f"{pattern} was left out: the numbers in the names are not ranks of the groups inside.")
        elif all(_is_same_attempt(chosen[rank], series.ranks[rank]) for rank in series.ranks.keys() & chosen.keys()):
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


def _contents(path: str) -> bytes:
    if (size := os.path.getsize(path)) > MAX_BYTES:
        raise ValueError("it is too large for a dump")
    try:
        with gzip.open(path) if path.endswith(".gz") else open(path, "rb", buffering=0) as file:
            return file.read(MAX_BYTES + 1 if path.endswith(".gz") else size)
    except (EOFError, zlib.error):
        raise ValueError("it is cut short or damaged") from None


def _read(path: os.DirEntry[str], rank: int) -> tuple[RankEvidence, bool]:
    data = _contents(path.path)
    raw = decode(data)
    if isinstance(raw, dict) and raw.get("kind") == RankEvidence.__struct_config__.tag:
        if data.startswith(b"\x80") or raw.get("rank") != rank or rank >= MAX_RANK:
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
    # If most seem old, and yet wait just where the newest has come to, it is that node's clock that is wrong.
    reached = {(op.group, op.number + step) for op in latest.operations for step in (0, 1)}
    waits = ((op.group, op.number) for rank in stale for op in dumps[rank].operations if not op.finished)
    return set() if 2 * len(stale) >= len(dumps) and not reached.isdisjoint(waits) else stale
