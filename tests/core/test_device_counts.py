"""The inventory says how many accelerators a node has."""

import pytest

from faultledger.core.inventory import views as inventory_views
from tests.core.timeline import Timeline, actions

DAY = 86_400


def gpus(*buses):
    return [{"id": str(index), "aliases": [f"0000:{bus:02}:00.0"]} for index, bus in enumerate(buses)]


def agent(timeline, at, devices):
    return actions(timeline.add(at, "node", node="a", devices=devices, checks=True))


def test_a_node_that_comes_back_with_a_gpu_missing_cannot_pass_and_no_id_moves():
    timeline = Timeline()
    agent(timeline, 0, gpus(10, 11, 12))
    timeline.add(1, "repair", node="a", ok=True)
    assert agent(timeline, 2, gpus(10, 12)) == ["repair"]
    assert timeline.add(3, "check", node="a", ok=True) == []
    assert timeline.state.resolve_device("a", "0000:12:00.0") == "2"
    timeline.add(4, "repair", node="a", ok=True)
    assert agent(timeline, 5, gpus(10, 11, 12)) == ["verify"]


def test_an_agent_that_finds_fewer_than_the_scheduler_counted_until_an_operator_lowers_that():
    timeline = Timeline()
    timeline.add(0, "node", node="a", device_count=3)
    assert agent(timeline, 1, gpus(10, 12)) == ["cordon", "repair"]
    assert timeline.add(2, "node", node="a", devices=["0", "1"], observed=True) == []
    assert actions(timeline.add(3, "node", node="a", devices=["0", "1"])) == ["cancel_repair", "verify"]
    assert agent(timeline, 4, gpus(10, 12)) == []


def test_mig_instances_that_come_and_go_are_no_missing_gpus():
    timeline = Timeline()
    timeline.add(0, "node", node="a", devices=["m0", "m1", "m2"])
    instances = [{"id": f"0:{number}", "parent": "0"} for number in range(3)]
    assert agent(timeline, 1, [*gpus(10), *instances]) == agent(timeline, 2, gpus(10)) == []


@pytest.mark.parametrize(("back_at", "expected"), [(900, []), (2000, [(910, "cordon"), (2000, "release")])])
def test_a_schedulers_count_that_stays_low_cordons_and_orders_no_repair(back_at, expected):
    timeline = Timeline()
    timeline.add(0, "node", node="a", device_count=8)
    timeline.add(10, "node", node="a", device_count=7)
    timeline.add(500, "node", node="a", device_count=0)
    timeline.add(600, "node", node="a", rack="r")
    assert inventory_views.inventory(timeline.state)[0].low_count == 0
    timeline.add(back_at, "node", node="a", device_count=8)
    timeline.until(DAY)
    assert timeline.seen() == expected


def test_where_an_agent_runs_the_schedulers_count_is_not_believed():
    timeline = Timeline()
    timeline.add(0, "node", node="a", device_count=2)
    timeline.add(10, "node", node="a", device_count=1)
    agent(timeline, 20, gpus(10, 11))
    timeline.add(30, "node", node="a", device_count=1)
    timeline.until(DAY)
    assert not timeline.decisions


def test_a_release_does_not_hide_a_device_that_is_still_missing():
    timeline = Timeline()
    agent(timeline, 0, gpus(10, 11))
    agent(timeline, 1, gpus(10))
    timeline.add(2, "release", node="a")
    assert timeline.add(3, "check", node="a", ok=True) == []
    for at, count in ((4, 8), (5, 7)):
        timeline.add(at, "node", node="b", device_count=count)
    timeline.until(1000)
    assert actions(timeline.add(1000, "release", node="b")) == ["release"]
    assert [(d["at"], d["action"]) for d in timeline.until(2000) if d["node"] == "b"] == [(1900, "cordon")]


@pytest.mark.parametrize(
    ("count", "found", "is_missing"), [(32, 8, False), (16, 4, False), (16, 8, True), (8, 4, True)]
)
def test_a_schedulers_count_of_shares_yields_to_the_first_agent(count, found, is_missing):
    timeline = Timeline()
    timeline.add(0, "node", node="a", device_count=count)
    assert bool(agent(timeline, 1, gpus(*range(found)))) == is_missing


def test_a_node_that_is_removed_while_its_count_dips_is_not_cordoned():
    timeline = Timeline()
    for at, count in enumerate((8, 0)):
        timeline.add(at, "node", node="a", device_count=count)
    timeline.add(60, "scheduler", node="a", off=True)
    assert not timeline.until(DAY)
