"""Holds, silences, aliases, the guard and shadow mode."""

import pytest

from faultledger.core import views
from faultledger.core.jobs import views as job_views
from tests.core.timeline import Timeline, actions


def test_an_order_skips_probation_but_lifting_a_hold_does_not_end_it():
    timeline = Timeline(probation=100)
    timeline.add(0, "hold", node="a", action="isolate")
    timeline.occur(1, level="PreSeparate")
    timeline.recover(2)
    timeline.add(3, "unhold", node="a")
    timeline.add(4, "release", node="a")
    assert timeline.seen("rule") == [(0, "isolate", "hold"), (3, "cordon", "probation"), (4, "release", "release")]


def test_a_hold_runs_out_unless_it_is_renewed():
    timeline = Timeline()
    timeline.add(0, "hold", node="a", actor="sre", reason="cabling", for_=50)
    timeline.add(40, "hold", node="a", actor="SRE", for_=50)
    timeline.until(1000)
    assert timeline.seen("actor") == [(0, "cordon", "sre"), (90, "release", None)]


def test_a_silence_matches_racks_and_aliases_and_can_start_later():
    timeline = Timeline()
    timeline.add(0, "node", node="a", aliases=["a.example"], rack="R1")
    timeline.add(0, "silence", node="*.EXAMPLE", rack="r*", name="s", for_=100, **{"from": 10})
    timeline.occur(9, device=0)
    timeline.occur(10, device=1)
    timeline.occur(11, "b.example")
    timeline.add(20, "unsilence", name="S")
    assert timeline.seen("node", "device") == [
        (9, "isolate", "a", "0"),
        (11, "isolate", "b.example", None),
        (20, "isolate", "a", "1"),
    ]


def test_all_that_is_known_under_an_alias_moves():
    timeline = Timeline(guard={"max_nodes": 1})
    _, repair = timeline.add(0, node="a.example", device="00000000:9B:00.0", code="xid-119", assertion="once")
    timeline.occur(1, "b")
    timeline.add(2, "hold", node="a.example", device=7, name="x")
    moved = timeline.add(3, "node", node="A", aliases=["A.example"], devices=[{"id": 4, "aliases": ["0000:9b:00"]}])
    assert [(d["action"], d["node"], d["device"]) for d in moved] == [
        ("release", "a.example", "00000000:9B:00.0"),
        ("release", "a.example", "7"),
        ("isolate", "A", "4"),
        ("cordon", "A", "7"),
    ]
    answered = timeline.add(4, "repair", node="a.example", device="9b:00.0", ok=True, decision=repair["seq"])
    assert (answered[0]["action"], answered[0]["device"]) == ("release", "4")
    assert [node.node for node in views.nodes(timeline.state)] == ["A", "b"]


def test_a_recover_under_the_real_name_closes_the_fault_that_an_alias_opened():
    timeline = Timeline()
    timeline.occur(0, "a.example")
    timeline.recover(1, "a")
    assert actions(timeline.add(2, "node", node="a", aliases=["a.example"])) == ["release"]


@pytest.mark.parametrize("names", [("a", "a.example"), ("a.example", "a")])
def test_of_one_fault_or_hold_under_two_names_the_stronger_goes_on(names):
    timeline = Timeline()
    timeline.occur(0, names[0], level="RestartBusiness", ttl=10, device=0)
    timeline.occur(1, names[1], assertion="once", device=0)
    timeline.add(1, "hold", node=names[0], name="h", for_=10)
    timeline.add(1, "hold", node=names[1], name="h")
    timeline.add(2, "node", node="a", aliases=["a.example"])
    timeline.until(1000)
    assert [target.action for target in views.node(timeline.state, "a").targets] == ["cordon", "isolate"]


