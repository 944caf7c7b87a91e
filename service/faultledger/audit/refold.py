"""Folds a stored log again, and holds each decision against the stored one. Shared by verify, rebuild and archive."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import msgspec
from msgspec.structs import replace

from faultledger.core.engine import Engine, NewerEngine
from faultledger.errors import UserError
from faultledger.model.decisions import DecisionJson
from faultledger.model.entries import Checkpoint, Entry, encode_entry
from faultledger.model.events import EventRecord
from faultledger.model.output import Issued, Output
from faultledger.model.times import to_datetime, to_micros
from faultledger.store.history.results import Extent, Folded, Unreadable

DRAIN_EVERY = 2000
LONGEST_VALUE = 160
_WORDED = ("reason", "counted")
_KEYED_BY_WORDS = "unplaced"

Logged = tuple[int, int, Entry]


class ClusterRecord(Protocol):
    """A cluster's stored record, from Postgres or over REST. The last three each give one page."""

    cluster: str

    def extent(self) -> Extent: ...
    def folded(self, after: int = 0) -> Folded: ...
    def snapshot(self, position: int) -> Checkpoint | None: ...
    def entries(self, after: int) -> list[Logged]: ...
    def decisions(self, after: int) -> list[DecisionJson]: ...
    def events(self, after: int) -> list[EventRecord]: ...


class Mismatch(UserError):
    """What is stored does not follow from the log."""


def log_between(record: ClusterRecord, after: int, until: int) -> Iterator[Logged]:
    while after < until:
        page = record.entries(after)
        if not page or page[0][0] != after + 1:
            if record.extent().archived > after:
                raise UserError("the log was archived while it was being read: try again")
            raise Unreadable(f"entry {after + 1} is missing from the log")
        for logged in page:
            if logged[0] != after + 1 or after == until:
                break
            after += 1
            yield logged


def whole_log(record: ClusterRecord, extent: Extent, *, with_seals: bool = False) -> Iterator[Logged]:
    """What is archived comes as one `checkpoint` entry, and so does each seal, after the last entry that it covers."""
    if extent.checkpoint:
        yield as_logged(extent.checkpoint)
    seals = {seal.position: seal for seal in extent.seals if with_seals}
    for logged in log_between(record, extent.archived, extent.position):
        yield logged
        if logged[0] in seals:
            yield as_logged(seals[logged[0]])


def as_logged(checkpoint: Checkpoint) -> Logged:
    assert checkpoint.position is not None and checkpoint.at is not None
    return checkpoint.position, to_micros(checkpoint.at), checkpoint


def export_line(position: int, at: int, entry: Entry) -> bytes:
    return encode_entry(replace(entry, position=position, at=to_datetime(at))) + b"\n"


class Refold:
    """With `compare` off it only folds: what is sealed was decided under other rules."""

    def __init__(
        self,
        record: ClusterRecord,
        checkpoint: Checkpoint | None,
        *,
        keep_audit: bool = False,
        keep_jobs: bool = True,
        compare: bool = True,
    ) -> None:
        self.engine = Engine(record.cluster, keep_state=False, keep_audit=keep_audit, keep_jobs=keep_jobs)
        self.decisions = 0
        self._record = record
        self._compares = compare
        self._stored: list[DecisionJson] = []  # the rest of a page, newest first
        if checkpoint:
            self._resume(checkpoint)
        self._compared = self.engine.seq
        self.events_before = self.engine.state.meta.notes

    def run(
        self, log: Iterable[Logged], on_missing: Callable[[Issued], None] | None = None, fired_ahead: int = 0
    ) -> Iterator[Output]:
        """Raises `Mismatch` at the first decision that differs, or that is missing unless `on_missing` takes it."""
        try:
            for position, at, entry in log:
                self._apply(position, at, entry)
                if not position % DRAIN_EVERY:
                    yield self._drain(on_missing)
        except Unreadable:
            self._drain(on_missing)  # an earlier difference comes first
            raise
        self.engine.catch_up(fired_ahead)
        yield self._drain(on_missing)

    def _resume(self, checkpoint: Checkpoint) -> None:
        try:
            self.engine.apply(*as_logged(checkpoint))
        except NewerEngine as error:
            raise UserError(f"this log needs a newer faultledger: {error}") from None
        except Exception as error:
            raise Unreadable(f"the state stored at entry {checkpoint.position} cannot be loaded: {error!r}") from None

    def _apply(self, position: int, at: int, entry: Entry) -> None:
        try:
            self.engine.apply(position, at, entry)
        except NewerEngine as error:
            raise UserError(f"this log needs a newer faultledger: {error}") from None
        except Exception as error:
            raise Mismatch(f"entry {position} was folded once, but now breaks the fold: {error!r}") from None

    def _drain(self, on_missing: Callable[[Issued], None] | None) -> Output:
        output = self.engine.drain()
        for issued in output.decisions if self._compares else ():
            self._compare(issued, on_missing)
        return output

    def _compare(self, issued: Issued, on_missing: Callable[[Issued], None] | None) -> None:
        self._stored = self._stored or self._record.decisions(self._compared)[::-1]
        self._compared = issued.seq
        self.decisions += 1
        subject = f"decision {issued.seq} (at entry {issued.position})"
        if not self._stored or self._stored[-1]["seq"] > issued.seq:
            if on_missing is None:
                raise Mismatch(f"{subject} is not stored, but the log gives {brief(issued.decision)}")
            on_missing(issued)
        elif (stored := self._stored.pop())["seq"] < issued.seq:
            raise Mismatch(f"decision {stored['seq']} is stored, but the log does not lead to it")
        elif difference := differing(stored, as_json(issued.decision)):
            raise Mismatch(f"{subject} differs: {difference}")


def as_json(value: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def differing(stored: Any, derived: Any, place: str = "") -> str | None:
    """The first field in which two JSON values differ, in words. Wording is passed over: a release may change it."""
    is_worded = place.endswith(_WORDED) and ".holds." not in place  # a hold's reason is the operator's own
    if stored == derived or (is_worded and isinstance(stored, str) and isinstance(derived, str)):
        return None
    if place.endswith(_KEYED_BY_WORDS) and isinstance(stored, dict) and isinstance(derived, dict):
        stored, derived = (sorted(counts.values(), key=str) for counts in (stored, derived))
    if isinstance(stored, list) and isinstance(derived, list) and len(stored) == len(derived):
        pairs = enumerate(zip(stored, derived, strict=True))
        return next(filter(None, (differing(*pair, f"{place}[{index}]") for index, pair in pairs)), None)
    if isinstance(stored, dict) and isinstance(derived, dict):
        for key in derived | stored:
            if difference := differing(stored.get(key, ...), derived.get(key, ...), f"{place}.{key}".lstrip(".")):
                return difference
        return None
    return f"{place or 'its value'} is {brief(stored)} in the database, but the log gives {brief(derived)}"


def brief(value: object) -> str:
    text = "nothing" if value is ... else msgspec.json.encode(value).decode()
    return text if len(text) <= LONGEST_VALUE else text[: LONGEST_VALUE - 3] + "..."
