"""Jobs whose pods the scheduler lists, and whose runners place them."""

from faultledger.core.jobs import views as job_views
from faultledger.core.jobs.roster import job_of_pod
from faultledger.core.jobs.runner_view import placement_view
from faultledger.core.repairs import views as repair_views
from tests.core.test_runner_jobs import meeting
from tests.core.timeline import Timeline, actions


class PodJob(Timeline):
    """A pod is written as its node and its index: `a0`. That is its UID too."""

    def __init__(self, pods="a0 b1 c2", placed="a0 b1", **policy):
        super().__init__(**policy)
        self.at, self.round, self.size = 0, -1, len(pods.split())
        self.list(pods)
        if placed:
            self.place(placed)

    def send(self, kind="report", **fields):
        self.at += 1
        return self.add(self.at, kind, **fields)

    def list(self, pods, starting="", **fields):
        listed = [
            {
                "name": "p",
                "uid": pod,
                "node": pod[0],
                "index": int(pod[1]),
                "address": None if pod in starting else "::1",
            }
            for pod in pods.split()
        ]
        nodes = sorted({pod["node"] for pod in listed})
        return self.send("job", job="j", nodes=nodes, pods=listed, size=self.size, account="ml", **fields)

    def place(self, placed, is_next=True, **fields):
        names = [f"p.{pod}" for pod in placed.split()]
        rendezvous = meeting(self.round + is_next, names[0])
        decisions = self.send("job", job="j", nodes=names, runner=True, by_owner=True, rendezvous=rendezvous, **fields)
        self.round = self.view.rendezvous.round if self.view.rendezvous else -1
        return decisions

    def lose(self, pod):
        return self.send("agent", job="j", message="fault", lost=[f"p.{pod}"])

    @property
    def view(self):
        return placement_view(self.state, "j")

    @property
    def leaving(self):
        return job_views.job(self.state, "j").leaving


def test_the_spare_takes_a_faulty_pod_s_rank_and_its_replacement_is_the_next_spare():
    job = PodJob()
    assert (job.view.nodes, job.view.standby, job_of_pod(job.state, "c2")) == (["p.a0", "p.b1"], ["p.c2"], "j")
    decisions = job.send(node="a", code="xid-79")
    assert actions(decisions) == ["isolate", "repair", "reschedule", "give_back"]
    assert (decisions[2]["spares"], decisions[3]["nodes"], job.leaving) == (["c"], ["a"], ["a0"])
    assert job.view.restart.replace == {"p.a0": "p.c2"}
    assert actions(job.place("c2 b1", recovery=1)) == ["recovered"]
    assert job.view.standby == []
    assert repair_views.repairs(job.state)[0].waits_for_jobs
    job.list("b1 c2")
    assert not repair_views.repairs(job.state)[0].waits_for_jobs
    assert (job.leaving, job_of_pod(job.state, "a0")) == ([], None)
    job.list("d0 b1 c2", starting="d0")
    assert job.view.standby == []
    job.list("d0 b1 c2")
    assert (job.view.nodes, job.view.standby, job.view.rendezvous.round) == (["p.c2", "p.b1"], ["p.d0"], 1)
    assert (job.jobs[1].account, job.jobs[1].pods) == ("ml", 2)


def test_with_no_spare_the_job_waits_for_the_replacement_and_holds_up_no_repair():
    job = PodJob("a0 b1")
    job.send(node="b", code="xid-79")
    assert (job.view.restart.replace, job.leaving) == ({"p.b1": None}, ["b1"])
    job.list("a0")
    assert not repair_views.repairs(job.state)[0].waits_for_jobs
    assert job.list("a0 c1") == []
    assert job.view.restart.replace == {"p.b1": "p.c1"}
    assert actions(job.place("a0 c1", recovery=1)) == ["recovered"]


def test_the_spare_that_has_run_longest_keeps_its_turn_when_the_faulty_pod_s_replacement_comes():
    job = PodJob()
    job.send(node="a", code="xid-79")
    job.list("d0 b1 c2")
    assert job.view.restart.replace == {"p.a0": "p.c2"}


