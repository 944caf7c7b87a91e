"""Clocks, failed wakes and jobs without GPUs, against a real slurmctld and real slurmds."""

import os
import sys

import pytest

from tests.schedulers.slurmd_site import POWER_SAVING
from tests.schedulers.test_slurm_reboots import XID_79, A, B, actions, apply_once, becomes, passes, with_checks
from tests.support import eventually, need_program
from tests.support.entries import logged, said

pytestmark = pytest.mark.slow

_SKEWED = """\
#!{python} -S
import re, subprocess, sys
done = subprocess.run([{scontrol!r}, *sys.argv[1:]], stdout=subprocess.PIPE, text=True)
print(re.sub(r"(?<=[=@ ])1[0-9]{{9}}\\b", lambda time: str(int(time[0]) + {seconds}), done.stdout), end="")
sys.exit(done.returncode)
"""


def set_clock(site, seconds):
    """`apply` then gets every time as from a controller whose clock is so far ahead."""
    (site.folder / "bin").mkdir()
    program = site.folder / "bin/scontrol"
    program.write_text(_SKEWED.format(python=sys.executable, scontrol=need_program("scontrol"), seconds=seconds))
    program.chmod(0o755)
    site.env["PATH"] = f"{program.parent}:{os.environ['PATH']}"


def test_a_controllers_clock_that_is_ahead_proves_no_reboot(cluster, slurmd):
    site = slurmd([A])
    set_clock(site, 8 * 3600)
    cluster.post(XID_79)

    apply_once(cluster, site, "--reboot")
    apply_once(cluster, site, "--reboot")

    assert logged(cluster, "repair") == []
    eventually(lambda: site.reboots(A))


@pytest.mark.parametrize("seconds", [-240, 240])
def test_only_a_pass_since_the_boot_resumes_a_node_whatever_the_clocks(cluster, slurmd, seconds):
    def is_checked():
        cluster.post({"type": "hold", "node": A, "reason": "test"}, {"type": "unhold", "node": A, "reason": "test"})
        passes(cluster)
        assert actions(cluster).count("verify") == actions(cluster).count("release") > 0

    site = slurmd([A])
    set_clock(site, seconds)
    with_checks(cluster)
    is_checked()
    site.boot(A)
    becomes(site, A, "DOWN")

    apply_once(cluster, site)
    assert site.out() == {A: "Node unexpectedly rebooted"} and said(cluster) == [(A, {"down"})]

    is_checked()
    apply_once(cluster, site)
    becomes(site, A, "IDLE")


def test_after_a_reboot_that_timed_out_a_pass_resumes_a_node_unless_a_person_wants_it_down(cluster, slurmd):
    ways = {
        "plain": (),
        "urgent": ("ASAP", "reason=new kernel"),
        "stay": ("nextstate=DOWN",),
        "stay-held": ("nextstate=DOWN",),
        "drained": (),
        "drained-later": (),
        "drained-unseen": (),
        "never-boots": (),
    }
    site = slurmd(list(ways), ResumeTimeout=8)
    cluster.post(*({"type": "node", "node": node, "checks": True} for node in ways))
    cluster.post({"type": "hold", "node": "stay-held", "reason": "test"})
    site.scontrol("update", "NodeName=drained", "State=DRAIN", "Reason=fans")
    apply_once(cluster, site)
    seen = [node for node in ways if node != "drained-unseen"]
    for node in seen:
        site.scontrol("reboot", *ways[node], node)
    eventually(lambda: all(map(site.reboots, seen)))
    apply_once(cluster, site)
    site.scontrol("update", "NodeName=drained-unseen", "State=DRAIN", "Reason=fans")
    site.scontrol("reboot", "drained-unseen")
    eventually(lambda: sum("timed out" in reason for reason in site.out().values()) == len(ways), 60)
    apply_once(cluster, site)
    site.scontrol("update", "NodeName=drained-later", "State=DRAIN", "Reason=fans")

    site.boot_all(list(ways)[:-1])
    cluster.post({"type": "unhold", "node": "stay-held", "reason": "test"})
    cluster.post(*({"type": "repair", "node": node, "ok": True} for node in ways))
    apply_once(cluster, site)
    assert all("DOWN" in site.state(node) for node in ways)
    cluster.post(*({"type": "check", "node": node, "ok": True} for node in ways))
    cluster.post(*({"type": "release", "node": node, "reason": "test", "force": True} for node in list(ways)[2:]))
    apply_once(cluster, site)

    eventually(lambda: site.state("plain") == site.state("urgent") == {"IDLE"})
    assert [node for node in ways if "DOWN" in site.state(node)] == list(ways)[2:]
    last_words = dict(said(cluster))
    assert last_words["stay"] == last_words["stay-held"] == last_words["drained"] == {"down", "drained"}
    assert last_words["drained-unseen"] == last_words["never-boots"] == {"down"}


def test_a_node_that_fails_to_wake_is_down_and_gets_one_more_try(cluster, slurmd, spawn):
    site = slurmd([A], **POWER_SAVING, ResumeTimeout=3)
    with_checks(cluster)
    site.daemons[A].kill()
    site.scontrol("update", f"NodeName={A}", "State=POWER_DOWN")
    running = spawn(cluster, "apply", "slurm", "--interval", "0.5", env=site.env)
    eventually(lambda: "POWERED_DOWN" in site.state(A) and said(cluster))

    site.scontrol("update", f"NodeName={A}", "State=POWER_UP")
    eventually(lambda: "Slurm is waking it for its check" in running.log())
    eventually(lambda: site.state(A) >= {"DOWN", "DRAIN", "POWERED_DOWN"} and "POWER_UP" not in site.state(A))

    assert said(cluster) == [(A, {"off"}), (A, {"down"})]
    assert running.log().count("waking") == 1


@pytest.mark.parametrize("plugin", ["cons_tres", "linear"])
def test_a_job_is_cpu_only_where_slurm_counts_gpus_and_a_window_follows_its_jobs(cluster, slurmd, plugin):
    site = slurmd([A, B], cluster, SelectType=f"select/{plugin}")
    jobs = [site.submit("sleep 600", f"--nodelist={A}"), site.submit("sleep 600", f"--nodelist={B}", "--gres=gpu:1")]
    is_known = plugin == "cons_tres"
    eventually(lambda: len(logged(cluster, "job")) == 2)
    registered = {entry["job"]: entry.get("cpu_only", False) for entry in logged(cluster, "job")}
    assert [registered[f"slurm-{job}"] for job in jobs] == [is_known, False]

    cluster.post({"type": "window", "nodes": [A, B], "for": "1h", "reason": "firmware"})
    apply_once(cluster, site)
    assert said(cluster) == [(A, {"busy", "cpu_only"} if is_known else {"busy"}), (B, {"busy"})]

    site.cancel(jobs[1])
    becomes(site, B, "IDLE", "DRAIN")
    apply_once(cluster, site)
    assert said(cluster)[2:] == [(B, set())]
