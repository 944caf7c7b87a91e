"""Nodes that an autoscaler removes, and pods without GPUs, against a real kube-apiserver."""

import time

import pytest

from tests.schedulers.test_evictions import apply_once
from tests.support import eventually
from tests.support.entries import answers, fault, recovery, said

pytestmark = pytest.mark.slow

A, B = "gpu-0001", "gpu-0002"
KARPENTER, AUTOSCALER = "karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled"


def give_gpus(site, *nodes):
    for node in nodes:
        site.merge(f"/api/v1/nodes/{node}/status", {"status": {"capacity": {"nvidia.com/gpu": "8"}}})


def words(cluster, node):
    return [flags for name, flags in said(cluster) if name == node]


def test_a_node_is_off_once_its_work_has_left_and_stays_so_when_it_is_gone(cluster, kubernetes):
    with kubernetes.also(["leaving", "broken", "unseen"]):
        give_gpus(kubernetes, "leaving", "broken", "unseen")
        kubernetes.patch("unseen", {"spec": {"providerID": "aws:///eu-west-1a/i-0"}})
        kubernetes.set_ready("broken", False)
        pod = kubernetes.start_work("leaving")
        cluster.post({"type": "node", "node": "never-there"})
        apply_once(cluster, kubernetes, "--inventory")

        for node in ("leaving", "broken"):
            kubernetes.kubectl("taint", "node", node, "karpenter.sh/disrupted:NoSchedule")
        kubernetes.kubectl("cordon", "leaving")
        apply_once(cluster, kubernetes)
        assert said(cluster) == [("broken", {"down"})], "a fault under its job must still show"

        kubernetes.end_work(pod)
        apply_once(cluster, kubernetes)
        kubernetes.set_ready("leaving", False)
        apply_once(cluster, kubernetes)
    apply_once(cluster, kubernetes)

    assert said(cluster) == [("broken", {"down"}), ("leaving", {"off"}), ("unseen", {"off"})]


def test_a_node_that_is_deleted_while_apply_runs_is_off_until_its_name_is_back(cluster, kubernetes, spawn):
    with kubernetes.also(["brief"]):
        give_gpus(kubernetes, "brief")
        spawn(cluster, "apply", "kubernetes", "--interval", "0.3", env=kubernetes.env)
        eventually(lambda: cluster.get("/inventory")["items"])
        cluster.post(fault(A))
        eventually(lambda: answers(cluster))
    eventually(lambda: words(cluster, "brief") == [{"off"}])
    with kubernetes.also(["brief"]):
        eventually(lambda: words(cluster, "brief") == [{"off"}, set()])


def test_no_autoscaler_may_remove_a_node_that_its_agent_is_to_bring_back(cluster, kubernetes):
    def protections(node):
        return {KARPENTER, AUTOSCALER} & kubernetes.node(node)["metadata"].get("annotations", {}).keys()

    kubernetes.kubectl("annotate", "node", A, f"{AUTOSCALER}=true")
    cluster.post({"type": "node", "node": A, "checks": True}, fault(A), fault(B))
    apply_once(cluster, kubernetes)
    assert (protections(A), protections(B)) == ({KARPENTER, AUTOSCALER}, set())

    cluster.post(recovery(A), {"type": "check", "node": A, "ok": True})
    apply_once(cluster, kubernetes)
    assert kubernetes.node(A)["metadata"]["annotations"] == {AUTOSCALER: "true"}


def test_pods_without_gpus_are_evicted_for_the_check_after_a_fault_but_not_after_a_hold(cluster, kubernetes):
    with kubernetes.also(["held", "faulty"]):
        give_gpus(kubernetes, "held", "faulty")
        for node in ("held", "faulty", A):
            kubernetes.start_work(node, f"dns-{node}", gpus=0)
            cluster.post({"type": "node", "node": node, "checks": True})
        cluster.post(fault("faulty"), recovery("faulty"), {"type": "hold", "node": A, "reason": "test"})
        cluster.post(*({"type": kind, "node": "held", "reason": "test"} for kind in ("hold", "unhold")))
        for _ in range(2):
            apply_once(cluster, kubernetes, "--evict")

        assert words(cluster, "held") == words(cluster, "faulty") == [{"busy", "cpu_only"}]
        assert words(cluster, A) == [{"busy"}], "Kubernetes knows of no GPU there"
        assert kubernetes.evicted() == {"dns-faulty"}
        assert [check["node"] for check in cluster.get("/checks")["items"]] == ["held"]


def launch(site, node, gpus, kind="p5.48xlarge", address="10.0.0.7"):
    labels = {"node.kubernetes.io/instance-type": kind}
    site.patch(node, {"metadata": {"labels": labels}, "spec": {"providerID": f"aws:///eu-west-1a/{node}"}})
    status = {"capacity": {"nvidia.com/gpu": str(gpus)}, "addresses": [{"type": "InternalIP", "address": address}]}
    site.merge(f"/api/v1/nodes/{node}/status", {"status": status})


def test_a_new_machine_with_a_removed_ones_address_does_not_inherit_its_fault(cluster, kubernetes):
    with kubernetes.also(["old"]):
        launch(kubernetes, "old", 8)
        apply_once(cluster, kubernetes, "--inventory")
        cluster.post(fault("old"))
    with kubernetes.also(["new"]):
        launch(kubernetes, "new", 8)
        apply_once(cluster, kubernetes, "--inventory")
        assert kubernetes.out() == {}
        assert {row["node"]: row["aliases"] for row in cluster.get("/inventory")["items"]} == {
            "old": [],
            "new": ["10.0.0.7"],
        }


def test_a_name_that_comes_back_on_a_smaller_kind_of_machine_has_lost_no_gpu(cluster, kubernetes):
    lows = []
    for gpus, kind in ((8, "p5.48xlarge"), (1, "g5.xlarge"), (7, "p5.48xlarge")):
        with kubernetes.also(["ip-10-0-0-7"]):
            launch(kubernetes, "ip-10-0-0-7", gpus, kind)
            apply_once(cluster, kubernetes, "--inventory")
        lows += [row.get("low_count") for row in cluster.get("/inventory")["items"]]
    assert lows == [None, None, 7]


def test_a_cloud_machine_that_stops_before_its_node_is_deleted_is_off(cluster, kubernetes):
    with kubernetes.also(["spot"]):
        launch(kubernetes, "spot", 8)
        kubernetes.set_ready("spot", False)
        apply_once(cluster, kubernetes, "--inventory")
    apply_once(cluster, kubernetes)
    assert words(cluster, "spot") == [{"down"}, {"off"}]


@pytest.mark.parametrize("has_own_fault", [False, True])
def test_a_name_that_comes_back_on_a_new_machine_leaves_the_old_ones_faults_behind(cluster, kubernetes, has_own_fault):
    def register(machine):
        launch(kubernetes, "spot", 8)
        kubernetes.merge("/api/v1/nodes/spot/status", {"status": {"nodeInfo": {"systemUUID": machine}}})

    long_ago = time.time() - 60
    for _ in range(2):  # the same machine may register again
        with kubernetes.also(["spot"]):
            register("ec2-old")
            cluster.post(fault("spot", time=long_ago))
            apply_once(cluster, kubernetes, "--inventory")
            assert set(kubernetes.out()) == {"spot"}
        apply_once(cluster, kubernetes, "--inventory")

    with kubernetes.also(["spot"]):
        register("ec2-new")
        if has_own_fault:
            cluster.post(fault("spot", code="another"))
        for _ in range(2):
            apply_once(cluster, kubernetes)
        assert set(kubernetes.out()) == ({"spot"} if has_own_fault else set())
