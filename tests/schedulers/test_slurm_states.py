"""From what scontrol prints to what is logged. The states are as Slurm 22.05 showed them, or as later sources write."""

from datetime import UTC, datetime

import pytest

from faultledger.model.view_types import SchedulerView
from faultledger.schedulers.apply.readback import Readback
from faultledger.schedulers.apply.standings import NodeStanding
from faultledger.schedulers.slurm.nodes import parse
from faultledger.schedulers.slurm.prolog import all_offer_accelerators, has_no_accelerators

OURS = "faultledger: cordon, it awaits a routine check [default]"
TIMED_OUT = "new kernel : reboot issued : reboot timed out"
FLAGS = ("down", "drained", "busy", "cpu_only", "off", "rebooting")


def slurm_node(state, reason="", *, more="", booted=1000, started=1060, reason_at=900_000):
    text = f"NodeName=a Arch=x86_64\n   {more}\n   State={state} ThreadsPerCore=1\n"
    text += f"   BootTime={booted} SlurmdStartTime={started}\n"
    return parse(text + (f"   Reason={reason} [root@{reason_at}]\n" if reason else ""), "[default]")["a"]


class Sent(list):
    def add(self, _id, entry):
        self.append({flag for flag in FLAGS if getattr(entry, flag)})


def standing(before="", message="Slurm: IDLE", **fields):
    flags = {flag: flag in before.split() for flag in FLAGS}
    view = SchedulerView(**flags, message=message, since=datetime.now(UTC)) if before else None
    return NodeStanding(node="a", scheduler=view, **{"listed": True} | fields)


def logged_flags(node, before="", *, work=None, our_reboot=False, **fields):
    sent = Sent([set(before.split())])
    Readback(sent, "Slurm").compare(standing(before, **fields), node.seen, work=work, our_reboot=our_reboot)
    return " ".join(flag for flag in FLAGS if flag in sent[-1])


@pytest.mark.parametrize(
    ("state", "reason", "more", "logged"),
    [
        ("MIXED+POWER_DOWN", "", "", ""),
        ("MIXED+DRAIN+POWER_DOWN", "POWER_DOWN_ASAP", "", ""),
        ("IDLE+POWERING_DOWN", "", "", "off"),
        ("IDLE+CLOUD+POWERED_DOWN", "", "", "off"),
        ("IDLE+POWER_UP+POWERED_DOWN", "", "", "off"),
        ("ALLOCATED+NOT_RESPONDING+POWERING_UP", "", "", "off"),
        ("FUTURE", "", "", "off"),
        ("IDLE+DYNAMIC_FUTURE", "", "", ""),
        ("IDLE+DRAIN+POWERED_DOWN", "new fans", "", "drained off"),
        ("DOWN+POWERED_DOWN", "Not responding", "", "down"),
        ("DOWN+POWERED_DOWN+NOT_RESPONDING", "ResumeTimeout reached", "", "down"),
        ("MIXED+REBOOT_REQUESTED", "", "", ""),
        ("MIXED+DRAIN+REBOOT_REQUESTED", "new kernel", "NextState=RESUME", ""),
        ("DOWN+REBOOT_ISSUED", "reboot issued", "", "rebooting"),
        ("DOWN+REBOOT_ISSUED", "new kernel : reboot issued", "", "rebooting"),
        ("DOWN+DRAIN+REBOOT_ISSUED", "new kernel : reboot issued", "NextState=RESUME", "rebooting"),
        ("DOWN+DRAIN+REBOOT_ISSUED", "Reboot ASAP : reboot issued", "NextState=DOWN", "drained rebooting"),
        ("DOWN+DRAIN+REBOOT_ISSUED", "new kernel : reboot issued", "NextState=DOWN", "drained rebooting"),
        ("MIXED+REBOOT_REQUESTED", "reboot requested", "NextState=DOWN", "drained"),
        ("DOWN", "new kernel : reboot issued : reboot timed out : reboot complete", "", "down drained"),
        ("DOWN+DRAIN+REBOOT_ISSUED", "new fans : reboot issued", "", "drained rebooting"),
        ("DOWN+DRAIN", "Reboot ASAP : reboot issued : reboot timed out", "", "down"),
        ("DOWN", "new kernel : reboot issued : reboot timed out", "", "down"),
        ("DOWN", "Reboot ASAP : reboot issued : reboot complete", "", "down drained"),
        ("DOWN", "Node unexpectedly rebooted", "", "down"),
        ("DOWN", "smoke", "", "down drained"),
    ],
)
def test_what_is_logged(state, reason, more, logged):
    assert logged_flags(slurm_node(state, reason, more=more)) == logged


