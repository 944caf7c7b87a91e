"""Takes the heartbeats of nodes, which it stores in one statement a round, and those of `apply` and the pager."""

import asyncio
from collections import defaultdict
from datetime import timedelta

import psycopg
import structlog

from faultledger.api.contract.limits import LogThrottle
from faultledger.api.heartbeats.silent_nodes import SOURCE, SilentNodeFinder
from faultledger.api.ingest.append import Appender, QueueFull
from faultledger.api.reads.state_cache import StateCache
from faultledger.core.engine import Engine, NewerEngine
from faultledger.core.scheduler.apply import ComponentRow
from faultledger.model import abilities
from faultledger.model.answers import Token
from faultledger.model.entries import Component, ComponentKind
from faultledger.model.names import name_key
from faultledger.store.admin.clusters import ImportedCluster
from faultledger.store.admin.tokens import SECRET, digest_of
from faultledger.store.connection.database import Pool, borrow, describe
from faultledger.store.heartbeat import components, heartbeats
from faultledger.store.heartbeat.heartbeats import Heartbeat, Periods, RefusedHeartbeat
from faultledger.store.ledger.log import prepare

BEATS_PER_LIMIT = 4

log = structlog.get_logger(__name__)


class Listener:
    def __init__(self, pool: Pool, states: StateCache, appender: Appender, silent_after: float) -> None:
        self.interval = silent_after / BEATS_PER_LIMIT
        self._round_seconds = min(1.0, self.interval / 4)
        self._periods = Periods(limit=timedelta(seconds=silent_after), gap=timedelta(seconds=self.interval))
        self._pool = pool
        self._states = states
        self._appender = appender
        self._finder = SilentNodeFinder(pool, states, appender, self._periods)
        # By cluster and node: the token's name, its secret, and what the agent can do.
        self._received: defaultdict[str, dict[str, tuple[str, str, str | None]]] = defaultdict(dict)
        self._refused: set[RefusedHeartbeat] = set()
        self._failures = LogThrottle()
        self._task: asyncio.Task[None] | None = None
        self.stopping = False

    def receive(self, cluster: str, node: str, token: Token, secret: str, can: str | None) -> None:
        self._received[cluster][node] = token.name, secret, abilities.known(can)

    def receive_refused(self, cluster: str, node: str, secret: str, unchecked: str | None = None) -> None:
        """Anyone can cause this call. What it keeps lasts for one round."""
        if SECRET.fullmatch(secret):
            self._refused.add(RefusedHeartbeat(cluster, name_key(node), digest_of(secret), unchecked))

    async def receive_component(self, cluster: str, kind: ComponentKind, token: Token, can: str | None) -> None:
        """Logs the component if the state lacks it."""
        async with borrow(self._pool) as connection:
            await components.store_heartbeat(connection, cluster, kind, abilities.known(can))
        try:
            engine = await self._states.recent(cluster)
        except NewerEngine:
            return  # left to the API of that version
        if kind in engine.state.table(ComponentRow):
            return
        folded = engine.position
        async with borrow(self._pool) as connection:
            entry = await components.entry_id(connection, cluster, kind, folded)
        if entry is None:
            raise ImportedCluster(cluster)
        if entry.position is None:
            component = Component(id=entry.id.hex, source=SOURCE, kind=kind)
            appended = await self._appender.append(cluster, [prepare(cluster, component, token.name)])
            async with borrow(self._pool) as connection:
                await components.mark_logged(connection, cluster, kind, entry.id, appended.position)

    def start(self) -> None:
        self._task = asyncio.create_task(self._run())

    async def close(self) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task], timeout=2)

    async def _run(self) -> None:
        while True:
            await asyncio.sleep(self._round_seconds)
            try:
                await self._store()
                if not self.stopping:
                    async with borrow(self._pool) as connection:
                        await heartbeats.listen(connection, self._periods.gap)
                        await components.find_silent(connection, self._periods)
                    await self._finder.run()
            except Exception as error:
                if self._failures.allows("round"):
                    is_foreseen = isinstance(error, psycopg.Error | TimeoutError | QueueFull)
                    log.warning(
                        "silent nodes are not being looked for", cause=describe(error), exc_info=not is_foreseen
                    )

    async def _store(self) -> None:
        refused, self._refused = self._refused, set()
        for cluster in list(self._received):
            try:
                state = (await self._states.recent(cluster)).state
            except NewerEngine:
                state = Engine(cluster).state  # The API of that version judges, and needs these heartbeats too.
            self._finder.clusters.add(cluster)
            received, rows = self._received.pop(cluster), {}
            for name, (token, secret, can) in received.items():
                key = state.resolve_node(name)
                node = state.node_name(key, name)
                rows[key] = Heartbeat(key, node, name_key(name), key in state.inventory, token, digest_of(secret), can)
            try:
                async with borrow(self._pool) as connection:
                    await heartbeats.store(connection, cluster, rows.values())
            except Exception:
                self._received[cluster] = received | self._received[cluster]
                raise
        if refused:
            async with borrow(self._pool) as connection:
                await heartbeats.store_refused(connection, refused, self._periods.limit)
