"""Whose fault it is, and what is shown of it: the job's, the device's, the node's, or a false alarm's."""

import pytest

from faultledger.core import views
from faultledger.core.jobs import views as job_views
from faultledger.core.repairs import views as repair_views
from faultledger.core.standings.guard_index import GuardIndex
from tests.core.timeline import STANDINGS, START, Timeline, actions

HOUR, DAY = 3600, 86_400
SOAK = {
    "name": "soak",
    "per": "node",
    "codes": ["*"],
    "times": 2,
    "within": "30d",
    "release_after": "2h",
    "level": "PreSeparateNPU",
}


def crash(timeline, at, node="a", device="0"):
    return timeline.add(at, node=node, device=device, code="xid-31", assertion="once")


def crashing_job(timeline, at, *, everywhere=False, **settings):
    timeline.add(at, "job", job=f"j{at}", nodes=["a", "b"], reschedule="observe", **settings)
    crash(timeline, at + 1)
    if everywhere:
        crash(timeline, at + 20, "b")
    timeline.add(at + 100, "job_end", job=f"j{at}")


@pytest.mark.parametrize(
    ("gap", "settings", "cordons"),
    [
        (HOUR, {}, 1),
        (HOUR, {"user": "ann"}, 0),
        (HOUR, {"everywhere": True}, 0),
        (12 * HOUR, {}, 1),
        (13 * HOUR, {}, 0),
    ],
)
def test_a_device_is_blamed_only_by_three_independent_jobs_within_a_day(gap, settings, cordons):
    timeline = Timeline()
    for number in range(3):
        crashing_job(timeline, number * gap, **settings)
    assert len(timeline.seen(only=["cordon"])) == len(timeline.seen(only=["escalate"])) == cordons


def test_a_pass_clears_a_blamed_device_once_in_thirty_days():
    timeline = Timeline(probation="10s")
    timeline.add(0, "node", node="a", checks=True)
    for number in range(6):
        crashing_job(timeline, number * HOUR)
        timeline.add(number * HOUR + 500, "check", node="a", ok=True)
    assert timeline.seen(only=["cordon", "verify", "escalate"]) == [
        (2 * HOUR + 31, "cordon"),
        (2 * HOUR + 100, "verify"),
        (5 * HOUR + 31, "cordon"),
        (5 * HOUR + 31, "escalate"),
    ]


def test_a_hardware_code_on_two_nodes_of_a_job_is_counted_on_both():
    timeline = Timeline(frequency=[{"name": "strict", "codes": ["*"], "times": 1, "within": "1h"}])
    timeline.add(0, "job", job="j", nodes=["a", "b"], reschedule="observe")
    for node in "ab":
        timeline.add(1, node=node, code="xid-54")
        timeline.occur(1, node, device="0")
    timeline.until(100)
    assert timeline.seen("node", "codes", only=["escalate"]) == [(31, "escalate", node, ["xid-54"]) for node in "ab"]


def test_a_monitor_s_fault_is_not_counted_even_by_name():
    rule = {"name": "strict", "codes": ["E1"], "times": 1, "within": "1h"}
    timeline = Timeline(frequency=[rule, SOAK | {"times": 1}], codes={"E1": {"monitor": True}})
    timeline.occur(0)
    assert actions(timeline.recover(1)) == ["release"]


def test_a_node_s_count_slides_and_its_quarantine_waits_for_every_fault():
    timeline = Timeline(frequency=[SOAK])
    for day, code in ((0, "E1"), (20, "E2"), (40, "E3"), (80, "E4")):
        timeline.occur(day * DAY, code=code, device=code)
        timeline.occur(day * DAY + 60, code="E9", device=code)
        timeline.recover(day * DAY + 100, code=code, device=code)
        timeline.recover(day * DAY + HOUR, code="E9", device=code)
    timeline.until(200 * DAY)
    whole_node = [(at, action) for at, action, device in timeline.seen("device") if device is None]
    assert whole_node == [
        (day * DAY + hours * HOUR, action) for day in (20, 40) for hours, action in ((0, "cordon"), (3, "release"))
    ]


def test_a_frequency_rule_may_be_named_level():
    timeline = Timeline(frequency=[{"name": "level", "codes": ["E1"], "times": 1, "within": 1, "release_after": 5}])
    timeline.occur(0, level="ManuallySeparateNPU")
    timeline.recover(1)
    assert timeline.until(DAY) == []


