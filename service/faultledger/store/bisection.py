"""Finds a moment in a table that has no index on time, because its key already rises with time."""

from datetime import datetime
from typing import Literal

from faultledger.store.database import Connection

Timeline = Literal["log", "decisions", "faults", "notes"]
_COLUMNS = {
    "log": ("position", "at"),
    "decisions": ("seq", "at"),
    "faults": ("position", "opened_at"),
    "notes": ("number", "at"),
}
NO_BOUND = 2**63 - 1


def last_key(connection: Connection, table: Timeline, cluster: str, moment: datetime | None) -> int:
    """A key that no row up to `moment` exceeds, and that every later row does."""
    if moment is None:
        return NO_BOUND
    key, time = _COLUMNS[table]
    query = f"""
        WITH RECURSIVE halves (low, high) AS (
            SELECT 0::bigint, coalesce(max({key}), 0) FROM ledger.{table} WHERE cluster = %(cluster)s
            UNION ALL
            SELECT CASE WHEN early THEN middle ELSE low END, CASE WHEN early THEN high ELSE middle - 1 END
            FROM halves, LATERAL (SELECT high - (high - low) / 2 AS middle) m, LATERAL (
                SELECT {time} <= %(moment)s AS early FROM ledger.{table}
                WHERE cluster = %(cluster)s AND {key} >= middle ORDER BY {key} LIMIT 1) probe
            WHERE low < high
        )
        SELECT max(low) FROM halves
    """
    [(found,)] = connection.execute(query, {"cluster": cluster, "moment": moment}).fetchall()
    return int(found)
