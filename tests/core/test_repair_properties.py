"""What holds for nodes with checks, judged from the entries and decisions alone, on seeded synthetic logs."""

import os
from random import Random

import pytest

from tests.core.random_logs import GAPS, NODES, maybe
from tests.core.timeline import STANDINGS, Timeline

seeded = pytest.mark.parametrize("seed", range(int(os.environ.get("FAULTLEDGER_TEST_SEEDS", "40"))))
RACKS = {"r1": NODES[:3], "r2": NODES[3:]}
with_and_without_racks = pytest.mark.parametrize("racks", [{}, RACKS], ids=["flat", "racks"])
OUT = ("cordon", "isolate")
DAY = 86_400
LEVELS = ["SubHealthFault", "RestartBusiness", "FreeRestartNPU", "RestartNPU", "PreSeparateNPU", "SeparateNPU"]


def random_entry(random):
    node, device = random.choice(NODES), random.choice([None, "0", "1"])
    target, job = {"node": node, "device": device}, random.choice("jk")
    fault = {**target, "code": random.choice(["E1", "E2"])}
    choices = [
        (
            6,
            {
                **fault,
                "level": random.choice(LEVELS),
                "assertion": random.choice(["occur", "once"]),
                **maybe(random, 0.2, ttl=60),
            },
        ),
        (10, {**fault, "assertion": "recover"}),
        (2, {**target, "code": random.choice(["xid-79", "xid-31"]), "assertion": "once"}),
        (1, {"node": node, "code": "node-silent", "level": "PreSeparateNPU"}),
        (3, {"node": node, "code": "node-silent", "assertion": "recover"}),
        (1, {"type": "hold", **target, **maybe(random, 0.7, **{"for": 100})}),
        (3, {"type": "unhold", **target}),
        (2, {"type": "scheduler", "node": node, **maybe(random, 0.3, **{random.choice(["drained", "busy"]): True})}),
        (2, {"type": "release", "node": node}),
        (2, {"type": "job", "job": job, "nodes": [node], "reschedule": "observe"}),
        (3, {"type": "job_end", "job": job}),
        (2, {"type": "check", "node": node, "ok": True}),
    ]
    return random.choices([entry for _, entry in choices], [weight for weight, _ in choices])[0]


def rack_failure(random, racks):
    fault = random.choice([{"code": "xid-74", "assertion": "once"}, {"code": "E1", "level": "RestartNPU"}])
    return [{"node": node, **fault} for node in random.choice(list(racks.values()))]


def steps(seed, racks):
    """Each entry with its decisions, and timers' decisions with none. Executors answer most orders, well or badly."""
    random, at, answers = Random(seed), 0, []
    rule = {
        "name": "often",
        "codes": ["*"],
        "times": 3,
        "within": 600,
        "release_after": 300,
        **maybe(random, 0.5, per="node"),
    }
    policy = {
        "guard": random.choice([None, {"max_nodes": 2}]),
        "probation": random.choice([0, 30]),
        "frequency": [rule],
    }
    timeline = Timeline(**policy, checks={"suspect_after": random.choice([3, 10])}, device_blame={"jobs": 2})
    rack_of = {node: rack for rack, nodes in racks.items() for node in nodes}
    for node in NODES:
        timeline.add(0, "node", node=node, rack=rack_of.get(node), devices=["0", "1"], checks=True)
    for _ in range(250):
        at += random.choice(GAPS)
        entry = answers.pop(0) if answers and random.random() < 0.5 else random_entry(random)
        together = rack_failure(random, racks) if racks and random.random() < 0.03 else []
        heard = timeline.until(at)
        yield {}, heard
        for sent in [entry, *together]:
            decided = timeline.add(at, **sent)
            yield sent | {"at": at}, decided
            heard = heard + decided
        for asked in heard:
            if asked["action"] in ("repair", "verify") and random.random() < 0.9:
                kind, ok = asked["action"].replace("verify", "check"), random.random() < 0.75
                answers.append({"type": kind, "node": asked["node"], "decision": asked["seq"], "ok": ok})
            elif asked["action"] == "incident_opened" and random.random() < 0.7:
                action = random.choice(["close", "repair"])
                answers.append({"type": "incident", "incident": asked["incident"], "action": action})
    yield {}, timeline.until(at + 10 * DAY)


class Bars:
    def __init__(self):
        self.holds, self.drained = {}, set()

    def hear(self, entry, now):
        if entry.get("type") == "hold":
            self.holds[entry["node"], entry["device"]] = now + entry.get("for", 1000 * DAY)
        elif entry.get("type") == "unhold":
            self.holds.pop((entry["node"], entry["device"]), None)
        elif entry.get("type") == "scheduler":
            (self.drained.add if entry.get("drained") else self.drained.discard)(entry["node"])

    def on(self, node, device, now):
        held = {other for (name, other), until in self.holds.items() if name == node and until > now}
        return node in self.drained or bool(held if device is None else held & {None, device})


@seeded
@with_and_without_racks
def test_no_held_node_is_given_a_repair_or_a_check(seed, racks):
    bars = Bars()
    for entry, decisions in steps(seed, racks):
        bars.hear(entry, entry.get("at"))
        for decision in decisions:
            if decision["action"] in ("repair", "verify"):
                assert not bars.on(decision["node"], decision.get("device"), decision["at"]), decision


@seeded
@with_and_without_racks
def test_each_outage_ends_in_service_or_waits_on_a_hold_or_an_incident_or_calls_a_person_once(seed, racks):
    bars, out, called, overdue, incidents = Bars(), set(), set(), set(), {}
    for entry, decisions in steps(seed, racks):
        bars.hear(entry, entry.get("at"))
        for decision in decisions:
            node = decision.get("node")
            if decision["action"] in STANDINGS and decision["node_action"] in OUT:
                out.add(node)
            elif decision["action"] in STANDINGS:
                for nodes in (out, called, overdue):
                    nodes.discard(node)
            elif decision["action"] in ("escalate", "overdue"):
                assert decision["action"] == "escalate" or (node in out and node not in overdue)
                (overdue if decision["action"] == "overdue" else called).add(node)
            elif decision["action"] == "incident_opened":
                incidents[decision["incident"]] = racks[decision["domain"].removeprefix("rack=")]
            elif decision["action"] == "incident_closed":
                incidents[decision["incident"]] = []
    assert bool(incidents) == bool(racks)
    waiting = {node for nodes in incidents.values() for node in nodes}
    assert not [node for node in out - called - overdue - waiting if not bars.on(node, None, 999 * DAY)]
