"""A DDP job on gloo under a continuous `apply kubernetes`, with the real Job controller and scheduler."""

import re
import subprocess

import pytest

from tests.schedulers.kubernetes_jobs import RECOVER, SHUT_DOWN, silent, xid
from tests.support import ROOT, clean_environment, eventually, free_port
from tests.support.programs import torchrun_command

pytestmark = pytest.mark.slow

SCRIPT = ROOT / "examples" / "ddp" / "train.py"
ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "PET_LOCAL_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"}
PATIENCE = 200


def weights(output):
    return re.findall(r"^weights \w+$", output, re.MULTILINE)


def undisturbed_weights(folder):
    command = [torchrun_command(), "--nproc-per-node=2", f"--master-port={free_port()}", SCRIPT, "--step-seconds=0"]
    env = clean_environment(ON_LOOPBACK)
    return weights(subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=True).stdout)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return undisturbed_weights(tmp_path_factory.mktemp("undisturbed"))


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_job_survives_xid_79_and_a_dead_node_with_the_same_weights(jobs, spawn, tmp_path, undisturbed, is_killed):
    site, kubelet, cluster = jobs.kubernetes, jobs.kubelet, jobs.cluster
    apply = spawn(cluster, "apply", "kubernetes", env=site.env)
    index = {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
    env = {"RANK": index, "WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), **ON_LOOPBACK}
    command = [torchrun_command().with_name("python"), "-u", SCRIPT, "--step-seconds=0.15"]
    job = jobs.submit(
        "train", command, labels=RECOVER, env=env, backoffLimit=0, container={"workingDir": str(tmp_path)}
    )

    def after(step):
        """With `is_killed`, `apply` dies there, and is away until `apply.start`."""
        found = eventually(step, PATIENCE)
        if is_killed:
            apply.kill()
        return found

    def training():
        return next((each for each in kubelet.running("train-0") if each.output.count(" loss ") > 5), None)

    eventually(lambda: jobs.stored()["spec"]["backoffLimit"])
    after(training)
    first, second = jobs.running("train", 2)
    cluster.post(xid(second.node))
    apply.start()
    after(lambda: second.node in site.out())
    apply.start()
    after(lambda: not (first.is_running or second.is_running))
    apply.start()

    eventually(jobs.has_recovered, PATIENCE)
    after(training)
    dead, victim = jobs.running("train", 2)
    kubelet.power_off(dead.node)
    eventually(lambda: jobs.stored()["status"].get("failed"))
    assert victim.exit_code, "gloo's ranks exit when a peer is lost, long before its node is found silent"
    cluster.post(silent(dead.node))
    apply.start()
    after(lambda: jobs.stored()["spec"]["suspend"] and "WaitingForNode" in dict(jobs.events(job["metadata"]["uid"])))
    site.kubectl("taint", "node", dead.node, SHUT_DOWN)
    apply.start()

    assert eventually(lambda: site.outcome(job), PATIENCE) == "Complete"
    ranks = kubelet.started("train-0")
    assert len(ranks) == 3 and weights(ranks[-1].output) == undisturbed
    assert not ranks[-1].output.startswith("step 1 "), "it went on from its checkpoint"
    assert jobs.actions() == ["reschedule", "recovered"] * 2
    eventually(lambda: not jobs.registered())
