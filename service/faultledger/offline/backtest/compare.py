"""Folds one history under the policy in force and under each candidate, side by side. No I/O."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from typing import Any, Literal

from msgspec.structs import replace

from faultledger.core import views
from faultledger.core.engine import Engine
from faultledger.core.incidents import views as incident_views
from faultledger.core.repairs import views as repair_views
from faultledger.core.standings import outages
from faultledger.core.standings.explanations import ROUTINE_CHECK
from faultledger.core.upgrades import older_version
from faultledger.errors import UserError
from faultledger.model.decisions import DecisionJson
from faultledger.model.entries import (
    Checkpoint,
    CheckResult,
    Claim,
    EngineVersion,
    Entry,
    IncidentOrder,
    Inventory,
    JobEnded,
    JobPlaced,
    PolicyChange,
    Release,
    RepairResult,
    Report,
    Retire,
    SchedulerState,
    TaskResult,
    Tick,
)
from faultledger.model.names import device_key, name_key
from faultledger.model.times import to_datetime
from faultledger.offline.backtest.candidates import Variant
from faultledger.offline.backtest.results import Backtest, Difference, Outcome
from faultledger.offline.backtest.tally import Tally

MAX_DIFFERENCES = 200
NO_DECISION = 0
# Two decisions are the same if these are. Ids, causes and wording move with any other change.
IDENTITY = ("time", "action", "node", "device", "method", "job", "strategy", "scope", "domain", "campaign")
# Nearly all of a history. Unless the engine has news of one, there is nothing to count or to translate.
_ROUTINE = frozenset({Report, JobPlaced, JobEnded, Tick})
_DRAIN_EVERY = 1024
_TICK = Tick()
_ANSWERS = (RepairResult, Claim)

Target = tuple[str, str]


class Run:
    def __init__(self, policy: dict[str, Any] | None, start: int, first: Entry) -> None:
        self.engine = Engine(keep_state=False, keep_jobs=False)
        self._policy = policy
        if not isinstance(first, Checkpoint | EngineVersion):
            self.engine.start_policy(policy or {})
        self.tally = Tally(start, self._devices_of)
        self.repairs: dict[Target, int] = {}  # each target's latest repair order
        self.repair_targets: dict[int, Target] = {}  # the same, by seq
        self.checks: dict[str, str] = {}  # by node, the time of its latest `verify`
        self.tasks: dict[str, str] = {}  # likewise of `run_task`
        self.incidents: dict[int, str] = {}  # their domains

    def apply(self, position: int, at: int, entry: Entry) -> list[DecisionJson]:
        self.engine.apply(position, at, entry)
        if type(entry) in _ROUTINE and not self.engine.has_news and position % _DRAIN_EVERY:
            return []
        if is_checkpoint := isinstance(entry, Checkpoint):
            self._resume(at)
        decisions = self.tally.take(None if is_checkpoint else position, self.engine.drain())
        self._follow_scheduler(at, entry)
        if isinstance(entry, PolicyChange):
            # Leaving shadow mode can end a shadow standing with no decision.
            self.tally.align(at, views.nodes(self.engine.state))
        for decision in decisions:
            if decision["action"] == "repair":
                self._note_repair(decision["node"], decision.get("device"), decision["seq"])
            elif decision["action"] == "power_cycle":  # beside the node's reboot, as if on a device of its own
                self._note_repair(decision["node"], "power cycle", decision["seq"])
            elif decision["action"] == "verify":
                self.checks[decision["node"]] = decision["time"]
            elif decision["action"] == "run_task":
                self.tasks |= dict.fromkeys(decision["nodes"], decision["time"])
            elif decision["action"] == "incident_opened":
                self.incidents[decision["incident"]] = decision["domain"]
        return decisions

    def _follow_scheduler(self, at: int, entry: Entry) -> None:
        state = self.engine.state
        if isinstance(entry, SchedulerState):
            keys = {state.resolve_node(entry.node)}
        elif isinstance(entry, Inventory | Retire):
            keys = {state.resolve_node(entry.node), *self.tally.down}  # one may have lost its name
        elif isinstance(entry, Checkpoint):
            keys = {*state.scheduler, *self.tally.down}
        else:
            return
        for key in sorted(keys):
            self.tally.set_down(at, key, outages.is_down(state, key))

    def _resume(self, at: int) -> None:
        self.tally.earlier_seq = self.engine.seq
        self.tally.align(at, views.nodes(self.engine.state))
        for repair in repair_views.repairs(self.engine.state):
            self._note_repair(repair.node, repair.device, repair.decision)
        self.incidents |= {each.incident: each.domain for each in incident_views.incidents(self.engine.state)}
        if self._policy is not None:
            self.engine.start_policy(self._policy)

    def _note_repair(self, node: str, device: str | None, seq: int) -> None:
        target = name_key(node), device_key(device)
        self.repair_targets.pop(self.repairs.get(target, NO_DECISION), None)
        self.repairs[target], self.repair_targets[seq] = seq, target

    def _devices_of(self, name: str) -> int:
        node = views.node(self.engine.state, name)
        return len(node.devices) if node and node.in_inventory else 0


class RealRun(Run):
    """Under the policy in force. Nobody answered the checks that only today's rules ask of an older history."""

    def __init__(self, policy: dict[str, Any] | None, start: int, first: Entry) -> None:
        super().__init__(policy, start, first)
        self.is_older = False
        self._never_asked: set[str] = set()  # the nodes that await such a check

    def apply(self, position: int, at: int, entry: Entry) -> list[DecisionJson]:
        if type(entry) is EngineVersion or type(entry) is Checkpoint:
            self.is_older = older_version(entry) is not None
        decisions = super().apply(position, at, entry)
        if self.is_older and isinstance(entry, Retire | IncidentOrder):
            self._never_asked.update(self._cleared_by(entry))
        for decision in decisions:
            node = decision.get("node", "")
            if self.is_older and decision.get("rule") == ROUTINE_CHECK:
                self._never_asked.add(node)
            elif decision["action"] == "verify" and node in self._never_asked:
                del self.checks[node]  # so the candidates' pass too
                decisions += super().apply(position, at, CheckResult(node=node, ok=True))
            elif decision.get("level") or decision["action"] == "release":
                self._never_asked.discard(node)
        return decisions

    def _cleared_by(self, order: Retire | IncidentOrder) -> list[str]:
        """A node that is cordoned already gets no decision when it begins to wait for a check."""
        state = self.engine.state
        if isinstance(order, Retire):
            return [node.name] if (node := state.nodes.get(state.resolve_node(order.node))) and node.out_since else []
        return [node.name for node in state.nodes.values() if any(each.routine_check for each in node.targets.values())]


