import json

from faultledger.cli.common import decision_line
from tests.support import eventually

WHY = ("--reason", "fixed", "--wait", "60")


def list_nodes(cluster):
    cluster.post(*({"type": "node", "node": f"gpu-0{n}", "rack": "r1", "checks": True} for n in range(1, 4)))


def campaigns(cluster):
    return cluster.get("/campaigns")["items"]


def test_a_rollout_is_previewed_begun_halted_resumed_and_ended(cluster):
    list_nodes(cluster)
    cluster.post({"type": "job", "job": "llm", "nodes": ["gpu-01"]})
    order = (
        "rollout",
        "gpu-[01-03]",
        "--task=driver",
        "--name=570",
        "--reboot",
        "--expect",
        "driver=570",
        "--expect=fw=2",
    )
    shown = cluster.run(*order, "--dry-run").stdout
    assert "of driver on 3 nodes" in shown and "wait for 1 job: llm" in shown and "nodes: gpu-02" in shown
    assert campaigns(cluster) == []

    assert "Began the rollout 570" in cluster.run(*order, "--wait=60").stdout
    [entry] = [each for each in cluster.get("/entries")["items"] if each.get("type") == "rollout"]
    assert (entry["reboot"], entry["expect"]) == (True, {"driver": "570", "labels": {"fw": "2"}})
    eventually(lambda: campaigns(cluster)[0]["active"] == {"gpu-02": "working"})
    cluster.post({"type": "result", "node": "gpu-02", "ok": False, "message": "no such package"})
    halt = eventually(
        lambda: [each for each in cluster.get("/decisions")["items"] if each["action"] == "campaign_halted"]
    )
    assert "campaign 570" in decision_line(halt[0])
    assert "campaign 570" in cluster.run("explain", "--decision", str(halt[0]["seq"])).stdout
    assert "no such package" in cluster.run("status").stdout

    cluster.run("campaign", "resume", "570", *WHY)
    eventually(lambda: campaigns(cluster)[0]["active"] == {"gpu-03": "working"})
    cluster.run("campaign", "end", "570", *WHY)
    row = cluster.run("campaign", "list").stdout.splitlines()[1]
    assert row.split()[:4] == ["570", "rollout", "driver", "ending"] and "gpu-03 (working)" in row

    cluster.post({"type": "result", "node": "gpu-03", "ok": False})
    query = "SELECT name, nodes, halts, failed, untested FROM audit.campaigns WHERE cluster = %(cluster)s"
    [kept] = eventually(lambda: cluster.sql(query + " AND finished_at IS NOT NULL"))
    assert kept == {
        "name": "570",
        "nodes": 3,
        "halts": ["its first node, gpu-02, failed: driver failed: no such package"],
        "failed": ["gpu-02", "gpu-03"],
        "untested": ["gpu-01"],
    }
    cluster.run("rebuild")
    assert cluster.sql(query) == [kept]


def test_a_node_s_figures_are_shown_beside_its_peers_and_its_past(cluster):
    models = {"a": "H100", "b": "H100", "c": "H100", "d": "A100"}
    cluster.post(*({"type": "node", "node": node, "model": model} for node, model in models.items()))
    cluster.post({"type": "scheduler", "node": "asleep", "off": True})
    cluster.put_policy({"guard": None})
    for name, rates in (("first", (100, 50, 50, 30)), ("second", (80, 100, 120, 30))):
        order = {"name": name, "task": "burn-in", "nodes": [*models, "asleep"], "max_out": 4, "reason": "weekly"}
        cluster.post({"type": "test", **order})
        eventually(lambda: list(campaigns(cluster)[-1]["active"].values()) == ["working"] * 4)
        for node, rate in zip(models, rates, strict=True):
            cluster.post({"type": "result", "node": node, "ok": True, "values": {"tflops": rate}})
    assert "second waits for nodes that are powered down: asleep" in cluster.run("campaign", "list").stdout

    shown = " ".join(cluster.run("figures", "A").stdout.split())
    assert "burn-in tflops 80 -27% (median 110, of 2 nodes) -20% (median 100, of 1 run)" in shown
    [alone] = cluster.get("/nodes/d/figures")["items"]
    assert (alone["peers"], alone["peer_median"], [each["value"] for each in alone["earlier"]]) == (0, None, [30])
    assert cluster.get("/nodes/asleep/figures")["items"] == []
    assert cluster.http.get("/nodes/nowhere/figures").status_code == 404
    query = "SELECT task, name, value FROM audit.figures WHERE cluster = %(cluster)s AND node = 'a' ORDER BY seq"
    assert [tuple(row.values()) for row in cluster.sql(query)] == [("burn-in", "tflops", rate) for rate in (100, 80)]
    lost = cluster.sql("SELECT DISTINCT cause, planned FROM audit.losses WHERE cluster = %(cluster)s")
    assert lost == [{"cause": "campaign", "planned": True}]


def test_a_test_needs_only_its_nodes_and_a_mistake_sends_nothing(cluster):
    list_nodes(cluster)
    preview = json.loads(cluster.run("test", "--rack=r1", "--task=fabric", "--dry-run", "--json").stdout)
    assert preview["entries"][0]["pairs"] and preview["decisions_by_action"] == {"cordon": 2, "run_task": 1}
    cluster.run("test", "gpu-01", "--name=weekly", "--wait=60")
    for words, message in (
        (["test", "gpu-2"], "does not know gpu-2 (did you mean 'gpu-02'?)"),
        (["test", "gpu-02", "--name=weekly"], "has yet to finish"),
        (["rollout", "gpu-02", "--task=t", "--expect=570"], "is not KEY=VALUE"),
        (["campaign", "end", "weakly", *WHY], "did you mean 'weekly'"),
        (["campaign", "resume", "weekly", *WHY], "no halted campaign"),
    ):
        done = cluster.run(*words, check=False)
        assert done.returncode == 1 and message in done.stderr
    assert [(each["name"], each["task"], each["state"]) for each in campaigns(cluster)] == [
        ("weekly", "burn-in", "running")
    ]
