"""The candidates' runs, each held against the steps of the policy in force."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Literal

from msgspec.structs import replace

from faultledger.model.decisions import DecisionJson
from faultledger.model.entries import (
    CheckResult,
    Claim,
    Entry,
    IncidentOrder,
    PolicyChange,
    RepairResult,
    TaskResult,
    Tick,
)
from faultledger.offline.backtest.candidates import Variant
from faultledger.offline.backtest.results import Difference, Outcome
from faultledger.offline.backtest.runs import NO_DECISION, ROUTINE, Run, Step

MAX_DIFFERENCES = 200
# Two decisions are the same if these are. Ids, causes and wording move with any other change.
IDENTITY = ("time", "action", "node", "device", "method", "job", "strategy", "scope", "domain", "campaign")
_TICK = Tick()

# By action and node: the time of the latest `verify` or `run_task` under the policy in force.
_Asked = dict[tuple[str, str], str | None]


class Trial:
    """A candidate's run, and how it departs from the run of the policy in force."""

    def __init__(self, candidate: Variant, start: int, first: Entry) -> None:
        self.candidate = candidate
        self.run = Run(candidate.policy, start, first)
        self.unmatched: list[DecisionJson] = []
        self.counts: Counter[str] = Counter()
        self.differences: list[Difference] = []

    def apply(self, step: Step, asked: _Asked) -> None:
        run, position, at = self.run, step.position, step.at
        while (due := run.engine.next_due) is not None and due < at:
            self._take(position, due + 1, asked, run.apply(position, due + 1, _TICK))
        if decisions := run.apply(position, at, step.entry if type(step.entry) in ROUTINE else self._translated(step)):
            self._take(position, at, asked, decisions)

    def _translated(self, step: Step) -> Entry:
        """An answer or an order cites a number of the real history. Here the same thing has another."""
        run, entry, answered = self.run, step.entry, step.answered
        if isinstance(entry, PolicyChange):
            return PolicyChange(policy=self.candidate.policy)
        if isinstance(entry, RepairResult | Claim) and entry.decision is not None:
            return replace(entry, decision=run.repairs.get(answered, NO_DECISION) if answered else NO_DECISION)
        if isinstance(entry, CheckResult | TaskResult):
            return replace(entry, decision=None)
        if isinstance(entry, IncidentOrder):
            same = (number for number, domain in run.incidents.items() if domain == step.domain)
            return replace(entry, incident=max(same, default=0))
        return entry

    def _take(self, position: int, at: int, asked: _Asked, decisions: list[DecisionJson]) -> None:
        """A check or a task that only the candidate asks for passes at once, since the history has no answer to it."""
        self.unmatched += decisions
        for decision in decisions:
            for action, node in _asked_by(decision):
                if asked.get((action, node)) != decision["time"]:
                    answer = CheckResult if action == "verify" else TaskResult
                    self.unmatched += self.run.apply(position, at, answer(node=node, ok=True))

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


class Trials:
    def __init__(self, candidates: Sequence[Variant], start: int, first: Entry) -> None:
        self._trials = [Trial(candidate, start, first) for candidate in candidates]
        self._asked: _Asked = {}
        self._now = start
        self._decided: list[DecisionJson] = []  # in force, at this instant

    def take(self, steps: list[Step]) -> None:
        for step in steps:
            if step.at > self._now:
                self._match()
            self._now = step.at
            if step.decisions:
                self._follow(step)
            for trial in self._trials:
                trial.apply(step, self._asked)

    def outcomes(self) -> list[Outcome]:
        self._match()
        return [trial.outcome(self._now) for trial in self._trials]

    def _follow(self, step: Step) -> None:
        self._decided += step.decisions
        for decision in step.decisions:
            self._asked |= dict.fromkeys(_asked_by(decision), decision["time"])
        for node in step.unasked:
            self._asked.pop(("verify", node), None)  # so the candidates' pass too

    def _match(self) -> None:
        for trial in self._trials:
            if self._decided or trial.unmatched:
                trial.match(self._decided)
        self._decided.clear()


def _asked_by(decision: DecisionJson) -> list[tuple[str, str]]:
    action = decision["action"]
    nodes = [decision["node"]] if action == "verify" else decision["nodes"] if action == "run_task" else ()
    return [(action, node) for node in nodes]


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
