"""The processes that `up` runs on top of Postgres and Redis, and how it knows that each is ready."""

import http.client
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from faultledger.embedded.accounts import hand_over, run_as, server_account
from faultledger.embedded.certificates import ServerIdentity
from faultledger.embedded.options import UpOptions
from faultledger.embedded.process import FAULTLEDGER, Process
from faultledger.errors import UserError
from faultledger.store.admin.clusters import DEFAULT_CLUSTER
from faultledger.store.connection.database import connect_or_explain
from faultledger.store.heartbeat.components import last_heartbeat
from faultledger.store.heartbeat.workers import local_workers


@cache
def api_account() -> tuple[int, int] | None:
    """Under root, that of the servers, whose passwords the API has anyway. None if it cannot read this install."""
    if account := server_account():
        with suppress(OSError):
            if subprocess.run([*FAULTLEDGER, "--version"], capture_output=True, **run_as(account)).returncode == 0:
                return account
    return None


class ApiProcess(Process):
    """Where it faces the network, it gives up root's rights."""

    def __init__(
        self, folder: Path, env: Mapping[str, str], options: UpOptions, identity: ServerIdentity | None, token: str
    ) -> None:
        self._account = api_account() if options.is_public else None
        argv = [*FAULTLEDGER, "serve", "--host", options.host, "--port", str(options.port)]
        super().__init__(
            "api", argv, folder, {**env, "HOME": "/nonexistent", "TMPDIR": "/tmp"} if self._account else env
        )
        self._address, self._identity, self._token = (options.local_name, options.port), identity, token
        self._keys_parent = Path("/run") if self._account else folder  # nothing clears old files out of either
        self._keys: Path | None = None

    @property
    def recipe(self) -> object:
        return super().recipe, self._address, self._identity

    def launch(self) -> None:
        argv = list(self.argv)
        if self._identity:
            # A copy: the API may not be able to read the original, which a renewal may also be writing.
            self._drop_keys()
            self._keys = Path(tempfile.mkdtemp(prefix="faultledger-tls-", dir=self._keys_parent))
            (pem := self._keys / "server.pem").write_bytes(self._identity.pem)
            hand_over(self._keys, self._account)
            argv += ["--tls-cert", str(pem), "--tls-key", str(pem)]
        options = run_as(self._account) if self._account else {}
        options["env"] = self.env
        self._spawn(argv, **options)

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
