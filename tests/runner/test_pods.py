"""`run` as a pod's command, under the real Job controller and scheduler. The kubelet is a stand-in."""

import json
import signal
import sys

import pytest

from tests.runner.jobs import RANKS
from tests.runner.pods import JobInPods, container_of, pod_site, recipe
from tests.schedulers.kubernetes_jobs import SHUT_DOWN, silent, xid
from tests.schedulers.test_kubernetes_training import ON_LOOPBACK, SCRIPT, undisturbed_weights, weights
from tests.support.programs import torchrun_command

pytestmark = pytest.mark.slow

# As Trainer sets them for three pods.
TRAINER = {"PET_NNODES": "3", "PET_NPROC_PER_NODE": "8", "PET_MASTER_ADDR": "x-node-0-0.x", "PET_MASTER_PORT": "29500"}


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    with pod_site(tmp_path_factory.mktemp("pods"), nodes=20) as both:
        yield both


class Ranks(JobInPods):
    """Its program is ranks.py, which knows itself by its pod's name."""

    def __init__(self, sites, folder, name, pods=3, env=None, change=lambda manifest: None):
        self.folder = folder
        (folder / "starts").touch()
        manifest = recipe(name, pods, [sys.executable, "-S", RANKS, folder, "$(POD)"], env or {})
        container_of(manifest)["env"].append({"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}})
        change(manifest)
        super().__init__(*sites, manifest)

    def tell(self, whom, **order):
        (self.folder / "order").write_text(json.dumps(order))
        (self.folder / "order").rename(self.folder / f"do-{whom}")

    def starts(self):
        return [json.loads(line) for line in (self.folder / "starts").read_text().splitlines()]

    def trains(self, number, spares=0):
        """As `round`, once each of those pods, and no other, has started its program with its rank."""
        placed, standby = self.round(number, spares)
        wanted = {(each.name, str(rank), str(len(placed))) for rank, each in enumerate(placed)}

        def started():
            own = (each for each in self.starts() if each["round"] == number)
            return {(each["node"], each["PET_NODE_RANK"], each["PET_NNODES"]) for each in own}

        self.wait_for(lambda: started() == wanted)
        return placed, standby

    def xid_79(self, container):
        self.cluster.post({"node": container.node, "code": "xid-79"})

    def finish(self):
        self.tell("all", exit=0)
        assert self.outcome() == "Complete"
        assert "Traceback" not in self.output()


@pytest.fixture
def submit(sites, tmp_path):
    jobs = []
    yield lambda *args, **options: jobs.append(Ranks(sites, tmp_path, *args, **options)) or jobs[-1]
    for job in jobs:
        job.delete()


def index_of(container):
    return container.pod["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"]


def test_after_each_of_five_faults_the_spare_has_the_rank_and_the_replacement_is_the_next_spare(submit):
    job = submit("five", env=TRAINER)
    placed, (spare,) = job.trains(0, spares=1)
    assert list(map(index_of, [*placed, spare])) == ["0", "1", "2"]
    assert {(each["PET_MASTER_ADDR"], each["PET_NPROC_PER_NODE"]) for each in job.starts()} == {("127.0.0.1", "8")}
    for number, (rank, dies) in enumerate([(1, False), (0, False), (1, True), (0, True), (0, False)], 1):
        faulty = placed[rank]
        job.site.kubelet.power_off(faulty.node) if dies else job.xid_79(faulty)
        placed[rank] = spare
        after, (spare,) = job.trains(number, spares=1)
        assert after == placed and all(each.is_running and not each.restarts for each in placed)
        assert index_of(spare) == index_of(faulty) and spare.node != faulty.node
        assert job.wait_for(lambda gone=faulty: gone.exit_code)
    assert job.failures() == 0  # so there was no back-off
    for each in job.containers.values():
        if each.exit_code == 255:  # a Job is not complete while it has a pod on a dead node
            job.site.kubelet.boot(each.node)
    job.finish()
    assert len(job.containers) == 8 and len(job.starts()) == 12


def test_with_no_spare_the_rest_wait_for_the_leader_s_replacement_and_a_faulty_spare_is_replaced(submit):
    def with_no_success_policy(manifest):
        del manifest["spec"]["successPolicy"]

    job = submit("short", change=with_no_success_policy)
    (leader, other), (spare,) = job.trains(0, spares=1)
    job.xid_79(spare)
    job.wait_for(lambda: spare.exit_code)
    (spare,) = job.trains(0, spares=1)[1]
    free = set(job.site.nodes) - {leader.node, other.node, spare.node}
    for node in free:
        job.site.merge(f"/api/v1/nodes/{node}/status", {"status": {"allocatable": {"nvidia.com/gpu": "0"}}})
    try:
        job.cluster.post(*({"node": each.node, "code": "xid-79"} for each in (spare, leader)))
        job.wait_for(lambda: "so the job waits for a new pod" in other.output and leader.exit_code)
    finally:
        for node in free:
            job.site.merge(f"/api/v1/nodes/{node}/status", {"status": {"allocatable": {"nvidia.com/gpu": "8"}}})
    placed, standby = job.trains(1, spares=1)
    assert placed[1] is other
    job.finish()
    assert [each.exit_code for each in (*placed, *standby)] == [0, 0, 0]


def test_pods_share_a_node_and_one_that_is_evicted_fails_though_its_command_does_not(submit, sites):
    site = sites[0]
    node = max(set(site.nodes) - site.out().keys() - {each.node for each in site.kubelet.containers.values()})

    def on_one_node(manifest):
        container_of(manifest)["resources"]["limits"]["nvidia.com/gpu"] = 2
        manifest["spec"]["template"]["spec"]["nodeSelector"] = {"kubernetes.io/hostname": node}
        del manifest["spec"]["successPolicy"]

    job = submit("shared", change=on_one_node)
    (first, second), (spare,) = job.trains(0, spares=1)
    job.tell("all", on_term=0)
    job.wait_for(lambda: (job.folder / f"ready-{second.name}").exists())
    site.kubectl("delete", "pod", second.name, "--wait=false")
    assert job.trains(1)[0] == [first, spare] and job.wait_for(lambda: second.exit_code) == 143
    job.finish()  # The back-off holds the replacement until after the end, as a rule.
    assert sorted(each.exit_code for each in job.containers.values()) == [0, 0, 0, 143]


def test_the_job_goes_on_when_the_kubelet_restarts_the_leader_s_container(submit):
    def as_a_jobset(manifest):
        del manifest["spec"]["backoffLimitPerIndex"], manifest["spec"]["maxFailedIndexes"]
        manifest["spec"]["template"]["spec"]["restartPolicy"] = "OnFailure"

    job = submit("again", change=as_a_jobset)
    (leader, other), _ = job.trains(0, spares=1)
    leader.process.kill()
    job.wait_for(lambda: any(each["round"] and each["node"] == other.name for each in job.starts()))
    job.finish()


def test_the_only_rank_goes_to_no_spare_until_its_silent_node_is_known_to_be_off(submit):
    job = submit("alone", pods=2)
    (first,), (spare,) = job.trains(0, spares=1)
    job.site.kubelet.cut_off(first.node)
    first.process.send_signal(signal.SIGSTOP)  # its runner hears nothing more, and its rank runs on
    job.cluster.post(silent(first.node))
    job.wait_for(lambda: "waits until a pod that had its ranks has stopped" in spare.output)
    job.wait_for(lambda: len(job.containers) == 3 and "WaitingForNode" in job.site.kubectl("get", "events"))
    assert len(job.starts()) == 1
    job.site.kubelet.power_off(first.node)
    job.site.kubectl("taint", "node", first.node, SHUT_DOWN)
    assert job.trains(1)[0] == [spare]
    job.finish()


def test_a_ddp_job_survives_xid_79_and_a_dead_node_with_the_weights_of_an_undisturbed_run(
    sites, tmp_path, tmp_path_factory
):
    script = [SCRIPT, f"--checkpoint={tmp_path}/checkpoint.pt", "--step-seconds=0.15"]
    expected = undisturbed_weights(tmp_path_factory.mktemp("undisturbed"))
    job = JobInPods(*sites, recipe("ddp", 3, [torchrun_command(), "--nproc-per-node=1", *script], ON_LOOPBACK))
    try:
        (first, second), _ = job.round(0, spares=1)
        job.wait_for(lambda: "step 5 " in first.output)
        job.cluster.post(xid(first.node))
        (first, second), _ = job.round(1, spares=1)
        job.wait_for(lambda: first.output.count(" loss ") > 5)
        job.site.kubelet.power_off(second.node)
        assert job.round(2)[0][0] is first
        assert job.wait_for(lambda: weights(first.output)) == expected
        assert "step 1 " not in first.output, "it went on from its checkpoint"
    finally:
        job.delete()


def no_retries(manifest):
    manifest["spec"]["backoffLimitPerIndex"] = 0


def test_a_job_with_no_restart_left_fails(submit):
    def one_restart(manifest):
        container_of(manifest)["command"].insert(2, "--crash-retries=1")
        no_retries(manifest)

    job = submit("buggy", change=one_restart)
    placed, _ = job.trains(0, spares=1)
    job.tell(placed[1].name, error="KeyError: 'lr'", exit=3)
    assert job.outcome() == "Failed"
    codes = {each.exit_code for each in job.containers.values()}
    assert 3 in codes and 0 not in codes and len(job.starts()) <= 4


def without_label(manifest):
    del manifest["spec"]["template"]["metadata"]
    no_retries(manifest)


@pytest.mark.parametrize(
    ("name", "env", "change", "message"),
    [
        ("unlabelled", {}, without_label, 'give its pods the label faultledger/recover: "true"'),
        ("larger", {"PET_NNODES": "4"}, no_retries, "PET_NNODES is 4, but the job has 2 pods"),
    ],
)
def test_no_pod_starts_a_job_that_is_set_up_wrongly(submit, name, env, change, message):
    job = submit(name, pods=2, env=env, change=change)
    assert job.outcome() == "Failed"
    assert message in job.output() and not job.starts()
