"""Seeded synthetic logs over a small fleet, so that entries collide often."""

from random import Random

NODES = ["a", "b", "c", "d", "e", "f"]
DEVICES = ["0", "1"]
CODES = [
    "E1",
    "E2",
    "80E01801",
    "80C98009",
    "81078603",
    "8C1F8608",
    "8C1F8609",
    "xid-79",
    "xid-31",
    "80818C05",
    "node-silent",
]
LEVELS = [
    "NotHandleFault",
    "SubHealthFault",
    "RestartRequest",
    "RestartBusiness",
    "FreeRestartNPU",
    "RestartNPU",
    "PreSeparateNPU",
    "SeparateNPU",
    "ManuallySeparateNPU",
]
STRATEGIES = ["retry", "recover-in-place", "recover", "elastic-training", "dump", "exit"]
SHORT_COUNTS = [{"device_count": 1}, {"device_count": 2}, {"devices": [{"id": "0", "serial": "S"}], "checks": True}]
GAPS = [0, 0, 0, 1, 1, 2, 5, 5, 10, 20, 30, 60, 300, 1000]


def maybe(random, share, **fields):
    return fields if random.random() < share else {}


def random_policy(random: Random):
    guards = [None, {"max_nodes": random.randint(0, 3)}, {"max_share": 0.4}, {"max_rate": {"nodes": 2, "per": 60}}]
    frequency = {"name": "often", "codes": random.choice([["*"], ["E1", "81078603"]]), "times": random.randint(1, 3)}
    frequency |= {"within": 600, "release_after": random.choice([None, 0, 100]), "level": random.choice(LEVELS[1:])}
    frequency |= maybe(random, 0.3, per="node")
    return {
        "guard": random.choice(guards),
        **maybe(random, 0.3, probation=random.choice([5, 60])),
        **maybe(random, 0.3, repair_timeout=100),
        **maybe(random, 0.2, shadow=True),
        **maybe(
            random,
            0.5,
            checks={"timeout": 200, "overdue_after": 400, "close_within": 20, "suspect_after": 2, "try_every": 300},
        ),
        **maybe(random, 0.5, device_blame={"jobs": 2}),
        **maybe(random, 0.1, ladder=None),
        **maybe(random, 0.8, suspects=random.choice([None, *[{"failures": 1, "prove_after": 60, "max_out": 1}] * 4])),
        **maybe(random, 0.7, incidents={"nodes": 2, "within": 1000}),
        **maybe(random, 0.5, frequency=[frequency]),
        **maybe(random, 0.4, codes={random.choice(CODES): random.choice(LEVELS), "E3": {"ttl": 30}}),
        **maybe(random, 0.15, echo=[]),
        **maybe(
            random, 0.15, duration=[{"codes": ["E1", "80C98009"], "after": 5, "clear_after": 20, "level": LEVELS[3]}]
        ),
        **maybe(random, 0.15, relation=[{"trigger": ["E1", "E2"], "with": ["E2"], "within": 60, "level": LEVELS[5]}]),
    }


def random_target(random):
    node = random.choice(NODES)
    node = random.choice([node] * 6 + [node.upper(), f"{node}.example"])
    return {"node": node, "device": random.choice([None, "0", "0", "1", "1", "0000:9B:00.0"])}


def random_report(random, at):
    return {
        **random_target(random),
        "code": random.choice(CODES),
        "assertion": random.choice(["occur", "occur", "once", "recover", "recover"]),
        **maybe(random, 0.4, level=random.choice(LEVELS)),
        **maybe(random, 0.2, time=at + random.choice([-100_000, -100, -5, -1, 500])),
        **maybe(random, 0.1, ttl=random.choice([0, 5, 60])),
    }


def random_inventory(random, node=None):
    node = node or random.choice(NODES)
    aliased = random.choice(DEVICES)
    return {
        "type": "node",
        "node": node,
        "devices": [{"id": id, "aliases": ["0000:9b:00"] * (id == aliased)} for id in DEVICES],
        "rack": random.choice(["r1", "r2"]),
        **maybe(random, 0.7, domains={"leaf": random.choice(["l1", "l1", ""])}),
        **maybe(random, 0.6, checks=random.random() < 0.9),
        **maybe(random, 0.7, aliases=[f"{node}.example"]),
        **maybe(random, 0.05, aliases=[random.choice(NODES)]),
    }


def random_job(random, name, nodes=None):
    nodes = nodes or random.sample([*NODES, "a.example"], random.randint(1, 3))
    return {
        "type": "job",
        "job": name,
        "nodes": [{"node": node, "devices": random.choice([[], ["0"], ["1"], DEVICES])} for node in nodes],
        "strategies": random.sample(STRATEGIES, random.choice([0, 1, 3, 5, 6])),
        "reschedule": random.choice(["job", "pod", "pod", "pod", "off", "observe"]),
        "sub_health": random.choice(["ignore", "graceExit", "forceExit", "hotSwitch"]),
        "wait_reschedule": 30,
        **maybe(random, 0.2, filters={"codes": {"E1": 10}, "levels": {"RestartRequest": 60}}),
        **maybe(random, 0.4, attempt=random.randint(1, 3)),
        **maybe(random, 0.05, **{"for": 200}),
    }


