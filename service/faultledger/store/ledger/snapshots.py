"""`ledger.snapshots`: a cluster's whole state at some positions, from which its log can be folded again."""

from collections.abc import Iterable

import msgspec
from sqlalchemy import BigInteger, Text, and_, bindparam, cast, delete, func, select, true
from sqlalchemy.dialects.postgresql import insert

from faultledger.core.engine import ENGINE_VERSION
from faultledger.model.entries import Checkpoint
from faultledger.model.output import StateRow
from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Expression, Query, utf8
from faultledger.store.connection.wire import Wire
from faultledger.store.history.results import SnapshotPlace, Unreadable
from faultledger_migrations.current.tables import folds, log, snapshots, state

# A snapshot is due after this many entries, or for a large state after one entry for each 100 of its bytes.
FEWEST_ENTRIES = 50_000
BYTES_PER_ENTRY = 100

_position = cast(bindparam("position"), BigInteger)
_of_cluster = snapshots.c.cluster == CLUSTER
_this = and_(_of_cluster, snapshots.c.position == _position)
_decode_rows = msgspec.json.Decoder(tuple[tuple[str, str, str], ...]).decode


def _insert(cluster: Expression, position: Expression, rows: Expression) -> Query:
    given = select(cluster, position, rows, func.ledger.digest_snapshot(position, rows))
    return Query(insert(snapshots).from_select(list(snapshots.c), given).on_conflict_do_nothing())


def _take_query() -> Query:
    """One statement, so the state is that of the fold's position. It locks nothing that a fold needs."""
    fewest, wanted = cast(bindparam("fewest"), BigInteger), cast(bindparam("cluster"), Text)
    gap = func.greatest(fewest, func.octet_length(snapshots.c.state) // cast(bindparam("bytes"), BigInteger))
    due_at = select(snapshots.c.position + gap).where(snapshots.c.cluster == folds.c.cluster)
    due = (
        select(folds.c.cluster, folds.c.position)
        .where(folds.c.cluster == func.coalesce(wanted, folds.c.cluster))
        .where(folds.c.engine == ENGINE_VERSION, folds.c.fired == 0)
        .where(
            folds.c.position
            >= func.coalesce(due_at.order_by(snapshots.c.position.desc()).limit(1).scalar_subquery(), fewest)
        )
        .order_by(func.random())  # so that no cluster always comes last
        .limit(1)
        .subquery("due")
    )
    rows = select(cast(func.json_agg(func.json_build_array(*state.c["kind", "key", "value"])), Text).label("state"))
    whole = rows.where(state.c.cluster == due.c.cluster).having(func.count() > 0).lateral("whole")
    return _insert(*select(due, whole).join_from(due, whole, true()).subquery("taken").c)


_TAKE = _take_query()


def take_if_due(connection: Connection, cluster: str | None = None) -> bool:
    """Of that cluster, or by default of any one. False if none was due."""
    return _TAKE.run(connection, cluster=cluster, fewest=FEWEST_ENTRIES, bytes=BYTES_PER_ENTRY).rowcount > 0


_STORE = _insert(CLUSTER, _position, cast(bindparam("state"), Text))
_DELETE = Query(
    delete(snapshots).where(_of_cluster, snapshots.c.position.between(bindparam("first"), bindparam("last")))
)


def encode(rows: Iterable[StateRow]) -> bytes:
    return msgspec.json.encode([(row.kind, row.key, row.value.decode()) for row in rows if row.value])


def store(connection: Connection, cluster: str, position: int, encoded: bytes) -> None:
    _STORE.run(connection, cluster=cluster, position=position, state=Wire(encoded))


def delete_between(connection: Connection, cluster: str, first: int, last: int) -> None:
    _DELETE.run(connection, cluster=cluster, first=first, last=last)


def decode(position: int, encoded: bytes | None) -> tuple[tuple[str, str, str], ...]:
    if encoded is None:
        raise Unreadable(f"the snapshot at entry {position:,} is missing")
    try:
        return _decode_rows(encoded)
    except msgspec.DecodeError as error:
        raise Unreadable(f"the snapshot at entry {position:,} cannot be read: {error}") from None


# A snapshot has no time of its own, which could be altered to move it before the period that is to be proved.
_with_entry = snapshots.join(log, and_(log.c.cluster == snapshots.c.cluster, log.c.position == snapshots.c.position))
_PLACES = Query(
    select(snapshots.c.position, log.c.at)
    .select_from(_with_entry)
    .where(_of_cluster, snapshots.c.position > _position)
    .order_by(snapshots.c.position)
)
_READ = Query(select(log.c.at, utf8(snapshots.c.state)).select_from(_with_entry).where(_this), binary=True)
_IS_ALTERED = Query(
    select(snapshots.c.digest != func.ledger.digest_snapshot(*snapshots.c["position", "state"])).where(_this)
)


def places_after(connection: Connection, cluster: str, position: int) -> list[SnapshotPlace]:
    return _PLACES.objects(connection, SnapshotPlace, cluster=cluster, position=position)


def read(connection: Connection, cluster: str, position: int) -> Checkpoint | None:
    row = _READ.run(connection, cluster=cluster, position=position).fetchone()
    return Checkpoint(position=position, at=row[0], rows=decode(position, row[1])) if row else None


def is_altered(connection: Connection, cluster: str, position: int) -> bool:
    return bool(_IS_ALTERED.value(connection, cluster=cluster, position=position))
