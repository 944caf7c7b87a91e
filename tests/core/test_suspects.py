"""Accusations. The plain courses are in timelines/suspects.md."""

from random import Random

import pytest

from faultledger.core import views
from faultledger.core.jobs import views as job_views
from faultledger.core.jobs.runner_view import placement_view
from tests.core.timeline import Timeline, actions

DAY = 86_400


class Run:
    """A runner's job, which places itself as it is told five seconds after each fault."""

    def __init__(self, timeline, at=0, name="j", nodes="ab", standby="s", **settings):
        self.timeline, self.name, self.settings = timeline, name, {"runner": True, "user": "ann"} | settings
        self.nodes, self.standby = list(nodes), list(standby)
        self.place(at)

    def place(self, at):
        return self.timeline.add(at, "job", job=self.name, nodes=self.nodes, standby=self.standby, **self.settings)

    @property
    def view(self):
        return placement_view(self.timeline.state, self.name)

    def say(self, at, message, **fields):
        return self.timeline.add(at, "agent", job=self.name, message=message, **fields)

    def fail(self, at, culprit=None, symptom="crash", **fields):
        decisions = self.say(at, "fault", culprit=culprit, symptom=symptom, **fields)
        self.restart(at + 5)
        return decisions

    def restart(self, at):
        if restart := self.view.restart:
            for node, spare in restart.replace.items():
                self.nodes[self.nodes.index(node)], self.standby[self.standby.index(spare)] = spare, node
            self.place(at)

    def end(self, at):
        self.timeline.add(at, "job_end", job=self.name)
        self.timeline.until(at + 1)


def fleet(nodes="abcdst", checks=True, **policy):
    timeline = Timeline(**{"guard": None} | policy)
    for node in nodes:
        timeline.add(0, "node", node=node, checks=checks)
    return timeline


def accuse(timeline, at, node="b", **settings):
    run = Run(timeline, at, f"j{at}", ["a", node], **settings)
    run.fail(at + 100, node)
    run.fail(at + 200, node)
    return run


def out(timeline):
    return [node.node for node in views.nodes(timeline.state) if node.node_action == "cordon"]


def test_the_swap_spends_no_retry_and_the_accused_stays_until_it_is_proved():
    timeline = fleet()
    run = Run(timeline, crash_retries=1)
    run.fail(100, "b")
    assert actions(run.say(200, "fault", culprit="b", symptom="hang")) == ["reschedule"]
    assert (run.view.restart.replace, run.view.restart.lost) == ({"b": "s"}, [])
    run.restart(205)
    timeline.until(805)
    assert (run.view.faulty_standby, job_views.job(timeline.state, "j").accused) == ([], ["b"])
    timeline.until(806)
    assert run.view.faulty_standby == ["b"]
    assert [(each.job, each.proved) for each in views.node(timeline.state, "b").accusations] == [("j", True)]
    assert [note.kind for note in timeline.notes if note.job] == ["named", "named", "accused", "proved"]


@pytest.mark.parametrize(("gap", "proved_after"), [(100, 600), (1000, 3000)])
def test_the_proof_takes_ten_minutes_and_three_gaps_since_the_last_failure(gap, proved_after):
    timeline = fleet()
    run = Run(timeline)
    run.fail(100, "b")
    run.fail(100 + gap, "b")
    run.fail(400 + gap)
    timeline.until(DAY)
    assert timeline.seen("node", only=["cordon"]) == [(405 + gap + proved_after, "cordon", "b")]


@pytest.mark.parametrize("between", [None, "a"])
def test_another_failure_in_between_breaks_the_row(between):
    timeline = fleet()
    run = Run(timeline)
    for at, culprit in enumerate(["b", between, "b"], 1):
        run.fail(100 * at, culprit)
    run.end(500)
    assert (run.nodes, out(timeline)) == (["a", "b"], [])


def test_with_no_spare_a_quiet_run_clears_the_node():
    timeline = fleet()
    accuse(timeline, 0, standby="").end(1000)
    assert (out(timeline), timeline.notes[-1].kind) == ([], "cleared")


def test_the_accused_is_no_spare():
    timeline = fleet()
    run = accuse(timeline, 0)
    timeline.occur(300, "a")
    assert run.view.restart.replace == {"a": None}


