"""The logic of the console's first page, called directly. The page itself is tested in tests/console."""

import json
import subprocess
from datetime import UTC, datetime
from importlib.resources import files

import msgspec
import pytest

from faultledger.model.view_types import AttentionView, SomeNodes

# Playwright brings Node.js, so these tests need nothing beyond `make dev`.
NODE = files("playwright") / "driver" / "node"
CALLER = """
import { createInterface } from "node:readline";
const functions = await import(process.argv[1]);
for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = JSON.parse(line);
  console.log(JSON.stringify(functions[name](...args)));
}
"""
PROBLEM = {"kind": "apply_silent", "detail": "any words"}
ONE_NODE = SomeNodes([{"node": "a"}], 1)
URGENT = {
    "suspect_checks": {"suspect_checks": "any words"},
    "incidents": {"incidents": [{"incident": 1}]},
    "halted_campaigns": {"halted_campaigns": [{"name": "c"}]},
    "escalated": {"escalated": ONE_NODE},
    "held_back": {"held_back": ONE_NODE},
    "failed": {"jobs": [{"job": "j", "state": "failed"}]},
    "held": {"held": ONE_NODE},
}
NOT_URGENT = [
    ("windows", {"windows": [{"name": "w"}]}),
    ("campaigns", {"campaigns": [{"name": "c"}]}),
    ("unattended", {"unattended": ONE_NODE}),
    ("tasks", {"repairs": [{"node": "a"}]}),
    ("tasks", {"checks": [{"node": "a"}]}),
    ("recovering", {"jobs": [{"job": "j", "state": "recovering"}]}),
]


@pytest.fixture(scope="module")
def call():
    module = (files("faultledger.api.console") / "static" / "triage.js").as_uri()
    command = [NODE, "--input-type=module", "--eval", CALLER, module]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as node:

        def call(*name_and_arguments):
            node.stdin.write(msgspec.json.encode(name_and_arguments) + b"\n")
            return json.loads(node.stdout.readline())

        yield call


def attention(**fields):
    nodes = dict.fromkeys(("escalated", "held_back", "silent", "unattended", "held"), SomeNodes([], 0))
    lists = {name: [] for name in ("incidents", "halted_campaigns", "jobs", "repairs", "checks")}
    return AttentionView(**{**nodes, **lists, "suspect_checks": None, **fields})


def status(problems=(), tripped=False):
    return {"problems": problems, "fleet": {"guard": {"tripped": tripped}}}


def kinds(sections):
    return [section["kind"] for section in sections]


def test_nothing_needs_a_person_in_a_quiet_cluster(call):
    page = call("triage", attention(), status())
    assert page["urgent"] == page["other"] == []
    assert page["summary"]["tone"] == "release" and page["summary"]["text"].startswith("Nothing needs a person")


@pytest.mark.parametrize("problems", [[], [PROBLEM]])
@pytest.mark.parametrize("kind", URGENT)
def test_each_of_these_needs_a_person(call, kind, problems):
    page = call("triage", attention(**URGENT[kind]), status(problems))
    assert (kinds(page["urgent"]), page["other"], page["summary"]) == ([kind], [], None)


@pytest.mark.parametrize(("kind", "fields"), NOT_URGENT)
def test_each_of_these_is_listed_and_needs_nobody(call, kind, fields):
    page = call("triage", attention(**fields), status())
    assert (page["urgent"], kinds(page["other"])) == ([], [kind])
    assert page["summary"]["text"].startswith("Nothing needs a person")


def test_a_problem_of_the_service_needs_a_person(call):
    summary = call("triage", attention(silent=ONE_NODE), status([PROBLEM]))["summary"]
    assert summary["tone"] == "degrade" and summary["text"].startswith("The problem above needs a person")


