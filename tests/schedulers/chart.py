"""Runs Helm on the chart in deploy/."""

import os
import subprocess
import tempfile

from tests.support import ROOT, clean_environment, need_program

CHART = ROOT / "deploy/helm/faultledger"


def helm(verb, *arguments, kubeconfig=os.devnull, check=True):
    """For the release `faultledger`, in the namespace of that name."""
    words = [need_program("helm"), verb, "faultledger", "--namespace=faultledger", f"--kubeconfig={kubeconfig}"]
    words += [*([] if verb == "uninstall" else [CHART]), *arguments]
    with tempfile.TemporaryDirectory() as home:
        env = {name: value for name, value in clean_environment().items() if not name.startswith(("HELM_", "XDG_"))}
        done = subprocess.run(words, env={**env, "HOME": home}, capture_output=True, text=True, timeout=180)
    assert bool(done.returncode) != check, done.stdout + done.stderr
    return done.stdout if check else done.stderr


def account(site, part, *values):
    """A file with the account and the rights that the chart gives `apply` or `agent`."""
    path = site.folder / f"{part}-account.yaml"
    settings = (f"--set={value}" for value in values)
    path.write_text(helm("template", f"--show-only=templates/{part}-account.yaml", *settings))
    return str(path)