def test_a_lost_node_gets_the_only_spare_before_an_accused_one():
    timeline = fleet()
    run = Run(timeline, nodes="abc")
    run.fail(100, "b")
    run.fail(200, "b", lost=["c"])
    assert run.nodes == ["a", "b", "s"]


def test_a_job_of_one_node_accuses_nobody():
    timeline = fleet()
    run = Run(timeline, nodes="b")
    run.fail(100, "b")
    run.fail(200, "b")
    run.end(300)
    assert (run.nodes, out(timeline)) == (["b"], [])


@pytest.mark.parametrize("culprit", ["c", "s", "nobody"])
def test_a_job_accuses_only_its_own_nodes(culprit):
    timeline = fleet()
    run = Run(timeline)
    run.fail(100, culprit)
    run.fail(200, culprit)
    run.end(300)
    assert out(timeline) == []


def test_a_token_cannot_accuse_the_node_of_another_job():
    timeline = fleet()
    timeline.add(0, "job", job="theirs", nodes=["b"])
    accuse(timeline, 1, by_owner=True).end(2000)
    assert out(timeline) == []


def test_a_hardware_fault_that_is_reported_during_the_restart_explains_the_failure():
    timeline = fleet()
    run = Run(timeline)
    run.fail(100, "b")
    run.say(200, "fault", culprit="b", symptom="hang")
    timeline.occur(201, "a", level="RestartBusiness", ttl=1)
    run.restart(205)
    run.end(2000)
    assert out(timeline) == []


def test_a_failure_that_a_hardware_fault_explains_does_not_break_the_row():
    timeline = fleet()
    run = Run(timeline)
    run.fail(100, "b")
    timeline.occur(150, "a", level="RestartBusiness", ttl=1)
    run.restart(155)
    run.fail(200, "b")
    assert run.nodes == ["a", "s"]


def test_a_failure_that_an_incident_explains_does_not_count():
    timeline = fleet()
    for node in "acd":
        timeline.add(0, "node", node=node, rack="r1")
    for node in "acd":
        timeline.occur(1, node, level="PreSeparate")
    run = accuse(timeline, 100)
    run.end(2000)
    assert (run.nodes, "b" in out(timeline)) == (["a", "b"], False)


@pytest.mark.parametrize(
    ("users", "escalates"), [(["ann", "bob", "cy"], True), (["ann", "ANN", "bob"], False), ([None] * 3, False)]
)
def test_the_third_user_escalates(users, escalates):
    timeline = fleet()
    for day, user in enumerate(users):
        accuse(timeline, day * DAY, user=user).end(day * DAY + 300)
        timeline.add(day * DAY + 400, "check", node="b", ok=True)
    assert timeline.seen(only=["escalate"]) == [(2 * DAY + 300, "escalate")] * escalates


@pytest.mark.parametrize(("days", "escalates"), [(29, True), (31, False)])
def test_a_proof_counts_for_thirty_days(days, escalates):
    timeline = fleet()
    for at in (0, days * DAY):
        accuse(timeline, at).end(at + 1000)
        timeline.add(at + 1100, "check", node="b", ok=True)
    assert out(timeline) == ["b"] * escalates


@pytest.mark.parametrize(("ends_at", "expected"), [(300, []), (1000, ["cordon", "escalate"])])
def test_a_node_without_checks_goes_out_only_on_proof(ends_at, expected):
    timeline = fleet(checks=False)
    accuse(timeline, 0).end(ends_at)
    assert [decision["action"] for decision in timeline.decisions if decision.get("node") == "b"] == expected
    assert len(views.node(timeline.state, "b").accusations) == 1


def test_one_user_keeps_three_nodes_out_and_the_next_goes_when_one_is_back():
    timeline = fleet("abcdefs")
    for number, node in enumerate("bcde"):
        accuse(timeline, 400 * number, node).end(400 * number + 300)
    assert out(timeline) == ["b", "c", "d"]
    accuse(timeline, 1600, "f", user="bob").end(1900)
    timeline.add(2000, "check", node="c", ok=True)
    assert out(timeline) == ["b", "d", "e", "f"]


def test_a_higher_limit_takes_out_a_node_that_waited():
    timeline = fleet(suspects={"max_out": 0})
    accuse(timeline, 0).end(300)
    assert out(timeline) == []
    timeline.add(400, "policy", policy={"guard": None})
    assert out(timeline) == ["b"]


