"""Synthetic entries: faults that set timers, inventory, jobs, orders and policies, and answers to decisions."""

from random import Random
from typing import Any

Entry = dict[str, Any]

NODES = 48
JOBS = 4
_CODES = ("xid-54", "xid-48", "xid-79", "xid-13", "80E01801", "80C98009", "81078603", "8C1F860B", "unheard-of")


def policy(*, shadow: bool = False) -> Entry:
    """Windows of seconds, so that timers fall due during the failures."""
    return {
        "self_heal": 6,
        "software_window": 2,
        "probation": 1,
        "repair_timeout": 8,
        "shadow": shadow,
        "guard": {"max_share": 0.5},
        "duration": [{"codes": ["81078603"], "after": 2, "clear_after": 3, "level": "PreSeparateNPU"}],
        "frequency": [{"name": "repeat-offender", "codes": ["*"], "times": 3, "within": 30, "release_after": 5}],
    }


def inventory() -> list[Entry]:
    devices = [{"id": "0"}, {"id": "1"}]
    return [{"type": "node", "node": f"node-{n}", "devices": devices, "rack": f"rack-{n // 8}"} for n in range(NODES)]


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


def any_entry(random: Random, *, shadows: bool) -> Entry:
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


def answer(random: Random, decision: dict[str, Any]) -> Entry | None:
    """What an agent or a scheduler sends back. Some repairs get no answer, and time out."""
    agent = {"type": "agent", "job": decision.get("job"), "recovery": decision.get("recovery")}
    match decision["action"]:
        case "repair" if random.random() < 0.9:
            device = {"device": decision["device"]} if decision["device"] else {}
            return {"type": "repair", "node": decision["node"], **device, "ok": True, "decision": decision["seq"]}
        case "stop_train":
            return {**agent, "message": "stopped"}
        case "global_fault":
            return {**agent, "message": "offer", "strategies": ["retry", "recover", "dump"]}
        case "change_strategy" | "save_and_exit":
            strategy = decision.get("strategy", "dump")
            return {**agent, "message": "result", "strategy": strategy, "ok": random.random() < 0.7}
        case "reschedule":
            return job(random, decision["job"])
    return None
