"""The part of a cluster's log that a state lacks, for a dry run."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from sqlalchemy import and_, case, func, select

from faultledger.core.dry_run import Tail
from faultledger.model.entries import Entry, decode_entry
from faultledger.model.times import to_micros
from faultledger.store.connection.database import AsyncConnection
from faultledger.store.connection.sql import CLUSTER, Query, micros
from faultledger.store.ledger.log import entries_after
from faultledger_migrations.current.tables import clusters, folds

# As `ledger.append` decides it.
_last_healthy = func.greatest(folds.c.healthy_at, clusters.c.watched_from)
_will_stall = and_(~clusters.c.stalled, func.ledger.now() - _last_healthy > func.ledger.stall_after())
_END = Query(
    select(clusters.c.position, micros(func.ledger.now()), case((_will_stall, micros(_last_healthy))))
    .join_from(clusters, folds, folds.c.cluster == clusters.c.name)
    .where(clusters.c.name == CLUSTER)
)


class StoredTail(NamedTuple):
    texts: list[bytes]
    end: int
    now: int
    stalled_since: int | None

    def decoded(self, before: int | None = None) -> Tail:
        return Tail(self._entries(before), self.end, self.now, self.stalled_since)

    def _entries(self, before: int | None) -> Iterator[tuple[int, int, Entry]]:
        for text in self.texts:
            try:
                entry = decode_entry(text)
            except msgspec.DecodeError:
                return  # the fold stops there too, and the dry run says how far it is behind
            assert entry.position and entry.at
            if entry.position == before:
                return
            yield entry.position, to_micros(entry.at), entry


async def read_tail(connection: AsyncConnection, cluster: str, after: int, most: int) -> StoredTail:
    """Of large entries it reads fewer than `most`."""
    [(end, now, stalled_since)] = await _END.rows_async(connection, cluster=cluster)
    texts: list[bytes] = []
    room = most * 1000  # bytes
    while after < end and len(texts) < most and room > 0:
        page = await entries_after(connection, cluster, after, min(end - after, most - len(texts)))
        texts += page.items
        room -= sum(map(len, page.items))
        after = page.next if page.items else end
    return StoredTail(texts, end, now, stalled_since)
