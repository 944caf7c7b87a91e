"""Tokens that are bound to a node or a job, or expire, and the name that each leaves in the log."""

import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from faultledger.client import Agent, Client
from tests.api.checks import logged, problem, report
from tests.api.test_access import OPEN, ROUTES, C

HOLD = {"type": "hold", "reason": "flashing"}


def caller(cluster, role="reporter", **bounds):
    client = cluster.service.client(cluster.service.new_token(role, **bounds))
    client.base_url = cluster.http.base_url
    return client


def about(node):
    return [
        report(node),
        {"type": "node", "node": node, "checks": True},
        {"type": "snapshot", "node": node, "source": "s"},
        {"type": "claim", "node": node, "decision": 1, "by": "me"},
        {"type": "repair", "node": node, "ok": True},
        {"type": "check", "node": node, "ok": True},
        {"type": "result", "node": node, "ok": True},
    ]


def of_job(job):
    return [
        {"type": "job", "job": job, "nodes": ["a"]},
        {"type": "agent", "job": job, "message": "fault"},
        {"type": "job_end", "job": job},
    ]


@pytest.mark.parametrize("path", ["/entries", "/ingest/jsonl"])
def test_a_bound_token_sends_for_its_own_alone(cluster, path):
    cluster.post({"type": "node", "node": "a", "aliases": ["10.0.0.1"]})
    others = [*about("b"), *of_job("k"), {"type": "scheduler", "node": "a"}, {**HOLD, "node": "a"}]
    for bounds, own, foreign in (
        ({"node": "A"}, [*about("a"), *about("10.0.0.1")], of_job("j")),
        ({"job": "J"}, of_job("j"), about("a")),
    ):
        client, before = caller(cluster, **bounds), len(logged(cluster))
        refused = others + foreign
        body = "\n".join(map(json.dumps, refused + own))
        rejected = client.post(path, content=body).json()["rejected"]
        assert [each["index"] for each in rejected] == list(range(len(refused)))
        assert [each["type"] for each in logged(cluster)[before:]] == [each.get("type", "report") for each in own]
        for entry in refused:
            assert "is bound to" in problem(client.post(path, json=entry), 403)["detail"]


def test_a_bound_token_reads_its_own_alone(service, cluster):
    cluster.post({"type": "job", "job": "j", "nodes": ["a"]}, {"type": "job", "job": "k", "nodes": ["b"]})
    appends = {C + "/entries", C + "/reports", C + "/ingest/{format}"}
    node, job = C + "/nodes/{node}", C + "/jobs/{job}"
    for bounds, own in (
        ({"node": "a"}, {node, node + "/orders", node + "/heartbeat"}),
        ({"job": "j"}, {job, job + "/recoveries", job + "/placement", C + "/status", C + "/decisions"}),
    ):
        client = service.client(service.new_token("reporter", **bounds))
        for method, path in ROUTES:
            if OPEN.fullmatch(path) or path == "/v1/whoami" or (method == "POST" and path in appends):
                continue
            for names in ({"node": "a", "job": "j"}, {"node": "b", "job": "k"}):
                url = path.format_map(defaultdict(int, cluster=cluster.name, id=uuid4(), **names))
                is_own = path in own and (names["node"] == "a" or not path.startswith((node, job)))
                assert client.request(method, url).status_code == (200 if is_own else 403), (method, url)


def test_a_job_s_agent_recovers_with_the_job_s_token_and_sees_no_other_decision(service, cluster):
    cluster.post({"type": "job", "job": "k", "nodes": ["b"], "strategies": ["retry"]}, report("b"))
    with Client(service.api_url, service.new_token("reporter", job="j"), cluster=cluster.name) as client:
        client.register_job("j", {"a": [0]}, strategies=["retry"], wait=30)
        steps = {"stop": print, "offer": lambda _: ["retry"], "strategy": lambda *_: True}
        agent = Agent(client, "j", **steps, notify=lambda _: agent.close())
        agent.report_fault([0], "uce")
        agent.run()
        seen, cursor = client.decisions()
        assert seen == [each for each in cluster.decisions() if each.get("job") == "j"]
        assert seen[-1]["action"] == "recovered" and client.status()["fleet"] is None
        cluster.post(report("c"))
        assert client.decisions(cursor, limit=1, wait=60) == ([], cursor + 1)


def test_a_node_can_take_no_other_name_than_its_own(cluster):
    cluster.post({"type": "node", "node": "b", "aliases": ["a.b"]}, report("a.known"))
    client = caller(cluster, node="a")
    for alias in ("b", "a.b", "a.known", "unheard-of", "a2"):
        problem(client.post("/entries", json={"type": "node", "node": "a", "aliases": [alias]}), 403)
    problem(client.post("/entries", json={"type": "node", "node": "b", "aliases": ["a"]}), 403)
    for _ in range(2):
        assert client.post("/entries?wait=30", json={"type": "node", "node": "a", "aliases": ["a.lan"]}).is_success
    assert client.post("/nodes/A.lan/heartbeat").json()["node"] == "a"


