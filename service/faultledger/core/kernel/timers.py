"""Timers. Each is stored on the row that it is about, so it is committed, reloaded and deleted with that row.

A module declares a kind of timer by decorating its handler with `timer` or `deadline`, and gets the only handle
through which timers of that kind are set, read and cancelled. A row can have several of a kind, told apart by
`about`: which hold ends, say. Timers that fall due together fire in the order in which they were set.

A row that only has to go at some time needs no timer: see `State.keep_until`.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from faultledger.core.fleet.rows import Row
from faultledger.core.fleet.state import State
from faultledger.core.fleet.timer_queue import SUSPENDED
from faultledger.core.kernel.context import Context

R = TypeVar("R", bound=Row)
A = TypeVar("A", bound=str | int)

KINDS: dict[str, "Timer[Any, Any]"] = {}


class Timer(Generic[R, A]):
    def __init__(self, name: str, handler: Callable[[Context, R, A], None], about: Callable[[str], A]) -> None:
        assert name not in KINDS, f"two kinds of timer are named {name}"
        KINDS[name] = self
        self.name = name  # stored, so a change needs a conversion in `upgrades`
        self._handler, self._about = handler, about

    def due(self, row: Row, about: A | None = None) -> int | None:
        when = row.timers.get(self.name, {}).get(_key(about))
        return when and when[0]

    def is_set(self, row: Row) -> bool:
        return self.name in row.timers

    def set(self, ctx: Context, row: R, due: int, about: A | None = None) -> None:
        when = due if due > ctx.now else ctx.now, ctx.next_order()
        self._put(ctx.state, row, "" if about is None else str(about), when)

    def keep(self, ctx: Context, row: R, due: int | None, about: A | None = None) -> None:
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

    def move(self, ctx: Context, source: R, destination: R, about: A | None = None) -> None:
        if when := self._take(source, _key(about)):
            self._put(ctx.state, destination, _key(about), when)

    def fire(self, ctx: Context, row: R, key: str) -> None:
        self._take(row, key)
        ctx.state.save(row)
        self._handler(ctx, row, self._about(key))

    def _put(self, state: State, row: R, key: str, when: tuple[int, int]) -> None:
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

    def start(self, ctx: Context, row: R, length: int, about: A | None = None) -> None:
        self.set(ctx, row, (SUSPENDED if ctx.state.meta.stalled else ctx.now) + length, about)

    def running_until(self, row: R, about: A | None = None) -> int | None:
        """None too while it stands still."""
        due = self.due(row, about)
        return due if due is not None and due < SUSPENDED else None


def _key(about: str | int | None) -> str:
    return "" if about is None else str(about)


def timer(name: str, about: Callable[[str], A]) -> Callable[[Callable[[Context, R, A], None]], Timer[R, A]]:
    """`about` is the type of the handler's last argument: `str`, `int` or an enumeration."""
    return lambda handler: Timer(name, handler, about)


def deadline(name: str, about: Callable[[str], A]) -> Callable[[Callable[[Context, R, A], None]], Deadline[R, A]]:
    return lambda handler: Deadline(name, handler, about)


def set_stalled(state: State, stalled: bool, at: int) -> None:
    """Deadlines stand still from a stall to its end, or else the outage itself would use them up."""
    if state.meta.stalled != stalled:
        state.meta.stalled = stalled
        deadlines = {name for name, kind in KINDS.items() if isinstance(kind, Deadline)}
        for row in state.timers.shift(deadlines, SUSPENDED - at if stalled else at - SUSPENDED):
            state.save(row)