@pytest.mark.parametrize(
    ("fields", "tripped", "is_stale"),
    [
        ({"silent": ONE_NODE}, False, False),
        ({"stuck": 1}, False, False),
        ({"gathering": {"nodes": ["a"]}}, False, False),
        ({}, True, False),
        ({}, False, True),
    ],
)
def test_none_of_these_is_all_clear(call, fields, tripped, is_stale):
    summary = call("triage", attention(**fields), status(tripped=tripped), is_stale)["summary"]
    assert summary["tone"] == "degrade" and "Nothing needs" not in summary["text"]


def test_shared_causes_come_before_single_nodes_and_jobs(call):
    everything = {name: value for fields in URGENT.values() for name, value in fields.items()}
    assert kinds(call("triage", attention(**everything), status())["urgent"]) == list(URGENT)


def test_a_section_counts_the_nodes_that_the_service_left_out(call):
    [section] = call("triage", attention(held_back=SomeNodes([{"node": "a"}], 250)), status())["urgent"]
    assert (len(section["items"]), section["total"]) == (1, 250)
    assert "raise the guard's limit" in section["advice"]


def test_the_repair_or_check_that_has_waited_longest_comes_first(call):
    def task(node, microsecond):
        return {"node": node, "since": datetime(2026, 3, 9, microsecond=microsecond, tzinfo=UTC)}

    view = attention(repairs=[task("c", 900_000), task("a", 0)], checks=[task("b", 500_000)])
    [section] = call("triage", view, status())["other"]
    assert [each["node"] for each in section["items"]] == ["a", "b", "c"]


OUT = {"out_since": "2026-03-09T00:00:00Z"}
DOWN = {"only_down": True, "scheduler": {"down": True}}
DRAINED = {"waits_for": "drain"}
WAITING = {**OUT, "waits_for": "jobs"}


@pytest.mark.parametrize(
    ("node", "escalation", "advice"),
    [
        (OUT, {"action": "escalate"}, "Automation has given up on the node."),
        (OUT, {"action": "escalate", "device": "0"}, "Automation has given up on device 0."),
        (WAITING | DRAINED, {"action": "escalate"}, "Automation has given up on the node."),
        (OUT, {"action": "overdue"}, "Nothing automatic will bring it back."),
        (OUT | DOWN | {"only_down": False}, {"action": "overdue"}, "Nothing automatic will bring it back."),
        (DOWN, {"action": "overdue"}, "Only the scheduler has it down"),
        (WAITING, {"action": "overdue"}, "Its repair or check waits for jobs."),
        (WAITING | DRAINED, {"action": "overdue"}, "Someone's drain in the scheduler"),
        (WAITING, {"action": "overdue", "explained_by": "apply"}, "Its repair or check waits until apply"),
        (OUT, {"action": "escalate", "explained_by": "checks"}, "The check is suspect"),
        (DOWN, {"action": "overdue", "explained_by": "silence"}, "Many nodes are silent at once"),
        (OUT, {"action": "overdue", "explained_by": "constructor"}, "Nothing automatic will bring it back."),
    ],
)
def test_the_advice_on_an_escalation(call, node, escalation, advice):
    assert call("escalationAdvice", node, escalation).startswith(advice)


@pytest.mark.parametrize("checks", [False, True])
def test_only_a_node_with_checks_is_said_to_need_one(call, checks):
    advice = call("escalationAdvice", OUT | {"checks": checks}, {"action": "escalate"})
    assert ("it must pass a check" in advice) == checks


@pytest.mark.parametrize("repairing", [False, True])
@pytest.mark.parametrize("suspects", [[], ["a"]])
def test_the_advice_on_an_incident(call, repairing, suspects):
    advice = "".join(call("incidentAdvice", {"repairing": repairing, "suspects": suspects}, "rack=r1"))
    assert advice.startswith("Its repairs go ahead." if repairing else "No repair is ordered for these faults.")
    assert "Look at what rack=r1 shares" in advice and ("at the suspects" in advice) == bool(suspects)
