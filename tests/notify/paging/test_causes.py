"""Which pages a course of events gives, with the default pauses and a clock of the test's own."""

from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest

from faultledger.notify.paging import concerns, survey, upgrade
from faultledger.notify.paging.bursts import Terms, next_message
from faultledger.notify.paging.memory import KINDS, Memory

NODES = [f"n{number:03}" for number in range(200)]
SILENT = ["node-silent"]
SUSPECT = "10 nodes did not pass their check (the check failed: no CUDA device), so the test is at fault"


class Service:
    """Answers the pager's questions from what a test has set."""

    def __init__(self, memory=None, kinds=KINDS, now=0):
        self.memory = memory or Memory(cluster="default", outboxes={})
        self.terms = Terms(kinds, "http://faults.example/console", burst=10, max_wait=120, patience=60)
        self.now, self.messages, self.log = now, [], [{"action": "cordon"}] * 2
        self.problems, self.silent, self.gathering, self.held_back = {}, 0, 0, {}
        self.incidents, self.escalations, self.checks, self.jobs = [], [], [], []
        self.run(2)

    def run(self, seconds):
        """The titles of the messages meanwhile."""
        before, end = len(self.messages), self.now + seconds
        while self.now < end:
            self.now += 2
            found = survey.look(self, self.memory)
            concerns.take_in(self.memory, found, self.now)
            if message := next_message(self.memory, self.terms, self.now, gathering=found.gathering):
                self.messages.append(message)
        return [message.title.removeprefix("default: ") for message in self.messages[before:]]

    def decide(self, action, **fields):
        time = datetime.fromtimestamp(self.now, UTC).isoformat()
        self.log.append({"action": action, "seq": len(self.log) + 1, "time": time, **fields})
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

    def status(self):
        fleet = {
            "shadow": False,
            "guard": {"cap": 20, "out": 20, "tripped": bool(self.held_back)},
            "silent": self.silent,
            "in_inventory": len(NODES),
            "gathering": self.gathering,
            "incidents": len(self.incidents),
            "escalated": len(self.escalations),
            "overdue": 0,
        }
        problems = [{"kind": kind, "detail": detail} for kind, detail in self.problems.items()]
        return {"decided": len(self.log), "fleet": fleet, "problems": problems}

    def decisions(self, after, limit):
        return self.log[after:], len(self.log)

    def request(self, method, path, params=None):
        nodes = [{"node": n, "targets": [{"wanted": "isolate", "codes": c}]} for n, c in self.held_back.items()]
        return {"items": nodes if path == "nodes" else getattr(self, path), "seq": len(self.log)}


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


def test_an_incident_that_follows_the_doubt_of_the_observer_joins_its_page():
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
    service.checks = NODES[9:]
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


def test_a_problem_whose_text_changes_is_the_same_problem():
    service = Service()
    service.problems["fold"] = "position 7 cannot be read; upgrade the workers"
    assert len(service.run(120)) == 1
    service.problems["fold"] = "the fold cannot go on"
    assert service.run(600) == []


def test_the_state_of_release_0_2_0_repeats_no_page_and_leaves_none_unresolved():
    memory = msgspec.json.decode(Path(__file__).with_name("state-0.2.0.json").read_bytes(), type=Memory)
    upgrade.give_problems_their_kinds(memory)
    ((waiting,),) = memory.outboxes.values()
    service = Service(memory, now=waiting.at)
    service.problems = {"workers": "no worker is running", "checks": SUSPECT, "tokens": "in other words"}
    service.escalations = [{"action": "escalate", "node": "a", "reason": "why", "decision": 2}]
    assert service.run(600) == []
    service.recover()
    assert all(title.startswith("Resolved") for title in service.run(600))
    assert service.messages[-1].closes == [waiting.opens] and not memory.concerns
