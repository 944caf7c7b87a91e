"""Picks a spare for each faulty pod, at a cost that follows the free nodes and not the fleet."""

from collections import Counter

from faultledger.core.job_rows import FaultyPod
from faultledger.core.placement.handlers import NO_ROOM, Need, Offer, make_offer, rack_of, refusal, score
from faultledger.core.state import State

_TAKEN = "the spare of another pod"


class _Pool:
    """The nodes that fit one need. The best for any rack is the best of all or the best in that rack."""

    def __init__(self, state: State, need: Need) -> None:
        self.refusals = Counter({NO_ROOM: len(state.inventory) - len(state.maybe_free)})
        self.fitting: list[Offer] = []
        for key in list(state.maybe_free):
            offer = make_offer(state, state.inventory[key], need)
            if offer.is_filled_by_jobs:
                state.maybe_free.discard(key)
            if reason := refusal(offer, need):
                self.refusals[reason] += 1
            else:
                self.fitting.append(offer)
        self.size = len(self.fitting)
        self.fitting.sort(key=lambda offer: score(offer, None), reverse=True)
        self.by_rack: dict[str | None, list[Offer]] = {}
        for offer in self.fitting:
            self.by_rack.setdefault(rack_of(offer.node), []).append(offer)

    def best(self, rack: str | None, taken: set[str]) -> Offer | None:
        rivals = []
        for ranking in (self.fitting, self.by_rack.get(rack, [])):
            while ranking and ranking[-1].node.key in taken:
                ranking.pop()
            rivals += ranking[-1:]
        return min(rivals, key=lambda offer: score(offer, rack), default=None)


def choose_spares(state: State, job: str, pods: list[FaultyPod]) -> tuple[list[Offer | None], dict[str, int]]:
    """The spares, and for the first pod that gets none, how many nodes were refused for each reason."""
    pools: dict[Need, _Pool] = {}
    spares: list[Offer | None] = []
    taken: set[str] = set()
    unplaced: dict[str, int] = {}
    for pod in pods:
        need = Need(pod.size, pod.whole, job)
        pool = pools[need] = pools.get(need) or _Pool(state, need)
        spare = pool.best(rack_of(state.inventory.get(pod.node)), taken)
        spares.append(spare)
        if spare:
            taken.add(spare.node.key)
        elif not unplaced:
            unplaced = dict(sorted((pool.refusals + Counter({_TAKEN: pool.size})).items()))
    return spares, unplaced
