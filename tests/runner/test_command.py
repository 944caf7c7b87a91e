"""The command's arguments and streams, and the route that it follows."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from faultledger.embedded.process import FAULTLEDGER
from faultledger.errors import UserError
from faultledger.model.view_types import ListedPod, PlacementView
from faultledger.node.runner import environment, kubernetes
from tests.runner.jobs import job_token
from tests.support import clean_environment, eventually, run_cli


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-- true", "give the job a name with --job"),
        ("--job j --nodes a,b --node c -- true", "'c', is not one of the job's"),
        ("--job j --nodes a,b --node a --spares 2 -- true", "leaves none of the 2 nodes"),
        ("--job j --hang-after soon -- true", "--hang-after: "),
        ("--job j --lost-after 1s -- true", "must be at least 3s"),
        ("--job j --replace-slow -- true", "give its file or folder in --progress"),
        ("--job j --ignore-output --no-watch -- true", "nothing would count as progress"),
        ("--job j -- no-such-program", "'no-such-program' is not a program"),
    ],
)
def test_a_mistake_is_named(words, message):
    done = run_cli("run", *words.split(), env={"SLURM_JOB_ID": ""}, check=False)
    assert done.returncode and message in done.stderr


@pytest.mark.parametrize(
    "variable",
    ["PET_NNODES=2", "WORLD_SIZE=16", "JOB_COMPLETION_INDEX=0", "VC_TASK_INDEX=1", "KUBERNETES_SERVICE_HOST=127.0.0.1"],
)
def test_a_runner_that_may_have_peers_does_not_start_alone(variable):
    env = {"SLURM_JOB_ID": "", "FAULTLEDGER_TOKEN": "fl_shared", **dict([variable.split("=")])}
    done = run_cli("run", "--job=j", "--", "echo", "started", env=env, check=False)
    assert (done.returncode, done.stdout) == (1, "") and f"{variable} says that it may have others" in done.stderr


@pytest.mark.parametrize(
    ("env", "fits"),
    [
        ({}, True),  # an Indexed Job or a JobSet
        ({"PET_NNODES": "5"}, True),  # Trainer
        ({"PET_NNODES": "5", "WORLD_SIZE": "40"}, True),  # a PyTorchJob
        ({"PET_NNODES": "2:8"}, True),  # an elastic one
        ({"WORLD_SIZE": "5"}, True),  # Volcano
        ({"WORLD_SIZE": "32"}, True),  # a user's own, without the spare
        ({"PET_NNODES": "6"}, False),
        ({"PET_NNODES": "1:2"}, False),
        ({"PET_NNODES": "$(NODES)"}, False),
        ({"WORLD_SIZE": "6"}, False),
    ],
)
def test_the_operator_s_size_must_fit_the_pods_that_are_listed(env, fits):
    with nullcontext() if fits else pytest.raises(UserError, match="but the job has 5 pods"):
        kubernetes.check_size(5, 1, env)


def test_the_first_indexes_start_the_job_once_they_run():
    def starting(*running):
        pods = [ListedPod(name=f"p{n}", index=n, address="::1" if n in running else None) for n in range(3)]
        return kubernetes.PodJob(spares=1).follow(PlacementView(pods=pods, size=3))

    assert (starting(0, 2), starting(0, 1)) == (None, ["p0", "p1"])


def test_an_elastic_operator_s_rendezvous_does_not_reach_the_command(monkeypatch):
    for name in ("PET_RDZV_ENDPOINT", "PET_MAX_RESTARTS", "PET_NPROC_PER_NODE"):
        monkeypatch.setenv(name, "2")
    assert [name for name in environment.for_launch({}) if name.startswith("PET_")] == ["PET_NPROC_PER_NODE"]


def run(cluster, token, script, **options):
    env = {"FAULTLEDGER_URL": cluster.service.api_url, "FAULTLEDGER_TOKEN": token, "SLURM_JOB_ID": ""}
    words = [
        "run",
        "--cluster",
        cluster.name,
        "--job",
        "j",
        "--node",
        "a",
        "--crash-retries=0",
        "--",
        "sh",
        "-c",
        script,
    ]
    return subprocess.run(
        [*FAULTLEDGER, *words], env=clean_environment(env), capture_output=True, timeout=90, **options
    )


def test_the_streams_pass_through_byte_for_byte(cluster):
    data = bytes(range(256)) * 4000
    done = run(cluster, job_token(cluster, "j"), "cat; printf 'no end' >&2", input=data)
    own, summary = done.stderr.splitlines()
    assert (done.returncode, done.stdout == data, own) == (0, True, b"no end")
    assert summary.startswith(b"faultledger on ") and b"summary: exit code 0" in summary
    assert run(cluster, job_token(cluster, "j"), "kill -SEGV $$").returncode == 139


def test_another_job_s_token_starts_nothing(cluster):
    done = run(cluster, job_token(cluster, "other"), "echo started")
    assert (done.returncode, done.stdout) == (1, b"") and b"is bound to the job 'other'" in done.stderr


def test_under_the_prolog_a_job_s_token_recovers_within_the_allocation(cluster):
    cluster.post({"type": "job", "job": "j", "nodes": ["a", "b"], "user": "ann"})
    done = run(cluster, job_token(cluster, "j"), "exit 3")
    assert done.returncode == 3 and b"used up its restarts" in done.stderr
    cluster.settle()
    assert [job["user"] for job in cluster.get("/job-history")["items"]] == ["ann"]


def test_a_runner_says_why_its_nodes_are_refused(cluster, tmp_path):
    cluster.post({"type": "job", "job": "j", "nodes": ["b"]})
    with (errors := tmp_path / "errors").open("wb") as file:
        env = {"FAULTLEDGER_URL": cluster.service.api_url, "FAULTLEDGER_TOKEN": job_token(cluster, "j")}
        words = [*FAULTLEDGER, "run", "--cluster", cluster.name, "--job", "j", "--node", "a", "--", "cat"]
        with subprocess.Popen(words, env=clean_environment(env), stdin=subprocess.PIPE, stderr=file):
            eventually(lambda: "the scheduler did not give this job the node 'a'" in errors.read_text())


def test_a_wait_for_the_placement_ends_with_its_next_version(cluster):
    unknown = cluster.get("/jobs/j/placement")
    assert unknown["nodes"] == [] and cluster.get("/jobs/j/placement", after=unknown["version"]) == unknown
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(cluster.get, "/jobs/j/placement", after=unknown["version"], wait=60)
        cluster.post({"node": "elsewhere", "code": "xid-79"})
        cluster.post({"type": "job", "job": "j", "nodes": ["A", {"node": "b", "devices": [0, 1]}], "standby": ["c"]})
        placed = waiting.result()
    assert (placed["nodes"], placed["ranks"], placed["standby"]) == (["A", "b"], [1, 2], ["c"])
