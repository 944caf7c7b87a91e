"""One fold of a history under one policy, with its tally."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from faultledger.core import views
from faultledger.core.engine import Engine
from faultledger.core.incidents import views as incident_views
from faultledger.core.repairs import views as repair_views
from faultledger.core.standings import outages
from faultledger.core.standings.explanations import ROUTINE_CHECK
from faultledger.core.upgrades import older_version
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
    Tick,
)
from faultledger.model.names import device_key, name_key
from faultledger.offline.backtest.tally import Tally

NO_DECISION = 0
# Nearly all of a history. Unless the engine has news of one, there is nothing to count or to translate.
ROUTINE = frozenset({Report, JobPlaced, JobEnded, Tick})
_DRAIN_EVERY = 1024

Target = tuple[str, str]


class Step(Struct, array_like=True, gc=False):
    """An entry, with all that a candidate needs to know of what it led to under the policy in force."""

    position: int
    at: int
    entry: Entry
    decisions: list[DecisionJson]
    answered: Target | None = None  # the target of the repair that it answers
    domain: str | None = None  # of the incident that it names
    unasked: tuple[str, ...] = ()  # the nodes whose `verify` among the decisions only today's rules give


class Run:
    def __init__(self, policy: dict[str, Any] | None, start: int, first: Entry) -> None:
        self.engine = Engine(keep_state=False, keep_jobs=False)
        self._policy = policy
        if not isinstance(first, Checkpoint | EngineVersion):
            self.engine.start_policy(policy or {})
        self.tally = Tally(start, self._devices_of)
        self.repairs: dict[Target, int] = {}  # each target's latest repair order
        self.repair_targets: dict[int, Target] = {}  # the same, by seq
        self.incidents: dict[int, str] = {}  # their domains

    def apply(self, position: int, at: int, entry: Entry) -> list[DecisionJson]:
        self.engine.apply(position, at, entry)
        if type(entry) in ROUTINE and not self.engine.has_news and position % _DRAIN_EVERY:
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

    def step(self, position: int, at: int, entry: Entry) -> Step:
        answered = domain = None
        if type(entry) not in ROUTINE:
            if isinstance(entry, EngineVersion | Checkpoint):
                self.is_older = older_version(entry) is not None
            elif isinstance(entry, Release) and self.is_older:
                entry = replace(entry, force=True)  # as every release was then
            elif isinstance(entry, RepairResult | Claim):
                answered = self.repair_targets.get(entry.decision or NO_DECISION)
        decisions = self.apply(position, at, entry)
        unasked: tuple[str, ...] = ()
        if type(entry) is IncidentOrder:
            domain = self.incidents.get(entry.incident)
        if self.is_older and isinstance(entry, Retire | IncidentOrder):
            self._never_asked.update(self._cleared_by(entry))
        for decision in decisions:
            node = decision.get("node", "")
            if self.is_older and decision.get("rule") == ROUTINE_CHECK:
                self._never_asked.add(node)
            elif decision["action"] == "verify" and node in self._never_asked:
                unasked += (node,)
                decisions += self.apply(position, at, CheckResult(node=node, ok=True))
            elif decision.get("level") or decision["action"] == "release":
                self._never_asked.discard(node)
        return Step(position, at, entry, decisions, answered, domain, unasked)

    def _cleared_by(self, order: Retire | IncidentOrder) -> list[str]:
        """A node that is cordoned already gets no decision when it begins to wait for a check."""
        state = self.engine.state
        if isinstance(order, Retire):
            return [node.name] if (node := state.nodes.get(state.resolve_node(order.node))) and node.out_since else []
        return [node.name for node in state.nodes.values() if any(each.routine_check for each in node.targets.values())]
