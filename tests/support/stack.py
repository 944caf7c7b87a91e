"""A whole service whose parts can be started, killed and frozen one by one. Nothing restarts by itself."""

import atexit
import itertools
import secrets
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import httpx
import psycopg
import redis
from psycopg.rows import dict_row

from faultledger.embedded.ports import LOOPBACK
from faultledger.embedded.process import FAULTLEDGER
from tests.support.cluster import Cluster
from tests.support.parts import Breakable, Part, PostgresPart, RedisPart
from tests.support.ports import free_port
from tests.support.programs import run_cli
from tests.support.waiting import eventually

_POSTGRES_PASSWORD = secrets.token_hex(16)


@cache
def _fresh_postgres_data() -> Path:
    """What the product's `initdb` makes, with an empty database. A copy costs a fraction of making it again."""
    folder = Path(tempfile.mkdtemp(prefix="faultledger-initdb-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with PostgresPart(folder, free_port(), _POSTGRES_PASSWORD) as server:
        server.ensure_database()
    return server.data


def new_postgres(folder: Path) -> PostgresPart:
    shutil.copytree(_fresh_postgres_data(), folder / "postgres")
    return PostgresPart(folder, free_port(), _POSTGRES_PASSWORD)


def new_redis(folder: Path) -> RedisPart:
    return RedisPart(folder, free_port(), secrets.token_hex(16))


def migrate(database_url: str) -> None:
    run_cli("migrate", env={"FAULTLEDGER_DATABASE_URL": database_url})


class Stack:
    """`env` is given to every API process and worker."""

    program: Sequence[str] = FAULTLEDGER

    def __init__(self, folder: Path, apis: int = 1, workers: int = 1, env: Mapping[str, str] | None = None) -> None:
        self.folder = Path(folder)
        self.postgres = new_postgres(self.folder)
        self.redis = new_redis(self.folder)
        self.database_url = self.postgres.url()
        self.redis_url = self.redis.url
        self._service_env = {
            "FAULTLEDGER_DATABASE_URL": self.database_url,
            "FAULTLEDGER_REDIS_URL": self.redis_url,
            **(env or {}),
        }
        self._numbers = itertools.count(1)
        self._clients: list[httpx.Client] = []
        self._commands: list[Part] = []
        self.apis = [self._new_api() for _ in range(apis)]
        self.workers = [self._new_part("worker") for _ in range(workers)]

    def __enter__(self) -> Self:
        try:
            self.redis.start()
            self.postgres.start()
            self.migrate()
            for part in (*self.apis, *self.workers):
                part.launch()
            for part in self.apis:
                part.wait_until_ready()
            self.wait_for_workers()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for client in self._clients:
            client.close()
        for part in (*self._commands, *self.apis, *self.workers):
            part.kill()
        self.redis.stop()
        self.postgres.stop_signal = signal.SIGQUIT  # no last checkpoint, for data that is about to be deleted
        self.postgres.stop()
        shutil.rmtree(self.postgres.data, ignore_errors=True)

    def migrate(self) -> None:
        migrate(self.database_url)

    @property
    def parts(self) -> list[Breakable]:
        return [self.postgres, self.redis, *self.apis, *self.workers]

    @property
    def api_url(self) -> str:
        return self.apis[0].url

    @cached_property
    def token(self) -> str:
        return self.new_token("admin", name="admin")

    @cached_property
    def http(self) -> httpx.Client:
        return self.client()

    @property
    def env(self) -> dict[str, str]:
        client = {"FAULTLEDGER_URL": self.api_url, "FAULTLEDGER_TOKEN": self.token} if self.apis else {}
        return {**self._service_env, **client}

    def add_api(self, *args: object, env: Mapping[str, str] | None = None) -> Part:
        self.apis.append(self._new_api(*args, env=env))
        self.apis[-1].start()
        return self.apis[-1]

    def add_worker(self, *args: object, env: Mapping[str, str] | None = None, command: Sequence[object] = ()) -> Part:
        self.workers.append(self._new_part("worker", *args, env=env, command=command))
        self.workers[-1].start()
        return self.workers[-1]

    def wait_for_workers(self) -> None:
        """Returns once the database has heard from every worker that is running."""
        from faultledger.store.heartbeat.workers import local_workers

        eventually(lambda: {each.pid for each in self.workers if each.alive} <= local_workers(self.database_url), 120)

    def spawn(self, *args: object, env: Mapping[str, str] | None = None) -> Part:
        """Starts a command that keeps running, such as `follow`."""
        self._commands.append(self._new_part(*args, env={**self.env, "PYTHONUNBUFFERED": "1", **(env or {})}))
        self._commands[-1].start()
        return self._commands[-1]

    def run(
        self, *args: object, env: Mapping[str, str] | None = None, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        return run_cli(*args, env={**self.env, **(env or {})}, **options)

    def new_token(self, role: str, cluster: str | None = None, name: str | None = None, **bounds: Any) -> str:
        from faultledger.store.admin.tokens import create_token
        from faultledger.store.connection.database import connect

        with connect(self.database_url) as connection:
            return create_token(connection, name or f"{role}-{next(self._numbers)}", role, cluster, **bounds)

    def client(self, token: str | None = None, api: int = 0) -> httpx.Client:
        headers = {"Authorization": f"Bearer {token or self.token}"}
        self._clients.append(httpx.Client(base_url=self.apis[api].url, headers=headers, timeout=90, **_PLAIN))
        return self._clients[-1]

    def cluster(self, name: str | None = None, policy: Mapping[str, Any] | str | None = None) -> Cluster:
        cluster = Cluster(self, name or f"test-{next(self._numbers)}")
        response = self.http.put(cluster.path)
        assert response.is_success, response.text
        if policy is not None:
            cluster.put_policy(policy)
        return cluster

    def connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(self.database_url, autocommit=True, connect_timeout=10)

    def sql(self, query: str, params: Any = None) -> list[dict[str, Any]]:
        with self.connect() as connection:
            cursor = connection.cursor(row_factory=dict_row).execute(query, params)
            return cursor.fetchall() if cursor.description else []

    def redis_client(self) -> redis.Redis:
        return redis.Redis.from_url(self.redis_url, decode_responses=True, socket_timeout=30)

    def _new_part(
        self,
        *args: object,
        env: Mapping[str, str] | None = None,
        command: Sequence[object] = (),
        **options: Any,
    ) -> Part:
        name = f"{args[0]}-{next(self._numbers)}"
        # A killed part leaves its temporary files behind.
        env = {"TMPDIR": str(self.folder), **self._service_env, **(env or {})}
        return Part(name, [*(command or self.program), *args], self.folder, env, **options)

    def _new_api(self, *args: object, env: Mapping[str, str] | None = None) -> Part:
        port = free_port()
        url = f"{'https' if '--tls-cert' in args else 'http'}://{LOOPBACK}:{port}"
        # /healthz, not /readyz: an API must also start while Postgres is down.
        part = self._new_part(
            "serve", "--port", port, *args, env=env, ready=lambda: httpx.get(f"{url}/healthz", **_PLAIN).is_success
        )
        part.url = url
        return part


# No proxy, and no loading of certificates, for a server that this process started on loopback.
_PLAIN: dict[str, Any] = {"trust_env": False, "verify": False}
