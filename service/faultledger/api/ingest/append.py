"""Group commit: the requests that arrive while a cluster's append is under way share its next one."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import psycopg

from faultledger.store.admin.clusters import log_bounds
from faultledger.store.connection.database import Pool, borrow
from faultledger.store.ledger.log import ACCEPTED, Appended, Prepared, append_async

GROUP_ENTRIES = 5_000
GROUP_BYTES = 8 * 1024 * 1024
QUEUE_BYTES = 64 * 1024 * 1024

# SQLSTATE classes in which the server is at fault, and no request: connection, resources, shutdown, system.
_SERVER_TROUBLE = ("08", "53", "57", "58")


class QueueFull(Exception):
    """Nothing of the request was queued."""


class _QueuedAppend(NamedTuple):
    entries: Sequence[Prepared]
    size: int
    answer: asyncio.Future[Appended]


@dataclass
class _ClusterQueue:
    waiting: deque[_QueuedAppend] = field(default_factory=deque)
    entries: int = 0  # These two include the group that is being committed.
    size: int = 0
    writer: asyncio.Task[None] | None = None


class Appender:
    """Each cluster has a queue of its own and at most one statement under way, so a flood delays no other cluster."""

    def __init__(self, pool: Pool, queue_limit: int, on_commit: Callable[[str], None]) -> None:
        self._pool = pool
        self._queue_limit = queue_limit
        self._on_commit = on_commit
        self._queues: dict[str, _ClusterQueue] = {}

    def is_full(self, cluster: str) -> bool:
        queue = self._queues.get(cluster)
        return queue is not None and (queue.entries >= self._queue_limit or queue.size >= QUEUE_BYTES)

    def append(self, cluster: str, entries: Sequence[Prepared]) -> asyncio.Future[Appended]:
        """Resolves after the commit. The answer's `position` is that of the last entry accepted, if there is one."""
        if self.is_full(cluster):
            raise QueueFull
        loop = asyncio.get_running_loop()
        queue = self._queues.get(cluster)
        if queue is None:
            queue = self._queues[cluster] = _ClusterQueue()
            queue.writer = loop.create_task(self._write(cluster, queue))
        request = _QueuedAppend(entries, sum([len(entry.text) for entry in entries]), loop.create_future())
        queue.waiting.append(request)
        queue.entries += len(entries)
        queue.size += request.size
        return request.answer

    async def position(self, cluster: str) -> int:
        async with borrow(self._pool) as connection:
            return (await log_bounds(connection, cluster)).position

    async def close(self) -> None:
        await asyncio.gather(*(queue.writer for queue in self._queues.values() if queue.writer))

    async def _write(self, cluster: str, queue: _ClusterQueue) -> None:
        try:
            while queue.waiting:
                group = _next_group(queue.waiting)
                await self._commit(cluster, group)
                queue.entries -= sum(len(request.entries) for request in group)
                queue.size -= sum(request.size for request in group)
        finally:
            del self._queues[cluster]

    async def _commit(self, cluster: str, group: list[_QueuedAppend]) -> None:
        entries = [entry for request in group for entry in request.entries]
        try:
            async with borrow(self._pool) as connection:
                appended = await append_async(connection, cluster, entries)
        except Exception as error:
            for request in group:
                if len(group) > 1 and _was_rolled_back(error):
                    await self._commit(cluster, [request])
                elif not request.answer.done():
                    request.answer.set_exception(error)
        else:
            self._on_commit(cluster)
            _share_out(appended, group)


def _next_group(waiting: deque[_QueuedAppend]) -> list[_QueuedAppend]:
    group = [waiting.popleft()]
    entries, size = len(group[0].entries), group[0].size
    while waiting:
        entries += len(waiting[0].entries)
        size += waiting[0].size
        if entries > GROUP_ENTRIES or size > GROUP_BYTES:
            break
        group.append(waiting.popleft())
    return group


def _was_rolled_back(error: Exception) -> bool:
    """Whether Postgres refused the statement. After a lost connection it may have committed, and is not sent again."""
    return isinstance(error, psycopg.Error) and error.sqlstate is not None and error.sqlstate[:2] not in _SERVER_TROUBLE


def _share_out(appended: Appended, group: list[_QueuedAppend]) -> None:
    position = appended.position - appended.outcomes.count(ACCEPTED)
    start = 0
    for request in group:
        outcomes = appended.outcomes[start : start + len(request.entries)]
        start += len(outcomes)
        position += outcomes.count(ACCEPTED)
        if not request.answer.done():
            request.answer.set_result(Appended(position, outcomes))
