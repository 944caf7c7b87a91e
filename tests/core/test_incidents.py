"""Incidents and planned work, beyond the operators' cases."""

import pytest

from faultledger.core import views
from faultledger.core.fleet.node_rows import REPAIRS
from faultledger.core.incidents import views as incident_views
from faultledger.core.repairs import views as repair_views
from tests.core.timeline import Timeline, actions

HOUR = 3600


def fleet(size=16, **policy):
    """Racks of 4 and leaves of 8."""
    timeline = Timeline(**{"guard": None} | policy)
    for number in range(size):
        domains = {"leaf": f"L{number // 8}"}
        timeline.add(0, "node", node=f"n{number}", rack=f"r{number // 4}", domains=domains, checks=True)
    return timeline


def strike(timeline, at, numbers, code="xid-74"):
    return [d for n in numbers for d in timeline.add(at, node=f"n{n}", device="0", code=code, assertion="once")]


def opened(timeline):
    return timeline.seen("domain", "nodes", only=["incident_opened"])


def test_a_quarter_of_a_domain_is_needed():
    timeline = Timeline(guard=None)
    for number in range(20):
        timeline.add(0, "node", node=f"n{number}", rack="r")
    strike(timeline, 1, range(4))
    timeline.until(100)
    assert not opened(timeline)
    strike(timeline, 100, range(10, 14))
    strike(timeline, 160, [14])
    timeline.until(200)
    assert opened(timeline) == [(190, "incident_opened", "rack=r", [f"n{n}" for n in range(10, 15)])]


def test_a_domain_that_is_hit_later_has_its_own_time_to_show():
    timeline = fleet()
    strike(timeline, 10, [0, 1, 2])
    strike(timeline, 35, [8, 9, 10])
    strike(timeline, 50, [12, 13])
    timeline.until(100)
    assert [each[:3] for each in opened(timeline)] == [
        (40, "incident_opened", "rack=r0"),
        (65, "incident_opened", "leaf=L1"),
    ]


def test_two_codes_of_one_event_are_one_incident_and_make_no_suspects():
    timeline = fleet()
    strike(timeline, 10, range(4))
    strike(timeline, 12, range(4), "xid-149")
    [incident] = timeline.until(100)
    assert (incident["codes"], incident["suspects"]) == (["xid-149", "xid-74"], [])


@pytest.mark.parametrize(("after", "joins"), [(600, True), (601, False)])
def test_a_fault_joins_within_ten_minutes_of_the_last(after, joins):
    timeline = fleet()
    strike(timeline, 10, range(3))
    timeline.until(50)
    assert actions(strike(timeline, 10 + after, [3])) == ["isolate"] + ["repair"] * (not joins)
    assert len(timeline.incidents[1].nodes) == 3 + joins


def test_a_reset_that_failed_before_the_hit_leads_to_no_reboot():
    timeline = fleet()
    strike(timeline, 10, [0])
    assert timeline.add(12, "repair", node="n0", device="0", ok=False)[-1]["method"] == "reboot"
    strike(timeline, 15, [1, 2])
    timeline.until(50)
    assert (15, "cancel_repair", "n0", "reboot") in timeline.seen("node", "method")
    assert [d["method"] for d in timeline.add(60, "incident", incident=1, action="repair")] == ["reset"] * 3


def test_a_node_that_had_the_code_a_minute_before_counts_by_its_latest():
    timeline = fleet()
    timeline.occur(10, "n0", level="RestartNPU")
    timeline.recover(20, "n0")
    for number in range(3):
        timeline.occur(65 + 5 * number, f"n{number}", level="RestartNPU")
    timeline.until(200)
    assert opened(timeline) == [(105, "incident_opened", "rack=r0", ["n0", "n1", "n2"])]
    assert not any(node.tasks_of(REPAIRS) for node in timeline.state.nodes.values())


@pytest.mark.parametrize(("numbers", "code"), [([4], "xid-74"), (range(4), "xid-149")])
def test_a_straggler_or_a_second_code_just_after_the_opening_is_no_second_incident(numbers, code):
    timeline = fleet()
    strike(timeline, 10, range(4))
    strike(timeline, 45, numbers, code)
    assert timeline.until(200) == [] and len(opened(timeline)) == 1
    assert timeline.incidents[1].nodes == [f"n{n}" for n in sorted({*range(4), *numbers})]


