"""The cost and the gain of one policy, summed from its decisions as they come."""

from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import chain, pairwise

from faultledger.model.decisions import DecisionJson, StandingDecision, as_json
from faultledger.model.names import device_key, name_key
from faultledger.model.output import FaultRecord, Issued, Output
from faultledger.model.times import SECOND
from faultledger.model.view_types import NodeSummary
from faultledger.offline.backtest.results import Figures

HOUR = 3600 * SECOND
SLICES = 120
WHOLE_NODE = device_key(None)
OUT = ("cordon", "isolate")
DOWN_OR_UP = ("node_down", "node_up")
INTERRUPTING = ("fault", "sub_health")


class Curve:
    """A count that changes in steps, and the area under it. Each step takes 12 bytes."""

    def __init__(self, start: int) -> None:
        self._times, self._values = array("q", [start]), array("i", [0])
        self.peak = 0

    def add(self, at: int, change: int) -> None:
        if change:
            self._times.append(at)
            self._values.append(self._values[-1] + change)
            self.peak = max(self.peak, self._values[-1])

    def area(self, since: int, until: int) -> int:
        first, last = bisect_right(self._times, since), bisect_right(self._times, until)
        spans = pairwise(chain([since], self._times[first:last], [until]))
        return sum(
            value * (right - left) for value, (left, right) in zip(self._values[first - 1 : last], spans, strict=True)
        )

    def hours(self, end: int) -> float:
        return self.area(self._times[0], end) / HOUR

    def means(self, end: int) -> list[float]:
        start = self._times[0]
        edges = sorted({start + (end - start) * step // SLICES for step in range(SLICES + 1)})
        return [round(self.area(left, right) / (right - left), 3) for left, right in pairwise(edges)]


class Tally:
    """Shadow decisions count like live ones: they are what that policy called for."""

    def __init__(self, start: int, devices_of: Callable[[str], int]) -> None:
        self.earlier_seq = 0  # the decisions up to here are counted, or were made before this history starts
        self._devices_of = devices_of
        self._standings: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self.down: set[str] = set()  # the nodes that the scheduler has down
        self._devices_out: Counter[str] = Counter()
        self._nodes = Curve(start)
        self._devices = Curve(start)
        self._actions: Counter[str] = Counter()
        self._interruptions = 0
        self._faults = 0
        self._faults_while_out = 0

    def take(self, position: int | None, output: Output) -> list[DecisionJson]:
        """Counts what one entry led to, and returns its decisions but for those that restate a standing."""
        # A fault meets the hardware as the timers left it, before the decisions that the fault itself causes.
        news = [as_json(issued.decision) for issued in output.decisions if issued.by_timer and self._decide(issued)]
        for fault in output.faults:
            if fault.position == position:
                self._strike(fault)
        news += [
            as_json(issued.decision) for issued in output.decisions if not issued.by_timer and self._decide(issued)
        ]
        for recovery in output.recoveries:
            if recovery.kind in INTERRUPTING and recovery.steps and recovery.steps[0].seq > self.earlier_seq:
                self._interruptions += 1
        if output.decisions:
            self.earlier_seq = output.decisions[-1].seq
        return news

    def align(self, at: int, nodes: list[NodeSummary]) -> None:
        actual = {(name_key(n.node), device_key(target.device)): target.action for n in nodes for target in n.targets}
        known = {(node, device): "release" for node, standings in self._standings.items() for device in standings}
        for (node, device), action in (known | actual).items():
            self._stand(at, node, device, action)

    def _stand(self, at: int, node: str, device: str | None, action: str) -> bool:
        """Sets a target's standing, and says whether that changed it."""
        key, target = name_key(node), device_key(device)
        standings = self._standings[key]
        if standings.get(target, "release") == action:
            return False
        standings[target] = action
        self._count_out(at, key)
        return True

    def set_down(self, at: int, key: str, is_down: bool) -> None:
        if is_down != (key in self.down):
            self.down ^= {key}
            self._count_out(at, key)

    def _count_out(self, at: int, key: str) -> None:
        out = {each for each, standing in self._standings[key].items() if standing in OUT}
        before, is_whole = self._devices_out[key], WHOLE_NODE in out or key in self.down
        now = max(self._devices_of(key), len(out - {WHOLE_NODE}), 1) if is_whole else len(out)
        self._devices_out[key] = now
        self._devices.add(at, now - before)
        self._nodes.add(at, bool(now) - bool(before))

    def figures(self, end: int) -> Figures:
        return Figures(
            decisions=self._actions.total(),
            actions=dict(sorted(self._actions.items())),
            node_hours=self._nodes.hours(end),
            device_hours=self._devices.hours(end),
            peak_nodes=self._nodes.peak,
            jobs_interrupted=self._interruptions,
            faults=self._faults,
            faults_while_out=self._faults_while_out,
            incidents=self._actions["incident_opened"],
            people_called=sum(self._actions[action] for action in ("escalate", "overdue", "campaign_halted")),
            nodes_out=self._nodes.means(end),
        )

    def _decide(self, issued: Issued) -> bool:
        decision = issued.decision
        if decision.action in DOWN_OR_UP:  # they ask for nothing, and shadow mode has none: `set_down` tells
            return False
        if isinstance(decision, StandingDecision) and not self._stand(
            issued.at, decision.node, decision.device, decision.action
        ):
            return False
        self._actions[decision.action] += 1
        return True

    def _strike(self, fault: FaultRecord) -> None:
        if not fault.hardware or fault.level == "NotHandleFault":
            return
        standings = self._standings.get(fault.node_key, {})
        self._faults += 1
        self._faults_while_out += standings.get(WHOLE_NODE) in OUT or standings.get(device_key(fault.device)) in OUT
