"""Tests and rollouts. The plain courses are in timelines/campaigns.md."""

from random import Random

import pytest

from faultledger.core import views
from faultledger.core.campaigns.views import campaigns
from faultledger.core.standings import guard
from tests.core.fleet_simulation import sweep, verdict
from tests.core.timeline import Timeline, actions

HOUR, DAY = 3600, 86_400


class Fleet(Timeline):
    def __init__(self, nodes="abcdef", checks=True, **policy):
        super().__init__(**{"guard": None} | policy)
        self.names, self.now = list(nodes), 0
        for node in nodes:
            self.add(0, "node", node=node, checks=checks, driver="535.1")

    def then(self, type="report", **fields):
        """An entry ten seconds later, and all that follows at that instant."""
        self.now += 10
        return self.add(self.now, type, **fields) + self.until(self.now + 1)

    def wait(self, seconds):
        self.now += seconds
        return self.until(self.now + 1)

    def begin(self, type="test", **fields):
        return self.then(type, **{"name": "c", "task": "t", "nodes": self.names} | fields)

    def answer(self, node, ok=True, **fields):
        return self.then("result", node=node, ok=ok, **fields)

    @property
    def working(self):
        return [node for node in self.names if (view := views.node(self.state, node)) and view.task]

    @property
    def out(self):
        return [node.node for node in views.nodes(self.state) if node.node_action in ("cordon", "isolate")]

    @property
    def finish(self):
        [decision] = [each for each in self.decisions if each["action"] == "campaign_finished"]
        return decision["failed"], decision["untested"]


def test_a_test_takes_idle_nodes_first_and_a_node_s_time_starts_when_its_job_has_left():
    fleet = Fleet("abc")
    fleet.then("job", job="j", nodes=["a", "b"])
    fleet.begin()
    assert (fleet.working, fleet.out) == (["c"], ["a", "c"])
    fleet.answer("c")
    assert fleet.wait(13 * DAY) == []
    fleet.then("job_end", job="j")
    assert fleet.working == ["a", "b"]
    fleet.answer("a")
    assert actions(fleet.answer("b")) == ["release", "campaign_finished"]
    assert fleet.finish == ([], []) and not campaigns(fleet.state)


def test_a_node_that_waits_two_weeks_for_a_job_is_overdue():
    fleet = Fleet("a")
    fleet.then("job", job="j", nodes=["a"])
    fleet.begin()
    assert actions(fleet.wait(15 * DAY)) == ["overdue"]


@pytest.mark.parametrize("kind", ["test", "rollout"])
@pytest.mark.parametrize(
    ("work", "is_awaited"),
    [
        ({"type": "job", "job": "j", "nodes": ["a"], "cpu_only": True}, True),
        ({"type": "scheduler", "node": "a", "busy": True, "cpu_only": True}, True),
        ({"type": "scheduler", "node": "a", "busy": True, "cpu_only": True, "in_pods": True}, False),
    ],
)
def test_a_task_waits_for_a_job_with_no_accelerators_as_the_agent_would_refuse_it(kind, work, is_awaited):
    fleet = Fleet("a")
    fleet.then(**work)
    assert actions(fleet.begin(kind)) == ["cordon", "run_task"][: 2 - is_awaited]


def test_a_task_waits_for_apply():
    fleet = Fleet("a")
    fleet.then("component", kind="apply")
    [cordon] = fleet.begin()
    assert actions(fleet.then("applied", node="a", decision=cordon["seq"], ok=True)) == ["run_task"]


def test_a_test_that_cannot_run_returns_the_node_and_one_with_no_answer_needs_a_check():
    fleet = Fleet("ab")
    fleet.begin()
    fleet.answer("a", None)
    assert actions(fleet.wait(4 * HOUR)) == ["verify"]
    fleet.then("check", node="b", ok=True)
    assert (fleet.finish, fleet.out) == (([], ["a", "b"]), [])


def test_three_failures_in_a_row_halt_a_test_and_are_not_blamed():
    fleet = Fleet()
    fleet.begin()
    for node in "aabb":
        fleet.answer(node, False)
    assert fleet.out == ["a", "b", "c", "d"]
    assert "campaign_halted" in actions(fleet.answer("c", False))
    fleet.answer("d", False)
    assert (fleet.out, views.fleet(fleet.state).escalated) == ([], 0)
    fleet.then("resume_campaign", name="c")
    while fleet.working:
        fleet.answer(fleet.working[0])
    assert fleet.finish == ([], [])


