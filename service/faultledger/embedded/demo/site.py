"""Plays everyone around the service: failing hardware, node agents, job agents, a scheduler and an operator.

It does no I/O and reads no clock, so a test can play hours of it in a moment.
"""

import heapq
import itertools
from collections.abc import Callable, Mapping
from functools import partial
from random import Random
from typing import Any

from faultledger.embedded.demo import runner_findings
from faultledger.embedded.demo.fleet import (
    DEVICES,
    FAULT_KINDS,
    HANGING_JOB,
    JOBS,
    NODES,
    ROLLOUT_NODES,
    SLOW_JOB,
    FaultKind,
    inventory,
    nodes_behind,
)

Entry = dict[str, Any]
Decision = Mapping[str, Any]

_SECONDS_BETWEEN_FAULTS = 9
_SECONDS_BETWEEN_MAINTENANCE = 420
_LEAF, _LEAF_DOWN_SECONDS = 26, 600
_HANGS = ((60, "fault"), (120, "notice"), (180, "fault"))  # after the notice of the opening
_FLAKY = ("gpu-120", "5")


class Site:
    def __init__(self, random: Random) -> None:
        self._random = random
        self._now = 0.0
        self._agenda: list[tuple[float, int, Callable[[], Entry | None]]] = []
        self._order = itertools.count()
        self._placements = {name: list(job.nodes) for name, job in JOBS.items()}
        self._standings: dict[str, str] = {}
        self._restarts_in_place = False
        self._driver = random.randrange(100)  # so a new start's rollout has another name than the last's

    def opening(self) -> list[Entry]:
        """A cluster in mid-shift, so that there is something to see at once."""
        entries = [*inventory(), *map(self._placement, JOBS)]
        for node, code in (
            ("gpu-009", "gpu-hot"),
            ("gpu-044", "fan-slow"),
            ("gpu-061", "ib-link-flap"),
            ("gpu-078", "psu-failed"),
            ("gpu-085", "row-remap-pending"),
            ("gpu-099", "gpu-hot"),
            ("gpu-017", "xid-79"),
        ):
            entries.append(self._fault(FAULT_KINDS[code], node))
        flaky = {"node": _FLAKY[0], "device": _FLAKY[1], "code": "xid-74", "message": FAULT_KINDS["xid-74"].message}
        entries += [{**flaky, "assertion": assertion} for assertion in ("occur", "recover") * 3]
        entries += [self._maintenance(), *self._leaf_failure(), self._rollout()]
        entries += [self._hang("notice"), runner_findings.slow_node(SLOW_JOB, self._placements[SLOW_JOB], self._random)]
        for seconds, message in _HANGS:
            self._later(seconds, partial(self._hang, message))
        self._later(2, self._next_fault)
        return entries

    def due(self, now: float) -> list[Entry]:
        """What happens up to `now`, in seconds since the opening."""
        self._now = now
        entries = []
        while self._agenda and self._agenda[0][0] <= now:
            if entry := heapq.heappop(self._agenda)[2]():
                entries.append(entry)
        return entries

    def receive(self, decision: Decision) -> None:
        action = decision["action"]
        if action in ("release", "degrade", "cordon", "isolate"):
            self._standings[decision["node"]] = decision["node_action"]
        elif action == "repair":
            self._repair(decision)
        elif action == "verify":
            answer = {"type": "check", "node": decision["node"], "decision": decision["seq"]}
            self._later(self._about(20), lambda: {**answer, "ok": self._random.random() < 0.95})
        elif action in ("escalate", "overdue"):
            self._later(self._about(60), lambda: self._vacate(decision["node"]))
            self._later(self._about(240), lambda: self._visit(decision["node"]))
        elif action == "run_task":
            result = {"type": "result", "node": decision["nodes"][0], "decision": decision["seq"], "ok": True}
            self._later(self._about(40), lambda: result)
        elif action == "campaign_halted":
            order = {"type": "resume_campaign", "name": decision["campaign"], "reason": "that node has its own fault"}
            self._later(self._about(120), lambda: order)
        elif action == "campaign_finished":
            self._later(_SECONDS_BETWEEN_MAINTENANCE, self._rollout)
        elif decision.get("job") not in JOBS:
            return
        elif action == "stop_train":
            self._answer(decision, 2, message="stopped")
        elif action == "global_fault":
            self._answer(decision, 1, message="offer", strategies=["retry", "recover", "dump"])
        elif action == "save_and_exit":
            self._answer(decision, 12, message="result", strategy="dump", ok=True)
        elif action == "change_strategy" and decision["strategy"] != "exit":
            self._answer(decision, 14, message="result", strategy=decision["strategy"], ok=self._random.random() < 0.9)
        elif action in ("reschedule", "job_failed"):
            self._later(self._about(6), lambda: self._move(decision))

    def _later(self, seconds: float, make: Callable[[], Entry | None]) -> None:
        heapq.heappush(self._agenda, (self._now + seconds, next(self._order), make))

    def _about(self, seconds: float) -> float:
        return seconds * self._random.uniform(0.7, 1.3)

    def _next_fault(self) -> Entry:
        self._later(self._about(_SECONDS_BETWEEN_FAULTS), self._next_fault)
        kinds = list(FAULT_KINDS.values())
        [kind] = self._random.choices(kinds, [kind.weight for kind in kinds])
        return self._fault(kind, self._random.choice(NODES))

    def _fault(self, kind: FaultKind, node: str) -> Entry:
        device = None if kind.whole_node else self._random.choice(DEVICES)
        fault = {"node": node, "device": device, "code": kind.code}
        if kind.lasts:
            self._later(self._random.uniform(*kind.lasts), lambda: {**fault, "assertion": "recover"})
        return {**fault, "assertion": "occur" if kind.lasts else "once", "message": kind.message}

    def _leaf_failure(self) -> list[Entry]:
        faults = [{"node": node, "code": "ib-port-down", "message": "mlx5_0 is down"} for node in nodes_behind(_LEAF)]
        for fault in faults:
            self._later(_LEAF_DOWN_SECONDS, partial(dict, fault, assertion="recover"))
        return faults

    def _maintenance(self) -> Entry:
        self._later(_SECONDS_BETWEEN_MAINTENANCE, self._maintenance)
        node = self._random.choice(self._idle_nodes() or NODES)
        return {"type": "hold", "node": node, "name": "firmware", "for": "6m", "reason": "BMC firmware update"}

    def _rollout(self) -> Entry:
        self._driver += 1
        order = {"name": f"driver-575.{self._driver}", "task": "upgrade-driver", "reason": "a new driver"}
        return {"type": "rollout", "nodes": ROLLOUT_NODES, **order}

    def _hang(self, message: str) -> Entry:
        """After its first hang the job starts again on the same nodes, as under `run`. The second accuses one."""
        self._restarts_in_place = message == "fault" and self._now < _HANGS[1][0]
        return runner_findings.hang(HANGING_JOB, self._placements[HANGING_JOB], message, self._random)

    def _repair(self, decision: Decision) -> None:
        target = {"node": decision["node"], "device": decision.get("device")}
        ok = self._random.random() < 0.9
        seconds = self._about(70 if decision["method"] == "reboot" else 25)
        self._later(seconds, lambda: {"type": "repair", **target, "ok": ok, "decision": decision["seq"]})

    def _vacate(self, node: str) -> Entry | None:
        """These jobs never end, and the node's check waits for them to leave."""
        job = next((name for name, nodes in self._placements.items() if node in nodes), None)
        return self._move({"job": job, "nodes": [node]}) if job else None

    def _visit(self, node: str) -> Entry:
        return {"type": "release", "node": node, "reason": "card replaced"}

    def _answer(self, decision: Decision, seconds: float, **answer: Any) -> None:
        entry = {"type": "agent", "job": decision["job"], "recovery": decision["recovery"], **answer}
        self._later(self._about(seconds), lambda: entry)

    def _idle_nodes(self) -> list[str]:
        busy = {node for nodes in (*self._placements.values(), ROLLOUT_NODES) for node in nodes}
        return [node for node in NODES if node not in busy and self._standings.get(node, "release") == "release"]

    def _move(self, decision: Decision) -> Entry:
        """Replaces the job's faulty nodes, with the service's spares where it named some."""
        nodes = self._placements[decision["job"]]
        if decision["job"] == HANGING_JOB and self._restarts_in_place:
            self._restarts_in_place = False
            decision = {**decision, "nodes": []}
        spares = dict(zip(decision["nodes"], decision.get("spares") or (), strict=False))
        for index, node in enumerate(nodes):
            if (node in decision["nodes"] or self._standings.get(node) == "isolate") and (idle := self._idle_nodes()):
                nodes[index] = spares[node] if spares.get(node) in idle else self._random.choice(idle)
        return self._placement(decision["job"])

    def _placement(self, job: str) -> Entry:
        nodes = [{"node": node, "devices": DEVICES} for node in self._placements[job]]
        return {"type": "job", "job": job, "nodes": nodes, "user": JOBS[job].user, **JOBS[job].settings}