def test_accusations_count_under_the_guard():
    timeline = fleet(guard={"max_nodes": 0})
    accuse(timeline, 0).end(1000)
    assert (out(timeline), views.fleet(timeline.state).guard.tripped) == ([], True)


def test_a_release_wipes_the_record():
    timeline = fleet()
    accuse(timeline, 0).end(1000)
    timeline.add(1100, "release", node="b", force=True)
    accuse(timeline, 2000).end(3000)
    assert timeline.seen(only=["escalate"]) == []


def test_a_notice_shows_in_the_job_and_stops_nothing():
    timeline = fleet()
    run = Run(timeline)
    assert run.say(10, "notice", symptom="slow", culprit="b", error="rank 1 is 30% slower") == []
    notice = job_views.job(timeline.state, "j").notice
    assert (notice.culprit, notice.text) == ("b", "rank 1 is 30% slower")
    run.say(20, "notice")
    assert job_views.job(timeline.state, "j").notice is None
    run.end(DAY)
    assert timeline.decisions == []


@pytest.mark.parametrize("at", [200, 2000])
@pytest.mark.parametrize("is_faster", [True, False])
def test_one_slow_fault_swaps_the_node_and_the_speed_is_the_proof(is_faster, at):
    timeline = fleet()
    run = Run(timeline, crash_retries=0)
    run.fail(100, "b", "slow")
    assert run.nodes == ["a", "s"]
    run.say(at, "notice", symptom="slow", ok=is_faster)
    run.end(at + 1)
    assert [each.proved for each in views.node(timeline.state, "b").accusations] == [True] * is_faster
    assert out(timeline) == ["b"] * (is_faster or at > 705)


def test_an_accusation_follows_a_node_to_its_real_name():
    timeline = fleet()
    run = accuse(timeline, 0)
    timeline.add(300, "node", node="b.lan", aliases=["b"])
    timeline.until(1000)
    assert (out(timeline), run.view.faulty_standby) == (["b.lan"], ["b"])


def random_history(seed, *, reloading):
    random, timeline, runs = Random(seed), fleet("abcdefgh"), {}
    for at in range(0, 40_000, 400):
        name, nodes = random.choice([("j", "abcd"), ("k", "efgh")])
        run, roll = runs.get(name), random.random()
        if run is None:
            placed = random.sample(nodes, 4)
            runs[name] = Run(timeline, at, name, placed[:2], placed[2 : random.randint(2, 4)], crash_retries=6)
        elif roll < 0.6 and not run.view.failed and not run.view.restart:
            run.say(
                at,
                "fault",
                culprit=random.choice([*run.nodes, run.nodes[1], None]),
                symptom=random.choice(["hang", "hang", "slow"]),
            )
            if run.view.restart and None not in run.view.restart.replace.values():
                run.restart(at + 5)
        elif roll < 0.7:
            run.say(at, "notice", symptom="slow", ok=random.random() < 0.5)
        elif roll < 0.85:
            runs.pop(name).end(at)
        else:
            timeline.add(at, random.choice(["check", "check", "release"]), node=random.choice(nodes))
        held = [node for node in views.nodes(timeline.state) if any(t.rule == "suspects" for t in node.targets)]
        assert len(held) <= 3
        if reloading:
            timeline.reload()
    return timeline


@pytest.mark.parametrize("seed", range(6))
def test_on_random_failures_one_user_holds_three_nodes_at_most_and_reloading_changes_nothing(seed):
    plain, reloaded = random_history(seed, reloading=False), random_history(seed, reloading=True)
    assert plain.decisions == reloaded.decisions and "cordon" in actions(plain.decisions)


def test_a_node_that_waits_for_one_user_s_turn_goes_out_when_another_user_accuses_it():
    timeline = fleet("abcdes")
    for number, node in enumerate("bcde"):
        accuse(timeline, 400 * number, node).end(400 * number + 300)
    accuse(timeline, 1600, "e", user="bob").end(1900)
    assert out(timeline) == ["b", "c", "d", "e"]


def test_a_fault_that_takes_the_accused_out_after_the_swap_explains_the_failures():
    timeline = fleet(checks=False)
    run = accuse(timeline, 0)
    timeline.occur(230, "b")
    timeline.recover(400, "b")
    run.end(2000)
    assert (out(timeline), views.node(timeline.state, "b").accusations) == ([], [])


