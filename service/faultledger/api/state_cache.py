"""Read-only copies of the clusters' state, for an API process to answer from."""

import asyncio
from collections import defaultdict

from faultledger.core.engine import Engine
from faultledger.store.clusters import UnknownCluster
from faultledger.store.database import Pool, borrow
from faultledger.store.state import Loaded, apply_changes, read_changes


class StateCache:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._loaded: dict[str, Loaded] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def get(self, cluster: str) -> Engine:
        """The state as of this call. It changes in place, so read it before the next `await`."""
        async with self._locks[cluster]:
            cached = self._loaded.get(cluster)
            try:
                async with borrow(self._pool) as connection:
                    changes = await read_changes(connection, cluster, cached)
            except UnknownCluster:
                self._locks.pop(cluster, None)
                raise
            self._loaded.pop(cluster, None)
            if changes.whole:
                # A new engine is nobody else's yet, so a large one can load off the event loop.
                loaded = await asyncio.to_thread(apply_changes, cluster, None, changes)
            else:
                loaded = apply_changes(cluster, cached, changes)
            self._loaded[cluster] = loaded
            return loaded.engine
