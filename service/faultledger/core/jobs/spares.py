"""Picks a spare for each faulty pod, at a cost that follows what has changed since the last time, and not the fleet."""

from collections import Counter
from collections.abc import Iterator
from heapq import heappop, heappush
from typing import NamedTuple

from faultledger.core.fleet.job_rows import FaultyPod, Job
from faultledger.core.fleet.state import State
from faultledger.core.jobs.offers import NO_ROOM, Need, SpareOffer, make_offer, occupants, rack_of, refusal, score
from faultledger.model.levels import DEGRADE

_OWN = "the job has a pod there"
_TAKEN = "the spare of another pod"
_MOST_POOLS = 32

_Ranked = tuple[list[float], str]


class _Fit(NamedTuple):
    offer: SpareOffer
    ranked: _Ranked
    racks: tuple[str | None, ...]  # the rankings that it is in


class _Pool:
    """Every node's offer for one need. The best for any rack is the best of all or the best in that rack.

    It is only a cache: what it gives follows from the rows alone.
    """

    def __init__(self, state: State, need: Need) -> None:
        self.changed = set(state.inventory)
        self.refusals: dict[str, str] = {}
        self.fitting: dict[str, _Fit] = {}
        self._need = need
        self._rankings: dict[str | None, list[_Ranked]] = {}  # by rack, and under None of all; heaps with stale items
        self._pushed = 0
        self._unranked: set[str] = set()
        self._idle: dict[str, _Fit] = {}  # what each offered when it was last idle and healthy

    def refresh(self, state: State) -> None:
        if self._pushed > 8 * len(state.inventory):
            self._rankings, self._pushed, self._unranked = {}, 0, set(self.fitting)
        for key in self.changed:
            found = self._judge(state, key)
            if isinstance(found, str):
                self.refusals[key] = found
            else:
                self.refusals.pop(key, None)
            if not isinstance(found, _Fit):
                self.fitting.pop(key, None)
            elif self.fitting.get(key) is not found:
                self.fitting[key] = found
                self._unranked.add(key)
        for key in self._unranked & self.fitting.keys():
            fit = self.fitting[key]
            for rack in fit.racks:
                heappush(self._rankings.setdefault(rack, []), fit.ranked)
            self._pushed += 1
        self.changed.clear()
        self._unranked.clear()

    def _judge(self, state: State, key: str) -> _Fit | str | None:
        """Or why it is refused; None if it is not listed. Most nodes have only gone from one job to the next."""
        if (listed := state.inventory.get(key)) is None:
            self._idle.pop(key, None)
            return None
        if key in state.pods and self._need.whole and occupants(state, key):
            return NO_ROOM
        is_used = key in state.pods or key in state.reserved or state.standby_for(key)
        is_idle = not is_used and key not in state.scheduler and state.is_at_rest(key)
        if is_idle and (known := self._idle.get(key)) and known.offer.node is listed:
            return known
        offer = make_offer(state, listed, self._need)
        if reason := refusal(offer, self._need):
            return reason
        fit = _Fit(offer, score(offer, None), tuple({None, rack_of(listed)}))
        if is_idle:
            self._idle[key] = fit
        return fit

    def best(self, job: str, rack: str | None, taken: set[str]) -> SpareOffer | None:
        rivals = []
        for within in {None, rack}:
            ranking = self._rankings.get(within, [])
            while ranking:
                key = ranking[0][1]
                fit = self.fitting.get(key)
                is_current = fit and fit.ranked == ranking[0] and within in fit.racks
                if fit and is_current and key not in taken and job not in fit.offer.jobs:
                    rivals.append(fit.offer)
                    break
                heappop(ranking)
                if is_current:
                    self._unranked.add(key)  # only this choice passes it over, so it is ranked again for the next
        return min(rivals, key=lambda offer: score(offer, rack), default=None)


def _pool(state: State, need: Need) -> _Pool:
    pool = state.node_caches.get(need)
    if not isinstance(pool, _Pool):
        if len(state.node_caches) >= _MOST_POOLS:
            state.node_caches.clear()
        pool = state.node_caches[need] = _Pool(state, need)
    pool.refresh(state)
    return pool


def choose_spares(state: State, job: str, pods: list[FaultyPod]) -> tuple[list[SpareOffer | None], dict[str, int]]:
    """The spares, and for the first pod that gets none, how many nodes were refused for each reason."""
    pools: dict[Need, _Pool] = {}
    spares: list[SpareOffer | None] = []
    taken = set(state.jobs[job].no_spares)
    unplaced: dict[str, int] = {}
    for pod in pods:
        need = Need(pod.size, pod.whole, not pod.whole and state.jobs[job].placed_by == "owner")
        pool = pools[need] = pools.get(need) or _pool(state, need)
        spare = pool.best(job, rack_of(state.inventory.get(pod.node)), taken)
        spares.append(spare)
        if spare:
            taken.add(spare.node.key)
        elif not unplaced:
            unplaced = _refusals(state, job, pool)
    return spares, unplaced


def _refusals(state: State, job: str, pool: _Pool) -> dict[str, int]:
    counts = Counter(pool.refusals.values())
    counts[_TAKEN] = len(pool.fitting)
    for node in {pod.node for pod in state.placements[job].pods} & state.inventory.keys():
        if (reason := pool.refusals.get(node, _TAKEN)) != NO_ROOM:
            counts[reason] -= 1
            counts[_OWN] += 1
    return dict(sorted((+counts).items()))


def choose_from_standby(state: State, job: Job) -> Iterator[str]:
    """The names of those that are fit for work, the healthy ones first."""
    standby = {key: name for key, name in (state.placements[job.key].standby or {}).items() if key not in job.no_spares}

    def standing(key: str) -> int:
        node, said = state.nodes.get(key), state.scheduler.get(key)
        worst = max((max(target.standing, target.wanted) for target in node.targets.values()), default=0) if node else 0
        return DEGRADE + 1 if said and (said.down or said.drained) else worst

    return (standby[key] for key in sorted(standby, key=standing) if standing(key) <= DEGRADE)
