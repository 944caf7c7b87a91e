"""A reset by `nvidia-smi` beside the daemons that hold a GPU. Every program that it runs is a stand-in."""

import json
import os
import shutil
import sys
import threading
from pathlib import Path

import pytest

from faultledger.node.agent.journal import Journal
from faultledger.node.machine.host import Host
from faultledger.node.repairs.gpu_reset import GpuReset, is_nvidia_smi
from faultledger.node.repairs.users import users_of
from faultledger.node.settings import AgentSettings
from tests.node.agents import add_process, answers, ends_with, xid
from tests.node.machines import GPUS
from tests.schedulers import chart
from tests.schedulers.conftest import _kubernetes, kubernetes  # noqa: F401
from tests.schedulers.pod_tokens import token_of
from tests.support import eventually

COMMAND = ["nvidia-smi", "--gpu-reset", "-i", GPUS[1]]
ALL_FILES = [f"/dev/nvidia{minor}" for minor in range(8)]
UNITS = ["dcgm-exporter.service", "nvidia-dcgm.service", "nvidia-fabricmanager.service"]


class Board:
    """DCGM holds every GPU, and its exporter needs it. Persistence mode is on."""

    def __init__(self, machine, **facts):
        self.machine, self.root = machine, machine.root
        board = {"active": UNITS, "persistent": dict.fromkeys(GPUS, True), "nvlink": True, "together": False}
        board |= {"required_by": {"nvidia-dcgm.service": ["dcgm-exporter.service", "off.service"]}, "reset": []}
        machine.write(".", {"board.json": json.dumps(board | facts), "calls": b""})
        stand_in = Path(__file__).with_name("smi_stand_in.py")
        for name in ("nvidia-smi", "systemctl", "nsenter", "chroot", "env"):
            machine.add_program(name, f'exec {sys.executable} -IS {stand_in} {self.root} {name} "$@"')
        for minor, address in enumerate(GPUS):
            machine.write(f"proc/driver/nvidia/gpus/{address}", {"information": f"Device Minor: {minor}"})
        self.add_daemon(10, "nv-hostengine", "nvidia-dcgm.service")

    def add_daemon(self, pid, name, unit):
        add_process(self.machine, pid, name, *ALL_FILES, cgroup=f"0::/system.slice/{unit}")

    def resetter(self, **settings):
        return GpuReset(Host(self.root), AgentSettings(**settings), Journal(self.root / "journal.json"), COMMAND)

    def reset(self, alone=False, **settings):
        return self.resetter(**settings).run(COMMAND, GPUS[1], must_be_alone=lambda: alone)

    def __getitem__(self, key):
        return json.loads((self.root / "board.json").read_text())[key]

    def calls(self, word):
        return [line for line in (self.root / "calls").read_text().splitlines() if word in line]

    def is_as_before(self):
        return self["active"] == UNITS and all(self["persistent"].values())


def test_the_clients_are_stopped_and_started_again(machine):
    board = Board(machine)
    assert board.reset() == (True, "nvidia-smi exited with 0")
    assert board["reset"] == [GPUS[1]] and board.is_as_before()


@pytest.mark.parametrize("why", ["the board", "the fabric manager"])
def test_linked_gpus_that_cannot_go_alone_are_reset_together(machine, why):
    board = Board(machine, together=why == "the board")
    if why == "the fabric manager":
        board.add_daemon(11, "nv-fabricmanage", "nvidia-fabricmanager.service")
    ok, message = board.reset()
    assert ok and "all GPUs together" in message
    assert board["reset"] == GPUS and board.is_as_before()


@pytest.mark.parametrize("why", ["a job or a hold", "a process", "a Slurm step", "no links"])
def test_the_other_gpus_and_their_fabric_manager_are_left_alone(machine, why):
    board = Board(machine, nvlink=why != "no links")
    board.add_daemon(11, "nv-fabricmanage", "nvidia-fabricmanager.service")
    if why == "a process":
        add_process(machine, 13, "train", "/dev/nvidia5")
    if why == "a Slurm step":  # between two programs, with no GPU open
        add_process(machine, 13, "slurmstepd")
        machine.write("proc/13", {"cmdline": "slurmstepd: [41.batch]"})
    ok, message = board.reset(alone=why == "a job or a hold")
    assert not ok and "In use by another client (still open in nv-fabricmanage (11))" in message
    assert board["reset"] == board.calls("fabricmanager") == [] and board.is_as_before()


