"""`faultledger up`, seen from outside."""

import json
import ssl
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import httpx
import psutil
import redis

from faultledger.embedded.process import FAULTLEDGER
from tests.support import Part, clean_environment, eventually
from tests.support.parts import is_running


class Up(Part):
    """`scratch` takes its output. `options` go to `subprocess.Popen`."""

    start_seconds = 400

    def __init__(
        self,
        scratch: Path,
        *args: object,
        data: Path | None = None,
        env: Mapping[str, str] | None = None,
        argv: Sequence[object] | None = None,
        **options: Any,
    ) -> None:
        self.data = data or scratch / "data"
        self._options = options
        argv = argv or [*FAULTLEDGER, "up", "--data-dir", self.data, "--port", 0, "--workers", 1]
        super().__init__("up", [*argv, *args], scratch, env)

    def launch(self) -> None:
        self._spawn(self.argv, **self._options)

    def is_ready(self) -> bool:
        return b"Ctrl-C stops" in self.log_file.read_bytes()[self._log_start :]

    @property
    def connection(self) -> dict[str, str]:
        return json.loads((self.data / "connection.json").read_text())

    def part(self, name: str) -> psutil.Process:
        return psutil.Process(int((self.data / "run" / f"{name}.pid").read_text().split()[0]))

    def request(self, method: str, path: str, **options: Any) -> Any:
        connection = self.connection
        headers = {"Authorization": f"Bearer {connection['token']}"}
        trust = ssl.create_default_context(cafile=connection["ca_file"]) if "ca_file" in connection else False
        response = httpx.request(
            method, connection["api_url"] + path, headers=headers, timeout=60, verify=trust, **options
        )
        assert response.is_success, response.text
        return response.json() if response.content else None

    def run(self, *args: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        """A command in another terminal. Not by `run_cli`, whose server may be in another network namespace."""
        env = clean_environment({"FAULTLEDGER_DATA_DIR": str(self.data)})
        done = subprocess.run([*FAULTLEDGER, *args], env=env, capture_output=True, text=True, timeout=300)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def streamed(self) -> list[tuple[str, str]]:
        with redis.Redis.from_url(self.connection["redis_url"]) as client:
            rows = client.xrange("faultledger:default:decisions")
        decisions = [json.loads(fields[b"data"]) for _, fields in rows]
        return [(decision["action"], decision["node"]) for decision in decisions]

    def assert_isolates(self, node: str) -> None:
        """A report goes all the way: REST, Postgres, a worker, Redis."""
        report = {"id": node, "node": node, "code": "xid-54"}
        eventually(lambda: self.request("POST", "/v1/clusters/default/reports", json=report))
        eventually(lambda: ("isolate", node) in self.streamed())


def assert_all_end(processes: list[psutil.Process]) -> None:
    assert processes
    eventually(lambda: not any(map(is_running, processes)))
