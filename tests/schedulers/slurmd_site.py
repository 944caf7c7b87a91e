"""A real slurmctld with a real slurmd for each node, all on loopback. It runs jobs, and a reboot restarts a slurmd."""

import getpass
import shlex
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

from faultledger.embedded.process import FAULTLEDGER
from tests.schedulers.slurm_site import SlurmSite
from tests.support import Cluster, Part, eventually, free_port, need_program

GPUS = 2
POWER_SAVING = {
    "SuspendProgram": "/bin/true",
    "ResumeProgram": "/bin/true",
    "SuspendTime": 86400,
    "SuspendTimeout": 1,
    "SlurmctldParameters": "power_save_interval=1,power_save_min_interval=1",
}


class SlurmdSite(SlurmSite):
    def __init__(self, folder: Path, nodes: list[str], cluster: Cluster | None, settings: Mapping[str, object]) -> None:
        slurmd = need_program("slurmd")
        self.folder = folder
        self._settings = {
            "RebootProgram": self._script("reboot", f'echo "$NODE_NAME" >> {folder}/reboots'),
            **(self._hooks(cluster) if cluster else {}),
            **settings,
        }
        super().__init__(folder, nodes)
        (folder / "reboots").touch()
        (folder / "topology.conf").write_text(f"SwitchName=leaf0 Nodes={','.join(nodes)}\n")  # for TopologyPlugin
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # v2 would ask systemd for a scope
        for number in range(GPUS):
            (folder / f"gpu{number}").touch()
        self._gpus = dict.fromkeys(nodes, GPUS)
        self._write_gres()
        # With -b, each start tells the controller of a boot. `timeout` is there for the same reason as slurmctld's.
        command = [need_program("timeout"), "2h", slurmd, "-D", "-b", "-N"]
        self.daemons = {
            node: Part(f"slurmd-{node}", [*command, node], folder, {**self.env, "NODE_NAME": node}) for node in nodes
        }

    def settings(self) -> dict[str, object]:
        return {
            "SlurmdUser": getpass.getuser(),
            "SlurmdSpoolDir": self.folder / "spool-%n",
            "SlurmdPidFile": self.folder / "slurmd-%n.pid",
            "SlurmdParameters": "config_overrides",
            "SlurmdTimeout": 0,
            "ResumeTimeout": 600,
            "GresTypes": "gpu",
            "MpiDefault": "none",
            "SchedulerParameters": "batch_sched_delay=0,sched_min_interval=0",
            **self._settings,
        }

    def describe(self, node: str) -> str:
        return f"NodeHostname={node} Port={free_port()} CPUs=2 Gres=gpu:{GPUS}"

    def partition(self) -> list[str]:
        return self.nodes

    def submit(self, script: str, *options: str) -> str:
        """Returns the job's id once it runs."""
        job = self.run(need_program("sbatch"), "--parsable", *options, f"--wrap={script}").strip()
        eventually(lambda: self.jobs().get(job) == "RUNNING")
        return job

    def jobs(self) -> dict[str, str]:
        return dict(map(str.split, self.run(need_program("squeue"), "--noheader", "--format=%i %T").splitlines()))

    def cancel(self, job: str) -> None:
        self.run(need_program("scancel"), job)

    def reboots(self, node: str) -> int:
        """How often RebootProgram has run. It does nothing else: the node is back when the test calls `boot`."""
        return (self.folder / "reboots").read_text().split().count(node)

    def boot(self, node: str, gpus: int = GPUS) -> None:
        self.boot_all([node], gpus)

    def boot_all(self, nodes: Sequence[str], gpus: int = GPUS) -> None:
        for node in nodes:
            self.daemons[node].kill()
            self._gpus[node] = gpus
        self._write_gres()
        # Slurm keeps whole seconds, and takes a boot for the old one unless it is later than its last contact.
        second = int(max(time.time(), *map(self._booted, nodes)))
        eventually(lambda: time.time() > second + 2)
        for node in nodes:
            self.daemons[node].start()
        eventually(lambda: all(self._booted(node) > second or not self.daemons[node].alive for node in nodes))
        for node in nodes:
            assert self.daemons[node].alive, self.daemons[node].log()
        # No real node is up in the second of its boot. A reboot ordered in that second would pass for done.
        booted = max(map(self._booted, nodes))
        eventually(lambda: time.time() > booted + 1)

    def _booted(self, node: str) -> float:
        text = self.scontrol("show", "node", node).split("BootTime=")[1].split()[0]
        return 0 if text == "None" else datetime.fromisoformat(text).timestamp()

    def _write_gres(self) -> None:
        lines = (f"NodeName={node} Name=gpu File={self.folder}/gpu[0-{n - 1}]\n" for node, n in self._gpus.items())
        (self.folder / "gres.conf").write_text("".join(lines))

    def _hooks(self, cluster: Cluster) -> dict[str, object]:
        token = cluster.service.new_token("scheduler", cluster.name)
        env = f"FAULTLEDGER_URL={cluster.service.api_url} FAULTLEDGER_TOKEN={token} FAULTLEDGER_CLUSTER={cluster.name}"
        return {
            f"{name.title()}Slurmctld": self._script(
                name, f"{env} {shlex.join(FAULTLEDGER)} job slurm-{name} --timeout 60"
            )
            for name in ("prolog", "epilog")
        }

    def _script(self, name: str, line: str) -> Path:
        path = self.folder / name
        path.write_text(f"#!/bin/sh\n{line}\n")
        path.chmod(0o755)
        return path


@contextmanager
def slurmd_site(nodes: list[str], cluster: Cluster | None = None, **settings: object) -> Iterator[SlurmdSite]:
    """With a cluster, the prolog and epilog register each job in it. `settings` are lines of slurm.conf."""
    # Not under pytest's folder, whose path can be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="slurm") as folder, ExitStack() as running:
        site = SlurmdSite(Path(folder), nodes, cluster, settings)
        for part in (*site.parts, *site.daemons.values()):
            running.enter_context(part)
            running.callback(part.kill)
        running.callback(_end_jobs, site)
        eventually(lambda: all(site.state(node) == {"IDLE"} for node in nodes))
        yield site


def _end_jobs(site: SlurmdSite) -> None:
    """A job's slurmstepd is no child of its slurmd, and would outlive it."""
    if jobs := site.jobs():
        for part in site.daemons.values():
            part.start()
        site.run(need_program("scancel"), *jobs)
        eventually(lambda: not site.jobs())