def random_answer(random, job, recovery):
    return {
        "type": "agent",
        "job": job,
        "recovery": recovery,
        "message": random.choice(["fault", "stopped", "offer", "result", "tested"]),
        "ranks": random.sample(range(7), random.randint(0, 2)),
        "kind": random.choice(["normal", "uce", "hccl"]),
        "strategies": random.sample([*STRATEGIES, "downgrade"], 5),
        "strategy": random.choice([*STRATEGIES, "downgrade", "upgrade", "migration", "continue"]),
        "ok": random.random() < 0.5,
        "results": {rank: random.choice([0, 0, 0, 0, 0, 0, 1, 2, 3, 4]) for rank in range(random.randint(1, 6))},
        **maybe(random, 0.2, exclude=random.sample(STRATEGIES, 2)),
    }


def random_naming(random, job):
    return {
        "type": "agent",
        "job": job,
        "message": random.choice(["fault", "fault", "notice"]),
        "culprit": random_target(random)["node"],
        "symptom": random.choice([None, "crash", "hang", "slow"]),
        **maybe(random, 0.3, ranks=[random.randrange(4)], ok=random.random() < 0.5),
    }


def random_entry(random: Random, at):
    job, target = random.choice(["j", "k"]), random_target(random)
    name, pattern = {"name": random.choice(["x", "y"])}, {"node": random.choice(["*", "a*"])}
    scheduler_says = random.choice(["down", "down", "drained", "busy", "off", "rebooting"])
    word = random.choice(["repair", "close"])
    where = random.choice([{"rack": "r1"}, {"nodes": [target["node"]]}])
    makers = [
        (50, lambda: random_report(random, at)),
        (5, lambda: {"type": "repair", **target, "ok": random.random() < 0.8}),
        (5, lambda: {"type": "check", "node": target["node"], "ok": random.choice([True, True, False, None])}),
        (1, lambda: {"type": "claim", "node": target["node"], "decision": random.randint(1, 40), "by": "x"}),
        (2, lambda: {"type": "scheduler", "node": target["node"], **maybe(random, 0.5, **{scheduler_says: True})}),
        (0.3, lambda: {"type": "resume_checks"}),
        (1, lambda: {"type": "incident", "incident": random.randint(1, 2), "action": word}),
        (0.7, lambda: {"type": "window", **name, "for": 40, "from": at + 5 * (job == "j"), **where}),
        (0.3, lambda: {"type": "end_window", **name}),
        (4, lambda: random_inventory(random)),
        (2, lambda: {"type": "hold", **target, **name, "action": random.choice(["cordon", "isolate"])}),
        (1, lambda: {"type": "hold", **target, **name, "for": 50}),
        (2, lambda: {"type": "unhold", **target, **name}),
        (2, lambda: {"type": "silence", **name, **pattern, "for": 40, "discard": random.random() < 0.4}),
        (1, lambda: {"type": "unsilence", **name}),
        (4, lambda: {"type": "release", **target, "force": job == "j"}),
        (0.5, lambda: {"type": "component", "kind": "apply", "gone": job == "j"}),
        (2, lambda: {"type": "applied", "node": target["node"], "decision": 10_000, "ok": True}),
        (1, lambda: {"type": "node", "node": target["node"], **random.choice(SHORT_COUNTS)}),
        (1, lambda: {"type": "retire", **target}),
        (1, lambda: {"type": "snapshot", **target, "present": [["0", "E1"]]}),
        (2, lambda: {"type": "policy", "policy": random_policy(random)}),
        (4, lambda: random_job(random, job)),
        (1, lambda: random_job(random, job, random.sample("abcd", 2)) | {"standby": ["e", "f"]}),
        (1, lambda: {"type": "job_end", "job": job}),
        (5, lambda: random_answer(random, job, random.randint(1, 2))),
        (5, lambda: random_naming(random, job)),
        (1, lambda: {"type": "stress_test", "job": job}),
        (1, lambda: random.choice([{"type": "stalled", "since": at - 20}, {"type": "resumed"}, {"type": "resumed"}])),
    ]  # fmt: skip
    return random.choices([make for _, make in makers], [weight for weight, _ in makers])[0]()


def random_log(seed, length=150):
    """A policy, and entries with their `at`."""
    random, at, log = Random(seed), 0, []
    for _ in range(length):
        at += random.choice(GAPS)
        log.append({"at": at, **random_entry(random, at)})
    return random_policy(random), log
