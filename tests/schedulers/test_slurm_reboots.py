"""Slurm's reboots, and what Slurm does to a node by itself, against a real slurmctld and real slurmds."""

import pytest

from tests.support import eventually
from tests.support.entries import fault, logged, recovery, said

pytestmark = pytest.mark.slow

A, B = "gpu-0001", "gpu-0002"
XID_79 = {"node": A, "device": "3", "code": "xid-79", "assertion": "once"}
INVALID = "gres/gpu count reported lower than configured (1 < 2)"
STUCK = "Kill task failed"


def apply_once(cluster, site, *options, check=True):
    cluster.settle()
    done = cluster.run("apply", "slurm", "--once", *options, env=site.env, check=check)
    cluster.settle()
    return done


def actions(cluster):
    return [decision["action"] for decision in cluster.decisions()]


def becomes(site, node, *flags):
    def is_so():
        assert site.state(node) == set(flags), site.out()
        return True

    eventually(is_so, 30)


def with_checks(cluster):
    cluster.post({"type": "node", "node": A, "checks": True})


def passes(cluster):
    cluster.post({"type": "check", "node": A, "ok": True})


def test_a_reboot_waits_for_an_unregistered_job_and_the_node_for_its_pass(cluster, slurmd):
    site = slurmd([A, B])
    with_checks(cluster)
    job = site.submit("sleep 600", f"--nodelist={A}")
    site.submit("sleep 600", f"--nodelist={B}")
    cluster.post(XID_79)

    assert "would be rebooted by Slurm" in apply_once(cluster, site, "--reboot", "--dry-run").stdout
    apply_once(cluster, site, "--reboot")
    assert site.state(A) == {"ALLOCATED", "DRAIN"} and not logged(cluster, "claim")

    site.cancel(job)
    becomes(site, A, "IDLE", "DRAIN")
    apply_once(cluster, site)
    assert site.state(A) == {"IDLE", "DRAIN"}, "only the flag allows a reboot"
    apply_once(cluster, site, "--reboot")
    eventually(lambda: site.reboots(A))
    apply_once(cluster, site, "--reboot")
    assert cluster.get(f"/nodes/{A}")["repairs"][0]["claimed_by"] == "apply-slurm"

    site.boot(A)
    becomes(site, A, "IDLE", "DRAIN")
    assert "its agent is to answer" in apply_once(cluster, site, "--reboot").stdout
    apply_once(cluster, site, "--reboot", "--boot-wait", "0.01")
    apply_once(cluster, site, "--reboot")
    assert "awaits a check" in site.out()[A]
    passes(cluster)
    apply_once(cluster, site, "--reboot")

    becomes(site, A, "IDLE")
    assert actions(cluster) == ["isolate", "repair", "cordon", "verify", "release"]
    assert site.reboots(A) == 1
    assert said(cluster) == [(A, {"busy"}), (A, set())]


def test_a_reboot_may_outlast_slurms_patience(cluster, slurmd):
    site = slurmd([A], ResumeTimeout=1)
    cluster.post(XID_79)
    apply_once(cluster, site, "--reboot")
    eventually(lambda: "reboot timed out" in site.out()[A])

    apply_once(cluster, site, "--reboot")
    apply_once(cluster, site, "--reboot")
    assert logged(cluster, "repair") == [] and site.state(A) >= {"DOWN", "DRAIN"}

    site.boot(A)
    apply_once(cluster, site, "--reboot")
    cluster.settle()
    apply_once(cluster, site, "--reboot")
    becomes(site, A, "IDLE")
    assert [answer["ok"] for answer in logged(cluster, "repair")] == [True] and site.reboots(A) == 1
    assert actions(cluster) == ["isolate", "repair", "release"] and said(cluster) == []


def test_a_reboot_that_never_ends_fails_at_the_repairs_deadline_and_the_node_is_ours_to_resume(cluster, slurmd):
    site = slurmd([A], ResumeTimeout=1)
    cluster.post(XID_79)
    apply_once(cluster, site, "--reboot")
    eventually(lambda: "reboot timed out" in site.out()[A])
    cluster.post({"type": "policy", "policy": {"repair_timeout": "1s"}})
    eventually(lambda: "escalate" in actions(cluster))
    apply_once(cluster, site, "--reboot")
    assert site.state(A) >= {"DOWN", "DRAIN"}

    site.boot(A)
    cluster.post({"type": "release", "node": A, "reason": "it was only slow"})
    apply_once(cluster, site, "--reboot")
    becomes(site, A, "IDLE")
    assert site.reboots(A) == 1
    assert said(cluster) == [(A, {"down"}), (A, set())]


