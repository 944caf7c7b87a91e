"""The processes that `up` runs on top of Postgres and Redis, and how it knows that each is ready."""

import http.client
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from faultledger.embedded.accounts import NOBODY, hand_over
from faultledger.embedded.certificates import ServerIdentity
from faultledger.embedded.options import UpOptions
from faultledger.embedded.process import FAULTLEDGER, Process
from faultledger.errors import UserError
from faultledger.store.admin.clusters import DEFAULT_CLUSTER
from faultledger.store.connection.database import connect_or_explain
from faultledger.store.heartbeat.components import last_heartbeat
from faultledger.store.heartbeat.workers import local_workers

_AS_NOBODY: dict[str, Any] = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": "/"}
_NO_HOME = {"HOME": "/nonexistent", "TMPDIR": "/tmp"}


@cache
def can_run_as_nobody() -> bool:
    """Not where root keeps this Python or this package to itself."""
    try:
        return subprocess.run([*FAULTLEDGER, "--version"], capture_output=True, **_AS_NOBODY).returncode == 0
    except OSError:
        return False


class ApiProcess(Process):
    """Where it faces the network, it gives up root's rights."""

    def __init__(
        self, folder: Path, env: Mapping[str, str], options: UpOptions, identity: ServerIdentity | None, token: str
    ) -> None:
        self._is_nobody = options.is_public and os.geteuid() == 0 and can_run_as_nobody()
        argv = [*FAULTLEDGER, "serve", "--host", options.host, "--port", str(options.port)]
        super().__init__("api", argv, folder, {**env, **(_NO_HOME if self._is_nobody else {})})
        self._address, self._identity, self._token = (options.local_name, options.port), identity, token
        self._keys: Path | None = None

    @property
    def recipe(self) -> object:
        return super().recipe, self._address, self._identity

    def launch(self) -> None:
        argv = list(self.argv)
        if self._identity:
            # A copy: the API may not be able to read the original, which a renewal may also be writing.
            self._drop_keys()
            self._keys = Path(tempfile.mkdtemp(prefix="faultledger-tls-", dir="/tmp" if self._is_nobody else None))
            (pem := self._keys / "server.pem").write_bytes(self._identity.pem)
            hand_over(self._keys, (NOBODY, NOBODY) if self._is_nobody else None)
            argv += ["--tls-cert", str(pem), "--tls-key", str(pem)]
        self._spawn(argv, **(_AS_NOBODY if self._is_nobody else {}))

    def wait_until_stopped(self) -> None:
        super().wait_until_stopped()
        self._drop_keys()

    def _drop_keys(self) -> None:
        if self._keys:
            shutil.rmtree(self._keys, ignore_errors=True)

    def is_ready(self) -> bool:
        """Only our own API knows our token, should another have won the port meanwhile."""
        try:
            with closing(self._connection()) as api:
                api.request("GET", "/v1/whoami", headers={"Authorization": f"Bearer {self._token}"})
                return api.getresponse().status == 200
        except ssl.SSLCertVerificationError as error:
            raise UserError(
                f"clients of {self._address[0]} would refuse the certificate: {error.verify_message}. With --tls-cert, "
                "give a name that it has as --name, and a private authority's file in FAULTLEDGER_CA_FILE"
            ) from None
        except (OSError, http.client.HTTPException):
            return False

    def _connection(self) -> http.client.HTTPConnection:
        if not self._identity:
            return http.client.HTTPConnection(*self._address, timeout=5)
        try:
            context = ssl.create_default_context(cafile=self._identity.ca_file)
        except OSError as error:
            raise UserError(f"cannot use the CA file {self._identity.ca_file}: {error.strerror}") from None
        return http.client.HTTPSConnection(*self._address, timeout=5, context=context)


class WorkerProcess(Process):
    def __init__(self, folder: Path, env: Mapping[str, str], number: int) -> None:
        super().__init__(f"worker-{number}", [*FAULTLEDGER, "worker"], folder, env)
        self._database_url = env["FAULTLEDGER_DATABASE_URL"]

    def is_ready(self) -> bool:
        return self.child is not None and self.child.pid in local_workers(self._database_url)


class ComponentProcess(Process):
    """`apply` or `page`. With a `database_url` it is ready at its first heartbeat, which shows that it works."""

    start_seconds = 90

    def __init__(
        self, words: list[str], folder: Path, env: Mapping[str, str], cwd: str, database_url: str | None
    ) -> None:
        super().__init__(words[0], [*FAULTLEDGER, *words], folder, env)
        self._cwd, self._database_url = cwd, database_url
        self._earlier: object = None

    @property
    def recipe(self) -> object:
        return super().recipe, self._cwd

    def launch(self) -> None:
        self._earlier = self._last_heartbeat()
        self._spawn(self.argv, cwd=self._cwd if os.path.isdir(self._cwd) else "/")

    def is_ready(self) -> bool:
        if self._last_heartbeat() != self._earlier:
            self._database_url = None
        return self._database_url is None

    def _last_heartbeat(self) -> object:
        if self._database_url is None:
            return None
        with connect_or_explain(self._database_url) as connection:
            return last_heartbeat(connection, DEFAULT_CLUSTER, self.name)


def demo_process(folder: Path, env: Mapping[str, str]) -> Process:
    return Process("demo", [sys.executable, "-P", "-m", "faultledger.embedded.demo.driver"], folder, env)