def test_a_fault_is_not_blamed_on_its_own_alias():
    timeline = Timeline(frequency=[{"name": "strict", "codes": ["E1"], "times": 1, "within": 1}])
    timeline.add(0, "job", job="j", nodes=["a.example"], reschedule="observe")
    timeline.occur(1, "a.example", level="NotHandle")
    timeline.add(10, "node", node="a", aliases=["a.example"])
    timeline.until(100)
    assert timeline.seen("node") == [(31, "isolate", "a"), (31, "escalate", "a")]


def test_a_job_follows_an_alias_without_a_second_recovery():
    timeline = Timeline()
    timeline.add(0, "job", job="j", nodes=["a.example"], strategies=["retry"])
    timeline.add(1, "node", node="a", aliases=["a.example"])
    timeline.occur(2, "a")
    assert timeline.seen("nodes", only=["stop_train"]) == [(2, "stop_train", ["a"])]


@pytest.mark.parametrize(
    ("inventory", "stranger", "cap"), [(0, False, 50), (5, False, 2), (30, False, 3), (31, False, 4), (30, True, 3)]
)
def test_the_cap_follows_the_inventory(inventory, stranger, cap):
    timeline = Timeline()
    for number in range(inventory):
        timeline.add(0, "node", node=f"n{number}")
    if stranger:
        timeline.occur(1, "unlisted", level="NotHandle")
    assert views.fleet(timeline.state).guard.cap == cap


def test_a_node_that_the_guard_holds_back_gets_no_repair_and_says_what_it_wants():
    timeline = Timeline(guard={"max_nodes": 0})
    held, tripped = timeline.occur(0, device=0, level="RestartNPU")
    assert (held["action"], held["wanted"], held["rule"], tripped["action"]) == (
        "degrade",
        "isolate",
        "guard",
        "guard_tripped",
    )
    assert actions(timeline.add(1, "policy", policy={"guard": None})) == ["isolate", "guard_cleared", "repair"]


def test_the_guard_paces_nodes():
    timeline = Timeline(guard={"max_rate": {"nodes": 2, "per": 60}})
    for at, node in enumerate("abcde"):
        timeline.occur(at, node)
    timeline.until(1000)
    assert [at for at, _ in timeline.seen(only=["isolate"])] == [0, 1, 60, 61, 120]


def test_leaving_shadow_issues_what_consumers_missed_and_nothing_else():
    timeline = Timeline(repair_timeout=10)
    timeline.occur(0, "mended", device=0, level="RestartNPU")
    timeline.occur(0, "unchanged")
    timeline.add(1, "policy", policy={"shadow": True, "repair_timeout": 10})
    timeline.add(1, "job", job="j", nodes=["broken"], strategies=["retry"])
    in_shadow = [
        *timeline.recover(2, "mended", device=0),
        *timeline.occur(3, "broken", device=0, level="RestartNPU"),
        *timeline.occur(4, "brief"),
        *timeline.recover(500, "brief"),
    ]
    assert len(in_shadow) == 7 and all(decision["shadow"] for decision in in_shadow)
    live = timeline.add(600, "policy", policy={})
    assert [(d["action"], d["node"], d.get("shadow")) for d in live] == [
        ("release", "mended", None),
        ("isolate", "broken", None),
        ("repair", "broken", None),
        ("cancel_repair", "mended", None),
    ]
    assert job_views.job(timeline.state, "j").recovery is None
    assert [(d["action"], d["node"]) for d in timeline.until(10_000)] == [
        ("overdue", "broken"),
        ("overdue", "unchanged"),
    ]


@pytest.mark.parametrize("code", ["79", "Xid 79", "xid-79"])
def test_a_silence_takes_an_xid_in_any_spelling(code):
    timeline = Timeline()
    timeline.add(0, "silence", code=code, for_=100)
    for node, reported in (("a", "xid-79"), ("b", "XID_79"), ("c", "xid-179"), ("d", "sxid-79")):
        timeline.occur(1, node, reported)
    assert [node for _, _, node in timeline.seen("node", only=["isolate"])] == ["c", "d"]
