import json
import shlex
import socket
from contextlib import ExitStack

import pytest

from faultledger.embedded.process import FAULTLEDGER
from tests.schedulers.slurm_site import SlurmSite
from tests.support import eventually, free_port, need_program, run_cli

TABLE = {
    "status": "completed",
    "server_list": [
        {"server_name": "npu-b", "device": [{"device_id": "4", "rank_id": "2"}, {"device_id": "5", "rank_id": "3"}]},
        {"server_name": "npu-a", "device": [{"device_id": "0", "rank_id": "0"}, {"device_id": "1", "rank_id": "1"}]},
    ],
}
POD_GROUP = """\
kind: PodGroup
metadata:
  name: llm
  labels: {fault-scheduling: grace, pod-rescheduling: on, fault-retry-times: 5}
  annotations:
    recover-strategy: retry,recover
    huawei.com/schedule.filter.faultCode: 80C98009:30
"""
SLURM = {"SLURM_JOB_ID": "77", "SLURM_JOB_NODELIST": "gpu-[01-02]"}


def test_a_rank_table_and_its_labels_make_a_job_that_recovers(cluster, tmp_path):
    (tmp_path / "hccl.json").write_text(json.dumps(TABLE))
    (tmp_path / "group.yaml").write_text(POD_GROUP)
    files = ("--rank-table", tmp_path / "hccl.json", "--manifest", tmp_path / "group.yaml")
    cluster.run("job", "register", "llm", *files, "--label=subHealthyStrategy=hotSwitch", "--crash-retries=1")
    settings = json.loads(cluster.run("job", "show", "llm", "--json").stdout)["settings"]
    assert [settings[key] for key in ("reschedule", "sub_health", "crash_retries")] == ["pod", "hotSwitch", 1]

    assert cluster.post({"node": "npu-a", "device": 0, "code": "80C98009"})["decisions"] == []
    stop = cluster.post({"node": "npu-b", "device": 5, "code": "80E01801"})["decisions"][-1]
    assert (stop["action"], stop["ranks"]) == ("stop_train", [3])
    assert cluster.run("job", "list").stdout.splitlines()[1].split()[:5] == ["llm", "recovering", "UnHealthy", "2", "4"]
    assert "stop_train" in cluster.run("job", "show", "llm").stdout
    assert "did not start" in cluster.run("job", "stress-test", "llm", "--reason=why", check=False).stderr
    cluster.run("job", "end", "llm")
    assert cluster.run("job", "list").stdout == "No jobs.\n"


def test_a_dry_run_needs_no_service_and_checks_the_entry():
    words = ("job", "register", "j", "--nodes=n[1-2]", "--devices=0,1", "--dry-run")
    pods = [{"node": node, "devices": ["0", "1"]} for node in ("n1", "n2")]
    entry = {"type": "job", "job": "j", "nodes": pods, "strategies": ["retry", "dump"]}
    assert json.loads(run_cli(*words, "--strategies=retry,dump").stdout) == entry
    assert "did you mean 'recover'" in run_cli(*words, "--strategies=recovr", check=False).stderr


def test_spares_are_ranked_and_the_unfit_explained(cluster):
    racks = {"s1": "r1", "s2": "r2", "s3": "r2", "s4": "r2"}
    cluster.post(*({"type": "node", "node": node, "devices": ["0"], "rack": rack} for node, rack in racks.items()))
    cluster.post({"node": "s2", "code": "xid-54"})
    words = ("job", "spares", "--rack=r2", "--exclude=s[4-9]")
    ranking = json.loads(cluster.run(*words, "--json").stdout)
    assert [each["node"] for each in ranking["candidates"]] == ["s3", "s1"]
    table = cluster.run(*words).stdout
    assert "2 nodes fit and 2 unfit" in table
    assert all(each["reason"] in table for each in ranking["rejected"])


def test_the_epilog_of_an_earlier_attempt_leaves_the_requeued_job(cluster):
    cluster.run("job", "slurm-prolog", "--timeout=60", env=SLURM | {"SLURM_JOB_RESTART_COUNT": "1"})
    cluster.run("job", "slurm-epilog", "--timeout=60", env=SLURM)
    cluster.settle()
    assert [pod["node"] for pod in cluster.get("/jobs/slurm-77")["nodes"]] == ["gpu-01", "gpu-02"]


@pytest.mark.parametrize(
    ("words", "env", "cause"),
    [
        ("slurm-prolog", {"SLURM_JOB_ID": ""}, "SLURM_JOB_ID is not set"),
        ("slurm-prolog", {"SLURM_JOB_NODELIST": "n[1-"}, "brackets"),
        ("slurm-prolog --reschedule=pods", {}, "did you mean 'pod'"),
        ("slurm-prolog --bogus", {}, "--bogus"),
        ("slurm-epilog --timeout", {}, "--timeout"),
        ("slurm-epilog", {"FAULTLEDGER_URL": ""}, "found no service"),
        ("slurm-epilog --timeout=1", {}, "not recorded"),
    ],
)
def test_a_slurm_hook_never_fails(words, env, cause):
    down = {"FAULTLEDGER_URL": f"http://127.0.0.1:{free_port()}", "FAULTLEDGER_TOKEN": "t"}
    assert cause in run_cli("job", *words.split(), env=SLURM | down | env).stderr


def test_a_slurm_hook_gives_up_on_a_service_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        env = {"FAULTLEDGER_URL": f"http://127.0.0.1:{mute.getsockname()[1]}", "FAULTLEDGER_TOKEN": "t"}
        assert "no answer within 1 s" in run_cli("job", "slurm-prolog", "--timeout=1", env=SLURM | env).stderr


@pytest.mark.slow
def test_a_real_slurmctld_registers_and_ends_its_jobs(cluster, tmp_path):
    site = SlurmSite(tmp_path, ["gpu-01", "gpu-02", "gpu-03"])
    token = cluster.service.new_token("scheduler")
    with (tmp_path / "slurm.conf").open("a") as conf:
        for hook in ("Prolog", "Epilog"):
            script = tmp_path / hook
            script.write_text(
                f"#!/bin/sh\nexport FAULTLEDGER_URL={cluster.service.api_url} FAULTLEDGER_TOKEN={token}\n"
                f"exec {shlex.join(FAULTLEDGER)} job slurm-{hook.lower()} --cluster {cluster.name} --timeout 60\n"
            )
            script.chmod(0o700)
            print(f"{hook}Slurmctld={script}", file=conf)
    with ExitStack() as running:
        for part in site.parts:
            running.enter_context(part)
        site.run(need_program("salloc"), "--no-shell", "--nodelist=gpu-[02-03]", "--nodes=2")
        job = eventually(lambda: cluster.get("/jobs/slurm-1"))
        assert [pod["node"] for pod in job["nodes"]] == ["gpu-02", "gpu-03"]
        site.run(need_program("scancel"), "1")
        eventually(lambda: cluster.get("/jobs")["items"] == [])


def test_show_says_that_it_leaves_out_older_recoveries(cluster):
    cluster.put_policy({"guard": None, "incidents": None})

    def one_attempt(number):
        node = f"n{number}"
        job, fault = (
            {"type": "job", "job": "llm", "nodes": [node], "attempt": number},
            {"node": node, "code": "psu", "level": "SeparateNPU"},
        )
        return job, fault, {"type": "job_end", "job": "llm"}

    cluster.post(*(entry for number in range(51) for entry in one_attempt(number)))
    shown = cluster.run("job", "show", "llm", "--json")
    assert len(json.loads(shown.stdout)["past_recoveries"]) == 50 and "the newest 50 recoveries" in shown.stderr
