"""What a window hides, and what becomes of that at its end."""

import pytest

from faultledger.core import views
from tests.core.timeline import Timeline, actions


def in_window(*before, checks=True):
    timeline = Timeline()
    timeline.add(0, "node", node="a", checks=checks)
    for entry in before:
        timeline.add(0, **entry)
    timeline.add(1, "window", nodes=["a"], for_=99)
    return timeline


def xid(timeline, at, number):
    return actions(timeline.add(at, node="a", device="0", code=f"xid-{number}", assertion="once"))


@pytest.mark.parametrize(
    "work",
    [
        {"type": "job", "job": "j", "nodes": ["a"], "reschedule": "observe"},
        {"type": "scheduler", "node": "a", "busy": True},
        {"type": "component", "kind": "apply"},
    ],
    ids=["job", "busy", "not yet applied"],
)
def test_a_fault_shows_until_jobs_are_known_to_have_left(work):
    assert xid(in_window(work), 2, 79) == ["isolate"]


def test_work_with_no_accelerators_is_no_job_to_wait_for():
    assert xid(in_window({"type": "scheduler", "node": "a", "busy": True, "cpu_only": True}), 2, 79) == []


def test_a_fault_that_showed_under_a_job_is_repaired_after_the_window():
    timeline = in_window({"type": "job", "job": "j", "nodes": ["a"]})
    xid(timeline, 2, 79)
    assert timeline.add(3, "job_end", job="j") == []
    assert actions(timeline.until(101)) == ["repair"]


@pytest.mark.parametrize(
    "job", [{"type": "job", "job": "j", "nodes": ["a"]}, {"type": "scheduler", "node": "a", "busy": True}]
)
def test_a_hidden_fault_shows_when_a_job_comes_after_all(job):
    timeline = in_window()
    xid(timeline, 2, 79)
    assert actions(timeline.add(3, **job))[0] == "isolate"


@pytest.mark.parametrize(("checks", "ending"), [(True, ["verify"]), (False, ["release", "isolate", "repair"])])
def test_an_event_is_discarded_only_where_a_check_follows(checks, ending):
    timeline = in_window(checks=checks)
    xid(timeline, 2, 79)
    assert actions(timeline.until(101)) == ending


def test_a_reboot_in_the_window_does_not_lose_a_fault_that_needs_a_new_part():
    timeline = in_window()
    xid(timeline, 2, 64)
    assert timeline.add(50, "repair", node="a", ok=True) == []
    assert actions(timeline.until(200)) == ["isolate", "escalate"]
    assert views.node(timeline.state, "a").node_action == "isolate"


def test_the_part_is_replaced_in_the_window():
    timeline = in_window()
    xid(timeline, 2, 64)
    timeline.add(50, "retire", node="a", device="0")
    assert actions(timeline.until(200)) == ["verify"]
