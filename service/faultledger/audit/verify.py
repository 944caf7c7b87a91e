"""Proof by replay: the stored decisions and state are exactly what the log leads to."""

import msgspec
from msgspec import Struct

from faultledger.audit.refold import Evidence, Mismatch, Progress, Refold, differing, log_between, watched
from faultledger.store.results import Folded, Unreadable


class Verdict(Struct, kw_only=True):
    cluster: str
    ok: bool
    differences: list[str]  # an altered entry, if any, and the first thing that does not follow from the log
    archived: int
    position: int  # checked up to here
    unfolded: int  # entries that no worker had folded yet
    decisions: int
    state_rows: int


def verify(evidence: Evidence, progress: Progress = lambda done, total: None) -> Verdict:
    """Checks the cluster as it was at the call. Entries and decisions never change, so it may move on meanwhile."""
    extent, folded = evidence.extent(), evidence.folded()
    refold = Refold(evidence, extent.checkpoint)
    differences = alterations(folded)
    log = log_between(evidence, extent.archived, folded.position)
    try:
        for _ in refold.run(watched(log, extent.archived, folded.position, progress)):
            pass
        check_no_further_decision(refold, folded.seq)
        _check_state(refold, folded)
    except (Mismatch, Unreadable) as error:
        differences.append(str(error))
    return Verdict(
        cluster=evidence.cluster,
        ok=not differences,
        differences=differences,
        archived=extent.archived,
        position=folded.position,
        unfolded=max(0, extent.position - folded.position),
        decisions=refold.decisions,
        state_rows=len(folded.state),
    )


def alterations(folded: Folded) -> list[str]:
    found = {"entry": folded.altered_entry, "decision": folded.altered_decision}
    return [f"{what} {number} was altered after it was stored" for what, number in found.items() if number is not None]


def check_no_further_decision(refold: Refold, last_stored: int) -> None:
    if last_stored > refold.engine.seq:
        raise Mismatch(f"decision {last_stored} is stored, but the log leads to none after {refold.engine.seq}")


def _check_state(refold: Refold, folded: Folded) -> None:
    stored = {(kind, key): value.encode() for kind, key, value in folded.state}
    for kind, key in sorted(stored.keys() | refold.state.keys()):
        ours, theirs = refold.state.get((kind, key)), stored.get((kind, key))
        if ours != theirs and (difference := differing(_value(theirs), _value(ours))):
            raise Mismatch(f"the state of {kind} {key!r} differs: {difference}. `faultledger rebuild` restores it")


def _value(text: bytes | None) -> object:
    try:
        return ... if text is None else msgspec.json.decode(text)
    except msgspec.DecodeError:
        return text and text.decode()
