"""Runs the code blocks of docs/recipes.md as they are written. Only `journalctl` is a stand-in."""

import json
import os
import re
import subprocess
import sys
import textwrap
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support import ROOT, Part, clean_environment, eventually, need_program

pytestmark = pytest.mark.slow

NODE = "gpu-0003"
_BLOCK = re.compile(r"^ *```\w+\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def block(words):
    [found] = [text for text in _BLOCK.findall((ROOT / "docs" / "recipes.md").read_text()) if words in text]
    return textwrap.dedent(found)


class Shell:
    def __init__(self, cluster, folder, running):
        self.folder, self._running = folder, running
        tools = [folder, Path(sys.executable).parent, ROOT / ".tools" / "bin", *os.get_exec_path()]
        path = os.pathsep.join(map(str, tools))
        self.env = {**cluster.service.env, "FAULTLEDGER_CLUSTER": cluster.name, "PATH": path}

    def run(self, script):
        done = subprocess.run(
            ["sh", "-ec", script], env=clean_environment(self.env), cwd=self.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self, name, script):
        part = Part(name, ["sh", "-ec", f'cd "$0"; {script}', self.folder], self.folder, self.env)
        part.start()
        self._running.callback(part.stop)
        self._running.callback(part.kill)
        return part


@pytest.fixture
def shell(cluster, tmp_path):
    with ExitStack() as running:
        yield Shell(cluster, tmp_path, running)


def test_nvidia_with_slurm(shell, slurm):
    journal, journalctl = shell.folder / "journal", shell.folder / "journalctl"
    journalctl.write_text('#!/bin/sh\ncase "$*" in *-f*) exec tail -n +1 -f journal;; *) exec cat journal;; esac\n')
    journalctl.chmod(0o755)
    shell.env |= slurm.env

    def kernel_says(message, boot, node=NODE):
        line = {"__REALTIME_TIMESTAMP": str(time.time_ns() // 1000), "_BOOT_ID": boot * 32, "_HOSTNAME": node}
        with journal.open("a") as file:
            print(json.dumps({**line, "_TRANSPORT": "kernel", "MESSAGE": message}), file=file)

    for node in ("ALL", NODE):
        kernel_says("NVRM: Xid (PCI:0000:9b:00): 79, pid=1, GPU has fallen off the bus.", "a", node)
    assert "isolate" in shell.run(block("faultledger replay"))

    shell.start("send", block("journalctl -k -f"))
    draining = shell.start("apply", block("apply slurm --inventory\n"))
    eventually(lambda: "inventory  added" in draining.log())
    eventually(lambda: "xid-79" in slurm.out().get(NODE, ""))
    draining.kill()
    shell.start("reboots", block("--reboot"))
    eventually(lambda: any(flag.startswith("REBOOT") for flag in slurm.state(NODE)))
    assert not any(flag.startswith("REBOOT") for flag in slurm.state("gpu-0001"))

    kernel_says("Linux version 6.1.0-28-amd64 (builder) (gcc-12) #1 SMP", "b")
    eventually(lambda: "DRAIN" not in slurm.state(NODE))


def test_prometheus_with_kubernetes(shell, cluster, kubernetes):
    (shell.folder / "rules.yml").write_text(block("DCGM_FI_DEV_XID_ERRORS"))
    (shell.folder / "alertmanager.yml").write_text(block("webhook_configs"))
    shell.run(f"{need_program('promtool')} check rules rules.yml")
    routed = shell.run(f"{need_program('amtool')} config routes test --config.file=alertmanager.yml team=faultledger")
    assert routed.split() == ["faultledger"]
    shell.env |= kubernetes.env

    shell.start("apply", block("apply kubernetes\n").splitlines()[-1])  # the fixture has made the account
    labels = {"alertname": "GpuXid", "node": NODE, "gpu": "3", "err_code": "79", "team": "faultledger"}
    alert = {"status": "firing", "labels": labels, "startsAt": "2026-03-14T09:30:00Z"}
    assert cluster.http.post("/ingest/alertmanager", json={"alerts": [alert]}).status_code == 202
    eventually(lambda: "xid-79" in kubernetes.out().get(NODE, ""))

    shell.run(block('"type": "repair"').replace("gpu-003", NODE))
    eventually(lambda: kubernetes.out() == {})


def test_mindcluster(shell, cluster, kubernetes, shared):
    (shell.folder / "mindcluster-config").symlink_to(shared / "data" / "mindcluster")
    server = {"server_id": "3f2a9c1e-7b1d-4c55-9a10-0d6c2f1b7e42", "host_ip": "192.0.2.5"}
    table = {"server_list": [server | {"device": [{"device_id": "2", "rank_id": "0"}]}]}
    status = {"status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.5"}]}}
    kubernetes.kubectl("patch", "node", NODE, "--subresource=status", "--type=merge", "--patch", json.dumps(status))
    (shell.folder / "hccl.json").write_text(json.dumps({"status": "completed", **table}))
    (shell.folder / "job.yaml").write_text("kind: PodGroup\nmetadata: {name: llm-7, labels: {fault-scheduling: grace}}")
    shell.env |= {"KUBECONFIG": str(kubernetes.admin_config), "KUBECACHEDIR": str(shell.folder / "cache")}

    shell.run(block("import-mindcluster"))
    shell.run(block("job register"))
    shell.start("send", block("--watch"))
    watching = shell.start("follow", block("follow --shadow"))
    eventually(lambda: "following cluster" in watching.log())
    fault = {"npu_name": "Ascend910-2", "fault_level": "RestartNPU", "fault_code": "40F84E00"}
    info = {"DeviceList": {"huawei.com/Ascend910-Fault": json.dumps([fault])}, "UpdateTime": int(time.time())}
    config_map = {
        "metadata": {"name": f"mindx-dl-deviceinfo-{NODE}", "labels": {"mx-consumer-cim": "true"}},
        "data": {"DeviceInfoCfg": json.dumps({"DeviceInfo": info})},
    }
    kubernetes.http.post("/api/v1/namespaces/kube-system/configmaps", json=config_map).raise_for_status()

    eventually(lambda: "isolate" in watching.log() and "llm-7" in watching.log())
    assert cluster.get(f"/nodes/{NODE}")["live_action"] == "release"
    shell.run("sed -i '/^shadow/s/true/false/' policy.yaml; faultledger policy apply policy.yaml")
    shell.run("faultledger apply kubernetes --once")
    assert "40F84E00" in kubernetes.out()[NODE]

    psu = {"DeviceType": "PSU", "DeviceId": 1, "FaultCode": ["2C000031"], "FaultLevel": "SeparateFault"}
    config_map["metadata"]["name"] = name = "mindx-dl-nodeinfo-gpu-0001"
    config_map["data"] = {"NodeInfo": json.dumps({"FaultDevList": [psu]}), "updateTime": "2020-01-01T00:00:00Z"}
    kubernetes.http.post("/api/v1/namespaces/default/configmaps", json=config_map).raise_for_status()
    eventually(lambda: cluster.get("/nodes/gpu-0001")["live_action"] == "isolate")
    kubernetes.http.delete(f"/api/v1/namespaces/default/configmaps/{name}").raise_for_status()
    eventually(lambda: cluster.get("/nodes/gpu-0001")["live_action"] == "release")
