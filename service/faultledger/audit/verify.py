"""Proof by replay: the stored decisions, events and state are exactly what the log leads to.

The snapshots cut the log into stretches. Each is folded from the state at its start, and must arrive at the state at
its end. So the stretches can be proved side by side, and a proof of the last few trusts only the first one's snapshot.
"""

import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from faultledger.audit.refold import ClusterRecord, Mismatch, Refold, as_json, differing, log_between
from faultledger.core.engine import ENGINE_VERSION, NewerEngine
from faultledger.errors import UserError
from faultledger.model.entries import Checkpoint
from faultledger.model.events import EventRecord
from faultledger.offline import processes
from faultledger.progress import Progress, unwatched, watched
from faultledger.store.history.results import Extent, Folded, SnapshotPlace, Unreadable, position_of

WORTH_PROCESSES = 75_000  # entries

_REMEDY = "`faultledger rebuild` restores it"

OpenRecord = Callable[[], AbstractContextManager[ClusterRecord]]


class Verdict(Struct, kw_only=True):
    cluster: str
    ok: bool
    differences: list[str]  # what was altered, if anything, and the first thing that does not follow from the log
    archived: int
    sealed: int  # up to here earlier rules decided, so nothing was folded again
    undigested: int  # up to here, some of those have no digest yet, and were checked by their checksums alone
    trusted: SnapshotPlace | None  # the snapshot that a proof of a period started from; nothing before it was checked
    position: int  # checked up to here
    unfolded: int  # entries that no worker had folded yet
    decisions: int  # those that were derived again
    snapshots: int  # likewise
    state_rows: int


class _Stretch(NamedTuple):
    after: int
    until: int
    start: Checkpoint | int | None  # the state after `after`, or the position of the snapshot that has it
    end: Folded | None  # the present state; None where a snapshot has the state at `until`


def verify(
    record: ClusterRecord,
    progress: Progress = unwatched,
    since: datetime | None = None,
    open_again: OpenRecord | None = None,
) -> Verdict:
    """Checks the cluster as it was at the call. Entries and decisions never change, so it may move on meanwhile.

    With `open_again`, other processes share the work on a long log.
    """
    extent = record.extent()
    trusted = next((each for each in reversed(extent.snapshots) if since and each.at < since), None)
    folded = record.folded(trusted.position if trusted else 0)
    if trusted and (folded.sealed >= trusted.position or _awaits_seal(folded)):  # it is of earlier rules
        trusted, folded = None, record.folded()
    if folded.sealed > position_of(extent.start(folded.position)):
        extent = replace(record.extent(), snapshots=[])  # it was sealed between the two reads
    differences, decisions = alterations(folded), 0
    sealed, undigested = min(folded.sealed, folded.position), folded.undigested
    stretches = []
    if _awaits_seal(folded):
        sealed = undigested = folded.position
    else:
        try:
            stretches = _stretches(extent, folded, trusted)
            for count in _prove_all(record, stretches, progress, open_again):
                decisions += count
            if trusted and decisions != folded.decisions:
                found = f"{folded.decisions:,} decisions are stored after the snapshot at entry {trusted.position:,}"
                raise Mismatch(f"{found}, but the log leads from it to {decisions:,}")
        except (Mismatch, Unreadable) as error:
            differences.append(str(error))
    return Verdict(
        cluster=record.cluster,
        ok=not differences,
        differences=differences,
        archived=extent.archived,
        sealed=sealed,
        undigested=undigested,
        trusted=trusted,
        position=folded.position,
        unfolded=max(0, extent.position - folded.position),
        decisions=decisions,
        snapshots=0 if differences else len(stretches[1:]),
        state_rows=len(folded.state),
    )


def _awaits_seal(folded: Folded) -> bool:
    """Then the checkpoint stands for the seal that the first new worker will set there."""
    if folded.engine > ENGINE_VERSION:
        raise UserError(f"this log needs a newer faultledger: {NewerEngine(folded.engine)}")
    return folded.position > 0 and folded.engine < ENGINE_VERSION


def alterations(folded: Folded) -> list[str]:
    altered = {"entry": folded.altered_entry, "decision": folded.altered_decision}
    found = [
        f"{what} {number} was altered after it was stored" for what, number in altered.items() if number is not None
    ]
    if folded.altered_snapshot:
        found.append(f"the snapshot at entry {folded.altered_snapshot:,} was altered after it was stored")
    if folded.missing_entries and (folded.sealed or folded.engine < ENGINE_VERSION):  # else the fold will name them
        found.append(f"entries are missing from the log: {folded.missing_entries:,}")
    if folded.missing_decision:
        found.append(lost_decision(folded.missing_decision))
    return found + folded.broken_seals


def lost_decision(seq: int) -> str:
    remedy = "restore the backup from before the upgrade, run that version's `rebuild`, and upgrade again"
    return f"decision {seq} is missing. To put it back, {remedy}"


