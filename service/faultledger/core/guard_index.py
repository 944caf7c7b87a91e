"""The nodes that are out and those that wait to go, filed as the guard asks for them."""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from faultledger.core.rows import Node

Cause = tuple[str, ...]  # a node's `out_for`


class _Filed(NamedTuple):
    listed: bool  # in the inventory
    place: int | None  # in the queue; None if it is out
    cause: Cause


class GuardIndex:
    def __init__(self) -> None:
        self._filed: dict[str, _Filed] = {}
        self._queues: dict[bool, list[tuple[int, str]]] = {True: [], False: []}  # heaps, with stale items
        self.out: dict[bool, set[str]] = {True: set(), False: set()}  # by whether they are listed
        self.waiting: dict[str, int] = {}  # with their places
        self.out_by_cause: dict[Cause, set[str]] = {}
        self.waiting_by_cause: dict[Cause, set[str]] = {}

    @property
    def all_out(self) -> int:
        return len(self.out[True]) + len(self.out[False])

    def file(self, node: Node, listed: bool) -> None:
        key = node.key
        filed = _Filed(listed, node.waiting, tuple(node.out_for)) if node.out or node.waiting is not None else None
        if filed == self._filed.get(key):
            return
        self.drop(key)
        if filed is None:
            return
        self._filed[key] = filed
        if filed.place is None:
            self.out[listed].add(key)
            self.out_by_cause.setdefault(filed.cause, set()).add(key)
            return
        self.waiting[key] = filed.place
        self.waiting_by_cause.setdefault(filed.cause, set()).add(key)
        queue = self._queues[listed]
        heappush(queue, (filed.place, key))
        if len(queue) > 2 * len(self.waiting):
            queue[:] = {item for item in queue if self._is_current(listed, item)}
            heapify(queue)

    def drop(self, key: str) -> None:
        if filed := self._filed.pop(key, None):
            by_cause = self.out_by_cause if filed.place is None else self.waiting_by_cause
            by_cause[filed.cause].remove(key)
            if not by_cause[filed.cause]:
                del by_cause[filed.cause]
            self.out[filed.listed].discard(key)
            self.waiting.pop(key, None)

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