def test_only_an_operator_makes_an_alias_of_what_is_held(cluster):
    cluster.post(
        {"type": "node", "node": "held", "aliases": ["held.lan"], "devices": ["0", "1"]},
        {**HOLD, "node": "held", "device": "1"},
        report("quarantined", level="ManuallySeparateNPU", code="E1"),
        report("faulty"),
    )
    scheduler = caller(cluster, "scheduler")
    for fields in (
        {"node": "other", "aliases": ["HELD"]},
        {"node": "other", "aliases": ["held.lan"]},
        {"node": "held.lan", "aliases": ["held"]},
        {"node": "other", "aliases": ["quarantined"]},
        {"node": "held", "devices": [{"id": "0", "aliases": ["1"]}, "2"]},
    ):
        assert "only an operator" in problem(scheduler.post("/entries", json={"type": "node", **fields}), 403)["detail"]
    for fields in ({"node": "held", "aliases": ["held.lan", "new"]}, {"node": "other", "aliases": ["faulty"]}):
        assert scheduler.post("/entries", json={"type": "node", **fields}).status_code == 202
    assert (
        caller(cluster, "operator").post("/entries", json={"type": "node", "node": "x", "aliases": ["held"]}).is_success
    )


def test_a_hold_counts_before_it_is_folded(make_stack):
    cluster = make_stack(workers=0).cluster()
    cluster.post({**HOLD, "node": "held"}, wait=None)
    cluster.post({**HOLD, "node": "a", "device": "1"}, wait=None)
    for fields in ({"node": "x", "aliases": ["held"]}, {"node": "a", "devices": [{"id": "0", "aliases": ["1"]}]}):
        problem(caller(cluster, "scheduler").post("/entries", json={"type": "node", **fields}), 403)


def test_expires_is_a_time_or_a_duration(service):
    later = (datetime.now(UTC) + timedelta(days=2)).replace(microsecond=0)
    for number, given in enumerate(("2d", 172_800, later.isoformat(), later.timestamp())):
        made = service.http.post("/v1/tokens", json={"name": f"until-{number}", "role": "reader", "expires": given})
        assert abs(datetime.fromisoformat(made.json()["expires"]) - later) < timedelta(minutes=5)
    for fields, cause in (
        ({"expires": "2001-01-01"}, "has passed"),
        ({"expires": 0}, "has passed"),
        ({"expires": "soon"}, "such as 90d"),
        ({"node": " "}, "is empty"),
        ({"job": ""}, "is empty"),
        ({"role": "operator", "node": "a"}, "Only a reporter"),
    ):
        refusal = service.http.post("/v1/tokens", json={"name": "bad", "role": "reporter", **fields})
        assert cause in problem(refusal, 422)["detail"]


@pytest.mark.parametrize("path", ["/decisions?wait=80", "/entries?wait=80&after=2"])
def test_a_long_poll_ends_with_its_token(service, cluster, path):
    name = f"polling-{cluster.name}"
    clients = [caller(cluster, "reader", name=name), caller(cluster, "reader", expires="2s")]
    assert clients[0].get("/status").is_success
    with ThreadPoolExecutor() as threads:
        revoked, expired = (threads.submit(client.get, path) for client in clients)
        assert "expired" in problem(expired.result(), 401)["detail"]
        assert not revoked.done()
        service.sql("DELETE FROM ledger.tokens WHERE name = %s", [name])
        assert "revoked" in problem(revoked.result(), 401)["detail"]


def test_each_entry_names_its_token_wherever_it_is_read(service, cluster, tmp_path):
    names = ["NULL", *(f"agent@{number}" for number in range(7))]
    clients = {name: caller(cluster, name=name) for name in names}

    def send(name):
        for number in range(10):
            batch = [report("shared", id="same"), report(name, id=f"{name}-{number}", sent_by="forged")]
            assert clients[name].post("/reports", json=batch).json()["rejected"] == []

    with ThreadPoolExecutor(len(names)) as threads:
        list(threads.map(send, names))
    cluster.settle()
    senders = (
        "SELECT node, sent_by FROM audit.entries WHERE cluster = %(cluster)s AND type = 'report' ORDER BY position"
    )
    rows = cluster.sql(senders)
    assert len(rows) == 81 and rows[0]["sent_by"] in names and all(row["node"] == row["sent_by"] for row in rows[1:])
    assert [entry["sent_by"] for entry in logged(cluster)] == [row["sent_by"] for row in rows]
    assert cluster.sql("SELECT 1 FROM ledger.log WHERE cluster = %(cluster)s AND strpos(entry, 'sent_by') > 0") == []
    assert "sent_by=agent@3" in cluster.run("explain", "agent@3").stdout

    cluster.run("export", tmp_path / "log.jsonl")
    service.run("import", tmp_path / "log.jsonl", "--cluster", copy := f"{cluster.name}-copy")
    assert service.sql(senders, {"cluster": copy}) == rows
    cluster.run("verify")
