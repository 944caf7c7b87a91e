import json
import subprocess
import sys

import pytest

from tests.support import Cluster, clean_environment, eventually
from tests.support.programs import ROOT

FAULTS = ("--memory-error", "15", "--dead-device", "37")


@pytest.fixture(scope="module")
def undisturbed(service):
    return finish(start(service.cluster()))[0]


def start(cluster, *options):
    return subprocess.Popen(
        [sys.executable, ROOT / "examples" / "training" / "train.py", "--cluster", cluster.name, *options],
        env=clean_environment(cluster.service.env),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    try:
        result, story = process.communicate(timeout=180)
    finally:
        process.kill()
    assert process.returncode == 0, story
    return json.loads(result), story


def check_recoveries(cluster: Cluster, story):
    steps = [
        (each["recovery"], each["action"], each.get("strategy") or each.get("spares"), each["ranks"])
        for each in cluster.decisions()
        if "job" in each
    ]
    assert steps == [
        (1, "stop_train", None, [2]),
        (1, "global_fault", None, [2]),
        (1, "change_strategy", "retry", [2]),
        (1, "recovered", None, [2]),
        (2, "stop_train", None, [3]),
        (2, "global_fault", None, [3]),
        (2, "change_strategy", "recover", [3]),
        (2, "reschedule", ["node-spare"], [3]),
        (2, "recovered", None, [3]),
    ]
    assert "recovery 1: recovered at step 15" in story
    assert "moved to node-a, node-spare; back to the checkpoint of step 30" in story


def test_the_job_learns(undisturbed):
    assert undisturbed["weights"] == pytest.approx([3, -2, 0.5, 1], abs=0.25)


@pytest.mark.slow
def test_it_retries_moves_to_a_spare_and_ends_as_an_undisturbed_run(cluster, undisturbed):
    result, story = finish(start(cluster, *FAULTS))
    assert result == undisturbed
    check_recoveries(cluster, story)
    assert finish(start(cluster))[0] == undisturbed, "a second run starts clean"


@pytest.mark.slow
def test_it_does_so_too_when_every_worker_is_killed_in_the_middle_of_a_recovery(make_stack, undisturbed):
    stack = make_stack(workers=2)
    cluster = stack.cluster()
    process = start(cluster, *FAULTS)
    try:
        eventually(lambda: (cluster.get("/jobs/regression")["recovery"] or {}).get("recovery") == 2)
        for worker in stack.workers:
            worker.kill()
        assert cluster.get("/jobs/regression")["recovery"]["recovery"] == 2
        stack.add_worker()
        result, story = finish(process)
    finally:
        process.kill()
    assert result == undisturbed
    check_recoveries(cluster, story)
