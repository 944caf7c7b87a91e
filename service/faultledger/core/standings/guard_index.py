"""The nodes that are out and those that wait to go, filed as the guard asks for them."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterator
from heapq import heapify, heappop, heappush

from msgspec import Struct

from faultledger.core.fleet.node_rows import InventoryRow, Node
from faultledger.core.fleet.rows import Row
from faultledger.core.fleet.state import RowIndex, State

Cause = tuple[str, ...]  # a node's `out_for`


class _Filed(Struct, frozen=True, gc=False):
    listed: bool  # in the inventory
    place: int | None  # in the queue; None if it is out
    cause: Cause


class GuardIndex(RowIndex):
    kinds = (Node, InventoryRow)

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._filed: dict[str, _Filed] = {}
        self._queues: dict[bool, list[tuple[int, str]]] = {True: [], False: []}  # heaps, with stale items
        self.out: dict[bool, set[str]] = {True: set(), False: set()}  # by whether they are listed
        self.waiting: dict[str, int] = {}  # with their places
        self.out_by_cause: Counter[Cause] = Counter()
        self.waiting_by_cause: Counter[Cause] = Counter()
        self.by_frequency: list[tuple[int, Cause]] = []  # out or waiting; the commonest is last
        self.causes_with: dict[str, set[Cause]] = {}  # by code
        self.lines: dict[bool, dict[Cause, list[tuple[int, str]]]] = {True: {}, False: {}}  # by pool, in order
        # By pool and cause: the nodes that are out, less those found unable to return and unchanged since.
        self.may_return: dict[tuple[bool, Cause], set[str]] = {}

    @property
    def all_out(self) -> int:
        return len(self.out[True]) + len(self.out[False])

    def changed(self, old: Row | None, new: Row | None) -> None:
        key = (new or old).key  # type: ignore[union-attr]
        if (node := self.state.nodes.get(key)) is None:
            self._drop(key)
            return
        listed = key in self.state.inventory
        filed = _Filed(listed, node.waiting, tuple(node.out_for)) if node.out or node.waiting is not None else None
        if (before := self._filed.get(key)) != filed:
            if before:
                self._drop(key)
            if filed:
                self._add(key, filed)
        if filed:
            self.reconsider(key)

    def reconsider(self, key: str) -> None:
        """The node has changed, so it may be able to give up its place again."""
        if (filed := self._filed.get(key)) and filed.place is None:
            self.may_return.setdefault((filed.listed, filed.cause), set()).add(key)

    def _add(self, key: str, filed: _Filed) -> None:
        listed = filed.listed
        self._filed[key] = filed
        self._count(filed, 1)
        if filed.place is None:
            self.out[listed].add(key)
            return
        self.waiting[key] = filed.place
        insort(self.lines[listed].setdefault(filed.cause, []), (filed.place, key))
        queue = self._queues[listed]
        heappush(queue, (filed.place, key))
        if len(queue) > 2 * len(self.waiting):
            queue[:] = {item for item in queue if self._is_current(listed, item)}
            heapify(queue)

    def _drop(self, key: str) -> None:
        if (filed := self._filed.pop(key, None)) is None:
            return
        listed, place, cause = filed.listed, filed.place, filed.cause
        self._count(filed, -1)
        if place is None:
            self.out[listed].remove(key)
            if (nodes := self.may_return.get((listed, cause))) is not None:
                nodes.discard(key)
                if not nodes:
                    del self.may_return[listed, cause]
        else:
            del self.waiting[key]
            line = self.lines[listed][cause]
            del line[bisect_left(line, (place, key))]
            if not line:
                del self.lines[listed][cause]

    def _count(self, filed: _Filed, change: int) -> None:
        cause, counts = filed.cause, self.out_by_cause if filed.place is None else self.waiting_by_cause
        if before := self.out_by_cause.get(cause, 0) + self.waiting_by_cause.get(cause, 0):
            del self.by_frequency[bisect_left(self.by_frequency, (before, cause))]
        if after := before + change:
            insort(self.by_frequency, (after, cause))
        counts[cause] += change
        if not counts[cause]:
            del counts[cause]
        for code in () if before and after else cause:
            self.causes_with.setdefault(code, set()).symmetric_difference_update([cause])
            if not self.causes_with[code]:
                del self.causes_with[code]

    def first_in_line(self) -> Iterator[tuple[int, str, bool]]:
        """The place, key and pool of the node that has waited longest among the listed ones, and among the others."""
        for listed, queue in self._queues.items():
            while queue and not self._is_current(listed, queue[0]):
                heappop(queue)
            if queue:
                yield *queue[0], listed

    def _is_current(self, listed: bool, item: tuple[int, str]) -> bool:
        filed = self._filed.get(item[1])
        return filed is not None and (filed.listed, filed.place) == (listed, item[0])
