"""One cause, one page: on real Slurm, whose topology is all the inventory that there is."""

import pytest

from tests.schedulers.topology_site import GPU_NODES, topology_site
from tests.support import eventually, need_program
from tests.support.receivers import QUICK, nothing_else_comes

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("restarts", [False, True], ids=["running", "restarted"])]


@pytest.fixture
def site(cluster, spawn):
    cluster.put_policy({"incidents": {"gather": "4s"}})
    with topology_site(cluster) as site:
        spawn(cluster, "apply", "slurm", "--inventory", "--domain", "nvlink=nvl*", "--reboot", env=site.env)
        eventually(lambda: cluster.get("/status")["fleet"]["in_inventory"] == len(GPU_NODES))
        yield site


@pytest.fixture
def pager(cluster, spawn, receiver):
    token = {"FAULTLEDGER_TOKEN": cluster.service.new_token("reader")}
    running = spawn(cluster, "page", "--to", receiver.url, *QUICK, env=token)
    eventually(lambda: "paging target" in running.log())
    return running


def start_job(site, cluster, nodes):
    site.run(need_program("salloc"), "--no-shell", f"--nodelist={','.join(nodes)}")
    return eventually(lambda: cluster.get("/jobs")["items"])[0]["job"]


def issued(cluster, action):
    return [decision for decision in cluster.decisions() if decision["action"] == action]


def test_a_leaf_that_fails_and_returns_is_two_messages(cluster, site, pager, receiver, restarts):
    between = pager.restart if restarts else lambda: None
    leaf = GPU_NODES[32:]
    job = start_job(site, cluster, leaf)

    for nodes in (leaf[:4], leaf[4:]):  # the first are too few for an incident
        cluster.post(*({"node": node, "code": "link-down", "level": "SeparateNPU"} for node in nodes))
    assert issued(cluster, "guard_tripped")
    between()
    opening = receiver.message(1)
    assert "link-down on 32 nodes of leaf=leaf1" in opening
    assert f"\nNodes (32): gpu-[033-064]\nJobs: {job}\n" in opening
    eventually(lambda: len(site.out()) == 7)
    between()

    for nodes in (leaf[:28], leaf[28:]):
        cluster.post(*({"node": node, "code": "link-down", "assertion": "recover"} for node in nodes))
        assert issued(cluster, "guard_cleared")
        between()
    closing = receiver.message(2)
    assert "Resolved: Incident 1: link-down on 32 nodes of leaf=leaf1" in closing and f"\nJobs: {job}\n" in closing
    eventually(lambda: site.out() == {})
    between()
    nothing_else_comes(cluster, receiver, 2)


def test_an_nvlink_domain_is_one_message_one_recovery_and_no_reboot(cluster, site, pager, receiver, restarts):
    between = pager.restart if restarts else lambda: None
    domain = GPU_NODES[18:36]  # under both leaves
    job = start_job(site, cluster, domain)

    gpus = [f"0000:{bus:02x}:00.0" for bus in range(8)]
    for nodes in (domain[:4], domain[4:]):  # the first are too few for an incident, and call for repairs
        cluster.post(*({"node": n, "device": g, "code": "xid-74", "assertion": "once"} for n in nodes for g in gpus))
    between()
    opening = receiver.message(1)
    assert "xid-74 on 18 nodes of nvlink=nvl1" in opening and f"\nNodes (18): gpu-[019-036]\nJobs: {job}\n" in opening
    eventually(lambda: len(site.out()) == 7)
    between()

    assert cluster.get(f"/jobs/{job}")["recoveries"] == len(issued(cluster, "reschedule")) == 1
    assert cluster.get("/repairs")["items"] == []
    assert len(issued(cluster, "repair")) == len(issued(cluster, "cancel_repair"))
    assert not any(flag.startswith("REBOOT") for node in domain for flag in site.state(node))
    # The guard is still tripped, and would hold the marker back, so a failed job marks the end.
    marker = {"type": "job", "job": "marker", "reschedule": "off", "nodes": [{"node": "login"}]}
    cluster.post(marker, {"node": "login", "code": "marker", "level": "SeparateNPU"})
    receiver.message(2)
    assert receiver.titles()[1:] == ["Job marker has failed"]
