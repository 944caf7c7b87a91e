"""`apply kubernetes --evict`, against a real kube-apiserver."""

import pytest

from tests.support import eventually
from tests.support.entries import fault, recovery, said

pytestmark = pytest.mark.slow

A, B, C = "gpu-0001", "gpu-0002", "gpu-0003"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"


def apply_once(cluster, site, *options, check=True):
    done = cluster.run("apply", "kubernetes", "--once", *options, env=site.env, check=check)
    cluster.settle()
    return done


def test_evicts_only_if_asked_and_only_what_a_repair_waits_for(cluster, kubernetes):
    daemon_set = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": True}
    kubernetes.start_work(A, "daemon", ownerReferences=[daemon_set])
    kubernetes.start_work(A, "finished", phase="Succeeded")
    kubernetes.start_work(A, "static", annotations={"kubernetes.io/config.mirror": "1"})
    train, *_ = (kubernetes.start_work(node) for node in (A, B, C))
    kubernetes.person_takes_out(C)
    cluster.post(fault(A, "RestartNPU"), fault(B), fault(C, "RestartNPU"))

    assert f"pod default/{train} would be evicted" in apply_once(cluster, kubernetes, "--evict", "--dry-run").stdout
    apply_once(cluster, kubernetes)
    assert kubernetes.evicted() == set()
    apply_once(cluster, kubernetes, "--evict")
    assert kubernetes.evicted() == {train}
    assert cluster.get(f"/nodes/{A}")["repairs"][0]["waits_for_jobs"], "its grace period is not over"

    kubernetes.end_work(train)
    apply_once(cluster, kubernetes, "--evict")
    assert not cluster.get(f"/nodes/{A}")["repairs"][0]["waits_for_jobs"]


def test_a_disruption_budget_holds_the_repair_up_until_it_allows_one(cluster, kubernetes, spawn):
    train = kubernetes.start_work(A, labels={"job": "guarded"})
    budget = {"metadata": {"name": "one"}, "spec": {"minAvailable": 1, "selector": {"matchLabels": {"job": "guarded"}}}}
    kubernetes.http.post(BUDGETS, json=budget).raise_for_status()
    status = {"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1}
    kubernetes.merge(f"{BUDGETS}/one/status", {"status": status})  # as its controller would
    running = spawn(cluster, "apply", "kubernetes", "--evict", "--interval", "1h", env=kubernetes.env)

    cluster.post(fault(A, "RestartNPU"))
    eventually(lambda: "disruption budget" in running.log())
    assert kubernetes.evicted() == set()

    kubernetes.merge(f"{BUDGETS}/one/status", {"status": {"currentHealthy": 2, "disruptionsAllowed": 1}})
    eventually(lambda: kubernetes.evicted() == {train})
    kubernetes.end_work(train)
    eventually(lambda: said(cluster) == [(A, {"busy"}), (A, set())])


def test_a_cordon_lets_the_work_on_devices_finish_before_the_check(cluster, kubernetes):
    train, dns = kubernetes.start_work(A), kubernetes.start_work(A, "dns", gpus=0)
    cluster.post({"type": "node", "node": A, "checks": True}, fault(A, "PreSeparateNPU"))
    apply_once(cluster, kubernetes, "--evict")
    cluster.post(recovery(A))
    apply_once(cluster, kubernetes, "--evict")
    assert kubernetes.evicted() == set()

    kubernetes.end_work(train)
    apply_once(cluster, kubernetes, "--evict")
    assert kubernetes.evicted() == {dns}
    kubernetes.end_work(dns)
    apply_once(cluster, kubernetes, "--evict")
    assert cluster.decisions()[-1]["action"] == "verify"


def test_an_account_with_rights_on_nodes_alone_still_cordons(cluster, kubernetes):
    kubernetes.kubectl("create", "clusterrole", "nodes", "--verb=get,list,patch", "--resource=nodes")
    kubernetes.kubectl("create", "clusterrolebinding", "nodes", "--clusterrole=nodes", "--user=nodes")
    config = kubernetes.kubeconfig("nodes", {"token": kubernetes.tokens["admin"], "as": "nodes"})
    cluster.post(fault(A, "RestartNPU"))

    done = apply_once(cluster, kubernetes, "--kubeconfig", config)
    refused = apply_once(cluster, kubernetes, "--kubeconfig", config, "--evict", check=False)

    assert set(kubernetes.out()) == {A} and "may not list pods" in done.stderr
    assert refused.returncode == 1 and "--evict needs the right to list pods" in refused.stderr


def test_a_campaign_waits_only_for_pods_that_may_have_gpus_and_evicts_none(cluster, kubernetes):
    train = kubernetes.start_work(A)
    kubernetes.start_work(B, "dns", gpus=0)
    kubernetes.merge(f"/api/v1/nodes/{B}/status", {"status": {"capacity": {"nvidia.com/gpu": "8"}}})
    cluster.put_policy({"await_apply": True})
    cluster.post(*({"type": "node", "node": node, "checks": True} for node in (A, B, C)))
    cluster.post({"type": "test", "name": "t", "task": "burn-in", "nodes": [A, B], "reason": "weekly"})
    eventually(lambda: len(cluster.decisions()) == 2)
    for _ in range(2):
        apply_once(cluster, kubernetes, "--evict")
    assert (set(kubernetes.out()), kubernetes.evicted()) == ({A, B}, set())
    eventually(lambda: cluster.get("/campaigns")["items"][0]["active"] == {A: "waiting", B: "working"})

    kubernetes.merge(f"/api/v1/nodes/{B}/status", {"status": {"capacity": None, "allocatable": None}})
    kubernetes.end_work(train)
    apply_once(cluster, kubernetes, "--evict")
    eventually(lambda: cluster.get("/campaigns")["items"][0]["active"] == {A: "working", B: "working"})