@pytest.mark.parametrize("is_planned", [False, True])
def test_silence_under_an_incident_or_a_window_is_no_further_news(is_planned):
    timeline = fleet()
    if is_planned:
        timeline.add(10, "window", domain="leaf=L0", for_=HOUR)
    else:
        strike(timeline, 10, range(8))
    timeline.until(100)
    news = [d for n in range(8) for d in timeline.add(300, node=f"n{n}", code="node-silent")] + timeline.until(1000)
    assert set(actions(news)) <= {"cordon"}
    assert actions(timeline.add(1000, node="n15", code="node-silent")) == ["cordon"]


def test_the_last_two_are_taken_back_by_the_ordinary_rules_and_none_is_overdue_meanwhile():
    timeline = fleet()
    strike(timeline, 10, range(3))
    assert actions(timeline.until(5 * HOUR)) == ["incident_opened"]
    released = timeline.add(5 * HOUR, "release", node="n0")
    assert actions(released) == ["cordon", "incident_closed", "verify", "repair", "repair"]


@pytest.mark.parametrize(
    ("action", "follows"),
    [("repair", ["repair"] * 3), ("close", [*["cordon"] * 3, "incident_closed", *["verify"] * 3])],
)
def test_one_order_lets_the_repairs_go_ahead_or_closes_the_faults(action, follows):
    timeline = fleet()
    strike(timeline, 10, range(3))
    timeline.until(50)
    assert actions(timeline.add(60, "incident", incident=1, action=action)) == follows


def test_the_first_faults_are_uncounted_and_the_quarantine_that_one_caused_is_undone():
    rules = [
        {"name": name, "per": name, "codes": ["*"], "times": 2, "within": "1d", "release_after": "1d"}
        for name in ("target", "node")
    ]
    timeline = fleet(frequency=rules, checks=None)
    timeline.occur(0, "n0")
    timeline.recover(1, "n0")
    for change, at in ((timeline.occur, 100), (timeline.recover, 200)):
        for number in range(3):
            change(at, f"n{number}")
    assert views.fleet(timeline.state).nodes["release"] == 16
    assert [count.count for count in views.node(timeline.state, "n0").counts] == [1, 1]


def test_an_incident_is_never_the_job_s_doing_and_names_a_job_that_has_ended():
    timeline = fleet()
    timeline.add(1, "job", job="J", nodes=["n0", "n1", "n2"])
    for number in range(3):
        timeline.occur(10, f"n{number}")
    timeline.add(12, "job_end", job="j")
    assert timeline.until(100)[0]["jobs"] == ["J"]
    assert "job_to_blame" not in [note.kind for note in timeline.notes]


def test_leaving_shadow_tells_of_the_incidents_that_opened_and_closed_meanwhile():
    timeline = fleet()
    strike(timeline, 10, range(3))
    timeline.add(50, "policy", policy={"guard": None, "shadow": True})
    timeline.add(51, "incident", incident=1, action="close")
    strike(timeline, 60, range(8, 11))
    timeline.until(100)
    live = timeline.add(100, "policy", policy={"guard": None})
    assert [(d["action"], d["incident"]) for d in live if "incident" in d] == [
        ("incident_closed", 1),
        ("incident_opened", 2),
    ]


def test_domains_and_labels_are_kept_key_by_key():
    timeline = fleet(1)
    timeline.add(1, "node", node="n0", domains={"NVLink": "d1"}, labels={"a": "1", "b": "2"})
    timeline.add(2, "node", node="n0", domains={"leaf": ""}, labels={"a": ""})
    node = views.node(timeline.state, "n0")
    assert (node.rack, node.domains, node.labels) == ("r0", {"nvlink": "d1"}, {"b": "2"})


def test_a_window_holds_its_nodes_discards_their_new_faults_and_ends_in_checks():
    timeline = fleet()
    timeline.add(0, "window", domain="Leaf=l1", nodes=["n0"], from_=100, for_=HOUR, name="fw")
    strike(timeline, 50, [8], "xid-79")
    assert sorted(actions(timeline.until(101))) == ["cancel_repair"] + ["cordon"] * 9
    assert strike(timeline, 200, range(9, 16)) == []
    after = timeline.until(101 + HOUR)
    assert [d["node"] for d in after if d["action"] == "repair"] == ["n8"]
    assert sorted(actions(after)) == ["repair"] + ["verify"] * 8


def test_a_window_is_made_longer_under_its_name_and_can_be_ended():
    timeline = fleet(checks=None)
    timeline.add(0, "window", nodes=["n0", "n1"], for_=100, name="fw")
    strike(timeline, 10, [0])
    assert [(d["action"], d["node"]) for d in timeline.add(50, "window", nodes=["n0"], for_=HOUR, name="FW")] == [
        ("release", "n1")
    ]
    assert timeline.until(1000) == []
    ended = timeline.add(1000, "end_window", name="fw")  # no check follows, so the event shows
    assert [(d["action"], d["rule"]) for d in ended] == [
        ("release", "window"),
        ("isolate", "level"),
        ("repair", "level"),
    ]


