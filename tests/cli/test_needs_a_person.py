"""The nodes that automation has given up on, and the checks that it has stopped trusting, wherever they are shown."""

from tests.support import eventually


def awaiting_checks(cluster, *nodes):
    for node in nodes:
        cluster.post(
            {"type": "node", "node": node, "checks": True},
            {"node": node, "code": "xid-79", "assertion": "once"},
            {"type": "repair", "node": node, "ok": True},
        )


def row(table, first):
    return next(line for line in table.splitlines() if line.startswith(first + " "))


def test_an_escalated_and_an_overdue_node_are_shown_until_they_are_released(service, cluster):
    cluster.put_policy({"guard": None, "checks": {"overdue_after": 1}})
    awaiting_checks(cluster, "checked", "given-up")
    cluster.post(
        {"type": "check", "node": "given-up", "message": "no dcgmi"},
        {"type": "node", "node": "stuck", "checks": True},
        {"node": "stuck", "code": "psu-dead", "level": "SeparateNPU"},
    )
    wanted = [("given-up", "escalate"), ("stuck", "overdue")]
    eventually(lambda: [(each["node"], each["action"]) for each in cluster.get("/escalations")["items"]] == wanted)
    assert [each["node"] for each in cluster.get("/checks")["items"]] == ["checked"]
    status, nodes = cluster.run("status").stdout, cluster.run("nodes").stdout
    assert "1 escalated, 1 overdue" in status and "no dcgmi" in row(status, "given-up") and row(status, "checked")
    assert "a person" in row(nodes, "stuck") and "a check" in row(nodes, "checked")
    assert "waits for a person" in cluster.run("explain", "given-up").stdout
    metrics = service.http.get("/metrics").text
    assert all(f'{name}_nodes{{cluster="{cluster.name}"}} 1' in metrics for name in ("escalated", "overdue"))
    cluster.run("release", "given-up,stuck", "--reason", "fixed")
    cluster.post(*({"type": "check", "node": node, "ok": True} for node in ("given-up", "stuck")))
    assert "0 escalated, 0 overdue" in cluster.run("status").stdout and cluster.get("/escalations")["items"] == []


def test_a_suspect_test_is_the_cluster_s_problem_until_checks_are_resumed(service, cluster):
    cluster.put_policy({"guard": None, "checks": {"suspect_after": 2}})
    awaiting_checks(cluster, "a", "b")
    cluster.post(*({"type": "check", "node": node, "ok": False} for node in "ab"))
    assert "faultledger checks resume" in row(cluster.run("status").stdout, "Problem (checks)")
    assert f'faultledger_problem{{cluster="{cluster.name}"}} 1' in service.http.get("/metrics").text
    assert "checks_trusted" in cluster.run("checks", "resume", "--reason", "the test is mended").stdout
    assert cluster.get("/status")["problem"] is None


def test_nodes_shows_the_model_and_the_driver(cluster):
    cluster.post({"type": "node", "node": "a", "driver": "580.65.06", "model": "H100"})
    assert row(cluster.run("nodes").stdout, "a").split()[2:4] == ["H100", "580.65.06"]


def test_the_present_reason_stands_beside_the_decision_s(cluster):
    first, second = ({"node": "a", "code": code, "level": "SeparateNPU"} for code in ("fan-dead", "psu-dead"))
    cluster.post(first, second, {**first, "assertion": "recover"})
    out_since = cluster.get("/nodes/a")["out_since"][:19].replace("T", " ")
    explained, listed = cluster.run("explain", "a").stdout, row(cluster.run("nodes").stdout, "a")
    assert "fan-dead" in row(explained, "  reason") and "psu-dead" in row(explained, "  now")
    assert f"since {out_since}" in explained and listed.count(out_since) == 2
    assert "psu-dead" in listed and "fan-dead" not in listed
