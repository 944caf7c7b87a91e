"""A check that most nodes do not pass is not believed."""

from random import Random

import pytest

from faultledger.core import views
from faultledger.core.repairs import views as repair_views
from tests.core.timeline import Timeline, actions

HOUR, DAY = 3600, 86_400


def fleet(size, **policy):
    timeline = Timeline(**policy)
    nodes = [f"n{number:04}" for number in range(size)]
    for node in nodes:
        timeline.add(0, "node", node=node, checks=True)
    return timeline, nodes


def boot(timeline, at, nodes):
    for node in nodes:
        timeline.add(at, "repair", node=node, ok=True)


def answer(timeline, at, nodes, ok):
    return [d for node in nodes for d in timeline.add(at, "check", node=node, ok=ok, message="no driver" * (not ok))]


def being_checked(timeline):
    return [check.node for check in repair_views.outstanding_checks(timeline.state)]


def out(timeline):
    return [node.node for node in views.nodes(timeline.state) if node.node_action in ("cordon", "isolate")]


def suspected(size=30, ok=False, **policy):
    timeline, nodes = fleet(size, **{"guard": None} | policy)
    boot(timeline, 1, nodes)
    answer(timeline, 2, nodes[:10], ok)
    return timeline, nodes


@pytest.mark.parametrize("after", ["boot", "window"])
def test_a_driver_that_fails_on_nine_nodes_in_ten_reboots_few_and_the_fleet_is_whole_once_it_is_fixed(after):
    timeline, nodes = fleet(400)
    if after == "boot":
        boot(timeline, 1, nodes)
    else:
        timeline.add(0, "window", nodes=nodes, for_=1)
    broken = set(Random(1).sample(nodes, 360))
    timeline.until(2)
    for node in sorted(nodes, key=lambda node: node not in broken):  # the passes take longest
        answer(timeline, 2, [node], node not in broken)
    assert len(timeline.seen(only=["repair"])) == 9 and not repair_views.repairs(timeline.state)
    assert set(out(timeline)) == (set() if after == "boot" else broken)
    assert "no driver" in views.fleet(timeline.state).problems[0]

    passed, at = set(nodes) - broken if after == "window" else set(), HOUR + 3
    timeline.until(at)
    while waiting := being_checked(timeline):
        assert after == "window" or len(out(timeline)) <= 10
        passed.update(waiting)
        answer(timeline, at := at + 60, waiting, True)
    assert passed == set(nodes) and not out(timeline)
    assert timeline.seen(only=["checks_suspected", "checks_trusted", "escalate"])[1][1:] == ("checks_trusted",)
    assert len(timeline.seen(only=["checks_suspected", "escalate"])) == 1


@pytest.mark.parametrize(("passes", "gap", "is_suspect"), [(10, 1, True), (11, 1, False), (0, DAY + 1, False)])
def test_it_takes_ten_of_the_last_twenty_within_a_day(passes, gap, is_suspect):
    timeline, nodes = fleet(21, guard=None, checks={"timeout": "2d", "repair_timeout": "2d"})
    boot(timeline, 1, nodes)
    answer(timeline, 2, nodes[:1], False)
    answer(timeline, 2 + gap, nodes[10 : 10 + passes], True)
    assert ("checks_suspected" in actions(answer(timeline, 2 + gap, nodes[1:10], False))) == is_suspect


def test_a_reboot_that_has_begun_goes_on_and_a_node_with_a_fault_of_its_own_stays_out():
    timeline, nodes = fleet(12, guard=None)
    timeline.occur(1, nodes[1])
    timeline.recover(1, nodes[1])
    boot(timeline, 1, nodes[:1] + nodes[2:])
    [_, reboot] = answer(timeline, 2, nodes[:1], False)
    timeline.add(2, "claim", node=nodes[0], decision=reboot["seq"], by="agent")
    assert actions(answer(timeline, 3, nodes[1:10], False)).count("cancel_repair") == 8
    assert out(timeline) == nodes[:2]
    assert [repair.decision for repair in repair_views.repairs(timeline.state)] == [reboot["seq"]]


