"""Timers. Each is stored on the row that it is about, so it is committed, reloaded and deleted with that row.

A module declares a kind of timer by decorating its handler with `timer` or `deadline`, and gets the only handle
through which timers of that kind are set, read and cancelled. A row can have several of a kind, told apart by
`about`: which hold ends, say. Timers that fall due together fire in the order in which they were set.
"""

from collections.abc import Callable, Mapping
from heapq import heappop, heappush, heapreplace
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from faultledger.core.rows import Row

if TYPE_CHECKING:
    from faultledger.core.context import Context, RuleContext
    from faultledger.core.state import State

R = TypeVar("R", bound=Row)
A = TypeVar("A", bound=str | int)

# A deadline that stands still is due at this time plus what it has left.
SUSPENDED = 2**62

KINDS: dict[str, "Timer[Any, Any]"] = {}


class Timer(Generic[R, A]):
    def __init__(self, name: str, handler: Callable[["Context", R, A], None], about: Callable[[str], A]) -> None:
        assert name not in KINDS, f"two kinds of timer are named {name}"
        KINDS[name] = self
        self.name = name  # stored, so a new one needs a conversion in `upgrades`
        self._handler, self._about = handler, about

    def due(self, row: Row, about: A | None = None) -> int | None:
        when = row.timers.get(self.name, {}).get(_key(about))
        return when and when[0]

    def is_set(self, row: Row) -> bool:
        return self.name in row.timers

    def set(self, ctx: "RuleContext", row: R, due: int, about: A | None = None) -> None:
        self._put(ctx.state, row, _key(about), (due if due > ctx.now else ctx.now, ctx.next_order()))

    def keep(self, ctx: "RuleContext", row: R, due: int | None, about: A | None = None) -> None:
        """Sets the timer, or with None cancels it. One that is already right keeps its place in the order."""
        current = self.due(row, about) if row.timers else None
        if due is None:
            if current is not None:
                self.cancel(row, about)
                ctx.state.save(row)
        elif current != max(due, ctx.now):
            self.set(ctx, row, due, about)

    def cancel(self, row: R, about: A | None = None) -> None:
        """The caller saves the row."""
        self._take(row, _key(about))

    def cancel_all(self, row: R) -> None:
        row.timers.pop(self.name, None)

    def move(self, ctx: "RuleContext", source: R, destination: R, about: A | None = None) -> None:
        if when := self._take(source, _key(about)):
            self._put(ctx.state, destination, _key(about), when)

    def fire(self, ctx: "Context", row: R, key: str) -> None:
        self._take(row, key)
        ctx.state.save(row)
        self._handler(ctx, row, self._about(key))

    def _put(self, state: "State", row: R, key: str, when: tuple[int, int]) -> None:
        row.timers.setdefault(self.name, {})[key] = when
        state.timers.watch(row, self.name, key)
        state.save(row)

    def _take(self, row: R, key: str) -> tuple[int, int] | None:
        if (of_kind := row.timers.get(self.name)) is None:
            return None
        when = of_kind.pop(key, None)
        if not of_kind:
            del row.timers[self.name]
        return when


class Deadline(Timer[R, A]):
    """A wait for another party's answer. It stands still while the service cannot publish the question."""

    def start(self, ctx: "RuleContext", row: R, length: int, about: A | None = None) -> None:
        self.set(ctx, row, (SUSPENDED if ctx.state.meta.stalled else ctx.now) + length, about)


def _key(about: str | int | None) -> str:
    return "" if about is None else str(about)


def timer(name: str, about: Callable[[str], A]) -> Callable[[Callable[["Context", R, A], None]], Timer[R, A]]:
    """`about` is the type of the handler's last argument: `str`, `int` or an enumeration."""
    return lambda handler: Timer(name, handler, about)


def deadline(name: str, about: Callable[[str], A]) -> Callable[[Callable[["Context", R, A], None]], Deadline[R, A]]:
    return lambda handler: Deadline(name, handler, about)


@timer("remove_row", str)
def row_removal(ctx: "RuleContext", row: Row, _: str) -> None:
    ctx.state.remove(row)


class Due(NamedTuple):
    at: int
    row: Row
    timer: Timer[Any, Any]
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

    def first(self) -> Due | None:
        while self.heap:
            due, order, identity = self.heap[0]
            if self._queued.get(identity) != (due, order):
                heappop(self.heap)
                continue
            row, when = self._find(identity)
            if row is None or when is None:
                heappop(self.heap)
                del self._queued[identity]
            elif when == (due, order):
                return Due(due, row, KINDS[identity[2]], identity[3]) if due < SUSPENDED else None
            else:
                self._queued[identity] = when
                heapreplace(self.heap, (*when, identity))
        return None

    def shift_deadlines(self, by: int) -> list[Row]:
        """Moves the deadlines on rows of every kind, and gives the rows that changed."""
        changed = []
        for identity in [identity for identity in self._queued if isinstance(KINDS[identity[2]], Deadline)]:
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
