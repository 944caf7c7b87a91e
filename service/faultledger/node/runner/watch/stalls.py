"""The leader's watch over one round's collectives: when to gather the ranks' evidence, and what that shows."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from faultledger.node.diagnosis.evidence import Diagnosis, RankEvidence
from faultledger.node.diagnosis.hangs import diagnose
from faultledger.node.runner.link import Peer
from faultledger.node.runner.watch.messages import NodeSnapshot

_LEAST_STALL = 10.0
_STALL_STEPS = 10
_GATHER_WITHIN = 5.0
_GATHER_EVERY = 60.0  # while nothing changes
_SETTLED_AFTER = 5.0  # ranks reach a collective one after another, and the last is not yet late
_RESUMED_AFTER = 3.0  # to gloo, collectives that time out have finished


class Finding(NamedTuple):
    """Some rank waits."""

    diagnosis: Diagnosis
    places: tuple[tuple[str, int], ...]  # the node and the local rank of each rank that it names
    culprit: str | None  # the node, if that could be the cause
    is_deadlock: bool = False
    has_left: bool = False  # the script of a rank that it names has ended
    hosts: Mapping[int, str] = {}  # each rank's node


class StallWatch:
    """`peers` are the nodes whose command has started in this round."""

    def __init__(self, now: float) -> None:
        self.gather = self.save = 0  # for the runners
        self.finished_at = now
        self.finding: Finding | None = None  # it outlasts the stall for a moment, to explain a time-out
        self.is_stalled = False
        self._opened_at: float | None = None  # of a gathering that awaits answers
        self._gathered_at = self._resumed_at = -1e9
        self._queued = self._queued_then = self._alarms = 0
        self._queued_at = now
        self._is_for_timeout = False

    def update(self, peers: Mapping[str, Peer], now: float) -> None:
        pulses = [(peer.received_at, pulse) for peer in peers.values() if (pulse := peer.status.pulse)]
        self._note_progress(max((at - pulse.still_for for at, pulse in pulses), default=now))
        usual_step = max((pulse.step_seconds for _, pulse in pulses), default=0)
        self.is_stalled = now - self.finished_at >= max(_LEAST_STALL, _STALL_STEPS * usual_step)
        if (queued := sum(pulse.queued for _, pulse in pulses)) != self._queued:
            self._queued, self._queued_at = queued, now
        alarms = sum(pulse.alarms for _, pulse in pulses)
        if self._opened_at is not None:
            self._collect(peers, self._opened_at, now)
        elif alarms > self._alarms:
            self._alarms = alarms
            self._open(now, is_for_timeout=True)
        elif self.is_stalled and (
            self._gathered_at < self.finished_at
            or now - self._gathered_at > _GATHER_EVERY
            or (queued != self._queued_then and now - self._queued_at >= _SETTLED_AFTER)
        ):
            self._open(now)

    @property
    def current(self) -> Finding | None:
        """The finding, while no collective has finished since."""
        return self.finding if self._gathered_at > self.finished_at else None

    def refresh(self, since: float, now: float) -> bool:
        """Call it until it is true, for a finding that is no older than `since`."""
        if self._opened_at is None and self._gathered_at < since:
            self._open(now)
        return self._gathered_at >= since

    def _note_progress(self, finished_at: float) -> None:
        if finished_at < self.finished_at + 0.25:  # an age that came over the network is not exact
            return
        if self.current:
            self._resumed_at = finished_at
        self.finished_at = finished_at
        if finished_at > self._resumed_at + _RESUMED_AFTER:
            self.finding = None

    def _open(self, now: float, *, is_for_timeout: bool = False) -> None:
        self.gather, self._opened_at = self.gather + 1, now
        self._queued_then, self._is_for_timeout = self._queued, is_for_timeout

    def _collect(self, peers: Mapping[str, Peer], opened_at: float, now: float) -> None:
        answers = [peer.snapshot for peer in peers.values() if peer.snapshot and peer.snapshot.number == self.gather]
        if len(answers) < len(peers) and now - opened_at < _GATHER_WITHIN:
            return
        self._opened_at, self._gathered_at = None, opened_at
        if self.finding and any(each.state == "exited" for answer in answers for each in answer.ranks):
            return  # those that waited have given up, and would now look like the cause
        finding = find(answers)
        if finding and self._is_for_timeout:
            self.save = self.gather
        self.finding = finding if self.finished_at < opened_at else None


def find(answers: list[NodeSnapshot]) -> Finding | None:
    evidence = {each.rank: each for answer in answers for each in answer.ranks}
    if len(answers) > 1 and len(evidence) < sum(len(answer.ranks) for answer in answers):
        # Each node runs a job of its own, as with `torchrun --standalone`, and their numbers mean nothing together.
        return next(filter(None, (find([answer]) for answer in answers)), None)
    members: dict[int, dict[str, tuple[int, ...]]] = {}
    for group in {group for answer in answers for group in answer.groups}:
        ranks = group.members
        if (holder := next((rank for rank in ranks if rank in evidence), None)) is not None:
            members.setdefault(holder, {})[group.name] = ranks
    ras = next((answer.ras for answer in answers if answer.ras), None)
    diagnosis = diagnose((replace(each, members=members.get(rank, {})) for rank, each in evidence.items()), ras)
    if diagnosis.verdict == "none" or (diagnosis.verdict == "unknown" and not diagnosis.waiting):
        return None
    hosts = {rank: each.node for rank, each in evidence.items() if each.node}
    if not evidence.keys() >= set(diagnosis.ranks):  # a rank that is not watched may well be waiting itself
        reason = "Ranks wait for some that are not watched, or whose runner did not answer."
        return Finding(replace(diagnosis, verdict="unknown", ranks=[], nodes=[], reason=reason), (), None, hosts=hosts)
    local_ranks = {rank: local for answer in answers for rank, local in answer.local_ranks.items()}
    places = tuple((evidence[rank].node or "", local_ranks.get(rank, 0)) for rank in diagnosis.ranks)
    left = {rank for rank, each in evidence.items() if _has_left(each)}
    has_left = not left.isdisjoint(diagnosis.ranks)
    # Ranks that are stuck on several nodes have a common cause, and one that has left early did so by itself.
    is_the_node = (
        diagnosis.verdict == "stuck"
        and len(diagnosis.nodes) == 1
        and not has_left
        and not any(answer.is_debugged for answer in answers)
    )
    # The ranks' numbers for one collective can differ, so a mismatch is proof only when no awaited rank can still come.
    awaited = {rank for wait in diagnosis.waiting for rank in wait.waits_for}
    is_deadlock = diagnosis.verdict == "mismatch" and not awaited.difference(
        left, *(w.ranks for w in diagnosis.waiting)
    )
    return Finding(diagnosis, places, diagnosis.nodes[0] if is_the_node else None, is_deadlock, has_left, hosts)


def _has_left(rank: RankEvidence) -> bool:
    """Once a script has ended, Python may still wait for its threads."""
    outermost = rank.stack[-1] if rank.stack else None
    is_ending = outermost and outermost.function == "_shutdown" and outermost.file.endswith("/threading.py")
    return rank.state == "exited" or bool(is_ending)
