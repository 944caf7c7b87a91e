"""With no policy, nothing returns on hope and nothing waits unseen. Judged from the log and the audit alone."""

import math
import os
from collections import Counter, defaultdict
from functools import cache
from itertools import groupby
from random import Random

import pytest

from faultledger.model.times import span
from tests.core.random_logs import maybe
from tests.core.timeline import STANDINGS, START, Timeline

SEEDS = range(int(os.environ.get("FAULTLEDGER_TEST_SEEDS", "12")))
HOUR, DAY = 3600, 86_400
CHECKED = [f"n{number:02}" for number in range(22)]
NODES = [*CHECKED, "plain0", "plain1"]
GAPS = [0] * 6 + [1, 5, 30, 60, 300, 1000, HOUR, 3 * HOUR]
LEVELS = ["SubHealthFault", "RestartBusiness", "FreeRestartNPU", "RestartNPU", "PreSeparateNPU", "SeparateNPU"]
OUT = ("cordon", "isolate")


def random_entries(random, at):
    node, job = random.choice(NODES), random.choice("jk")
    target = {"node": node, "device": random.choice([None, "0", "1"])}
    fault, silence = {"node": node, "device": "0", "code": "E1"}, {"node": node, "code": "node-silent"}
    event = {"code": random.choice(["xid-79", "xid-31", "xid-64", "xid-119"]), "assertion": "once"}
    word = maybe(random, 0.5, **{random.choice(["down", "down", "drained", "busy", "off", "rebooting"]): True})
    some = NODES[(first := 4 * random.randrange(6)) : first + random.choice([4, 4, 24])]
    choices = [
        (4, [fault | {"level": random.choice(LEVELS), **maybe(random, 0.3, ttl=random.choice([60, 3 * DAY]))}]),
        (10, [fault | {"assertion": "recover"}]),
        (2, [target | event | maybe(random, 0.2, time=at - 2 * DAY)]),
        (1, [silence]),
        (4, [silence | {"assertion": "recover"}]),
        (1, [{"type": "hold", **target, "for": random.choice([100, DAY])}]),
        (1, [{"type": "window", "nodes": some[:4], "for": 500}]),
        (6, [{"type": "scheduler", "node": node, **word}]),
        (6, [{"type": "release", "node": node, "force": random.random() < 0.3}]),
        (0.5, [{"type": "retire", "node": node, "device": "1"}]),
        (2, [{"type": "job", "job": job, "nodes": [node], "reschedule": "observe"}]),
        (3, [{"type": "job_end", "job": job}]),
        (2, [{"type": "repair", "node": node, "ok": True}]),
        (1, [{"type": "repair", "node": each, "ok": True} for each in some]),
        (0.2, [{"node": each, "code": "xid-74", "assertion": "once"} for each in some]),
        (1, [{"type": "check", "node": node, "ok": True}]),
        (0.3, [{"type": "component", "kind": "apply", "gone": job == "j"}]),
        (0.1, [{"type": "resume_checks"}]),
    ]
    return random.choices([entries for _, entries in choices], [weight for weight, _ in choices])[0]


def answers_to(random, decision, pass_rate):
    action, about = decision["action"], {"node": decision.get("node"), "decision": decision["seq"]}
    if action in OUT:
        yield {"type": "applied", **about, "ok": True}
    elif action == "verify":
        yield {"type": "check", **about, "ok": random.random() < pass_rate or random.choice([False, False, None])}
    elif action == "repair":
        yield {"type": "claim", **about, "by": "agent"}
        yield {"type": "repair", **about, "ok": random.random() < 0.8}
    elif action == "incident_opened":
        yield {"type": "incident", "incident": decision["incident"], "action": random.choice(["close", "repair"])}


def by_instant(decisions):
    return [({"at": at}, list(group)) for at, group in groupby(decisions, key=lambda decision: decision["at"])]


