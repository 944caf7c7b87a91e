"""An earlier release folds the start of a log, and today's engine goes on from its rows."""

import json
import subprocess

from faultledger.model.output import StateRow
from tests.core.timeline import START, Timeline, actions
from tests.support.programs import released_command

# Runs in the release's own environment. Entries are a second apart, from START.
FOLD = """
import json, sys
from faultledger.core.engine import Engine
try:
    from faultledger.core.parsing import parse_entry
except ImportError:
    from faultledger.formats.parsing import parse_entry

start, policy, log = json.load(sys.stdin)
engine = Engine()
engine.start_policy(policy)
for second, entry in enumerate(log):
    engine.apply(second + 1, start + second * 1_000_000, parse_entry(entry, trusted=True))
json.dump([(row.kind, row.key, row.value.decode()) for row in engine.drain().state if row.value], sys.stdout)
"""


def taken_over(*log, release="0.1.0", **policy):
    command = [released_command(release).with_name("python"), "-I", "-c", FOLD]
    stored = subprocess.check_output(command, input=json.dumps([START, policy, log]), text=True)
    timeline = Timeline()
    timeline.rows = {(kind, key): StateRow(kind, key, value.encode()) for kind, key, value in json.loads(stored)}
    timeline.reload()
    return timeline


def fault(node, level="SeparateNPU", **fields):
    return {"node": node, "code": "E1", "level": level} | fields


def test_counts_and_probation_go_on():
    twice = {"name": "twice", "codes": ["E1"], "times": 2, "within": "1h"}
    log = fault("a"), fault("a", assertion="recover"), fault("b", "NotHandle"), fault("b", assertion="recover")
    timeline = taken_over(*log, frequency=[twice], probation=100)
    timeline.occur(10, "b", level="NotHandle")
    timeline.until(1000)
    assert timeline.seen("node", "rule") == [(10, "isolate", "b", "twice"), (101, "release", "a", "probation")]


def test_a_tripped_guard_stays_tripped_and_is_not_announced_again():
    timeline = taken_over(fault("a"), fault("b"), guard={"max_nodes": 1})
    assert timeline.add(5, "policy", policy={"guard": {"max_nodes": 1}}) == []
    assert actions(timeline.recover(10, "a")) == ["release", "isolate", "guard_cleared"]


def test_a_timer_goes_on_through_a_second_worker():
    timeline = taken_over(fault("a", ttl=100))
    timeline.add(5, "policy", policy={})
    timeline.reload()
    timeline.until(1000)
    assert timeline.seen("rule") == [(100, "release", "expiry")]


def test_leaving_shadow_mode_tells_what_consumers_never_heard():
    timeline = taken_over(fault("a"), fault("b"), guard={"max_nodes": 1}, shadow=True)
    timeline.add(5, "policy", policy={"guard": {"max_nodes": 1}})
    assert timeline.seen("node") == [(5, "isolate", "a"), (5, "degrade", "b"), (5, "guard_tripped", None)]


def test_a_crash_in_shadow_mode_uses_none_of_the_live_budget():
    job = {"type": "job", "job": "j", "nodes": ["a"], "crash_retries": 1}
    crash = {"type": "agent", "job": "j", "message": "fault"}
    timeline = taken_over(job, crash, job, shadow=True)
    timeline.add(5, "policy", policy={})
    assert actions(timeline.add(6, **crash)) == ["reschedule"]


def test_a_fault_that_a_job_has_recovered_from_opens_no_second_recovery():
    job = {"type": "job", "job": "j", "nodes": ["a", "b"], "strategies": ["retry"]}
    agent = {"type": "agent", "job": "j", "recovery": 1}
    timeline = taken_over(
        job,
        {"node": "b", "code": "80E01801"},
        agent | {"message": "stopped"},
        agent | {"message": "offer", "strategies": ["retry"]},
        agent | {"message": "result", "strategy": "retry", "ok": True},
    )
    assert timeline.add(10, **job) == []
    assert [(d["action"], d["recovery"]) for d in timeline.add(11, "agent", job="j", message="fault")] == [
        ("stop_train", 2)
    ]


def upgraded(*log, **policy):
    """From release 0.2.0, at second 100."""
    timeline = taken_over(*log, release="0.2.0", **policy)
    timeline.add(100, "policy", policy=policy, upgrade=True)
    return timeline


def test_only_a_boot_after_the_upgrade_leads_to_a_check():
    timeline = upgraded({"type": "node", "node": "a", "checks": True}, fault("other"), fault("other"))
    assert timeline.add(200, "repair", node="a", ok=True, time=1) == []
    assert actions(timeline.add(300, "repair", node="a", ok=True, time=290)) == ["cordon", "verify"]


def test_a_node_that_was_out_or_down_at_the_upgrade_becomes_overdue():
    down = {"type": "node", "node": "down"}, {"type": "scheduler", "node": "down", "down": True}
    timeline = upgraded(*down, fault("out"), {"type": "hold", "node": "held"})
    timeline.until(10 * 86_400)
    assert timeline.seen("node") == [(100, "node_down", "down"), (3700, "overdue", "down"), (3700, "overdue", "out")]


def test_a_test_that_was_suspect_at_the_upgrade_is_tried_again():
    log = [{"type": "node", "node": node, "checks": True} for node in "ab"]
    for node in "ab":
        log += [fault(node), fault(node, assertion="recover"), {"type": "check", "node": node, "ok": None}]
    timeline = upgraded(*log, guard=None, checks={"suspect_after": 2})
    timeline.until(3701)
    assert (3700, "verify", "b") in timeline.seen("node")
