"""The timers of all rows, in the order in which they fall due. `kernel.timers` declares and sets them."""

from collections.abc import Collection, Mapping
from heapq import heapify, heappop, heappush, heapreplace

from msgspec import Struct

from faultledger.core.fleet.rows import Row

# A deadline that stands still is due at this time plus what it has left.
SUSPENDED = 2**62

_FEWEST_TO_SWEEP = 1000


class Due(Struct, gc=False):
    at: int
    row: Row
    name: str
    key: str


_Identity = tuple[str, str, str, str]  # the row's kind and key, then the timer's


class TimerQueue:
    """Finds the next timer.

    The rows are the truth, and the heap is only a hint: it holds one item for each timer, at or before its due time.
    So postponing a timer, which every repeat of a fault with a `ttl` does, costs nothing here. An item that is too
    early, or whose timer is gone, is put right when it comes to the top.
    """

    def __init__(self, tables: Mapping[str, Mapping[str, Row]]) -> None:
        self._tables = tables
        self._queued: dict[_Identity, tuple[int, int]] = {}
        self.heap: list[tuple[int, int, _Identity]] = []

    def watch(self, row: Row, name: str, key: str) -> None:
        identity, when = (row.kind, row.key, name, key), row.timers[name][key]
        queued = self._queued.get(identity)
        if queued is None or when < queued:
            self._queued[identity] = when
            heappush(self.heap, (*when, identity))

    def watch_all(self, row: Row) -> None:
        for name, of_kind in row.timers.items():
            for key in of_kind:
                self.watch(row, name, key)

    def drop(self, row: Row) -> None:
        """For a row that is removed or replaced. Most jobs end days before their timer, and items would pile up."""
        queued = self._queued
        for name, of_kind in row.timers.items():
            for key in of_kind:
                queued.pop((row.kind, row.key, name, key), None)
        if len(self.heap) > 2 * len(queued) + _FEWEST_TO_SWEEP:
            self.heap[:] = [(*when, identity) for identity, when in queued.items()]
            heapify(self.heap)

    def first(self, before: int = SUSPENDED) -> Due | None:
        heap, queued = self.heap, self._queued
        while heap and heap[0][0] < before:
            due, order, identity = heap[0]
            if queued.get(identity) != (due, order):
                heappop(heap)
                continue
            row, when = self._find(identity)
            if row is None or when is None:
                heappop(heap)
                del queued[identity]
            elif when == (due, order):
                return Due(due, row, identity[2], identity[3])
            else:
                queued[identity] = when
                heapreplace(heap, (*when, identity))
        return None

    def shift(self, names: Collection[str], by: int) -> list[Row]:
        """Moves all timers of these kinds, and gives the rows that changed."""
        changed = []
        for identity in [identity for identity in self._queued if identity[2] in names]:
            row, when = self._find(identity)
            if row and when:
                _, _, name, key = identity
                row.timers[name][key] = when[0] + by, when[1]
                self.watch(row, name, key)
                changed.append(row)
        return changed

    def _find(self, identity: _Identity) -> tuple[Row | None, tuple[int, int] | None]:
        kind, row_key, name, key = identity
        row = self._tables[kind].get(row_key)
        return row, row.timers[name].get(key) if row and name in row.timers else None
