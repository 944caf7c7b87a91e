"""A job of real runners on this machine, each a plain process with a token for that job alone."""

import json
import secrets
import sys
from pathlib import Path
from typing import Self

import psutil

from faultledger.embedded.process import FAULTLEDGER
from tests.support import Cluster, Part, eventually

RANKS = Path(__file__).with_name("ranks.py")


def job_token(cluster: Cluster, job: str) -> str:
    wanted = {"name": f"job-{secrets.token_hex(6)}", "role": "reporter", "cluster": cluster.name, "job": job}
    response = cluster.service.http.post("/v1/tokens", json=wanted)
    assert response.is_success, response.text
    return str(response.json()["token"])


def is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Job:
    def __init__(
        self, cluster: Cluster, folder: Path, nodes: str, *options: object, command=None, env=None, program=FAULTLEDGER
    ) -> None:
        self.cluster, self.folder, self.name = cluster, folder, f"job-{secrets.token_hex(4)}"
        self.env = {
            "FAULTLEDGER_URL": cluster.service.api_url,
            "FAULTLEDGER_TOKEN": job_token(cluster, self.name),
            "FAULTLEDGER_CLUSTER": cluster.name,
            **(env or {}),
        }
        (folder / "starts").touch()
        run = ["env", "-C", folder, *program, "run", "--job", self.name, "--nodes", nodes, *options]
        self.runners = {
            node: Part(
                f"runner-{node}",
                [*run, "--node", node, "--", *(command or [sys.executable, "-S", RANKS, folder, node])],
                folder,
                {**self.env, "NODE": node},
            )
            for node in nodes.split(",")
        }

    def start(self) -> Self:
        for runner in self.runners.values():
            runner.launch()
        return self

    def kill(self) -> None:
        for runner in self.runners.values():
            runner.kill()

    def tell(self, whom: str, **order: object) -> None:
        """`whom` is a node or `all`, for one round if `-N` follows."""
        (self.folder / "order").write_text(json.dumps(order))
        (self.folder / "order").rename(self.folder / f"do-{whom}")

    def starts(self) -> list[dict]:
        return [json.loads(line) for line in (self.folder / "starts").read_text().splitlines()]

    def round(self, number: int) -> list[dict]:
        """Its starts in rank order, once all have come."""

        def started() -> list[dict]:
            found = [start for start in self.starts() if start["round"] == number]
            assert found and len(found) == int(found[0]["PET_NNODES"]), self.logs()
            return sorted(found, key=lambda start: int(start["PET_NODE_RANK"]))

        return eventually(started)

    def nodes(self, number: int) -> list[str]:
        return [start["node"] for start in self.round(number)]

    def placement(self) -> dict:
        return self.cluster.get(f"/jobs/{self.name}/placement")

    def registered(self) -> "Job":
        eventually(lambda: self.placement()["rendezvous"])
        return self

    def orders(self) -> list[dict]:
        return [each for each in self.cluster.decisions() if each["action"] in ("reschedule", "job_failed")]

    def exit_codes(self, *nodes: str) -> list[int]:
        runners = [self.runners[node] for node in nodes or self.runners]

        def ended() -> bool:
            assert not any(runner.alive for runner in runners), self.logs()
            return True

        eventually(ended)
        return [runner.child.returncode for runner in runners]

    def finish(self, *nodes: str) -> None:
        """Lets the program succeed, and checks that all ends well."""
        self.tell("all", exit=0)
        assert set(self.exit_codes(*nodes)) == {0}, self.logs()
        assert not self.processes()
        assert "Traceback" not in self.logs()

    def processes(self, node: str | None = None) -> list[int]:
        pids = (pid for start in self.starts() if node in (None, start["node"]) for pid in start["pids"])
        return [pid for pid in pids if is_alive(pid)]

    def logs(self) -> str:
        started = (runner for runner in self.runners.values() if runner.child)
        return "".join(line for runner in started for line in runner.log().splitlines(True) if line != "step\n")
