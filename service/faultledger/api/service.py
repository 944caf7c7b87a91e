"""What the routes of one API process share."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from faultledger.api.auth.admission import Admission
from faultledger.api.auth.pods import PodTokens
from faultledger.api.contract.limits import MAX_WAIT, Limits
from faultledger.api.doctor.steps import Deployment
from faultledger.api.heartbeats.listener import Listener
from faultledger.api.ingest.append import Appender
from faultledger.api.ingest.intake import Intake
from faultledger.api.reads.dry_runs import DryRuns
from faultledger.api.reads.fold_watch import FoldWatch
from faultledger.api.reads.log_clock import LogClock
from faultledger.api.reads.placement_watch import PlacementWatch
from faultledger.api.reads.single_flight import SingleFlight
from faultledger.api.reads.state_cache import StateCache
from faultledger.core import views
from faultledger.core.engine import NewerEngine
from faultledger.core.fleet.state import State
from faultledger.model.answers import Token
from faultledger.model.view_types import FleetView, NodeView
from faultledger.runtime.wakeups import Waker
from faultledger.settings import ServiceSettings
from faultledger.store.admin.clusters import live_time_async
from faultledger.store.connection.database import async_pool, borrow, connect

T = TypeVar("T")

READ_CONNECTIONS = 6
APPEND_CONNECTIONS = 8
QUERY_THREADS = 4


class Service:
    def __init__(self, settings: ServiceSettings, limits: Limits, deployment: Deployment) -> None:
        self.settings, self.deployment = settings, deployment
        # Separate pools, so that slow reads delay no append, and neither delays the check of a token or a heartbeat.
        self._reads = async_pool(settings.database_url, size=READ_CONNECTIONS)
        self._appends = async_pool(settings.database_url, size=APPEND_CONNECTIONS)
        self._checks = async_pool(settings.database_url, size=2, query_timeout=3)
        self._heartbeats = async_pool(settings.database_url, size=1)
        self._threads = ThreadPoolExecutor(QUERY_THREADS, "query")
        self._watch = FoldWatch(settings.database_url)
        self._polls = SingleFlight()
        self.stopping = False
        self.waker = Waker(settings.redis_url)
        self.clock = LogClock(self._reads)
        self.states = StateCache(self._reads)
        self.dry_runs = DryRuns(self._reads, self.states)
        self.placements = PlacementWatch(self.states, self._watch)
        self._pods = PodTokens(settings, self.states) if settings.pod_accounts else None
        self.admission = Admission(self._checks, self.states, limits.rate_limit, self._pods)
        self.appender = Appender(self._appends, limits.queue_limit, self.waker.wake)
        self.intake = Intake(self.appender, self.admission.rates, self.states, self._reads)
        self.listener = Listener(self._heartbeats, self.states, self.appender, limits.silent_after)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        pools = (self._reads, self._appends, self._checks, self._heartbeats)
        for pool in pools:
            await pool.open()
        await self._watch.start()
        self.listener.start()
        try:
            yield
        finally:
            await self.listener.close()
            await self.appender.close()
            await self._watch.close()
            await asyncio.gather(*(pool.close(timeout=1) for pool in pools))
            self.waker.close()
            if self._pods:
                self._pods.close()
            self._threads.shutdown(wait=False, cancel_futures=True)

    async def read(self, function: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        """Calls `function(connection, *arguments)` with an async connection in autocommit."""
        async with borrow(self._reads) as connection:
            return await function(connection, *arguments)

    async def query(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls `function(connection, *arguments)` in a thread, in one transaction."""

        def in_transaction() -> T:
            with connect(self.settings.database_url, query_timeout=10) as connection, connection.transaction():
                return function(connection, *arguments)

        return await asyncio.get_running_loop().run_in_executor(self._threads, in_transaction)

    async def view(self, cluster: str, select: Callable[[State], T]) -> T:
        """Looks at the cluster's state, as folded by now."""
        return select((await self.states.get(cluster)).state)

    async def survey(self, cluster: str, select: Callable[[State], T]) -> T:
        """As `view`, for a selection that grows with the fleet. It runs in a thread, so that no append waits for it."""
        async with self.states.still(cluster) as engine:
            return await asyncio.to_thread(select, engine.state)

    async def node(self, cluster: str, name: str) -> NodeView | None:
        now = await self.read(live_time_async, cluster)
        return await self.view(cluster, lambda state: views.node(state, name, now))

    async def fleet(self, cluster: str) -> FleetView | None:
        """None if the state is a newer version's. The status and the metrics are needed all the more then."""
        try:
            return await self.view(cluster, views.fleet)
        except NewerEngine:
            return None

    async def poll(
        self,
        caller: Token,
        cluster: str,
        seconds: float,
        is_enough: Callable[[T], bool],
        function: Callable[..., Awaitable[T]],
        *arguments: Hashable,
    ) -> T:
        """Reads `function(connection, cluster, *arguments)` after each fold, until it is enough or time is up.

        It ends with a 401 if the caller's token does.
        """
        loop = asyncio.get_running_loop()
        deadline = loop.time() + min(seconds, MAX_WAIT)
        changed = self._watch.subscribe(cluster)
        found = await self.read(function, cluster, *arguments)
        while not (is_enough(found) or self.stopping) and (left := deadline - loop.time()) > 0:
            await self._watch.wait(changed, left)
            await self.admission.confirm(caller)
            changed = self._watch.subscribe(cluster)
            # A fold wakes every waiter at once, and most of them ask the same.
            key = (changed, function, cluster, arguments)
            found = await self._polls.run(key, lambda: self.read(function, cluster, *arguments))
        return found
