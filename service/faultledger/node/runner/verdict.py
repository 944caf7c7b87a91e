"""The leader's judgement of one round: is the job done, or who is to blame for what. It is pure."""

from collections.abc import Mapping

from faultledger.model.view_types import PlacementView
from faultledger.node.runner import blame
from faultledger.node.runner.blame import RoundFault
from faultledger.node.runner.launch import Stuck
from faultledger.node.runner.link import Instruction, Peer, Status
from faultledger.node.runner.options import Options
from faultledger.node.runner.watch.job_watch import JobWatch
from faultledger.node.runner.watch.stalls import Finding

CULPRIT_WITHIN = 5.0  # seconds after a rank that only lost its peer; the culprit may be slower to exit
JOIN_WITHIN = 120.0  # for a job's runners to start
_PROBE_WITHIN = 3.0
_PROBE_EVERY = 4.0  # while the job stands still
_STOPPED_FOR = 60.0
_EXIT_WITHIN = 60.0  # unloading PyTorch is silent, and a restart would repeat finished work


class Judge:
    """`peers` has the leader's own node too. A node is missing from it until its runner has connected."""

    def __init__(self, options: Options, round_number: int, now: float, link_works: bool, watch: JobWatch) -> None:
        self.watch = watch
        self.newcomers: set[str] = set()  # their runners may be only starting
        self._options, self.round, self._began = options, round_number, now
        self._join_within = options.lost_after if link_works else JOIN_WITHIN
        self._link_works = link_works
        self._progress_at = self._all_present_at = now
        self._is_training = self._has_started = False
        self._probe, self._probed_at = 0, now
        self._stopped: tuple[tuple[str, Stuck], float] | None = None  # which process, and since when
        self._since: dict[str, float] = {}  # of each node that has crashed or is leaving, in that order
        self._stalled_for: float | None = None
        self._stopped_at: float | None = None  # while there is a fault
        self._saves: dict[str, int] = {}
        self._saved_at = now  # a round starts from a checkpoint

    def instruction(self) -> Instruction:
        return Instruction(
            round=self.round,
            probe=self._probe,
            gather=self.watch.stalls.gather,
            save=self.watch.stalls.save,
            is_training=self._is_training,
            stalled_for=self._stalled_for,
            swap=self.watch.swap,
        )

    def is_done(self, view: PlacementView, peers: Mapping[str, Peer], now: float) -> bool:
        """Behind a firewall no other runner ever connects, and then the leader's own command speaks for the job."""
        if len(peers) == 1 and not self._link_works and now - self._began > self._options.lost_after:
            return all(self._state(peer) == "done" for peer in peers.values())
        return all(node in peers and self._state(peers[node]) == "done" for node in view.nodes)

    def has_rest_finished(self, view: PlacementView, peers: Mapping[str, Peer], lost: tuple[str, ...]) -> bool:
        rest = set(view.nodes).difference(lost)
        return bool(rest) and all(node in peers and self._state(peers[node]) == "done" for node in rest)

    def is_absent(self, node: str, peers: Mapping[str, Peer], now: float) -> bool:
        if node in peers:
            return peers[node].is_lost(now, self._options.lost_after)
        join_within = JOIN_WITHIN if node in self.newcomers else self._join_within
        return (self._link_works or len(peers) > 1) and now - self._began > join_within

    def fault(self, view: PlacementView, peers: Mapping[str, Peer], now: float) -> RoundFault | None:
        started = self._in_state(view, peers, "running", "done", "crashed")
        self.watch.update(view, started, now)
        self._note_progress(started)
        fault = self._find_fault(view, peers, now)
        if fault is None:
            self._stalled_for = self._stopped_at = None
        elif self._stalled_for is None:
            is_watched = any(peer.status.pulse for peer in started.values())
            self._stalled_for = now - (self.watch.stalls.finished_at if is_watched else self._progress_at)
            self._stopped_at = now - self._stalled_for if fault.symptom == "hang" else now
        return fault

    def losses(self, now: float) -> dict[str, float]:
        """For a `progress` entry. Silence alone is no stall: a healthy job may print nothing for hours."""
        stalls, stopped_at = self.watch.stalls, now if self._stopped_at is None else self._stopped_at
        if stalls.is_stalled and stalls.current:
            stopped_at = min(stopped_at, stalls.finished_at)
        found = {"stalled_for": now - stopped_at}
        if self._options.progress:
            found["unsaved"] = max(0, stopped_at - self._saved_at)
        return found

    def _find_fault(self, view: PlacementView, peers: Mapping[str, Peer], now: float) -> RoundFault | None:
        states = {node: self._state(peers[node]) for node in view.nodes if node in peers}
        for node, state in states.items():
            if state in ("crashed", "leaving"):
                self._since.setdefault(node, now)
        unfinished = [node for node in view.nodes if states.get(node) != "done"]
        crashed = [node for node in self._since if states.get(node) == "crashed"]
        if absent := [node for node in unfinished if self.is_absent(node, peers, now)]:
            # If most are gone at once, it is likelier that the leader is cut off. Then the others speak first.
            is_most = len(absent) > max(1, len(view.nodes) / 2)
            return None if is_most and now - self._all_present_at < CULPRIT_WITHIN else blame.lost(absent)
        self._all_present_at = now
        if leaving := [node for node, state in states.items() if state == "leaving"]:
            has_lingered = crashed and now - self._since[crashed[0]] > self._options.lost_after
            return blame.lost(leaving) if has_lingered else None
        if failed := [node for node in crashed if not _lost_a_peer(peers[node].status)]:
            return self._crash(view, peers, failed, now)
        if any(peers[node].is_overdue(now) for node in unfinished if node in peers):
            return None  # that node is about to be lost, or to speak
        if crashed:
            return self._behind_victims(view, peers, crashed[0], now)
        running = self._in_state(view, peers, "running")
        return (self._hang(view, running, now) or self.watch.slow_fault(view, running)) if running else None

    def _state(self, peer: Peer) -> str:
        return peer.status.state if peer.status.round == self.round or peer.status.state == "leaving" else "idle"

    def _in_state(self, view: PlacementView, peers: Mapping[str, Peer], *states: str) -> dict[str, Peer]:
        return {node: peers[node] for node in view.nodes if node in peers and self._state(peers[node]) in states}

    def _note_progress(self, started: Mapping[str, Peer]) -> None:
        for node, peer in started.items():
            status, pulse = peer.status, peer.status.pulse
            quiet_for = min(status.quiet_for, pulse.still_for) if pulse else status.quiet_for
            self._progress_at = max(self._progress_at, peer.received_at - quiet_for)
            is_steady = status.is_steady or bool(pulse and pulse.is_training)
            self._is_training |= bool(status.saves) or is_steady
            self._has_started |= bool(status.saves) or (is_steady and self._options.start_within is None)
            if status.saves != self._saves.get(node, 0):
                self._saves[node], self._saved_at = status.saves, peer.received_at

    def _crash(
        self, view: PlacementView, peers: Mapping[str, Peer], failed: list[str], now: float
    ) -> RoundFault | None:
        """One node is not the cause of what happens on several, as a NaN often does. So the others get time."""
        first = failed[0]
        is_early = now - self._since[first] < CULPRIT_WITHIN and not failed[1:]
        if is_early and blame.reports_nan(peers[first].status) and self._in_state(view, peers, "running"):
            return None
        fault, *others = (blame.crash(view, node, peers[node].status) for node in failed)
        return fault._replace(culprit=None) if any(other.culprit for other in others) else fault

    def _behind_victims(
        self, view: PlacementView, peers: Mapping[str, Peer], first: str, now: float
    ) -> RoundFault | None:
        running, since = self._in_state(view, peers, "running"), self._since[first]
        if running and (now - since < CULPRIT_WITHIN or not self._is_probed(running, since + CULPRIT_WITHIN, now)):
            return None
        status = peers[first].status
        for node, peer in running.items():  # its launcher may be waiting for the other workers to stop
            if (failure := peer.status.failure) and failure.worker_code is not None and not failure.lost_a_peer:
                return blame.crash(view, node, peer.status)._replace(command_code=status.exit_code)
        if hang := _explain_hang(view, "a rank gave up waiting", self.watch.stalls.finding, running):
            return hang._replace(command_code=status.exit_code)
        is_linked = self._link_works or len(peers) > 1
        if not peers.keys() >= set(view.nodes) and (is_linked or now - since < CULPRIT_WITHIN):
            return None  # the missing nodes join, are lost, or report for themselves
        return blame.crash(view, first, status)

    def _hang(self, view: PlacementView, running: Mapping[str, Peer], now: float) -> RoundFault | None:
        stalls, limit = self.watch.stalls, self._options.hang_after
        if stalls.is_stalled and (finding := stalls.current) and finding.is_deadlock:
            return blame.hang(view, "a deadlock", finding)
        is_watched = not self.watch.failure and any(peer.status.pulse for peer in running.values())
        if stopped := self._long_stopped(running, stalls.finished_at if is_watched else self._progress_at, now):
            return blame.stuck(view, "no progress for a minute", *stopped)
        if limit is None:
            return None
        has_ended = all(peer.status.pulse and peer.status.pulse.has_ended for peer in running.values())
        due = self._progress_at + (max(limit, _EXIT_WITHIN) if has_ended else limit)
        if not self._has_started:
            due = max(due, self._began + (self._options.start_within or max(5 * limit, 30)))
        if now < due:
            return None
        if not all([self._is_probed(running, due, now), not is_watched or stalls.refresh(due, now)]):
            return None
        silence = f"no progress for {now - self._progress_at:.0f} s{'' if self._has_started else ' at start-up'}"
        unnamed = RoundFault(f"{silence}; no stuck rank can be named, and no hardware is blamed", symptom="hang")
        return _explain_hang(view, silence, stalls.current, running) or unnamed

    def _long_stopped(self, running: Mapping[str, Peer], moved_at: float, now: float) -> tuple[str, Stuck] | None:
        if now - moved_at < _PROBE_EVERY:
            self._stopped = None
        elif self._is_probed(running, now - _PROBE_EVERY, now):
            found = _stuck(running)
            if found is None or not _is_stopped_rank(running[found[0]].status, is_alone=len(running) == 1):
                self._stopped = None
            elif self._stopped is None or self._stopped[0] != found:
                self._stopped = found, now
        return self._stopped[0] if self._stopped and now - self._stopped[1] >= _STOPPED_FOR else None

    def _is_probed(self, running: Mapping[str, Peer], since: float, now: float) -> bool:
        """The answers also bring the latest progress, which is otherwise up to a beat old."""
        if self._probed_at < since:
            self._probe, self._probed_at = self._probe + 1, now
        answered = all(peer.status.probe == self._probe for peer in running.values())
        return answered or now - self._probed_at > _PROBE_WITHIN