@cache
def history(seed):
    """Each entry, or none, with its decisions; and the faults. Executors answer most orders, well or badly."""
    random, at, answers, steps, timeline = Random(seed), 0, [], [], Timeline()
    for number, node in enumerate(NODES):
        timeline.add(0, "node", node=node, rack=f"r{number // 4}", devices=["0", "1"], checks=node in CHECKED)
    for turn in range(500):
        is_answer = answers and random.random() < 0.75
        at += 1 if is_answer else random.choice(GAPS)
        decisions = timeline.until(at)
        steps += by_instant(decisions)
        for entry in [answers.pop(0)] if is_answer else random_entries(random, at):
            steps.append((entry | {"at": at}, timeline.add(at, **entry)))
            decisions = decisions + steps[-1][1]
        pass_rate = 0.1 if seed % 2 and turn < 250 else 0.9
        answers += [each for d in decisions for each in answers_to(random, d, pass_rate) if random.random() < 0.95]
    steps += by_instant(timeline.until(at + 30 * DAY))
    return [*steps, ({"at": at + 30 * DAY}, [])], list(timeline.faults.values())


def returns(seed):
    """What let each node with checks back, or None if nothing did."""
    out_for, asked, is_suspect = defaultdict(set), set(), False
    for entry, decisions in history(seed)[0]:
        told = [d["action"] for d in decisions if d["action"].startswith("checks_")]
        is_suspect = is_suspect or "checks_suspected" in told
        for decision in (each for each in decisions if each.get("node") in CHECKED):
            node, kind = decision["node"], entry.get("type") if entry.get("node") == decision["node"] else None
            if decision["action"] == "verify":
                asked.add(node)
            elif decision["action"] in OUT:
                out_for[node] |= {*decision["codes"]} or {decision["rule"]}
            elif decision["action"] in STANDINGS and decision["node_action"] not in OUT and node in out_for:
                causes = out_for.pop(node) - {"node-silent"}
                ways = {
                    "pass": kind == "check" and entry["ok"] and node in asked,
                    "force": kind == "release" and entry["force"],
                    "exchange": decision["rule"] == "guard" and "gives its place" in decision["reason"],
                    "silence alone": not causes,
                    "suspect test": is_suspect and causes <= {"routine_check", "checks"},
                }
                yield next((way for way, holds in ways.items() if holds), None), decision
                asked.discard(node)
        is_suspect = is_suspect and "checks_trusted" not in told


@pytest.mark.parametrize("seed", SEEDS)
def test_no_node_with_checks_returns_without_a_pass_but_in_the_stated_ways(seed):
    assert [decision for way, decision in returns(seed) if way is None] == []


def test_the_logs_have_each_way_back():
    assert Counter(way for seed in SEEDS for way, _ in returns(seed)).keys() >= {
        "pass",
        "force",
        "silence alone",
        "suspect test",
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_no_node_stays_out_or_down_for_two_days_with_nobody_told(seed):
    targets, said, told, unseen_since = defaultdict(dict), defaultdict(dict), set(), {}
    held_until, incidents = defaultdict(int), {}
    steps, faults = history(seed)
    faults = [each for each in faults if each.visible_at and each.level not in LEVELS[:2]]
    for entry, decisions in steps:
        now, micros = entry["at"], START + span(entry["at"])
        faulty = {each.node for each in faults if each.visible_at <= micros < (each.closed_at or math.inf)}
        assert {
            node: since for node, since in unseen_since.items() if now - max(since, held_until[node]) > 2 * DAY
        } == {}
        if entry.get("type") == "scheduler":
            said[entry["node"]] = entry
        for node in entry.get("nodes", [entry.get("node")]) if entry.get("type") in ("hold", "window") else ():
            held_until[node] = max(held_until[node], now + entry["for"])
        for decision in decisions:
            if decision["action"] in STANDINGS:
                targets[decision["node"]][decision["device"]] = decision
            elif decision["action"] in ("escalate", "overdue"):
                told.add(decision["node"])
            elif decision["action"].startswith("incident_"):
                incidents[decision["incident"]] = decision["domain"] if decision["action"] == "incident_opened" else ""
        for number, node in enumerate(NODES):
            out = [decision for decision in targets[node].values() if decision["action"] in OUT]
            has_fault, down = node in faulty and out, said[node].get("down")
            is_excused = (
                node in told
                or {"cluster", f"rack=r{number // 4}"} & {*incidents.values()}
                or (said[node].get("drained") and not has_fault)
                or (said[node].get("off") and not (has_fault and any(decision["codes"] for decision in out)))
                or (not down and all(decision["rule"] == "routine_check" for decision in out))
            )
            if not (out or down):
                told.discard(node)
            if (out or down) and not is_excused:
                unseen_since.setdefault(node, now)
            else:
                unseen_since.pop(node, None)