def test_a_node_that_was_down_first_is_not_excused_by_a_reboot():
    assert logged_flags(slurm_node("DOWN+REBOOT_ISSUED", "reboot issued"), "down") == "down"


def test_our_own_reboot_is_neither_down_nor_announced():
    assert logged_flags(slurm_node("DOWN+DRAIN+REBOOT_ISSUED", f"{OURS} : reboot issued"), our_reboot=True) == ""


def test_a_node_that_the_service_does_not_know_may_sleep_unlogged():
    assert logged_flags(slurm_node("IDLE+POWERED_DOWN"), is_known=False) == ""


def test_work_is_logged_only_for_a_node_that_is_out():
    node = slurm_node("MIXED")
    assert [logged_flags(node, work=work, action="cordon") for work in ("cpu", "any")] == ["busy cpu_only", "busy"]
    assert logged_flags(node, work="cpu") == ""


@pytest.mark.parametrize(
    ("node", "was_there", "logged"),
    [
        (standing(), True, [{"off"}]),
        (standing(), False, []),
        (standing("off"), False, []),
        (standing("busy"), False, [{"off"}]),
        (standing("down"), True, []),
        (standing("down drained"), True, [{"off"}]),
        (standing("off", listed=False), False, [set()]),
        (standing("busy", message="Kubernetes: ready"), False, []),
    ],
)
def test_only_a_listed_node_that_the_scheduler_once_had_is_removed(node, was_there, logged):
    sent = Sent()
    Readback(sent, "Slurm").missing(node, was_there=was_there, is_gone=False)
    assert sent == logged


def test_a_cloud_machine_that_was_down_and_is_gone_for_good_is_off():
    sent = Sent()
    Readback(sent, "Slurm").missing(standing("down"), was_there=True, is_gone=True)
    assert sent == [{"off"}]


@pytest.mark.parametrize(
    "reason",
    [
        "SlurmdSpoolDir is full",
        "Reported active features (f1) are not a superset of currently active changeable features (f2)",
        "RestrictedCoresPerGPU=2 but no gpus on node a",
        "RestrictedCoresPerGPU: We can't restrict 2 core(s) per gpu.",
        "gres/gpu GRES core specification 12-15 doesn't match socket boundaries. (Socket 0 is cores 0-16)",
    ],
)
def test_slurms_own_reasons_are_no_persons(reason):
    node = slurm_node("IDLE+DRAIN", reason).seen
    assert (node.theirs, node.drained, node.relabelled_at) == (None, False, 900_000)


