"""Power cycles. The plain course is in docs/repairs.md."""

from random import Random

import pytest

from faultledger.core import views
from tests.core.test_campaigns import DAY, HOUR, Fleet
from tests.core.timeline import actions

MINUTE = 60


class PoweredFleet(Fleet):
    def __init__(self, nodes="abcdef", **policy):
        super().__init__(nodes, **policy)
        self.then("component", kind="power_cycle")

    def dies(self, *nodes):
        for node in nodes:
            self.add(self.now + 1, node=node, code="node-silent")
            self.add(self.now + 1, "scheduler", node=node, down=True)
        self.wait(1)

    def boots(self, node):
        decisions = self.then("repair", node=node, ok=True) + self.then("scheduler", node=node)
        return decisions + self.then(node=node, code="node-silent", assertion="recover")

    def claims(self, node, action="power_cycle"):
        seq = [each["seq"] for each in self.decisions if (each["action"], each.get("node")) == (action, node)][-1]
        self.then("claim", node=node, decision=seq, by="apply")
        return seq

    def cycles(self, node, ok=True):
        return self.then("repair", node=node, decision=self.claims(node), ok=ok)

    def wait(self, seconds):
        self.reload()
        return super().wait(seconds)

    @property
    def cycled(self):
        return [node for _, _, node in self.seen("node", only=["power_cycle"])]

    def node(self, name="a"):
        return views.node(self.state, name)


def test_a_dead_node_is_power_cycled_under_its_job_and_checked_even_if_it_reports_no_boot():
    fleet = PoweredFleet()
    fleet.then("job", job="j", nodes=["a"], reschedule="observe")
    fleet.dies("a")
    assert "power_cycle" not in actions(fleet.wait(9 * MINUTE))
    assert actions(fleet.wait(MINUTE)) == ["power_cycle"] and not fleet.node().powered_off_at
    fleet.cycles("a")
    assert fleet.node().powered_off_at
    fleet.then("job_end", job="j")
    fleet.then("scheduler", node="a")
    assert not fleet.node().powered_off_at
    assert actions(fleet.then(node="a", code="node-silent", assertion="recover")) == ["verify"]
    assert actions(fleet.then("check", node="a", ok=True)) == ["release"]
    assert [(each.step, each.outcome) for each in fleet.repairs.values()] == [
        ("power_cycle", "done"),
        ("verify", "passed"),
    ]


@pytest.mark.parametrize("lacks", ["the command", "the section", "silence", "down"])
def test_it_takes_an_executor_and_both_witnesses(lacks):
    fleet = PoweredFleet(**{"power_cycle": None} if lacks == "the section" else {})
    fleet.dies("a")
    if lacks == "the command":
        fleet.then("component", kind="power_cycle", gone=True)
    elif lacks == "silence":
        fleet.then(node="a", code="node-silent", assertion="recover")
    elif lacks == "down":
        fleet.then("scheduler", node="a")
    assert actions(fleet.wait(DAY)) == ["overdue"]


BARS = {
    "hold": ({"type": "hold", "node": "a"}, {"type": "unhold", "node": "a"}),
    "device hold": ({"type": "hold", "node": "a", "device": "0"}, {"type": "unhold", "node": "a", "device": "0"}),
    "window": ({"type": "window", "name": "w", "nodes": ["a"], "for": 9 * DAY}, {"type": "end_window", "name": "w"}),
    "drain": (
        {"type": "scheduler", "node": "a", "down": True, "drained": True},
        {"type": "scheduler", "node": "a", "down": True},
    ),
}


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("bar", BARS)
def test_a_person_bars_it_and_the_ten_minutes_then_begin_again(bar, is_ordered):
    fleet = PoweredFleet()
    fleet.dies("a")
    fleet.wait((11 if is_ordered else 9) * MINUTE)
    fleet.then(**BARS[bar][0])
    assert fleet.node().power_cycle is None and "power_cycle" not in actions(fleet.wait(5 * HOUR))
    fleet.then(**BARS[bar][1])
    assert "power_cycle" not in actions(fleet.wait(9 * MINUTE))
    assert "power_cycle" in actions(fleet.wait(2 * MINUTE))


def test_a_node_that_a_person_has_been_called_to_is_left_alone():
    fleet = PoweredFleet()
    fleet.then(node="a", device="0", code="E", level="ManuallySeparateNPU")
    fleet.dies("a")
    assert fleet.wait(DAY) == []


