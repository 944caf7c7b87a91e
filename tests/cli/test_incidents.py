"""incidents, window and compare."""

import json

from tests.support import eventually

NODES = [{"type": "node", "node": f"n{number}", "domains": {"leaf": "Leaf1"}} for number in range(4)]


def test_an_incident_is_listed_explained_closed_and_kept(cluster):
    cluster.put_policy({"guard": None, "incidents": {"gather": 0.1}})
    faults = [{"node": f"n{number}", "code": "xid-74", "assertion": "once"} for number in range(3)]
    cluster.post(*NODES, {"type": "job", "job": "llm", "nodes": ["n0", "n3"]}, *faults)
    eventually(lambda: cluster.get("/incidents")["items"])
    assert cluster.run("incidents").stdout.splitlines()[1].split()[:7] == [
        "1",
        "leaf=Leaf1",
        "xid-74",
        "3",
        "of",
        "3",
        "llm",
    ]
    shown = cluster.run("incidents", 1).stdout
    assert "n[0-2]" in shown
    close = shown.split("`")[1].split()[1:]
    assert "part of incident 1, on leaf=Leaf1" in cluster.run("explain", "n1").stdout
    assert f'faultledger_open_incidents{{cluster="{cluster.name}"}} 1' in cluster.service.http.get("/metrics").text

    assert "leaf=Leaf1" in cluster.run("status").stdout
    assert "not open" in cluster.run("incidents", 2, "--close", "--reason", "x", check=False).stderr
    assert "incident_closed" in cluster.service.run(*close).stdout  # just as it was advised
    assert cluster.run("incidents").stdout == "No incident is open.\n"
    assert "leaf=Leaf1" in cluster.run("incidents", "--all").stdout
    query = "SELECT nodes, jobs, closed_at IS NOT NULL AS closed FROM audit.incidents WHERE cluster = %(cluster)s"
    assert cluster.sql(query) == [{"nodes": ["n0", "n1", "n2"], "jobs": ["llm"], "closed": True}]
    cluster.run("rebuild")
    assert len(cluster.sql(query)) == 1
    cluster.run("verify")

    tried = json.loads(cluster.run("backtest", "--local", "--vary", "incidents.nodes=3,4", "--json").stdout)
    same, stricter = tried["candidates"]
    assert (same["figures"]["incidents"], same["added"], stricter["figures"]["incidents"]) == (1, 0, 0)


def test_a_window_is_booked_listed_and_ended(cluster):
    assert "none, so the guard lets 50 nodes go" in cluster.run("status").stdout
    cluster.post(*NODES)
    book = "window", "book", "--for", "4h", "--reason", "firmware", "--name", "fw"
    assert "did you mean 'leaf=leaf1'" in cluster.run(*book, "--domain", "leaf=laef1", check=False).stderr
    assert "ended at 2020-01-01 04:00" in cluster.run(*book, "n0", "--from", "2020-01-01", check=False).stderr
    booked = cluster.run(*book, "--domain", "leaf=leaf1").stdout
    assert "for 4 nodes" in booked and booked.count("cordon") == 4
    assert "n0, n1, n2, n3" in cluster.run("window", "list").stdout
    assert "did you mean 'fw'" in cluster.run("window", "end", "fww", "--reason", "done", check=False).stderr
    cluster.post({"type": "node", "node": "n2", "checks": True})
    cluster.post({"node": "n1", "device": "2", "code": "xid-54"}, {"node": "n2", "code": "xid-79", "assertion": "once"})
    ended = cluster.run("window", "end", "fw", "--reason", "done")
    assert [each["node_action"] for each in cluster.get("/nodes")["items"][:4]] == [
        *("release", "isolate", "cordon", "release")
    ]
    assert "discards 1 open fault that the window hid: xid-79 on n2" in ended.stderr
    assert "uncovers 1 open fault that the window hid: xid-54 on n1/2" in ended.stderr


def test_shadow_decisions_are_compared_with_people_s_drains(service, tmp_path):
    def at(minutes, **entry):
        return {"at": 1_780_000_000 + 60 * minutes, **entry}

    def drain(minutes, node, why=None):
        return at(minutes, type="scheduler", node=node, drained=why is not None, message=why)

    history = [
        drain(0, "before", "drained before the shadow week"),
        at(1, type="policy", policy={"shadow": True}),
        at(2, type="node", node="a", aliases=["a.example"]),
        at(10, node="a", device="3", code="xid-79"),
        drain(35, "a.example", "GPU missing"),
        drain(100, "b", "slow"),
        at(103, node="b", code="xid-54"),
        at(110, node="b", code="xid-54", assertion="recover"),
        at(111, node="b", code="xid-54"),
        drain(120, "e", "an earlier matter"),
        drain(121, "e"),
        at(130, type="scheduler", node="e", down=True),
        at(132, node="e", code="xid-54"),
        drain(140, "old", "first seen now") | {"time": 1_770_000_000},
        at(200, node="c", code="xid-54"),
        at(210, node="c", code="xid-54", assertion="recover"),
        drain(271, "c", "too late to be the same"),
        at(300, type="hold", node="d"),
        at(400, type="policy", policy={}),
        drain(500, "after", "drained once it was live"),
    ]
    (tmp_path / "week.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in history))
    name = f"week-{tmp_path.name[-8:]}"
    service.run("import", tmp_path / "week.jsonl", "--cluster", name)
    found = json.loads(service.run("compare", "--cluster", name, "--json").stdout)
    assert [(each["node"], each["first"], each["by_seconds"]) for each in found["agreed"]] == [
        ("a", "faultledger", 1500),
        ("b", "people", 180),
        ("e", "scheduler", 120),
    ]
    assert [each["node"] for each in found["missed"]] == [each["node"] for each in found["false_alarms"]] == ["c"]
    assert (
        "In 6h 39m of shadow mode: 3 agreed, 1 missed, 1 false alarms"
        in service.run("compare", "--cluster", name).stdout
    )
    assert "not in shadow mode" in service.run("compare", "--cluster", name, "--since", "7d", check=False).stderr


def test_a_node_that_the_scheduler_has_out_is_not_shown_as_healthy(cluster):
    cluster.post(
        *NODES,
        {"type": "scheduler", "node": "n0", "busy": True},
        {"type": "scheduler", "node": "n1", "down": True},
        {"type": "scheduler", "node": "n2", "drained": True, "message": "new fans"},
        {"type": "scheduler", "node": "n3", "down": True},
        {"node": "n3", "code": "broken", "level": "SeparateNPU"},
    )
    assert "2 more down, or drained by others" in cluster.run("status").stdout
    rows = cluster.run("nodes").stdout.splitlines()[1:]
    assert [(row[:2], "in the scheduler" in row) for row in rows] == [
        ("n3", True),
        ("n1", True),
        ("n2", True),
        ("n0", False),
    ]
    for command in ("nodes", "explain"):
        shown = cluster.run(command, "n2").stdout
        assert "drained in the scheduler: new fans" in shown and "in service" not in shown
    assert "(in service)" in cluster.run("explain", "n0").stdout
