"""The watch in real gloo jobs. `test_verdict.py` has the leader's rules, and the benchmark `hangs` many more hangs."""

import json
import re

import pytest

from tests.runner.gloo_jobs import GlooJob
from tests.support.programs import run_cli

pytestmark = pytest.mark.slow


@pytest.fixture
def gloo_job(cluster, tmp_path):
    jobs = []

    def start(nodes, *options, **more):
        (folder := tmp_path / str(len(jobs))).mkdir()
        jobs.append(GlooJob(cluster, folder, nodes, *options, **more))
        return jobs[-1].start()

    yield start
    for job in jobs:
        job.kill()


def diagnosis(job, name):
    folder = job.folder / f"evidence-{job.name}" / name
    job.wait_for(lambda: f"`faultledger diagnose {folder}`" in job.logs())
    return json.loads(run_cli("diagnose", folder, "--json").stdout)


def test_a_hang_is_named_and_left_alone_and_a_deadlock_is_restarted(gloo_job):
    job = gloo_job("a,b", script=["--ranks-per-node=2", "--groups"]).train(3)
    for rank, kind, node, where in [(2, "gil", "b", "<lambda>"), (1, "isend", "a", "await_release")]:
        before = len(job.sent("notice"))
        job.hang(rank, kind)
        notice = job.await_notice("hang", before, 60)
        assert (notice["symptom"], notice["culprit"]) == ("hang", node)
        assert f"for rank {rank} (on {node}, in {where} (" in notice["error"] and notice["error"] in job.logs()
        wait, stack = notice["diagnosis"]["waits"][0], notice["diagnosis"]["stacks"][0]
        assert wait["waits_for"] == {"gil": "rank 2 on b", "isend": "ranks 1-3 on a,b"}[kind]
        assert stack["who"] == f"rank {rank} on {node}" and any(f"{where} (" in frame for frame in stack["frames"])
        job.release()
        job.wait_for(lambda: "symptom" not in job.sent("notice")[-1])
    assert not job.orders()

    job.hang(3, "mismatch")
    job.wait_for(job.orders, 60)
    (fault,) = job.sent("fault")
    assert (fault["symptom"], fault.get("culprit")) == ("hang", None)
    assert "but rank 3 called broadcast" in fault["error"] and fault["diagnosis"]["stacks"]
    job.wait_for(lambda: len(list(job.folder.glob("evidence-*/round-0/evidence_*.json"))) == 4)
    assert diagnosis(job, "round-0")["verdict"] == "mismatch"


def test_a_collective_that_times_out_is_a_hang_with_a_culprit_and_with_evidence(gloo_job):
    job = gloo_job("a,b", "--crash-retries=0", script=["--timeout=12", "--step-seconds=1.5"]).train(3)
    job.hang(1, "compute")
    assert job.exit_codes() == [1, 1]
    (fault,) = job.sent("fault")
    assert (fault["symptom"], fault["culprit"]) == ("hang", "b")
    assert fault["error"].startswith("a rank gave up waiting: the job waits in all_reduce")
    found = diagnosis(job, "round-0-before-timeout")
    assert (found["verdict"], found["ranks"], found["nodes"]) == ("stuck", [1], ["b"])
    assert re.search(r"summary: exit code 1 after .*, with no restarts", job.logs())


def test_a_slow_node_is_swapped_after_a_checkpoint_and_its_rank_speeds_up(gloo_job):
    job = gloo_job("a,b,c", "--spares=1", "--replace-slow", "--progress=checkpoint")
    job.order("a", slow=1)
    (order,) = job.wait_for(job.orders)
    (fault,) = job.sent("fault")
    assert (fault["symptom"], fault["culprit"], order["spares"]) == ("slow", "a", ["c"])
    outcome = job.wait_for(lambda: [notice for notice in job.sent("notice") if "ok" in notice])
    assert [(notice["ok"], notice["error"]) for notice in outcome] == [(True, "rank 0 has sped up without a")]


def test_the_weights_are_the_same_without_the_watch_in_a_script_that_forks_and_compiles(gloo_job):
    script = ["--ranks-per-node=2", "--steps=21", "--step-seconds=0.02", "--forks", "--compiled"]
    watched, plain = gloo_job("a", script=script), gloo_job("b", "--no-watch", script=script)
    assert watched.result("weights") == plain.result("weights")
    assert "the watch has failed" not in watched.logs()


def test_a_watch_that_fails_says_so_once_and_the_job_goes_on(gloo_job):
    job = gloo_job("a", script=["--ranks-per-node=2", "--steps=5"], env={"TORCH_FR_BUFFER_SIZE": "0"})
    assert job.result("weights")
    assert job.logs().count("the watch has failed, and the job goes on without it: RuntimeError: the job's env") == 1
