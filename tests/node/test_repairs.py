"""A real agent carries out the orders of the real service."""

import os
import shutil
import signal

import pytest

from tests.node.agents import add_process, answers, boots, ends_with, leave_time_to_err, logged, story, xid
from tests.node.machines import GPUS
from tests.support import eventually

pytestmark = pytest.mark.slow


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


def repairs(cluster):
    return cluster.get("/nodes/n1/orders")["repairs"]


def test_a_gpu_that_falls_off_again_at_the_boot_is_not_rebooted_again(cluster, make_agent):
    node = make_agent(cluster).start()
    node.kernel_says(xid(79))
    eventually(lambda: node.ran("reboot"), 30)
    node.boot(xid(79))
    assert ends_with(cluster, "escalate").count("reboot") == len(node.ran("reboot")) == 1


def test_a_refused_reset_leads_to_a_reboot(cluster, make_agent):
    node = make_agent(cluster)
    (node.root / "reset.refuses").write_text("GPU Reset is not supported")
    node.start().kernel_says(xid(119))
    eventually(lambda: node.ran("reboot"), 30)
    node.boot()
    assert ends_with(cluster, "release") == ["isolate", "reset", "reboot", "cordon", "verify", "release"]
    assert "exited with 3: GPU Reset is not supported" in answers(cluster)[0]["message"]


@pytest.mark.parametrize("how", ["refuses", "does nothing"])
def test_a_reboot_that_does_not_happen_escalates(cluster, make_agent, how):
    node = make_agent(cluster, settings="reboot_timeout = 2")
    if how == "refuses":
        (node.root / "reboot.refuses").write_text("Access denied")
    node.start().kernel_says(xid(79))
    ends_with(cluster, "escalate")
    assert ("Access denied" if how == "refuses" else "has not rebooted") in cluster.decisions()[-1]["reason"]
    assert len(node.ran("reboot")) == 1


def test_with_no_flag_the_orders_are_left_to_others(cluster, make_agent):
    node = make_agent(cluster, may=()).start()
    node.kernel_says(xid(119))
    ends_with(cluster, "reset")
    leave_time_to_err()
    assert [each["claimed_by"] for each in repairs(cluster)] == [None]
    node.kernel_says(xid(79))
    ends_with(cluster, "reboot")
    leave_time_to_err()
    assert [each["claimed_by"] for each in repairs(cluster)] == [None]
    assert "no --reboot-command" in node.process.log() and not answers(cluster)


def test_an_agent_that_may_only_reboot_declines_a_reset_after_a_while(cluster, make_agent):
    node = make_agent(cluster, may=["reboot"], settings="decline_resets_after = 1").start()
    node.kernel_says(xid(119))
    eventually(lambda: node.ran("reboot"), 30)
    assert "no --reset-command" in answers(cluster)[0]["message"]


@pytest.mark.parametrize("gpu_returns", [True, False])
def test_a_reboot_that_another_has_claimed_is_only_reported(cluster, make_agent, gpu_returns):
    node = make_agent(cluster).start()
    eventually(lambda: logged(cluster, "node"))
    node.kill()
    order = cluster.post({"node": "n1", "device": "0", "code": "xid-79", "assertion": "once"})["decisions"][-1]
    cluster.post({"type": "claim", "node": "n1", "decision": order["seq"], "by": "slurm"})
    node.start()
    leave_time_to_err()
    if not gpu_returns:
        node.machine.remove_pci(GPUS[0])
    node.boot()
    assert ends_with(cluster, "release" if gpu_returns else "escalate").count("reboot") == 1
    assert node.ran("reboot") == []


def test_a_boot_that_nobody_ordered_is_reported_once(cluster, make_agent):
    node = make_agent(cluster).start()
    eventually(lambda: boots(cluster))
    leave_time_to_err()
    node.boot()
    ends_with(cluster, "release")
    node.restart()
    leave_time_to_err()
    assert [each["ok"] for each in logged(cluster, "repair")] == [True, True]
    assert story(cluster) == ["cordon", "verify", "release"]


