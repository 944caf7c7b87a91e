"""The ladder, checks and silence, beyond the timelines of docs/repairs.md and the operators' cases."""

import pytest

from faultledger.core import views
from faultledger.core.attention import attention
from faultledger.core.policy import builtin_defaults
from faultledger.core.repairs import views as repair_views
from tests.core.timeline import STANDINGS, Timeline, actions

HOUR, DAY = 3600, 86_400


def checked(*nodes, **policy):
    timeline = Timeline(**policy)
    for node in nodes or "a":
        timeline.add(0, "node", node=node, devices=["0", "1"], checks=True)
    return timeline


def xid(timeline, at, number, node="a", device="0"):
    return timeline.add(at, node=node, device=device, code=f"xid-{number}", assertion="once")


def blip(timeline, at, node="a"):
    timeline.occur(at, node)
    return timeline.recover(at, node)


def test_a_cluster_with_older_defaults_has_none_of_the_new_rules():
    older = {key: value for key, value in builtin_defaults().items() if key not in ("ladder", "checks")}
    timeline = checked()
    timeline.add(0, "policy", policy={}, defaults=older)
    assert actions(blip(timeline, 1)) == ["release"]
    xid(timeline, 2, 119)
    assert timeline.add(3, "repair", node="a", device="0", ok=False) == []
    assert actions(timeline.add(4, "policy", policy={})) == ["escalate"]


@pytest.mark.parametrize(("gap", "third"), [(DAY, "escalate"), (2 * DAY, "repair")])
def test_a_third_repair_in_three_days_is_not_ordered_whatever_the_codes(gap, third):
    timeline = Timeline()
    for number, code in enumerate((119, 48)):
        xid(timeline, number * gap, code)
        timeline.add(number * gap + 60, "repair", node="a", device="0", ok=True)
    assert actions(xid(timeline, 2 * gap, 95, device="1")) == ["isolate", "repair"]
    assert actions(xid(timeline, 2 * gap, 95)) == ["isolate", third]


def test_release_ends_an_escalation_and_forgets_the_repairs():
    timeline = Timeline(frequency=[])
    for at in (0, 100):
        xid(timeline, at, 79)
        timeline.add(at + 50, "repair", node="a", ok=True)
    assert actions(xid(timeline, 200, 79)) == ["isolate", "escalate"]
    assert timeline.add(250, "repair", node="a", ok=True) == []
    assert views.fleet(timeline.state).escalated == 1
    assert actions(timeline.add(300, "release", node="a", device="0")) == ["release"]
    assert actions(xid(timeline, 400, 79)) == ["isolate", "repair"]
    assert [(r.step, r.outcome) for r in timeline.repairs.values()] == [
        *[("reboot", "done")] * 2,
        ("escalate", "lifted"),
        ("reboot", None),
    ]


def test_a_device_stays_out_after_a_failed_reset_until_the_reboot_even_if_its_fault_recovers():
    timeline = Timeline()
    timeline.occur(0, device="0", level="RestartNPU")
    timeline.add(1, "repair", node="a", device="0", ok=False)
    assert timeline.recover(2, device="0") == []
    assert timeline.add(3, "repair", node="a", ok=True, time=-5) == []  # a boot of before
    assert actions(timeline.add(4, "repair", node="a", ok=True)) == ["release"]


def test_the_first_claim_stands():
    timeline = Timeline()
    repair = xid(timeline, 0, 79)[-1]
    for by in ("agent", "slurm", "agent"):
        timeline.add(1, "claim", node="a", decision=repair["seq"], by=by)
    assert repair_views.repairs(timeline.state)[0].claimed_by == timeline.repairs[repair["seq"]].claimed_by == "agent"


def test_a_hold_on_a_device_leaves_the_other_devices_their_resets():
    timeline = Timeline()
    timeline.add(0, "hold", node="a", device="1")
    assert "repair" not in actions(xid(timeline, 1, 119, device="1") + xid(timeline, 2, 79, device="2"))
    assert xid(timeline, 3, 119)[-1]["method"] == "reset"
    assert timeline.add(4, "unhold", node="a", device="1")[-1]["method"] == "reboot"


