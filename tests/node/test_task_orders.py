"""Real agents carry out the real service's tests and rollouts."""

import shutil
import socket
import subprocess
import sys

import psutil
import pytest

from tests.node.agents import add_process, leave_time_to_err, logged
from tests.node.machines import STAND_IN
from tests.support import eventually
from tests.support.parts import is_running
from tests.support.programs import need_program, skip_unless_ci, torchrun_command

pytestmark = pytest.mark.slow

TASK = """\
trap 'sleep 1; echo >> {root}/cleanups; exit 1' TERM
exec 2> /dev/null
echo $$ >> {root}/works
while [ -e {root}/hangs ]; do sleep 0.05; done
echo 6.12.1 > {root}/sys/module/amdgpu/version
echo speed=5 > $FAULTLEDGER_VALUES
"""


@pytest.fixture
def node(cluster, make_agent):
    """Its task `work` upgrades the driver, once the file `hangs` is gone. AMD's driver is read with no NVML."""
    node = make_agent(cluster)
    shutil.rmtree(node.root / "sys/bus/pci/devices")
    shutil.rmtree(node.root / "sys/devices/pci0000:00")
    shutil.rmtree(node.root / "proc/driver")
    program = node.machine.add_amd().add_program("work", TASK.format(root=node.root))
    with open(node.root / "agent.toml", "a") as settings:
        settings.write(f'[[command]]\nname = "work"\nwhen = "task"\nrun = "{program}"\ntimeout = "3m"')
    (node.root / "hangs").touch()
    node.start()
    eventually(lambda: any("driver" in entry for entry in logged(cluster, "node")))
    eventually(lambda: logged(cluster, "repair"))
    yield node
    (node.root / "hangs").unlink(missing_ok=True)


def order(cluster, kind, **fields):
    cluster.post({"type": kind, "name": "c", "task": "work", "nodes": ["n1"], "reason": "synthetic"} | fields)


def running(node):
    return psutil.Process(int(eventually(lambda: node.ran("work"))[0]))


def result(cluster):
    return eventually(lambda: logged(cluster, "result"))[0]


def finished(cluster, timeout=60):
    ends = ("campaign_finished", "campaign_halted")
    return eventually(lambda: [each for each in cluster.decisions() if each["action"] in ends], timeout)[0]


def test_a_test_waits_for_a_process_and_gives_its_figures(cluster, node):
    (node.root / "hangs").unlink()
    add_process(node.machine, 4242, "python", "/dev/kfd")
    order(cluster, "test")
    eventually(lambda: "python (4242)" in node.process.log())
    assert not node.ran("work")
    shutil.rmtree(node.root / "proc/4242")
    assert (result(cluster)["ok"], result(cluster)["values"]) == (True, {"speed": 5})
    assert finished(cluster)["untested"] == [] and len(node.ran("work")) == 1

    order(cluster, "test", name="other", task="wrok")
    unknown = eventually(lambda: logged(cluster, "result")[1:])[0]
    assert unknown.get("ok") is None and "its tasks are burn-in, fabric, work" in unknown["message"]


def test_a_check_runs_its_task_and_gets_a_second_order_if_the_agent_dies_in_it(cluster, node):
    cluster.put_policy({"checks": {"new_task": "work"}})
    cluster.post({"type": "retire", "node": "n1", "device": "0", "reason": "synthetic"})
    task = running(node)
    node.process.child.kill()
    eventually(lambda: not is_running(task))
    (node.root / "hangs").unlink()
    node.start()
    eventually(lambda: cluster.decisions()[-1]["action"] == "release")
    checks = [(each.get("ok"), each.get("values", {})) for each in logged(cluster, "check")]
    assert checks == [(None, {}), (True, {"speed": 5})] and len(node.ran("work")) == 2
    assert [each["task"] for each in cluster.get("/nodes/n1/figures")["items"]] == ["work"]


@pytest.mark.parametrize("cause", ["a fault", "the agent's death", "the agent's stop"])
def test_a_test_is_stopped(cluster, node, cause):
    order(cluster, "test")
    task = running(node)
    if cause == "a fault":
        cluster.post({"node": "n1", "device": "0", "code": "xid-79", "assertion": "once"})
        eventually(lambda: node.ran("reboot"))
        assert not is_running(task)
    else:
        if cause == "the agent's stop":
            node.process.child.terminate()
            eventually(lambda: not node.process.alive)
            assert not is_running(task)
        else:
            node.process.child.kill()
            eventually(lambda: not is_running(task))
        node.start()
        assert finished(cluster)["untested"] == ["n1"] and "not run again" in result(cluster)["message"]
    assert len(node.ran("work")) == 1 and (node.root / "cleanups").read_text() == "\n"


