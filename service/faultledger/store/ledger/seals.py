"""`ledger.seals`, `sealed_state` and `sealed_blocks`: what stands in for the part of a log that older rules folded."""

from sqlalchemy import BigInteger, and_, bindparam, cast, delete, func, literal, or_, select, tuple_, update
from sqlalchemy.dialects.postgresql import aggregate_order_by

from faultledger.core.engine import ENGINE_VERSION
from faultledger.model.entries import Checkpoint
from faultledger.model.output import Output
from faultledger.store.admin.upgrade import log_upgrade, logged_version
from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Expression, Query
from faultledger.store.fold.state import derived_parameters, load_engine
from faultledger_migrations.current.tables import archives, clusters, folds, sealed_blocks, sealed_state, seals

BLOCK = 20_000  # positions

_blocks = sealed_blocks.c
_with_cluster = folds.join(clusters, clusters.c.name == folds.c.cluster)


def _archived(cluster: Expression) -> Expression:
    return (
        select(func.coalesce(func.max(archives.c.position), 0)).where(archives.c.cluster == cluster).scalar_subquery()
    )


_FOLDED_BY = Query(select(folds.c.engine).where(folds.c.cluster == CLUSTER))
_SEAL = Query(
    select(
        func.ledger.seal(
            CLUSTER,
            *map(bindparam, ("epoch", "position", "fired", "engine", "block", "due", "kinds", "keys", "values")),
        )
    )
)


def needs_seal(connection: Connection, cluster: str) -> bool:
    """Whether an earlier engine version has folded the cluster so far."""
    return 0 < (_FOLDED_BY.value(connection, cluster=cluster) or 0) < ENGINE_VERSION


def seal(connection: Connection, cluster: str) -> None:
    """Takes a cluster over at its checkpoint, for this engine version. Any number of processes may try at once."""
    while _FOLDED_BY.value(connection, cluster=cluster) < ENGINE_VERSION:
        if logged_version(connection, cluster) < ENGINE_VERSION:  # as a rule, `migrate` has logged it
            # First, so that an older worker that is busy stops there, and its checkpoint stands still.
            log_upgrade(connection, cluster)
        engine, point = load_engine(connection, cluster)
        kinds, keys, values, _ = derived_parameters(Output(state=engine.state.all_rows()))
        where = {"cluster": cluster, "epoch": point.epoch, "position": point.position, "fired": point.fired}
        state = {"kinds": kinds, "keys": keys, "values": values, "due": engine.next_due}
        if _SEAL.value(connection, engine=ENGINE_VERSION, block=BLOCK, **where, **state):
            digest_a_block(connection, cluster)


_OLDER_IMPORTS = Query(
    select(folds.c.cluster)
    .select_from(_with_cluster)
    .where(clusters.c.imported, folds.c.engine.between(1, bindparam("previous")))
)


def seal_imports(connection: Connection) -> None:
    """No worker comes to an imported cluster once it is folded."""
    for (cluster,) in _OLDER_IMPORTS.run(connection, previous=ENGINE_VERSION - 1).fetchall():
        seal(connection, cluster)
        finish_digests(connection, cluster)


def _digest_query() -> Query:
    wanted = cast(bindparam("cluster"), _blocks.cluster.type)
    todo = sealed_blocks.alias("todo")
    block = (
        select(todo.c.cluster, todo.c.until)
        .where(todo.c.decisions_digest.is_(None), or_(wanted.is_(None), todo.c.cluster == wanted))
        .order_by(todo.c.cluster, todo.c.until.desc())
        .limit(1)
    )
    entries_after = func.greatest(_blocks.after, _archived(_blocks.cluster))
    decisions_after = func.greatest(_blocks.after, func.ledger.dropped_until(_blocks.cluster))
    return Query(
        update(sealed_blocks)
        .where(tuple_(_blocks.cluster, _blocks.until) == block.scalar_subquery())
        .values(
            # A digest that another process has stored meanwhile stands.
            entries_after=func.coalesce(_blocks.entries_after, entries_after),
            entries_digest=func.coalesce(
                _blocks.entries_digest, func.ledger.digest_entries(_blocks.cluster, entries_after, _blocks.until)
            ),
            decisions_digest=func.coalesce(
                _blocks.decisions_digest, func.ledger.digest_decisions(_blocks.cluster, decisions_after, _blocks.until)
            ),
        )
    )


_DIGEST = _digest_query()


def digest_a_block(connection: Connection, cluster: str | None = None) -> bool:
    """False if none is left, in that cluster or by default in any."""
    return _DIGEST.run(connection, cluster=cluster).rowcount > 0


