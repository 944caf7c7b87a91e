"""Synthetic entries: faults that set timers, failed racks, inventory, jobs, orders and policies, and answers."""

from random import Random
from typing import Any

Entry = dict[str, Any]

NODES = 240
RACK = 8
JOBS = 12
_REPEATS = 0.7  # the share of events that repeat a harmless fault, as most reports of a real storm do
_CODES = ("xid-54", "xid-48", "xid-79", "xid-13", "80E01801", "80C98009", "81078603", "8C1F860B", "unheard-of")


def policy(*, shadow: bool = False) -> Entry:
    """Windows of seconds, so that timers fall due during the failures."""
    return {
        "self_heal": 6,
        "software_window": 2,
        "probation": 1,
        "repair_timeout": 8,
        "ladder": {"repairs": 3, "within": 20},
        "checks": {"timeout": 6, "close_within": 6, "overdue_after": 20, "drain_within": 30},
        "incidents": {"within": 3, "gather": 1, "join_within": 3},
        "shadow": shadow,
        "guard": {"max_share": 0.5},
        "duration": [{"codes": ["81078603"], "after": 2, "clear_after": 3, "level": "PreSeparateNPU"}],
        "frequency": [{"name": "repeat-offender", "codes": ["*"], "times": 3, "within": 30, "release_after": 5}],
    }


def inventory() -> list[Entry]:
    devices = [{"id": "0"}, {"id": "1"}]
    return [
        {"type": "node", "node": f"node-{n}", "devices": devices, "rack": f"rack-{n // RACK}", "checks": n % 2 == 0}
        for n in range(NODES)
    ]


def rack_failure(random: Random) -> list[Entry]:
    first = random.randrange(0, NODES, RACK)
    nodes = random.sample(range(first, first + RACK), random.randint(3, RACK))
    return [{"type": "report", "node": f"node-{n}", "code": "xid-74", "assertion": "once"} for n in nodes]


def report(random: Random) -> Entry:
    # Each node has few codes, so that repeats and recoveries meet open faults.
    number = random.randrange(NODES)
    entry: Entry = {"type": "report", "node": f"node-{number}", "device": random.choice("01")}
    entry["code"] = _CODES[(number + random.randrange(2)) % len(_CODES)]
    if (assertion := random.choices(("occur", "recover", "once"), (3, 6, 1))[0]) != "occur":
        entry["assertion"] = assertion
    if assertion != "recover" and random.random() < 0.5:
        entry["ttl"] = random.randint(1, 8)
    return entry


def job(random: Random, name: str) -> Entry:
    nodes = [{"node": f"node-{n}", "devices": ["0", "1"]} for n in random.sample(range(NODES), 2)]
    strategies = ["retry", "recover", "dump"][random.randrange(3) :]
    return {"type": "job", "job": name, "nodes": nodes, "strategies": strategies, "reschedule": "pod"}


def order(random: Random) -> Entry:
    node = f"node-{random.randrange(NODES)}"
    fields = random.choice(
        [
            {"type": "hold", "node": node, "for": random.randint(2, 10), "action": "isolate"},
            {"type": "unhold", "node": node},
            {"type": "silence", "node": node, "for": random.randint(2, 10)},
            {"type": "release", "node": node},
            {"type": "release", "node": node, "device": "0"},
        ]
    )
    return {**fields, "reason": "synthetic"}


def any_event(random: Random, *, shadows: bool) -> list[Entry]:
    if random.random() < _REPEATS:
        return [{"type": "report", "node": f"node-{random.randrange(NODES)}", "code": "hot", "level": "NotHandleFault"}]
    return rack_failure(random) if random.random() < 0.001 else [_any_entry(random, shadows=shadows)]


def _any_entry(random: Random, *, shadows: bool) -> Entry:
    draw, name = random.random(), f"job-{random.randrange(JOBS)}"
    if draw < 0.06:
        return order(random)
    if draw < 0.07:
        return job(random, name)
    if draw < 0.072:
        return {"type": "job_end", "job": name}
    if draw < 0.078 and shadows:
        return {"type": "policy", "policy": policy(shadow=random.random() < 0.5), "reason": "synthetic"}
    return report(random)


def answers(random: Random, decision: dict[str, Any]) -> list[Entry]:
    """What agents, schedulers and operators send back. Some repairs and checks get no answer, and time out."""
    agent = {"type": "agent", "job": decision.get("job"), "recovery": decision.get("recovery")}
    cited = {"node": decision.get("node"), "decision": decision["seq"]}
    match decision["action"]:
        case "repair" if random.random() < 0.9:
            return [{"type": "claim", **cited, "by": "agent"}, {"type": "repair", **cited, "ok": random.random() < 0.9}]
        case "verify" if random.random() < 0.95:
            return [{"type": "check", **cited, "ok": random.random() < 0.9}]
        case "escalate" if random.random() < 0.7:
            return [{"type": "release", "node": decision["node"], "reason": "synthetic"}]
        case "incident_opened":
            action = random.choice(("repair", "close"))
            return [{"type": "incident", "incident": decision["incident"], "action": action, "reason": "synthetic"}]
        case "stop_train":
            return [{**agent, "message": "stopped"}]
        case "global_fault":
            return [{**agent, "message": "offer", "strategies": ["retry", "recover", "dump"]}]
        case "change_strategy" | "save_and_exit":
            strategy = decision.get("strategy", "dump")
            return [{**agent, "message": "result", "strategy": strategy, "ok": random.random() < 0.7}]
        case "reschedule":
            return [job(random, decision["job"])]
    return []
