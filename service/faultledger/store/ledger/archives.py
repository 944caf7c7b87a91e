"""`ledger.archives` and `ledger.archived_state`: what stands in for the entries that were moved to files."""

from collections.abc import Sequence
from datetime import datetime

import msgspec
from msgspec import Struct
from sqlalchemy import bindparam, delete, func, insert, literal, select, true, update
from sqlalchemy.dialects.postgresql import aggregate_order_by

from faultledger.model.entries import Checkpoint, Entry, encode_entry
from faultledger.store.admin.clusters import UnknownCluster
from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Query, set_local
from faultledger.store.history.results import Extent, position_of
from faultledger.store.ledger import seals
from faultledger_migrations.current.tables import archived_state, archives, clusters, log

DELETE_BATCH = 50_000


class Archive(Struct, kw_only=True):
    cluster: str
    file: str
    first_position: int
    position: int
    first_at: datetime
    at: datetime
    seq: int


_last = (
    select(archives.c.position, archives.c.at)
    .where(archives.c.cluster == clusters.c.name)
    .order_by(archives.c.position.desc())
    .limit(1)
    .lateral("archive")
)
_in_order = aggregate_order_by(
    func.json_build_array(*archived_state.c["kind", "key", "value"]), *archived_state.c["kind", "key"]
)
_rows = select(func.coalesce(func.json_agg(_in_order), literal("[]"))).where(
    archived_state.c.cluster == clusters.c.name
)
_EXTENT = Query(
    select(clusters.c.position, *_last.c, _rows.scalar_subquery())
    .outerjoin_from(clusters, _last, true())
    .where(clusters.c.name == CLUSTER)
)


def read_extent(connection: Connection, cluster: str) -> Extent:
    # The seals first: an archive that comes between the two reads only makes some of them needless.
    sealed = seals.read_seals(connection, cluster)
    row = _EXTENT.run(connection, cluster=cluster).fetchone()
    if row is None:
        raise UnknownCluster(cluster)
    position, archived, at, rows = row
    checkpoint = Checkpoint(position=archived, at=at, rows=tuple(map(tuple, rows))) if archived else None
    return Extent(
        position=position, checkpoint=checkpoint, seals=[s for s in sealed if position_of(s) > (archived or 0)]
    )


_ADD = Query(insert(archives).values({column.name: bindparam(column.name) for column in archives.c}))
_CLEAR_STATE = Query(delete(archived_state).where(archived_state.c.cluster == CLUSTER))


def store_archive(
    connection: Connection, archive: Archive, policies: Sequence[Entry], state: dict[tuple[str, str], bytes]
) -> None:
    with connection.transaction():
        _ADD.run(connection, **msgspec.structs.asdict(archive), policies=encode_entry(policies).decode())
        seals.leave_out_archived(connection, archive.cluster, archive.position)
        _CLEAR_STATE.run(connection, cluster=archive.cluster)
        with connection.cursor().copy("COPY ledger.archived_state (cluster, kind, key, value) FROM STDIN") as copy:
            for (kind, key), value in state.items():
                copy.write_row((archive.cluster, kind, key, value.decode()))


_first_kept = select(func.min(log.c.position)).where(log.c.cluster == CLUSTER).scalar_subquery()
_COVERED = Query(select(_first_kept, func.max(archives.c.position)).where(archives.c.cluster == CLUSTER))
_ALLOW_DELETING = Query(update(clusters).where(clusters.c.name == CLUSTER).values(archived=bindparam("last")))
_DELETE = Query(
    delete(log).where(log.c.cluster == CLUSTER, log.c.position.between(bindparam("first"), bindparam("last")))
)


def delete_archived(connection: Connection, cluster: str) -> None:
    """Deletes the entries that a stored archive covers, oldest first. It can be cut short and run again."""
    [(first, last)] = _COVERED.run(connection, cluster=cluster).fetchall()
    if first is None or last is None or first > last:
        return
    _ALLOW_DELETING.run(connection, cluster=cluster, last=last)
    for start in range(first, last + 1, DELETE_BATCH):
        with connection.transaction():
            set_local(connection, "faultledger.archiving", "on")
            _DELETE.run(connection, cluster=cluster, first=start, last=min(last, start + DELETE_BATCH - 1))