def test_a_retired_node_is_accused_no_longer():
    timeline = fleet()
    run = accuse(timeline, 0)
    timeline.add(300, "retire", node="b")
    run.end(2000)
    assert timeline.seen(only=["cordon", "escalate"]) == []


def test_the_accused_is_no_spare_from_the_fleet_either():
    timeline = fleet("abcd")
    timeline.add(0, "job", job="j", nodes=["a", "b"])
    for at, nodes in ((100, ["a", "b"]), (200, ["a", "c"])):
        timeline.add(at, "agent", job="j", message="fault", culprit="b")
        timeline.add(at + 5, "job", job="j", nodes=nodes)
    assert timeline.occur(300, "a")[-1]["spares"] == ["d"]


@pytest.mark.parametrize(("remaining", "proved"), [("ac", True), ("a", False)])
def test_a_job_may_go_on_smaller_without_the_accused(remaining, proved):
    timeline = fleet()
    run = Run(timeline, nodes="acb", standby="")
    run.fail(100, "b")
    run.say(200, "fault", culprit="b")
    run.nodes = list(remaining)
    run.place(205)
    run.end(2000)
    assert [each.proved for each in views.node(timeline.state, "b").accusations] == [proved]


@pytest.mark.parametrize(("standby", "later", "expected"), [("s", "ab", []), ("", "as", ["b"])])
def test_a_move_with_no_failure_counts_as_well(standby, later, expected):
    timeline = fleet()
    run = accuse(timeline, 0, standby=standby)
    run.nodes, run.standby = list(later), []
    run.place(300)
    timeline.until(DAY)
    assert out(timeline) == expected


def test_a_failure_of_a_rank_that_accuses_nobody_still_breaks_the_row():
    timeline = fleet()
    run = Run(timeline, standby="st", crash_retries=9)
    for at, culprit in enumerate("bbsasa", 1):
        run.fail(100 * at, culprit)
    assert run.nodes == ["a", "s"]


def test_the_time_of_a_stall_proves_nothing():
    timeline = fleet()
    accuse(timeline, 0)
    timeline.add(400, "stalled", since=305)
    timeline.add(2305, "resumed")
    timeline.until(DAY)
    assert timeline.seen("node", only=["cordon"]) == [(2805, "cordon", "b")]


def test_the_strategy_recover_gets_the_spare_too():
    timeline = fleet()
    run = Run(timeline, strategies=["recover"], reschedule="pod")
    for number, at in enumerate((100, 200), 1):
        run.say(at, "fault", culprit="b")
        run.say(at + 1, "stopped", recovery=number)
        run.say(at + 20, "offer", recovery=number, strategies=["recover"])
        run.say(at + 30, "result", recovery=number, strategy="recover", ok=True)
    assert [spares for *_, spares in timeline.seen("spares", only=["reschedule"])] == [["b"], ["s"]]


def test_a_failed_check_keeps_the_accused_out_until_a_repair_and_a_pass():
    timeline = fleet()
    accuse(timeline, 0).end(1000)
    assert actions(timeline.add(1100, "check", node="b", ok=False))[-1] == "repair"
    assert actions(timeline.add(1200, "repair", node="b", ok=True))[-1] == "verify"
    assert out(timeline) == ["b"]
    timeline.add(1300, "check", node="b", ok=True)
    assert out(timeline) == []


def test_a_requeued_job_goes_on_with_its_row_of_failures():
    timeline = fleet()
    first = Run(timeline, attempt=0)
    first.fail(100, "b")
    first.end(150)
    second = Run(timeline, 200, attempt=1)
    second.fail(300, "b")
    assert second.nodes == ["a", "s"]


def test_a_hold_outlasts_the_accusation():
    timeline = fleet()
    accuse(timeline, 0).end(1000)
    timeline.add(1050, "hold", node="b", name="vendor", action="cordon")
    timeline.add(1100, "check", node="b", ok=True)
    assert out(timeline) == ["b"]


def test_in_shadow_mode_the_runner_keeps_its_spare():
    timeline = fleet()
    run = accuse(timeline, 0)
    timeline.add(300, "policy", policy={"guard": None, "shadow": True})
    timeline.until(1000)
    assert (timeline.seen("shadow", only=["cordon"]), run.view.faulty_standby) == ([(805, "cordon", True)], [])
