"""An earlier release folds the start of a log, and today's engine goes on from its rows."""

import json
import subprocess

import pytest

from faultledger.core.repairs.views import escalations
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


CHECKED = {"type": "node", "node": "a", "checks": True}
NEEDS_RESET = fault("a", "RestartNPU", device="0", assertion="once")
GO_SHADOW = {"type": "policy", "policy": {"shadow": True}}


def outcomes(timeline):
    return [(record.seq, record.step, record.outcome) for record in timeline.repairs.values()]


@pytest.mark.parametrize(("release", "due"), [("0.1.0", 600), ("0.2.0", 500)])
def test_an_outstanding_repair_is_not_ordered_again_and_still_times_out(release, due):
    """The defaults of 0.1.0 had no `checks`, and a change of any timeout starts the deadline again."""
    timeline = taken_over(NEEDS_RESET, release=release, repair_timeout=500)
    assert timeline.add(100, "policy", policy={"repair_timeout": 500}, upgrade=True) == []
    timeline.until(due + 1)
    assert outcomes(timeline)[0] == (2, "reset", "timed_out")
    assert timeline.seen("method", only=["repair"]) == [(due, "repair", "reboot")]


def test_an_outstanding_check_is_not_asked_for_again_and_keeps_its_deadline():
    timeline = upgraded(CHECKED, fault("a"), fault("a", assertion="recover"), checks={"timeout": 500})
    timeline.until(503)
    assert outcomes(timeline)[0] == (3, "verify", "timed_out")
    assert timeline.seen(only=["verify", "escalate"]) == [(502, "escalate")]


def test_an_escalation_and_an_overdue_node_are_not_announced_again_and_are_lifted():
    log = CHECKED, fault("a"), fault("b", "ManuallySeparateNPU"), {"type": "tick"}, {"type": "tick"}
    timeline = upgraded(*log, guard=None, checks={"overdue_after": 1})
    assert timeline.decisions + timeline.until(1000) == []
    assert [(each.node, each.action) for each in escalations(timeline.state)] == [("a", "overdue"), ("b", "escalate")]
    for node in "ab":
        timeline.add(1000, "release", node=node, force=True)
    assert [each[1:] for each in outcomes(timeline)] == [("overdue", "lifted"), ("escalate", "lifted")]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_live_repair_that_was_withdrawn_in_shadow_mode_is_cancelled_on_the_return_to_live(release):
    timeline = taken_over(NEEDS_RESET, GO_SHADOW, {"type": "release", "node": "a"}, release=release)
    timeline.add(100, "policy", policy={"shadow": False})
    assert timeline.seen("decision") == [(100, "release", None), (100, "cancel_repair", 2)]


def test_an_open_incident_is_not_announced_again_and_the_next_has_the_next_number():
    racks = [{"type": "node", "node": node, "rack": rack} for rack in ("abc", "def") for node in rack]
    policy = {"guard": None, "incidents": {"gather": 1}}
    timeline = upgraded(*racks, *map(fault, "abc"), *[{"type": "tick"}] * 2, GO_SHADOW, **policy)
    for node in "def":
        timeline.occur(200, node)
    timeline.until(300)
    assert timeline.seen("incident", only=["incident_opened"]) == [(201, "incident_opened", 2)]
