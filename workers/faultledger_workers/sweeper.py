"""Each worker's round of all clusters, outside the broker: lost wake-ups, due timers, short streams and stalls."""

import time

import psycopg
import structlog

from faultledger.core.engine import ENGINE_VERSION
from faultledger.model.entries import Tick
from faultledger.model.times import SECOND
from faultledger.store.admin.clusters import SweepRow, survey
from faultledger.store.connection.database import describe
from faultledger.store.fold import folds
from faultledger.store.fold.state import prune_state_changes
from faultledger.store.fold.streams import StreamTail
from faultledger.store.heartbeat import workers
from faultledger.store.ledger import clock, seals, snapshots
from faultledger.store.ledger.log import append, append_entries, prune_entry_keys
from faultledger_workers.worker import Worker

INTERVAL = 1.0
_GRACE = SECOND // 4  # how long an entry is left for its wake-up
_CAUGHT_UP = 2 * SECOND  # a stall ends once the lag is below this
_PRUNE_SECONDS = 600
_SNAPSHOT_SECONDS = 60

log = structlog.get_logger()


class Sweeper:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._prune_at = self._snapshot_at = 0.0

    def run(self) -> None:
        """Until the worker stops. No error ends it."""
        failure = None
        while not self._worker.stopping.is_set():
            try:
                pause = self.sweep()
                failure = None
            except Exception as error:
                pause = INTERVAL
                if failure != (failure := describe(error)):
                    log.warning("sweep failed", error=failure, exc_info=not isinstance(error, psycopg.Error))
            self._worker.stopping.wait(pause)

    def sweep(self) -> float:
        """One round. Gives the seconds until the next."""
        worker, connection = self._worker, self._worker.connection()
        began = time.monotonic()
        if jump := clock.check_clock(connection):
            log.error("the database's clock jumped; log time does not follow", seconds=jump)
        clusters = survey(connection)
        live = [each for each in clusters if not each.imported and each.engine <= ENGINE_VERSION]
        pause = min([INTERVAL, *(self._until_due(each) for each in live)])

        tails = worker.with_redis(lambda: worker.streams.tails([each.cluster for each in live]))
        healthy = {}
        for index, each in enumerate(live):
            published = self._publish(each, None if tails is None else tails[index])
            if published is False:
                pause = min(pause, INTERVAL / 50)
            if published and not each.fold_problem:
                healthy[each.cluster] = each.waiting_since or each.now
        folds.mark_healthy(connection, healthy)

        for each in live:
            if self._log_own_entries(each, healthy.get(each.cluster)):
                worker.fold_once(each.cluster)
                pause = min(pause, INTERVAL / 10)  # the fold may have set further timers
        pause = min(pause, self._fold_neglected(clusters))
        if seals.digest_a_block(connection):
            pause = min(pause, INTERVAL / 2)
        if began >= self._snapshot_at:
            self._snapshot_at = began + _SNAPSHOT_SECONDS
            snapshots.take_if_due(connection)
        if began >= self._prune_at:
            self._prune_at = began + _PRUNE_SECONDS
            workers.prune_heartbeats(connection)
            if prune_entry_keys(connection) | prune_state_changes(connection):
                self._prune_at = began
        return max(0.0, began + pause - time.monotonic())

    @staticmethod
    def _until_due(each: SweepRow) -> float:
        if each.next_due is None or each.fold_problem:
            return INTERVAL
        return max(each.next_due - each.now, SECOND // 20) / SECOND + 0.002

    def _publish(self, each: SweepRow, tails: tuple[StreamTail, StreamTail] | None) -> bool | None:
        published = None
        if tails is not None:
            expected = each.last_live, each.last_shadow
            same = all(
                tail.data == last and (last or tail.seq == 0) for tail, last in zip(tails, expected, strict=True)
            )
            if same and not each.unpublished and not each.publish_problem:
                return True
            published = self._worker.publish(each.cluster)
        if published is None and (error := self._worker.redis_error):
            folds.record_publish_problem(self._worker.connection(), each.cluster, f"cannot publish to Redis: {error}")
        return published

    def _log_own_entries(self, each: SweepRow, healthy_at: int | None) -> bool:
        """True if something was logged that should be folded at once."""
        connection = self._worker.connection()
        idle = each.waiting_since is None
        if idle and each.engine < ENGINE_VERSION:
            append_entries(connection, each.cluster, Tick())  # a fold begins with the seal
        elif each.stalled and healthy_at is not None and each.now - healthy_at < _CAUGHT_UP:
            append(connection, each.cluster, [], resume=True)
        elif idle and each.next_due is not None and each.now > each.next_due:
            append_entries(connection, each.cluster, Tick())
        elif each.unrecorded:
            append(connection, each.cluster, [])
        else:
            return False
        return True

    def _fold_neglected(self, clusters: list[SweepRow]) -> float:
        """Folds a slice of each cluster that no task is at, longest wait first, for as long as a round may take."""
        waiting = [each for each in clusters if each.waiting_since is not None and not each.leased]
        deadline = time.monotonic() + INTERVAL
        pause = INTERVAL
        for each in sorted(waiting, key=lambda each: (each.imported, each.waiting_since)):
            if time.monotonic() > deadline:
                return 0
            if each.now - (each.waiting_since or 0) < _GRACE and self._worker.redis_error is None:
                pause = min(pause, INTERVAL / 2)
            elif self._worker.fold_once(each.cluster):
                self._worker.wake(each.cluster)
                pause = min(pause, INTERVAL / 10)
        return pause
