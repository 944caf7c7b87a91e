"""Names ranks whose own time per step stays well above that of ranks that do the same work."""

import math
from collections import defaultdict, deque
from collections.abc import Hashable, Mapping
from statistics import median

from msgspec import Struct

WINDOW = 40  # steps
_JUDGE_EVERY = 5
_SLOW = math.log(1.07)  # 10% slower work shows as less, since own time has overheads too
_RECOVERED = math.log(1.035)
_SLOW_STEPS = 30  # of the window: a short spell, such as a checkpoint, is not enough
_CHANCE = 1e-13  # 100,000 steps of 10,000 ranks are 2e8 judgements
_LEAST_COST = 0.03  # of a whole step


class Straggler(Struct, frozen=True):
    rank: int
    ratio: float  # its own time over its peers': 1.1 is 10% slower
    seconds: float  # its own time per step


class StragglerDetector:
    """Use one for each attempt of a job."""

    def __init__(self) -> None:
        # By rank: the logarithm of its own time over its peers' median, and its own time.
        self._excess: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=WINDOW))
        self._seconds: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=WINDOW))
        self._step_seconds: deque[float] = deque(maxlen=WINDOW)
        self._steps = 0
        self.slow: dict[int, Straggler] = {}  # a rank stays here until it has sped up

    def add_step(
        self, own_seconds: Mapping[int, float], work: Mapping[int, Hashable] | None = None, step_seconds: float = 0
    ) -> list[Straggler]:
        """Returns the ranks that this step newly names.

        Ranks with equal `work`, such as a pipeline stage, are compared; by default, all. With `step_seconds`, a delay
        that is a trifle of the whole step is ignored.
        """
        kinds: dict[Hashable, list[int]] = defaultdict(list)
        for rank, seconds in own_seconds.items():
            if 0 < seconds < math.inf:
                kinds[work.get(rank) if work else None].append(rank)
        peers = [ranks for ranks in kinds.values() if len(ranks) > 1]
        for ranks in peers:
            ranks.sort(key=own_seconds.__getitem__)
            times = [own_seconds[rank] for rank in ranks]
            # The median of the others, which for the rank at `place` is that of the list without it.
            low, high = (len(ranks) - 2) // 2, (len(ranks) - 1) // 2
            for place, rank in enumerate(ranks):
                usual = (times[low + (low >= place)] + times[high + (high >= place)]) / 2
                self._excess[rank].append(math.log(times[place] / usual))
                self._seconds[rank].append(times[place])
        self._step_seconds.append(step_seconds)
        self._steps += 1
        if self._steps % _JUDGE_EVERY:
            return []
        self.slow = {rank: each for rank, each in self.slow.items() if not self.has_sped_up(rank)}
        named = [each for ranks in peers for each in self._judge(ranks)]
        self.slow |= {each.rank: each for each in named}
        return sorted(named, key=lambda each: each.rank)

    def recent_times(self) -> list[Straggler]:
        """Every rank's medians over the window, slow or not."""
        return [
            Straggler(rank, math.exp(median(excess)), median(self._seconds[rank]))
            for rank, excess in self._excess.items()
            if excess
        ]

    def has_sped_up(self, rank: int) -> bool | None:
        """Whether it now keeps up with its peers. None until a window of steps shows it either way."""
        if len(excess := sorted(self._excess.get(rank, ()))) < WINDOW:
            return None
        if excess[WINDOW // 2] < _RECOVERED:
            return True
        return False if excess[-_SLOW_STEPS] > _RECOVERED else None

    def _judge(self, ranks: list[int]) -> list[Straggler]:
        windows = {rank: sorted(self._excess[rank]) for rank in ranks if len(self._excess[rank]) == WINDOW}
        medians = {rank: window[WINDOW // 2] for rank, window in windows.items()}
        named = []
        for rank, excess in medians.items():
            if excess < _SLOW or rank in self.slow or windows[rank][-_SLOW_STEPS] <= excess / 2 or len(windows) < 2:
                continue
            seconds = median(self._seconds[rank])
            if seconds * (1 - math.exp(-excess)) < _LEAST_COST * median(self._step_seconds):
                continue
            sample = [other for other in list(windows)[:: max(1, len(windows) // 64)] if other != rank]
            centre = median(medians[other] for other in sample)
            if excess < 3 * median(abs(medians[other] - centre) for other in sample):
                continue  # the ranks' loads differ for good, and this is only the largest
            # How often an ordinary step strays half as far, from the peers or from the rank's own median. No shape is
            # assumed for the times: uneven load makes this large, and then no run of slow steps is a surprise.
            steps = [(value, value - medians[other]) for other in sample for value in windows[other]]
            strays = max(
                sum(value > excess / 2 for value, _ in steps),
                sum(own > excess / 2 for _, own in steps),
                sum(own < -excess / 2 for _, own in steps),
            )
            # Few peers give a rough estimate, so take it a standard error higher.
            usual = min(1.0, (strays + 1 + math.sqrt(strays)) / len(steps))
            if _binomial_tail(sum(value > excess / 2 for value in windows[rank]), usual) < _CHANCE:
                named.append(Straggler(rank, math.exp(excess), seconds))
        return named


def _binomial_tail(least: int, chance: float) -> float:
    return sum(math.comb(WINDOW, k) * chance**k * (1 - chance) ** (WINDOW - k) for k in range(least, WINDOW + 1))