@pytest.mark.parametrize(
    ("state", "reason", "times", "is_for_boot"),
    [
        ("DOWN", "Node unexpectedly rebooted", {}, True),
        ("DOWN+DRAIN", OURS, {"reason_at": 990}, True),
        ("DOWN+DRAIN", OURS, {"reason_at": 1030}, True),  # the agent was up before slurmd
        ("DOWN+DRAIN", f"{OURS} : Node unexpectedly rebooted", {}, True),
        ("DOWN", "ResumeTimeout reached", {"reason_at": 990}, True),
        ("DOWN", TIMED_OUT, {"reason_at": 990}, True),
        ("DOWN", TIMED_OUT, {"reason_at": 1030}, True),  # the kernel was up in time, and slurmd was not
        ("DOWN", TIMED_OUT, {}, False),  # it never went down
        ("DOWN", f"{TIMED_OUT} : reboot complete", {"reason_at": 990}, False),
        ("DOWN+DRAIN", OURS, {}, False),
        ("DOWN+DRAIN", OURS, {"started": 900_100}, False),  # only slurmd was restarted
        ("DOWN", "Not responding", {}, False),
        ("DOWN+NOT_RESPONDING", "Node unexpectedly rebooted", {}, False),
        ("DOWN+INVALID_REG", "Node unexpectedly rebooted", {}, False),
        ("DOWN", "Low RealMemory", {"reason_at": 990}, False),
        ("DOWN", "smoke", {"reason_at": 990}, False),
        ("DOWN", "reboot issued : reboot complete", {"reason_at": 990}, False),
        ("DOWN+DRAIN", f"{OURS} : reboot complete", {"reason_at": 990}, False),
    ],
)
def test_down_only_for_a_boot(state, reason, times, is_for_boot):
    node = slurm_node(state, reason, **times).seen
    assert (node.down_for_boot and node.down_since_boot == 1000) == is_for_boot


@pytest.mark.parametrize(
    ("gres", "used", "is_idle"),
    [
        ("gpu:h100:8(S:0,1),nic:4", "gpu:h100:0(IDX:N/A),nic:2", True),
        ("gpu:8", "gpu:(null):0(IDX:N/A)", True),
        ("gpu:h100:8", "gpu:h100:2(IDX:0,3)", False),
        ("gpu:2,shard:8", "gpu:0(IDX:N/A),shard:1(1/4,0/4)", False),
        ("gpu:v100:no_consume:1", "gpu:0", False),
        ("(null)", "gpu:0", False),
        ("gpu:8", "(null)", False),
    ],
)
def test_idle_accelerators(gres, used, is_idle):
    assert slurm_node("MIXED", more=f"Gres={gres}\n   GresUsed={used}").accelerators_idle == is_idle


@pytest.mark.parametrize(
    ("allocation", "is_cpu_only"),
    [
        ("JOB_GRES=(null)\n     Nodes=a CPU_IDs=0 Mem=1 GRES=", True),
        ("JOB_GRES=gpu:1\n     Nodes=b CPU_IDs=0 Mem=1 GRES=gpu:1(IDX:0)", False),
        ("JOB_GRES=gpu:0\n     Nodes=a CPU_IDs=0-1 Mem=0 GRES=gpu:0(IDX:)", False),  # select/linear
        ("JOB_GRES=shard:2\n     Nodes=a CPU_IDs=0 Mem=1 GRES=nic:1,shard:2(2/4,0/4)", False),
        ("JobState=PENDING", False),
    ],
)
def test_a_jobs_accelerators(allocation, is_cpu_only):
    assert has_no_accelerators(f"JobId=7 JobName=gpu\n   Partition=gpu\n   {allocation}\n", "7") == is_cpu_only


def test_a_job_on_a_node_whose_gpus_are_no_gres_is_not_known_to_have_none():
    with_gres = "NodeName=a Arch=x86_64\n   Gres=gpu:8\n\n"
    assert all_offer_accelerators(with_gres)
    assert not all_offer_accelerators(with_gres + "NodeName=b Arch=x86_64\n   Gres=(null)\n")


@pytest.mark.parametrize(
    ("state", "runs"),
    [("MIXED+DRAIN+INVALID_REG", True), ("IDLE+DRAIN+INVALID_REG", False), ("DOWN+COMPLETING+NOT_RESPONDING", False)],
)
def test_a_node_that_is_down_only_for_its_registration_may_still_run_jobs(state, runs):
    assert slurm_node(state, OURS).seen.still_runs_jobs == runs
