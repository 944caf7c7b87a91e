"""What is particular to Slurm, against a real slurmctld."""

import os

import pytest

from faultledger.schedulers.scheduler import RACED, ChangeFailure, NodeChange
from faultledger.schedulers.slurm.scheduler import Slurm
from tests.support import need_program, run_cli

pytestmark = pytest.mark.slow

A, B = "gpu-0001", "gpu-0002"


@pytest.fixture
def scheduler(slurm, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", slurm.env["SLURM_CONF"])
    return Slurm("default")


def drain(scheduler, node):
    assert scheduler.write([NodeChange(scheduler.read()[node], scheduler.label("isolate", "xid-79"))]) == {}


def test_a_drain_leaves_running_jobs_alone(slurm, scheduler):
    slurm.run(need_program("salloc"), "--no-shell", f"--nodelist={A}", "--job-name=train")
    try:
        drain(scheduler, A)
        assert slurm.out() == {A: "faultledger: isolate, xid-79 [default]"}
        assert slurm.run(need_program("squeue"), "--noheader", "--format=%T").split() == ["RUNNING"]
    finally:
        slurm.run(need_program("scancel"), "--name=train")


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ("DOWN", "smoke"),
        ("FAIL", "smoke"),
        ("DRAIN", "faultledger: is wrong about this one"),
        ("DRAIN", "faultledger: isolate, xid-79 [default] : keep for RMA"),
        ("DRAIN", "faultledger: isolate, xid-79 [other]"),
    ],
)
def test_any_other_reason_is_a_persons(slurm, scheduler, state, reason):
    drain(scheduler, B)
    slurm.scontrol("update", f"NodeName={B}", f"State={state}", f"Reason={reason}")

    node = scheduler.read()[B]

    assert node.ours is None and reason in node.theirs


def test_what_slurm_appends_to_our_reason_leaves_it_ours(slurm, scheduler):
    label = scheduler.label("isolate", "xid-79")
    slurm.scontrol("update", f"NodeName={B}", "State=DRAIN", f"Reason={label} : reboot issued : reboot timed out")

    assert scheduler.read([B])[B].ours == label


def test_a_silent_node_is_drained_but_never_revived(slurm, scheduler):
    slurm.scontrol("update", f"NodeName={B}", "State=DOWN", "Reason=Not responding")
    assert scheduler.read()[B].theirs is None

    drain(scheduler, B)
    assert slurm.state(B) >= {"DOWN", "DRAIN"}
    assert scheduler.write([NodeChange(scheduler.read()[B], None)]) == {}

    assert slurm.state(B) & {"DOWN", "DRAIN"} == {"DOWN"}
    assert slurm.out()[B] == "Not responding"


def test_a_drain_made_after_our_read_is_not_overwritten(slurm, scheduler):
    changes = [NodeChange(node, scheduler.label("cordon", "why")) for node in scheduler.read([A, B]).values()]
    slurm.person_takes_out(B)

    assert scheduler.write(changes) == {B: RACED}
    assert slurm.out() == {A: "faultledger: cordon, why [default]", B: "new fans"}


def test_a_refusal_is_passed_on(slurm, monkeypatch, tmp_path):
    refusal = "slurm_update error: Invalid user id"  # what Slurm tells one who is no administrator
    wrapper = tmp_path / "scontrol"
    wrapper.write_text(f'#!/bin/sh\n[ $# = 0 ] && echo {refusal} >&2 || exec {need_program("scontrol")} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("SLURM_CONF", slurm.env["SLURM_CONF"])
    scheduler = Slurm("default")

    assert scheduler.write([NodeChange(scheduler.read()[A], "why")]) == {A: ChangeFailure(refusal)}


def test_a_node_that_has_left_hides_no_other(scheduler):
    assert A in scheduler.read([A, "gone"])


def test_says_so_without_scontrol(tmp_path):
    done = run_cli("apply", "slurm", env={"PATH": str(tmp_path), "SLURM_CONF": str(tmp_path / "none")}, check=False)

    assert done.returncode == 1 and "scontrol is not on PATH" in done.stderr
