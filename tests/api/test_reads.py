import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from tests.api.checks import problem, report
from tests.support import eventually


def test_a_cluster_is_created_once(service):
    assert service.http.put("/v1/clusters/made-twice").status_code == 201
    assert service.http.put("/v1/clusters/made-twice").status_code == 200
    assert {"default", "made-twice"} <= {each["name"] for each in service.http.get("/v1/clusters").json()["items"]}


@pytest.mark.parametrize(("path", "key"), [("/entries", "position"), ("/decisions", "seq")])
def test_pages_follow_each_other_to_the_end_and_no_further(cluster, path, key):
    cluster.post(*(report(f"n{number}") for number in range(7)))
    found, page = [], {"next": 0}
    while (page := cluster.get(path, after=page["next"], limit=3))["items"]:
        assert len(page["items"]) <= 3
        found += [item[key] for item in page["items"]]
    assert len(found) >= 7 and found == list(range(1, page["next"] + 1))
    assert problem(cluster.http.get(path, params={"after": 1000, "wait": 200}), 409)["end"] >= page["next"]


def test_a_cursor_in_the_archived_part_is_told_where_to_go_on(cluster):
    cluster.post(report())
    cluster.sql("UPDATE ledger.clusters SET archived = 2 WHERE name = %(cluster)s")
    try:
        assert problem(cluster.http.get("/entries?after=1"), 410)["archived"] == 2
        assert cluster.get("/entries", after=2)["items"][0]["position"] == 3
    finally:
        cluster.sql("UPDATE ledger.clusters SET archived = 0 WHERE name = %(cluster)s")


def test_the_log_as_read_replays_to_the_same_decisions(cluster, tmp_path):
    cluster.post(report("a"), {"type": "hold", "node": "b", "reason": "fan"}, report("a", assertion="recover"))
    export = tmp_path / "log.jsonl"
    export.write_text("".join(json.dumps(entry) + "\n" for entry in cluster.get("/entries")["items"]))
    replayed = cluster.run("replay", export, "--json").stdout.splitlines()
    assert [json.loads(line) for line in replayed] == cluster.decisions() != []


def test_long_polls_all_end_with_the_next_decision(cluster):
    with ThreadPoolExecutor(20) as threads:
        polls = [threads.submit(cluster.get, "/decisions", wait=80) for _ in range(20)]
        cluster.post(report(code="xid-43"))  # a fold without a decision
        assert cluster.get("/decisions", wait=0.2) == {"items": [], "next": 0}
        assert not any(poll.done() for poll in polls)
        decisions = cluster.post(report())["decisions"]
        assert [poll.result() for poll in polls] == [{"items": decisions, "next": 1}] * 20


def test_shadow_decisions_can_be_left_out_and_the_cursor_passes_them(cluster):
    cluster.post(report("live"), {"type": "policy", "policy": {"shadow": True}}, report("shadow"))

    def nodes(**only):
        page = cluster.get("/decisions", **only)
        return [decision["node"] for decision in page["items"]], page["next"]

    assert nodes() == (["live", "shadow"], 2)
    assert nodes(shadow=False) == (["live"], 2)
    assert nodes(shadow=True) == (["shadow"], 2)


def test_a_cursor_in_the_gap_of_a_resync_gets_the_resync(cluster):
    cluster.post(report())
    problem(cluster.http.get("/decisions?after=500"), 409)
    assert cluster.http.post("/resync").status_code == 202
    eventually(lambda: cluster.get("/status")["decided"] > 500)
    for after in (1, 500):
        page = cluster.get("/decisions", after=after)
        assert [(each["action"], each["seq"]) for each in page["items"]] == [("resync", page["next"])]


def test_skip_says_why_not(cluster):
    position = cluster.post(report())["position"]
    refusal = cluster.http.post("/skip", json={"position": position, "reason": "test"})
    assert "already folded" in problem(refusal, 422)["detail"]


def test_current_state(cluster):
    cluster.post(
        {"type": "node", "node": "Spare", "devices": ["0"], "aliases": ["spare.example.org"]},
        report("sick", code="xid-48", device="0"),
        {"type": "hold", "node": "held", "reason": "fan"},
        {"type": "silence", "node": "lab-*", "for": "1h", "reason": "burn-in", "name": "lab"},
    )
    status = cluster.settle()
    assert (status["problem"], status["lag_seconds"], status["fleet"]["nodes"]["isolate"]) == (None, 0, 1)
    isolated = cluster.get("/nodes", action="isolate")
    assert ([node["node"] for node in isolated["items"]], isolated["seq"]) == (["sick"], status["decided"])
    assert len(cluster.get("/nodes", action=["cordon", "isolate"])["items"]) == 2
    assert cluster.get("/nodes/SPARE.example.org")["node"] == "Spare"
    assert [repair["method"] for repair in cluster.get("/repairs")["items"]] == ["reset"]
    assert [hold["actor"] for hold in cluster.get("/holds")["items"]] == ["admin"]
    assert [silence["name"] for silence in cluster.get("/silences")["items"]] == ["lab"]
    assert [each["node"] for each in cluster.http.post("/placements", json={"devices": 1}).json()["candidates"]] == [
        "Spare"
    ]
    problem(cluster.http.get("/nodes/unheard-of"), 404)
    problem(cluster.http.get("/jobs/unheard-of"), 404)


@pytest.mark.parametrize("name", ["team/llm", "100%25 a+b?#", "训练"])
def test_any_name_can_be_looked_up(cluster, name):
    cluster.post({"type": "job", "job": name, "nodes": [{"node": "a"}]}, report(name))
    assert cluster.get("/jobs/" + quote(name, safe=""))["job"] == name
    assert cluster.get("/nodes/" + quote(name, safe=""))["node"] == name
    assert [job["job"] for job in cluster.get("/jobs")["items"]] == [name]


def test_status_and_metrics_outlast_a_state_that_is_too_new_to_read(service, cluster):
    cluster.settle()
    cluster.sql("UPDATE ledger.folds SET engine = engine + 1 WHERE cluster = %(cluster)s")
    try:
        assert "Upgrade" in problem(cluster.http.get("/nodes"), 503)["detail"]
        assert cluster.get("/status")["fleet"] is None
        assert f'faultledger_problem{{cluster="{cluster.name}"}} 1' in service.http.get("/metrics").text
    finally:
        cluster.sql("UPDATE ledger.folds SET engine = engine - 1 WHERE cluster = %(cluster)s")