@pytest.mark.parametrize("key", ["XID_79", "Xid 79", "79"])
@pytest.mark.parametrize("code", ["xid-79", "XID_79", "Xid 79"])
def test_every_spelling_of_an_xid_is_one_code(key, code):
    timeline = Timeline(codes={key: "PreSeparateNPU"})
    assert actions(timeline.add(0, node="a", code=code)) == ["cordon"]
    assert actions(timeline.recover(1, code="xid-79")) == ["release"]


def test_a_fault_that_opened_under_a_bare_number_closes_under_its_xid():
    timeline = Timeline()
    timeline.occur(0, code="79")
    assert actions(timeline.recover(1, code="xid-79")) == ["release"]


def test_a_report_s_count_is_its_repeats():
    timeline = Timeline()
    timeline.occur(0, count=5)
    timeline.occur(1, count=10)
    assert views.node(timeline.state, "a").faults[0].repeats == 14


def test_the_reason_shown_is_the_one_that_holds_now():
    timeline = Timeline()
    timeline.occur(0, code="psu", level="PreSeparateNPU")
    timeline.occur(10, code="E1")
    timeline.occur(20, code="E2")
    timeline.add(25, "hold", node="a", name="rma")
    timeline.recover(30, code="E1")
    node = views.node(timeline.state, "a")
    assert (
        node.targets[0].reason
        == "E2: must be out of service until it is fixed; also psu: must take no new jobs until it is fixed; hold 'rma'"
    )
    assert node.targets[0].codes == ["E2", "psu"]
    assert [time.timestamp() - START / 1e6 for time in (node.out_since, node.targets[0].since)] == [0, 10]


def test_faults_that_come_too_late_for_a_recovery_are_in_its_record_and_open_no_other():
    timeline = Timeline()
    timeline.add(0, "job", job="j", nodes=list("abc"))
    for at, node in enumerate("abc"):
        crash(timeline, at, node)
    timeline.add(3, node="c", code="xid-94", assertion="once")
    assert actions(timeline.add(10, "job", job="j", nodes=list("abc"))) == ["recovered"]
    [record] = timeline.recoveries.values()
    assert (record.nodes, record.ranks, record.codes) == (list("abc"), [0, 1, 2], ["xid-31", "xid-94"])


def test_a_requeue_continues_the_job_and_six_quiet_hours_refill_its_budget():
    timeline = Timeline(device_blame=None)
    for attempt, at in enumerate((0, 1000, 2000, 9 * HOUR)):
        timeline.add(at - 7 * HOUR * (attempt == 3), "job", job="j", nodes=["a"], attempt=attempt, crash_retries=1)
        crash(timeline, at + 10)
        timeline.add(at + 20, "job_end", job="j", attempt=attempt)
        timeline.add(at + 21, "job_end", job="j", attempt=attempt)
    assert [(action, number) for _, action, number in timeline.seen("recovery") if number] == [
        ("reschedule", 1),
        ("recovered", 1),
        ("job_failed", 2),
        ("job_failed", 3),
        ("reschedule", 4),
    ]
    first = timeline.recoveries[1, 1]
    assert (first.outcome, first.ended_at - first.opened_at, len(timeline.jobs)) == ("recovered", 990e6, 1)


def test_an_inventory_that_comes_later_numbers_the_ranks_and_a_lost_gpu_moves_none():
    timeline = Timeline()
    timeline.add(0, "job", job="j", nodes=["a", "b"])
    for node in "ab":
        timeline.add(1, "node", node=node, devices=[0, 1, 2, 3])
    timeline.add(5, "node", node="a", devices=[0, 1, 2])
    assert timeline.occur(9, "b", device="1")[-1]["ranks"] == [5]


def test_an_instance_s_fault_spares_its_neighbours_and_a_gpu_s_takes_them_from_the_spares():
    timeline = Timeline()
    timeline.add(0, "node", node="a", devices=["0", {"id": "m1", "parent": "0"}, {"id": "m2", "parent": "0"}])
    for job, device in (("x", "m1"), ("y", "m2")):
        timeline.add(1, "job", job=job, nodes=[{"node": "a", "devices": [device]}])
    assert [d["job"] for d in timeline.occur(2, device="m1") if "job" in d] == ["x"]
    timeline.add(3, "job_end", job="y")
    assert job_views.placements(timeline.state, devices=1).candidates[0].devices == ["m2"]
    timeline.occur(4, device="0")
    assert not job_views.placements(timeline.state, devices=1).candidates


def test_stray_names_have_an_allowance_of_their_own():
    timeline = Timeline(guard={"max_share": 0.1, "max_unlisted": 3}, guard_exchange=False)
    for node in "abc":
        timeline.add(0, "node", node=node)
    for node in "wxyzabc":
        timeline.occur(1, node)
    assert [node for _, _, node in timeline.seen("node", only=["isolate"])] == list("wxyab")
    assert actions(timeline.add(2, "node", node="w")) == ["isolate"]  # it leaves its place to z


