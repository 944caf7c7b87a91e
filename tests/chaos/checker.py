"""Judges one cluster after a run. It uses none of the product's code."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

Json = dict[str, Any]
Message = tuple[str, Json]  # a stream's entry id, and its decision
STREAM_LENGTH = 100_000


@dataclass
class Batch:
    sender: str
    body: bytes  # as sent, since a long run sends millions of entries
    acknowledged: bool = False
    position: int | None = None  # of its last entry, if the answer told

    @property
    def entries(self) -> list[Json]:
        return msgspec.json.decode(self.body)


class Glance(NamedTuple):
    last_seq: int
    length: int


@dataclass
class Evidence:
    batches: list[Batch]  # each sender's in the order sent
    log: list[Json]  # from `faultledger export`
    replayed: list[Json]  # from `faultledger replay` of that file
    stored: list[Json]
    # By stream: "decisions" and "shadow".
    consumed: dict[str, list[Message]]
    glances: dict[str, list[Glance]]
    final: dict[str, list[Message]]


class Defect(NamedTuple):
    place: str
    kind: str  # lost, doubled, reordered, altered or invented
    detail: str

    def __str__(self) -> str:
        return f"{self.place}: {self.kind}: {self.detail}"


def check(evidence: Evidence) -> list[Defect]:
    defects = [*_check_numbering(evidence.log), *_check_acknowledged(evidence.batches, evidence.log)]
    defects += _compare("stored decisions", _messages(evidence.stored), _messages(evidence.replayed))
    if [each["seq"] for each in evidence.replayed] != list(range(1, len(evidence.replayed) + 1)):
        defects.append(Defect("replay", "lost", "seq has a gap"))
    for stream in ("decisions", "shadow"):
        due = [each for each in evidence.replayed if bool(each.get("shadow")) == (stream == "shadow")]
        defects += _compare(f"{stream} stream as consumed", evidence.consumed[stream], _messages(due))
        defects += _compare(f"{stream} stream at the end", evidence.final[stream], _messages(due[-STREAM_LENGTH:]))
        defects += _check_glances(f"{stream} stream meanwhile", evidence.glances[stream], due)
    return defects


def _messages(decisions: Sequence[Json]) -> list[Message]:
    return [(f"{decision['seq']}-0", decision) for decision in decisions]


def _marker(entry: Json) -> str | None:
    return entry.get("id") or entry.get("message")


def _some(place: str, kind: str, what: str, culprits: Sequence[object]) -> Iterator[Defect]:
    if culprits:
        yield Defect(place, kind, f"{len(culprits)} {what}, the first being {culprits[0]}")


def _check_numbering(log: Sequence[Json]) -> Iterator[Defect]:
    gaps = [number for number, entry in enumerate(log, 1) if entry["position"] != number]
    yield from _some("log", "lost", "positions out of step", gaps)
    # Without the Z, a time with no fraction sorts before one that has it.
    earlier = [b["position"] for a, b in pairwise(log) if b["at"].rstrip("Z") < a["at"].rstrip("Z")]
    yield from _some("log", "reordered", "times that go back", earlier)


def _check_acknowledged(batches: Sequence[Batch], log: Sequence[Json]) -> Iterator[Defect]:
    marked = [entry for entry in log if _marker(entry)]
    logged = {_marker(entry): entry for entry in marked}
    sent = {_marker(entry): entry for batch in batches for entry in batch.entries}
    doubled = [marker for marker, count in Counter(map(_marker, marked)).items() if count > 1]
    yield from _some("log", "doubled", "entries", doubled)
    yield from _some("log", "invented", "entries", [marker for marker in logged if marker not in sent])
    altered = [marker for marker, entry in sent.items() if not entry.items() <= logged.get(marker, entry).items()]
    yield from _some("log", "altered", "entries", altered)

    lost, misplaced, reached = [], [], Counter[str]()
    for batch in batches:
        markers = [_marker(entry) for entry in batch.entries]
        positions = [logged[marker]["position"] for marker in markers if marker in logged]
        if not positions and not batch.acknowledged:
            continue
        if len(positions) < len(markers):
            lost += [marker for marker in markers if marker not in logged]
            continue
        end = batch.position or positions[-1]
        if positions != list(range(end - len(markers) + 1, end + 1)):
            misplaced.append(markers[0])
        elif batch.acknowledged:  # one that was given up on may land at any later time
            if end < reached[batch.sender]:
                misplaced.append(markers[0])
            reached[batch.sender] = end
    yield from _some("log", "lost", "entries", lost)
    yield from _some("log", "reordered", "batches", misplaced)


def _compare(place: str, found: Sequence[Message], due: Sequence[Message]) -> Iterator[Defect]:
    expected = {message[1]["seq"]: message for message in due}
    order = [decision["seq"] for _, decision in found]
    counts = Counter(order)
    yield from _some(place, "lost", "decisions", [seq for seq in expected if seq not in counts])
    yield from _some(place, "doubled", "decisions", [seq for seq, count in counts.items() if count > 1])
    yield from _some(place, "invented", "decisions", [seq for seq in counts if seq not in expected])
    yield from _some(place, "reordered", "decisions", [b for a, b in pairwise(order) if b < a])
    altered = [seq for seq, message in zip(order, found, strict=True) if expected.get(seq, message) != message]
    yield from _some(place, "altered", "decisions", altered)


def _check_glances(place: str, glances: Sequence[Glance], due: Sequence[Json]) -> Iterator[Defect]:
    order = [decision["seq"] for decision in due]
    excess = {each: each.length - min(bisect_right(order, each.last_seq), STREAM_LENGTH) for each in glances}
    yield from _some(place, "lost", "short streams", [each for each in glances if excess[each] < 0])
    yield from _some(place, "doubled", "long streams", [each for each in glances if excess[each] > 0])
