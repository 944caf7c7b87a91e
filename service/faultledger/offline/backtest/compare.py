"""Folds one history under the policy in force and under each candidate, side by side."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from itertools import chain, islice, starmap
from typing import Any

import msgspec

from faultledger.core import views
from faultledger.core.engine import Engine
from faultledger.core.upgrades import older_version
from faultledger.errors import UserError
from faultledger.model.entries import Checkpoint, Entry, PolicyChange
from faultledger.model.times import to_datetime
from faultledger.offline import processes
from faultledger.offline.backtest.candidates import Variant
from faultledger.offline.backtest.results import Backtest, Outcome
from faultledger.offline.backtest.runs import RealRun, Step
from faultledger.offline.backtest.trials import Trials

WORTH_PROCESSES = 20_000  # entries

_BATCH = 1000
_MOST_AHEAD = 20  # batches. The policy in force goes on meanwhile, also while the processes start
_decode_steps = msgspec.json.Decoder(list[Step]).decode


def compare(
    history: Iterable[tuple[int, int, Entry]],
    candidates: Sequence[Variant],
    in_force: dict[str, Any] | None = None,
    length: int = 0,
) -> Backtest:
    """`in_force` holds until the history's own first `policy` entry. A candidate holds throughout.

    Where the history's `length` is given and makes it worth while, the candidates are folded in other processes.
    """
    entries = iter(history)
    first = next(entries, None)
    if first is None:
        raise UserError("the history has no entries")
    start = end = first[1]
    baseline, count = RealRun(in_force, start, first[2]), 0

    def batches() -> Iterator[list[Step]]:
        nonlocal count, end
        steps = starmap(baseline.step, chain([first], entries))
        while batch := list(islice(steps, _BATCH)):
            count, end = count + len(batch), batch[-1].at
            yield batch

    fold = _fold_apart if length >= WORTH_PROCESSES and processes.count() > 1 else _fold_here
    outcomes = fold(batches(), candidates, start, first[2])
    return Backtest(
        entries=count,
        start=to_datetime(start),
        end=to_datetime(end),
        in_force=baseline.tally.figures(end),
        candidates=outcomes,
        older_engine=older_version(first[2]),
    )


def _fold_here(batches: Iterator[list[Step]], candidates: Sequence[Variant], start: int, first: Entry) -> list[Outcome]:
    trials = Trials(candidates, start, first)
    for batch in batches:
        trials.take(batch)
    return trials.outcomes()


def _fold_apart(
    batches: Iterator[list[Step]], candidates: Sequence[Variant], start: int, first: Entry
) -> list[Outcome]:
    size = -(-len(candidates) // processes.count())
    shares = [candidates[index : index + size] for index in range(0, len(candidates), size)]
    with ExitStack() as stack:
        pools = [stack.enter_context(processes.pool(1)) for _ in shares]
        pending: deque[Future[None]] = deque(
            pool.submit(_Share.begin, share, start, first) for pool, share in zip(pools, shares, strict=True)
        )
        for encoded in map(msgspec.json.encode, batches):
            pending += [pool.submit(_Share.take, encoded) for pool in pools]
            while len(pending) > _MOST_AHEAD * len(pools):
                pending.popleft().result()
        for each in pending:
            each.result()
        return [outcome for pool in pools for outcome in pool.submit(_Share.outcomes).result()]


class _Share:
    """The candidates of one of those processes."""

    trials: Trials

    @classmethod
    def begin(cls, candidates: Sequence[Variant], start: int, first: Entry) -> None:
        cls.trials = Trials(candidates, start, first)

    @classmethod
    def take(cls, encoded: bytes) -> None:
        cls.trials.take(_decode_steps(encoded))

    @classmethod
    def outcomes(cls) -> list[Outcome]:
        return cls.trials.outcomes()


def last_policy(history: Iterable[tuple[int, int, Entry]], first: dict[str, Any]) -> dict[str, Any]:
    policy = first
    for position, at, entry in history:
        if isinstance(entry, PolicyChange):
            policy = entry.policy
        elif isinstance(entry, Checkpoint):
            engine = Engine()
            engine.apply(position, at, entry)
            policy = views.policy(engine.state).policy
    return policy
