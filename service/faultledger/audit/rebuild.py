"""Makes the state, its snapshots and the audit records again from the log."""

from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import IO

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from faultledger.audit.refold import Mismatch, Refold, log_between
from faultledger.audit.stored_cluster import StoredCluster
from faultledger.audit.verify import alterations, check_no_further_decision
from faultledger.errors import UserError
from faultledger.model.output import Issued, Output
from faultledger.progress import Progress, unwatched, watched
from faultledger.store.admin.clusters import maintenance_lock
from faultledger.store.fold import folds
from faultledger.store.fold.decisions import restore_decisions
from faultledger.store.fold.state import clear_state, store_derived
from faultledger.store.history.events import clear_events
from faultledger.store.history.records import clear_records
from faultledger.store.history.results import Unreadable, position_of
from faultledger.store.ledger import snapshots
from faultledger.store.ledger.timeline import NO_BOUND


class Rebuilt(Struct, kw_only=True):
    cluster: str
    archived: int
    sealed: int
    position: int
    state_rows: int
    restored_decisions: int


def rebuild(stored: StoredCluster, progress: Progress = unwatched) -> Rebuilt:
    """Folds with no lock held, and stops the cluster's own fold only to swap the rows, in one transaction."""
    try:
        with maintenance_lock(stored.connection, stored.cluster), TemporaryFile() as spool, TemporaryFile() as states:
            return _rebuild(stored, spool, states, progress)
    except (Mismatch, Unreadable) as error:
        raise UserError(f"nothing was rebuilt, because the log and its decisions disagree: {error}") from None
    except OSError as error:
        raise UserError(f"nothing was rebuilt: cannot write to TMPDIR: {error.strerror}") from None


def _rebuild(stored: StoredCluster, spool: IO[bytes], states: IO[bytes], progress: Progress) -> Rebuilt:
    connection, cluster = stored.connection, stored.cluster
    stored.complete_seal()
    extent, folded = stored.extent(), stored.folded()
    if altered := alterations(folded):
        raise Mismatch(altered[0])
    start = extent.start(folded.position)
    refold = Refold(stored, start, keep_audit=True)
    missing: list[Issued] = []

    def fold_to(position: int, fired_ahead: int = 0) -> None:
        after, first = refold.engine.position, position_of(start)

        def tell(done: int, _: int) -> None:
            progress(after - first + done, max(position, folded.position) - first)

        log = watched(log_between(stored, after, position), position - after, tell)
        for output in refold.run(log, missing.append, fired_ahead):
            spool.write(msgspec.json.encode(replace(output, decisions=[])) + b"\n")

    places = [each.position for each in extent.snapshots if each.position <= folded.position]
    for place in places:
        fold_to(place)
        states.write(snapshots.encode(refold.engine.state.all_rows()) + b"\n")
    fold_to(folded.position, folded.fired_ahead)
    check_no_further_decision(refold, folded.seq)
    fold_to(folds.positions(connection, cluster).folded)
    with connection.transaction():
        position, fired_ahead = folds.lock(connection, cluster)
        fold_to(position, fired_ahead)
        folds.start_new_epoch(connection, cluster, refold.engine.next_due)
        clear_state(connection, cluster)
        clear_records(connection, cluster, start.at if start else None)
        clear_events(connection, cluster, refold.events_before)
        restore_decisions(connection, cluster, missing)
        for output in _spooled(spool):
            store_derived(connection, cluster, output)
        snapshots.delete_between(connection, cluster, position_of(start) + 1, NO_BOUND)
        states.seek(0)
        for place, state in zip(places, states, strict=True):
            snapshots.store(connection, cluster, place, state.rstrip())
        rows = refold.engine.state.all_rows()
        store_derived(connection, cluster, Output(state=rows))
    return Rebuilt(
        cluster=cluster,
        archived=extent.archived,
        sealed=folded.sealed,
        position=position,
        state_rows=len(rows),
        restored_decisions=len(missing),
    )


def _spooled(spool: IO[bytes]) -> Iterator[Output]:
    spool.seek(0)
    return map(msgspec.json.Decoder(Output).decode, spool)
