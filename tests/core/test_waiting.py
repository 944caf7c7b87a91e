"""Nothing waits unseen, and what the scheduler does on purpose is no fault."""

import pytest

from faultledger.core.repairs import views as repair_views
from tests.core.timeline import Timeline, actions

HOUR, DAY = 3600, 86_400


def listed(checks=True, **policy):
    timeline = Timeline(**policy)
    for number, node in enumerate("abcdefgh"):
        timeline.add(0, "node", node=node, rack=f"r{number // 4}", checks=checks)
    return timeline


def test_a_node_that_the_scheduler_has_down_is_one_outage_through_its_silence_and_its_check():
    timeline = listed()
    assert actions(timeline.add(10, "scheduler", node="a", down=True)) == ["node_down"]
    timeline.add(20, "repair", node="a", ok=True)
    timeline.add(30, "check", node="a", ok=True)
    assert actions(timeline.add(40, "scheduler", node="a")) == ["node_up"]
    [outage] = timeline.outages.values()
    assert (outage.ended_at - outage.started_at, outage.ended_by) == (30_000_000, "scheduler")
    assert "a" not in timeline.state.nodes and not timeline.until(DAY)


def test_a_down_node_is_overdue_once_and_no_longer_when_it_is_up():
    timeline = listed(checks=False)
    timeline.add(10, "scheduler", node="a", down=True, message="Node unexpectedly rebooted")
    [overdue] = timeline.until(30 * DAY)
    assert (overdue["at"], overdue["node_action"]) == (10 + HOUR, "release")
    assert "Node unexpectedly rebooted" in overdue["reason"]
    timeline.add(30 * DAY, "scheduler", node="a")
    assert not repair_views.escalations(timeline.state)


@pytest.mark.parametrize(
    "excuse",
    [
        {"type": "scheduler", "node": "a", "down": True, "drained": True},
        {"type": "hold", "node": "a"},
        {"type": "window", "nodes": ["a"], "for": 40 * DAY},
        {"type": "retire", "node": "a"},
    ],
)
def test_a_down_node_that_a_person_has_in_hand_is_not_overdue(excuse):
    timeline = listed()
    timeline.add(10, "scheduler", node="a", down=True)
    timeline.add(20, **excuse)
    assert not timeline.until(30 * DAY)


def test_a_node_that_flaps_between_waits_is_overdue_after_a_day_all_the_same():
    timeline = listed()
    timeline.occur(0, level="PreSeparateNPU")
    for at in range(0, 2 * DAY, 1800):
        timeline.add(at, "scheduler", node="a", drained=at % HOUR == 0)
    assert timeline.seen(only=["overdue"]) == [(25 * HOUR, "overdue")]


def test_a_dead_apply_is_named_as_what_the_node_waits_for():
    timeline = listed()
    timeline.add(0, "component", kind="apply")
    timeline.add(1, "repair", node="a", ok=True)
    [overdue] = timeline.until(DAY)
    assert overdue["at"] == 1 + HOUR and "`apply`" in overdue["reason"]
    assert repair_views.escalations(timeline.state)[0].explained_by == "apply"
    assert actions(timeline.add(DAY, "component", kind="apply", gone=True)) == ["verify"]


@pytest.mark.parametrize("policy", [{"await_apply": False}, {"shadow": True}])
def test_nothing_waits_for_apply_in_shadow_mode_or_against_the_policy(policy):
    timeline = listed(**policy)
    timeline.add(0, "component", kind="apply")
    assert actions(timeline.add(1, "repair", node="a", ok=True)) == ["cordon", "verify"]


def test_an_answer_from_before_a_down_node_went_out_again_does_not_count():
    timeline = listed()
    timeline.add(0, "component", kind="apply")
    [down] = timeline.add(1, "scheduler", node="a", down=True)
    [cordon] = timeline.add(2, "repair", node="a", ok=True)
    assert timeline.add(3, "applied", node="a", decision=down["seq"], ok=True) == []
    assert actions(timeline.add(4, "applied", node="a", decision=cordon["seq"], ok=True)) == ["verify"]