def racks(count, **policy):
    timeline = Timeline(**policy)
    for number in range(4 * count):
        timeline.add(0, "node", node=f"n{number}", rack=f"r{number // 4}", checks=True)
    timeline.add(0, "node", node="loose", checks=True)
    return timeline


def go_silent(timeline, at, nodes):
    return [d for node in nodes for d in timeline.add(at, node=node, code="node-silent")]


@pytest.mark.parametrize(("hit", "domains"), [(4, ["rack=r0", "rack=r1", "rack=r2", "rack=r3"]), (5, ["cluster"])])
def test_five_incidents_of_one_code_are_one(hit, domains):
    timeline = racks(8)
    for rack in range(hit):
        strike(timeline, 10 + 3 * rack, range(4 * rack, 4 * rack + 4))
    timeline.until(HOUR)
    assert [domain for _, _, domain, _ in opened(timeline)] == domains
    assert not repair_views.repairs(timeline.state)


def test_a_fault_that_spreads_from_rack_to_rack_opens_a_few_incidents_and_not_one_for_each():
    timeline = racks(30)
    for rack in range(30):
        strike(timeline, 10 + 11 * rack, range(4 * rack, 4 * rack + 4))
    timeline.until(HOUR)
    found = incident_views.incidents(timeline.state)
    assert len(found) <= 5 and found[-1].domain == "cluster"
    assert sum(len(each.nodes) for each in found) == 120


def test_a_power_cut_is_one_incident_with_every_node_and_job_although_the_observer_is_doubted():
    timeline = racks(10)
    everyone = ["loose", *(f"n{number}" for number in range(40))]
    timeline.add(0, "job", job="j", nodes=["n38", "n39"])
    for at, node in enumerate(everyone):
        go_silent(timeline, 60 + at / 3, [node])
    timeline.until(200)
    assert timeline.seen("domain", "jobs", only=["incident_opened"])[0][2:] == ("cluster", ["j"])
    assert [nodes for _, _, _, nodes in opened(timeline)] == [sorted(everyone)]
    for node in everyone:
        timeline.add(300, "scheduler", node=node, down=True)
    assert not {"overdue", "repair", "escalate", "incident_opened"} & set(actions(timeline.until(48 * HOUR)))


def test_closing_an_incident_ends_no_silence_and_checks_no_node_that_was_only_silent():
    timeline = racks(10)
    go_silent(timeline, 10, ["n0", "n1", "n2", "n3"])
    timeline.until(100)
    timeline.recover(100, "n3", "node-silent")
    assert actions(timeline.add(200, "incident", incident=1, action="close")) == ["incident_closed"]
    assert [(d["action"], d["node"]) for d in timeline.until(2 * HOUR)] == [("overdue", f"n{n}") for n in range(3)]


def test_an_incident_that_ends_by_itself_checks_those_that_stayed_in_service_and_none_twice():
    timeline = fleet(guard={"max_nodes": 1})
    for number in range(4):
        timeline.occur(10, f"n{number}", "link-down")
    timeline.recover(100, "n0", "link-down")
    timeline.add(110, "check", node="n0", ok=True)
    for number in (3, 2, 1):
        timeline.recover(120, f"n{number}", "link-down")
    assert sorted(node for _, _, node in timeline.seen("node", only=["verify"])) == ["n0", "n1", "n2", "n3"]


@pytest.mark.parametrize(
    ("node", "at", "outcome"),
    [
        ("n0", 20, "reschedule"),
        ("n0", 6 * HOUR, "reschedule"),
        ("n0", 7 * HOUR, "job_failed"),
        ("n9", 20, "job_failed"),
    ],
)
def test_a_job_on_an_incidents_node_spends_no_retry_for_six_hours(node, at, outcome):
    timeline = fleet()
    timeline.add(0, "job", job="j", nodes=[node], crash_retries=0)
    for number in range(3):
        timeline.occur(10, f"n{number}", "link-degraded", "PreSeparateNPU")
    assert actions(timeline.add(at, "agent", job="j", message="fault"))[-1] == outcome


def test_a_programs_own_fault_opens_no_incident_however_bad():
    timeline = fleet(codes={"xid-31": "SeparateNPU"})
    assert actions(strike(timeline, 10, range(4), "xid-31")) == ["isolate"] * 4
    timeline.until(100)
    assert not opened(timeline)
