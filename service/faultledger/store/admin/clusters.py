"""`ledger.clusters`: creating and listing them, how far each has got, and what stands in its way."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import and_, bindparam, false, func, literal, or_, select, true

from faultledger.core.engine import opening_entries
from faultledger.errors import UserError
from faultledger.model.answers import Cluster, FoldStatus
from faultledger.model.entries import encode_entry, type_of
from faultledger.model.view_types import ClusterProblem
from faultledger.store.connection.database import AsyncConnection, Connection
from faultledger.store.connection.health import write_problem
from faultledger.store.connection.sql import CLUSTER, Expression, Query, interval, micros, seconds, utf8
from faultledger.store.heartbeat.components import SILENT_KINDS
from faultledger_migrations.current.tables import clock, clusters, decisions, folds, log, workers

DEFAULT_CLUSTER = "default"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
_WORRYING_LAG = 60
_SILENT = {
    "apply": "`faultledger apply` is silent, so the scheduler is not told of faults, and jobs can start on faulty "
    "nodes",
    "page": "`faultledger page` is silent, so nobody is paged",
    "power_cycle": "`faultledger apply` runs with no --power-cycle-command, so dead nodes are not power-cycled",
}


class UnknownCluster(UserError):
    def __init__(self, cluster: str) -> None:
        super().__init__(f"there is no cluster named {cluster!r}")


class ImportedCluster(UserError):
    def __init__(self, cluster: str) -> None:
        super().__init__(f"cluster {cluster!r} holds imported history, and takes no new entries")


def check_cluster_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise UserError("a cluster's name is 1 to 63 letters, digits, '.', '_' or '-', starting with a letter or digit")


_CREATE = Query(select(func.ledger.create_cluster(CLUSTER, *map(bindparam, ("imported", "at", "types", "entries")))))


def _opening(name: str, imported_at: datetime | None, policy: dict[str, Any] | None) -> dict[str, Any]:
    check_cluster_name(name)
    entries = opening_entries(name, policy)
    return {
        "cluster": name,
        "imported": imported_at is not None,
        "at": imported_at,
        "types": [type_of(entry) for entry in entries],
        "entries": [encode_entry(entry).decode() for entry in entries],
    }


def create_cluster(
    connection: Connection, name: str, *, imported_at: datetime | None = None, policy: dict[str, Any] | None = None
) -> bool:
    """False if it exists. With `imported_at` it is a cluster of history, whose log opens at that time."""
    return bool(_CREATE.value(connection, **_opening(name, imported_at, policy)))


async def create_cluster_async(connection: AsyncConnection, name: str) -> bool:
    return await _CREATE.rows_async(connection, **_opening(name, None, None)) == [(True,)]


def create_for_import(connection: Connection, cluster: str) -> None:
    """Its log is empty, so fill it in the same transaction."""
    if not _CREATE.value(connection, cluster=cluster, imported=True, at=None, types="{}", entries="{}"):
        raise _taken(cluster)


def check_cluster_is_new(connection: Connection, cluster: str) -> None:
    check_cluster_name(cluster)
    if _BOUNDS.run(connection, cluster=cluster).rowcount:
        raise _taken(cluster)


def _taken(cluster: str) -> UserError:
    return UserError(f"the cluster {cluster!r} exists already, and import makes a new one: choose another --cluster")


class LogBounds(NamedTuple):
    archived: int
    position: int


_LIST = Query(select(clusters.c.name, clusters.c.imported).order_by(clusters.c.name))
_BOUNDS = Query(select(clusters.c.archived, clusters.c.position).where(clusters.c.name == CLUSTER))


def cluster_names(connection: Connection) -> list[str]:
    return [name for name, _ in _LIST.run(connection)]


async def list_clusters(connection: AsyncConnection) -> list[Cluster]:
    return [Cluster(*row) for row in await _LIST.rows_async(connection)]


async def log_bounds(connection: AsyncConnection, cluster: str) -> LogBounds:
    if rows := await _BOUNDS.rows_async(connection, cluster=cluster):
        return LogBounds(*rows[0])
    raise UnknownCluster(cluster)


_LIVE_TIME = Query(select(micros(func.ledger.now())).where(clusters.c.name == CLUSTER, ~clusters.c.imported))


def live_time(connection: Connection, cluster: str) -> int | None:
    """The log time; None for an imported history, whose time ends with its log."""
    now: int | None = _LIVE_TIME.value(connection, cluster=cluster)
    return now


async def live_time_async(connection: AsyncConnection, cluster: str) -> int | None:
    return next((now for (now,) in await _LIVE_TIME.rows_async(connection, cluster=cluster)), None)


_lock_key = func.hashtextextended(bindparam("key"), 0)
_LOCK = Query(select(func.pg_try_advisory_lock(_lock_key)))
_UNLOCK = Query(select(func.pg_advisory_unlock(_lock_key)))


@contextmanager
def maintenance_lock(connection: Connection, cluster: str) -> Iterator[None]:
    """Keeps `archive` and `rebuild` apart. The service itself never takes this lock."""
    key = f"faultledger maintenance {cluster}"
    if not _LOCK.value(connection, key=key):
        raise UserError(f"another archive or rebuild is running on {cluster!r}")
    try:
        yield
    finally:
        if not connection.closed:
            _UNLOCK.run(connection, key=key)


# What the status and the survey share. Each is one statement, and so one snapshot.
_progress = clusters.join(folds, folds.c.cluster == clusters.c.name).join(clock, true())
_log_time = func.now() + clock.c.skew
_oldest_unfolded = select(log.c.at).where(log.c.cluster == clusters.c.name, log.c.position == folds.c.position + 1)


_oldest_unpublished = (
    select(func.greatest(decisions.c.at, log.c.at))
    .outerjoin_from(decisions, log, and_(log.c.cluster == decisions.c.cluster, log.c.position == decisions.c.position))
    .where(decisions.c.cluster == clusters.c.name, decisions.c.seq > folds.c.published)
    .where(folds.c.published < folds.c.decided)
    .order_by(decisions.c.seq)
    .limit(1)
)
_waiting_since = func.least(
    _oldest_unfolded.where(~clusters.c.imported).scalar_subquery(),
    _oldest_unpublished.where(~clusters.c.imported).scalar_subquery(),
)
_running = (
    select(func.count().label("workers"), func.max(workers.c.engine).label("newest_engine"))
    .where(workers.c.seen_at.between(func.now() - interval("10 seconds"), func.now() + interval("10 seconds")))
    .subquery("running")
)
_statuses = select(
    clusters.c.name.label("cluster"),
    *clusters.c["position", "imported", "stalled"],
    folds.c.position.label("folded"),
    *folds.c["decided", "published", "fold_problem", "publish_problem", "engine"],
    func.greatest(0, seconds(_log_time - _waiting_since)).label("lag_seconds"),
    seconds(clock.c.skew).label("clock_skew_seconds"),
    SILENT_KINDS.label("silent_components"),
    *_running.c,
).select_from(_progress.join(_running, true()))
_STATUS_COLUMNS = _statuses.selected_columns.keys()
_STATUS = Query(_statuses.where(clusters.c.name == CLUSTER))
_STATUSES = Query(_statuses.order_by(clusters.c.name))


def _problems(row: dict[str, Any], of_writes: ClusterProblem | None) -> list[ClusterProblem]:
    """The kinds are public: pagers and alerts go by them."""
    problems = [of_writes] if of_writes else []

    def add(kind: str, detail: str | None) -> None:
        if detail:
            problems.append(ClusterProblem(kind, detail))

    add("fold", row["fold_problem"])
    add("publish", row["publish_problem"])
    if row["imported"]:
        return problems
    if not row["workers"] and not of_writes:  # a heartbeat is a write too
        add("workers", "no worker is running")
    elif row["workers"] and row["newest_engine"] < row["engine"]:
        add("engine", f"the log is at engine version {row['engine']}, and every worker is older: upgrade them")
    elif row["lag_seconds"] > _WORRYING_LAG and not problems:
        add("lag", f"decisions are {row['lag_seconds']:.0f} s behind the log: see the workers' logs")
    if skew := row["clock_skew_seconds"]:
        side = "ahead of" if skew < 0 else "behind"
        advice = "set it right" + ", or if it is right run `faultledger resync --clock`" * (skew < 0)
        add("clock", f"the database's clock jumped, and is {abs(skew):.0f} s {side} log time: {advice}")
    where = "" if row["cluster"] == DEFAULT_CLUSTER else f" --cluster {row['cluster']}"
    for kind in row["silent_components"]:
        if kind == "power_cycle" and "apply" in row["silent_components"]:
            continue
        advice = f"start it, or see its log. If it is gone for good, run `faultledger component remove {kind}{where}`"
        add(kind, f"{_SILENT[kind]}: {advice}")
    return problems


def _status(columns: tuple[Any, ...], of_writes: ClusterProblem | None) -> FoldStatus:
    row = dict(zip(_STATUS_COLUMNS, columns, strict=True))
    row |= {"problems": _problems(row, of_writes), "lag_seconds": round(row["lag_seconds"], 3)}
    return FoldStatus(**{field: row[field] for field in FoldStatus.__struct_fields__})


async def read_status(connection: AsyncConnection, cluster: str) -> FoldStatus:
    if rows := await _STATUS.rows_async(connection, cluster=cluster):
        return _status(rows[0], await write_problem(connection))
    raise UnknownCluster(cluster)


async def read_statuses(connection: AsyncConnection) -> list[FoldStatus]:
    of_writes = await write_problem(connection)
    return [_status(row, of_writes) for row in await _STATUSES.rows_async(connection)]


class SweepRow(NamedTuple):
    """What the sweep needs to know of a cluster."""

    cluster: str
    now: int  # log time
    imported: bool
    waiting_since: int | None  # when the oldest entry that is not folded was logged
    leased: bool
    engine: int
    next_due: int | None
    unrecorded: bool  # a stall or a clock jump is yet to be logged
    stalled: bool
    fold_problem: bool
    unpublished: bool  # as far as Postgres knows
    publish_problem: bool
    last_live: bytes
    last_shadow: bytes


def _decision_text(seq: Expression) -> Expression:
    text = select(utf8(decisions.c.decision)).where(decisions.c.cluster == clusters.c.name, decisions.c.seq == seq)
    return func.coalesce(text.scalar_subquery(), literal(""))


_stalling = _log_time - func.greatest(folds.c.healthy_at, clusters.c.watched_from) > func.ledger.stall_after()
_SURVEY = Query(
    select(
        clusters.c.name,
        micros(_log_time),
        clusters.c.imported,
        micros(_oldest_unfolded.scalar_subquery()),
        and_(
            folds.c.leased_to.is_not(None), folds.c.leased_until.between(func.now(), func.now() + interval("1 minute"))
        ),
        folds.c.engine,
        micros(folds.c.next_due),
        or_(clusters.c.skew != clock.c.skew, func.coalesce(and_(~clusters.c.stalled, _stalling), false())),
        clusters.c.stalled,
        folds.c.fold_problem.is_not(None),
        folds.c.published < folds.c.decided,
        folds.c.publish_problem.is_not(None),
        _decision_text(folds.c.last_live),
        _decision_text(folds.c.last_shadow),
    )
    .select_from(_progress)
    .where(or_(~clusters.c.imported, folds.c.position < clusters.c.position)),
    binary=True,
)


def survey(connection: Connection) -> list[SweepRow]:
    return [SweepRow(*row) for row in _SURVEY.run(connection)]
