"""What is stored of a cluster, as `verify`, `export` and backtests read it."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
import psycopg
from msgspec import Struct

from faultledger.errors import UserError
from faultledger.model.entries import Checkpoint, Entry, decode_entry
from faultledger.model.output import Decision
from faultledger.store.clusters import UnknownCluster
from faultledger.store.database import Connection
from faultledger.store.log import read_log

PAGE = 5000

_EXTENT = """
    SELECT c.position, a.position, a.at, (
        SELECT coalesce(json_agg(json_build_array(kind, key, value) ORDER BY kind, key), '[]')
        FROM ledger.archived_state WHERE cluster = c.name)
    FROM ledger.clusters c LEFT JOIN LATERAL (
        SELECT position, at FROM ledger.archives WHERE cluster = c.name ORDER BY position DESC LIMIT 1) a ON true
    WHERE c.name = %s
"""
# One statement, and so one snapshot, however fast the cluster moves.
_FOLDED = """
    SELECT position, (SELECT coalesce(max(seq), 0) FROM ledger.decisions WHERE cluster = f.cluster), (
        SELECT coalesce(json_agg(json_build_array(kind, key, value)), '[]')
        FROM ledger.state WHERE cluster = f.cluster)
    FROM ledger.folds f WHERE cluster = %s
"""
_ALTERED_ENTRY = """
    SELECT min(position) FROM ledger.log
    WHERE cluster = %s AND position <= %s
      AND (checksum <> ledger.checksum(position, at, entry) OR CASE
          WHEN NOT starts_with(entry, '{"type":"' || type || '"')
          THEN type <> substring(entry, '"type" ?: ?"([a-z_]+)"') END)
"""
_ALTERED_DECISION = """
    SELECT min(d.seq)
    FROM ledger.decisions d,
         json_to_record(d.decision::json) AS j (seq bigint, "time" timestamptz, action text, shadow bool)
    WHERE cluster = %s AND d.seq <= %s
      AND (d.seq, d.at, d.action, d.shadow) IS DISTINCT FROM (j.seq, j.time, j.action, coalesce(j.shadow, false))
"""


class Unreadable(UserError):
    """A stored entry or decision is missing, or is not what the service writes."""


class Extent(Struct, kw_only=True):
    position: int  # the last entry
    checkpoint: Checkpoint | None  # the state after the last archived entry, with that entry's position and time

    @property
    def archived(self) -> int:
        return self.checkpoint.position or 0 if self.checkpoint else 0


class Folded(Struct, kw_only=True):
    position: int
    seq: int
    state: list[tuple[str, str, str]]  # kind, key, JSON
    altered_entry: int | None  # the first whose checksum is wrong
    altered_decision: int | None  # the first whose columns disagree with its JSON


class StoredCluster:
    """Every read is a short statement: a long transaction would keep Postgres from pruning the hot counter rows."""

    def __init__(self, connection: Connection, cluster: str) -> None:
        self.connection = connection
        self.cluster = cluster

    def extent(self) -> Extent:
        row = self.connection.execute(_EXTENT, [self.cluster]).fetchone()
        if row is None:
            raise UnknownCluster(self.cluster)
        position, archived, at, rows = row
        checkpoint = Checkpoint(position=archived, at=at, rows=tuple(map(tuple, rows))) if archived else None
        return Extent(position=position, checkpoint=checkpoint)

    def folded(self) -> Folded:
        row = self.connection.execute(_FOLDED, [self.cluster]).fetchone()
        if row is None:
            raise UnknownCluster(self.cluster)
        position, seq, state = row
        try:
            altered_decision = self._first(_ALTERED_DECISION, seq)
        except psycopg.DataError:
            altered_decision = None  # not JSON at all, which the comparison will meet and name
        return Folded(
            position=position,
            seq=seq,
            state=list(map(tuple, state)),
            altered_entry=self._first(_ALTERED_ENTRY, position),
            altered_decision=altered_decision,
        )

    def entries(self, after: int) -> list[tuple[int, int, Entry]]:
        page = []
        for position, at, text in read_log(self.connection, self.cluster, after, PAGE):
            try:
                page.append((position, at, decode_entry(text)))
            except msgspec.DecodeError as error:
                if page:
                    break
                raise Unreadable(f"entry {position} cannot be read: {error}") from None
        return page

    def decisions(self, after: int) -> list[Decision]:
        query = "SELECT seq, decision FROM ledger.decisions WHERE cluster = %s AND seq > %s ORDER BY seq LIMIT %s"
        page = []
        for seq, text in self.connection.execute(query, [self.cluster, after, PAGE]):
            try:
                page.append(msgspec.json.decode(text, type=dict) | {"seq": seq})
            except msgspec.DecodeError as error:
                if page:
                    break
                raise Unreadable(f"decision {seq} cannot be read: {error}") from None
        return page

    @contextmanager
    def maintained(self) -> Iterator[None]:
        """Keeps `archive` and `rebuild` apart. The service itself never takes this lock."""
        key = [f"faultledger maintenance {self.cluster}"]
        if self.connection.execute("SELECT pg_try_advisory_lock(hashtextextended(%s, 0))", key).fetchone() != (True,):
            raise UserError(f"another archive or rebuild is running on {self.cluster!r}")
        try:
            yield
        finally:
            if not self.connection.closed:
                self.connection.execute("SELECT pg_advisory_unlock(hashtextextended(%s, 0))", key)

    def _first(self, query: str, last: int) -> int | None:
        [(found,)] = self.connection.execute(query, [self.cluster, last]).fetchall()
        return None if found is None else int(found)