def test_escalations_from_routine_checks_are_lifted_but_not_one_from_last_week():
    timeline, nodes = fleet(12, guard=None)
    boot(timeline, 1, nodes[:1])
    answer(timeline, 2, nodes[:1], None)
    boot(timeline, 7 * DAY, nodes[1:])
    assert actions(answer(timeline, 7 * DAY, nodes[1:11], None)).count("escalate") == 9
    assert [each.node for each in repair_views.escalations(timeline.state)] == out(timeline) == nodes[:1]


def test_meanwhile_a_boot_takes_no_node_out_and_lets_apply_resume_it():
    timeline, _ = suspected()
    timeline.add(0, "node", node="late", checks=True)
    assert timeline.add(100, "repair", node="late", ok=True) == []
    assert views.node(timeline.state, "late").cleared_at is not None


def test_a_few_idle_nodes_try_it_each_hour_and_return_whatever_it_says():
    timeline, nodes = suspected()
    timeline.add(3, "job", job="j", nodes=nodes[:5])
    tried = set()
    for hour in (1, 2, 3):
        timeline.until(hour * HOUR + 3)
        waiting = being_checked(timeline)
        assert len(out(timeline)) == len(waiting) == 3
        tried.update(waiting)
        assert actions(answer(timeline, hour * HOUR + 3, waiting, False)) == ["release"] * 3
    assert len(tried) > 3 and tried.isdisjoint(nodes[:5])


def test_a_trial_does_not_wait_for_a_node_that_turns_out_to_be_busy():
    timeline, _ = suspected()
    timeline.add(3, "component", kind="apply")
    timeline.until(HOUR + 3)
    node = out(timeline)[0]
    assert actions(timeline.add(HOUR + 4, "scheduler", node=node, busy=True)) == ["release"]


def test_one_failure_starts_the_ten_passes_afresh():
    timeline, _ = suspected()
    timeline.until(HOUR + 3)
    for ok in [True] * 9 + [False] + [True] * 9:
        answer(timeline, HOUR + 3, being_checked(timeline)[:1], ok)
    assert views.fleet(timeline.state).problems
    assert "checks_trusted" in actions(answer(timeline, HOUR + 3, being_checked(timeline)[:1], True))


def test_an_operator_trusts_it_again_and_a_held_node_makes_up_its_check_later():
    timeline, nodes = suspected()
    timeline.add(3, "scheduler", node=nodes[0], drained=True)
    assert actions(timeline.add(4, "resume_checks")) == ["cordon"] * 3 + ["verify"] * 3 + ["checks_trusted"]
    while waiting := being_checked(timeline):
        answer(timeline, 5, waiting, True)
    timeline.add(6, "scheduler", node=nodes[0])
    assert [(d["action"], d["node"]) for d in timeline.until(HOUR + 5)] == [("cordon", nodes[0]), ("verify", nodes[0])]


def test_ten_nodes_that_really_are_broken_end_up_with_a_person_and_the_test_is_trusted():
    timeline, nodes = fleet(200)
    broken, at = nodes[40:50], 2
    boot(timeline, 1, broken)
    while at < DAY:
        timeline.until(at := at + 600)
        for node in being_checked(timeline):
            answer(timeline, at, [node], node not in broken)
        for repair in repair_views.repairs(timeline.state):
            timeline.add(at, "repair", node=repair.node, decision=repair.decision, ok=True)
    assert [action for _, action in timeline.seen(only=["checks_suspected", "checks_trusted"])] == [
        "checks_suspected",
        "checks_trusted",
    ]
    assert [each.node for each in repair_views.escalations(timeline.state)] == out(timeline) == broken


def test_a_tenth_of_the_fleet_that_passes_does_not_clear_the_test():
    timeline, nodes = suspected(200)
    for at in range(HOUR + 3, 7 * DAY, HOUR):
        timeline.until(at)
        while waiting := being_checked(timeline):
            answer(timeline, at, waiting[:1], waiting[0] in nodes[-20:])
    assert not timeline.seen(only=["checks_trusted"])


def test_a_node_whose_reboot_had_begun_returns_after_it_like_the_others():
    timeline, nodes = fleet(12, guard=None)
    boot(timeline, 1, nodes)
    [_, reboot] = answer(timeline, 2, nodes[:1], False)
    timeline.add(2, "claim", node=nodes[0], decision=reboot["seq"], by="agent")
    answer(timeline, 3, nodes[1:10], False)
    assert actions(timeline.add(300, "repair", node=nodes[0], decision=reboot["seq"], ok=True)) == ["release"]
