"""What the audit and the views say of faults, outages and recoveries."""

import pytest

from faultledger.core import views
from faultledger.core.jobs import views as job_views
from faultledger.model.times import SECOND
from tests.core.timeline import START, Timeline


def notes(timeline, kind):
    return [((note.at - START) / SECOND, note.text) for note in timeline.notes if note.kind == kind]


def outages(timeline):
    return [(outage.started_seq, outage.ended_seq) for outage in timeline.outages.values()]


def test_a_raised_fault_has_its_worst_level_and_a_note_that_names_the_rule():
    timeline = Timeline()
    timeline.occur(0, level="RestartBusiness")
    timeline.add(10, "policy", policy={})
    timeline.until(61)
    [fault] = views.node(timeline.state, "a").faults
    assert (fault.level, fault.rule, timeline.faults[1].level) == ("RestartNPU", "self_heal", "RestartNPU")
    [(at, text)] = notes(timeline, "level")
    assert at == 60 and "RestartNPU by self_heal" in text


def test_a_count_that_waited_for_the_software_window_goes_on_the_record_of_its_own_opening():
    timeline = Timeline()
    timeline.add(0, "job", job="j", nodes=["a"], reschedule="observe")
    timeline.occur(0)
    timeline.recover(1)
    timeline.occur(20)
    timeline.until(31)
    assert timeline.faults[4].counted is None
    timeline.until(51)
    assert "2 of 3" in timeline.faults[4].counted


def test_a_fault_that_returns_ends_probation_and_its_closing_starts_it_again():
    timeline = Timeline(probation=100)
    for at in (0, 50):
        timeline.occur(at)
        timeline.recover(at + 10)
    timeline.until(1000)
    assert timeline.seen() == [(0, "isolate"), (160, "release")]
    assert [at for at, _ in notes(timeline, "probation")] == [10, 60]


def test_an_outage_runs_from_a_nodes_first_cordon_to_its_last_release():
    timeline = Timeline()
    timeline.occur(0, device=0, level="PreSeparate")
    timeline.occur(1, device=1, level="PreSeparate")
    timeline.add(2, "release", node="a")
    assert timeline.seen("seq") == [(0, "cordon", 1), (1, "cordon", 2), (2, "release", 3), (2, "release", 4)]
    assert outages(timeline) == [(1, 4)]


def test_an_outage_goes_on_when_one_entry_moves_a_cordon_between_devices():
    timeline = Timeline()
    timeline.occur(0, device="GPU-1", level="PreSeparate")
    timeline.add(1, "node", node="a", devices=[{"id": 0, "aliases": ["GPU-1"]}])
    assert timeline.seen("device")[1:] == [(1, "release", "GPU-1"), (1, "cordon", "0")]
    assert outages(timeline) == [(1, None)]


@pytest.mark.parametrize(
    ("entry", "health"),
    [
        ({"type": "agent", "message": "fault", "ranks": [1]}, ("UnHealthy", [1])),
        ({"type": "stress_test"}, ("Healthy", [])),
    ],
    ids=["crash", "stress test"],
)
def test_a_job_is_unhealthy_while_it_recovers_from_a_fault_but_not_while_it_is_tested(entry, health):
    timeline = Timeline()
    timeline.add(0, "job", job="j", nodes=["a", "b"], strategies=["recover"])
    timeline.add(1, job="j", **entry)
    job = job_views.job(timeline.state, "j")
    assert (job.state, job.health, job.faulty_ranks) == ("recovering", *health)


@pytest.mark.parametrize(("choice", "kind"), [("hotSwitch", "hot_switch"), ("graceExit", "sub_health")])
def test_a_hot_switch_is_recorded_apart_from_an_exit_for_sub_health(choice, kind):
    timeline = Timeline()
    timeline.add(0, "job", job="j", nodes=["a", "b"], sub_health=choice)
    timeline.occur(1, "b", level="SubHealth")
    assert [record.kind for record in timeline.recoveries.values()] == [kind]


@pytest.mark.parametrize(
    ("setting", "why"), [({"reschedule": "off"}, "rescheduling is off"), ({"crash_retries": 0}, "no hardware fault")]
)
def test_a_failed_job_is_told_which_setting_ended_it(setting, why):
    timeline = Timeline()
    timeline.add(0, "job", job="j", nodes=["a"], **setting)
    [decision] = timeline.add(1, "agent", job="j", message="fault")
    assert decision["action"] == "job_failed" and why in decision["reason"]
