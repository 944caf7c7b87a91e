"""The look-ups behind `explain`. Each goes by a node's index or by position, so none grows with the log."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

import msgspec
from psycopg.rows import class_row, dict_row

from faultledger.model.entries import PolicyChange
from faultledger.model.output import Decision
from faultledger.store.bisection import last_key
from faultledger.store.database import Connection
from faultledger.store.explain_types import Event, Fault, PastRecovery

T = TypeVar("T")

PAGE = 100
SEARCHED = 2000  # how far back among a node's notes or faults, where no index leads straight to the rows

_DECISION = "SELECT seq, at, position, by_timer, node_key, decision::json FROM ledger.decisions"
_NOTE = "SELECT at AS time, kind, text, device, code, position FROM"
# The inner query picks the rows, so that a message is looked up only for those.
_FAULTS = """
    SELECT f.position, device, code, level, opened_at, visible_at, closed_at, closed_by, repeats, hidden_by, counted, (
        SELECT entry::json ->> 'message' FROM ledger.log l WHERE l.cluster = f.cluster AND l.position = f.position
    ) AS message
    FROM audit.faults f WHERE cluster = %(cluster)s AND position = ANY (ARRAY({})) ORDER BY position
"""
_OF_NODE = "FROM ledger.faults WHERE cluster = %(cluster)s AND node_key = %(key)s AND position <= %(last)s"
_FAULTS_BY = {
    "open": f"SELECT position {_OF_NODE} AND (closed_at IS NULL OR closed_at > %(at)s) ORDER BY position DESC",
    "opening": f"SELECT position {_OF_NODE} ORDER BY position DESC",
    "closing": f"""
        SELECT position FROM (SELECT position, closed_at {_OF_NODE} ORDER BY position DESC LIMIT {SEARCHED}) latest
        WHERE closed_at <= coalesce(%(at)s::timestamptz, 'infinity') ORDER BY closed_at DESC, position DESC""",
}


class StoredDecision(NamedTuple):
    seq: int
    at: datetime
    position: int
    by_timer: bool
    node_key: str | None
    decision: Decision


class Lookups:
    """One cluster's records, up to `at`."""

    def __init__(self, connection: Connection, cluster: str, at: datetime | None = None) -> None:
        self._connection = connection
        self._cluster = cluster
        self._at = at

    def decision(self, seq: int) -> StoredDecision | None:
        found = self._rows(StoredDecision, f"{_DECISION} WHERE cluster = %(cluster)s AND seq = %(seq)s", seq=seq)
        return found[0] if found else None

    def decisions_of(self, key: str) -> Iterator[StoredDecision]:
        """Newest first."""
        last = last_key(self._connection, "decisions", self._cluster, self._at)
        query = f"""{_DECISION} WHERE cluster = %(cluster)s AND node_key = %(key)s AND seq <= %(last)s
                    ORDER BY seq DESC LIMIT {PAGE}"""
        while page := self._rows(StoredDecision, query, key=key, last=last):
            yield from page
            last = page[-1].seq - 1

    def faults_of(self, key: str, by: str, limit: int) -> list[Fault]:
        last = last_key(self._connection, "faults", self._cluster, self._at)
        query = _FAULTS.format(f"{_FAULTS_BY[by]} LIMIT %(limit)s")
        return self._rows(Fault, query, key=key, last=last, at=self._at, limit=limit)

    def faults_opened_by(self, positions: Sequence[int]) -> list[Fault]:
        return self._rows(Fault, _FAULTS.format("SELECT unnest(%(positions)s::bigint[])"), positions=positions)

    def notes_of(self, key: str, limit: int) -> list[Event]:
        """Oldest first."""
        return self._notes(key, self._at, limit, "true")

    def notes_about(self, key: str, positions: Sequence[int], until: datetime) -> list[Event]:
        return self._notes(key, until, SEARCHED, "position = ANY (%(positions)s::bigint[])", positions=positions)

    def last_spelling(self, key: str) -> str | None:
        """Of a node that the state has forgotten; None if it never had a fault, a decision or a note."""
        query = """SELECT coalesce(
            (SELECT decision::json ->> 'node' FROM ledger.decisions WHERE cluster = %(cluster)s AND node_key = %(key)s
             ORDER BY seq DESC LIMIT 1),
            (SELECT node FROM ledger.faults WHERE cluster = %(cluster)s AND node_key = %(key)s
             ORDER BY position DESC LIMIT 1),
            (SELECT node_key FROM ledger.notes WHERE cluster = %(cluster)s AND node_key = %(key)s
             ORDER BY number DESC LIMIT 1))"""
        [(name,)] = self._connection.execute(query, {"cluster": self._cluster, "key": key}).fetchall()
        return None if name is None else str(name)

    def entries(self, positions: Sequence[int]) -> list[dict[str, Any]]:
        query = """SELECT position, at, entry::json FROM ledger.log
                   WHERE cluster = %s AND position = ANY (%s::bigint[]) ORDER BY position"""
        rows = self._connection.execute(query, [self._cluster, positions])
        return [{"position": position, "at": msgspec.to_builtins(at), **entry} for position, at, entry in rows]

    def policy_at(self, position: int) -> PolicyChange | None:
        """The last one logged up to `position` and `at`, archived or not."""
        query = """
            SELECT entry::jsonb || jsonb_build_object('position', position, 'at', at) FROM (
                SELECT * FROM ledger.log WHERE cluster = %(cluster)s AND type = 'policy' AND position <= %(position)s
                AND at <= coalesce(%(at)s::timestamptz, 'infinity')
                AND position NOT IN (SELECT (entry::json ->> 'target')::bigint FROM ledger.log
                                     WHERE cluster = %(cluster)s AND type = 'skip')
                ORDER BY position DESC LIMIT 1) latest
            UNION ALL (
                SELECT policy FROM ledger.archives, jsonb_array_elements(policies::jsonb) AS policy
                WHERE cluster = %(cluster)s AND (policy -> 'position')::bigint <= %(position)s
                AND (policy ->> 'at')::timestamptz <= coalesce(%(at)s::timestamptz, 'infinity')
                ORDER BY (policy -> 'position')::bigint DESC)
            LIMIT 1"""
        row = self._connection.execute(
            query, {"cluster": self._cluster, "position": position, "at": self._at}
        ).fetchone()
        return msgspec.convert(row[0], PolicyChange) if row else None

    def recoveries(self, job: str, limit: int) -> list[PastRecovery] | None:
        """Newest first; None for a job that was never registered."""
        query = """
            SELECT job, recovery, kind, hardware, shadow, opened_at, ended_at, outcome, ranks, nodes, codes, steps,
                   extract(epoch FROM ended_at - opened_at)::float AS seconds
            FROM ledger.recoveries WHERE cluster = %s AND lower(job) = lower(%s)
            ORDER BY job_position DESC, recovery DESC LIMIT %s"""
        rows = self._connection.cursor(row_factory=dict_row).execute(query, [self._cluster, job, limit]).fetchall()
        known = "SELECT FROM ledger.jobs WHERE cluster = %s AND lower(job) = lower(%s) LIMIT 1"
        if rows or self._connection.execute(known, [self._cluster, job]).rowcount:
            return msgspec.convert(rows, list[PastRecovery])
        return None

    def _notes(self, key: str, until: datetime | None, limit: int, condition: str, **more: Any) -> list[Event]:
        query = f"""{_NOTE} (
            SELECT * FROM ledger.notes WHERE cluster = %(cluster)s AND node_key = %(key)s AND number <= %(last)s
            ORDER BY number DESC LIMIT %(limit)s) latest WHERE {condition} ORDER BY number"""
        last = last_key(self._connection, "notes", self._cluster, until)
        return self._rows(Event, query, key=key, last=last, limit=limit, **more)

    def _rows(self, kind: type[T], query: str, **parameters: Any) -> list[T]:
        cursor = self._connection.cursor(row_factory=class_row(kind))
        # A prepared plan knows no node, and might walk the primary key in search of one.
        return cursor.execute(query, {"cluster": self._cluster, **parameters}, prepare=False).fetchall()
