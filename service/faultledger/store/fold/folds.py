"""`ledger.folds`: how far each cluster is folded and published. A commit moves it, with all that a slice produced."""

from collections.abc import Mapping
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

import msgspec
from sqlalchemy import BigInteger, Text, and_, any_, bindparam, cast, func, null, select, true, update
from sqlalchemy.dialects.postgresql import ARRAY

from faultledger.core.engine import ENGINE_VERSION
from faultledger.model.output import Output
from faultledger.store.admin.clusters import UnknownCluster
from faultledger.store.connection.database import AsyncConnection, Connection
from faultledger.store.connection.sql import CLUSTER, UNFLUSHED, Query, interval, set_local
from faultledger.store.connection.wire import Wire, jsonb
from faultledger.store.fold.state import SEPARATOR, FoldPoint, derived_parameters
from faultledger_migrations.current.tables import clusters, folds

LEASE = timedelta(seconds=3)

_of_cluster = folds.c.cluster == CLUSTER
_with_cluster = clusters.join(folds, folds.c.cluster == clusters.c.name)
_update = update(folds).where(_of_cluster)


class Slice(NamedTuple):
    start: FoldPoint
    end: FoldPoint
    next_due: int | None
    output: Output


class Lease(NamedTuple):
    point: FoldPoint
    engine: int  # the version that has folded it so far, or 0


def claim(connection: Connection, cluster: str, worker: str) -> Lease | None:
    """None if there is nothing to fold, or another worker holds the lease."""
    row = connection.execute(
        "SELECT epoch, position, coalesce(ledger.to_micros(at), 0), fired, engine"
        " FROM ledger.claim_fold(%s, %s, %s, %s)",
        (cluster, worker, ENGINE_VERSION, LEASE),
    ).fetchone()
    return Lease(FoldPoint(*row[:4]), row[4]) if row else None


def encode(cluster: str, folded: Slice) -> tuple[object, ...]:
    """For `commit`. It shares nothing with the engine, which may fold on meanwhile."""
    issued = []
    last = {False: 0, True: 0}
    for each in folded.output.decisions:
        decision = each.decision
        last[decision.shadow] = each.seq
        issued.append(
            (each.seq, each.at, each.position, each.by_timer, decision.shadow, decision.action, each.node_key)
        )
    texts = SEPARATOR.join([msgspec.json.encode(each.decision) for each in folded.output.decisions])
    start, end = folded.start, folded.end
    return (
        *(cluster, start.epoch, start.position, start.fired, end.position, end.fired, end.at),
        *(ENGINE_VERSION, folded.next_due, last[False], last[True]),
        *(jsonb(msgspec.json.encode(issued)), Wire(texts), *derived_parameters(folded.output)),
    )


def commit(connection: Connection, encoded: tuple[object, ...]) -> bool:
    """False, with nothing stored, if the fold has moved on since the slice's start."""
    places = ", ".join(["%s"] * len(encoded))
    return connection.execute(f"SELECT ledger.commit_slice({places})", encoded).fetchone() == (True,)


async def listen_for_commits(connection: AsyncConnection) -> None:
    """Each commit then sends a notification whose payload is its cluster's name."""
    await connection.execute("LISTEN faultledger_folds")


_FREE = Query(_update.where(folds.c.leased_to == bindparam("worker"), UNFLUSHED).values(leased_to=null()))


def free_lease(connection: Connection, cluster: str, worker: str) -> None:
    _FREE.run(connection, cluster=cluster, worker=worker)


_held = folds.alias("held")
_mine = (
    select(_held.c.cluster)
    .where(_held.c.leased_to == bindparam("worker"), _held.c.cluster == any_(bindparam("clusters")))
    .with_for_update(key_share=True, skip_locked=True)  # FOR NO KEY UPDATE
)
_RENEW = Query(
    update(folds)
    .where(folds.c.cluster.in_(_mine), UNFLUSHED)
    .values(leased_until=func.clock_timestamp() + bindparam("lease"))
)


def renew_leases(connection: Connection, worker: str, clusters: list[str]) -> None:
    _RENEW.run(connection, worker=worker, clusters=clusters, lease=LEASE)


_FOLD_PROBLEM = Query(
    _update.where(folds.c.epoch == bindparam("known_epoch"), folds.c.position == bindparam("known_position")).values(
        fold_problem=bindparam("problem")
    )
)


def record_fold_problem(connection: Connection, cluster: str, epoch: UUID, position: int, problem: str) -> None:
    """Says why the fold stays at `position`, unless it has moved since."""
    _FOLD_PROBLEM.run(connection, cluster=cluster, known_epoch=epoch, known_position=position, problem=problem)


class Positions(NamedTuple):
    logged: int
    folded: int