@pytest.mark.parametrize("slow", "af")
@pytest.mark.parametrize(("rates", "is_blamed"), [((80, 80), True), ((80, 99), False), ((91, 91), False)])
def test_a_figure_that_is_twice_well_under_the_median_is_a_fault(slow, rates, is_blamed):
    fleet, rates = Fleet(), iter(rates)
    fleet.begin()
    while working := fleet.working:
        fleet.answer(working[0], values={"tflops": next(rates) if working[0] == slow else 100})
    assert (fleet.finish[0], fleet.out) == ([slow] * is_blamed,) * 2


def test_figures_are_compared_only_among_like_nodes():
    fleet = Fleet()
    fleet.then("node", node="a", model="A100")
    fleet.begin()
    while working := fleet.working:
        fleet.answer(working[0], values={"tflops": 30 if working[0] == "a" else 100})
    assert fleet.finish == ([], [])


def test_a_fault_goes_first_and_the_campaign_waits_for_room():
    fleet = Fleet(guard={"max_nodes": 2})
    fleet.begin()
    assert actions(fleet.then(node="f", code="E", level="SeparateNPU")) == ["isolate"]
    fleet.answer("a")
    assert fleet.out == ["b", "f"]
    fleet.then("release", node="f", force=True)
    assert fleet.working == ["b", "c"]


def test_a_node_that_stays_held_is_untested_and_halts_a_rollout():
    for kind, ending in (("test", "campaign_finished"), ("rollout", "campaign_halted")):
        fleet = Fleet("a")
        fleet.then("hold", node="a")
        assert fleet.begin(kind) == []
        assert actions(fleet.wait(DAY + 1)) == [ending]


def test_ending_returns_those_that_have_not_begun():
    fleet = Fleet("abc")
    fleet.then("job", job="j", nodes=["b", "c"])
    fleet.begin()
    fleet.then("end_campaign", name="c")
    assert fleet.out == ["a"]
    fleet.answer("a")
    assert fleet.finish == ([], ["b", "c"])


def upgrade(fleet, node, driver="570.2", reboot=True):
    assert ("repair" in actions(fleet.answer(node))) == reboot
    if reboot:
        fleet.then("repair", node=node, ok=True)
    fleet.then("node", node=node, driver=driver)
    return fleet.then("check", node=node, ok=True)


@pytest.mark.parametrize("reboot", [True, False])
def test_a_rollout_goes_on_once_its_first_node_is_back(reboot):
    fleet = Fleet("abc")
    fleet.begin("rollout", reboot=reboot, expect={"driver": "570"})
    assert fleet.working == ["a"]
    upgrade(fleet, "a", reboot=reboot)
    assert fleet.working == fleet.out == ["b", "c"]
    upgrade(fleet, "b", reboot=reboot)
    upgrade(fleet, "c", driver="535.1", reboot=reboot)
    assert (fleet.finish, fleet.seen("node", only=["escalate"])[0][2]) == ((["c"], []), "c")


def test_what_a_rollout_s_task_breaks_until_the_reboot_is_no_fault():
    fleet = Fleet("a", guard={"max_nodes": 1})
    fleet.begin("rollout", reboot=True)
    assert fleet.then(node="a", code="gpu-missing", level="RestartNPU") == []
    assert fleet.then(node="a", code="xid-79", assertion="once") == []
    assert actions(fleet.answer("a")) == ["repair"]
    assert fleet.then("repair", node="a", ok=True) == []
    assert actions(fleet.then(node="a", code="gpu-missing", assertion="recover")) == ["verify"]
    fleet.then("check", node="a", ok=True)
    assert fleet.finish == ([], [])


def test_a_fault_that_outlasts_a_rollout_s_step_fails_it_with_no_repair():
    fleet = Fleet("ab")
    fleet.begin("rollout")
    fleet.then(node="a", code="gpu-missing", level="RestartNPU")
    fleet.answer("a")
    assert actions(fleet.wait(601)) == ["isolate", "escalate", "campaign_halted"]


@pytest.mark.parametrize("step", ["repair", "check"])
def test_a_failed_reboot_or_check_escalates_at_once(step):
    fleet = Fleet("ab")
    fleet.begin("rollout", reboot=step == "repair")
    fleet.answer("a")
    followed = actions(fleet.then(step, node="a", ok=False))
    assert "repair" not in followed and followed[-2:] == ["escalate", "campaign_halted"]
    fleet.then("release", node="a", force=True)
    assert fleet.out == []


