"""The queue of timers. The rows own their timers; this only finds the next one."""

from collections.abc import Mapping
from heapq import heappop, heappush, heapreplace

from faultledger.core.rows import Row

# A deadline that stands still is due at this time plus what it has left.
SUSPENDED = 2**62

_Identity = tuple[str, str, str]  # the row's kind and key, and the timer's name


class TimerQueue:
    """Holds one item for each timer, at or before its due time, so that postponing a timer costs nothing here."""

    def __init__(self, tables: Mapping[str, Mapping[str, Row]]) -> None:
        self._tables = tables
        self._queued: dict[_Identity, tuple[int, int]] = {}
        self.heap: list[tuple[int, int, _Identity]] = []

    def watch(self, row: Row, name: str) -> None:
        identity, when = (row.kind, row.key, name), row.timers[name]
        queued = self._queued.get(identity)
        if queued is None or when < queued:
            self._queued[identity] = when
            heappush(self.heap, (*when, identity))

    def first(self) -> tuple[int, Row, str] | None:
        while self.heap:
            due, order, identity = self.heap[0]
            if self._queued.get(identity) != (due, order):
                heappop(self.heap)
                continue
            kind, key, name = identity
            row = self._tables[kind].get(key)
            when = row.timers.get(name) if row else None
            if row is None or when is None:
                heappop(self.heap)
                del self._queued[identity]
            elif when == (due, order):
                return (due, row, name) if due < SUSPENDED else None
            else:
                self._queued[identity] = when
                heapreplace(self.heap, (*when, identity))
        return None