def _stretches(extent: Extent, folded: Folded, trusted: SnapshotPlace | None) -> list[_Stretch]:
    start = trusted.position if trusted else extent.start(folded.position)
    first = start if isinstance(start, int) else position_of(start)
    cuts = [first, *(each.position for each in extent.snapshots if each.position > first)]
    if cuts[-1] > folded.position:
        raise Mismatch(f"the snapshot at entry {cuts[-1]:,} is ahead of the fold. {_REMEDY}")
    return [
        _Stretch(after, until, after if index else start, folded if index == len(cuts) - 1 else None)
        for index, (after, until) in enumerate(pairwise([*cuts, folded.position]))
    ]


def _prove_all(
    record: ClusterRecord, stretches: list[_Stretch], progress: Progress, open_again: OpenRecord | None
) -> Iterator[int]:
    """Each stretch's number of decisions. The first difference in the log's order is raised."""
    first, total = stretches[0].after, stretches[-1].until - stretches[0].after

    def tell(before: int, done: int, _: int) -> None:
        progress(before - first + done, total)

    if open_again and total >= WORTH_PROCESSES and (size := min(processes.count(), len(stretches))) > 1:
        with processes.pool(size) as pool:
            for stretch, proof in [(each, pool.submit(_prove_apart, open_again, each)) for each in stretches]:
                yield proof.result()
                progress(stretch.until - first, total)
    else:
        yield from (_prove(record, stretch, partial(tell, stretch.after)) for stretch in stretches)


def _prove_apart(open_record: OpenRecord, stretch: _Stretch) -> int:
    try:
        with open_record() as record:
            return _prove(record, stretch)
    except (Mismatch, Unreadable):
        raise
    except UserError as error:
        raise UserError(str(error)) from None  # not every subclass survives pickling


def _prove(record: ClusterRecord, stretch: _Stretch, progress: Progress = unwatched) -> int:
    after, until, start, end = stretch
    gc.collect()  # the last stretch's engine has cycles, and a fold seldom sets the collector off
    refold = Refold(
        record, _snapshot(record, start) if isinstance(start, int) else start, keep_audit=True, keep_jobs=False
    )
    stored_events = _events_after(record, refold.events_before)
    log = watched(log_between(record, after, until), until - after, progress)
    for output in refold.run(log, None, end.fired_ahead if end else 0):
        for event in output.events:
            _check_event(next(stored_events, None), event)
    if end is None:
        _check_state(refold, _snapshot(record, until).rows, f"the snapshot at entry {until:,} is wrong: ")
    else:
        check_no_further_decision(refold, end.seq)
        _check_state(refold, end.state)
        if end.last_event > refold.engine.state.meta.notes:
            raise Mismatch(f"event {end.last_event} is stored, but the log does not lead to it. {_REMEDY}")
    return refold.decisions


def _snapshot(record: ClusterRecord, position: int) -> Checkpoint:
    if (snapshot := record.snapshot(position)) is None:
        raise UserError("the log was archived or sealed while it was being read: try again")
    return snapshot


def check_no_further_decision(refold: Refold, last_stored: int) -> None:
    if last_stored > refold.engine.seq:
        raise Mismatch(f"decision {last_stored} is stored, but the log leads to none after {refold.engine.seq}")


def _events_after(record: ClusterRecord, number: int) -> Iterator[EventRecord]:
    while page := record.events(number):
        yield from page
        number = page[-1].number


def _check_event(stored: EventRecord | None, derived: EventRecord) -> None:
    """Its text is wording, which a release may change."""
    subject = f"event {derived.number} (of entry {derived.position})"
    if stored is None or stored.number != derived.number:
        raise Mismatch(f"{subject} is not stored. {_REMEDY}")
    stored.text = derived.text
    if derived.data is not None:
        with suppress(msgspec.ValidationError):
            stored.data = msgspec.convert(stored.data, type(derived.data))
    if stored != derived and (difference := differing(as_json(stored), as_json(derived))):
        raise Mismatch(f"{subject} differs: {difference}. {_REMEDY}")


def _check_state(refold: Refold, rows: Iterable[tuple[str, str, str]], place: str = "") -> None:
    stored = {(kind, key): value.encode() for kind, key, value in rows}
    derived = {(row.kind, row.key): row.value for row in refold.engine.state.all_rows()}
    for kind, key in sorted({name for name, _ in stored.items() ^ derived.items()}):
        if difference := differing(_value(stored.get((kind, key))), _value(derived.get((kind, key)))):
            raise Mismatch(f"{place}the state of {kind} {key!r} differs: {difference}. {_REMEDY}")


def _value(text: bytes | None) -> object:
    try:
        return ... if text is None else msgspec.json.decode(text)
    except msgspec.DecodeError:
        return text and text.decode()