def test_a_node_that_is_powered_down_is_not_silent_or_overdue_and_its_wake_needs_no_check():
    timeline = listed()
    timeline.add(10, "scheduler", node="a", off=True)
    timeline.add(70, node="a", code="node-silent")
    timeline.until(10 * DAY)
    timeline.add(10 * DAY, "scheduler", node="a")
    timeline.recover(10 * DAY + 30, code="node-silent")
    timeline.add(10 * DAY + 31, "repair", node="a", ok=True, time=10 * DAY - 60)
    timeline.until(20 * DAY)
    assert not timeline.decisions


def test_a_silence_that_came_before_the_word_of_the_power_down_ends_with_it():
    timeline = listed()
    timeline.add(60, node="a", code="node-silent")
    assert actions(timeline.add(70, "scheduler", node="a", off=True)) == ["release"]


def test_a_node_that_fails_to_wake_is_down_and_is_checked():
    timeline = listed()
    timeline.add(10, "scheduler", node="a", off=True)
    timeline.add(70, node="a", code="node-silent")
    assert actions(timeline.add(500, "scheduler", node="a", down=True)) == ["isolate"]
    assert actions(timeline.until(DAY)) == ["overdue"]
    assert actions(timeline.recover(DAY, code="node-silent")) == ["cordon", "verify"]


def test_a_node_that_is_powered_down_with_a_fault_is_overdue():
    timeline = listed()
    timeline.occur(1)
    timeline.add(10, "scheduler", node="a", off=True)
    assert actions(timeline.until(DAY)) == ["overdue"]


@pytest.mark.parametrize("comes_back", [True, False])
def test_an_announced_reboot_of_a_rack_opens_no_incident_for_half_an_hour(comes_back):
    timeline = listed(guard=None)
    for node in "abcd":
        timeline.add(10, "scheduler", node=node, rebooting=True)
        timeline.occur(10, node, "link-down")
    for node in "abcd":
        timeline.add(70, node=node, code="node-silent")
        timeline.add(70, "scheduler", node=node, rebooting=True, message="said again")
    for node in "abcd" if comes_back else ():
        timeline.add(600, "scheduler", node=node)
        for code in ("link-down", "node-silent"):
            timeline.recover(600, node, code)
        assert actions(timeline.add(600, "repair", node=node, ok=True, time=500)) == ["cordon", "verify"]
    timeline.until(HOUR)
    assert timeline.seen(only=["incident_opened"]) == ([] if comes_back else [(1840, "incident_opened")])


def test_a_check_waits_for_a_node_that_is_asleep():
    timeline = listed()
    timeline.add(100, "repair", node="a", ok=True)
    timeline.add(110, "scheduler", node="a", off=True)
    assert not timeline.until(10 * DAY)
    timeline.add(10 * DAY, "scheduler", node="a")
    assert actions(timeline.add(10 * DAY + 60, "check", node="a", ok=True)) == ["release"]


def test_a_node_that_crashed_and_was_then_powered_down_is_checked():
    timeline = listed()
    timeline.add(60, node="a", code="node-silent")
    timeline.add(300, "scheduler", node="a", down=True)
    assert actions(timeline.add(900, "scheduler", node="a", off=True)) == ["release"]
    assert actions(timeline.add(DAY, "scheduler", node="a")) == ["cordon", "verify"]


def test_no_check_returns_a_node_whose_fault_the_schedulers_reboot_still_hides():
    timeline = listed()
    timeline.add(10, "scheduler", node="a", rebooting=True)
    timeline.add(300, "repair", node="a", ok=True)
    timeline.occur(301)
    timeline.add(302, "scheduler", node="a")
    assert timeline.add(303, "check", node="a", ok=True) == []
    assert [(d["at"], d["action"]) for d in timeline.until(1000)] == [(422, "isolate")]


def test_a_reboot_that_the_scheduler_gives_up_on_has_its_half_hour_all_the_same():
    timeline = listed(guard=None)
    for word, at in (("rebooting", 10), ("down", 70)):
        for node in "abcd":
            timeline.add(at, "scheduler", node=node, **{word: True})
    for node in "abcd":
        timeline.add(80, node=node, code="node-silent")
        timeline.add(80, "scheduler", node=node, down=True, message="said again")
    timeline.until(HOUR)
    assert timeline.seen(only=["isolate", "incident_opened"]) == [(1810, "isolate")] * 4 + [(1840, "incident_opened")]
