"""What the leader makes of the watch in one round: notices, which stop nothing, and the swap of a slow node."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from faultledger.model.entries import JobDiagnosis, Symptom
from faultledger.model.view_types import PlacementView
from faultledger.node.diagnosis.evidence import name_ranks
from faultledger.node.runner import blame
from faultledger.node.runner.blame import Notice, RoundFault
from faultledger.node.runner.link import Peer, SlowSwap
from faultledger.node.runner.watch.slowness import SlownessWatch
from faultledger.node.runner.watch.stalls import StallWatch
from faultledger.node.runner.watch.summary import summarize

_STEPS_AFTER_SAVING = 2  # a checkpoint shows as soon as it is begun, and is whole once training goes on


class JobWatch:
    def __init__(self, now: float, replace_slow: bool, swaps: Collection[SlowSwap], last_swap: SlowSwap | None) -> None:
        """`swaps` are those of all earlier rounds, and `last_swap` the one that led to this round."""
        self.stalls = StallWatch(now)
        self.swap: SlowSwap | None = None
        self.notices: list[Notice] = []  # for the runner to take
        self.failure: str | None = None
        self._slowness = SlownessWatch()
        self._replace_slow, self._swaps, self._on_trial = replace_slow, swaps, last_swap
        self._shown: Notice | None = None
        self._swap_fault: RoundFault | None = None
        self._saves: int | None = None  # when a swap became due
        self._steps_at_save: int | None = None

    def update(self, view: PlacementView, peers: Mapping[str, Peer], now: float) -> None:
        if self.failure:
            return
        try:
            self.stalls.update(peers, now)
            for node, peer in peers.items():
                self._slowness.add(node, peer.take_steps(), now)
            self._slowness.judge(sum(peer.status.pulse.ranks for peer in peers.values() if peer.status.pulse), now)
            self._end_trial(view)
            self._show(self._worst(view, now))
        except Exception as error:  # it reads what PyTorch wrote, and a surprise there must not end the job
            self.failure, self.stalls = repr(error), StallWatch(now)

    def slow_fault(self, view: PlacementView, peers: Mapping[str, Peer]) -> RoundFault | None:
        """With `--replace-slow`, just after the first checkpoint since a node was found slow or degraded."""
        if self._swap_fault or not self._replace_slow:
            return self._swap_fault
        if (due := self._due_swap(view)) is None:
            self._saves = self._steps_at_save = None
            return None
        saves = sum(peer.status.saves for peer in peers.values())
        steps = max((peer.status.pulse.steps for peer in peers.values() if peer.status.pulse), default=0)
        if self._saves is None:
            self._saves = saves
        elif saves > self._saves and self._steps_at_save is None:
            self._steps_at_save = steps
        if self._steps_at_save is not None and (not steps or steps >= self._steps_at_save + _STEPS_AFTER_SAVING):
            self.swap, self._swap_fault = due
        return self._swap_fault

    def diagnosis(self, symptom: Symptom | None) -> JobDiagnosis | None:
        if symptom in ("hang", "slow") and not self.failure:
            with suppress(Exception):  # it is only for people, and a fault must be reported without it too
                return summarize(self.stalls.finding if symptom == "hang" else None, self._slowness.step_times())
        return None

    def _due_swap(self, view: PlacementView) -> tuple[SlowSwap, RoundFault] | None:
        """A restart with no spare gains nothing. Nor does a second for a rank that stayed slow on another node."""
        if view.shadow or not set(view.standby) - set(view.faulty_standby) - {swap.node for swap in self._swaps}:
            return None
        slow, tried = self._slowness.slowest(), {rank for swap in self._swaps for rank in swap.ranks}
        if slow and tried.isdisjoint(slow.ranks) and len(view.nodes) > 1:
            return SlowSwap(slow.node, slow.ranks), blame.slow(view, slow)
        for node in view.degraded:
            if all(swap.node != node for swap in self._swaps):
                ranks = blame.service_ranks(view, [(node, None)])
                return SlowSwap(node, ()), RoundFault(f"{node} is degraded", ranks, symptom="slow", culprit=node)
        return None

    def _end_trial(self, view: PlacementView) -> None:
        swap = self._on_trial
        if swap and swap.ranks and swap.node not in view.nodes:
            if (ok := self._slowness.have_sped_up(swap.ranks)) is None:
                return
            outcome = f"{name_ranks(swap.ranks)} {'has sped up' if ok else 'is still slow'} without {swap.node}"
            places = [place for rank, place in self._slowness.places.items() if rank in swap.ranks]
            self.notices.append(Notice(outcome, "slow", blame.service_ranks(view, places), ok=ok))
        self._on_trial = None

    def _worst(self, view: PlacementView, now: float) -> Notice | None:
        if self.stalls.is_stalled and (finding := self.stalls.current):
            fault = blame.hang(view, f"no collective has finished for {now - self.stalls.finished_at:.0f} s", finding)
        elif slow := self._slowness.slowest():
            fault = blame.slow(view, slow)
        else:
            return None
        return Notice(fault.error, fault.symptom, fault.ranks, fault.culprit)

    def _show(self, notice: Notice | None) -> None:
        before = self._shown
        if (notice and notice._replace(error="")) != (before and before._replace(error="")):
            self._shown = notice
            was_hang = before is not None and before.symptom == "hang"
            notice = notice and notice._replace(diagnosis=self.diagnosis(notice.symptom))
            self.notices.append(notice or Notice("the job goes on" if was_hang else "no node is slow any more"))