def _lost_a_peer(status: Status) -> bool:
    return status.failure is not None and status.failure.lost_a_peer


def _stuck(running: Mapping[str, Peer]) -> tuple[str, Stuck] | None:
    """Stuck processes on several nodes have a common cause, such as a file server."""
    found = [(node, stuck) for node, peer in running.items() if (stuck := peer.status.stuck)]
    return found[0] if len(found) == 1 else None


def _is_stopped_rank(status: Status, *, is_alone: bool) -> bool:
    """A debugger's stop has a state of its own, and a scheduler's suspend stops every process of the job."""
    if status.stuck is None or status.stuck.state != "T" or (status.stuck.is_whole_command and is_alone):
        return False
    return status.pulse.has_stopped_rank if status.pulse else status.stuck.rank is not None


def _explain_hang(
    view: PlacementView, what: str, finding: Finding | None, running: Mapping[str, Peer]
) -> RoundFault | None:
    """The recorders know best, but a rank that is stopped needs no more words."""
    stuck, named = _stuck(running), finding.diagnosis.ranks if finding else []
    # A rank can hang in the shutdown after its exception, which then says whether the node could be the cause.
    for node, peer in running.items() if finding and finding.has_left else ():
        if (failure := peer.status.failure) and [failure.rank] == named and not failure.lost_a_peer:
            return blame.crash(view, node, peer.status)._replace(exit_code=None)
    if stuck and (not named or (named == [stuck[1].rank] and stuck[1].state != "D")):
        return blame.stuck(view, what, *stuck)
    return finding and blame.hang(view, what, finding)