@pytest.mark.parametrize("unit", ["slurmd.service", "docker.service", "gpu.target", "nvidia-fabricmanager.service"])
def test_a_daemon_is_not_stopped_if_what_jobs_need_would_stop_with_it(machine, unit):
    required_by = {"nvidia-dcgm.service": ["dcgm-exporter.service"], "dcgm-exporter.service": [unit]}
    board = Board(machine, active=sorted({*UNITS, unit}), required_by=required_by)
    ok, message = board.reset(alone=True)
    assert board.calls("stop") == []
    assert not ok and f"nvidia-dcgm.service was not stopped, since {unit} would stop with it" in message


def test_a_job_or_a_hold_that_comes_during_the_first_try_bars_the_reset_of_all(machine):
    board = Board(machine, together=True)
    assert not board.resetter().run(COMMAND, GPUS[1], must_be_alone=lambda: bool(board.calls("--gpu-reset")))[0]
    assert board["reset"] == [] and board.is_as_before()


@pytest.mark.parametrize(
    ("command", "is_ours"),
    [
        ("nvidia-smi -r -i {address}", True),
        ("sudo /usr/bin/nvidia-smi -i {uuid} --gpu-reset", True),
        ("/opt/reset --with /usr/bin/nvidia-smi {address}", False),
        ("/opt/reset {address} nvidia-smi -r", False),
    ],
)
def test_a_sites_script_is_not_taken_for_nvidia_smi(command, is_ours):
    assert is_nvidia_smi(command.split()) == is_ours


def test_a_unit_that_only_started_a_daemon_is_not_stopped(machine):
    board = Board(machine, nvlink=False)
    board.add_daemon(11, "nvidia-smi", "cron.service")
    board.add_daemon(12, "slurmd", "slurmd.service")
    assert not board.reset()[0]
    assert board.calls("stop") == ["systemctl stop -- nvidia-dcgm.service"]


def test_the_clients_return_after_a_reset_that_hangs(machine):
    board = Board(machine)
    (machine.root / "reset.hangs").touch()
    assert board.reset(reset_timeout=2) == (False, "nvidia-smi ran out of time")
    assert board.is_as_before()


@pytest.mark.parametrize(
    ("path", "start"),
    [
        ("usr/bin", "nvidia-smi"),
        ("run/nvidia/driver/usr/bin", "chroot /run/nvidia/driver nvidia-smi"),
        ("home/kubernetes/bin/nvidia/bin", "env LD_LIBRARY_PATH=/home/kubernetes/bin/nvidia/lib64 /home/kubernetes/"),
    ],
)
def test_from_a_container_it_runs_the_hosts_programs(machine, path, start):
    board = Board(machine)
    machine.write("proc/1/root", {f"{path}/nvidia-smi": ""})
    for process in ("1", "self"):
        machine.link(f"proc/{process}/ns/mnt", f"mounts-of-{process}")
    assert board.reset()[0] and board.calls("nsenter") == board.calls("")
    assert board.calls("--gpu-reset")[0].startswith(f"nsenter --target 1 --mount -- {start}")


@pytest.mark.slow
def test_an_agent_that_dies_in_a_reset_starts_the_clients_again_and_the_next_reset_works(cluster, make_agent, tmp_path):
    path = f"{tmp_path}/n1-0/bin{os.pathsep}{os.environ['PATH']}"
    node = make_agent(
        cluster, may=(), flags=["--reset-command", "nvidia-smi --gpu-reset -i {address}"], env={"PATH": path}
    )
    assert path.startswith(f"{node.root}/bin")
    board = Board(node.machine)
    (node.root / "reset.hangs").touch()
    node.start().kernel_says(xid(119, gpu=1))
    eventually(lambda: board.calls("--gpu-reset"), 30)
    assert not board.is_as_before()
    node.restart()
    (node.root / "reset.hangs").unlink()
    assert not eventually(lambda: answers(cluster), 30)[0]["ok"] and board.is_as_before()
    node.boot()
    ends_with(cluster, "release")
    node.kernel_says(xid(119, gpu=2))
    eventually(lambda: len(answers(cluster)) == 2, 30)
    assert answers(cluster)[1]["ok"] and board["reset"] == [GPUS[2]]


