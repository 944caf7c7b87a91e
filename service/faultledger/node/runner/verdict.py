"""The leader's judgement of one round: is the job done, or who is to blame for what."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from faultledger.model.view_types import PlacementView
from faultledger.node.runner.errors import Failure
from faultledger.node.runner.link import BEAT, Peer, Status
from faultledger.node.runner.options import Options

CULPRIT_WITHIN = 5.0  # seconds after a rank that only lost its peer; the culprit may be slower to exit
JOIN_WITHIN = 120.0  # for a job's runners to start
_PROBE_WITHIN = 3.0
_SILENCE = 600.0  # with no --hang-after, only a stuck process makes this a hang


class Fault(NamedTuple):
    error: str
    ranks: tuple[int, ...] = ()
    lost: tuple[str, ...] = ()
    exit_code: int | None = None
    command_code: int | None = None  # what the job ends with, if it is not restarted

    def entry(self, recovery: int) -> dict[str, Any]:
        told = {"error": self.error, "ranks": self.ranks, "lost": self.lost, "exit_code": self.exit_code}
        return {"type": "agent", "message": "fault", "recovery": recovery, **told}


def lost(nodes: list[str]) -> Fault:
    return Fault("no answer from the runner", lost=tuple(nodes))


def crash(view: PlacementView, node: str, status: Status) -> Fault:
    failure = status.failure or Failure()
    code = status.exit_code if failure.worker_code is None else max(-255, min(failure.worker_code, 255))
    if failure.lost_a_peer:
        error = f"no rank can be named, as {_who(node, failure.rank)} only lost a peer: {failure.error}"
        return Fault(error, exit_code=code, command_code=status.exit_code)
    who = _who(node, failure.rank, failure.local_rank)
    error = f"{who}: {failure.error}" if failure.error else f"{who} ended with no error message"
    return Fault(error, _ranks(view, node, failure.local_rank), exit_code=code, command_code=status.exit_code)


def _who(node: str, rank: int | None, local_rank: int | None = None) -> str:
    if rank is None and local_rank is None:
        return f"the command on {node}"
    return f"rank {rank} on {node}" if rank is not None else f"local rank {local_rank} on {node}"


def _ranks(view: PlacementView, node: str, local_rank: int | None) -> tuple[int, ...]:
    """As the service counts: a rank for each device that it knows, or else one for the node."""
    index, sizes = view.nodes.index(node), view.ranks or [1] * len(view.nodes)
    own = range(sum(sizes[:index]), sum(sizes[: index + 1]))
    return (own[local_rank],) if local_rank is not None and local_rank < len(own) else tuple(own)


class Judge:
    """`peers` has the leader's own node too. A node is missing from it until its runner has connected."""

    def __init__(self, options: Options, round_number: int, now: float, link_works: bool) -> None:
        self.probe = 0
        self.is_training = False
        self._options, self._round, self._began = options, round_number, now
        self._join_within = options.lost_after if link_works else JOIN_WITHIN
        self._link_works = link_works
        self._progress_at = self._all_present_at = now
        self._has_started = False
        self._probed_at: float | None = None
        self._since: dict[str, float] = {}  # of each node that has crashed or is leaving, in that order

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
        return (self._link_works or len(peers) > 1) and now - self._began > self._join_within

    def fault(self, view: PlacementView, peers: Mapping[str, Peer], now: float) -> Fault | None:
        states = {node: self._state(peers[node]) for node in view.nodes if node in peers}
        for node, state in states.items():
            if state in ("crashed", "leaving"):
                self._since.setdefault(node, now)
        unfinished = [node for node in view.nodes if states.get(node) != "done"]
        crashed = [node for node in self._since if states.get(node) == "crashed"]
        if absent := [node for node in unfinished if self.is_absent(node, peers, now)]:
            # If most are gone at once, it is likelier that the leader is cut off. Then the others speak first.
            is_most = len(absent) > max(1, len(view.nodes) / 2)
            return None if is_most and now - self._all_present_at < CULPRIT_WITHIN else lost(absent)
        self._all_present_at = now
        if leaving := [node for node, state in states.items() if state == "leaving"]:
            has_lingered = crashed and now - self._since[crashed[0]] > self._options.lost_after
            return lost(leaving) if has_lingered else None
        if culprit := next((node for node in crashed if not _lost_a_peer(peers[node].status)), None):
            return crash(view, culprit, peers[culprit].status)
        if any(peers[node].is_overdue(now) for node in unfinished if node in peers):
            return None  # that node is about to be lost, or to speak
        if crashed:
            return self._behind_victims(view, peers, crashed[0], now)
        return self._hang(view, peers, now) if unfinished else None

    def _state(self, peer: Peer) -> str:
        return peer.status.state if peer.status.round == self._round or peer.status.state == "leaving" else "idle"

    def _running(self, view: PlacementView, peers: Mapping[str, Peer]) -> dict[str, Peer]:
        return {node: peers[node] for node in view.nodes if node in peers and self._state(peers[node]) == "running"}

    def _behind_victims(self, view: PlacementView, peers: Mapping[str, Peer], first: str, now: float) -> Fault | None:
        running = self._running(view, peers)
        if running and (now - self._since[first] < CULPRIT_WITHIN or not self._is_probed(running, now)):
            return None
        status = peers[first].status
        for node, peer in running.items():  # its launcher may be waiting for the other workers to stop
            if (failure := peer.status.failure) and failure.worker_code is not None and not failure.lost_a_peer:
                return crash(view, node, peer.status)._replace(command_code=status.exit_code)
        if stuck := _stuck(view, running, "its peers gave up"):
            return stuck._replace(command_code=status.exit_code)
        is_heard_of = self._link_works or len(peers) > 1
        if not peers.keys() >= set(view.nodes) and (is_heard_of or now - self._since[first] < CULPRIT_WITHIN):
            return None  # the missing nodes join, are lost, or report for themselves
        return crash(view, first, status)

    def _hang(self, view: PlacementView, peers: Mapping[str, Peer], now: float) -> Fault | None:
        options, running = self._options, self._running(view, peers)
        for node in view.nodes:
            if (peer := peers.get(node)) and self._state(peer) in ("running", "done"):
                status = peer.status
                self._progress_at = max(self._progress_at, peer.heard_at - status.quiet_for)
                self.is_training |= status.has_saved or status.is_steady
                self._has_started |= status.has_saved or (status.is_steady and options.start_within is None)
        limit = options.hang_after or _SILENCE
        start_within = options.start_within or max(5 * limit, 30)
        quiet = now - self._progress_at
        if quiet < limit or not (self._has_started or now - self._began >= start_within):
            self._probed_at = None
            return None
        if not running or not self._is_probed(running, now):
            return None
        silence = (
            f"no progress for {quiet:.0f} s" if self._has_started else f"no progress for {quiet:.0f} s at start-up"
        )
        if stuck := _stuck(view, running, silence):
            return stuck
        if options.hang_after is None:
            self._progress_at = now
            return None
        return Fault(f"{silence}; no stuck rank can be named, and no hardware is blamed")

    def _is_probed(self, running: Mapping[str, Peer], now: float) -> bool:
        """The answers also bring the latest progress, which is otherwise up to a beat old."""
        if self._probed_at is None or now - self._probed_at > 60 * BEAT:
            self.probe, self._probed_at = self.probe + 1, now
        answered = all(peer.status.probe == self.probe for peer in running.values())
        return answered or now - self._probed_at > _PROBE_WITHIN


def _lost_a_peer(status: Status) -> bool:
    return status.failure is not None and status.failure.lost_a_peer


def _stuck(view: PlacementView, running: Mapping[str, Peer], what: str) -> Fault | None:
    """Stuck processes on several nodes have a common cause, such as a file server."""
    found = [(node, stuck) for node, peer in running.items() if (stuck := peer.status.stuck)]
    if len(found) != 1:
        return None
    node, stuck = found[0]
    who = _who(node, stuck.rank, stuck.local_rank)
    return Fault(f"{what}: {who} {stuck.how}", _ranks(view, node, stuck.local_rank))
