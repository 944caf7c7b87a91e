"""The leader's watch over one round's step times: it puts the ranks' times side by side, for the straggler rule."""

from collections.abc import Iterable
from operator import attrgetter
from statistics import median
from typing import NamedTuple

from faultledger.model.entries import NodeStepTime
from faultledger.node.diagnosis.stragglers import StragglerDetector
from faultledger.node.runner.watch.messages import StepTime
from faultledger.node.runner.watch.readings import ARRIVALS

_COMPLETE_WITHIN = 30.0  # ranks send their times in batches
_LEAST_TIME = 0.01  # under this, a host's scheduling decides who is first


class SlowNode(NamedTuple):
    node: str
    ranks: tuple[int, ...]
    local_ranks: tuple[int, ...]
    ratio: float


class SlownessWatch:
    def __init__(self) -> None:
        # One for each of a step's first collectives. Those who waited at one arrive together at the next.
        self._detectors = [StragglerDetector() for _ in range(ARRIVALS)]
        self._open: dict[int, tuple[float, list[StepTime]]] = {}
        self._judged = 0
        self.places: dict[int, tuple[str, int]] = {}  # each rank's node and local rank

    def add(self, node: str, times: Iterable[StepTime], now: float) -> None:
        for time in times:
            self.places[time.rank] = node, time.local_rank
            if time.step > self._judged:
                self._open.setdefault(time.step, (now, []))[1].append(time)

    def judge(self, ranks: int, now: float) -> None:
        """Each step once all `ranks` have told of it, or have had their time."""
        ready = (step for step, (at, times) in self._open.items() if len(times) >= ranks or now - at > _COMPLETE_WITHIN)
        self._judged = max(ready, default=self._judged)
        for step in sorted(step for step in self._open if step <= self._judged):
            times = self._open.pop(step)[1]
            work, seconds = {time.rank: time.work for time in times}, median(time.seconds for time in times)
            for index, detector in enumerate(self._detectors):
                own = {time.rank: max(time.arrivals[index], _LEAST_TIME) for time in times if time.arrivals[index:]}
                detector.add_step(own, work, seconds)

    def slowest(self) -> SlowNode | None:
        slow = next((detector.slow for detector in self._detectors if detector.slow), None)
        if slow is None:
            return None
        worst = max(slow.values(), key=lambda each: each.ratio)
        node = self.places[worst.rank][0]
        ranks = tuple(sorted(rank for rank in slow if self.places[rank][0] == node))
        return SlowNode(node, ranks, tuple(self.places[rank][1] for rank in ranks), worst.ratio)

    def step_times(self) -> list[NodeStepTime]:
        """Up to the collective at which some node is late, or else the first."""
        detector = next((detector for detector in self._detectors if detector.slow), self._detectors[0])
        slowest = {self.places[each.rank][0]: each for each in sorted(detector.recent_times(), key=attrgetter("ratio"))}
        return [
            NodeStepTime(node=node, seconds=round(each.seconds, 4), ratio=round(each.ratio, 3))
            for node, each in slowest.items()
        ]

    def have_sped_up(self, ranks: Iterable[int]) -> bool | None:
        """None until enough steps show it either way."""
        answers = [[detector.has_sped_up(rank) for detector in self._detectors] for rank in ranks]
        if any(False in each for each in answers):
            return False
        return all(True in each for each in answers) or None