def test_a_second_reboot_is_not_taken_for_the_first(cluster, slurmd):
    site = slurmd([A])
    for count in (1, 2):
        cluster.post(fault(A, "SeparateNPU"), XID_79)
        apply_once(cluster, site, "--reboot")
        eventually(lambda: site.reboots(A) == count)  # noqa: B023
        apply_once(cluster, site, "--reboot")
        assert len(logged(cluster, "repair")) == count - 1
        site.boot(A)
        becomes(site, A, "IDLE", "DRAIN")
        apply_once(cluster, site, "--reboot")

    assert [answer["ok"] for answer in logged(cluster, "repair")] == [True, True]
    assert site.out()[A].startswith("faultledger: ") and said(cluster) == []


@pytest.mark.parametrize("bar", ["hold", "drain", "release"])
def test_a_reboot_that_has_not_begun_is_cancelled_with_its_repair(cluster, slurmd, bar):
    site = slurmd([A])
    site.daemons[A].kill()
    site.scontrol("update", f"NodeName={A}", "State=NoResp")  # Slurm puts its reboot off
    cluster.post(XID_79)
    apply_once(cluster, site, "--reboot")
    assert "REBOOT_REQUESTED" in site.state(A)

    if bar == "drain":
        site.person_takes_over(A)
    else:
        cluster.post({"type": bar, "node": A, "reason": "flashing firmware"})
    apply_once(cluster, site)

    assert "cancel_repair" in actions(cluster)
    assert site.state(A) & {"REBOOT_REQUESTED", "DRAIN"} == (set() if bar == "release" else {"DRAIN"})
    assert site.is_the_persons(A) == (bar == "drain")


def test_a_repair_that_another_has_claimed_is_left_to_it_and_its_boot_is_ours(cluster, slurmd):
    site = slurmd([A])
    with_checks(cluster)
    cluster.post(XID_79, {"type": "claim", "node": A, "decision": 2, "by": "agent"})
    apply_once(cluster, site, "--reboot")
    assert site.state(A) == {"IDLE", "DRAIN"}

    site.boot(A)
    becomes(site, A, "DOWN", "DRAIN")
    cluster.post({"type": "repair", "node": A, "ok": True})
    apply_once(cluster, site, "--reboot")
    assert site.state(A) == {"DOWN", "DRAIN"}
    passes(cluster)
    apply_once(cluster, site, "--reboot")

    becomes(site, A, "IDLE")
    assert site.reboots(A) == 0 and said(cluster) == []


def test_only_a_boot_that_we_ordered_is_ours_even_if_we_never_drained_the_node(cluster, slurmd):
    site = slurmd([A, B])
    cluster.post(XID_79, fault(B))
    for node in (A, B):
        site.boot(node)
        becomes(site, node, "DOWN")
    cluster.post({"type": "repair", "node": A, "ok": True})
    apply_once(cluster, site)
    cluster.post(recovery(B))
    apply_once(cluster, site)

    becomes(site, A, "IDLE")
    assert site.out() == {B: "Node unexpectedly rebooted"}
    assert said(cluster) == [(B, {"down"})]


def test_a_reset_that_no_agent_claims_leads_to_a_reboot(cluster, slurmd, spawn):
    site = slurmd([A])
    cluster.post({**XID_79, "code": "xid-119"})
    apply_once(cluster, site, "--reboot")
    assert not logged(cluster, "claim"), "an agent has a minute"

    spawn(cluster, "apply", "slurm", "--reboot", "--reset-wait", "0.1", "--interval", "1h", env=site.env)

    eventually(lambda: site.reboots(A))
    assert [d["method"] for d in cluster.decisions() if d["action"] == "repair"] == ["reset", "reboot"]


@pytest.mark.parametrize("options", [(), ("ASAP",), ("nextstate=RESUME",), ("reason=new kernel",)])
def test_someones_reboot_is_no_drain_and_returns_no_faulty_node(cluster, slurmd, options):
    site = slurmd([A])
    job = site.submit("sleep 600")
    site.scontrol("reboot", *options, A)
    cluster.post(fault(A))

    apply_once(cluster, site)
    assert site.state(A) == {"ALLOCATED", "DRAIN", "REBOOT_REQUESTED"}
    site.cancel(job)
    eventually(lambda: site.reboots(A))
    site.boot(A)
    becomes(site, A, "IDLE", "DRAIN")

    cluster.post(recovery(A))
    apply_once(cluster, site)
    becomes(site, A, "IDLE")
    assert not any("drained" in flags for _, flags in said(cluster))


@pytest.mark.parametrize("answers", ["before the release", "after the release"])
def test_our_drain_does_not_defeat_return_to_service(cluster, slurmd, answers):
    site = slurmd([A], ReturnToService=1)
    site.scontrol("update", f"NodeName={A}", "State=DOWN", "Reason=Not responding")
    site.daemons[A].freeze()
    cluster.post(fault(A))
    apply_once(cluster, site)
    assert site.state(A) >= {"DOWN", "DRAIN"}

    if answers == "before the release":
        site.daemons[A].thaw()
    cluster.post(recovery(A))
    apply_once(cluster, site)
    site.daemons[A].thaw()

    becomes(site, A, "IDLE")


