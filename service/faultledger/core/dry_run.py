"""What entries would do if they were logged now. The real engine folds them, so no rule is written down twice."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from faultledger.core.engine import Engine
from faultledger.core.fleet.rows import Row
from faultledger.model.decisions import Decision
from faultledger.model.entries import Entry, Stalled
from faultledger.model.times import to_datetime


class Tail(NamedTuple):
    """What lies between a stored state and the next entry that will be logged."""

    entries: Iterable[tuple[int, int, Entry]]  # (position, at, entry). They may stop short of `end`.
    end: int  # the log's last position
    now: int
    stalled_since: int | None = None  # the next append will first log `stalled`


class Consequences(NamedTuple):
    decisions: list[Decision]
    ignored: list[str]  # why an entry had no effect
    changed: list[Row]
    untried: int  # the last entries, for which there was no time


class UnfoldableEntry(Exception):
    """An entry of the tail, or a timer before it, stops the fold."""

    def __init__(self, position: int) -> None:
        super().__init__(position)
        self.position = position


class DryRun:
    """It changes the engine for good, so give it a copy. Until `apply`, `state` is what the next entry would find."""

    def __init__(self, engine: Engine, tail: Tail, keep_going: Callable[[], bool] = lambda: True) -> None:
        engine.stop_recording()
        engine.state.node_caches.clear()  # a reader may have been refreshing one when the copy was made
        for position, at, entry in tail.entries:
            if not keep_going():
                break
            try:
                if position > engine.position:
                    engine.apply(position, at, entry)
            except Exception as error:
                raise UnfoldableEntry(position) from error
        self.behind = max(0, tail.end - engine.position)  # the logged entries that `state` lacks
        self.now = max(tail.now, engine.clock + 1)
        # Time stops with the tail: otherwise what the missing entries answer or repeat would seem to run out.
        self._at = engine.clock + 1 if self.behind else self.now
        if tail.stalled_since is not None and not self.behind:
            engine.apply(engine.position + 1, self._at, Stalled(since=to_datetime(tail.stalled_since)))
        engine.advance(self._at)
        while engine.next_due == self._at:  # it would fire after the entries, and be taken for their doing
            self._at += 1
            engine.advance(self._at)
        engine.drain()
        self._engine, self.state = engine, engine.state

    def apply(self, entries: Sequence[Entry], keep_going: Callable[[], bool] = lambda: True) -> Consequences:
        """As one batch, with the timers that it sets for that same instant."""
        engine, tried = self._engine, 0
        while tried < len(entries) and (not tried or keep_going()):
            engine.apply(engine.position + 1, self._at, entries[tried])
            tried += 1
        engine.advance(self._at + 1)
        changed = [row for row in self.state.changed.values() if row]
        output = engine.drain()
        ignored = [note.text for note in output.events if note.kind == "ignored"]
        return Consequences([issued.decision for issued in output.decisions], ignored, changed, len(entries) - tried)
