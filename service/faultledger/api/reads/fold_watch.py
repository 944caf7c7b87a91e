"""Tells an API process when a fold has committed. It listens to Postgres, so it works without Redis."""

import asyncio
from contextlib import suppress

import psycopg

from faultledger.store.connection.database import connect_async, session_of
from faultledger.store.fold.folds import listen_for_commits

_LONGEST_WAIT = 1.0  # bounds the cost of a notification that is lost with its connection


class FoldWatch:
    def __init__(self, database_url: str) -> None:
        self._url = database_url
        self._events: dict[str, asyncio.Event] = {}
        self._task: asyncio.Task[None] | None = None

    async def start(self) -> None:
        self._task = asyncio.create_task(self._listen())

    async def close(self) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task], timeout=2)

    def subscribe(self, cluster: str) -> asyncio.Event:
        """An event that the cluster's next commit sets. Take it before looking, so that no commit falls between."""
        return self._events.get(cluster) or self._events.setdefault(cluster, asyncio.Event())

    async def wait(self, changed: asyncio.Event, timeout: float) -> None:
        """May return early: look again, and wait again."""
        with suppress(TimeoutError):
            async with asyncio.timeout(min(timeout, _LONGEST_WAIT)):
                await changed.wait()

    async def _listen(self) -> None:
        while True:
            with suppress(psycopg.Error):
                async with await connect_async(self._url, query_timeout=10) as connection:
                    while not session_of(connection).is_outdated:
                        # Repeating it is harmless, and finds a connection that has gone dead.
                        await listen_for_commits(connection)
                        async for notice in connection.notifies(timeout=5):
                            if event := self._events.pop(notice.payload, None):
                                event.set()
            await asyncio.sleep(0.5)
