"""A task as the check of new hardware and of accused nodes. The plain course is in docs/repairs.md."""

import pytest

from faultledger.core import views
from tests.core.test_campaigns import HOUR, Fleet
from tests.core.timeline import actions

TASKS = {"new_task": "burn-in", "accused_task": "fabric"}


def fleet_of(nodes="ab", **policy):
    """Its nodes were listed before the policy named a task."""
    fleet = Fleet(nodes)
    fleet.then("node", node="a", devices=[{"id": "0", "serial": "old"}])
    assert fleet.then("policy", policy={"checks": TASKS} | policy) == []
    return fleet


def task_of(fleet, node="a"):
    return views.agent_tasks(fleet.state, node, 15).check.task


@pytest.mark.parametrize(
    "entries",
    [
        [{"type": "node", "devices": [{"id": "0", "serial": "new"}]}],
        [{"type": "retire", "device": "0"}],
        [{"type": "retire"}, {"type": "node", "checks": True}],
        [{"type": "repair", "ok": True}, {"type": "retire", "device": "0"}],  # a plain check is outstanding
        [{"code": "E", "level": "SeparateNPU", "device": "0"}, {"type": "retire", "device": "0"}],
    ],
)
def test_new_hardware_gets_the_task_and_only_until_it_has_passed(entries):
    fleet = fleet_of()
    for entry in entries:
        fleet.then(node="a", **entry)
    fleet.reload()
    assert task_of(fleet) == "burn-in" and fleet.wait(3 * HOUR) == []
    fleet.then("check", node="a", ok=True)
    assert fleet.out == []
    fleet.then("repair", node="a", ok=True)
    assert task_of(fleet) is None


def test_installing_an_agent_on_a_node_that_was_listed_before_takes_nothing_out():
    fleet = Fleet("a", checks=False)
    fleet.then("policy", policy={"checks": TASKS})
    assert fleet.then("node", node="a", checks=True) == []


def test_a_fleet_that_is_listed_for_the_first_time_is_not_taken_out_at_once():
    fleet = fleet_of(guard={"max_nodes": 2})
    new = [f"n{number}" for number in range(12)]
    for node in new:
        fleet.then("node", node=node, checks=True)
    passed = []
    while fleet.out:
        assert len(fleet.out) <= 2 + 3 and task_of(fleet, fleet.out[0]) == "burn-in"
        passed.append(fleet.out[0])
        fleet.then("check", node=passed[-1], ok=True)
    assert sorted(passed) == sorted(new)


def test_an_accused_node_gets_its_own_task():
    fleet = fleet_of()
    fleet.then("job", job="j", nodes=["a", "b"], runner=True)
    for _ in range(2):
        fleet.then("agent", job="j", message="fault", symptom="hang", culprit="a")
        fleet.then("job", job="j", nodes=["a", "b"], runner=True)
    fleet.then("job_end", job="j")
    assert task_of(fleet) == "fabric"


def test_the_task_waits_for_any_job_and_outlasts_the_reboot_after_a_failure():
    fleet = fleet_of()
    fleet.then("scheduler", node="a", busy=True, cpu_only=True)
    assert actions(fleet.then("retire", node="a", device="0")) == ["cordon"]
    assert actions(fleet.then("scheduler", node="a")) == ["verify"]
    assert "repair" in actions(fleet.then("check", node="a", ok=False))
    fleet.then("repair", node="a", ok=True)
    assert task_of(fleet) == "burn-in"


def test_a_task_that_cannot_run_is_asked_for_once_more_and_a_new_name_takes_effect_at_once():
    fleet = fleet_of()
    fleet.then("retire", node="a", device="0")
    assert actions(fleet.then("check", node="a", ok=None)) == ["verify"]
    assert [each["task"] for each in fleet.then("policy", policy={"checks": {"new_task": "other"}})] == ["other"]
    assert actions(fleet.then("check", node="a", ok=None)) == ["escalate"]


@pytest.mark.parametrize("has_claimed", [False, True])
def test_an_agent_s_pass_returns_the_node_only_if_it_took_the_task_on(has_claimed):
    fleet = fleet_of()
    verify = fleet.then("retire", node="a", device="0")[-1]
    if has_claimed:
        fleet.then("claim", node="a", decision=verify["seq"], by="agent:1")
    decisions = fleet.then("check", node="a", ok=True, source="agent", decision=verify["seq"])
    assert actions(decisions) == ["release" if has_claimed else "escalate"]
    assert has_claimed or "did not run burn-in: upgrade the agent" in decisions[0]["reason"]


def test_an_agent_s_pass_of_a_check_with_no_task_needs_no_claim():
    fleet = fleet_of()
    fleet.then("repair", node="a", ok=True)
    assert actions(fleet.then("check", node="a", ok=True, source="agent")) == ["release"]