def test_a_gpu_lost_in_a_boot_that_nobody_ordered_gets_its_own_reboot(cluster, make_agent):
    node = make_agent(cluster).start()
    node.kill()
    node.machine.remove_pci(GPUS[3])
    node.boot()
    eventually(lambda: node.ran("reboot"), 30)
    assert "escalate" not in story(cluster)


def test_an_order_from_before_the_agents_first_start_is_done(cluster, make_agent):
    cluster.post({"node": "n1", "code": "xid-79", "assertion": "once"})
    node = make_agent(cluster).start()
    assert len(eventually(lambda: node.ran("reboot"), 30)) == 1


def test_a_node_whose_disk_keeps_nothing_reboots_once(cluster, make_agent):
    node = make_agent(cluster).start()
    node.kernel_says(xid(79))
    eventually(lambda: node.ran("reboot"), 30)
    node.kill()
    for path in (node.root / "var/lib/faultledger-agent").iterdir():
        path.unlink()
    node.boot()
    ends_with(cluster, "verify", "release")
    assert len(node.ran("reboot")) == 1


def test_a_node_whose_disk_keeps_nothing_misses_a_gpu_by_its_settings(cluster, make_agent):
    node = make_agent(cluster, settings="gpus = 8")
    for switch in range(5, 9):  # they would tell the number too
        node.machine.remove_pci(f"0000:{switch:02x}:00.0")
    node.start().kernel_says(xid(79))
    eventually(lambda: node.ran("reboot"), 30)
    node.kill()
    for folder in ("var/lib/faultledger-agent", f"proc/driver/nvidia/gpus/{GPUS[0]}"):
        shutil.rmtree(node.root / folder)
    node.machine.remove_pci(GPUS[0])
    node.boot()
    assert "verify" not in ends_with(cluster, "escalate")
    assert "gpu-missing on device 0" in cluster.decisions()[-1]["reason"] and len(node.ran("reboot")) == 1


def test_with_a_journal_that_cannot_be_written_it_reboots_in_place_of_a_reset(cluster, make_agent):
    node = make_agent(cluster)
    (node.root / "var/lib/faultledger-agent/journal.json.new").mkdir(parents=True)
    node.start().kernel_says(xid(119))
    eventually(lambda: node.ran("reboot"), 30)
    node.boot()
    ends_with(cluster, "verify", "release")
    assert (node.ran("reset"), len(node.ran("reboot"))) == ([], 1)


def test_a_reboot_waits_for_the_services_jobs_and_the_nodes_own_processes(cluster, make_agent):
    node = make_agent(cluster).start()
    eventually(lambda: logged(cluster, "node"))
    cluster.post({"type": "job", "job": "j", "nodes": [{"node": "n1", "devices": ["5"]}]})
    node.kernel_says(xid(79))
    assert eventually(lambda: repairs(cluster), 15)[0]["waits_for_jobs"]
    leave_time_to_err()
    add_process(node.machine, 700, "slurmstepd", cmdline="slurmstepd: [12.batch]")
    cluster.post({"type": "job_end", "job": "j"})
    eventually(lambda: "slurmstepd (700)" in node.process.log())
    assert (node.ran("reboot"), repairs(cluster)[0]["claimed_by"]) == ([], None)
    node.machine.write("proc/700", {"cmdline": "slurmstepd infinity"})
    eventually(lambda: node.ran("reboot"), 30)


def test_a_reset_waits_only_for_live_work_on_its_own_gpu(cluster, make_agent):
    node = make_agent(cluster)
    add_process(node.machine, 10, "nvidia-persiste", "/dev/nvidia1")
    add_process(node.machine, 11, "python", "/dev/nvidia10", "/dev/nvidiactl")
    add_process(node.machine, 12, "python", "/dev/nvidia1", status="ShdPnd:\t0000000000000100")
    add_process(node.machine, 13, "train", "/dev/nvidia1")
    node.start().kernel_says(xid(119, gpu=1))
    eventually(lambda: "in use by train (13)'" in node.process.log())
    assert node.ran("reset") == []
    (node.root / "proc/13/fd/0").unlink()
    ends_with(cluster, "verify", "release")


