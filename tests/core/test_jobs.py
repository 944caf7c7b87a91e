"""Recoveries, stress tests and spares, beyond the shared scenarios."""

import pytest

from faultledger.core.jobs import views as job_views
from tests.core.timeline import Timeline, actions

EVERY_STRATEGY = ["retry", "recover-in-place", "recover", "elastic-training", "dump"]


def pods(*nodes):
    return [{"node": node, "devices": ["0", "1"]} for node in nodes]


class Training(Timeline):
    """Job j on nodes a, b and c."""

    def __init__(self, **settings):
        super().__init__(guard=None)
        self.settings = settings
        self.place(0, "a", "b", "c")

    def place(self, at, *nodes, **more):
        return self.add(at, "job", job="j", nodes=pods(*nodes), **self.settings | more)

    def say(self, at, message, **fields):
        return self.add(at, "agent", job="j", message=message, recovery=self.job.recoveries or None, **fields)

    def offer(self, at, strategies=EVERY_STRATEGY):
        self.say(at, "stopped")
        return self.say(at + 11, "offer", strategies=strategies)[-2:]

    @property
    def job(self):
        return job_views.job(self.state, "j")

    def steps(self, *fields):
        return [(d["action"], *map(d.get, fields)) for d in self.decisions if "job" in d]


def test_a_failed_retry_falls_to_the_next_strategy_that_is_not_excluded():
    training = Training(strategies=EVERY_STRATEGY)
    training.say(1, "fault", ranks=[2], kind="hccl")
    training.offer(2)
    training.say(20, "result", strategy="retry", ok=False, exclude=["recover-in-place"])
    training.say(21, "result", strategy="recover", ok=True)
    assert [strategy for action, strategy in training.steps("strategy") if strategy] == ["retry", "recover"]
    [record] = training.recoveries.values()
    assert (record.outcome, record.hardware) == ("recovered", False)
    assert [step.outcome for step in record.steps] == ["stopped", "offered", "failed", "ok", "ok", "recovered"]


@pytest.mark.parametrize(
    ("node", "level", "strategy"),
    [("b", "RestartBusiness", "recover-in-place"), ("b", "SeparateNPU", "recover"), ("a", "SeparateNPU", "dump")],
)
def test_the_cheapest_strategy_that_can_work_is_chosen(node, level, strategy):
    training = Training(strategies=EVERY_STRATEGY)
    training.occur(1, node, level=level, device=0)
    training.offer(2)
    assert training.seen("strategy", only=["change_strategy"]) == [(13, "change_strategy", strategy)]


def test_a_fault_opens_one_recovery_and_another_when_it_is_raised_to_isolate():
    training = Training(strategies=["retry"])
    training.add(1, node="b", device=0, code="80E01801")
    training.offer(2)
    training.say(14, "result", strategy="retry", ok=True)
    training.add(15, node="b", device=0, code="80E01801")
    training.until(62)
    training.offer(62)
    assert training.seen("recovery", only=["stop_train"]) == [(1, "stop_train", 1), (61, "stop_train", 2)]
    assert training.steps("strategy")[-2:] == [("change_strategy", "exit"), ("reschedule", None)]


def test_only_crashes_use_up_the_budget_and_only_job_end_resets_it():
    training = Training(crash_retries=1)
    training.say(1, "fault", ranks=[0])
    training.place(2, "a", "b", "c")
    training.occur(3, "c")
    training.place(4, "a", "b", "d")
    training.say(5, "fault", ranks=[99])
    assert [step for (step,) in training.steps()] == ["reschedule", "recovered"] * 2 + ["job_failed"]
    assert training.job.state == "failed"
    training.add(6, "job_end", job="j")
    training.place(7, "a", "b", "d")
    assert [(d["action"], d["recovery"]) for d in training.say(8, "fault")] == [("reschedule", 1)]


def test_a_placement_opens_a_recovery_only_onto_an_isolated_target():
    training = Training()
    training.occur(1, "d", level="RestartBusiness", ttl=1000)
    training.add(1, "hold", node="e", device=1, action="isolate")
    assert training.place(2, "a", "b", "d") == []
    [decision] = training.place(3, "a", "e", "d")
    assert (decision["action"], decision["ranks"], decision["level"]) == ("reschedule", [3], "SeparateNPU")


def test_a_fault_that_needs_a_reboot_interrupts_a_job_on_the_nodes_other_devices():
    training = Training()
    assert training.add(1, node="b", device=7, code="xid-79", assertion="once")[-1]["ranks"] == [2, 3]


def test_a_thousand_nodes_that_fail_together_give_one_recovery():
    training = Training(strategies=["recover"])
    nodes = [f"n{number}" for number in range(1001)]
    training.place(0, *nodes)
    for node in nodes[1:]:
        training.occur(1, node)
    training.offer(2)
    assert {recovery for _, recovery in training.steps("recovery")} == {1}
    assert training.decisions[-1]["nodes"] == nodes[1:]
    assert ("placement", "j") not in {(row.kind, row.key) for row in training.engine.drain().state}


def test_an_entry_for_an_earlier_attempt_has_no_effect_even_after_the_end():
    training = Training(attempt=2)
    training.add(1, "job_end", job="j", attempt=1)
    assert training.job
    training.add(2, "job_end", job="j", attempt=2)
    training.place(3, "a", attempt=1)
    assert training.job is None


def test_health_names_the_faulty_ranks():
    training = Training(reschedule="observe")
    assert (training.job.health, training.job.faulty_ranks) == ("Healthy", [])
    training.occur(1, "c", device=1, level="SubHealth")
    assert (training.job.health, training.job.faulty_ranks) == ("SubHealthy", [5])
    training.occur(2, "b")
    assert (training.jobs[1].health, training.jobs[1].faulty_ranks) == ("UnHealthy", [2, 3, 5])
    assert training.steps() == []