@pytest.mark.parametrize("drained_by", ["us", "a person", "Slurm"])
def test_an_invalid_registration_leaves_a_drain_whose_it_was(cluster, slurmd, drained_by):
    site = slurmd([A], ReturnToService=2)
    if drained_by == "a person":
        site.person_takes_out(A)
    if drained_by != "Slurm":
        cluster.post(fault(A))
    apply_once(cluster, site)

    site.boot(A, gpus=1)
    eventually(lambda: "INVALID_REG" in site.state(A))
    site.scontrol("update", f"NodeName={A}", "State=DRAIN", f"Reason={INVALID}")  # as Slurm does from 23.02
    cluster.post(recovery(A))
    done = apply_once(cluster, site, check=False)
    assert ("restart its slurmd" in done.stdout) == (drained_by == "us")

    site.boot(A)
    becomes(site, A, "IDLE", "DRAIN")
    apply_once(cluster, site)
    assert site.out() == ({} if drained_by == "us" else {A: INVALID})
    assert said(cluster)[-1][1] == {"us": set(), "a person": {"drained"}, "Slurm": {"down"}}[drained_by]


@pytest.mark.parametrize(
    ("before", "reason"),
    [
        ("a repair", STUCK),
        ("a person's drain", STUCK),
        ("a fault with no repair", STUCK),
        ("a repair", "SlurmdSpoolDir is full"),
    ],
)
def test_a_drain_by_the_node_itself_bars_no_repair_but_is_not_undrained_without_one(cluster, slurmd, before, reason):
    site = slurmd([A])
    if before == "a person's drain":
        site.person_takes_out(A)
    cluster.post({"node": A, "code": "fan", "level": "PreSeparateNPU"} if "fault" in before else XID_79)
    apply_once(cluster, site)

    site.scontrol("update", f"NodeName={A}", "State=DRAIN", f"Reason={reason}")  # the request that slurmstepd makes
    apply_once(cluster, site, "--reboot")
    if before == "a repair":
        assert actions(cluster) == ["isolate", "repair"]
        eventually(lambda: site.reboots(A))
        site.boot(A)
        becomes(site, A, "IDLE", "DRAIN")
        apply_once(cluster, site, "--reboot")
    else:
        cluster.post({"type": "release", "node": A, "reason": "test"})
    apply_once(cluster, site, "--reboot")
    assert (site.out(), site.reboots(A)) == (({}, 1) if before == "a repair" else ({A: STUCK}, 0))
    assert said(cluster) == {"a repair": [], "a person's drain": [(A, {"drained"})]}.get(before, [(A, {"down"})])


def test_says_so_without_a_reboot_program(cluster, slurmd):
    site = slurmd([A])
    conf = site.folder / "slurm.conf"
    conf.write_text(conf.read_text().replace("RebootProgram", "#RebootProgram"))
    site.scontrol("reconfigure")

    assert "needs a RebootProgram" in apply_once(cluster, site, "--reboot", check=False).stderr


def test_a_rollout_waits_for_an_unregistered_job_and_has_slurm_reboot_the_node_once(cluster, slurmd):
    site = slurmd([A])
    cluster.put_policy({"await_apply": True})
    with_checks(cluster)
    job = site.submit("sleep 600")
    cluster.post({"type": "rollout", "name": "570", "task": "driver", "nodes": [A], "reboot": True, "reason": "new"})
    eventually(lambda: actions(cluster) == ["cordon"])
    apply_once(cluster, site, "--reboot")
    assert site.state(A) == {"ALLOCATED", "DRAIN"} and "the rollout 570 runs driver" in site.out()[A]
    assert cluster.get("/campaigns")["items"][0]["active"] == {A: "waiting"}

    site.cancel(job)
    becomes(site, A, "IDLE", "DRAIN")
    apply_once(cluster, site, "--reboot")
    eventually(lambda: "run_task" in actions(cluster))
    cluster.post({"type": "result", "node": A, "ok": True})
    apply_once(cluster, site, "--reboot")
    eventually(lambda: site.reboots(A))
    site.boot(A)
    becomes(site, A, "IDLE", "DRAIN")
    apply_once(cluster, site, "--reboot", "--boot-wait", "0.01")
    eventually(lambda: "verify" in actions(cluster))
    passes(cluster)
    eventually(lambda: "campaign_finished" in actions(cluster))
    apply_once(cluster, site, "--reboot")
    becomes(site, A, "IDLE")
    assert actions(cluster) == ["cordon", "run_task", "repair", "verify", "release", "campaign_finished"]
    assert site.reboots(A) == 1