def test_someone_elses_drain_bars_repairs():
    timeline = Timeline()
    xid(timeline, 0, 79)
    assert actions(timeline.add(1, "scheduler", node="a", drained=True)) == ["cancel_repair"]
    assert actions(timeline.add(2, "scheduler", node="a")) == ["repair"]


@pytest.mark.parametrize(
    ("arrive", "leave"),
    [
        ({"type": "job", "job": "j", "nodes": ["a"], "reschedule": "observe"}, {"type": "job_end", "job": "j"}),
        ({"type": "scheduler", "node": "a", "busy": True}, {"type": "scheduler", "node": "a"}),
    ],
)
def test_a_repair_s_deadline_waits_for_jobs_and_a_long_wait_is_overdue(arrive, leave):
    timeline = checked()
    timeline.add(0, **arrive)
    xid(timeline, 0, 79)
    timeline.add(DAY, **leave)
    timeline.until(2 * DAY)
    assert timeline.seen(only=["overdue", "escalate"]) == [(HOUR, "overdue"), (DAY + 1800, "escalate")]


def test_a_fault_that_stays_open_after_its_repair_fails_it():
    timeline = checked()
    timeline.occur(0, device="0", level="RestartNPU")
    timeline.add(60, "repair", node="a", device="0", ok=True)
    timeline.add(900, "repair", node="a", ok=True)
    timeline.until(DAY)
    assert timeline.seen("method", only=["repair", "escalate", "overdue"]) == [
        (0, "repair", "reset"),
        (660, "repair", "reboot"),
        (1500, "escalate", None),
    ]


def test_a_pass_from_before_a_new_fault_returns_nothing():
    timeline = checked()
    first = blip(timeline, 1)[-1]
    second = blip(timeline, 2)[-1]
    assert actions([first, second]) == ["verify", "verify"]
    assert timeline.add(3, "check", node="a", ok=True, decision=first["seq"]) == []
    assert actions(timeline.add(4, "check", node="a", ok=True, decision=second["seq"])) == ["release"]


def test_a_failed_check_after_a_reboot_and_an_unanswered_one_escalate():
    timeline = checked("a", "b")
    xid(timeline, 1, 79)
    timeline.add(2, "repair", node="a", ok=True)
    assert actions(timeline.add(3, "check", node="a", ok=False)) == ["isolate", "escalate"]
    blip(timeline, 4, "b")
    assert [(d["at"], d["action"], d["node"]) for d in timeline.until(DAY)] == [(4 + HOUR, "escalate", "b")]


def test_the_end_of_a_hold_needs_a_check_and_a_forced_release_and_silence_need_none():
    timeline = checked()
    timeline.add(0, "hold", node="a")
    assert actions(timeline.add(1, "unhold", node="a")) == ["verify"]
    assert timeline.add(2, "release", node="a") == []
    assert actions(timeline.add(2, "release", node="a", force=True)) == ["release"]
    timeline.occur(3, code="node-silent", level="PreSeparateNPU")
    assert actions(timeline.recover(4, code="node-silent")) == ["release"]


def test_a_ttl_that_is_renewed_for_ever_is_overdue():
    timeline = checked()
    for at in range(0, 2 * HOUR, 50):
        timeline.occur(at, ttl=60)
    assert timeline.seen(only=["overdue"]) == [(HOUR + 60, "overdue")]


def test_the_guard_bounds_the_reboots_that_checks_cause():
    timeline = checked(*"abcd", guard={"max_nodes": 2})
    for node in "abcd":
        timeline.add(0, "hold", node=node, for_=10)
    for node in "abcd":
        timeline.add(20, "check", node=node, ok=False)
    assert len(repair_views.repairs(timeline.state)) == 2
    assert [node.node_action for node in views.nodes(timeline.state)] == ["isolate", "isolate", "cordon", "cordon"]


def test_in_shadow_a_check_passes_but_what_was_out_live_is_checked_afterwards():
    timeline = checked("a", "b")
    timeline.occur(0, "a")
    timeline.add(1, "policy", policy={"shadow": True})
    timeline.recover(2, "a")
    timeline.occur(2, "b", level="ManuallySeparateNPU")
    assert actions(timeline.until(DAY)) == ["release"]
    live = timeline.add(DAY, "policy", policy={})
    assert [(d["action"], d["node"]) for d in live] == [
        ("cordon", "a"),
        ("isolate", "b"),
        ("verify", "a"),
        ("escalate", "b"),
    ]


