"""A synthetic history of a busy Slurm cluster: mostly small, short jobs, a few hardware faults, and nodes that flap."""

import heapq
import itertools
import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from benchmarks.reports import DEVICES, Entry
from faultledger.core.engine import Engine
from faultledger.formats.parsing import parse_entry
from faultledger.model.decisions import DecisionJson, as_json
from faultledger.model.times import span

HOUR, DAY = 3600, 86_400
FLAPPING = ("gpu-0000", "gpu-0001", "gpu-0002")
STEADY = "gpu-0003"

_RACK, _LEAF = 16, 32  # nodes
_SHARE_BY_SIZE = {1: 80, 2: 10, 4: 6, 16: 3.5, 64: 0.5}
_HARDWARE_CODES = ("xid-79", "xid-48", "xid-119", "xid-95")
_HARDWARE_FAULT, _PROGRAM_FAULT = 1 / 600, 1 / 100  # of jobs
_ACCUSE_EVERY = 100  # jobs on three nodes or more


class Shape(NamedTuple):
    days: int
    nodes: int = 1250
    jobs_a_day: int = 3000


def write(path: Path, shape: Shape, *, features: bool = False) -> Path:
    """It ends an hour ago. With `features` it also has accusations, a scheduled sweep and campaigns."""
    with path.open("wb") as file:
        history = (_WithFeatures if features else _History)(shape)
        file.writelines(msgspec.json.encode(entry) + b"\n" for entry in history.entries())
    return path


class _History:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.dice = random.Random(1)
        self.end = time.time() - HOUR
        self.start = self.end - shape.days * DAY
        self.nodes = [f"gpu-{number:04}" for number in range(shape.nodes)]
        self.idle = self.nodes[len(FLAPPING) :]
        self._occupied: list[tuple[float, list[str]]] = []  # a heap, by the time at which they are idle again
        self._planned: list[tuple[float, int, Entry]] = []  # a heap
        self._order = itertools.count()

    def plan(self, at: float, **entry: Any) -> None:
        heapq.heappush(self._planned, (at, next(self._order), entry))

    def entries(self) -> Iterator[Entry]:
        self._list_nodes()
        self._flap()
        now = self.start + 60
        for number in itertools.count(1):
            now += self.dice.expovariate(self.shape.jobs_a_day / DAY)
            while self._planned and self._planned[0][0] < min(now, self.end):
                at, _, entry = heapq.heappop(self._planned)
                yield {**entry, "at": round(at, 3)}
            if now >= self.end:
                return
            while self._occupied and self._occupied[0][0] < now:
                self.idle += heapq.heappop(self._occupied)[1]
            [size] = self.dice.choices(list(_SHARE_BY_SIZE), list(_SHARE_BY_SIZE.values()))
            if size <= len(self.idle):
                nodes = [self.idle.pop(self.dice.randrange(len(self.idle))) for _ in range(size)]
                heapq.heappush(self._occupied, (self.run_job(f"slurm-{number}", nodes, now), nodes))

    def _list_nodes(self) -> None:
        for number, node in enumerate(self.nodes):
            devices = [{"id": d, "serial": f"S{number}-{d}", "aliases": [f"0000:{int(d) + 1}0:00.0"]} for d in DEVICES]
            place = {"rack": f"r{number // _RACK}", "domains": {"leaf": f"leaf{number // _LEAF}"}}
            self.plan(self.start, type="node", node=node, **place, checks=True, devices=devices)

    def _flap(self) -> None:
        slow, silent = {"device": "2", "code": "gpu-slowdown", "source": "agent"}, {"code": "node-silent"}
        for fault, level, every, offset, lasts in (
            (slow, "SubHealthFault", HOUR, 0, 300),
            (silent, "PreSeparateNPU", 6 * HOUR, 900, 120),
        ):
            for number, node in enumerate(FLAPPING):
                for elapsed in range(every + offset + 100 * number, self.shape.days * DAY, every):
                    self.plan(self.start + elapsed, node=node, level=level, **fault)
                    self.plan(self.start + elapsed + lasts, node=node, assertion="recover", **fault)

    def run_job(self, job: str, nodes: list[str], at: float) -> float:
        """Gives the time at which its nodes are idle again."""
        dice, user = self.dice, self.dice.randrange(300)
        end = at + 5 + min(dice.lognormvariate(7, 1.6), 2 * DAY)
        named = {"job": job, "attempt": 0, "source": "slurm"}
        owner = {"user": f"user{user}", "account": f"account{user % 20}", "name": f"train-{dice.randrange(9999)}"}
        self.plan(at, type="job", **named, nodes=[{"node": node} for node in nodes], **owner, **{"for": 3 * DAY})
        self.plan(end, type="job_end", **named)
        luck, node, device = dice.random(), dice.choice(nodes), dice.choice(DEVICES)
        if luck < _HARDWARE_FAULT + _PROGRAM_FAULT:
            code = dice.choice(_HARDWARE_CODES) if luck < _HARDWARE_FAULT else "xid-31"
            self.plan(end - 3, node=node, device=device, code=code, assertion="once", source="kernel")
            if luck < _HARDWARE_FAULT:
                self.repair(end, node, None if code == "xid-79" else device)
                return end + 1000
        return end + 1

    def repair(self, at: float, node: str, device: str | None) -> None:
        self.plan(at + 400, type="repair", node=node, ok=True, **({"device": device} if device else {}))
        self.plan(at + 900, type="check", node=node, ok=True)