def test_a_rollout_outlives_its_agent_and_the_new_driver_is_told_first(cluster, node):
    order(cluster, "rollout", reboot=True, expect={"driver": "6.14"})
    task = running(node)
    node.process.child.terminate()
    eventually(lambda: not node.process.alive)
    node.start()
    leave_time_to_err()
    assert is_running(task) and not logged(cluster, "result")
    (node.root / "hangs").unlink()
    answered = result(cluster)
    before = [each for each in logged(cluster, "node") if each["position"] < answered["position"]]
    assert (answered["ok"], before[-1]["driver"]) == (True, "6.12.1")
    eventually(lambda: node.ran("reboot"))
    node.kill()
    node.machine.write("sys/module/amdgpu", {"version": "6.14.2"})
    node.boot()
    assert (finished(cluster)["action"], finished(cluster)["failed"]) == ("campaign_finished", [])
    assert len(node.ran("work")) == len(node.ran("reboot")) == 1


def test_a_rollout_is_not_stopped_when_its_order_ends(cluster, node):
    order(cluster, "rollout")
    task = running(node)
    cluster.post({"type": "result", "node": "n1", "ok": True})  # so a check is ordered, which must wait
    eventually(lambda: cluster.get("/nodes/n1/orders")["check"])
    leave_time_to_err()
    assert is_running(task) and not logged(cluster, "check")
    (node.root / "hangs").unlink()
    assert finished(cluster)["failed"] == [] and logged(cluster, "node")[-1]["driver"] == "6.12.1"


@pytest.mark.parametrize("keeps_its_disk", [True, False])
def test_a_rollout_that_a_boot_cut_short_fails_and_is_not_run_again(cluster, node, keeps_its_disk):
    order(cluster, "rollout")
    running(node)
    if not keeps_its_disk:
        node.forget()
    node.boot()
    assert result(cluster)["ok"] is False and "booted during the task" in result(cluster)["message"]
    assert len(node.ran("work")) == 1


@pytest.fixture
def throttled_python(tmp_path_factory):
    """Its programs run, with the real PyTorch, in a network namespace in which 127.0.0.2 has 200 Mbit/s."""
    folder, warm = tmp_path_factory.mktemp("warm"), STAND_IN / "warm_python.py"
    python = folder / "python"
    python.write_text(f'#!/bin/sh\nexec {sys.executable} -SP {warm} call {folder}/socket "$@"\n')
    python.chmod(0o755)
    tc, match = need_program("tc"), "filter add dev lo parent 1: protocol ip u32 match ip"
    script = f"""\
{need_program("ip")} link set lo up
{tc} qdisc add dev lo root handle 1: htb
{tc} class add dev lo parent 1: classid 1:1 htb rate 200mbit quantum 65536
{tc} {match} src 127.0.0.2 flowid 1:1
{tc} {match} dst 127.0.0.2 flowid 1:1
exec {torchrun_command().with_name("python")} -P {warm} serve {folder}/socket"""
    with subprocess.Popen(
        ["unshare", "-rn", "sh", "-ec", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        if not holder.stdout.readline():
            skip_unless_ci("a network namespace with a throttled link cannot be made here")
        yield python


def test_the_node_whose_link_is_throttled_is_found(cluster, make_agent, throttled_python):
    """Three nodes are the fewest that can tell. The throttled one has the lowest address, on which gloo listens."""
    with socket.create_server(("127.0.0.2", 0)) as probe:
        settings = (
            f'python = "{throttled_python}"\nfabric_floor = 0.2\npair_port = {min(probe.getsockname()[1], 65520)}'
        )
    names = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]
    for name in names:
        make_agent(cluster, name, settings=settings).start()
    eventually(lambda: len(logged(cluster, "repair")) == len(names))
    cluster.put_policy({"guard": {"max_nodes": 3}})  # room for a pair once one is out
    order(cluster, "test", task="fabric", nodes=names, pairs=True)
    end = finished(cluster, 600)
    pairs = {each["seq"]: each["nodes"] for each in cluster.decisions() if each["action"] == "run_task"}
    results = logged(cluster, "result")
    print(*((pairs[each["decision"]], each["message"]) for each in results), sep="\n")
    assert (end["failed"], end["untested"]) == ([names[0]], [])
    assert all(each["ok"] == (names[0] not in pairs[each["decision"]]) for each in results)
    assert all("under the floor of 0.2" in each["message"] for each in results if not each["ok"])
