"""`ledger.workers`: their heartbeats."""

import socket

from sqlalchemy import bindparam, delete, func, select
from sqlalchemy.dialects.postgresql import insert

from faultledger.core.engine import ENGINE_VERSION
from faultledger.store.connection.database import AsyncConnection, Connection, connect_or_explain
from faultledger.store.connection.sql import UNFLUSHED, Query, interval, seconds
from faultledger_migrations.current.tables import workers

_beat = insert(workers).from_select(
    ["name", "engine", "seen_at"], select(bindparam("worker"), bindparam("version"), func.now()).where(UNFLUSHED)
)
_BEAT = Query(_beat.on_conflict_do_update(index_elements=[workers.c.name], set_={"seen_at": _beat.excluded.seen_at}))
_SIGN_OFF = Query(delete(workers).where(workers.c.name == bindparam("worker")))
_PRUNE = Query(delete(workers).where(workers.c.seen_at < func.now() - interval("1 hour")))
_AGES = Query(select(workers.c.name, seconds(func.now() - workers.c.seen_at)))


def heartbeat(connection: Connection, worker: str) -> None:
    _BEAT.run(connection, worker=worker, version=ENGINE_VERSION)


def sign_off(connection: Connection, worker: str) -> None:
    _SIGN_OFF.run(connection, worker=worker)


def prune_heartbeats(connection: Connection) -> None:
    _PRUNE.run(connection)


async def heartbeat_ages(connection: AsyncConnection) -> dict[str, float]:
    """The seconds since each worker was last heard of."""
    return dict(await _AGES.rows_async(connection))


def local_workers(database_url: str) -> set[int]:
    """The pids of this host's workers that the database has heard from lately. A worker's name is `host:pid:random`."""
    with connect_or_explain(database_url) as connection:
        names = [name.rsplit(":", 2) for name, age in _AGES.run(connection) if age < 5]
    return {int(pid) for host, pid, _ in names if host == socket.gethostname()}