_POSITIONS = Query(select(clusters.c.position, folds.c.position).select_from(_with_cluster).where(_of_cluster))
_folded = select(folds.c.position).where(_of_cluster)
_FOLDED = Query(_folded)
_LOCK = Query(_folded.add_columns(folds.c.fired).with_for_update())
_unattended = and_(
    folds.c.position < clusters.c.position,
    folds.c.leased_to.is_(None),
    folds.c.engine <= bindparam("version"),
    folds.c.fold_problem.is_(None),
)
_IS_BEHIND = Query(select(_unattended).select_from(_with_cluster).where(_of_cluster))


def positions(connection: Connection, cluster: str) -> Positions:
    if row := _POSITIONS.run(connection, cluster=cluster).fetchone():
        return Positions(*row)
    raise UnknownCluster(cluster)


async def folded_position(connection: AsyncConnection, cluster: str) -> int:
    if rows := await _FOLDED.rows_async(connection, cluster=cluster):
        return int(rows[0][0])
    raise UnknownCluster(cluster)


def is_behind(connection: Connection, cluster: str) -> bool:
    """Whether entries wait that no worker is at."""
    return bool(_IS_BEHIND.value(connection, cluster=cluster, version=ENGINE_VERSION))


def lock(connection: Connection, cluster: str) -> tuple[int, int]:
    """Gives the folded position and the timers fired ahead, where the fold stays until the transaction ends."""
    set_local(connection, "idle_in_transaction_session_timeout", "30s")
    [(position, fired_ahead)] = _LOCK.run(connection, cluster=cluster).fetchall()
    return position, fired_ahead


_NEW_EPOCH = Query(
    _update.values(
        epoch=func.gen_random_uuid(), next_due=func.ledger.from_micros(bindparam("due")), fold_problem=null()
    )
)


def start_new_epoch(connection: Connection, cluster: str, next_due: int | None) -> None:
    """For when the state is replaced: it voids every cache, and every fold under way."""
    _NEW_EPOCH.run(connection, cluster=cluster, due=next_due)


class Outbox(NamedTuple):
    imported: bool
    decided: int
    last_live: int
    last_shadow: int


_OUTBOX = Query(
    select(clusters.c.imported, *folds.c["decided", "last_live", "last_shadow"])
    .select_from(_with_cluster)
    .where(_of_cluster)
)
# If a crash loses this, the next sweep reads it off the stream again.
_PUBLISHED = Query(
    _update.where(UNFLUSHED).values(
        published=func.least(folds.c.decided, func.greatest(folds.c.published, bindparam("seq"))),
        publish_problem=null(),
    )
)
_PUBLISH_PROBLEM = Query(
    _update.where(folds.c.publish_problem.is_distinct_from(bindparam("problem"))).values(
        publish_problem=bindparam("problem")
    )
)


def read_outbox(connection: Connection, cluster: str) -> Outbox | None:
    row = _OUTBOX.run(connection, cluster=cluster).fetchone()
    return Outbox(*row) if row else None


async def last_decided(connection: AsyncConnection, cluster: str) -> int:
    if rows := await _OUTBOX.rows_async(connection, cluster=cluster):
        return Outbox(*rows[0]).decided
    raise UnknownCluster(cluster)


def record_published(connection: Connection, cluster: str, seq: int) -> None:
    _PUBLISHED.run(connection, cluster=cluster, seq=seq)


def record_publish_problem(connection: Connection, cluster: str, problem: str) -> None:
    _PUBLISH_PROBLEM.run(connection, cluster=cluster, problem=problem)


def _mark_healthy() -> Query:
    given = select(
        func.unnest(cast(bindparam("clusters"), ARRAY(Text))).label("cluster"),
        func.ledger.from_micros(func.unnest(cast(bindparam("moments"), ARRAY(BigInteger)))).label("at"),
    ).subquery("given")
    marked = folds.alias("marked")
    is_news = given.c.at > marked.c.healthy_at + interval("0.5 seconds")
    no_stall = given.c.at - func.greatest(marked.c.healthy_at, clusters.c.watched_from) <= func.ledger.stall_after()
    due = (
        select(marked.c.cluster, given.c.at)
        .join_from(given, marked, marked.c.cluster == given.c.cluster)
        .join(clusters, clusters.c.name == marked.c.cluster)
        .where(func.coalesce(is_news, true()), ~clusters.c.stalled, func.coalesce(no_stall, true()))
        .with_for_update(key_share=True, of=marked, skip_locked=True)  # FOR NO KEY UPDATE
        .subquery("due")
    )
    return Query(update(folds).where(folds.c.cluster == due.c.cluster, UNFLUSHED).values(healthy_at=due.c.at))


_MARK_HEALTHY = _mark_healthy()


def mark_healthy(connection: Connection, moments: Mapping[str, int]) -> None:
    """Never marks across a stall that the log has yet to record. A row that is busy is left for the next sweep."""
    _MARK_HEALTHY.run(connection, clusters=list(moments), moments=list(moments.values()))