class Trial:
    """A candidate's run, and how it departs from the run of the policy in force."""

    def __init__(self, candidate: Variant, start: int, first: Entry) -> None:
        self.candidate = candidate
        self.run = Run(candidate.policy, start, first)
        self.unmatched: list[DecisionJson] = []
        self.counts: Counter[str] = Counter()
        self.differences: list[Difference] = []

    def apply(self, position: int, at: int, entry: Entry, real: Run, answered: Target | None) -> None:
        run = self.run
        while (due := run.engine.next_due) is not None and due < at:
            self._take(position, due + 1, real, run.apply(position, due + 1, _TICK))
        if type(entry) not in _ROUTINE:
            entry = self._translated(entry, real, answered)
        if decisions := run.apply(position, at, entry):
            self._take(position, at, real, decisions)

    def _translated(self, entry: Entry, real: Run, answered: Target | None) -> Entry:
        """An answer or an order cites a number of the real history. Here the same thing has another."""
        run = self.run
        if isinstance(entry, PolicyChange):
            return PolicyChange(policy=self.candidate.policy)
        if isinstance(entry, _ANSWERS) and entry.decision is not None:
            return replace(entry, decision=run.repairs.get(answered, NO_DECISION) if answered else NO_DECISION)
        if isinstance(entry, CheckResult | TaskResult):
            return replace(entry, decision=None)
        if isinstance(entry, IncidentOrder):
            domain = real.incidents.get(entry.incident)
            return replace(entry, incident=max((n for n, each in run.incidents.items() if each == domain), default=0))
        return entry

    def _take(self, position: int, at: int, real: Run, decisions: list[DecisionJson]) -> None:
        """A check or a task that only the candidate asks for passes at once, since the history has no answer to it."""
        self.unmatched += decisions
        for decision in decisions:
            if decision["action"] == "verify" and real.checks.get(decision["node"]) != decision["time"]:
                self.unmatched += self.run.apply(position, at, CheckResult(node=decision["node"], ok=True))
            for node in decision["nodes"] if decision["action"] == "run_task" else ():
                if real.tasks.get(node) != decision["time"]:
                    self.unmatched += self.run.apply(position, at, TaskResult(node=node, ok=True))

    def match(self, in_force: list[DecisionJson]) -> None:
        own, self.unmatched = self.unmatched, []
        found = [*_missing(in_force, own, "in_force"), *_missing(own, in_force, "candidate")]
        self.counts.update(difference.only_in for difference in found)
        found.sort(key=lambda difference: difference.decision["time"])
        self.differences += found[: MAX_DIFFERENCES - len(self.differences)]

    def outcome(self, end: int) -> Outcome:
        return Outcome(
            name=self.candidate.name,
            policy=self.candidate.policy,
            figures=self.run.tally.figures(end),
            added=self.counts["candidate"],
            removed=self.counts["in_force"],
            differences=self.differences,
        )


