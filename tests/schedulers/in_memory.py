"""A scheduler in memory, and the real engine behind the real client, with no process, socket or waiting."""

from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from faultledger.client import Client, ServiceError, Unreachable
from faultledger.core import views
from faultledger.core.engine import Engine, opening_entries
from faultledger.formats.parsing import parse_entry
from faultledger.model.decisions import as_json
from faultledger.model.times import SECOND
from faultledger.schedulers.scheduler import RACED, ChangeFailure, SchedulerError, SchedulerNode

START = 1_800_000_000


class FakeTime:
    """Takes the place of the `time` module."""

    def __init__(self):
        self.now = float(START)

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


class MemoryService(Client):
    def __init__(self, time, policy):
        self.cluster, self.time, self.engine = "default", time, Engine()
        self.log, self.logged, self.decided, self.folded = opening_entries("default", policy), [], [], 0
        self.is_down, self.has_worker, self.token_role, self.past = False, True, "scheduler", {}
        self.fold()

    def post(self, *entries):
        for entry in entries:
            if not any(each.get("id") == entry.get("id", ()) for each in self.logged):
                self.log.append(parse_entry(entry))
                self.logged.append(entry)
        self.fold()

    def fold(self):
        while self.has_worker and self.folded < len(self.log):
            self.folded += 1
            self.engine.apply(self.folded, int(self.time.now * SECOND), self.log[self.folded - 1])
            self.decided += [as_json(issued.decision) for issued in self.engine.drain().decisions]

    def request(self, method, path, *, params=None, json=None, **_):
        if self.is_down:
            raise Unreachable("cannot reach the service")
        return msgspec.to_builtins(self._answer(path.strip("/").split("/"), params, json))

    def _answer(self, path, params, body):
        nodes, seq = (
            [views.node(self.engine.state, each.node) for each in views.nodes(self.engine.state)],
            self.engine.seq,
        )
        match path:
            case ["v1", "whoami"]:
                return {"role": self.token_role}
            case ["entries"]:
                self.post(*msgspec.to_builtins(body))
                return {"position": len(self.log)}
            case ["decisions"]:
                if not (items := [each for each in self.decided if each["seq"] > params["after"]]):
                    self.time.sleep(params["wait"] or 0)
                return {"items": items, "next": seq}
            case ["status"]:
                figures = {"position": len(self.log), "folded": self.folded, "decided": seq, "published": seq}
                idle = dict.fromkeys(("lag_seconds", "workers", "clock_skew_seconds"), 0)
                flags = {"imported": False, "stalled": False, "problem": None, "problems": [], "fleet": None}
                return {"cluster": self.cluster, **figures, **idle, **flags}
            case ["nodes"]:
                return {"items": nodes, "seq": seq}
            case ["repairs"]:
                return {"items": [repair for node in nodes for repair in node.repairs], "seq": seq}
            case ["power-cycles"]:
                return {"items": [node.power_cycle for node in nodes if node.power_cycle], "seq": seq}
            case ["inventory"]:
                listed = (msgspec.to_builtins(node) | {"described": False} for node in nodes if node.in_inventory)
                return {"items": list(listed), "seq": seq}
            case ["nodes", name, "orders"]:
                idle = {"repairs": [], "check": None, "jobs": [], "interval": 1, "registered": False}
                return {"node": name, **idle, "now": datetime.fromtimestamp(self.time.now, UTC)}
            case ["nodes", name, "explain"] if name in self.past:
                return self.past[name]
            case ["nodes", name] if node := views.node(self.engine.state, name):
                return node
        raise ServiceError("not found", 404, {})


class MemoryScheduler:
    name, taken_out, put_back, hides_nodes = "Memory", "drained", "undrained", False

    def __init__(self, time, names):
        self.time, self.nodes = time, {name: SchedulerNode(name=name) for name in names}
        self.busy, self.refuses, self.is_down, self.writes = {}, set(), False, []
        self.before_write = lambda: None

    def set(self, name, **fields):
        self.nodes[name] = replace(self.nodes[name], **fields)

    def out(self):
        return {name: node.ours for name, node in self.nodes.items() if node.ours is not None}

    def label(self, action, reason):
        return f"{action}, {reason}"

    def read(self, names=None):
        if self.is_down:
            raise SchedulerError("cannot read the scheduler")
        return {name: node for name, node in self.nodes.items() if names is None or name in names}

    def write(self, changes):
        failures = {}
        for change in changes:
            self.before_write()
            name, now = change.node.name, self.nodes[change.node.name]
            if name in self.refuses:
                failures[name] = ChangeFailure("not allowed")
            elif now.theirs != change.node.theirs:
                failures[name] = RACED
            else:
                self.writes.append(change)
                self.set(name, ours=change.label, down=now.down and not change.revive, stale=False, relabelled_at=None)
        return failures

    def work(self, names):
        return {name: self.busy[name] for name in names if name in self.busy}

    def now(self):
        return self.time.now
