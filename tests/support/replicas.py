"""A service with a synchronous Postgres standby, made as docs/failover.md says, and a Redis replica under Sentinel."""

import os
import re
import secrets
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import redis

from faultledger.embedded.accounts import hand_over, run_as, server_account
from faultledger.embedded.ports import LOOPBACK
from tests.support.parts import Breakable, Part, PostgresPart, RedisPart
from tests.support.ports import free_port
from tests.support.programs import ROOT, need_program
from tests.support.stack import Stack
from tests.support.waiting import eventually

MASTER = "ledger"
_RECIPE = dict(re.findall(r"^\*\*(\w+)\.\*\*.*?```sh\n(.*?)```", (ROOT / "docs/failover.md").read_text(), re.S | re.M))


class _ReplicatingRedis(RedisPart):
    def __init__(self, folder: Path, password: str) -> None:
        super().__init__(folder, free_port(), password)
        self._configuration += f"masterauth {password}\n"
        self._configuration += "repl-diskless-sync yes\nrepl-diskless-sync-delay 0\nrepl-diskless-load swapdb\n"

    def call(self, *command: object):
        with redis.Redis.from_url(self.url, decode_responses=True, socket_timeout=30) as client:
            return client.execute_command(*command)


class Sentinel(Part):
    """It decides alone. By default it waits to be told, so that a test chooses the moment."""

    def __init__(self, folder: Path, master: RedisPart, down_after: float) -> None:
        self.port, self.password = free_port(), secrets.token_hex(16)
        settings = folder / "sentinel.conf"
        settings.write_text(
            f"bind {LOOPBACK}\nport {self.port}\nrequirepass {self.password}\ndir {folder}\n"
            f"sentinel monitor {MASTER} {LOOPBACK} {master.port} 1\n"
            f"sentinel auth-pass {MASTER} {urlsplit(master.url).password}\n"
            f"sentinel down-after-milliseconds {MASTER} {down_after * 1000:.0f}\n"
            f"sentinel failover-timeout {MASTER} 10000\n"
        )
        argv = [need_program("redis-server"), settings, "--sentinel"]
        super().__init__("sentinel", argv, folder, ready=lambda: self.client().ping())

    def client(self) -> redis.Redis:
        return redis.Redis(LOOPBACK, self.port, password=self.password, decode_responses=True, socket_timeout=30)


class ReplicatedStack(Stack):
    """`postgres`, `redis` and their URLs are always those of the servers that take writes."""

    def __init__(self, folder: Path, down_after: float = 600) -> None:
        super().__init__(folder, apis=0, workers=0)
        self.standby = PostgresPart(self.folder / "second", free_port(), urlsplit(self.database_url).password)
        password = urlsplit(self.redis_url).password
        self.redis, self.replica = (_ReplicatingRedis(each, password) for each in (self.folder, self.folder / "second"))
        self.redis_url = self.redis.url
        self.sentinel = Sentinel(self.folder, self.redis, down_after)
        # Nothing listens on the first Sentinel's port.
        sentinels = f"{LOOPBACK}:{free_port()},{LOOPBACK}:{self.sentinel.port}"
        self._service_env |= {
            "FAULTLEDGER_DATABASE_URL": self.url_with_hosts(self.standby, self.postgres),
            "FAULTLEDGER_REDIS_URL": (
                f"redis+sentinel://:{password}@{sentinels}/{MASTER}/0?sentinel_password={self.sentinel.password}"
            ),
        }

    def url_with_hosts(self, *servers: PostgresPart) -> str:
        hosts = ",".join(f"{LOOPBACK}:{server.port}" for server in servers)
        return self.database_url.replace(f"{LOOPBACK}:{self.postgres.port}", hosts)

    def __enter__(self) -> Self:
        super().__enter__()
        try:
            self.standby.data.mkdir(mode=0o700, parents=True)
            self._follow_recipe("Copy")
            self.standby.start()
            self._follow_recipe("Synchronise")
            self.demote_redis()
            self.sentinel.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.standby.stop_signal = signal.SIGQUIT
        for part in (self.sentinel, self.replica, self.standby):
            part.stop()
        super().__exit__()
        shutil.rmtree(self.standby.data, ignore_errors=True)

    @property
    def parts(self) -> list[Breakable]:
        return [*super().parts, self.standby, self.replica, self.sentinel]

    def demote_postgres(self) -> None:
        """The first half of a planned switchover: both servers are then standbys."""
        self.postgres.stop()
        self._follow_recipe("Demote", self.postgres)
        self.postgres.start()

    def promote_postgres(self) -> None:
        self._follow_recipe("Promote")
        self.postgres, self.standby = self.standby, self.postgres
        self.database_url = self.postgres.url()

    def rejoin_postgres(self) -> None:
        with self.connect() as connection:
            # However long this takes under load, the primary keeps the WAL that its standby will ask for.
            connection.execute("SELECT pg_create_physical_replication_slot('rejoining', true, true)")
            if not (self.standby.data / "standby.signal").exists():
                self.standby.kill()
                (self.standby.data / "postmaster.pid").unlink(missing_ok=True)
                self._follow_recipe("Rejoin")
                self.standby.start()
            self._follow_recipe("Synchronise")

    def wait_for_replica(self) -> None:
        """Returns once Sentinel could promote it."""
        with self.sentinel.client() as client:

            def is_fit() -> bool:
                [replica] = client.sentinel_slaves(MASTER)
                return replica["flags"] == "slave" and replica.get("master-link-status") == "ok"

            eventually(lambda: client.sentinel_slaves(MASTER) and is_fit(), 120)
        # Sentinel's view can be ten seconds old, and a replica in mid-transfer waits a minute for a hanging master.
        eventually(lambda: self.replica.call("INFO", "replication")["master_link_status"] == "up", 120)

    def promote_redis(self) -> None:
        with self.sentinel.client() as client:
            client.sentinel_failover(MASTER)
        self.wait_for_new_master()

    def wait_for_new_master(self) -> None:
        with self.sentinel.client() as client:
            eventually(lambda: client.sentinel_masters()[MASTER]["port"] == self.replica.port, 120)
        self.redis, self.replica = self.replica, self.redis
        self.redis_url = self.redis.url

    def demote_redis(self) -> None:
        """Makes the other server a replica, and leaves its clients connected."""
        self.replica.thaw()
        self.replica.start()
        # Sentinel may be closing its connections just now.
        eventually(lambda: self.replica.call("REPLICAOF", LOOPBACK, self.redis.port))

    def _follow_recipe(self, step: str, on: PostgresPart | None = None) -> None:
        data = (on or self.standby).data
        account = server_account(data)
        hand_over(data, account)
        # The server's account may not enter a test's folders, but it can use one that is open.
        folder = os.open(data, os.O_RDONLY)
        env = {
            "PATH": f"{self.standby.programs}{os.pathsep}{os.defpath}",
            "PGDATA": f"/proc/self/fd/{folder}",
            "PRIMARY": self.postgres.url(),
            "STANDBY": self.standby.url(),
        }
        try:
            options = {**run_as(account), "env": env, "pass_fds": [folder], "timeout": 600}
            done = subprocess.run(["bash", "-euc", _RECIPE[step]], capture_output=True, text=True, **options)
        finally:
            os.close(folder)
        assert not done.returncode and "ERROR" not in done.stderr, f"{step}: {done.stderr}"
