"""Events from long before a job began, and faults from before an upgrade."""

import pytest

from faultledger.core import views
from faultledger.core.policy import builtin_defaults
from tests.core.timeline import Timeline, actions

DAY = 86_400


def with_job():
    timeline = Timeline()
    timeline.add(0, "job", job="j", nodes=["a"], sub_health="forceExit")
    return timeline


def xid(timeline, at, number, time):
    return actions(timeline.add(at, node="a", device="0", code=f"xid-{number}", assertion="once", time=time))


@pytest.mark.parametrize(
    ("number", "at_once", "after_the_job"),
    [(79, ["cordon"], ["isolate", "repair"]), (64, ["cordon", "escalate"], ["isolate"]), (31, [], ["degrade"])],
)
def test_an_old_event_waits_for_the_jobs_end(number, at_once, after_the_job):
    timeline = with_job()
    assert xid(timeline, 10, number, -2 * DAY) == at_once
    assert actions(timeline.add(20, "job_end", job="j")) == after_the_job


def test_an_event_from_the_day_before_interrupts_and_so_does_a_fresh_repeat_of_an_old_one():
    assert "reschedule" in xid(with_job(), 10, 79, -DAY)
    timeline = with_job()
    xid(timeline, 10, 79, -2 * DAY)
    assert xid(timeline, 20, 79, 19) == ["isolate", "repair", "reschedule"]


def test_a_fault_that_has_gone_on_for_days_is_no_old_event():
    assert "reschedule" in actions(with_job().occur(10, time=-2 * DAY))


def test_an_upgrades_catalogue_leaves_open_faults_at_their_level():
    timeline, older = Timeline(), builtin_defaults()
    del older["codes"]["xid-79"]
    timeline.add(0, "policy", policy={}, defaults=older)
    assert xid(timeline, 1, 79, 1) == ["degrade"]
    timeline.add(2, node="a", code="xid-79")
    assert timeline.add(3, "policy", policy={}, defaults=builtin_defaults(), upgrade=True) == []
    assert timeline.add(4, node="a", code="xid-79") == []
    assert {fault.level for fault in views.node(timeline.state, "a").faults} == {"SubHealthFault"}
    assert actions(timeline.add(5, node="b", code="xid-79")) == ["isolate", "repair"]


def test_an_old_event_spares_a_job_that_is_registered_after_it_was_read_and_a_fresh_one_does_not():
    timeline = Timeline()
    xid(timeline, 10, 119, -21 * DAY)
    assert actions(timeline.add(20, "job", job="j", nodes=["a"])) == ["cordon", "cancel_repair"]
    timeline = Timeline()
    xid(timeline, 10, 64, 10)
    assert actions(timeline.add(3 * DAY, "job", job="j", nodes=["a"])) == ["reschedule"]
