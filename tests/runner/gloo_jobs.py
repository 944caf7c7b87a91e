"""Real runners around `training.py`, a real gloo job."""

import json
import os
import re
import signal
import time
from pathlib import Path

from tests.runner.jobs import Job
from tests.support import Cluster, eventually
from tests.support.programs import torchrun_command

SCRIPT = Path(__file__).with_name("training.py")
ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "PET_LOCAL_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"}
PATIENCE = 240


class GlooJob(Job):
    def __init__(self, cluster: Cluster, folder: Path, nodes: str, *options: object, script=(), env=None) -> None:
        command = [torchrun_command().with_name("python"), SCRIPT, *script]
        super().__init__(cluster, folder, nodes, *options, command=command, env={**ON_LOOPBACK, **(env or {})})
        os.mkfifo(folder / "release")

    def order(self, whom: int | str, **order: object) -> None:
        """`whom` is a rank or a node."""
        (self.folder / "draft").write_text(json.dumps(order))
        (self.folder / "draft").rename(self.folder / f"order-{whom}")

    def wait_for(self, check, seconds: float = PATIENCE):
        def checked():
            found = check()
            assert found, re.sub(r"step \d+\n", "", self.logs())
            return found

        return eventually(checked, seconds)

    def steps(self) -> int:
        """Of all rounds."""
        return len(re.findall(r"^step \d+$", self.logs(), re.MULTILINE))

    def train(self, steps: int) -> "GlooJob":
        wanted = self.steps() + steps
        self.wait_for(lambda: self.steps() >= wanted)
        return self

    def hang(self, rank: int, kind: str) -> float:
        """When the hang began, by `time.time`."""
        mark = self.folder / "pid"
        mark.unlink(missing_ok=True)
        self.order(rank, hang=kind)
        self.wait_for(lambda: mark.exists() and mark.read_text())
        return mark.stat().st_mtime

    def release(self) -> None:
        if json.loads((self.folder / "hanging").read_text())["hang"] == "stopped":
            os.kill(int((self.folder / "pid").read_text()), signal.SIGCONT)
        else:
            (self.folder / "release").write_bytes(b"!")

    def sent(self, message: str) -> list[dict]:
        """The job's `fault` or `notice` entries, as the service logged them."""
        return [entry for entry in self.cluster.get("/entries")["items"] if entry.get("message") == message]

    def await_notice(self, symptom: str, after: int, seconds: float) -> dict | None:
        """The first after that many which has the symptom."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if found := [notice for notice in self.sent("notice")[after:] if notice.get("symptom") == symptom]:
                return found[0]
            time.sleep(0.25)
        return None

    def result(self, name: str) -> str:
        """Once it has ended well, the rest of the line that begins so."""
        self.wait_for(lambda: not any(runner.alive for runner in self.runners.values()))
        assert set(self.exit_codes()) == {0}, self.logs()
        return re.findall(rf"^{name} (.*)$", self.logs(), re.MULTILINE)[-1]
