"""A real agent carries out the orders of the real service."""

import pytest

from tests.node.agents import xid
from tests.node.machines import GPUS
from tests.support import eventually

pytestmark = pytest.mark.slow


def story(cluster):
    return [each.get("method") or each["action"] for each in cluster.decisions()]


def ends_with(cluster, *actions):
    eventually(lambda: story(cluster)[-len(actions) :] == list(actions), 30)
    return story(cluster)


def test_xid_79_leads_to_a_reboot_a_check_and_service(cluster, make_agent):
    node = make_agent(cluster).start()
    node.kernel_says(xid(79))
    eventually(lambda: node.ran("reboot"), 30)
    node.boot()
    assert ends_with(cluster, "release") == ["isolate", "reboot", "cordon", "verify", "release"]
    assert (len(node.ran("reboot")), node.ran("reset")) == (1, [])


def test_a_reset_names_its_gpu(cluster, make_agent):
    node = make_agent(cluster).start()
    node.kernel_says(xid(119, gpu=2))
    assert ends_with(cluster, "release") == ["isolate", "reset", "cordon", "verify", "release"]
    assert (node.ran("reset"), node.ran("reboot")) == ([GPUS[2]], [])


@pytest.mark.parametrize("seen_before_the_boot", [False, True])
def test_a_gpu_that_stays_missing_ends_in_one_escalate(cluster, make_agent, seen_before_the_boot):
    node = make_agent(cluster).start()
    node.kernel_says(xid(79))
    eventually(lambda: node.ran("reboot"), 30)
    node.machine.remove_pci(GPUS[0])
    if seen_before_the_boot:
        node.restart()
        eventually(lambda: len(cluster.get("/nodes/n1")["faults"]) == 2)
    node.boot()
    told = ends_with(cluster, "escalate")
    assert [action for action in told if action != "isolate"] == ["reboot", "escalate"]
    assert "gpu-missing" in cluster.decisions()[-1]["reason"]
    assert len(node.ran("reboot")) == 1
