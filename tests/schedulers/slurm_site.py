"""A real slurmctld on loopback, with nodes but no slurmd behind them."""

import getpass
import secrets
import subprocess
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from tests.support import Part, clean_environment, free_port, need_program

_CONF = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
MessageTimeout=3
{settings}
{nodes}
PartitionName=train Nodes={partition} Default=YES
"""


class SlurmSite:
    command = "slurm"
    name = "Slurm"

    def __init__(self, folder: Path, nodes: list[str]) -> None:
        munged, slurmctld, self._scontrol = map(need_program, ("munged", "slurmctld", "scontrol"))
        self.folder, self.nodes = folder, nodes
        self.env = {"SLURM_CONF": str(folder / "slurm.conf")}
        (folder / "state").mkdir()
        (folder / "munge.key").write_bytes(secrets.token_bytes(64))
        (folder / "munge.key").chmod(0o600)
        (folder / "slurm.conf").write_text(
            _CONF.format(
                folder=folder,
                port=free_port(),
                node_port=free_port(),
                user=getpass.getuser(),
                settings="\n".join(f"{key}={value}" for key, value in self.settings().items()),
                nodes="\n".join(f"NodeName={node} NodeAddr=127.0.0.1 {self.describe(node)}" for node in nodes),
                partition=",".join(self.partition()),
            )
        )
        paths = {"socket": "sock", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={folder}/munge.{ending}" for option, ending in paths.items()]
        self.munged = Part("munged", [munged, "-F", "--force", *options], folder, ready=(folder / "munge.sock").exists)
        # slurmctld closes the pid file by which the watchdog knows it. Its parent keeps that open.
        daemon = [need_program("timeout"), "2h", slurmctld, "-D"]
        self.server = Part("slurmctld", daemon, folder, self.env, ready=lambda: self.scontrol("ping"))
        self.parts = [self.munged, self.server]

    def settings(self) -> dict[str, object]:
        return {"RebootProgram": "/bin/true", "SlurmdTimeout": 0}

    def describe(self, node: str) -> str:
        return "State=IDLE"

    def partition(self) -> list[str]:
        return self.nodes[:3]  # the others are in none, so sinfo would not list them

    def run(self, program: str, *arguments: str) -> str:
        done = subprocess.run(
            [program, *arguments],
            env=clean_environment(self.env),
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def scontrol(self, *arguments: str) -> str:
        return self.run(self._scontrol, *arguments)

    def state(self, node: str) -> set[str]:
        return set(self.scontrol("show", "node", node).split("State=")[1].split()[0].split("+"))

    def out(self) -> dict[str, str]:
        """The reason of each node that takes no work."""
        found = {}
        for line in self.scontrol("--oneliner", "show", "nodes").splitlines():
            if {"DRAIN", "DOWN"} & set(line.split("State=")[1].split()[0].split("+")):
                reason = line.partition(" Reason=")[2].rpartition(f" [{getpass.getuser()}@")[0]
                found[line.split()[0].removeprefix("NodeName=")] = reason
        return found

    def person_takes_out(self, node: str) -> None:
        self.scontrol("update", f"NodeName={node}", "State=DRAIN", "Reason=new fans")

    def person_takes_over(self, node: str) -> None:
        self.person_takes_out(node)

    def person_puts_back(self, node: str) -> None:
        self.scontrol("update", f"NodeName={node}", "State=RESUME")

    def is_the_persons(self, node: str) -> bool:
        return self.out().get(node) == "new fans"

    def set_ready(self, node: str, ready: bool) -> None:
        self.scontrol(
            "update", f"NodeName={node}", *(["State=IDLE"] if ready else ["State=DOWN", "Reason=Not responding"])
        )

    def start_work(self, node: str) -> None:
        self.run(need_program("salloc"), "--no-shell", f"--nodelist={node}")

    def also(self, names: list[str]) -> AbstractContextManager[None]:
        assert set(names) <= set(self.nodes), "Slurm's nodes are fixed by slurm.conf"
        return nullcontext()

    def stop_server(self) -> None:
        self.server.stop()  # not killed, since it saves its nodes' state only now and then