def finish_digests(connection: Connection, cluster: str) -> None:
    while digest_a_block(connection, cluster):
        pass


_last = cast(bindparam("last"), BigInteger)
_CUT_BLOCK = Query(
    update(sealed_blocks)
    .where(_blocks.cluster == CLUSTER, _blocks.entries_after < _last, _blocks.until > _last)
    .values(entries_after=_last, entries_digest=func.ledger.digest_entries(CLUSTER, _last, _blocks.until))
)
_DROP_STATE = Query(delete(sealed_state).where(sealed_state.c.cluster == CLUSTER, sealed_state.c.position <= _last))


def leave_out_archived(connection: Connection, cluster: str, last: int) -> None:
    """Call it in the transaction that stores the archive, once the digests have been checked."""
    _CUT_BLOCK.run(connection, cluster=cluster, last=last)
    _DROP_STATE.run(connection, cluster=cluster, last=last)


_unarchived = and_(seals.c.cluster == CLUSTER, seals.c.position > _archived(CLUSTER))
_in_order = aggregate_order_by(
    func.json_build_array(*sealed_state.c["kind", "key", "value"]), *sealed_state.c["kind", "key"]
)
_rows = select(func.coalesce(func.json_agg(_in_order), literal("[]"))).where(
    sealed_state.c.cluster == seals.c.cluster, sealed_state.c.position == seals.c.position
)
_SEALS = Query(
    select(*seals.c["position", "at", "engine"], _rows.scalar_subquery()).where(_unarchived).order_by(seals.c.position)
)
_LAST_SEALED = Query(select(func.coalesce(func.max(seals.c.position), 0)).where(seals.c.cluster == CLUSTER))


def read_seals(connection: Connection, cluster: str) -> list[Checkpoint]:
    """Those after the archives, oldest first."""
    return [
        Checkpoint(position=position, at=at, seal=engine, rows=tuple(map(tuple, rows)))
        for position, at, engine, rows in _SEALS.run(connection, cluster=cluster)
    ]


def last_sealed(connection: Connection, cluster: str) -> int:
    return int(_LAST_SEALED.value(connection, cluster=cluster))


_of_cluster = _blocks.cluster == CLUSTER
_UNDIGESTED = Query(select(func.max(_blocks.until)).where(_of_cluster, _blocks.decisions_digest.is_(None)))
_ALTERED_ENTRIES = Query(
    select(_blocks.entries_after + 1, _blocks.until).where(
        _of_cluster,
        _blocks.entries_after >= _archived(CLUSTER),
        _blocks.entries_digest != func.ledger.digest_entries(CLUSTER, _blocks.entries_after, _blocks.until),
    )
)
_dropped = func.ledger.dropped_until(CLUSTER)
_ALTERED_DECISIONS = Query(
    select(_blocks.after + 1, _blocks.until).where(
        _of_cluster,
        _blocks.until > _dropped,
        _blocks.decisions_digest
        != func.ledger.digest_decisions(CLUSTER, func.greatest(_blocks.after, _dropped), _blocks.until),
    )
)
_ALTERED_STATE = Query(
    select(seals.c.position).where(
        _unarchived, seals.c.state_digest != func.ledger.digest_sealed_state(CLUSTER, seals.c.position)
    )
)
_covered = select(func.coalesce(func.sum(_blocks.until - _blocks.after), 0)).where(_of_cluster).scalar_subquery()
_last_seal = func.coalesce(func.max(seals.c.position), 0)
_LOST_DIGESTS = Query(select(_covered, _last_seal).where(seals.c.cluster == CLUSTER).having(_last_seal != _covered))


def last_undigested(connection: Connection, cluster: str) -> int:
    return int(_UNDIGESTED.value(connection, cluster=cluster) or 0)


def broken_seals(connection: Connection, cluster: str) -> list[str]:
    """The first thing of each kind that no longer has its digest, in words."""
    checks = {
        "one of the sealed entries {:,} to {:,} was altered or removed": _ALTERED_ENTRIES,
        "a sealed decision that entries {:,} to {:,} led to was altered, added or removed": _ALTERED_DECISIONS,
        "the state of the seal at entry {:,} was altered": _ALTERED_STATE,
        "a seal or a digest was removed: the digests cover {:,} entries, and the seals {:,}": _LOST_DIGESTS,
    }
    found = {text: query.run(connection, cluster=cluster).fetchall() for text, query in checks.items()}
    return [text.format(*min(rows)) for text, rows in found.items() if rows]