def test_a_rollout_s_reboots_do_not_count_on_the_ladder():
    fleet = Fleet("a")
    for _ in range(3):
        fleet.begin("rollout", reboot=True)
        upgrade(fleet, "a")
    assert actions(fleet.then(node="a", code="xid-79", assertion="once")) == ["isolate", "repair"]


def test_a_sweep_takes_idle_nodes_alone_and_comes_again():
    fleet = Fleet("ab", sweeps=[{"name": "weekly", "task": "t", "every": "7d"}])
    fleet.then("job", job="j", nodes=["a"])
    fleet.wait(7 * DAY)
    fleet.answer("b")
    assert (fleet.out, fleet.wait(DAY)) == ([], [])
    fleet.then("job_end", job="j")
    fleet.wait(300)
    fleet.answer("a")
    assert fleet.finish == ([], [])
    fleet.wait(6 * DAY)
    assert fleet.working == ["a", "b"]


def test_a_campaign_that_was_ordered_in_shadow_mode_never_goes_live():
    fleet = Fleet(shadow=True)
    fleet.begin("rollout")
    assert views.agent_tasks(fleet.state, "a", 15).task is None
    assert "run_task" not in actions(fleet.then("policy", policy={"shadow": False}))
    assert not campaigns(fleet.state)


def test_shadow_mode_takes_a_task_s_deadline_out_of_the_stored_state_too():
    fleet = Fleet("a")
    fleet.then("test", name="x", task="t", nodes=["a"])
    assert fleet.working == ["a"]
    fleet.then("policy", policy={"shadow": True})
    assert fleet.stored() == {(row.kind, row.key): row.value for row in fleet.state.all_rows()}


def dead(nodes, share=1.0):
    return lambda random, a, b: (bool({a, b} & nodes) and random.random() < share) or random.random() < 0.02


@pytest.mark.parametrize("max_out", [2, 5, None])
def test_pairs_find_dead_nodes_and_blame_no_partner(max_out):
    timeline, _ = sweep(1, dead({0, 1, 20}), nodes=32, max_out=max_out)
    assert (verdict(timeline)["failed"], verdict(timeline)["untested"]) == (["n0", "n1", "n20"], [])


