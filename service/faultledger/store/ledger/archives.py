"""`ledger.archives`: the entries that were moved to files. A snapshot stands in for them."""

from collections.abc import Sequence
from datetime import datetime

import msgspec
from msgspec import Struct
from sqlalchemy import bindparam, delete, func, insert, select, true, update

from faultledger.model.entries import Checkpoint, Entry, encode_entry
from faultledger.model.output import StateRow
from faultledger.store.admin.clusters import UnknownCluster
from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Query, set_local, utf8
from faultledger.store.history.results import Extent, position_of
from faultledger.store.ledger import seals, snapshots
from faultledger_migrations.current import tables
from faultledger_migrations.current.tables import archives, clusters, log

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
_of_archive = (tables.snapshots.c.cluster == clusters.c.name) & (tables.snapshots.c.position == _last.c.position)
_EXTENT = Query(
    select(clusters.c.position, *_last.c, utf8(tables.snapshots.c.state))
    .outerjoin_from(clusters, _last, true())
    .outerjoin(tables.snapshots, _of_archive)
    .where(clusters.c.name == CLUSTER),
    binary=True,
)
_LAST_ARCHIVED = Query(select(func.max(archives.c.position)).where(archives.c.cluster == CLUSTER))


def read_extent(connection: Connection, cluster: str) -> Extent:
    # The seals first: an archive that comes between the two reads only makes some of them needless.
    sealed = seals.read_seals(connection, cluster)
    row = _EXTENT.run(connection, cluster=cluster).fetchone()
    if row is None:
        raise UnknownCluster(cluster)
    position, archived, at, state = row
    checkpoint = Checkpoint(position=archived, at=at, rows=snapshots.decode(archived, state)) if archived else None
    extent = Extent(
        position=position, checkpoint=checkpoint, seals=[s for s in sealed if position_of(s) > (archived or 0)]
    )
    extent.snapshots = snapshots.places_after(connection, cluster, position_of(extent.start(position)))
    return extent


def last_archived(connection: Connection, cluster: str) -> int:
    return int(_LAST_ARCHIVED.value(connection, cluster=cluster) or 0)


_ADD = Query(
    insert(archives).values(
        {column.name: bindparam(column.name) for column in archives.c if column.server_default is None}
    )
)


def store_archive(connection: Connection, archive: Archive, policies: Sequence[Entry], state: list[StateRow]) -> None:
    with connection.transaction():
        _ADD.run(connection, **msgspec.structs.asdict(archive), policies=encode_entry(policies).decode())
        seals.leave_out_archived(connection, archive.cluster, archive.position)
        snapshots.delete_between(connection, archive.cluster, 0, archive.position)
        snapshots.store(connection, archive.cluster, archive.position, snapshots.encode(state))


_DROP_RECORDS = Query(select(func.ledger.drop_records(CLUSTER, bindparam("before"))))
_DROPPED_UNTIL = Query(select(func.max(archives.c.at)).where(archives.c.cluster == CLUSTER, archives.c.records_dropped))


def drop_records(connection: Connection, cluster: str, before: datetime) -> datetime | None:
    """All or nothing. Gives the time up to which they are gone: the end of the newest archive before that moment."""
    until: datetime | None = _DROP_RECORDS.value(connection, cluster=cluster, before=before)
    return until


def records_dropped_until(connection: Connection, cluster: str) -> datetime | None:
    until: datetime | None = _DROPPED_UNTIL.value(connection, cluster=cluster)
    return until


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