def test_when_too_many_are_silent_only_those_that_the_scheduler_calls_down_stay_out():
    timeline = checked(*"abcdef")
    timeline.add(0, "job", job="j", nodes=list("abcd"))
    for at, node in enumerate("abcd"):
        timeline.occur(at, node, "node-silent", "PreSeparateNPU")
    assert views.fleet(timeline.state).nodes["release"] == 6 and views.fleet(timeline.state).problems
    assert actions(timeline.add(10, "scheduler", node="b", down=True)) == ["isolate", "reschedule"]
    for node in "ac":
        timeline.recover(20, node, "node-silent")
    assert [(d["action"], d.get("node")) for d in timeline.until(400)] == [("cordon", "d"), ("silence_trusted", None)]


def test_a_rank_lost_on_a_silent_node_is_no_crash():
    timeline = Timeline()
    timeline.add(0, "job", job="j", nodes=["a", "b"], crash_retries=0)
    assert actions(timeline.occur(1, "b", "node-silent", "PreSeparateNPU")) == ["cordon"]
    assert actions(timeline.add(2, "agent", job="j", message="fault", ranks=[1])) == ["reschedule"]


def test_a_retired_device_loses_its_own_names_but_its_old_line_stays_mended():
    timeline = Timeline()
    device = {"id": "0", "aliases": ["0000:5d:00", "GPU-8f6c1e2a-1111-2222-3333-444455556666"], "serial": "S1"}
    timeline.add(0, "node", node="a", devices=[device])
    timeline.add(1, "node", node="a", devices=["0"])
    assert len(views.node(timeline.state, "a").inventory[0].aliases) == 2
    xid(timeline, 2, 48)
    timeline.add(3, "retire", node="a", device="0")
    [slot] = views.node(timeline.state, "a").inventory
    assert (slot.aliases, slot.serial) == (["0000:5d:00"], None)
    assert timeline.add(4, node="a", device="0000:5d:00", code="xid-48", assertion="once", time=2) == []
    assert timeline.seen(only=STANDINGS) == [(2, "isolate"), (3, "release")]


def test_a_node_that_the_guard_holds_back_is_escalated_only_when_it_goes_out():
    timeline = checked("a", "b", guard={"max_nodes": 1})
    timeline.occur(0, "a")
    assert actions(xid(timeline, 1, 64, "b")) == ["degrade", "guard_tripped"]
    assert "escalate" in actions(timeline.add(2, "release", node="a", force=True))


def test_a_node_that_is_held_or_awaits_a_routine_check_is_not_unattended():
    timeline = checked(*"abc")
    timeline.add(0, "job", job="j", nodes=["b"])
    timeline.add(1, "hold", node="a")
    timeline.add(1, "repair", node="b", ok=True)
    timeline.occur(1, "c")
    assert [node.node for node in attention(timeline.state).unattended.items] == ["c"]


def test_after_a_failed_check_the_whole_node_stays_out_until_it_passes():
    timeline = checked()
    timeline.occur(0, device="0")
    timeline.recover(1, device="0")
    timeline.add(2, "check", node="a", ok=False)
    rebooted = timeline.add(3, "repair", node="a", ok=True)
    assert [(d["action"], d.get("device")) for d in rebooted] == [("cordon", None), ("verify", None)]


def test_an_agents_orders_name_the_held_devices():
    timeline = checked()
    timeline.add(0, "hold", node="a", device="1")
    assert views.agent_tasks(timeline.state, "a", 15).held == ["1"]


def test_a_batch_host_that_its_job_cannot_give_back_is_overdue_only_after_two_weeks():
    timeline = checked()
    timeline.add(0, "job", job="j", nodes=["b"], standby=["a"], runner=True)
    xid(timeline, 0, 79)
    timeline.until(30 * DAY)
    assert timeline.seen(only=["overdue"]) == [(14 * DAY, "overdue")]