def compare(
    history: Iterable[tuple[int, int, Entry]], candidates: Sequence[Variant], in_force: dict[str, Any] | None = None
) -> Backtest:
    """`in_force` holds until the history's own first `policy` entry. A candidate holds throughout."""
    entries = iter(history)
    first = next(entries, None)
    if first is None:
        raise UserError("the history has no entries")
    start = now = first[1]
    baseline = RealRun(in_force, start, first[2])
    trials = [Trial(candidate, start, first[2]) for candidate in candidates]
    decided: list[DecisionJson] = []
    count = 0
    for position, at, entry in chain([first], entries):
        if at > now:
            _match(trials, decided)
        now = at
        count += 1
        if baseline.is_older and isinstance(entry, Release):
            entry = replace(entry, force=True)  # as every release was then
        answered = baseline.repair_targets.get(entry.decision or 0) if isinstance(entry, _ANSWERS) else None
        decided += baseline.apply(position, at, entry)
        for trial in trials:
            trial.apply(position, at, entry, baseline, answered)
    _match(trials, decided)
    return Backtest(
        entries=count,
        start=to_datetime(start),
        end=to_datetime(now),
        in_force=baseline.tally.figures(now),
        candidates=[trial.outcome(now) for trial in trials],
        older_engine=older_version(first[2]),
    )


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


def _match(trials: list[Trial], decided: list[DecisionJson]) -> None:
    for trial in trials:
        if decided or trial.unmatched:
            trial.match(decided)
    decided.clear()


def _missing(
    ours: list[DecisionJson], theirs: list[DecisionJson], side: Literal["candidate", "in_force"]
) -> list[Difference]:
    spare = Counter(map(_identity, theirs))
    missing = []
    for decision in ours:
        identity = _identity(decision)
        spare[identity] -= 1
        if spare[identity] < 0:
            missing.append(Difference(only_in=side, decision=decision))
    return missing


def _identity(decision: DecisionJson) -> Hashable:
    return tuple(map(decision.get, IDENTITY))
