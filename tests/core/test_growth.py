"""Twice the load takes about twice the work. Work is counted, as lines run and items sorted, and never timed."""

import builtins
import sys

import pytest

from faultledger.core import views
from tests.core.timeline import Timeline, actions


def listed(timeline, size, rack=lambda number: None):
    nodes = [f"n{number}" for number in range(size)]
    for number, node in enumerate(nodes):
        timeline.add(0, "node", node=node, rack=rack(number), devices=[0, 1, 2, 3])
    return nodes


def racks_fail_one_after_another(timeline, size):
    for number, node in enumerate(listed(timeline, size, lambda number: f"r{number // 3}")):
        timeline.occur(1 + number / 1000, node)
    yield
    assert actions(timeline.until(60)).count("incident_opened") == 1


def each_rack_fails_with_another_code(timeline, size):
    for number, node in enumerate(listed(timeline, size, lambda number: f"r{number // 3}")):
        timeline.occur(1 + number / 1000, node, f"E{number // 3}")
    yield
    assert actions(timeline.until(60)).count("incident_opened") == size // 3


def a_fleet_makes_up_its_checks(timeline, size):
    timeline.add(0, "policy", policy={"checks": {"at_a_time": size // 20}})
    for node in (nodes := listed(timeline, size)):
        timeline.add(0, "node", node=node, checks=True)
    for node in nodes:
        timeline.add(1, "repair", node=node, ok=True, time=1)
    for node in nodes[:10]:
        timeline.add(2, "check", node=node, ok=False)
    yield
    decisions = timeline.add(3, "resume_checks")
    for decision in decisions:
        if decision["action"] == "verify":
            decisions += timeline.add(3, "check", node=decision["node"], ok=True)
    assert actions(decisions).count("verify") == size


def an_incident_has_jobs_on_each_node(timeline, size):
    for node in listed(timeline, size, lambda _: "r"):
        for number in range(8):
            timeline.add(0, "job", job=f"{node}.{number}", nodes=[{"node": node, "devices": [1]}])
        timeline.occur(0, node, device=0)
    yield
    [opened] = timeline.until(60)
    assert opened["jobs"] == sorted(timeline.state.jobs)


def faults_come_after_their_job_has_ended(timeline, size):
    nodes = listed(timeline, size)
    timeline.add(0, "job", job="j", nodes=nodes)
    timeline.add(10, "job_end", job="j")
    yield
    for node in reversed(nodes):
        timeline.add(11, node=node, code="xid-13", device=0, time=5)
        timeline.add(11, node=node, code="xid-13", time=5)
    [record] = timeline.jobs.values()
    assert (record.faulty_nodes, record.faulty_ranks) == (nodes[::-1], list(range(4 * size)))


def no_node_can_give_up_its_place(timeline, size):
    first, *others = listed(timeline, size)
    for node in others:
        timeline.occur(1, node, level="ManuallySeparateNPU")
    assert actions(timeline.occur(2, first, "E2")) == ["degrade"]
    yield
    for _ in range(size):
        timeline.add(3, "tick")


def only_unlisted_nodes_wait_for_an_exchange(timeline, size):
    for number in range(60):
        timeline.occur(1, f"stray{number}", f"E{2 + number % 7}")
    for node in listed(timeline, size):
        timeline.occur(2, node)
    yield
    for _ in range(size):
        timeline.add(3, "tick")


def each_waiting_node_has_another_code(timeline, size):
    nodes = listed(timeline, size)
    yield
    for node in nodes:
        timeline.occur(1, node, f"code-{node}")


def snapshots_follow_many_closed_faults(timeline, size):
    for number in range(size):
        timeline.recover(0, code=f"E{number}")
    yield
    for _ in range(size):
        timeline.add(1, "snapshot", node="a")


def work_of(load, size):
    """Of the part after the load's `yield`."""
    steps, work = load(Timeline(), size), 0
    next(steps)

    def trace(*_):
        nonlocal work
        work += 1
        return trace

    def counting_sorted(items, *, plain=sorted, **options):
        nonlocal work
        ordered = plain(items, **options)
        work += len(ordered)
        return ordered

    earlier = sys.gettrace()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builtins, "sorted", counting_sorted)
        sys.settrace(trace)
        try:
            next(steps, None)
        finally:
            sys.settrace(earlier)
    return work


@pytest.mark.parametrize(
    "load",
    [
        racks_fail_one_after_another,
        each_rack_fails_with_another_code,
        a_fleet_makes_up_its_checks,
        an_incident_has_jobs_on_each_node,
        faults_come_after_their_job_has_ended,
        no_node_can_give_up_its_place,
        only_unlisted_nodes_wait_for_an_exchange,
        each_waiting_node_has_another_code,
        snapshots_follow_many_closed_faults,
    ],
)
def test_twice_the_load_is_twice_the_work(load):
    assert work_of(load, 240) < 2.15 * work_of(load, 120)


def test_devices_past_a_node_s_limit_are_counted_together_and_a_known_code_or_listed_device_still_opens():
    timeline = Timeline(max_open_faults=16)
    timeline.add(0, "node", node="a", devices=["gpu"])
    for number in range(100):
        timeline.occur(0, device=f"veth{number}", level="SubHealth")
        timeline.recover(0, device=f"veth{number}")
    [overflow] = views.node(timeline.state, "a").faults
    assert (overflow.code, overflow.repeats) == ("too-many-faults", 67) and "limit of 32 devices" in overflow.message
    assert len(timeline.state.nodes["a"].targets) == 33
    assert timeline.occur(1, device="gpu")[0]["device"] == "gpu"
    assert timeline.add(1, node="a", device="new", code="xid-79")[0]["device"] == "new"
    timeline.add(2, "retire", node="a")
    assert timeline.occur(3, device="veth100")[0]["device"] == "veth100"
