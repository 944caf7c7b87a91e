"""Which pages a course of events gives, with the default pauses and a clock of the test's own."""

from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import get_args, get_origin

import msgspec
import pytest

from faultledger.model.answers import ClusterStatus
from faultledger.model.decisions import FAMILIES, as_json
from faultledger.model.view_types import FleetView, TargetView
from faultledger.notify.paging import conditions, poll, upgrade
from faultledger.notify.paging.bursts import PagerOptions, next_message
from faultledger.notify.paging.state import KINDS, PagerState

NODES = [f"n{number:03}" for number in range(200)]
SILENT = ["node-silent"]
SUSPECT = "10 nodes did not pass their check (the check failed: no CUDA device), so the test is at fault"


@cache
def blanks(kind):
    values = {str: "", int: 0, float: 0, bool: False, list: [], dict: {}, datetime: "2026-01-01T00:00:00Z"}
    required = (each for each in msgspec.structs.fields(kind) if each.required)
    return {each.name: values.get(get_origin(each.type) or each.type) for each in required}


def typed(kind, given):
    """With blanks for the required fields that a test has no use for."""
    return msgspec.convert(blanks(kind) | given, kind)


class Service:
    """Answers the pager's questions from what a test has set."""

    def __init__(self, state=None, kinds=KINDS, now=0):
        self.state = state or PagerState(cluster="default", outboxes={})
        self.options = PagerOptions(kinds, "http://faults.example/console", burst=10, max_wait=120, patience=60)
        self.now, self.messages, self.log = now, [], [{"action": "cordon"}] * 2
        self.problems, self.silent, self.gathering, self.held_back = {}, 0, 0, {}
        self.incidents, self.escalations, self.being_checked, self.jobs = [], [], [], []
        self.campaigns = []
        self.run(2)

    def run(self, seconds):
        """The titles of the messages meanwhile."""
        before, end = len(self.messages), self.now + seconds
        while self.now < end:
            self.now += 2
            found = poll.read_service(self, self.state)
            conditions.update(self.state, found, self.now)
            if message := next_message(self.state, self.options, self.now, gathering=found.gathering):
                self.messages.append(message)
        return [message.title.removeprefix("default: ") for message in self.messages[before:]]

    def decide(self, action, **fields):
        time = datetime.fromtimestamp(self.now, UTC).isoformat()
        given = {"action": action, "seq": len(self.log) + 1, "time": time, **fields}
        kind = next(each for each in FAMILIES if action in get_args(each.__annotations__["action"]))
        self.log.append(as_json(typed(kind, {"node_action": "isolate"} | given)))
        return len(self.log)

    def open_incident(self, domain, nodes, codes=SILENT):
        number = len(self.incidents) + 1
        self.incidents.append(
            {"incident": number, "domain": domain, "nodes": nodes, "codes": codes, "jobs": [], "suspects": []}
        )

    def ask_for_person(self, action, node, explained_by=None, rule="checks"):
        seq = self.decide(action, node=node, reason="why", rule=rule)
        self.escalations.append(
            {"action": action, "node": node, "reason": "why", "decision": seq, "explained_by": explained_by}
        )

    def recover(self):
        self.problems, self.silent, self.held_back, self.incidents, self.escalations = {}, 0, {}, [], []

    def cluster_status(self):
        fleet = {
            "shadow": False,
            "guard": {"cap": 20, "out": 20, "waiting": 0, "tripped": bool(self.held_back)},
            "silent": self.silent,
            "in_inventory": len(NODES),
            "gathering": self.gathering,
            "incidents": len(self.incidents),
            "escalated": len(self.escalations),
            "overdue": 0,
            "halted_campaigns": sum(each["state"] == "halted" for each in self.campaigns),
        }
        problems = [{"kind": kind, "detail": detail} for kind, detail in self.problems.items()]
        fleet = msgspec.to_builtins(typed(FleetView, fleet))
        return typed(ClusterStatus, {"decided": len(self.log), "fleet": fleet, "problems": problems})

    def decisions(self, after, limit):
        return self.log[after:], len(self.log)

    def checks(self):
        return self.being_checked

    def get(self, path, kind, **params):
        target = blanks(TargetView) | {"wanted": "isolate"}
        nodes = ({"node": node, "targets": [target | {"codes": codes}]} for node, codes in self.held_back.items())
        items = nodes if path == "nodes" else getattr(self, path)
        blank = blanks(get_args(kind)[0])
        return msgspec.convert({"items": [blank | item for item in items], "seq": len(self.log)}, kind)


@pytest.mark.parametrize("domains", [[], ["cluster"], ["spine=s1"], ["rack=r1", "rack=r2"]])
def test_a_power_cut_is_one_page_that_says_that_the_whole_fleet_is_silent(domains):
    service = Service()
    service.problems["silence"], service.gathering = "many are silent", len(domains)
    for service.silent in range(25, 201, 25):
        assert service.run(2) == []
    service.run(16)
    service.gathering = 0
    for number, domain in enumerate(domains):
        service.open_incident(domain, NODES[number :: len(domains)])
    service.run(240)
    service.held_back = dict.fromkeys(NODES[20:], SILENT)  # the scheduler calls them down
    service.decide("job_failed", job="llm", nodes=NODES[:2], codes=SILENT, reason="rescheduling is off")
    if domains:
        del service.problems["silence"]
    service.run(3600)
    if not domains:
        service.ask_for_person("overdue", NODES[0], explained_by="silence")
    service.run(600)
    service.silent = 60  # they boot slowly
    service.run(600)
    service.recover()
    service.problems["silence"] = "until the next review"
    service.run(7200)

    page, resolution = service.messages
    assert page.title.startswith("default: The whole fleet is silent: 200 of 200 nodes")
    assert resolution.title.startswith("default: Resolved: The whole fleet is silent") and "llm" in resolution.body
    assert resolution.closes == [page.opens] and page.opens.severity == "critical"