def test_a_false_alarm_gives_way_to_another_fault_but_not_once_its_repair_has_begun():
    timeline = Timeline(guard={"max_nodes": 2})
    for node in "abcdefg":
        timeline.add(0, "node", node=node, checks=True)
        timeline.occur(1, node, level="RestartNPU")
    timeline.add(2, "claim", node="b", decision=repair_views.repairs(timeline.state)[1].decision, by="x")
    exchanged = timeline.add(3, node="e", code="xid-54")
    assert [(d["action"], d["node"]) for d in exchanged if d["action"] in STANDINGS] == [
        ("degrade", "a"),
        ("isolate", "e"),
    ]
    assert "cancel_repair" in actions(exchanged) and "verify" not in actions(exchanged)
    assert timeline.add(4, node="f", code="xid-54") == []


def test_a_rule_per_node_needs_no_codes():
    timeline = Timeline(frequency=[{key: value for key, value in SOAK.items() if key != "codes"}])
    timeline.occur(0, device="0")
    assert "cordon" in actions(timeline.occur(HOUR, device="1", code="E2"))
    with pytest.raises(ValueError, match="codes: is required"):
        Timeline(frequency=[{"name": "each", "times": 2, "within": "1h"}])


@pytest.mark.parametrize("requeued", [False, True])
@pytest.mark.parametrize(
    ("code", "time", "restarts"),
    [("xid-31", 1001, 0), ("xid-94", 1001, 0), ("xid-31", 1032, 1), ("xid-31", -99, 1), ("xid-48", 1001, 1)],
)
def test_a_late_report_of_the_old_attempt_restarts_nothing(requeued, code, time, restarts):
    timeline = Timeline()
    timeline.add(0, "job", job="j", nodes=["a", "b"], attempt=0)
    crash(timeline, 1000)
    if requeued:
        timeline.add(1010, "job_end", job="j")
    timeline.add(1030, "job", job="j", nodes=["a", "b"], attempt=int(requeued))
    late = timeline.add(1035, node="b", device="0", code=code, assertion="once", time=time)
    assert actions(late).count("reschedule") == restarts


@pytest.mark.parametrize(("time", "opens"), [(5, False), (299, False), (300, True)])
def test_an_unseen_line_from_before_the_reboot_does_not_open_its_fault_again(time, opens):
    timeline = Timeline()
    timeline.add(0, node="a", device="0", code="xid-79", assertion="once", time=0)
    timeline.add(350, "repair", node="a", ok=True, time=300)
    assert bool(timeline.add(400, node="a", device="0", code="xid-79", assertion="once", time=time)) == opens


def test_a_repair_is_said_to_have_cleared_the_worst_fault():
    timeline = Timeline()
    timeline.add(0, node="a", device="0", code="xid-119", assertion="once")
    crash(timeline, 1)
    [release] = timeline.add(10, "repair", node="a", device="0", ok=True)
    assert release["reason"] == "a reset cleared xid-119"


@pytest.mark.parametrize(
    ("cap", "others", "alarms", "dead", "has_the_alarm"),
    [(1, 0, 2, 1, False), (2, 0, 3, 2, True), (2, 0, 9, 2, True), (10, 7, 7, 2, False)],
)
def test_dead_gpus_go_out_whatever_else_fills_the_guard(cap, others, alarms, dead, has_the_alarm):
    timeline = Timeline(guard={"max_nodes": cap})
    for number in range(others):
        timeline.occur(0, f"other{number}", f"E{number}")
    for number in range(alarms):
        timeline.occur(1, f"alarm{number}", "false-alarm")
    for number in range(dead):
        if has_the_alarm:
            timeline.occur(2, f"dead{number}", "false-alarm")
        decisions = timeline.add(2, node=f"dead{number}", device="0", code="xid-79", assertion="once")
        assert "repair" in actions(decisions)
        assert timeline.state.index(GuardIndex).all_out == cap


@pytest.mark.parametrize(("again", "restarts"), [(135, 1), (200, 2)])
def test_a_second_crash_within_the_ttl_restarts_the_job_again_and_a_straggler_does_not(again, restarts):
    timeline = Timeline()
    timeline.add(0, "job", job="j", nodes=["a"])
    crash(timeline, 100)
    timeline.add(130, "job", job="j", nodes=["a"])
    crash(timeline, again)
    assert len(timeline.seen(only=["reschedule"])) == restarts
    assert timeline.seen(only=STANDINGS) == [(100, "degrade")]