@pytest.mark.parametrize(
    ("choice", "first"), [("ignore", []), ("graceExit", ["save_and_exit"]), ("forceExit", ["reschedule"])]
)
def test_sub_health(choice, first):
    assert actions(Training(sub_health=choice).occur(1, "b", level="SubHealth")) == ["degrade", *first]


def test_a_hot_switch_moves_one_pod_at_a_time_and_gives_way_to_a_fault():
    training = Training(sub_health="hotSwitch", strategies=["recover"])
    training.occur(1, "b", level="SubHealth")
    training.occur(2, "c", level="SubHealth")
    training.place(3, "a", "s", "c")
    training.say(4, "result", strategy="migration", ok=True)
    training.occur(5, "s")
    training.until(100)
    assert training.steps("recovery", "nodes") == [
        ("hot_switch", 1, ["b"]),
        ("change_strategy", 1, ["b"]),
        ("recovered", 1, ["b"]),
        ("hot_switch", 2, ["c"]),
        ("stop_train", 3, ["s"]),
    ]


def test_our_own_outage_counts_against_no_deadline():
    training = Training(strategies=["recover"])
    training.occur(100, "b")
    training.add(5000, "stalled", since=400)
    training.reload()
    training.add(6000, "resumed")
    training.until(10_000)
    assert training.seen(only=["kill_master"]) == [(6600, "kill_master")]


def under_test():
    training = Training(strategies=["recover"])
    training.add(1, "stress_test", job="j", nodes=["b"])
    training.say(2, "stopped")
    assert training.steps("ranks") == [("pause_train", [2, 3]), ("stress_test", [2, 3])]
    return training


@pytest.mark.parametrize(
    ("results", "verdict", "untested"),
    [({2: 0, 3: 0}, "passed", []), ({2: 0, 3: 1}, "not_run", [3]), ({3: 0}, "not_run", [2])],
)
def test_a_stress_test_that_finds_nothing_continues_and_says_whether_it_ran(results, verdict, untested):
    training = under_test()
    [decision] = training.say(3, "tested", results=results)
    assert (decision["strategy"], decision["verdict"], decision["untested"]) == ("continue", verdict, untested)
    assert actions(training.say(4, "result", strategy="continue", ok=True)) == ["recovered"]


@pytest.mark.parametrize(
    ("code", "standings", "ranks"), [(2, ["isolate", "escalate"], [2, 3]), (3, [], [3]), (4, [], [3])]
)
def test_a_failed_stress_test_starts_a_recovery(code, standings, ranks):
    decisions = under_test().say(3, "tested", results={2: 0, 3: code})
    assert actions(decisions) == [*standings, "stop_train"]
    assert (decisions[-1]["recovery"], decisions[-1]["ranks"]) == (2, ranks)


def test_a_stress_test_hides_the_codes_that_it_provokes_and_is_not_awaited_for_ever():
    training = under_test()
    assert training.occur(3, "b", "80818C05", device=0) == []
    training.until(1000)
    assert training.seen()[2:] == [(902, "stop_train"), (902, "isolate")]


def test_a_new_placement_calls_a_stress_test_off():
    [decision] = under_test().place(3, "a")
    assert (decision["strategy"], decision["verdict"]) == ("continue", "not_run")


def test_pods_that_the_scheduler_has_moved_already_are_not_rescheduled():
    training = Training(strategies=["recover", "elastic-training"])
    training.occur(1, "b")
    training.place(2, "a", "s", "c")
    training.offer(3)
    training.until(900)
    assert training.steps("strategy")[2:] == [("change_strategy", "recover")]


def test_a_downgrade_that_named_no_rank_is_still_followed_by_an_upgrade():
    training = Training(strategies=["elastic-training"])
    training.say(1, "fault")
    training.offer(2)
    training.say(20, "result", strategy="downgrade", ok=True)
    assert training.job.state == "downgraded"
    assert training.place(30, "a", "b", "s")[0]["strategy"] == "upgrade"


def test_spares_are_scored_in_order_and_each_refusal_has_its_reason():
    training = Training(reschedule="pod")
    racks = {"b": "r1", "degraded": "r1", "far": "r2", "near": "r1", "full": "r1", "held": "r1", "rebooting": "r1"}
    for node, rack in racks.items():
        training.add(0, "node", node=node, rack=rack, devices=list(range(2 if node in ("b", "degraded") else 4)))
    training.add(0, "job", job="other", nodes=[{"node": "full", "devices": [0]}])
    training.occur(0, "degraded", device=0, level="SubHealth")
    training.add(0, "hold", node="held")
    training.add(0, node="rebooting", device=3, code="xid-79")
    ranking = job_views.placements(training.state, devices=2, rack="R1")
    assert [candidate.node for candidate in ranking.candidates] == ["full", "near", "far", "degraded"]
    assert {rejection.node: rejection.reason for rejection in ranking.rejected} == {
        "b": "too few free devices",
        "held": "the node is out of service",
        "rebooting": "the node needs a reboot",
    }
    decision = training.occur(1, "b")[-1]
    assert (decision["spares"], decision["spare_devices"]) == (["full"], [["1", "2"]])
    assert "full" in [rejection.node for rejection in job_views.placements(training.state, devices=2).rejected]


def test_with_no_spare_the_decision_counts_the_reasons():
    training = Training()
    for node in ("a", "b", "held"):
        training.add(0, "node", node=node, devices=[0, 1])
    training.add(0, "hold", node="held", device=0)
    decision = training.occur(1, "b")[-1]
    assert decision["spares"] == [None]
    assert decision["unplaced"] == {"a device is out of service": 1, "too few free devices": 2}