@pytest.mark.slow
def test_on_kubernetes_daemonsets_are_no_users_and_the_operators_are_paused(machine, kubernetes, monkeypatch):  # noqa: F811
    name, plugin, driver = kubernetes.nodes[0], "nvidia.com/gpu.deploy.device-plugin", "nvidia.com/gpu.deploy.driver"
    kubernetes.kubectl("apply", "-f", chart.account(kubernetes, "agent"))
    spec = {"nodeName": name, "serviceAccountName": "faultledger-agent", "containers": [{"name": "c", "image": "i"}]}
    agent = {"metadata": {"name": "agent"}, "spec": spec}
    kubernetes.http.post("/api/v1/namespaces/faultledger-agent/pods", json=agent).raise_for_status()
    token = token_of(kubernetes, "agent", "faultledger-agent", audience=kubernetes.url)
    account = {"token": token, "ca.crt": (kubernetes.folder / "ca.pem").read_text()}
    machine.write("var/run/secrets/kubernetes.io/serviceaccount", account)
    monkeypatch.setenv("NODE_NAME", name)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", kubernetes.url.rpartition(":")[2])
    kubernetes.patch(name, {"metadata": {"labels": {plugin: "true", driver: "true"}}})
    board = Board(machine, nvlink=False)

    def add_pod(pid, kind, selector, *files):
        owner = {"apiVersion": "apps/v1", "kind": kind, "name": "owner", "uid": "1"}
        spec = {"nodeName": name, "nodeSelector": selector, "containers": [{"name": "c", "image": "i"}]}
        pod = {"metadata": {"name": f"pod-{pid}", "ownerReferences": [owner]}, "spec": spec}
        made = kubernetes.http.post("/api/v1/namespaces/default/pods", json=pod).raise_for_status().json()
        cgroup = (
            f"0::/../kubepods-burstable-pod{made['metadata']['uid'].replace('-', '_')}.slice/cri-containerd-1.scope"
        )
        add_process(machine, pid, "unheard-of", *files, cgroup=cgroup)

    def labels():
        return kubernetes.node(name)["metadata"]["labels"]

    add_pod(20, "DaemonSet", {plugin: "true"}, *ALL_FILES)
    add_pod(21, "ReplicaSet", {}, "/dev/nvidia5")
    assert users_of(Host(machine.root), None, ["nv-*"]) == ["unheard-of (21)"]

    ok, message = board.reset()
    assert not ok and "could not be paused: Kubernetes refused PATCH" in message

    add_pod(22, "DaemonSet", {})
    machine.write("proc/22", {"comm": "slurmstepd", "cmdline": "slurmstepd: [41.batch]"})
    assert "slurmstepd (22)" in users_of(Host(machine.root), None, ["nv-*"])

    # The Operator's MPS daemon runs under the device plugin's label.
    add_pod(23, "DaemonSet", {plugin: "true", "nvidia.com/mps.capable": "true"}, "/dev/nvidia5")
    machine.write("proc/23", {"comm": "nvidia-cuda-mps"})
    ok, message = board.reset()
    assert not ok and "PATCH" not in message
    shutil.rmtree(machine.root / "proc/23")

    def end_the_pod_once_it_is_paused():
        eventually(lambda: labels()[plugin] != "true", 60)
        shutil.rmtree(machine.root / "proc/20")

    kubernetes.kubectl("apply", "-f", chart.account(kubernetes, "agent", "agent.reset=true"))
    (controller := threading.Thread(target=end_the_pod_once_it_is_paused)).start()
    assert board.reset()[0]
    controller.join()
    assert labels()[plugin] == labels()[driver] == "true"

    kubernetes.patch(name, {"metadata": {"labels": {plugin: "paused-for-gpu-reset"}}})  # as a dead agent left it
    assert board.resetter().restart_clients() == "" and labels()[plugin] == "true"

    def refusal(node, patch):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/merge-patch+json"}
        return kubernetes.http.patch(f"/api/v1/nodes/{node}?dryRun=All", json=patch, headers=headers).text

    eventually(lambda: "only its own node" in refusal(kubernetes.nodes[1], {"metadata": {"labels": {plugin: "x"}}}))
    others = ({"labels": {"team": "x"}}, {"labels": {driver: None}}, {"annotations": {"faultledger/reason": "x"}})
    for patch in ({"spec": {"unschedulable": True}}, *({"metadata": each} for each in others)):
        assert "only the values of the labels" in refusal(name, patch)