def test_a_node_s_fault_moves_all_its_pods_and_a_lost_pod_moves_alone():
    job = PodJob("a0 a1 b2 a3 c4 c5", "a0 a1 b2")
    assert [each["nodes"] for each in job.lose("a1")] == [["a"], ["a"]]
    assert (job.view.restart.replace, job.leaving) == ({"p.a1": "p.a3"}, ["a1"])
    job.place("a0 a3 b2", recovery=1)
    job.list("a0 a1x b2 a3 c4 c5")
    job.send(node="a", code="xid-79")
    assert job.view.restart.replace == {"p.a0": "p.c4", "p.a3": "p.c5"}
    assert sorted(job.leaving) == ["a0", "a1x", "a3"]


def test_a_spare_is_given_back_for_a_fault_or_when_its_runner_is_lost_and_that_stops_nothing():
    job = PodJob("a0 b1 c2 d3")
    assert actions(job.send(node="c", code="xid-79")) == ["isolate", "give_back"]
    assert actions(job.place("a0 b1", is_next=False, give_back=["p.d3", "p.a0", "other"])) == ["give_back"]
    assert (job.leaving, job.view.standby, job.view.restart) == (["c2", "d3"], [], None)


def test_a_crash_restarts_in_place_but_for_a_pod_that_has_gone_meanwhile():
    job = PodJob()
    job.send("agent", job="j", message="fault", ranks=[0], culprit="p.a0")
    assert (job.view.restart.replace, job.state.jobs["j"].recovery.culprit) == ({}, "a")
    job.list("a0 c2")
    assert (job.view.restart.replace, job.leaving) == ({"p.b1": "p.c2"}, [])


def test_a_pod_that_is_only_accused_stands_by():
    job = PodJob()
    for recovery in (1, 2):
        job.send("agent", job="j", message="fault", ranks=[1], culprit="p.b1", symptom="crash")
        job.place("a0 c2" if job.view.restart.replace else "a0 b1", recovery=recovery)
    assert (job.view.nodes, job.view.standby, job.leaving) == (["p.a0", "p.c2"], ["p.b1"], [])


def test_a_runner_can_use_only_listed_pods_and_can_list_none():
    job = PodJob()
    job.place("a0 z9")
    job.send("job", job="j", nodes=["a", "z"], runner=True, by_owner=True, rendezvous=meeting(1))
    assert job.view.rendezvous.round == 0
    foreign = [{"name": "p", "uid": "z9", "node": "z", "index": 0}]
    job.place("a0 c2", pods=foreign, account="other", filters={"codes": {"xid-79": 60}})
    job.send("job", job="own", nodes=["z"], pods=foreign, by_owner=True)
    shown = job_views.job(job.state, "j")
    assert (shown.account, shown.settings["filters"]["codes"], job_of_pod(job.state, "z9")) == ("ml", {}, None)


def test_a_failure_lasts_until_every_pod_is_new():
    job = PodJob()
    job.send("job_end", job="j", exit_code=3, by_owner=True)
    job.list("d0 c2")
    assert actions(job.send(node="b", code="xid-79")) == ["isolate", "repair"]
    assert job.view.exit_code == 3
    job.list("e0 f1 g2")
    assert (job.view.exit_code, job.view.rendezvous, job.view.nodes) == (None, None, [])
    job.send("job_end", job="j")
    assert (job.view.pods, job_of_pod(job.state, "e0")) == ([], None)


def test_a_pod_that_starts_after_the_success_learns_of_it():
    job = PodJob()
    job.send("job_end", job="j", exit_code=0, by_owner=True)
    job.list("d2")
    assert job.view.exit_code == 0


def test_no_runner_places_a_job_that_has_not_opted_in():
    job = PodJob(placed="z9")
    job.list("a0 b1 c2", reschedule="observe")
    job.place("a0 b1")
    assert (job.view.observed, job.view.rendezvous) == (True, None)


