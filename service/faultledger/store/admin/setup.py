"""What is known of how a cluster is set up, beyond its state: what its executors can do, and its backups."""

from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Interval, Text, bindparam, cast, exists, func, insert, select

from faultledger.store.connection.database import AsyncConnection, Connection
from faultledger.store.connection.sql import CLUSTER, Query, seconds
from faultledger.store.heartbeat.heartbeats import NOW
from faultledger_migrations.current.tables import backups, clusters, components, heartbeats, log


class KnownAgent(NamedTuple):
    node_key: str
    node: str
    token: str
    can: str | None
    is_alive: bool


class StoredSetup(NamedTuple):
    agents: list[KnownAgent]
    components: dict[str, str | None]  # what each kind can do
    age: float  # of the database, in seconds
    backup_age: float | None
    backup_place: str | None


_beats = heartbeats.c
_AGENTS = Query(
    select(
        *_beats["node_key", "node", "token", "can"], _beats.heard_at > NOW - cast(bindparam("limit"), Interval)
    ).where(_beats.cluster == CLUSTER)
)
_COMPONENTS = Query(select(components.c.kind, components.c.can).where(components.c.cluster == CLUSTER))
_AGE = Query(select(seconds(func.now() - func.min(clusters.c.created_at))))
_BACKUP = Query(select(seconds(func.now() - backups.c.at), backups.c.place).order_by(backups.c.at.desc()).limit(1))


async def read_setup(connection: AsyncConnection, cluster: str, silent_after: timedelta) -> StoredSetup:
    agents = [KnownAgent(*row) for row in await _AGENTS.rows_async(connection, cluster=cluster, limit=silent_after)]
    can: dict[str, str | None] = dict(await _COMPONENTS.rows_async(connection, cluster=cluster))
    [(age,)] = await _AGE.rows_async(connection)
    [(backup_age, place)] = await _BACKUP.rows_async(connection) or [(None, None)]
    return StoredSetup(agents, can, age, backup_age, place)


_NOW = Query(select(func.now()))
_NOTE_BACKUP = Query(insert(backups).values(at=bindparam("began"), place=cast(bindparam("to"), Text)))


def database_time(connection: Connection) -> datetime:
    now: datetime = _NOW.value(connection)
    return now


def note_backup(connection: Connection, began: datetime, place: str) -> None:
    _NOTE_BACKUP.run(connection, began=began, to=place)


_HAS_SCHEMA = Query(select(func.to_regnamespace("ledger").is_not(None)))
_HAS_ROLE = Query(select(func.to_regrole("faultledger_audit").is_not(None)))
_LIVE = Query(select(clusters.c.name).where(~clusters.c.imported))


def is_empty(connection: Connection) -> bool:
    return not _HAS_SCHEMA.value(connection)


def prepare_for_restore(connection: Connection) -> None:
    """A dump grants rights to a role, which it does not bring along."""
    if not _HAS_ROLE.value(connection):
        connection.execute("CREATE ROLE faultledger_audit NOLOGIN")


def live_clusters(connection: Connection) -> list[str]:
    return [name for (name,) in _LIVE.run(connection)]


_ACTED_ON = Query(select(exists().where(log.c.cluster == CLUSTER, (log.c.type == "applied") | (log.c.type == "claim"))))


def has_been_acted_on(connection: Connection, cluster: str) -> bool:
    """Something has carried out one of its decisions."""
    return bool(_ACTED_ON.value(connection, cluster=cluster))