@pytest.mark.parametrize("leaf", [2, 16])
def test_a_bad_uplink_is_one_incident_and_no_node_s_fault(leaf):
    timeline, rounds = sweep(1, lambda _, a, b: (a // leaf == 1) != (b // leaf == 1), nodes=4 * leaf, leaf=leaf)
    assert (verdict(timeline)["failed"], verdict(timeline)["domains"]) == ([], ["leaf=leaf1"])
    assert [each[2] for each in timeline.seen("domain", only=["incident_opened", "incident_closed"])] == ["leaf=leaf1"]
    assert rounds <= 16


def answer_pairs(fleet, verdict_of):
    pairs = []
    while pair := fleet.working:
        pairs.append("".join(pair))
        for node in pair:
            fleet.answer(node, verdict_of(pair))
    return pairs


@pytest.mark.parametrize("guard", [None, {"max_nodes": 2}])
@pytest.mark.parametrize(("names", "bad"), [("abc", "a"), ("abc", "b"), ("abc", "c"), ("abcd", "a"), ("abcdef", "c")])
def test_one_dead_node_among_few_halts_nothing_and_leaves_room_for_the_others(names, bad, guard):
    fleet = Fleet(names, guard=guard)
    fleet.begin(pairs=True)
    pairs = answer_pairs(fleet, lambda pair: bad not in pair)
    assert fleet.finish == ([bad], [])
    assert max(map(pairs.count, pairs)) <= 6, "no two nodes meet more often than one must be tested"


@pytest.mark.parametrize("lacks", "abd")
def test_a_node_whose_partner_cannot_run_the_task_is_tested_with_others(lacks):
    fleet = Fleet("abcd")
    fleet.begin(pairs=True)
    answer_pairs(fleet, lambda pair: None if lacks in pair else True)
    assert fleet.finish == ([], [lacks])


def test_a_campaign_says_what_it_waits_for():
    fleet = Fleet("abcd", guard={"max_nodes": 1})
    fleet.then("scheduler", node="a", off=True)
    fleet.then("hold", node="b")
    fleet.then(node="c", code="E", level="SeparateNPU")
    fleet.begin()
    [view] = campaigns(fleet.state)
    assert (view.unavailable, view.lacks_room) == ({"faulty": ["c"], "held": ["b"], "powered down": ["a"]}, True)
    fleet.then("release", node="c", force=True)
    fleet.answer("c")
    fleet.answer("d")
    assert not campaigns(fleet.state)[0].lacks_room
    assert "2 are untested (1 held, 1 powered down)" in fleet.wait(DAY + 1)[0]["reason"]


def test_when_most_pairs_fail_the_test_halts_and_blames_nobody():
    timeline, _ = sweep(1, lambda *_: True, nodes=32, max_out=4)
    assert verdict(timeline)["action"] == "campaign_halted" and not timeline.seen(only=["isolate"])


@pytest.mark.slow
def test_sweeps_of_256_nodes_find_nine_in_ten_that_fail_half_their_pairs():
    found = blamed = 0
    for seed in range(30):
        bad = set(Random(seed).sample(range(256), 3))
        timeline, rounds = sweep(seed, dead(bad, 0.5))
        failed = {int(name[1:]) for name in verdict(timeline)["failed"]}
        found, blamed = found + len(failed & bad), blamed + len(failed - bad)
        assert rounds <= 16
    assert found >= 0.9 * 90 and blamed < 0.1 * 30


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_sweep_of_256_nodes_finds_every_dead_card_and_a_bad_uplink_at_once(seed):
    bad = set(Random(seed).sample(range(256), 3))

    def fails(random, a, b):
        return dead(bad)(random, a, b) or (a // 16 == 5) != (b // 16 == 5)

    timeline, rounds = sweep(seed, fails)
    assert {int(name[1:]) for name in verdict(timeline)["failed"]} == bad
    assert verdict(timeline)["domains"] == ["leaf=leaf5"] and rounds <= 16


def random_step(random, fleet):
    node = random.choice(fleet.names)
    order = {"name": random.choice("xy"), "task": "t", "nodes": random.sample(fleet.names, random.randint(2, 6))}
    steps = [
        (3, "test", order | {"pairs": random.random() < 0.4, "max_out": random.randint(2, 4)}),
        (3, "rollout", order | {"reboot": random.random() < 0.5}),
        (
            30,
            "result",
            {"node": random.choice(fleet.working or [node]), "ok": random.choice([True] * 5 + [False, None])},
        ),
        (12, "check", {"node": random.choice(fleet.out or [node]), "ok": random.random() < 0.9}),
        (8, "repair", {"node": random.choice(fleet.out or [node]), "ok": random.random() < 0.9}),
        (2, "report", {"node": node, "code": "xid-79", "assertion": "once"}),
        (4, "release", {"node": node, "force": random.random() < 0.5}),
        (2, "job", {"job": f"on-{node}", "nodes": [node], "reschedule": "observe"}),
        (5, "job_end", {"job": f"on-{node}"}),
        (1, "hold", {"node": node, "for": 100}),
        (1, "scheduler", {"node": node, "down": random.random() < 0.3}),
        (0.5, "retire", {"node": node}),
        (1, "node", {"node": node, "checks": True}),
        (0.5, "node", {"node": random.choice([f"{node}.lan", *fleet.names]), "aliases": [node]}),
        (0.5, "policy", {"policy": {"shadow": random.random() < 0.3, "guard": {"max_nodes": 4}}}),
        (1, "scheduler", {"node": node, "off": random.random() < 0.5}),
        (1, "end_campaign", {"name": order["name"]}),
        (2, "resume_campaign", {"name": order["name"]}),
    ]
    _, type, fields = random.choices(steps, [weight for weight, *_ in steps])[0]
    return fleet.wait(5 * HOUR) if random.random() < 0.02 else fleet.then(type, **fields)


def random_course(seed, *, reloading):
    random, fleet = Random(seed), Fleet("abcdefgh", guard={"max_nodes": 4})
    for _ in range(150):
        before = {key for key, node in fleet.state.nodes.items() if node.planned}
        began = fleet.now
        decisions = random_step(random, fleet)
        planned = {key for key, node in fleet.state.nodes.items() if node.planned}
        faulty = {key for key, node in fleet.state.nodes.items() if node.out}
        if planned - before and fleet.now - began < HOUR:  # in a long wait, faults may come after the starts
            assert len(planned | faulty) <= 4 or len(planned) <= len(before)  # an alias only renames one
        assert not views.fleet(fleet.state).guard.waiting or guard.count_out(fleet.state) >= 4
        for each in decisions:
            is_of_campaign = each["rule"] == "campaign" or each.get("codes") == ["test-t"]
            is_under_job = each.get("node", "").lower() in fleet.state.pods
            assert not (is_of_campaign and is_under_job and each["action"] in ("isolate", "repair"))
            assert each["action"] != "run_task" or not any(name.lower() in fleet.state.pods for name in each["nodes"])
        if reloading:
            fleet.reload()
    return fleet


@pytest.mark.parametrize("seed", range(12))
def test_on_random_logs_a_campaign_keeps_its_bounds_and_finishes_halts_or_is_overdue(seed):
    fleet = random_course(seed, reloading=False)
    assert fleet.decisions == random_course(seed, reloading=True).decisions
    fleet.then("policy", policy={"shadow": False, "guard": {"max_nodes": 4}})
    fleet.wait(40 * DAY)
    for campaign in campaigns(fleet.state):
        assert campaign.state == "halted" or any(views.node(fleet.state, node).needs_person for node in campaign.active)
    under_way = {node.lower() for campaign in campaigns(fleet.state) for node in campaign.active}
    assert {key for key, node in fleet.state.nodes.items() if node.planned} == under_way


@pytest.mark.parametrize(("size", "most"), [(6, 2), (59, 2), (140, 7)])
def test_by_default_no_more_than_one_node_in_twenty_is_out(size, most):
    fleet = Fleet([f"n{number}" for number in range(size)])
    assert actions(fleet.begin()).count("cordon") == most


def test_a_halt_for_lack_of_an_answer_also_takes_the_blame_back():
    fleet = Fleet("abc")
    fleet.begin(max_out=1)
    for node in "aabb":
        fleet.answer(node, False)
    assert "campaign_halted" in actions(fleet.wait(4 * HOUR + 1))
    assert fleet.out == ["c"]


def test_a_node_that_fails_after_the_end_is_still_tested_once_more():
    fleet = Fleet("a")
    fleet.begin()
    fleet.then("end_campaign", name="c")
    assert actions(fleet.answer("a", False)) == ["run_task"]
    fleet.answer("a", False)
    assert fleet.finish == (["a"], [])


def test_a_slow_first_node_is_found_though_another_stays_held():
    fleet = Fleet("abcdefg")
    fleet.then("hold", node="g")
    fleet.begin()
    while working := fleet.working:
        fleet.answer(working[0], values={"tflops": 50 if working[0] == "a" else 100})
    fleet.wait(DAY + 1)
    assert fleet.finish == (["a"], ["g"])


def test_a_pair_outlives_the_retirement_of_one_of_its_nodes():
    fleet = Fleet("ab")
    fleet.begin(pairs=True)
    fleet.then("retire", node="b")
    fleet.answer("a")
    fleet.wait(DAY + 1)
    assert (fleet.finish, fleet.out) == (([], ["a", "b"]), [])


def test_a_sweep_does_not_cordon_again_and_again_a_node_whose_job_only_the_scheduler_knows():
    fleet = Fleet("a", sweeps=[{"name": "weekly", "task": "t", "every": "7d"}])
    fleet.then("component", kind="apply")
    assert actions(fleet.wait(7 * DAY)) == ["cordon"]
    assert actions(fleet.then("scheduler", node="a", busy=True)) == ["release"]
    assert fleet.then("scheduler", node="a") + fleet.wait(5 * HOUR) == []
    assert actions(fleet.wait(2 * HOUR)) == ["cordon"]


def test_a_node_that_the_scheduler_powers_down_under_its_test_gives_up_its_place():
    fleet = Fleet("ab")
    fleet.begin(max_out=1)
    fleet.then("scheduler", node="a", off=True)
    assert fleet.working == ["b"]


@pytest.mark.parametrize("fields", [{"type": "rollout"}, {"pairs": True}])
def test_a_campaign_can_be_ended_in_shadow_mode(fields):
    fleet = Fleet("ab", shadow=True)
    fleet.begin(**fields)
    fleet.then("end_campaign", name="c")
    assert (fleet.finish, fleet.out) == (([], ["a", "b"]), [])


def test_a_release_does_not_skip_a_rollout_s_reboot():
    fleet = Fleet("a")
    fleet.begin("rollout", reboot=True)
    fleet.answer("a")
    assert fleet.then("release", node="a", force=True) == []
    assert actions(fleet.then("repair", node="a", ok=True)) == ["verify"]


def test_a_rollout_s_reboot_is_not_late_while_a_hold_bars_it():
    fleet = Fleet("a")
    fleet.begin("rollout", reboot=True)
    fleet.then("hold", node="a")
    assert fleet.answer("a") + fleet.wait(DAY) == []
    assert actions(fleet.then("unhold", node="a")) == ["repair"]
    assert "campaign_halted" in actions(fleet.wait(4 * HOUR + 1))


def test_a_rollout_s_node_says_when_it_only_awaits_its_check_and_all_its_time_is_planned():
    fleet = Fleet("a")
    fleet.begin("rollout", reboot=True)
    fleet.answer("a")
    fleet.then("repair", node="a", ok=True)
    assert [target.rule for target in views.node(fleet.state, "a").targets] == ["checks"]  # so `apply` would wake it
    fleet.then("check", node="a", ok=True)
    [outage] = fleet.outages.values()
    assert (outage.causes, outage.began_planned, outage.fault_at) == (["campaign"], True, None)
    assert not [event for event in fleet.events if "it is now out for" in event.text]


def test_a_large_campaign_takes_its_answers_in_batches():
    fleet = Fleet([f"n{number:04}" for number in range(2000)])
    fleet.begin(max_out=10)
    decided = [fleet.add(fleet.now + 1 + n / 10, "result", node=f"n{n:04}", ok=True) for n in range(10)]
    assert not any(decided) and actions(fleet.wait(2)).count("run_task") == 10


def test_two_sweeps_that_fall_due_together_take_a_node_in_turn():
    fleet = Fleet("a", sweeps=[{"name": task, "task": task, "every": "7d"} for task in ("first", "second")])
    assert [each.get("task") for each in fleet.wait(7 * DAY)] == [None, "first"]
    assert [each["task"] for each in fleet.answer("a") if "task" in each] == ["second"]
    fleet.answer("a")
    assert not (campaigns(fleet.state) or fleet.out)


@pytest.mark.parametrize(
    "work", [{"type": "job", "job": "j", "nodes": ["f"]}, {"type": "scheduler", "node": "f", "busy": True}]
)
@pytest.mark.parametrize(("answer", "untested"), [({"ok": False}, ["f"]), ({"values": {"tflops": 50}}, [])])
def test_a_job_that_gets_past_the_cordon_is_not_interrupted_for_what_it_did_to_the_test(work, answer, untested):
    fleet = Fleet()
    fleet.begin()
    for node in "abcde":
        fleet.answer(node, values={"tflops": 100})
    fleet.answer("f", **answer)
    fleet.then(**work)
    assert actions(fleet.answer("f", **answer)) == ["release", "campaign_finished"]
    assert fleet.finish == ([], untested)


@pytest.mark.parametrize("own_answer", [True, False])
def test_no_pair_s_verdict_falls_on_a_node_under_a_job(own_answer):
    fleet = Fleet("abcd")
    fleet.begin(pairs=True)
    while (pair := fleet.working) and fleet.now < HOUR:
        fleet.then("job", job="j", nodes=["a"] if "a" in pair else ["z"])
        for node in pair:
            fleet.answer(node, own_answer if node == "a" else "a" not in pair)
        fleet.then("job_end", job="j")
    assert not fleet.seen(only=["isolate", "reschedule"])


@pytest.mark.parametrize(
    ("bar", "end"),
    [({"type": "hold"}, {"type": "unhold"}), ({"type": "scheduler", "drained": True}, {"type": "scheduler"})],
)
def test_a_test_gives_way_to_someone_who_may_have_hands_on_the_node(bar, end):
    fleet = Fleet("a", checks=False)
    fleet.begin()
    fleet.then(node="a", **bar)
    assert fleet.working == []
    fleet.then(node="a", **end)
    fleet.answer("a")
    assert fleet.finish == ([], [])


def test_three_slow_nodes_in_a_row_halt_a_test_and_are_not_blamed():
    fleet = Fleet([f"n{number:02}" for number in range(20)])
    fleet.begin()
    while working := fleet.working:
        fleet.answer(working[0], values={"tflops": 100 if working[0] < "n10" else 85})
    [view] = campaigns(fleet.state)
    assert "was slow: its tflops is 85" in view.halted_because and (view.failed, fleet.out) == ([], [])


def test_slow_nodes_that_are_looked_at_again_together_halt_nothing():
    fleet = Fleet("abcdefghij")
    fleet.begin()
    while working := fleet.working:
        fleet.answer(working[0], values={"tflops": 50 if working[0] in "abc" else 100})
    assert fleet.finish == (["a", "b", "c"], [])
