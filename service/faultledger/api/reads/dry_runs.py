"""Dry runs on a fork of the cached state, within what one API process can bear."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from typing import TypeVar, cast

import msgspec

from faultledger.api.reads.forking import in_fork
from faultledger.api.reads.state_cache import StateCache
from faultledger.core.dry_run import DryRun, UnfoldableEntry
from faultledger.errors import UserError
from faultledger.store.connection.database import Pool, borrow
from faultledger.store.ledger.tail import StoredTail, read_tail

S = TypeVar("S", bound=msgspec.Struct)

MOST_UNFOLDED = 50_000
# Of the fork's own CPU time, so that a busy machine gives the same answer.
TAIL_SECONDS = 3
ALL_SECONDS = 8
_FORKS = 2


def has_time() -> bool:
    """For the `keep_going` of `DryRun.apply`."""
    return time.process_time() < ALL_SECONDS


class DryRuns:
    def __init__(self, pool: Pool, states: StateCache) -> None:
        self._pool = pool
        self._states = states
        self._forks = asyncio.Semaphore(_FORKS)
        self._turns: defaultdict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)

    @asynccontextmanager
    async def turn(self, cluster: str, token: str) -> AsyncIterator[None]:
        """An order waits for one dry run of each other token at most, and no cluster takes every fork."""
        async with self._turns[cluster, token], self._turns[cluster], self._forks:
            yield

    async def answer(self, cluster: str, token: str, work: Callable[[DryRun], S]) -> S:
        """What `work` gives, already as JSON, for a route to return. See `forking` for what `work` may not do."""
        await self._states.recent(cluster)  # an unknown cluster is to get no lock, and a long load to hold none
        async with self.turn(cluster, token):
            folded = (await self._states.get(cluster)).position
            async with borrow(self._pool) as connection:
                tail = await read_tail(connection, cluster, folded, MOST_UNFOLDED)
            try:
                return await self._forked(cluster, tail, None, work)
            except UnfoldableEntry as error:
                # The workers are stuck there too, and an operator must still be able to give orders.
                return await self._forked(cluster, tail, error.position, work)

    async def _forked(self, cluster: str, tail: StoredTail, before: int | None, work: Callable[[DryRun], S]) -> S:
        engine = await self._states.recent(cluster)

        def run() -> bytes:
            dry_run = DryRun(engine, tail.decoded(before), lambda: time.process_time() < TAIL_SECONDS)
            return msgspec.json.encode(work(dry_run))

        return cast(S, msgspec.Raw(await in_fork(run, expected=(UserError, UnfoldableEntry))))
