"""The database of each release so far is restored, migrated, verified and carried on by this one."""

import json
from datetime import datetime, timedelta

import pytest

from faultledger.core.policy import compile_policy
from faultledger.model.levels import STANDINGS
from tests.audit.histories import DATABASE_ONLY
from tests.support import Cluster, eventually
from tests.upgrade.make_dump import (
    CLUSTER,
    MADE_AT,
    POLICY,
    RELEASES,
    REPAIRING,
    REPORT_WITH_ID,
    TOKEN,
    dump,
    flap,
    job_on,
)

DUMPS = sorted(RELEASES.glob("*.sql"))


@pytest.fixture(params=DUMPS, ids=lambda file: file.stem)
def restored(request, make_stack, restore):
    """A stack with that database, migrated, and no API or worker yet; and the schema of a new installation."""
    stack = make_stack(apis=0, workers=0)
    new_schema = dump(stack.database_url, "--schema-only")
    restore(request.param, stack).run("migrate")
    return stack, new_schema


def outcomes(answer):
    return [(each["action"], each.get("node") or each["job"]) for each in answer["decisions"]]


def test_there_is_a_dump():
    assert DUMPS


def test_migrating_gives_the_schema_of_a_new_installation(restored):
    stack, new_schema = restored
    assert dump(stack.database_url, "--schema-only") == new_schema, (
        "a migration has changed since this dump was made. If that release has shipped, add a new migration instead; "
        "if not, run `python -m tests.upgrade.make_dump`"
    )


def test_an_earlier_database_is_verified_and_carried_on(restored):
    stack, _ = restored
    stack.run("verify", "--cluster", CLUSTER)
    stack.token = f"fl_{TOKEN}"
    stack.add_api()
    cluster = Cluster(stack, CLUSTER)
    before = cluster.decisions()
    assert cluster.post(REPORT_WITH_ID, wait=None)["duplicates"] == 1  # before a worker prunes ids as old as this

    stack.add_worker()
    eventually(lambda: len(cluster.decisions()) > len(before) and not cluster.get("/status")["stalled"])
    assert cluster.settle()["problem"] is None
    assert cluster.decisions()[: len(before)] == before
    _check_timers([each for each in cluster.decisions()[len(before) :] if each["action"] in STANDINGS])
    _check_defaults(cluster)
    _check_faults_and_orders(cluster, before)
    _check_recovery(cluster)

    cluster.settle()
    assert cluster.stream() == cluster.decisions()
    assert [each["seq"] for each in cluster.stream()] == list(range(1, len(cluster.stream()) + 1))
    stack.run("verify", "--cluster", CLUSTER)


def _check_timers(fired):
    """Each fires at its own time. The downtime counts against neither the agent's deadline nor the repair's."""
    hours = [(datetime.fromisoformat(each["time"]) - MADE_AT) // timedelta(hours=1) for each in fired]
    assert [(each["action"], each.get("node"), hour) for each, hour in zip(fired, hours, strict=True)] == [
        ("release", "expiring", 1),
        ("release", "held-for-an-hour", 1),
        ("isolate", "silenced-for-an-hour", 1),
        ("release", "quarantined-for-a-day", 24),
    ]


def _check_defaults(cluster):
    policy = cluster.get("/policy")
    assert (policy["policy"], policy["effective"]) == (POLICY, compile_policy(POLICY).effective)
    assert not cluster.get("/status")["fleet"]["newer_defaults"]
    assert outcomes(cluster.post({"type": "node", "node": "new", "checks": True})) == []
    assert outcomes(cluster.post({"type": "repair", "node": "new", "ok": True})) == [
        ("cordon", "new"),
        ("verify", "new"),
    ]


def _check_faults_and_orders(cluster, before):
    def order(kind, **fields):
        return outcomes(cluster.post({"type": kind, "reason": "test", **fields}))

    by_alias = {"node": "open.example.com", "device": "0", "code": "xid-54", "assertion": "recover"}
    assert outcomes(cluster.post(by_alias)) == [("release", "open")]
    [repair] = [each["seq"] for each in before if each["action"] == "repair"]
    repaired = {"type": "repair", "node": "repairing", "device": "0", "ok": True, "decision": repair}
    assert outcomes(cluster.post(repaired)) == [("release", "repairing")]
    assert cluster.post(*flap("counted"))["decisions"][-1]["rule"] == "for-good"
    assert order("release", node="quarantined") == [("release", "quarantined")]
    assert order("unhold", node="held", name="held") == [("release", "held")]
    assert order("unsilence", name="silenced") == [("isolate", "silenced")]


def _check_recovery(cluster):
    agent = {"type": "agent", "job": "llm", "recovery": 1}
    change, reschedule = cluster.post({**agent, "message": "offer", "strategies": ["recover"]})["decisions"]
    assert (change["strategy"], reschedule["nodes"], reschedule["spares"]) == ("recover", ["pod-1"], ["spare"])
    done = cluster.post(job_on("pod-0", "spare"), {**agent, "message": "result", "strategy": "recover", "ok": True})
    assert outcomes(done) == [("recovered", "llm")]
    [recovery] = cluster.sql("SELECT opened_at, outcome FROM audit.recoveries WHERE cluster = %(cluster)s")
    assert (recovery["opened_at"].date(), recovery["outcome"]) == (MADE_AT.date(), "recovered")


@pytest.mark.parametrize("restored", DUMPS[1:], indirect=True, ids=lambda file: file.stem)
def test_earlier_checks_incidents_and_planned_work_are_carried_on(restored):
    stack, _ = restored
    stack.token = f"fl_{TOKEN}"
    stack.add_api(), stack.add_worker()
    cluster = Cluster(stack, REPAIRING)

    def actions(kind, **fields):
        return [(each["action"], each.get("node")) for each in cluster.post({"type": kind, **fields})["decisions"]]

    cluster.post({"type": "node", "node": "other"})  # the timers of the years between fire before it
    assert actions("check", node="awaits-check", ok=True) == [("release", "awaits-check")]
    assert actions("release", node="escalated", reason="test") == [("verify", "escalated")]
    assert actions("check", node="escalated", ok=True) == [("release", "escalated")]
    assert actions("end_window", name="work", reason="test") == [("verify", "in-window")]
    closed = actions("incident", incident=1, action="close", reason="test")
    assert closed == [("release", "a"), ("release", "b"), ("release", "c"), ("incident_closed", None)]
    stack.run("verify", "--cluster", REPAIRING)


def test_an_earlier_database_can_be_reviewed(restored):
    stack, _ = restored
    day = "--since", "2020-01-02", "--until", "2020-01-03"
    review = json.loads(stack.run("report", "--cluster", CLUSTER, *day, "--json", env=DATABASE_ONLY).stdout)
    by_node = {line["name"]: (line["gpu_hours"], line["planned_gpu_hours"]) for line in review["by"]["node"]}
    assert (by_node["open"], by_node["pod-1"], by_node["held"]) == ((24, 0), (96, 0), (0, 48))
    assert (review["by"]["job"][0]["name"], review["by"]["job"][0]["gpu_hours"]) == ("llm", 96)
    evidence = stack.run("evidence", "open.example.com", "-", "--cluster", CLUSTER, env=DATABASE_ONLY).stdout
    assert "device 0  xid-54  SeparateNPU  still open" in evidence
