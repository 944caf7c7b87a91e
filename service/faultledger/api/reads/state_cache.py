"""Read-only copies of the clusters' state, for an API process to answer from."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime

from faultledger.api.reads.single_flight import SingleFlight
from faultledger.core.engine import Engine
from faultledger.store.admin.clusters import UnknownCluster
from faultledger.store.connection.database import Pool, borrow
from faultledger.store.fold.state import Loaded, apply_changes, read_changes
from faultledger.store.history import job_history
from faultledger.store.ledger.log import Unfolded, unfolded

RECENT_SECONDS = 1
_ROWS_ON_THE_LOOP = 500  # more are loaded in a thread, or every cluster's appends would wait for them


class StateCache:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._loaded: dict[str, Loaded] = {}  # a cluster is left out while its engine changes
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._long_reads: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._recent_until: dict[str, float] = {}
        self._refreshes = SingleFlight()

    async def recent(self, cluster: str) -> Engine:
        """As `get`, but up to a second old, which as a rule takes no query."""
        if (loaded := self._loaded.get(cluster)) and time.monotonic() < self._recent_until[cluster]:
            return loaded.engine
        await self._refreshes.run(cluster, lambda: self._refresh(cluster))
        return await self._at_rest(cluster)

    async def newly_held(self, cluster: str) -> Unfolded:
        """The holds and the registrations that are logged, and are not yet in the state."""
        async with borrow(self._pool) as connection:
            return await unfolded(connection, cluster)

    async def has_ended(self, cluster: str, job: str, since: datetime) -> bool:
        """By the history, which has the jobs that the state has forgotten."""
        async with borrow(self._pool) as connection:
            return await job_history.has_ended(connection, cluster, job, since)

    async def get(self, cluster: str) -> Engine:
        """The state as of this call. It changes in place, so read it before the next `await`."""
        await asyncio.shield(self._refresh(cluster))  # a caller that leaves must not waste a long load
        return await self._at_rest(cluster)

    @asynccontextmanager
    async def still(self, cluster: str) -> AsyncIterator[Engine]:
        """As `get`, but it does not change meanwhile, so a long read can let other requests in between."""
        async with self._long_reads[cluster]:  # so that a heartbeat waits for one of them at most, not for a queue
            await asyncio.shield(self._refresh(cluster))
            async with self._locked(cluster) as engine:
                yield engine

    def last_loaded(self, cluster: str) -> Engine | None:
        """However old, and with no wait."""
        return loaded.engine if (loaded := self._loaded.get(cluster)) else None

    async def _at_rest(self, cluster: str) -> Engine:
        """The next refresh may have begun before a caller wakes from its own."""
        if loaded := self._loaded.get(cluster):
            return loaded.engine
        async with self._locked(cluster) as engine:
            return engine

    @asynccontextmanager
    async def _locked(self, cluster: str) -> AsyncIterator[Engine]:
        async with self._locks[cluster]:
            loaded = self._loaded.get(cluster)
            yield loaded.engine if loaded else await self._load(cluster)

    async def _refresh(self, cluster: str) -> None:
        async with self._locks[cluster]:
            await self._load(cluster)

    async def _load(self, cluster: str) -> Engine:
        cached, asked = self._loaded.get(cluster), time.monotonic()
        try:
            async with borrow(self._pool) as connection:
                changes = await read_changes(connection, cluster, cached)
        except UnknownCluster:
            self._locks.pop(cluster, None)
            raise
        self._loaded.pop(cluster, None)
        if changes.whole or len(changes.rows) > _ROWS_ON_THE_LOOP:
            loaded = await asyncio.to_thread(apply_changes, cluster, cached, changes)
        else:
            loaded = apply_changes(cluster, cached, changes)
        self._loaded[cluster], self._recent_until[cluster] = loaded, asked + RECENT_SECONDS
        return loaded.engine