class _WithFeatures(_History):
    """It folds the history as it makes it, to answer each task and to keep jobs off cordoned nodes."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self._out: set[str] = set()
        self._large_jobs = itertools.count()
        sweep = {"name": "sweep", "task": "burn-in", "every": min(7, shape.days / 3) * DAY}
        self.plan(self.start, type="policy", policy={"sweeps": [sweep]})
        for day in range(0, shape.days, 3):
            at, rack = self.start + day * DAY + HOUR, 1 + day % (shape.nodes // _RACK - 1)
            leaf = f"leaf=leaf{rack * _RACK // _LEAF}"
            self.plan(at, type="rollout", name=f"driver-{day}", task="driver", rack=f"r{rack}", reboot=True)
            self.plan(at + DAY / 2, type="test", name=f"fabric-{day}", task="fabric", domain=leaf, pairs=True)

    def entries(self) -> Iterator[Entry]:
        engine = Engine(keep_state=False, keep_audit=False)
        engine.start_policy({})
        for position, entry in enumerate(super().entries(), 1):
            yield entry
            engine.apply(position, span(entry["at"]), parse_entry(entry))
            for issued in engine.drain().decisions:
                self._answer(entry["at"], as_json(issued.decision))

    def _answer(self, at: float, decision: DecisionJson) -> None:
        answer = {"ok": True, "decision": decision["seq"]}
        match decision:
            case {"action": "run_task", "nodes": nodes}:
                for node in nodes:
                    self.plan(at + 600, type="result", node=node, **answer, values={"tflops": 600})
            case {"action": "verify", "node": node}:
                self.plan(at + 300, type="check", node=node, **answer)
            case {"action": "repair", "node": node}:
                self.plan(at + 400, type="repair", node=node, device=decision.get("device"), **answer)
            case {"node_action": "cordon" | "isolate", "node": node}:
                self._out.add(node)
            case {"node_action": _, "node": node}:
                self._out.discard(node)

    def repair(self, at: float, node: str, device: str | None) -> None:
        """`_answer` does."""

    def run_job(self, job: str, nodes: list[str], at: float) -> float:
        if not (nodes := [node for node in nodes if node not in self._out]):
            return at
        if len(nodes) < 3 or next(self._large_jobs) % _ACCUSE_EVERY:
            return super().run_job(job, nodes, at)
        # A node hangs the job twice, a standby node takes its place, and the job then runs well.
        *others, culprit, spare = nodes
        placed = {"type": "job", "job": job, "runner": True, "user": f"user{self.dice.randrange(300)}"}
        self.plan(at, **placed, nodes=[*others, culprit], standby=[spare])
        for elapsed, last in ((100, culprit), (200, spare)):
            self.plan(at + elapsed, type="agent", job=job, message="fault", symptom="hang", culprit=culprit)
            self.plan(at + elapsed + 5, **placed, nodes=[*others, last])
        self.plan(at + HOUR, type="job_end", job=job)
        return at + HOUR + 1
