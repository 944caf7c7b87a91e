"""`doctor` says only what the service knows, and a backup that it asks for can be restored."""

import json
import re
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from faultledger.api.doctor.findings import Examination
from faultledger.api.doctor.steps import Deployment, NextSteps
from faultledger.client import Client
from faultledger.model.answers import ClusterStatus
from faultledger.store.admin.setup import StoredSetup
from tests.support import ROOT, eventually, need_program

NODES = ["gpu-1", "gpu-2", "gpu-3"]


def gaps(cluster):
    return {each["kind"]: each for each in cluster.get("/doctor")["findings"] if each["state"] != "ok"}


def client(cluster, role, **bounds):
    token = cluster.service.new_token(role, cluster.name, **bounds)
    return Client(cluster.service.api_url, token, cluster=cluster.name)


def test_each_gap_goes_when_its_part_is_there(service):
    cluster = service.cluster(policy={"shadow": True, "guard": {"max_nodes": 2}})
    assert list(gaps(cluster)) == ["network", "apply", "inventory", "agents", "page", "shadow", "reboot"]
    done = cluster.run("doctor", "--ignore", "network", check=False)
    assert done.returncode == 3 and f"\nNext: faultledger apply slurm --cluster {cluster.name}" in done.stdout

    cluster.post(*({"type": "node", "node": node, "devices": ["0"]} for node in [*NODES, "asleep"]))
    cluster.post({"type": "scheduler", "node": "asleep", "off": True}, {"type": "node", "node": "cpu-1"})
    agents = {node: client(cluster, "reporter", node=node) for node in [*NODES, "cpu-1"]}
    agents["gpu-1"].heartbeat("GPU-1", ["reboot", "load-test"])
    agents["cpu-1"].heartbeat("cpu-1", ["reboot"])
    eventually(
        lambda: "'gpu-[2-3]' sh" in gaps(cluster)["agents"]["next"] and "cpu" not in gaps(cluster)["agents"]["next"]
    )

    agents["gpu-2"].heartbeat("gpu-2", [])
    agents["gpu-3"].heartbeat("gpu-3")  # as an earlier release does
    found = eventually(lambda: "agents" not in (found := gaps(cluster)) and found)
    assert (
        found["reboot"]["next"]
        == f"faultledger agent-installer --repairs --cluster {cluster.name} | clush -b -w 'gpu-[2-3]' sh"
    )
    assert "2 nodes (gpu-[2-3])" in found["load-test"]["detail"]

    for node in NODES[1:]:
        agents[node].heartbeat(node, ["load-test", "of-a-later-release"])
    client(cluster, "scheduler").component_heartbeat("apply", ["reboot"])
    client(cluster, "reader").component_heartbeat("page")
    cluster.run("policy", "shadow", "off")
    assert cluster.get("/policy")["policy"] == {"shadow": False, "guard": {"max_nodes": 2}}
    eventually(lambda: not gaps(cluster))
    assert cluster.run("doctor").stdout.endswith("\nNothing is missing.\n")

    client(cluster, "scheduler").component_heartbeat("apply", [])
    shared = client(cluster, "scheduler")
    for node in NODES[:2]:
        shared.heartbeat(node)
    cluster.put_policy({"guard": None})
    eventually(lambda: list(gaps(cluster)) == ["shared-token", "guard", "reboot"])


def test_what_has_stopped_is_broken_and_cannot_be_ignored(cluster):
    cluster.post({"type": "node", "node": "a", "devices": ["0"]})
    client(cluster, "reporter", node="a").heartbeat("a", ["reboot"])
    client(cluster, "scheduler").component_heartbeat("apply")
    eventually(lambda: not {"agents", "apply"} & set(gaps(cluster)))
    cluster.sql("UPDATE ledger.components SET silent = true WHERE cluster = %(cluster)s")
    cluster.sql("UPDATE ledger.heartbeats SET heard_at = '2000-01-01', judged_at = now() WHERE cluster = %(cluster)s")
    done = cluster.run("doctor", "--json", "--ignore", "apply,agents", check=False)
    broken = [each["kind"] for each in json.loads(done.stdout)["findings"] if each["state"] == "broken"]
    assert (done.returncode, broken) == (1, ["apply", "agents"])
    assert "did you mean" in cluster.run("doctor", "--ignore", "agent", check=False).stderr


def test_the_steps_on_kubernetes_set_values_that_the_chart_has():
    steps = NextSteps(Deployment(is_in_pod=True), "default")
    chart = yaml.safe_load((ROOT / "deploy/helm/faultledger/values.yaml").read_text())
    commands = " ".join([steps.page(), steps.certificate(), steps.reboot(NODES), steps.load_test(NODES)])
    named = re.findall(r"(\w+)\.(\w+)=", commands)
    assert len(named) == 5 and all(key in chart[part] for part, key in named)
    assert steps.agents(NODES) == "kubectl label nodes gpu-1 gpu-2 gpu-3 faultledger/agent=true"


def examine(deployment, *, age=0, backup_age=None, is_behind_tls=False):
    counters = dict.fromkeys(("position", "folded", "decided", "published", "lag_seconds", "clock_skew_seconds"), 0)
    status = ClusterStatus(
        cluster="default", problems=[], problem=None, workers=1, imported=False, stalled=False, fleet=None, **counters
    )
    stored = StoredSetup([], {}, age * 3600, backup_age and backup_age * 3600, "/backups")
    return list(Examination(status, stored, None, deployment, is_behind_tls).findings())


@pytest.mark.parametrize(
    ("days", "is_behind_tls", "state"),
    [(None, False, "unsafe"), (None, True, "ok"), (13, False, "unsafe"), (15, False, "ok")],
)
def test_the_network_needs_a_certificate_that_lasts(days, is_behind_tls, state):
    expires = days and datetime.now(UTC) + timedelta(days=days)
    assert examine(Deployment(False, expires), is_behind_tls=is_behind_tls)[0].state == state


@pytest.mark.parametrize(
    ("age", "backup_age", "is_due"), [(1, None, False), (40, None, True), (900, 25, False), (900, 40, True)]
)
def test_a_backup_is_due_a_good_day_after_the_last(age, backup_age, is_due):
    assert (examine(Deployment(), age=age, backup_age=backup_age)[-1].state == "unsafe") == is_due


def test_in_a_pod_which_has_no_pg_dump_the_next_step_records_the_sites_own_backup():
    assert (
        "exec deploy/faultledger-api -- faultledger backup --done"
        in examine(Deployment(is_in_pod=True), age=40)[-1].next
    )


def test_a_backup_is_a_private_dump_and_is_recorded_only_if_it_was_made(service, cluster, tmp_path):
    def last():
        return cluster.get("/doctor")["findings"][-1]["detail"]

    service.run("backup", tmp_path)
    [dump] = tmp_path.iterdir()
    listed = subprocess.run([need_program("pg_restore"), "--list", dump], capture_output=True, text=True, check=True)
    assert "TABLE DATA ledger log" in listed.stdout and dump.stat().st_mode & 0o077 == 0
    assert last() == f"the last is 0 h old: {dump}"
    assert "No such file" in service.run("backup", f"{tmp_path}/not-mounted/", check=False).stderr
    (other := tmp_path / "archive.jsonl").write_text("{}")
    assert "no earlier backup" in service.run("backup", other, check=False).stderr and other.read_text() == "{}"
    assert last().endswith(str(dump))
    service.run("backup", dump)
    service.run("backup", "--done", "pgbackrest")
    assert last().endswith("pgbackrest")
