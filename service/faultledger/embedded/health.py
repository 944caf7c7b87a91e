"""Which workers of this host are alive."""

import socket

from faultledger.store.database import connect_or_explain
from faultledger.store.workers import heartbeat_ages


def local_workers(database_url: str) -> set[int]:
    """The pids of those that the database has heard from lately. A worker's name is `host:pid:random`."""
    with connect_or_explain(database_url) as connection:
        names = [name.rsplit(":", 2) for name, age in heartbeat_ages(connection).items() if age < 5]
    return {int(pid) for host, pid, _ in names if host == socket.gethostname()}
