"""Proof by replay: the stored decisions, events and state are exactly what the log leads to."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from faultledger.audit.refold import ClusterRecord, Mismatch, Refold, as_json, differing, log_between
from faultledger.core.engine import ENGINE_VERSION, NewerEngine
from faultledger.errors import UserError
from faultledger.model.events import EventRecord
from faultledger.progress import Progress, unwatched, watched
from faultledger.store.history.results import Folded, Unreadable, position_of

_REMEDY = "`faultledger rebuild` restores it"


class Verdict(Struct, kw_only=True):
    cluster: str
    ok: bool
    differences: list[str]  # what was altered, if anything, and the first thing that does not follow from the log
    archived: int
    sealed: int  # up to here earlier rules decided, so nothing was folded again
    undigested: int  # up to here, some of those have no digest yet, and were checked by their checksums alone
    position: int  # checked up to here
    unfolded: int  # entries that no worker had folded yet
    decisions: int  # those that were derived again
    state_rows: int


def verify(record: ClusterRecord, progress: Progress = unwatched) -> Verdict:
    """Checks the cluster as it was at the call. Entries and decisions never change, so it may move on meanwhile."""
    extent, folded = record.extent(), record.folded()
    if folded.sealed > position_of(extent.start(folded.position)):
        extent = record.extent()  # it was sealed between the two reads
    differences, decisions = alterations(folded), 0
    sealed, undigested = min(folded.sealed, folded.position), folded.undigested
    if _awaits_seal(folded):
        sealed = undigested = folded.position
    else:
        start = extent.start(folded.position)
        log = log_between(record, position_of(start), folded.position)
        try:
            refold = Refold(record, start, keep_audit=True)
            stored_events = _events_after(record, refold.events_before)
            for output in refold.run(
                watched(log, folded.position - position_of(start), progress), None, folded.fired_ahead
            ):
                decisions = refold.decisions
                for event in output.events:
                    _check_event(next(stored_events, None), event)
            check_no_further_decision(refold, folded.seq)
            _check_state(refold, folded)
            if folded.last_event > refold.engine.state.meta.notes:
                raise Mismatch(f"event {folded.last_event} is stored, but the log does not lead to it. {_REMEDY}")
        except (Mismatch, Unreadable) as error:
            differences.append(str(error))
    return Verdict(
        cluster=record.cluster,
        ok=not differences,
        differences=differences,
        archived=extent.archived,
        sealed=sealed,
        undigested=undigested,
        position=folded.position,
        unfolded=max(0, extent.position - folded.position),
        decisions=decisions,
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
    if folded.missing_entries and (folded.sealed or folded.engine < ENGINE_VERSION):  # else the fold will name them
        found.append(f"entries are missing from the log: {folded.missing_entries:,}")
    if folded.missing_decision:
        found.append(lost_decision(folded.missing_decision))
    return found + folded.broken_seals


def lost_decision(seq: int) -> str:
    remedy = "restore the backup from before the upgrade, run that version's `rebuild`, and upgrade again"
    return f"decision {seq} is missing. To put it back, {remedy}"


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


def _check_state(refold: Refold, folded: Folded) -> None:
    stored = {(kind, key): value.encode() for kind, key, value in folded.state}
    for kind, key in sorted(stored.keys() | refold.state.keys()):
        ours, theirs = refold.state.get((kind, key)), stored.get((kind, key))
        if ours != theirs and (difference := differing(_value(theirs), _value(ours))):
            raise Mismatch(f"the state of {kind} {key!r} differs: {difference}. {_REMEDY}")


def _value(text: bytes | None) -> object:
    try:
        return ... if text is None else msgspec.json.decode(text)
    except msgspec.DecodeError:
        return text and text.decode()