def test_a_process_that_never_leaves_is_named_to_a_person(cluster, make_agent):
    node = make_agent(cluster, settings="wait_for_processes = 0.5")
    add_process(node.machine, 13, "train", "/dev/nvidia0")
    node.start().kernel_says(xid(119))
    ends_with(cluster, "escalate")
    assert "train (13)" in cluster.decisions()[-1]["reason"]
    assert node.ran("reset") == node.ran("reboot") == []


def test_shadow_mode_repairs_nothing(cluster, make_agent):
    cluster.put_policy({"shadow": True})
    node = make_agent(cluster).start()
    node.kernel_says(xid(79))
    eventually(lambda: logged(cluster, "report"))
    leave_time_to_err()
    assert node.ran("reboot") == logged(cluster, "claim") == []


def test_killed_during_a_reset_it_does_not_reset_again(cluster, make_agent):
    node = make_agent(cluster)
    (node.root / "reset.hangs").touch()
    node.start().kernel_says(xid(119))
    eventually(lambda: node.ran("reset"), 30)
    node.restart()
    eventually(lambda: node.ran("reboot"), 30)
    node.boot()
    ends_with(cluster, "verify", "release")
    assert len(node.ran("reset")) == len(node.ran("reboot")) == 1


def test_asked_to_stop_during_a_reset_it_finishes_and_answers(cluster, make_agent):
    node = make_agent(cluster)
    (node.root / "reset.hangs").touch()
    node.start().kernel_says(xid(119))
    eventually(lambda: node.ran("reset"), 30)
    os.kill(node.process.pid, signal.SIGTERM)
    leave_time_to_err()
    (node.root / "reset.hangs").unlink()
    assert node.process.child.wait(30) == 0
    ends_with(cluster, "verify")


def test_killed_at_each_step_it_reboots_once_and_the_node_returns(stack, make_agent):
    """A frozen worker, a busy GPU or a long test holds the agent at the step at which it is to be killed."""
    cluster, worker = stack.cluster(), stack.workers[0]
    test = '[[command]]\nname = "burn"\nwhen = "verify"\nrun = "{}"'
    node = make_agent(cluster)
    burn = node.machine.add_program("burn", f"cd {node.root}; echo >> burns; while [ -e hot ]; do sleep 0.05; done")
    node.machine.write(".", {"agent.toml": (node.root / "agent.toml").read_text() + test.format(burn), "hot": ""})
    add_process(node.machine, 13, "train", "/dev/nvidia0")

    def kill_once_it_has_sent(kind, count=1):
        eventually(lambda: len(logged(cluster, kind)) >= count)
        node.restart()
        leave_time_to_err()

    node.start()
    eventually(lambda: boots(cluster))
    worker.freeze()
    node.kernel_says(xid(79))
    kill_once_it_has_sent("report")
    worker.thaw()
    eventually(lambda: "in use by" in node.process.log())
    node.restart()
    eventually(lambda: node.process.log().count("in use by") > 1)
    worker.freeze()
    (node.root / "proc/13/fd/0").unlink()
    kill_once_it_has_sent("claim")
    assert node.ran("reboot") == []
    worker.thaw()
    eventually(lambda: node.ran("reboot"), 40)
    node.restart()
    leave_time_to_err()
    worker.freeze()
    node.boot()
    node.restart()
    worker.thaw()
    kill_once_it_has_sent("repair", 2)
    eventually(lambda: node.ran("burn"), 40)
    node.kill()
    (node.root / "hot").unlink()
    node.start()
    assert ends_with(cluster, "release") == ["isolate", "reboot", "cordon", "verify", "release"]
    assert (len(node.ran("reboot")), len(logged(cluster, "report")), len(logged(cluster, "repair"))) == (1, 1, 2)


def test_a_failed_check_leads_to_one_reboot_and_then_a_person(cluster, make_agent):
    node = make_agent(cluster, settings='[[command]]\nname = "burn"\nwhen = "verify"\nrun = "false"').start()
    node.kernel_says(xid(119))
    eventually(lambda: node.ran("reboot"), 30)
    node.boot()
    told = [action for action in ends_with(cluster, "escalate") if action not in ("isolate", "cordon")]
    assert told == ["reset", "verify", "reboot", "verify", "escalate"]


