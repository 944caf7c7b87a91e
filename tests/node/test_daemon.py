"""A real agent watches its node for the real service."""

import pytest

from tests.node.agents import ends_with, leave_time_to_err, logged, story, xid
from tests.support import eventually

pytestmark = pytest.mark.slow


def codes(cluster):
    return [each["code"] for each in logged(cluster, "report")]


def test_on_its_first_start_old_lines_are_passed_over_and_later_none_is_missed_or_sent_twice(cluster, make_agent):
    node = make_agent(cluster, may=())
    node.kernel_says(xid(79))
    node.start().kernel_says(xid(13))
    eventually(lambda: codes(cluster))
    node.kill()
    node.kernel_says("usb 1-1: new device", xid(31, gpu=1))
    node.start()
    eventually(lambda: len(codes(cluster)) > 1)
    node.boot(xid(43, gpu=2))
    eventually(lambda: len(codes(cluster)) > 2)
    assert codes(cluster) == ["xid-13", "xid-31", "xid-43"]
    assert "isolate" not in story(cluster)
    assert len(cluster.get("/nodes/n1")["devices"]) == 8


def test_a_storm_is_folded_and_fully_counted_even_if_the_agent_is_killed(cluster, make_agent):
    node = make_agent(cluster, may=()).start()
    node.kernel_says(*(xid(13, text=f"pid={number}, name=python, synthetic") for number in range(100_000)), xid(79))
    eventually(lambda: len(codes(cluster)) > 1)
    node.restart()
    eventually(lambda: sum(each.get("count", 1) for each in logged(cluster, "report")) >= 100_001)
    assert sum(each.get("count", 1) for each in logged(cluster, "report")) == 100_001
    assert len(codes(cluster)) < 100


def test_reports_wait_on_the_disk_while_the_service_is_away(stack, make_agent):
    cluster = stack.cluster()
    stack.apis[0].kill()
    node = make_agent(cluster, may=()).start()
    node.kernel_says(xid(119))
    eventually(lambda: "xid-119" in (node.root / "var/lib/faultledger-agent/journal.json").read_text())
    node.kill()
    node.machine.write(".", {"dev/kmsg": b""})  # the kernel's buffer has moved on
    node.start()
    stack.apis[0].start()
    assert ends_with(cluster, "reset") == ["isolate", "reset"]
    assert cluster.decisions()[0]["device"] == "0"


def test_a_node_that_the_inventory_has_lost_registers_again(cluster, make_agent):
    make_agent(cluster).start()
    eventually(lambda: logged(cluster, "node"))
    cluster.post({"type": "retire", "node": "n1", "reason": "test"})
    eventually(lambda: cluster.get("/nodes/n1/orders")["registered"])


@pytest.mark.parametrize("whose", ["nobody's", "another node's"])
def test_a_refused_token_is_told_and_loses_nothing(cluster, make_agent, whose):
    token = "wrong" if whose == "nobody's" else cluster.service.new_token("reporter", node="n2")
    node = make_agent(cluster, token=token).start()
    node.kernel_says(xid(13))
    eventually(lambda: "entries wait in the journal" in node.process.log())
    eventually(lambda: "xid-13" in (node.root / "var/lib/faultledger-agent/journal.json").read_text())
    assert node.process.alive


def test_a_refused_node_entry_is_told_once_and_holds_up_no_report(cluster, make_agent):
    node = make_agent(cluster, token=cluster.service.new_token("reporter", cluster.name)).start()
    node.kernel_says(xid(13))
    eventually(lambda: codes(cluster))
    leave_time_to_err()
    assert node.process.log().count("rejected {'source': 'agent', 'type': 'node'") == 1


def test_a_second_agent_on_a_node_is_refused(cluster, make_agent):
    node = make_agent(cluster).start()
    done = cluster.run("agent", *node.flags, check=False, timeout=30)
    assert done.returncode == 1 and "another agent is running" in done.stderr
