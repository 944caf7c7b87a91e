"""What calls for a check of a node that has no fault, and what does not."""

import pytest

from faultledger.core import views
from faultledger.core.repairs import views as repair_views
from tests.core.timeline import Timeline, actions

HOUR, DAY = 3600, 86_400
CHECKED = ["cordon", "verify"]


def checked(*nodes, at=0, **policy):
    timeline = Timeline(**policy)
    for node in nodes or "a":
        timeline.add(at, "node", node=node, devices=[{"id": "0", "serial": f"S-{node}"}, "1"], checks=True)
    return timeline


def boot(timeline, at, node="a", **fields):
    return actions(timeline.add(at, "repair", node=node, ok=True, **fields))


def test_a_release_is_checked_and_a_failing_test_keeps_the_node_out():
    timeline = checked()
    timeline.add(1, node="a", device="0", code="xid-79", assertion="once")
    boot(timeline, 2)
    assert actions(timeline.add(3, "check", node="a", ok=False)) == ["isolate", "escalate"]
    assert actions(timeline.add(4, "release", node="a")) == CHECKED
    assert actions(timeline.add(5, "check", node="a", ok=False)) == ["isolate", "escalate"]


def test_a_release_checks_no_node_that_was_in_service():
    timeline = checked()
    timeline.occur(1, level="SubHealthFault")
    assert actions(timeline.add(2, "release", node="a")) == ["release"]


def test_a_forced_release_of_a_device_is_not_undone_by_the_reboot_that_it_had():
    timeline = checked()
    timeline.add(1, node="a", device="0", code="xid-79", assertion="once")
    boot(timeline, 2)
    assert actions(timeline.add(3, "release", node="a", device="0", force=True)) == ["release"]
    assert views.node(timeline.state, "a").cleared_at is not None


def test_a_boot_counts_once_and_only_after_the_first_registration_and_the_last_pass():
    timeline = checked(at=1000)
    assert boot(timeline, 1001, time=900) == []
    assert boot(timeline, 2000, time=1900) == CHECKED
    assert actions(timeline.add(2100, "check", node="a", ok=True)) == ["release"]
    assert boot(timeline, 3000, time=1901) == []
    assert boot(timeline, 4000, time=3900) == CHECKED
    timeline.add(4001, "release", node="a", force=True)
    assert boot(timeline, 5000, time=3900) == []


def test_a_node_without_checks_is_not_checked_after_a_boot():
    timeline = Timeline()
    timeline.add(0, "node", node="a")
    assert boot(timeline, 10) == []


def test_routine_checks_neither_fill_the_guard_nor_wait_for_it():
    timeline = checked(*"abcd", guard={"max_nodes": 1})
    assert [boot(timeline, 1, node) for node in "abc"] == [CHECKED] * 3
    assert actions(timeline.occur(2, "d")) == ["isolate"]
    assert views.fleet(timeline.state).guard.out == 1


def test_a_node_that_is_back_after_retirement_is_checked_once_its_agent_registers():
    timeline = checked()
    timeline.add(1, "retire", node="a")
    assert timeline.add(DAY, "node", node="a", device_count=2) == []
    assert actions(timeline.add(DAY + 1, "node", node="A.example", aliases=["a"], checks=True)) == CHECKED


def test_a_retired_device_is_checked_although_it_was_in_service():
    assert actions(checked().add(1, "retire", node="a", device="1")) == CHECKED


@pytest.mark.parametrize(
    "devices",
    [[{"id": "0", "serial": "S-a"}, {"id": "1", "serial": "first"}], ["0", "1"], ["0", {"id": "1", "serial": "S-a"}]],
    ids=["first serial", "no serial", "another slot"],
)
def test_no_serial_is_replaced(devices):
    assert checked().add(1, "node", node="a", devices=devices, checks=True) == []


def test_an_agent_that_spells_serials_otherwise_than_the_table_takes_nothing_out():
    timeline = Timeline()
    timeline.add(0, "node", node="a", devices=[{"id": "0", "serial": "SN 123"}])
    assert timeline.add(1, "node", node="a", devices=[{"id": "0", "serial": "123"}], checks=True) == []


def test_it_waits_for_jobs_for_two_weeks_before_it_is_overdue():
    timeline = checked()
    timeline.add(0, "job", job="j", nodes=["a"])
    assert boot(timeline, 1) == ["cordon"]
    assert [(d["at"], d["action"]) for d in timeline.until(30 * DAY)] == [(1 + 14 * DAY, "overdue")]


@pytest.mark.parametrize(
    "work", [{"type": "scheduler", "node": "a", "busy": True}, {"type": "job", "job": "j", "nodes": ["a"]}]
)
def test_work_with_no_accelerators_holds_up_only_the_check_after_a_fault(work):
    timeline = checked()
    timeline.add(0, **work, cpu_only=True)
    assert boot(timeline, 1) == CHECKED
    timeline.occur(2, level="PreSeparateNPU")
    assert timeline.recover(3) == [] and not repair_views.outstanding_checks(timeline.state)


def test_a_pass_in_shadow_mode_lets_apply_resume_no_node():
    timeline = checked(shadow=True)
    boot(timeline, 1)
    assert actions(timeline.until(2)) == ["release"]
    assert views.node(timeline.state, "a").cleared_at is None


def test_a_failed_check_does_not_stop_that_work():
    timeline = checked()
    timeline.add(0, "job", job="j", nodes=["a"], cpu_only=True)
    timeline.add(1, "retire", node="a", device="0")
    assert timeline.add(2, "check", node="a", ok=False) == []
    assert actions(timeline.add(3, "job_end", job="j")) == ["repair"]


def test_a_new_serial_under_a_new_id_is_checked():
    devices = [{"id": "GPU-new", "serial": "S-new"}, "1"]
    assert actions(checked().add(1, "node", node="a", devices=devices, checks=True)) == CHECKED
