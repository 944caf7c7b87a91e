"""Tells the prolog whether its job has accelerators, which Slurm puts in none of its variables."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import psutil

from faultledger.schedulers.slurm.nodes import offers_accelerators

_PLACES = "/usr/bin:/usr/local/bin:/opt/slurm/bin"  # a prolog has no PATH
_ALLOCATION = re.compile(r"^ +Nodes=\S+ .*\bGRES=", re.MULTILINE)
# Whatever the count: select/linear shows `gpu:0` for a job that has every GPU of its nodes.
_ACCELERATOR = re.compile(r"(?:GRES|TRES|Tres\w+)=\S*\b(?:gpu|npu|mps|shard)\b")
_NODE = re.compile(r"^NodeName=", re.MULTILINE)


def is_cpu_only(job_id: str, nodes: str, timeout: float) -> bool:
    """False unless Slurm says so in time."""
    deadline = time.monotonic() + timeout
    try:
        scontrol, environment = find_scontrol()

        def show(what: str, name: str) -> str:
            argv = [scontrol, "--all", "--details", "show", what, name]
            left = deadline - time.monotonic()
            done = subprocess.run(argv, env=environment, capture_output=True, timeout=left, check=True)
            return done.stdout.decode(errors="replace")

        return has_no_accelerators(show("job", job_id), job_id) and all_offer_accelerators(show("nodes", nodes))
    except (OSError, subprocess.SubprocessError, psutil.Error):
        return False


def has_no_accelerators(listing: str, job_id: str) -> bool:
    """An array's last task has the array's id, by which scontrol means every task."""
    records = re.split(r"^(?=JobId=\d+ )", listing, flags=re.MULTILINE)
    is_placed = any(each.startswith(f"JobId={job_id} ") and _ALLOCATION.search(each) for each in records)
    return is_placed and not _ACCELERATOR.search(listing)


def all_offer_accelerators(listing: str) -> bool:
    """Where GPUs are no GRES, any job may use them."""
    nodes = _NODE.split(listing)[1:]
    return bool(nodes) and all(map(offers_accelerators, nodes))


def find_scontrol() -> tuple[str, dict[str, str]]:
    """The one that belongs to the slurmctld that runs this prolog, with the same slurm.conf."""
    controllers = [each for each in psutil.Process().parents() if each.name().startswith("slurmctld")]
    if not controllers:
        raise FileNotFoundError("slurmctld")
    argv, places, conf = controllers[-1].cmdline(), _PLACES, os.environ.get("SLURM_CONF")
    try:
        places = f"{Path(controllers[-1].exe()).parents[1] / 'bin'}:{places}"
        conf = conf or controllers[-1].environ().get("SLURM_CONF")
    except psutil.AccessDenied:
        pass  # it began as root
    conf = argv[argv.index("-f") + 1] if "-f" in argv[:-1] else conf
    scontrol = shutil.which("scontrol", path=places) or shutil.which("scontrol")
    if scontrol is None:
        raise FileNotFoundError("scontrol")
    return scontrol, {"SLURM_CONF": conf} if conf else {}
