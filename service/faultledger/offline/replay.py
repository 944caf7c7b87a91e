"""The fold with no server: a history in, decisions out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from faultledger.core.engine import Engine, NewerEngine
from faultledger.errors import UserError
from faultledger.model.decisions import StandingDecision
from faultledger.model.entries import Checkpoint
from faultledger.model.output import Issued
from faultledger.model.times import DAY
from faultledger.offline.history_file import HistoryFile
from faultledger.offline.read_aside import HistoryReadAside
from faultledger.progress import Progress

_DRAIN_EVERY = 1024
_MOST_HELD = 20_000  # decisions, while the file is still being read


@dataclass
class ReplayTotals:
    """A node is out while its `node_action` is `cordon` or `isolate`. Shadow decisions count as if they were live."""

    entries: int = 0
    started: int = 0
    ended: int = 0
    actions: Counter[str] = field(default_factory=Counter)
    outages: int = 0
    peak: int = 0
    _out_since: dict[str, int] = field(default_factory=dict)
    _time_out: int = 0

    @property
    def still_out(self) -> int:
        return len(self._out_since)

    @property
    def node_days(self) -> float:
        return (self._time_out + sum(self.ended - since for since in self._out_since.values())) / DAY

    def resume(self, engine: Engine, at: int) -> None:
        """At a seal, the nodes that are out become those that the cluster had out."""
        out = {key for key, node in engine.state.nodes.items() if node.outage}
        for node in self._out_since.keys() - out:
            self._time_out += at - self._out_since.pop(node)
        self._out_since = dict.fromkeys(out, at) | self._out_since

    def add(self, issued: Issued) -> None:
        decision, node = issued.decision, issued.node_key
        self.actions[decision.action] += 1
        if node is None or not isinstance(decision, StandingDecision):
            return
        if decision.node_action not in ("cordon", "isolate"):
            self._time_out += issued.at - self._out_since.pop(node, issued.at)
        elif node not in self._out_since:
            self._out_since[node] = issued.at
            self.outages += 1
            self.peak = max(self.peak, self.still_out)


def replay(
    history: HistoryFile,
    policy: dict[str, Any] | None = None,
    until: int | None = None,
    summary: ReplayTotals | None = None,
) -> Iterator[Issued]:
    """`summary` is complete once the last decision has been taken."""
    return chain.from_iterable(_in_pieces(history, policy, until, summary or ReplayTotals()))


def replay_while_reading(
    history: HistoryReadAside, policy: dict[str, Any] | None, until: int | None, reading: Progress
) -> tuple[Iterator[list[Issued]], ReplayTotals]:
    """Returns once the file is read, with the decisions in pieces. Its start is folded by then, if it is in order."""
    summary, held, count = ReplayTotals(), [], 0
    pieces = _in_pieces(history, policy, until, summary)
    history.follow(reading, wait=True)
    while (
        history.is_in_order and not history.is_read and count < _MOST_HELD and (piece := next(pieces, None)) is not None
    ):
        held.append(piece)
        count += len(piece)
        history.follow(reading)
    while not history.is_read:
        history.follow(reading, wait=True)
    if history.is_in_order:
        return chain(held, pieces), summary
    summary = ReplayTotals()
    return _in_pieces(history, policy, until, summary), summary


def _in_pieces(
    history: HistoryFile, policy: dict[str, Any] | None, until: int | None, summary: ReplayTotals
) -> Iterator[list[Issued]]:
    engine = Engine(keep_state=False, keep_audit=False)
    if not history.is_export:
        engine.start_policy(policy or {})

    def drained() -> list[Issued]:
        decisions = engine.drain().decisions
        for issued in decisions:
            summary.add(issued)
        return decisions

    count, at, apply = 0, history.first_at, engine.apply
    try:
        # Under another policy, the cluster's own state at a seal would be of no use.
        for position, at, entry in history.entries(policy=policy, until=until, with_seals=policy is None):
            if type(entry) is Checkpoint and count:
                yield drained()
                apply(position, at, entry)
                summary.resume(engine, at)
                continue
            apply(position, at, entry)
            count += 1
            if count == 1 and policy is not None and isinstance(entry, Checkpoint):
                engine.start_policy(policy)
            if not count % _DRAIN_EVERY:
                summary.entries = count
                yield drained()
    except NewerEngine as error:
        yield drained()
        raise UserError(str(error)) from None
    if until is not None:
        engine.advance(until)
    summary.entries, summary.started, summary.ended = count, history.first_at, at if until is None else until
    yield drained()
