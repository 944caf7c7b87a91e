"""`ledger.state` and `ledger.state_changes`: reading the folded state into an engine, and replacing it."""

from operator import attrgetter
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from sqlalchemy import (
    BigInteger,
    Text,
    and_,
    bindparam,
    case,
    cast,
    delete,
    exists,
    func,
    literal,
    null,
    or_,
    select,
    tuple_,
    union_all,
    update,
)

from faultledger.core.engine import ENGINE_VERSION, Engine, NewerEngine
from faultledger.model.output import Output, StateRow
from faultledger.store.admin.clusters import UnknownCluster
from faultledger.store.connection.database import AsyncConnection, Connection
from faultledger.store.connection.sql import CLUSTER, Query, micros, utf8
from faultledger.store.connection.wire import Wire, jsonb
from faultledger.store.history.records import RECORD_TABLES
from faultledger_migrations.current.tables import decisions, events, folds, log, state, state_changes

SEPARATOR = b"\x1e"  # never unescaped in JSON
KEEP_CHANGES = 100_000  # positions; a cache that is further behind reloads in full


class FoldPoint(NamedTuple):
    """The place in the log up to which a state is folded."""

    epoch: UUID
    position: int
    at: int
    fired: int = 0  # the timers that have fired since that entry


class Loaded(NamedTuple):
    engine: Engine
    point: FoldPoint


class Changes(NamedTuple):
    point: FoldPoint
    whole: bool  # all of the state, because the caller's cache is of no use
    rows: list[StateRow]


def _changes_query() -> Query:
    """One statement, and so one snapshot: a head row, then the state rows that the caller's cache lacks."""
    position, fired = cast(bindparam("position"), BigInteger), cast(bindparam("fired"), BigInteger)
    time_there = select(micros(log.c.at)).where(log.c.cluster == folds.c.cluster, log.c.position == position)
    stopped_there = exists().where(
        state_changes.c.cluster == folds.c.cluster, state_changes.c.position == position, state_changes.c.fired == fired
    )
    # A cache is of use only if the stored state descends from it (a restore reuses positions, but not their times)
    # and no change that it needs was pruned.
    cache_is_good = and_(
        folds.c.epoch == bindparam("epoch"),
        position.between(folds.c.pruned + 1, folds.c.position),
        time_there.scalar_subquery() == bindparam("at"),
        or_(fired == 0, stopped_there),
    )
    head = (
        select(
            *folds.c["epoch", "position"],
            func.coalesce(micros(folds.c.at), 0).label("at"),
            *folds.c["fired", "engine"],
            case((cache_is_good, position), else_=-1).label("since"),
        )
        .where(folds.c.cluster == CLUSTER)
        .cte("head")
        .prefix_with("MATERIALIZED")
    )
    since = select(head.c.since).scalar_subquery()
    is_behind = and_(head.c.since >= 0, tuple_(position, fired) < tuple_(head.c.position, head.c.fired))
    changed = func.ledger.state_after(CLUSTER, since, fired).table_valued("kind", "key", "value")
    return Query(
        union_all(
            select(null(), cast(func.json_build_array(*head.c), Text), null()),
            select(state.c.kind, state.c.key, utf8(state.c.value)).where(state.c.cluster == CLUSTER, since < 0),
            select(changed.c.kind, changed.c.key, utf8(changed.c.value)).where(select(is_behind).scalar_subquery()),
        ),
        binary=True,
    )


_CHANGES = _changes_query()


def _wanted(cluster: str, cached: Loaded | None) -> dict[str, Any]:
    known = cached.point if cached else FoldPoint(UUID(int=0), 0, 0)
    return {"cluster": cluster, **known._asdict()}


def _changes(cluster: str, found: list[Any]) -> Changes:
    if not found:
        raise UnknownCluster(cluster)
    head = next(key for kind, key, _ in found if kind is None)
    epoch, position, at, fired, engine, since = msgspec.json.decode(head, type=tuple[UUID, int, int, int, int, int])
    if engine > ENGINE_VERSION:
        raise NewerEngine(engine)
    rows = [StateRow(*row) for row in found if row[0] is not None]
    return Changes(FoldPoint(epoch, position, at, fired), since < 0, rows)


async def read_changes(connection: AsyncConnection, cluster: str, cached: Loaded | None) -> Changes:
    return _changes(cluster, await _CHANGES.rows_async(connection, **_wanted(cluster, cached)))


