"""The units and manifests in deploy/, as systemd and the Kubernetes API server read them."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml

from faultledger.cli.main import build_app
from tests.support import ROOT, need_program

pytestmark = pytest.mark.slow

UNITS = sorted((ROOT / "deploy/systemd").glob("*.service"))
MANIFESTS = sorted((ROOT / "deploy/kubernetes").glob("*.yaml"))


def complaints(folder, units):
    """systemd wants each program to exist, and exits with 0 after a warning."""
    for name, text in units.items():
        (folder / name).write_text(re.sub(r"/opt/faultledger[a-z-]*/bin", str(Path(sys.executable).parent), text))
    words = [need_program("systemd-analyze"), "verify", "--man=no", *(folder / name for name in units)]
    done = subprocess.run(words, capture_output=True, text=True, timeout=60)
    ours = [line for line in (done.stdout + done.stderr).splitlines() if "faultledger" in line]
    return ours or done.returncode


def test_systemd_finds_nothing_wrong_with_the_units(tmp_path):
    assert not complaints(tmp_path, {unit.name: unit.read_text() for unit in UNITS})
    assert complaints(tmp_path, {UNITS[0].name: UNITS[0].read_text().replace("Restart=", "Restrat=")})


def pod_templates():
    objects = (each for path in MANIFESTS for each in yaml.safe_load_all(path.read_text()))
    return [(each["metadata"], each["spec"]["template"]) for each in objects if "template" in each.get("spec", {})]


def test_the_api_server_admits_the_manifests_and_their_pods(kubernetes):
    kubernetes.kubectl("apply", "--validate=strict", "-f", str(ROOT / "deploy/kubernetes"))
    kubernetes.kubectl("label", "namespace", "faultledger", "--overwrite", "pod-security.kubernetes.io/warn=restricted")
    try:
        for namespace in ("faultledger", "faultledger-agent"):  # no controller runs to make these
            kubernetes.http.post(
                f"/api/v1/namespaces/{namespace}/serviceaccounts", json={"metadata": {"name": "default"}}
            )
        for owner, template in pod_templates():
            path = f"/api/v1/namespaces/{owner['namespace']}/pods"
            pod = {"metadata": {"name": owner["name"]}, "spec": template["spec"]}
            answer = kubernetes.http.post(path, json=pod, params={"dryRun": "All"})
            assert answer.status_code == 201 and "warning" not in answer.headers, (answer.text, answer.headers)
        made = json.loads(kubernetes.kubectl("get", "daemonsets,deployments,jobs", "--all-namespaces", "-o=json"))
        assert len(made["items"]) == len(pod_templates()) == 6
    finally:
        kubernetes.kubectl("delete", "daemonsets,deployments,jobs", "--all", "--all-namespaces")


def commands():
    started = (re.search(r"^ExecStart=(.*)", unit.read_text(), re.MULTILINE)[1] for unit in UNITS)
    yield from ([word for word in shlex.split(line) if not word.startswith("$")] for line in started)
    yield from (template["spec"]["containers"][0]["command"] for _, template in pod_templates())


@pytest.mark.parametrize("words", list(commands()), ids=lambda words: " ".join(words[1:3]))
def test_each_runs_a_command_with_flags_that_it_has_and_none_repairs(words):
    command, rest = typer.main.get_command(build_app(words[1])), words[1:]
    while hasattr(command, "commands"):
        command, rest = command.commands[rest[0]], rest[1:]
    flags = {word.partition("=")[0] for word in rest if word.startswith("--")}
    assert flags <= {flag for option in command.params for flag in option.opts}
    assert not any("reboot" in word or "reset" in word for word in words)