def test_a_leaf_that_goes_silent_is_not_power_cycled_but_the_node_that_stays_dead_is():
    fleet = PoweredFleet(guard={"max_nodes": 6})
    for node in "abcd":
        fleet.then("node", node=node, domains={"leaf": "leaf1"})
    fleet.dies(*"abcd")
    assert actions(fleet.wait(DAY)) == ["incident_opened"]
    fleet.boots("a")
    assert "incident_closed" in actions(fleet.boots("b"))
    fleet.wait(5 * MINUTE)
    fleet.boots("c")
    fleet.wait(6 * MINUTE)
    assert fleet.cycled == ["d"]


def test_none_is_power_cycled_while_the_observer_is_in_doubt():
    fleet = PoweredFleet()
    fleet.dies("a")
    for node in "bcd":
        fleet.then(node=node, code="node-silent")
    fleet.wait(DAY)
    assert fleet.cycled == []
    for node in "bcd":
        fleet.then(node=node, code="node-silent", assertion="recover")
    fleet.wait(16 * MINUTE)
    assert fleet.cycled == ["a"]


def test_a_node_that_the_guard_holds_back_waits_for_its_place():
    fleet = PoweredFleet(guard={"max_nodes": 1})
    fleet.then(node="b", code="E", level="SeparateNPU")
    fleet.dies("a")
    fleet.wait(HOUR)
    assert fleet.cycled == []
    fleet.then("release", node="b", force=True)
    fleet.wait(11 * MINUTE)
    assert fleet.cycled == ["a"]


def test_it_waits_until_the_scheduler_will_give_the_node_no_job():
    fleet = PoweredFleet()
    fleet.then("component", kind="apply")
    fleet.dies("a")
    assert fleet.wait(20 * MINUTE) == []
    fleet.then("applied", node="a", decision=fleet.decisions[-1]["seq"], ok=True)
    assert actions(fleet.wait(11 * MINUTE)) == ["power_cycle"]


@pytest.mark.parametrize(
    ("course", "reason"),
    [
        (lambda fleet: None, "nothing has carried out"),
        (lambda fleet: fleet.claims("a"), "it is not back"),
        (lambda fleet: fleet.cycles("a"), "it is not back"),
        (lambda fleet: fleet.cycles("a", ok=False), "its power cycle failed"),
    ],
)
def test_there_is_one_in_an_outage_and_then_a_person(course, reason):
    fleet = PoweredFleet()
    fleet.dies("a")
    fleet.wait(11 * MINUTE)
    course(fleet)
    fleet.wait(31 * MINUTE)
    assert reason in fleet.node().escalations[0].reason
    assert fleet.wait(DAY) == [] and fleet.cycled == ["a"]


def test_a_hold_after_the_claim_leads_to_no_second_one():
    fleet = PoweredFleet()
    fleet.dies("a")
    fleet.wait(11 * MINUTE)
    fleet.claims("a")
    fleet.then("hold", node="a", for_=60)
    assert actions(fleet.wait(DAY)) == ["overdue"]


def test_a_node_that_dies_again_and_again_needs_a_person():
    fleet = PoweredFleet()
    for _ in range(2):
        fleet.dies("a")
        fleet.wait(11 * MINUTE)
        fleet.cycles("a")
        fleet.boots("a")
        assert actions(fleet.then("check", node="a", ok=True)) == ["release"]
    fleet.dies("a")
    assert actions(fleet.wait(11 * MINUTE)) == ["escalate"]


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_reboot_that_hangs_is_power_cycled_at_its_own_deadline(comes_back):
    fleet = PoweredFleet()
    fleet.then(node="a", code="xid-79", assertion="once")
    fleet.claims("a", "repair")
    fleet.dies("a")
    assert fleet.wait(28 * MINUTE) == []
    assert actions(fleet.wait(2 * MINUTE)) == ["power_cycle"]
    fleet.cycles("a")
    if comes_back:
        assert "verify" in actions(fleet.boots("a"))
        assert actions(fleet.then("check", node="a", ok=True)) == ["release"]
    assert actions(fleet.wait(DAY)) == ["escalate", "cancel_repair"] * (not comes_back)


