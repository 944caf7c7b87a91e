"""The Slurm job that a runner is part of."""

import os
import re
import subprocess
import tempfile
from typing import Self

from faultledger.errors import UserError
from faultledger.formats.fields.hostlist import expand
from faultledger.model.names import name_key
from faultledger.node.runner.site import JobSite

_PATIENCE = 30


class SlurmJob(JobSite):
    exit_seconds = 1.0  # or Slurm would kill the runner, and fail the step

    def __init__(self, job_id: str) -> None:
        self.id = job_id
        env = os.environ
        restarts = env.get("SLURM_RESTART_COUNT", "")
        self.attempt = int(restarts) if restarts.isdecimal() else 0
        self.node = env.get("SLURMD_NODENAME")
        self.nodes = env.get("SLURM_STEP_NODELIST") or env.get("SLURM_JOB_NODELIST")
        # An array's last task has the array's id, by which scontrol means every task.
        array, task = env.get("SLURM_ARRAY_JOB_ID"), env.get("SLURM_ARRAY_TASK_ID")
        self.alone = f"{array}_{task}" if array and task else job_id
        self._addresses: dict[str, str] = {}

    @classmethod
    def from_environment(cls) -> Self | None:
        job_id = os.environ.get("SLURM_JOB_ID")
        return cls(job_id) if job_id else None

    def address_of(self, node: str) -> str:
        """Slurm's name for a node need not be a host's."""
        if node not in self._addresses:
            try:
                self._addresses[node] = _field(_scontrol("show", "node", node, timeout=3), "NodeAddr") or node
            except UserError:
                return node
        return self._addresses[node]

    def why_it_keeps(self, node: str) -> str | None:
        job = _scontrol("show", "job", self.alone)
        if _field(job, "BatchFlag") != "0" and name_key(_field(job, "BatchHost")) == name_key(node):
            return "it runs the batch script, so Slurm keeps it until the job ends or is requeued"
        return None

    def give_back(self, node: str) -> None:
        held = expand(_field(_scontrol("show", "job", self.alone), "NodeList"))
        kept = [name for name in held if name_key(name) != name_key(node)]
        if kept != held:
            _scontrol("update", f"JobId={self.alone}", f"NodeList={','.join(kept)}")

    def requeue(self) -> None:
        _scontrol("requeue", self.alone)


def _field(text: str, name: str) -> str:
    """The job's name is its user's text, and is on the first line."""
    found = re.search(rf"\s{name}=(\S+)", text.partition("\n")[2])
    return found[1] if found else ""


def _scontrol(*words: str, timeout: float = _PATIENCE) -> str:
    try:
        with tempfile.TemporaryDirectory() as scratch:  # for the scripts that it writes when a job shrinks
            done = subprocess.run(
                ["scontrol", *words], cwd=scratch, capture_output=True, text=True, errors="replace", timeout=timeout
            )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UserError(f"cannot run scontrol: {error}") from None
    if done.returncode:
        raise UserError(f"scontrol {words[0]}: {(done.stderr or done.stdout).strip()}")
    return done.stdout
