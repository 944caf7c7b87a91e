"""`ledger.heartbeats` and `ledger.listening`: when each node's last heartbeat came, and whether anyone listened.

Any number of API processes run these statements at once. A verdict is first stored with the id of its report, and then
logged by whoever finds it, so a crash in between loses nothing and two processes log one entry.
"""

from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any, NamedTuple
from uuid import UUID

from sqlalchemy import (
    BigInteger,
    Boolean,
    Interval,
    LargeBinary,
    Text,
    Uuid,
    and_,
    any_,
    bindparam,
    case,
    cast,
    delete,
    func,
    null,
    or_,
    select,
    true,
    update,
)
from sqlalchemy.dialects.postgresql import ARRAY, distinct_on, insert

from faultledger.store.connection.database import AsyncConnection
from faultledger.store.connection.sql import CLUSTER, UNFLUSHED, Expression, Query, json_field, micros
from faultledger_migrations.current.tables import clusters, heartbeats, listening, log

REPORTS_AT_ONCE = 5_000

_beats = heartbeats.c
NOW = select(func.ledger.now()).scalar_subquery()
_limit = cast(bindparam("limit"), Interval)


def _array(name: str, kind: Any = Text) -> Expression:
    return cast(bindparam(name), ARRAY(kind))


def _given(**kinds: Any) -> Any:
    return func.unnest(*(_array(*item) for item in kinds.items())).table_valued(*kinds).render_derived("given")


_chosen = and_(_beats.cluster == CLUSTER, _beats.node_key == any_(_array("keys")))


class Heartbeat(NamedTuple):
    node_key: str
    node: str
    called: str
    listed: bool
    token: str
    digest: bytes
    can: str | None


def _store_query() -> Query:
    given = _given(node_key=Text, node=Text, called=Text, listed=Boolean, token=Text, digest=LargeBinary, can=Text)
    is_live = select(~clusters.c.imported).where(clusters.c.name == CLUSTER).scalar_subquery()
    rows = select(CLUSTER, *given.c, NOW).where(is_live, UNFLUSHED).order_by(given.c.node_key)
    new = insert(heartbeats).from_select(["cluster", *Heartbeat._fields, "heard_at"], rows)
    changes: dict[str, Any] = {name: new.excluded[name] for name in (*Heartbeat._fields[1:], "heard_at")}
    # A report that awaits the log must stay as it is, since another process may be sending it.
    changes["node"] = case((_beats.report.is_(None), new.excluded.node), else_=_beats.node)
    changes["can"] = func.coalesce(new.excluded.can, _beats.can)
    return Query(
        new.on_conflict_do_update(index_elements=["cluster", "node_key"], set_=changes | {"refused_until": null()})
    )


_STORE = _store_query()


async def store(connection: AsyncConnection, cluster: str, received: Collection[Heartbeat]) -> None:
    """Each node at most once."""
    columns = dict(zip(Heartbeat._fields, map(list, zip(*received, strict=True)), strict=True))
    await _STORE.run_async(connection, cluster=cluster, **columns)


class RefusedHeartbeat(NamedTuple):
    cluster: str
    called: str
    digest: bytes
    unchecked: str | None  # the name that its token would have, if that could not be checked


_refused = _given(clusters=Text, names=Text, digests=LargeBinary, unchecked=Text)
_REFUSE = Query(
    update(heartbeats)
    .where(_beats.cluster == _refused.c.clusters, _beats.called == _refused.c.names)
    .where(or_(_beats.digest == _refused.c.digests, _beats.token == _refused.c.unchecked), UNFLUSHED)
    .values(refused_until=NOW + _limit),
    prepare=False,
)


async def store_refused(connection: AsyncConnection, refused: Collection[RefusedHeartbeat], limit: timedelta) -> None:
    """Only the very secret that a node's last heartbeat had counts, so a stranger can add and hide nothing.

    A pod's token is replaced from time to time, so one that cannot be checked has the benefit of the doubt.
    """
    columns = zip(("clusters", "names", "digests", "unchecked"), map(list, zip(*refused, strict=True)), strict=True)
    await _REFUSE.run_async(connection, **dict(columns), limit=limit)


class RefusedAgents(NamedTuple):
    nodes: int
    node: str  # one of them,
    token: str  # and its token


_REFUSED = Query(
    select(_beats.cluster, func.count().over(partition_by=_beats.cluster), _beats.node, _beats.token)
    .where(_beats.refused_until > NOW)
    .ext(distinct_on(_beats.cluster))
    .order_by(_beats.cluster, _beats.node_key)
)


async def refused_agents(connection: AsyncConnection) -> dict[str, RefusedAgents]:
    return {cluster: RefusedAgents(*row) for cluster, *row in await _REFUSED.rows_async(connection)}


_gap = cast(bindparam("gap"), Interval)
_LISTEN = Query(
    update(listening)
    .where(UNFLUSHED)
    .values(since=case((listening.c.at.between(NOW - _gap, NOW + _gap), listening.c.since), else_=NOW), at=NOW)
)


async def listen(connection: AsyncConnection, longest_gap: timedelta) -> None:
    """Says that all heartbeats so far are stored. After a longer gap, every node's limit starts afresh."""
    await _LISTEN.run_async(connection, gap=longest_gap)


