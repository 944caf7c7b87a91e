"""The API's queries: pages of the log and the decisions, and how far each part has come."""

from typing import Any, NamedTuple

from faultledger.model.times import iso
from faultledger.store.clusters import UnknownCluster
from faultledger.store.database import AsyncConnection
from faultledger.store.log import LogRow, read_log_async

PAGE_BYTES = 16 * 1024 * 1024
_LOG_CHUNK = 250


class Page(NamedTuple):
    items: list[bytes]  # JSON
    next: int  # all up to here is covered


class LogBounds(NamedTuple):
    archived: int
    position: int


class ClusterRow(NamedTuple):
    name: str
    imported: bool


async def _rows(connection: AsyncConnection, query: str, *values: Any) -> list[Any]:
    return await (await connection.execute(query, values, binary=True)).fetchall()


async def _row_of(connection: AsyncConnection, query: str, cluster: str) -> Any:
    if rows := await _rows(connection, query, cluster):
        return rows[0]
    raise UnknownCluster(cluster)


async def schema_revision(connection: AsyncConnection) -> str | None:
    rows = await _rows(connection, "SELECT version_num FROM ledger.alembic_version")
    return rows[0][0] if rows else None


async def list_clusters(connection: AsyncConnection) -> list[ClusterRow]:
    rows = await _rows(connection, "SELECT name, imported FROM ledger.clusters ORDER BY name")
    return [ClusterRow(*row) for row in rows]


async def log_bounds(connection: AsyncConnection, cluster: str) -> LogBounds:
    query = "SELECT archived, position FROM ledger.clusters WHERE name = %s"
    return LogBounds(*await _row_of(connection, query, cluster))


async def folded_position(connection: AsyncConnection, cluster: str) -> int:
    return int((await _row_of(connection, "SELECT position FROM ledger.folds WHERE cluster = %s", cluster))[0])


def _exported(row: LogRow) -> bytes:
    return b'{"position":%d,"at":"%b",%b' % (row.position, iso(row.at).encode(), row.text[1:])


async def entries_after(connection: AsyncConnection, cluster: str, after: int, limit: int) -> Page:
    """In the form of an export. A page of large entries ends early."""
    items: list[bytes] = []
    size = 0
    while len(items) < limit and size < PAGE_BYTES:
        rows = await read_log_async(connection, cluster, after, min(_LOG_CHUNK, limit - len(items)))
        if not rows:
            break
        items += map(_exported, rows)
        size += sum(len(row.text) for row in rows)
        after = rows[-1].position
    return Page(items, after)


async def decisions_after(
    connection: AsyncConnection, cluster: str, after: int, limit: int, shadow: bool | None
) -> Page:
    """`next` is below `after` only if the cursor is past the end. After a resync, `seq` has a gap."""
    (decided,) = await _row_of(connection, "SELECT decided FROM ledger.folds WHERE cluster = %s", cluster)
    if decided <= after:
        return Page([], decided)
    only = {None: "", True: "AND shadow", False: "AND NOT shadow"}[shadow]
    query = f"""
        SELECT seq, convert_to(decision, 'UTF8') FROM ledger.decisions
        WHERE cluster = %s AND seq > %s AND seq <= %s {only} ORDER BY seq LIMIT %s
    """
    rows = await _rows(connection, query, cluster, after, decided, limit)
    return Page([text for _, text in rows], rows[-1][0] if len(rows) == limit else decided)


async def decisions_caused(connection: AsyncConnection, cluster: str, first: int, last: int) -> list[bytes]:
    """Those of the entries at these positions, without the timers that merely fell due before them."""
    query = """
        SELECT seq, convert_to(decision, 'UTF8') FROM ledger.decisions
        WHERE cluster = %s AND position BETWEEN %s AND %s AND NOT by_timer
    """
    return [text for _, text in sorted(await _rows(connection, query, cluster, first, last))]


async def oldest_unfolded(connection: AsyncConnection) -> dict[str, float]:
    """For each cluster that has an entry to fold, the seconds since it was logged."""
    query = """
        SELECT f.cluster, extract(epoch FROM ledger.now() - l.at)::float8
        FROM ledger.folds f JOIN ledger.log l ON l.cluster = f.cluster AND l.position = f.position + 1
    """
    return dict(await _rows(connection, query))


async def oldest_unpublished(connection: AsyncConnection) -> dict[str, float]:
    """For each live cluster that has a decision to publish, the seconds since the entry that led to it was logged."""
    query = """
        SELECT f.cluster, extract(epoch FROM ledger.now() - greatest(d.at, l.at))::float8
        FROM ledger.folds f JOIN ledger.clusters c ON c.name = f.cluster AND NOT c.imported
        CROSS JOIN LATERAL (
            SELECT at, position FROM ledger.decisions WHERE cluster = f.cluster AND seq > f.published
            ORDER BY seq LIMIT 1) d
        LEFT JOIN ledger.log l ON l.cluster = f.cluster AND l.position = d.position
    """
    return dict(await _rows(connection, query))


async def worker_heartbeats(connection: AsyncConnection) -> dict[str, float]:
    """The seconds since each worker was last heard of."""
    return dict(await _rows(connection, "SELECT name, extract(epoch FROM now() - seen_at)::float8 FROM ledger.workers"))
