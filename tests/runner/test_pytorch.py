"""The recipe of docs/run.md, under real slurmd, torchrun and gloo."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.schedulers.slurmd_site import slurmd_site
from tests.support import ROOT, clean_environment, eventually, free_port
from tests.support.parts import is_running
from tests.support.programs import torchrun_command

pytestmark = pytest.mark.slow

SCRIPT = ROOT / "examples" / "ddp" / "train.py"
ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "PET_LOCAL_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"}
PATIENCE = 150


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    command = [torchrun_command(), "--nproc-per-node=2", f"--master-port={free_port()}", SCRIPT, "--step-seconds=0"]
    folder, env = tmp_path_factory.mktemp("undisturbed"), clean_environment(ON_LOOPBACK)
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=True)
    return re.search(r"^weights \w+$", done.stdout, re.MULTILINE)[0]


class Training:
    """Two nodes of one rank, and a spare."""

    def __init__(self, site, cluster, hang_after, step_seconds=0.1):
        self.site, self.cluster = site, cluster
        (script,) = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "run.md").read_text(), re.DOTALL)
        smaller = {"--nodes=17": "--nodes=3", "per-node 8": "per-node 1", "after 5m": f"after {hang_after}"}
        smaller["train.py"] = f"train.py --step-seconds {step_seconds}"
        for given, small in smaller.items():
            assert given in script
            script = script.replace(given, small)
        (site.folder / "train.sbatch").write_text(script)
        shutil.copy(SCRIPT, site.folder)
        path = os.pathsep.join([str(Path(sys.executable).parent), str(torchrun_command().parent), os.environ["PATH"]])
        env = clean_environment({**site.env, **ON_LOOPBACK, "PATH": path})  # the user has no token and no URL
        subprocess.run(["sbatch", "train.sbatch"], cwd=site.folder, env=env, check=True)
        (self.id,) = site.jobs()

    def output(self):
        path = self.site.folder / f"slurm-{self.id}.out"
        return path.read_text() if path.exists() else ""

    def wait_for(self, check):
        def checked():
            found = check()
            assert found, self.output()
            return found

        return eventually(checked, PATIENCE)

    def processes(self, node=None, **variables):
        wanted = {**self.site.env, "SLURM_JOB_ID": self.id, **({"SLURMD_NODENAME": node} if node else {}), **variables}
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_ours = process.cwd() == str(self.site.folder) and is_running(process)
                if is_ours and wanted.items() <= process.environ().items():
                    found.append(process)
        return found

    def worker(self, rank, round_number):
        variables = {"RANK": str(rank), "FAULTLEDGER_ROUND": str(round_number), "TORCHELASTIC_RESTART_COUNT": "0"}
        return self.wait_for(lambda: self.processes(**variables))[0]

    def orders(self):
        return [each for each in self.cluster.decisions() if each["action"] == "reschedule"]


def xid_79(job):
    job.cluster.post({"node": "n2", "code": "xid-79"})
    assert job.worker(1, 1).environ()["SLURMD_NODENAME"] == "n3"
    job.wait_for(lambda: any(each["action"] == "repair" for each in job.cluster.decisions()))
    assert "NodeList=n[1,3]" in job.site.scontrol("show", "job", job.id), job.output()
    return [(["n2"], ["n3"])]


def xid_79_on_rank_0(job):
    job.cluster.post({"node": "n1", "code": "xid-79"})
    assert job.worker(0, 1).environ()["SLURMD_NODENAME"] == "n3"
    job.wait_for(lambda: "cannot give n1 back: it runs the batch script" in job.output())
    return [(["n1"], ["n3"])]


def crashed_rank(job):
    job.worker(1, 0).kill()
    assert "exit code -9: local rank 0 on n2" in job.wait_for(job.orders)[0]["reason"]
    return [(["n2"], ["n2"])]


def vanished_node(job):
    """Nothing of it says goodbye, and only later does Slurm call it down."""
    processes = job.processes("n2")
    step = next(each for each in processes[0].parents() if each.name() == "slurmstepd")
    job.site.daemons["n2"].kill()
    for process in (step, *processes):
        process.suspend()
    try:
        assert "has lost n2" in job.wait_for(job.orders)[0]["reason"]
        job.site.scontrol("update", "NodeName=n2", "State=DOWN", "Reason=Not responding")
    finally:
        for process in (step, *processes):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    return [(["n2"], ["n3"])]


def killed_in_a_recovery(job):
    job.cluster.post({"node": "n2", "code": "xid-79"})
    for worker in [job.worker(0, 1), job.worker(1, 1)]:
        worker.kill()
    second = job.wait_for(lambda: job.orders()[1:])[0]
    return [(["n2"], ["n3"]), (second["nodes"], second["nodes"])]


@pytest.mark.parametrize("disturb", [xid_79, xid_79_on_rank_0, crashed_rank, vanished_node, killed_in_a_recovery])
def test_the_weights_are_those_of_an_undisturbed_run(service, undisturbed, disturb):
    cluster = service.cluster()
    with slurmd_site(["n1", "n2", "n3"], cluster, FirstJobId=1000 * int(cluster.name.split("-")[1])) as site:
        job = Training(site, cluster, "5m")
        job.wait_for(lambda: "step 6 " in job.output())
        moves = disturb(job)
        job.wait_for(lambda: not site.jobs())
        assert undisturbed in job.output()
        assert job.output().count("step 1 ") == 1
        assert [(order["nodes"], order["spares"]) for order in job.orders()] == moves, job.output()
        assert not job.processes()
        if disturb is not vanished_node:
            assert "JobState=COMPLETED" in site.scontrol("show", "job", job.id), job.output()
    cluster.settle()
    outcomes = cluster.sql("SELECT outcome FROM audit.recoveries WHERE cluster = %(cluster)s")
    assert outcomes == [{"outcome": "recovered"}] * len(moves)


@pytest.mark.parametrize("is_the_node", [True, False])
def test_a_node_that_keeps_failing_is_swapped_and_checked_unless_the_fault_follows_the_rank(
    service, undisturbed, is_the_node
):
    cluster = service.cluster()
    cluster.post(*({"type": "node", "node": node, "checks": True} for node in ("n1", "n2", "n3")))
    signals = [signal.SIGSTOP, signal.SIGSEGV] if is_the_node else [signal.SIGSEGV] * 3
    with slurmd_site(["n1", "n2", "n3"], cluster, FirstJobId=1000 * int(cluster.name.split("-")[1])) as site:
        hang_after = "12s --start-within 3m --progress checkpoint.pt" if is_the_node else "5m"
        job = Training(site, cluster, hang_after, step_seconds=0.25)
        for number, sent in enumerate(signals):
            worker, wanted = job.worker(1, number), job.output().count(" loss ") + 6
            job.wait_for(lambda wanted=wanted: job.output().count(" loss ") >= wanted)
            worker.send_signal(sent)
        job.wait_for(lambda: not site.jobs())
        output = job.output()
        assert not job.processes()
        assert "JobState=COMPLETED" in site.scontrol("show", "job", job.id), output
    assert undisturbed in output and output.count("step 1 ") == 1
    assert job.orders()[0]["reason"].endswith("rank 1 on n2 is stopped") == is_the_node
    assert [order["spares"] for order in job.orders()] == [["n2"], ["n3"], ["n3"]][: len(signals)]
    assert f"with {len(signals)} restarts" in output and "; n3 took the place of n2" in output
    cluster.settle()
    outcomes = cluster.sql("SELECT outcome FROM audit.recoveries WHERE cluster = %(cluster)s")
    assert outcomes == [{"outcome": "recovered"}] * len(signals)
    steps = [(each["action"], each["node"]) for each in cluster.decisions() if each["action"] in ("cordon", "verify")]
    assert steps == ([("cordon", "n2"), ("verify", "n2")] if is_the_node else [])
    assert f"slurm-{job.id}" in cluster.run("explain", "n2").stdout
    if is_the_node:
        assert cluster.post({"type": "check", "node": "n2", "ok": True})["decisions"][-1]["action"] == "release"
