"""Which workers of this host are alive."""

import socket

from faultledger.store.database import connect_or_explain


def local_workers(database_url: str) -> set[int]:
    """The pids of those that the database has heard from lately. A worker's name is `host:pid:random`."""
    with connect_or_explain(database_url) as connection:
        rows = connection.execute("SELECT name FROM ledger.workers WHERE seen_at > now() - interval '5 s'")
        names = [name.rsplit(":", 2) for (name,) in rows]
    return {int(pid) for host, pid, _ in names if host == socket.gethostname()}