def test_a_fault_that_verify_finds_does_not_withdraw_it(cluster, make_agent):
    node = make_agent(cluster).start()
    eventually(lambda: logged(cluster, "node"))
    cluster.post({"type": "hold", "node": "n1", "reason": "test"})
    node.machine.write("proc", {"meminfo": "MemTotal: 1000000000 kB"})
    cluster.post({"type": "unhold", "node": "n1", "reason": "test"})
    eventually(lambda: node.ran("reboot"), 30)
    assert "host-memory-missing" in logged(cluster, "check")[0]["message"]
    assert [each["code"] for each in logged(cluster, "report")] == ["host-memory-missing"]


def test_a_test_is_ended_when_its_verify_is_withdrawn(cluster, make_agent):
    node = make_agent(cluster, settings='[[command]]\nname = "burn"\nwhen = "verify"\nrun = "sleep 200"').start()
    node.kernel_says(xid(119))
    eventually(lambda: story(cluster)[-1:] == ["verify"] and len(node.process.tree()) > 1, 30)
    cluster.post({"type": "release", "node": "n1", "reason": "test", "force": True})
    eventually(lambda: len(node.process.tree()) == 1)
    leave_time_to_err()
    assert logged(cluster, "check") == []


def with_burn_in(node):
    burn = node.machine.add_program("burn", f"echo >> {node.root}/burns")
    with open(node.root / "agent.toml", "a") as settings:
        settings.write(f'\n[[command]]\nname = "burn"\nwhen = "verify"\nrun = "{burn}"')
    return node


def order_a_check(cluster):
    eventually(lambda: logged(cluster, "node"))
    cluster.post({"type": "hold", "node": "n1", "reason": "test"})
    cluster.post({"type": "unhold", "node": "n1", "reason": "test"})


def test_a_load_test_waits_for_a_process_on_a_gpu_and_for_no_other(cluster, make_agent):
    node = with_burn_in(make_agent(cluster))
    add_process(node.machine, 10, "nv-hostengine", "/dev/nvidia1")
    add_process(node.machine, 11, "slurmstepd", cmdline="slurmstepd: [12.batch]")
    add_process(node.machine, 13, "train", "/dev/nvidia5")
    node.start()
    order_a_check(cluster)
    eventually(lambda: "waits for ['train (13)']" in node.process.log())
    leave_time_to_err()
    assert node.ran("burn") == logged(cluster, "check") == []
    (node.root / "proc/13/fd/0").unlink()
    assert ends_with(cluster, "release") == ["cordon", "verify", "release"] and len(node.ran("burn")) == 1


def test_a_process_that_keeps_a_sites_test_from_running_is_named_and_costs_no_reboot(cluster, make_agent):
    node = with_burn_in(make_agent(cluster, settings="wait_for_processes = 0.5"))
    add_process(node.machine, 13, "train", "/dev/nvidia5")
    node.start()
    order_a_check(cluster)
    assert "reboot" not in ends_with(cluster, "escalate") and node.ran("burn") == []
    assert "train (13)" in logged(cluster, "check")[0]["message"]


def test_a_check_with_no_load_test_waits_for_no_process(cluster, make_agent):
    node = make_agent(cluster)
    add_process(node.machine, 13, "train", "/dev/nvidia5")
    node.start()
    order_a_check(cluster)
    assert ends_with(cluster, "release") == ["cordon", "verify", "release"]


def test_a_diskless_node_misses_a_gpu_by_the_inventory_and_the_others_keep_their_ids(cluster, make_agent):
    node = make_agent(cluster)
    for switch in range(5, 9):  # they would tell the number too
        node.machine.remove_pci(f"0000:{switch:02x}:00.0")
    node.start().kernel_says(xid(79))
    eventually(lambda: node.ran("reboot"), 30)
    node.forget()
    shutil.rmtree(node.root / f"proc/driver/nvidia/gpus/{GPUS[0]}")
    node.machine.remove_pci(GPUS[0])
    node.boot()
    assert "verify" not in ends_with(cluster, "escalate") and "gpu-missing" in cluster.decisions()[-1]["reason"]
    listed = [device for entry in logged(cluster, "node") for device in entry.get("devices") or ()]
    assert {(device["id"], device["aliases"][0]) for device in listed} == {(str(n), a) for n, a in enumerate(GPUS)}
