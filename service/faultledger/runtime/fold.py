"""Folds a slice of a cluster's log: outside any transaction, on an engine that is kept from one slice to the next."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import msgspec
import psycopg
import structlog

from faultledger.core.engine import ENGINE_VERSION, Engine, NewerEngine
from faultledger.core.policy import PolicyError
from faultledger.errors import UserError
from faultledger.model.entries import Report, decode_entry
from faultledger.progress import Progress, unwatched
from faultledger.store.connection.database import Connection, describe
from faultledger.store.fold import folds
from faultledger.store.fold.state import FoldPoint, Loaded, load_engine, prune_state_changes
from faultledger.store.ledger import seals, snapshots
from faultledger.store.ledger.log import LogRow, read_log

SLICE_ENTRIES = 5000
SLICE_SECONDS = 0.25
# This many waiting entries are a backlog. Its slices are longer, so that fewer state rows are written twice.
_WORTH_LOOKING_AHEAD = 2000
_AHEAD_ENTRIES = 20_000
_AHEAD_SECONDS = 0.5
_COMMAND_SECONDS = 1.0  # no other cluster waits for a command, but its lease must outlast a slice
_FEWEST_READ = 250
_RETRY_SECONDS = 15

log = structlog.get_logger()


class SliceResult(NamedTuple):
    entries: int = 0
    decisions: int = 0
    among_timers: bool = False  # it stopped before an entry, with timers left to fire


class _Halt(NamedTuple):
    point: FoldPoint
    until: float
    problem: str


class _EntryFailed(Exception):
    def __init__(self, index: int, error: Exception) -> None:
        self.index, self.error = index, error


class _Uncommitted(NamedTuple):
    """A slice that is folded in memory, and awaits its commit."""

    engine: Engine
    start: FoldPoint
    rows: list[LogRow]
    done: int
    among_timers: bool
    end: FoldPoint


def _fold_rows(loaded: Loaded, rows: list[LogRow], seconds: float) -> _Uncommitted:
    engine, start = loaded
    deadline = time.monotonic() + seconds
    done, among_timers = 0, False

    def has_time() -> bool:
        return time.monotonic() < deadline

    try:
        for row in rows:
            position, at = row.position, row.at
            if position != start.position + done + 1:
                break
            entry = decode_entry(row.text)
            if engine.may_have_timer_before(at) and not engine.fire_ahead(at, entry, has_time):
                among_timers = True
                break
            engine.apply(position, at, entry)
            done += 1
            if (type(entry) is not Report or not done % 16) and not has_time():
                break
    except Exception as error:
        raise _EntryFailed(done, error) from error
    last = rows[done - 1] if done else start
    end = FoldPoint(start.epoch, last.position, last.at, engine.fired_ahead)
    return _Uncommitted(engine, start, rows, done, among_timers, end)


class ClusterFold:
    """One cluster's fold, in one process. Not for two threads at once."""

    def __init__(self, cluster: str, worker: str, ahead_seconds: float = _AHEAD_SECONDS) -> None:
        self.cluster = cluster
        self._ahead_seconds = ahead_seconds
        self.worker = worker
        self._cached: Loaded | None = None
        self._ahead: _Uncommitted | None = None  # it has the engine in the cache's place
        self._halt: _Halt | None = None
        self._to_read = SLICE_ENTRIES

    @property
    def problem(self) -> str | None:
        return self._halt.problem if self._halt else None

    @property
    def is_ahead(self) -> bool:
        return self._ahead is not None

    def fold_slice(self, connection: Connection, *, look_ahead: bool = False) -> SliceResult | None:
        """None if nothing can be done just now. Takes or renews the lease, which the caller releases.

        With `look_ahead`, a backlog's next slice is folded while Postgres stores this one. The caller should then call
        again while `is_ahead`: if another worker goes on first, this one has to load the whole state anew.
        """
        claim = folds.claim(connection, self.cluster, self.worker)
        if claim is None:
            return None
        point = claim.point
        if self._halt and self._halt.point == point and time.monotonic() < self._halt.until:
            return None
        self._halt = None
        try:
            if claim.engine < ENGINE_VERSION:
                seals.seal(connection, self.cluster)
            return self._fold_from(connection, point, look_ahead)
        except psycopg.OperationalError:
            raise
        except Exception as error:
            problem = f"the fold cannot go on after position {point.position}: {_name(error)}"
            self._stop(connection, point, problem, error)
            return None

    def _fold_from(self, connection: Connection, point: FoldPoint, look_ahead: bool) -> SliceResult:
        pending, self._ahead = self._ahead, None
        if pending is not None and pending.start == point:
            start, rows = point, pending.rows
        else:
            pending, loaded = None, self._take_engine(connection, point)
            start = loaded.point
            rows = read_log(connection, self.cluster, start.position, self._to_read)
            if not rows:
                return SliceResult()
            if rows[0].position != start.position + 1:
                raise LookupError(f"the log has no entry at position {start.position + 1}")
        try:
            return self._commit(connection, pending or _fold_rows(loaded, rows, SLICE_SECONDS), look_ahead)
        except _EntryFailed as failed:
            return self._fold_up_to(connection, start, rows, failed)

    def _take_engine(self, connection: Connection, point: FoldPoint) -> Loaded:
        # The cache comes back only with a commit, so any error drops it.
        cached, self._cached = self._cached, None
        if cached is not None and cached.point == point:
            return cached
        return load_engine(connection, self.cluster, cached)

    def _commit(self, connection: Connection, pending: _Uncommitted, look_ahead: bool = False) -> SliceResult:
        engine, start, rows, done, among_timers, end = pending
        # Dear entries, or a busy machine, must not have a long backlog read again for each short slice.
        if done < len(rows):
            self._to_read = min(max(2 * done, _FEWEST_READ), SLICE_ENTRIES)
        elif done >= self._to_read:
            self._to_read = min(4 * done, SLICE_ENTRIES)
        following = []
        if look_ahead and not among_timers and len(rows) >= _WORTH_LOOKING_AHEAD:
            following = rows[done:]
            if (more := min(4 * done, _AHEAD_ENTRIES) - len(following)) > 0:
                following += read_log(connection, self.cluster, rows[-1].position, more)
        ahead = None
        try:
            output = engine.drain()
            folded = folds.encode(self.cluster, folds.Slice(start, end, engine.next_due, output))
            if following:
                with ThreadPoolExecutor(1) as thread:
                    committing = thread.submit(folds.commit, connection, folded)
                    with suppress(_EntryFailed):  # the next slice loads the state again, and meets it in its turn
                        ahead = _fold_rows(Loaded(engine, end), following, self._ahead_seconds)
                stored = committing.result()
            else:
                stored = folds.commit(connection, folded)
        except Exception as error:
            if isinstance(error, psycopg.Error) and not _is_refused_data(error):
                raise
            if done + among_timers == 1:
                raise _EntryFailed(0, error) from error
            # Some entry's output cannot be stored. Halving finds which.
            return self._fold_again(connection, start, rows[: (done + among_timers) // 2])
        if not stored:
            return SliceResult()
        if not following:
            self._cached = Loaded(engine, end)
        elif ahead and (ahead.done or ahead.among_timers):
            self._ahead = ahead
        return SliceResult(done, len(output.decisions), among_timers)

    def _fold_again(self, connection: Connection, start: FoldPoint, rows: list[LogRow]) -> SliceResult:
        loaded = load_engine(connection, self.cluster)
        if loaded.point != start:
            return SliceResult()
        return self._commit(connection, _fold_rows(loaded, rows, SLICE_SECONDS))

    def _fold_up_to(
        self, connection: Connection, start: FoldPoint, rows: list[LogRow], failed: _EntryFailed
    ) -> SliceResult:
        """Commits what came before the entry. The next slice starts with it, and stops there."""
        while failed.index:
            try:
                return self._fold_again(connection, start, rows[: failed.index])
            except _EntryFailed as earlier:
                failed = earlier
        position = rows[0].position
        if isinstance(failed.error, NewerEngine):
            problem = f"position {position} starts a newer engine version than {ENGINE_VERSION}: upgrade the workers"
        elif isinstance(failed.error, msgspec.DecodeError | PolicyError):
            problem = f"this version cannot read position {position} ({_name(failed.error)}): upgrade the workers"
        else:
            problem = (
                f"the fold fails at position {position} ({_name(failed.error)}): "
                f"`faultledger skip {position}` voids that entry"
            )
        self._stop(connection, start, problem, failed.error)
        return SliceResult()

    def _stop(self, connection: Connection, point: FoldPoint, problem: str, error: Exception) -> None:
        log.error("fold stopped", cluster=self.cluster, problem=problem, exc_info=error)
        self._halt = _Halt(point, time.monotonic() + _RETRY_SECONDS, problem)
        folds.record_fold_problem(connection, self.cluster, point.epoch, point.position, problem)


def _is_refused_data(error: psycopg.Error) -> bool:
    return isinstance(error, psycopg.DataError | psycopg.IntegrityError | psycopg.errors.ProgramLimitExceeded)


def _name(error: Exception) -> str:
    return f"{type(error).__name__}: {describe(error)[:300]}".encode(errors="replace").decode().replace("\0", "")


def fold_to_end(connection: Connection, cluster: str, progress: Progress = unwatched) -> None:
    """Folds in this process until the log's present end, sharing the work with any worker."""
    fold = ClusterFold(cluster, f"command:{connection.info.backend_pid}", _COMMAND_SECONDS)
    end = folds.positions(connection, cluster).logged
    while (folded := folds.positions(connection, cluster).folded) < end:
        progress(folded, end)
        result = fold.fold_slice(connection, look_ahead=True)
        if fold.problem:
            folds.free_lease(connection, cluster, fold.worker)
            raise UserError(fold.problem)
        if result is None:
            time.sleep(0.05)
        prune_state_changes(connection)
        snapshots.take_if_due(connection, cluster)
    folds.free_lease(connection, cluster, fold.worker)
