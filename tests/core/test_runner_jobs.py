"""Standby nodes, jobs that restart themselves, and faults that are reported after the job's end."""

from faultledger.core import views
from faultledger.core.jobs import views as job_views
from faultledger.core.jobs.runner_view import placement_view
from faultledger.core.repairs import views as repair_views
from tests.core.timeline import Timeline, actions


def running(standby=("c", "d"), **settings):
    timeline = Timeline()
    timeline.add(0, "job", job="j", nodes=["a", "b"], standby=list(standby), runner=True, attempt=0, **settings)
    return timeline


def place(timeline, at, nodes, **fields):
    return timeline.add(at, "job", job="j", nodes=nodes, runner=True, attempt=0, **fields)


def test_a_standby_node_is_occupied_but_its_fault_interrupts_nothing():
    timeline = running()
    for node in "cde":
        timeline.add(0, "node", node=node)
    assert [each.node for each in job_views.placements(timeline.state, devices=None).candidates] == ["e"]
    assert actions(timeline.add(1, node="c", code="xid-79")) == ["isolate"]
    assert actions(place(timeline, 2, ["a", "b"], standby=["d"])) == ["repair"]


def test_only_an_unfit_node_is_replaced_and_by_a_sound_standby_node():
    timeline = running()
    timeline.occur(1, "c")
    assert timeline.add(2, node="a", code="xid-31")[-1]["spares"] == ["a"]
    place(timeline, 3, ["a", "b"], recovery=1)
    assert timeline.add(4, node="a", code="xid-79")[-1]["spares"] == ["d"]
    assert actions(place(timeline, 5, ["d", "b"], recovery=2)) == ["recovered"]
    assert job_views.job(timeline.state, "j").standby == ["c", "a"]
    assert repair_views.repairs(timeline.state)[0].waits_for_jobs
    lost = timeline.add(6, "agent", job="j", message="fault", lost=["b"])[-1]
    assert (lost["nodes"], lost["spares"]) == (["b"], [None])


def test_the_prolog_and_a_late_answer_do_not_place_a_runner_s_job():
    timeline = running()
    crash = timeline.add(1, "agent", job="j", message="fault", ranks=[1], exit_code=3, error="ValueError: no")[-1]
    assert crash["reason"].endswith("exit code 3: ValueError: no")
    assert timeline.add(2, "job", job="j", nodes=list("abcd"), attempt=0, user="ann", account="ml") == []
    assert place(timeline, 3, ["c", "b"], recovery=7) == []
    job = job_views.job(timeline.state, "j")
    assert (job.state, job.pods, timeline.jobs[1].user, timeline.jobs[1].account) == ("recovering", 2, "ann", "ml")


def test_a_fault_stamped_before_the_end_counts_for_that_job_and_not_for_the_next():
    timeline = Timeline()
    for number in range(3):
        at = number * 1000
        timeline.add(at, "job", job=f"j{number}", nodes=["a"])
        timeline.add(at + 100, "job_end", job=f"j{number}")
        timeline.add(at + 101, "job", job="next", nodes=["a"])
        assert actions(timeline.add(at + 102, node="a", device="0", code="xid-31", assertion="once", time=at + 99)) == [
            "degrade"
        ]
        timeline.add(at + 500, "job_end", job="next")
    assert timeline.seen("rule", only=["cordon"]) == [(2132, "cordon", "device_blame")]
    assert {(job.job, job.health) for job in timeline.jobs.values() if job.faulty_nodes == ["a"]} >= {
        ("j0", "UnHealthy")
    }


def test_a_requeue_after_a_crash_that_was_reported_late_spends_the_budget():
    timeline = Timeline()
    timeline.add(0, "job", job="j", nodes=["a"], attempt=0, crash_retries=1)
    timeline.add(100, "job_end", job="j", attempt=0)
    timeline.add(101, node="a", code="xid-31", assertion="once", time=99)
    timeline.add(300, "job", job="j", nodes=["a"], attempt=1, crash_retries=1)
    assert timeline.add(400, node="a", code="xid-31", assertion="once")[-1]["action"] == "job_failed"
    assert timeline.jobs[1].health == "UnHealthy"


def test_a_reschedule_that_was_placed_stays_so_when_the_strategy_fails():
    timeline = Timeline()
    timeline.add(0, "job", job="j", nodes=["a", "b"], strategies=["recover"])
    timeline.occur(1, "b")
    timeline.add(2, "agent", job="j", recovery=1, message="stopped")
    timeline.add(20, "agent", job="j", recovery=1, message="offer", strategies=["recover"])
    timeline.add(21, "job", job="j", nodes=["a", "c"], strategies=["recover"])
    timeline.add(22, "agent", job="j", recovery=1, message="result", strategy="recover", ok=False)
    steps = [(step.action, step.outcome) for step in timeline.recoveries[1, 1].steps]
    assert steps[2:4] == [("change_strategy", "failed"), ("reschedule", "placed")]


def test_faults_past_a_node_s_limit_are_counted_together_and_a_known_code_still_opens():
    timeline = Timeline(max_open_faults=16)
    for number in range(100):
        timeline.add(0, node="a", code=f"err-{number}")
    assert actions(timeline.add(1, node="a", device="0", code="xid-79")) == ["isolate", "repair"]
    faults = {fault.code: fault.repeats for fault in views.node(timeline.state, "a").faults}
    assert (len(faults), faults["too-many-faults"]) == (18, 83)
    assert actions(timeline.occur(2)) == ["isolate"]


def meeting(number, leader="a"):
    addresses = {"leader_addr": leader, "leader_port": 20000, "master_addr": leader, "master_port": 20001}
    return {"round": number, "leader": leader, **addresses}


def test_only_the_first_placement_and_the_first_fault_of_a_round_count():
    timeline = running(rendezvous=meeting(0))
    assert actions(timeline.add(1, "agent", job="j", message="fault", lost=["b"], recovery=1)) == ["reschedule"]
    restart = placement_view(timeline.state, "J").restart
    assert (restart.recovery, restart.replace, restart.lost) == (1, {"b": "c"}, ["b"])
    assert place(timeline, 2, ["a", "b"], standby=["c"], rendezvous=meeting(0)) == []  # giving back is no restart
    assert actions(place(timeline, 3, ["a", "c"], recovery=1, rendezvous=meeting(1))) == ["recovered"]
    assert place(timeline, 4, ["a", "d"], rendezvous=meeting(1, "d")) == []
    assert timeline.add(5, "agent", job="j", message="fault", lost=["a"], recovery=1) == []
    assert timeline.add(6, "stress_test", job="j", reason="a runner cannot") == []
    place(timeline, 7, ["a", "c"], standby=["d"], rendezvous=meeting(1))
    timeline.add(8, node="d", code="xid-79")
    view = placement_view(timeline.state, "j")
    assert (view.nodes, view.standby, view.faulty_standby, view.restart) == (["a", "c"], ["d"], ["d"], None)


def test_a_requeue_continues_the_job_though_its_epilog_has_the_next_attempt_s_number():
    timeline = running(standby=())
    timeline.add(1, node="a", code="xid-79")
    timeline.add(2, "job_end", job="j", attempt=1)
    assert actions(timeline.add(3, "job", job="j", nodes=["c", "b"], attempt=1)) == ["recovered"]