def apply_changes(cluster: str, cached: Loaded | None, changes: Changes) -> Loaded:
    """Changes the cached engine in place. If this raises, drop that engine."""
    engine = Engine(cluster) if cached is None or changes.whole else cached.engine
    if changes.rows:
        engine.load(changes.rows)
    return Loaded(engine, changes.point)


def load_engine(connection: Connection, cluster: str, cached: Loaded | None = None) -> Loaded:
    found = _CHANGES.run(connection, **_wanted(cluster, cached)).fetchall()
    return apply_changes(cluster, cached, _changes(cluster, found))


def derived_parameters(output: Output) -> tuple[str, Wire, Wire, Wire]:
    """The kinds, keys and values of `ledger.store_state`, then the records of `ledger.store_records`."""
    rows = sorted(output.state, key=attrgetter("key"))  # neighbours in the index follow one another
    records = {name: records for name in RECORD_TABLES if (records := getattr(output, name))}
    return (
        SEPARATOR.decode().join([row.kind for row in rows]),
        jsonb(msgspec.json.encode([row.key for row in rows])),
        Wire(SEPARATOR.join([row.value or b"" for row in rows])),
        jsonb(msgspec.json.encode(records)),
    )


_CLEAR = Query(delete(state).where(state.c.cluster == CLUSTER))
_STORE_DERIVED = Query(
    select(
        func.ledger.store_state(CLUSTER, bindparam("kinds"), bindparam("keys"), bindparam("values")),
        func.ledger.store_records(CLUSTER, bindparam("records")),
    )
)


def clear_state(connection: Connection, cluster: str) -> None:
    _CLEAR.run(connection, cluster=cluster)


def store_derived(connection: Connection, cluster: str, output: Output) -> None:
    """Stores state rows and audit records, but no decisions. Only a new epoch tells caches of it."""
    kinds, keys, values, records = derived_parameters(output)
    _STORE_DERIVED.run(connection, cluster=cluster, kinds=kinds, keys=keys, values=values, records=records)


# One statement, and so one snapshot, however fast the cluster moves.
_SNAPSHOT = Query(
    select(
        *folds.c["position", "engine", "fired"],
        select(func.coalesce(func.max(decisions.c.seq), 0))
        .where(decisions.c.cluster == folds.c.cluster)
        .scalar_subquery(),
        select(func.greatest(func.max(events.c.number), 0))
        .where(events.c.cluster == folds.c.cluster)
        .scalar_subquery(),
        select(func.coalesce(func.json_agg(func.json_build_array(*state.c["kind", "key", "value"])), literal("[]")))
        .where(state.c.cluster == folds.c.cluster)
        .scalar_subquery(),
    ).where(folds.c.cluster == CLUSTER)
)


class StoredState(NamedTuple):
    position: int
    engine: int
    fired_ahead: int
    seq: int  # the last that is stored
    event: int  # likewise
    rows: list[tuple[str, str, str]]  # as they are stored


def snapshot(connection: Connection, cluster: str) -> StoredState:
    row = _SNAPSHOT.run(connection, cluster=cluster).fetchone()
    if row is None:
        raise UnknownCluster(cluster)
    return StoredState._make([*row[:-1], list(map(tuple, row[-1]))])


def _prune_query() -> Query:
    keep = cast(bindparam("keep"), BigInteger)
    until = func.least(folds.c.position - keep, folds.c.pruned + 10 * keep)
    due = (
        select(folds.c.cluster, folds.c.pruned.label("after"), until.label("until"))
        .where(folds.c.position - folds.c.pruned > 2 * keep)
        .limit(1)
        .with_for_update(key_share=True, skip_locked=True)  # FOR NO KEY UPDATE
        .cte("due")
    )
    marked = update(folds).where(folds.c.cluster == due.c.cluster).values(pruned=due.c.until)
    deleted = delete(state_changes).where(
        state_changes.c.cluster == due.c.cluster,
        state_changes.c.position > due.c.after,
        state_changes.c.position <= due.c.until,
    )
    return Query(
        select(func.count()).select_from(due).add_cte(marked.cte("marked"), deleted.cte("deleted")), prepare=False
    )


_PRUNE = _prune_query()


def prune_state_changes(connection: Connection) -> bool:
    """Deletes a batch of one cluster's oldest. True if there may be more."""
    return bool(_PRUNE.value(connection, keep=KEEP_CHANGES))