def test_a_job_with_none_of_its_pods_left_starts_afresh():
    job = PodJob("a0", "a0")
    job.send(node="a", code="xid-79")
    assert actions(job.list("b0")) == ["recovered"]
    assert job.view.rendezvous is None


def test_no_spare_takes_the_only_rank_until_its_pod_has_ended():
    job = PodJob("a0 b1", "a0")
    job.lose("a0")
    assert job.view.restart.replace == {"p.a0": None}
    job.list("c0 b1", stopping=["a0"])
    assert job.view.restart.replace == {"p.a0": None} and job_views.job(job.state, "j").may_still_train == ["a0"]
    job.list("c0 b1")
    assert job.view.restart.replace == {"p.a0": "p.b1"}


def test_a_job_does_not_start_afresh_beside_its_pods_that_have_not_ended():
    job = PodJob("a0 b1")
    job.list("c0 d1", stopping=["a0", "b1"])
    job.lose("a0")
    assert job.view.restart.replace == {"p.a0": None, "p.b1": None}
    job.list("c0 d1", stopping=["a0"])
    assert job.view.restart.replace == {"p.a0": "p.c0", "p.b1": "p.d1"}


def test_pods_that_are_cut_off_together_and_found_lost_in_turn_are_not_all_replaced():
    job = PodJob("a0 b1 c2 d3")
    job.lose("a0")
    job.place("c2 b1", recovery=1)
    job.list("b1 c2 d3", stopping=["a0"])
    job.lose("b1")
    assert job.view.restart.replace == {"p.b1": None}


def test_a_pod_that_has_led_a_later_round_has_stopped_the_earlier_one():
    job = PodJob("a0 b1 c2 d3")
    job.lose("b1")
    job.place("a0 c2", recovery=1)
    job.list("a0 c2 d3", stopping=["b1"])
    job.lose("a0")
    assert job.view.restart.replace == {"p.a0": "p.d3"}


def test_an_entry_that_places_the_job_by_nodes_drops_its_pods():
    job = PodJob()
    job.send("job", job="j", nodes=["x"])
    assert job.view.nodes == ["p.a0", "p.b1"]
    job.send("job", job="j", nodes=["x"], runner=True)
    assert (job.view.nodes, job.view.pods) == (["x"], [])


def test_nothing_is_given_back_in_shadow_mode():
    job = PodJob(shadow=True)
    job.send(node="a", code="xid-79")
    job.send(node="c", code="xid-79")
    assert job.leaving == []


def test_a_list_that_crossed_a_fault_does_not_pass_for_the_restart():
    job = PodJob(placed="")
    assert "reschedule" in actions(job.send(node="a", code="E", level="RestartBusiness"))

    assert not job.list("a0 b1 c2", starting="c2")
    assert actions(job.list("d0 e1 f2", recovery=1)) == ["recovered"]


def test_on_a_shared_node_only_the_nodes_fault_or_a_reboot_interrupts():
    job = Timeline()
    job.add(0, "job", job="j", nodes=[{"node": "a", "device_count": 2}, {"node": "b", "device_count": 3}])
    job.add(1, "node", node="b", devices=list("01234567"))

    assert "reschedule" not in actions(job.add(5, node="b", device="1", code="E", level="SeparateNPU"))
    [restart] = [each for each in job.add(6, node="b", device="7", code="xid-79") if each["action"] == "reschedule"]
    assert restart["ranks"] == [2, 3, 4]


def test_work_that_waits_for_a_spare_s_node_goes_on_when_the_job_starts_over_elsewhere():
    job = PodJob(guard=None)
    job.send("node", node="c", checks=True)
    job.send("test", name="x", task="t", nodes=["c"])
    job.send("tick")
    job.list("d0 e1 f2")
    assert job.seen("nodes", only=["run_task"]) == []
    assert actions(job.send("tick")) == ["run_task"]