def test_a_power_cut_pages_after_one_rack_has_and_for_a_pager_of_incidents_alone():
    service = Service(kinds=["incident"])
    service.silent = 4
    service.open_incident("rack=r1", NODES[:4])
    assert service.run(60) == ["Incident 1: node-silent on 4 nodes of rack=r1 at once"]
    service.silent = 150
    assert service.run(60) == ["Most of the fleet is silent: 150 of 200 nodes"]


def test_an_incident_that_follows_the_problem_of_silent_nodes_joins_its_page():
    service = Service()
    service.problems["silence"], service.silent = "many are silent", 40
    assert service.run(120) == ["Problem: many are silent"]
    service.open_incident("leaf=l1", NODES[:40])
    service.run(60)
    del service.problems["silence"]
    assert service.run(600) == []
    service.recover()
    assert len(service.run(600)) == 1 and service.messages[1].closes == [service.messages[0].opens]


def test_another_cause_during_an_incident_has_a_page_of_its_own():
    service = Service()
    service.open_incident("cluster", NODES[:40])
    service.run(300)
    service.held_back = {NODES[50]: ["xid-79"]}
    assert service.run(120) == ["The guard keeps faulty nodes in service"]
    service.problems["checks"] = SUSPECT
    assert service.run(120)[0].startswith("The test is suspect")
    service.ask_for_person("overdue", NODES[60], explained_by="silence")  # which is not open
    assert service.run(120) == ["n060 is overdue"]


def test_a_consequence_that_outlasts_its_cause_is_paged():
    service = Service()
    service.problems["checks"] = SUSPECT
    service.run(60)
    for node in NODES[:3]:
        service.ask_for_person("overdue", node, explained_by="checks")
    assert service.run(600) == []
    service.problems = {}
    service.escalations = [{**each, "explained_by": None} for each in service.escalations]
    service.run(20)
    del service.escalations[1:]
    service.run(600)
    assert service.messages[-1].opens.title == "default: n000 is overdue"
    assert not any("n001" in message.body for message in service.messages)


def test_escalations_that_the_suspicion_of_the_test_lifts_are_no_page():
    service = Service()
    service.being_checked = NODES[9:]
    for node in NODES[:9]:
        service.ask_for_person("escalate", node)
    assert service.run(60) == []
    service.escalations, service.problems["checks"] = [], SUSPECT
    (title,) = service.run(600)
    assert title.startswith("The test is suspect: 10 nodes did not pass their check (the check failed: no CUDA device)")
    assert "need a person" not in service.messages[0].body


def test_a_dead_apply_is_paged_within_two_minutes_of_its_problem_however_much_else_happens():
    service = Service()
    service.problems["apply"] = "it is silent"
    for node in NODES[:20]:
        service.ask_for_person("escalate", node, rule="ladder")
        service.run(4)
    assert service.messages[0].title.startswith("default: Problem: it is silent")


def test_only_a_job_that_failed_of_a_hardware_fault_is_paged():
    service = Service()
    service.decide("job_failed", job="old-crash", nodes=NODES[:1], codes=[])
    service.decide("job_failed", job="bug", nodes=NODES[:1], codes=["xid-31"], hardware=False)
    assert service.run(200) == []
    service.decide("job_failed", job="llm", nodes=NODES[:1], codes=["xid-79"], hardware=True)
    assert service.run(200) == ["Job llm has failed"]


def test_a_problem_whose_text_changes_is_the_same_problem():
    service = Service()
    service.problems["fold"] = "position 7 cannot be read; upgrade the workers"
    assert len(service.run(120)) == 1
    service.problems["fold"] = "the fold cannot go on"
    assert service.run(600) == []


def test_the_state_of_release_0_2_0_repeats_no_page_and_leaves_none_unresolved():
    state = msgspec.json.decode(Path(__file__).with_name("state-0.2.0.json").read_bytes(), type=PagerState)
    upgrade.give_problems_their_kinds(state)
    ((waiting,),) = state.outboxes.values()
    service = Service(state, now=waiting.at)
    service.problems = {"workers": "no worker is running", "checks": SUSPECT, "tokens": "in other words"}
    service.escalations = [{"action": "escalate", "node": "a", "reason": "why", "decision": 2}]
    assert service.run(600) == []
    service.recover()
    assert all(title.startswith("Resolved") for title in service.run(600))
    assert service.messages[-1].closes == [waiting.opens] and not state.conditions


@pytest.mark.parametrize("afterwards", ["running", "ending"])
def test_each_halt_of_a_campaign_is_one_page_that_its_resumption_or_end_resolves(afterwards):
    service = Service()
    campaign = {"name": "570", "kind": "rollout", "halted_because": "its first node failed"}
    in_shadow = campaign | {"name": "trial", "state": "halted", "shadow": True}
    for _ in range(2):
        service.campaigns = [campaign | {"state": "halted"}, in_shadow]
        assert service.run(600) == ["The rollout 570 has halted"]
        assert "faultledger campaign resume 570" in service.messages[-1].body
        service.campaigns = [campaign | {"state": afterwards}]
        assert service.run(600) == ["Resolved: The rollout 570 has halted"]
