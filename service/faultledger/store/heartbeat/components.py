"""`ledger.components`: the last heartbeat of each cluster's `apply` and pager.

The folded state says which of them a cluster has. Any number of API processes run these statements at once.
"""

from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from sqlalchemy import (
    BigInteger,
    Text,
    and_,
    bindparam,
    case,
    cast,
    delete,
    exists,
    false,
    func,
    null,
    select,
    true,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from faultledger.core.scheduler.apply import ComponentRow
from faultledger.store.connection.database import AsyncConnection, Connection
from faultledger.store.connection.sql import CLUSTER, UNFLUSHED, Query, among
from faultledger.store.heartbeat.heartbeats import NOW, Periods, is_past_limit
from faultledger_migrations.current.tables import clusters, components, folds, state

_row = components.c
_kind = cast(bindparam("kind"), Text)
_can = cast(bindparam("can"), Text)
_chosen = and_(_row.cluster == CLUSTER, _row.kind == _kind)
_is_live = and_(clusters.c.name == CLUSTER, ~clusters.c.imported)
_is_component = state.c.kind == ComponentRow.kind
_is_listed = exists().where(state.c.cluster == _row.cluster, _is_component, state.c.key == _row.kind)

_HEARTBEAT = Query(
    insert(components)
    .from_select(
        ["cluster", "kind", "heard_at", "can"], select(clusters.c.name, _kind, NOW, _can).where(_is_live, UNFLUSHED)
    )
    .on_conflict_do_update(index_elements=["cluster", "kind"], set_={"heard_at": NOW, "silent": false(), "can": _can})
)


async def store_heartbeat(connection: AsyncConnection, cluster: str, kind: str, can: str | None) -> None:
    await _HEARTBEAT.run_async(connection, cluster=cluster, kind=kind, can=can)


_LAST = Query(select(func.max(_row.heard_at)).where(_chosen, _row.can.is_not(None)))


def last_heartbeat(connection: Connection, cluster: str, kind: str) -> datetime | None:
    found: datetime | None = _LAST.value(connection, cluster=cluster, kind=kind)
    return found


class EntryId(NamedTuple):
    id: UUID
    position: int | None  # None until it is known to be in the log


_is_used_up = _row.position <= cast(bindparam("folded"), BigInteger)
_ENTRY_ID = Query(
    update(components)
    .where(_chosen)
    .values(
        entry=case((_is_used_up, func.gen_random_uuid()), else_=_row.entry),
        position=case((_is_used_up, null()), else_=_row.position),
    )
    .returning(_row.entry, _row.position)
)
_LOGGED = Query(
    update(components)
    .where(_chosen, _row.entry == bindparam("id"), _row.position.is_(None))
    .values(position=cast(bindparam("logged_at"), BigInteger))
)


async def entry_id(connection: AsyncConnection, cluster: str, kind: str, folded: int) -> EntryId | None:
    """The id under which to log a component that the state lacks at the position `folded`.

    All who ask get the same one, so the log takes one entry. If that is folded already, a `gone` has undone it.
    """
    rows = await _ENTRY_ID.rows_async(connection, cluster=cluster, kind=kind, folded=folded)
    return EntryId(*rows[0]) if rows else None


async def mark_logged(connection: AsyncConnection, cluster: str, kind: str, id: UUID, position: int) -> None:
    await _LOGGED.run_async(connection, cluster=cluster, kind=kind, id=id, logged_at=position)


def _judge_query() -> Query:
    is_late = is_past_limit(_row.heard_at)
    is_unfolded = exists().where(folds.c.cluster == _row.cluster, folds.c.position < _row.position)
    silent = update(components).where(is_late, _is_listed, ~_row.silent).values(silent=true())
    gone = delete(components).where(is_late, ~_is_listed, ~is_unfolded)
    # One that was logged by hand is awaited from now on.
    live = select(clusters.c.name).where(~clusters.c.imported)
    listed = select(state.c.cluster, state.c.key, NOW).where(among(state.c.cluster, live), _is_component)
    awaited = insert(components).from_select(["cluster", "kind", "heard_at"], listed).on_conflict_do_nothing()
    return Query(awaited.add_cte(silent.cte("silent"), gone.cte("gone")))


_JUDGE = _judge_query()


async def find_silent(connection: AsyncConnection, periods: Periods) -> None:
    """The verdict is stored, so that a restart of the service does not end the problem for a while."""
    await _JUDGE.run_async(connection, **periods._asdict())


# For a query on `clusters`: the kinds that are silent there.
SILENT_KINDS = func.array(
    select(_row.kind)
    .where(_row.cluster == clusters.c.name, _row.silent, _is_listed)
    .order_by(_row.kind)
    .scalar_subquery()
)
