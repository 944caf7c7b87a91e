"""Starts the parts of the service in order, and keeps them running."""

import http.client
import itertools
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path

from faultledger.embedded.folder import ConnectionFile, DataFolder, Secrets
from faultledger.embedded.ports import LOOPBACK, free_port, port_problem
from faultledger.embedded.postgres import Postgres
from faultledger.embedded.process import FAULTLEDGER, Process
from faultledger.embedded.programs import Say
from faultledger.embedded.redis import Redis
from faultledger.embedded.supervisor import Supervisor
from faultledger.errors import UserError
from faultledger.store.admin import tokens
from faultledger.store.admin.migrate import migrate
from faultledger.store.connection.database import connect_or_explain
from faultledger.store.heartbeat.workers import local_workers

_TOKEN_NAME = "local"


class _ApiProcess(Process):
    def __init__(self, folder: Path, env: Mapping[str, str], port: int, token: str) -> None:
        super().__init__("api", [*FAULTLEDGER, "serve", "--port", str(port)], folder, env)
        self._port = port
        self._token = token

    def is_ready(self) -> bool:
        """Only our own API knows our token, should another have won the port meanwhile."""
        try:
            with closing(http.client.HTTPConnection(LOOPBACK, self._port, timeout=5)) as api:
                api.request("GET", "/v1/whoami", headers={"Authorization": f"Bearer {self._token}"})
                return api.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False


class _WorkerProcess(Process):
    def __init__(self, folder: Path, env: Mapping[str, str], number: int) -> None:
        super().__init__(f"worker-{number}", [*FAULTLEDGER, "worker"], folder, env)
        self._database_url = env["FAULTLEDGER_DATABASE_URL"]

    def is_ready(self) -> bool:
        return self.child is not None and self.child.pid in local_workers(self._database_url)


def run_service(
    folder: DataFolder, *, port: int, workers: int, demo: bool, say: Say, on_ready: Callable[[ConnectionFile], None]
) -> None:
    """Returns after SIGINT or SIGTERM, once every part has stopped."""
    _ignore_other_servers(say)
    with folder.claimed(), Supervisor(say) as supervisor:
        if port and (problem := port_problem(port)):
            raise UserError(f"port {port} {problem}. Choose another with --port.")
        port = port or free_port()
        saved = folder.load_secrets()
        saved.postgres_port = free_port(saved.postgres_port, avoid={port})
        saved.redis_port = free_port(saved.redis_port, avoid={port, saved.postgres_port})
        folder.save_secrets(saved)

        with supervisor.interruptible():
            postgres = Postgres(folder.path, saved.postgres_port, saved.postgres_password, say)
            redis = Redis(folder.path, saved.redis_port, saved.redis_password, say)
        supervisor.start(postgres, redis)
        with supervisor.interruptible():
            postgres.ensure_database()
            for upgrade in migrate(postgres.url()):
                say(f"Cluster {upgrade.cluster} has taken this version's rules and defaults.")
            token = _admin_token(folder, saved, postgres.url())

        env = {**os.environ, "FAULTLEDGER_DATABASE_URL": postgres.url(), "FAULTLEDGER_REDIS_URL": redis.url}
        supervisor.start(
            _ApiProcess(folder.path, env, port, token),
            *(_WorkerProcess(folder.path, env, n + 1) for n in range(workers)),
        )
        connection = ConnectionFile(f"http://{LOOPBACK}:{port}", token, postgres.url(), redis.url)
        if demo:
            supervisor.start(_demo(folder.path, connection))

        folder.announce(connection)
        try:
            on_ready(connection)
            supervisor.watch()
        finally:
            folder.connection_file.unlink(missing_ok=True)


def _ignore_other_servers(say: Say) -> None:
    for name in list(os.environ):
        if name in ("FAULTLEDGER_DATABASE_URL", "FAULTLEDGER_REDIS_URL"):
            say(f"{name} is ignored: `up` runs its own servers. To use yours, run `serve` and `worker`.")
        elif name.startswith("PG"):  # libpq would apply PGSSLMODE and the like to our own server
            del os.environ[name]


def _admin_token(folder: DataFolder, saved: Secrets, database_url: str) -> str:
    """The token of the last start, unless it was revoked."""
    with connect_or_explain(database_url) as connection:
        if saved.token is None or not tokens.find_token(connection, saved.token):
            taken = {token.name for token in tokens.list_tokens(connection)}
            names = itertools.chain([_TOKEN_NAME], (f"{_TOKEN_NAME}-{n}" for n in itertools.count(2)))
            saved.token = tokens.create_token(connection, next(name for name in names if name not in taken), "admin")
            folder.save_secrets(saved)
    return saved.token


def _demo(folder: Path, connection: ConnectionFile) -> Process:
    from faultledger.embedded.demo.driver import create_demo_cluster

    create_demo_cluster(connection.api_url, connection.token)
    env = {**os.environ, "FAULTLEDGER_URL": connection.api_url, "FAULTLEDGER_TOKEN": connection.token}
    return Process("demo", [sys.executable, "-P", "-m", "faultledger.embedded.demo.driver"], folder, env)