class LateNode(NamedTuple):
    cluster: str
    node_key: str
    node: str
    listed: bool
    heard_at: int
    silent: bool
    position: int | None


def is_past_limit(*last_signs: Expression) -> Expression:
    """Time in which the service was not listening does not count. The query takes `Periods`."""
    return and_(
        func.greatest(*last_signs, select(listening.c.since).scalar_subquery()) < NOW - _limit,
        # This process may have been frozen since it last said that it listens.
        select(listening.c.at).scalar_subquery() > NOW - _gap,
    )


_is_due = and_(
    _beats.report.is_(None),
    is_past_limit(_beats.heard_at, _beats.judged_at),
    or_(_beats.refused_until.is_(None), _beats.refused_until < NOW),
)
_DUE = Query(
    select(
        *_beats["cluster", "node_key", "node", "listed"], micros(_beats.heard_at), *_beats["silent", "position"]
    ).where(_is_due)
)
_POSTPONE = Query(update(heartbeats).where(_chosen, ~_beats.silent | _is_due, UNFLUSHED).values(judged_at=NOW))
_FIND_SILENT = Query(
    update(heartbeats).where(_chosen, _is_due).values(silent=true(), judged_at=NOW, report=func.gen_random_uuid())
)
_FORGET = Query(delete(heartbeats).where(_chosen, _is_due))


class Periods(NamedTuple):
    limit: timedelta  # with no heartbeat
    gap: timedelta  # the longest that still counts as listening


async def late_nodes(connection: AsyncConnection, periods: Periods) -> list[LateNode]:
    """Those that have neither sent a heartbeat nor been judged within the limit."""
    return [LateNode(*row) for row in await _DUE.rows_async(connection, **periods._asdict())]


async def postpone(connection: AsyncConnection, cluster: str, keys: list[str], periods: Periods) -> None:
    await _POSTPONE.run_async(connection, cluster=cluster, keys=keys, **periods._asdict())


async def find_silent(connection: AsyncConnection, cluster: str, keys: list[str], periods: Periods) -> None:
    await _FIND_SILENT.run_async(connection, cluster=cluster, keys=keys, **periods._asdict())


async def forget(connection: AsyncConnection, cluster: str, keys: list[str], periods: Periods) -> None:
    await _FORGET.run_async(connection, cluster=cluster, keys=keys, **periods._asdict())


def _merge_query() -> Query:
    alias = (
        delete(heartbeats)
        .where(_beats.cluster == CLUSTER, _beats.node_key == bindparam("alias"), _beats.report.is_(None))
        .returning(*_beats)
        .cte("alias")
    )
    columns = [cast(bindparam("key"), Text) if each.name == "node_key" else each for each in alias.c]
    new = insert(heartbeats).from_select(_beats.keys(), select(*columns)).add_cte(alias)
    # Were the alias silent, its fault is now the node's, and must be closed at its next heartbeat.
    takes_over = and_(new.excluded.silent, ~_beats.silent, _beats.report.is_(None))
    changes = {name: new.excluded[name] for name in ("silent", "judged_at", "position")}
    return Query(new.on_conflict_do_update(index_elements=["cluster", "node_key"], set_=changes, where=takes_over))


_MERGE = _merge_query()


async def merge(connection: AsyncConnection, cluster: str, alias: str, key: str) -> None:
    """For a name that has become an alias since its last heartbeat."""
    await _MERGE.run_async(connection, cluster=cluster, alias=alias, key=key)


_RETIRED = Query(
    select(json_field(log.c.entry, "node"), micros(log.c.at))
    .where(log.c.cluster == CLUSTER, log.c.type == "retire", json_field(log.c.entry, "device").is_(None))
    .order_by(log.c.position)
)


async def retirements(connection: AsyncConnection, cluster: str) -> list[tuple[str, int]]:
    """The name and time of each whole node's, oldest first."""
    return [(node, at) for node, at in await _RETIRED.rows_async(connection, cluster=cluster)]


class UnloggedReport(NamedTuple):
    cluster: str
    node: str
    silent: bool
    report: UUID


_FIND_RETURNED = Query(
    update(heartbeats)
    .where(_beats.silent, _beats.report.is_(None), _beats.heard_at > _beats.judged_at)
    .values(silent=False, report=func.gen_random_uuid())
)
_UNLOGGED = Query(
    select(*_beats[UnloggedReport._fields])
    .where(_beats.report.is_not(None))
    .order_by(*_beats["cluster", "node_key"])
    .limit(REPORTS_AT_ONCE)
)
_LOGGED = Query(
    update(heartbeats)
    .where(_beats.report == any_(_array("reports", Uuid)))
    .values(report=null(), position=cast(bindparam("logged_at"), BigInteger)),
    prepare=False,
)


async def unlogged_reports(connection: AsyncConnection) -> list[UnloggedReport]:
    """Those of silent nodes whose heartbeats are back are among them."""
    await _FIND_RETURNED.run_async(connection)
    return [UnloggedReport(*row) for row in await _UNLOGGED.rows_async(connection)]


async def mark_logged(connection: AsyncConnection, verdicts: Sequence[UnloggedReport], position: int) -> None:
    await _LOGGED.run_async(connection, reports=[verdict.report for verdict in verdicts], logged_at=position)