def test_a_node_that_dies_before_its_reboot_has_the_time_to_boot():
    fleet = PoweredFleet()
    fleet.then(node="a", code="xid-79", assertion="once")
    fleet.wait(15 * MINUTE)
    fleet.dies("a")
    assert actions(fleet.wait(11 * MINUTE)) == ["power_cycle"]
    fleet.cycles("a")
    assert fleet.wait(15 * MINUTE) == []
    assert "verify" in actions(fleet.boots("a"))


def test_a_live_node_whose_reboot_nobody_takes_on_is_not_power_cycled():
    fleet = PoweredFleet()
    fleet.then(node="a", code="xid-79", assertion="once")
    assert actions(fleet.wait(DAY)) == ["escalate"]


def test_a_rollout_s_task_is_never_power_cycled_and_its_hung_reboot_is():
    fleet = PoweredFleet("a")
    fleet.begin("rollout", reboot=True)
    fleet.dies("a")
    assert fleet.wait(3 * HOUR) == []
    fleet.answer("a")
    fleet.claims("a", "repair")
    assert actions(fleet.wait(31 * MINUTE)) == ["power_cycle"]
    fleet.cycles("a")
    fleet.boots("a")
    fleet.then("check", node="a", ok=True)
    assert (fleet.finish, fleet.out) == (([], []), [])


def test_in_shadow_mode_it_is_only_shown_and_going_live_starts_the_wait_again():
    fleet = PoweredFleet(shadow=True)
    fleet.dies("a")
    assert [(each["action"], each["shadow"]) for each in fleet.wait(DAY)] == [("power_cycle", True)]
    fleet.then("policy", policy={"shadow": False})
    assert fleet.node().power_cycle is None and fleet.wait(9 * MINUTE) == []
    assert [(each["action"], each.get("shadow")) for each in fleet.wait(2 * MINUTE)] == [("power_cycle", None)]


@pytest.mark.parametrize("seed", range(6))
def test_on_random_logs_none_is_barred_or_repeated_and_no_dead_node_waits_unseen(seed):
    random, fleet, claimed = Random(seed), PoweredFleet("abc", guard={"max_nodes": 2}), set()
    for _ in range(120):
        name = random.choice("abc")
        steps = [
            (3, {"code": "node-silent"}),
            (3, {"type": "scheduler", "down": True, "drained": random.random() < 0.1}),
            (1, {"code": "xid-79", "assertion": "once"}),
            (0.5, {"type": "hold", "for": HOUR}),
            (1, {"type": "release", "force": random.random() < 0.5}),
            (0.3, {"type": "retire"}),
            (0.5, {"type": "node", "checks": True}),
            (2, {"type": "check", "ok": True}),
        ]
        fleet.then(node=name, **random.choices([fields for _, fields in steps], [weight for weight, _ in steps])[0])
        if random.random() < 0.15:
            fleet.boots(name)
        fleet.wait(random.choice([1, 6 * MINUTE, 12 * MINUTE]))
        for node in filter(None, map(fleet.node, "abc")):
            if cycle := node.power_cycle:
                assert not (node.holds or node.held_back or (node.scheduler and node.scheduler.drained))
            if cycle and not cycle.claimed_by:
                outage = node.node, fleet.state.nodes[node.node].out_since
                assert outage not in claimed
                claimed.add(outage)
                fleet.cycles(node.node, ok=random.random() < 0.9)
            elif node.repairs and random.random() < 0.3:
                fleet.claims(node.node, "repair")
    fleet.wait(3 * DAY)
    assert claimed
    for node in views.nodes(fleet.state):
        assert node.needs_person or not node.out_since or node.scheduler.drained


def test_nodes_with_no_rack_that_go_silent_together_keep_their_power_until_the_others_are_back():
    fleet = PoweredFleet(guard={"max_nodes": 6})
    fleet.dies(*"abcd")
    assert "overdue" in actions(fleet.wait(DAY + 9 * MINUTE)) and fleet.cycled == []
    fleet.boots("a")
    fleet.boots("b")
    fleet.wait(5 * MINUTE)
    fleet.boots("c")
    assert fleet.cycled == []
    fleet.wait(16 * MINUTE)
    assert fleet.cycled == ["d"]


def test_nodes_with_no_rack_that_die_one_by_one_are_power_cycled():
    fleet = PoweredFleet(guard={"max_nodes": 6})
    for node in "abc":
        fleet.dies(node)
        fleet.wait(2 * MINUTE)
    fleet.wait(10 * MINUTE)
    assert fleet.cycled == list("abc")
