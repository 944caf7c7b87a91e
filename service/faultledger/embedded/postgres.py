"""A Postgres server of our own: on loopback, with a password, and with its data in `folder/postgres`."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
from psycopg import sql

from faultledger.embedded.accounts import hand_over, run_as, server_account
from faultledger.embedded.leftovers import end_leftover
from faultledger.embedded.ports import LOOPBACK
from faultledger.embedded.process import Process
from faultledger.embedded.programs import Say, find_postgres
from faultledger.errors import UserError

USER = DATABASE = "faultledger"
_LONGEST_PATH = 512

# Written once, to postgresql.conf, where the owner may change them.
_TUNING = """
# faultledger: many small commits to an append-only log.
max_connections = 200
shared_buffers = 256MB
wal_buffers = 16MB
max_wal_size = 2GB
checkpoint_timeout = 10min
random_page_cost = 1.1
jit = off
timezone = 'UTC'
log_timezone = 'UTC'
"""
# Given at every start, because the service's promises rest on them.
_FIXED = {"listen_addresses": LOOPBACK, "unix_socket_directories": "", "fsync": "on", "synchronous_commit": "on"}
# Each commit of a storm takes megabytes, which glibc would hand back to the kernel and fault in again for the next.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20)}


class Postgres(Process):
    stop_signal = signal.SIGINT  # a fast shutdown; SIGTERM would wait for every client
    start_seconds = 900  # recovery after a crash replays up to max_wal_size

    def __init__(self, folder: Path, port: int, password: str, say: Say = print) -> None:
        self.data = folder.absolute() / "postgres"
        self.port = port
        self._password = password
        self._account = server_account(self.data)
        self.programs = find_postgres(self._major_version(), say)
        settings = [f"--{name}={value}" for name, value in {**_FIXED, "port": port}.items()]
        super().__init__("postgres", [str(self.programs / "postgres"), *settings], folder)

    def url(self, database: str = DATABASE) -> str:
        return f"postgresql://{USER}:{self._password}@{LOOPBACK}:{self.port}/{database}"

    def launch(self) -> None:
        if not self.data.exists():
            self._initialise()
        hand_over(self.data, self._account)
        end_leftover(self.pid_file)
        self._drop_stale_lock()
        with self._reachable(self.data) as (path, descriptor):
            options = run_as(self._account)
            options["env"] |= _KEEP_FREED_MEMORY
            self._spawn([self.argv[0], "-D", path, *self.argv[1:]], pass_fds=[descriptor], **options)

    def is_ready(self) -> bool:
        try:
            psycopg.connect(self.url("postgres"), connect_timeout=5).close()
        except psycopg.OperationalError as error:
            if "authentication failed" in str(error) or "pg_hba.conf" in str(error):
                raise UserError(f"the Postgres in {self.data} refuses the saved password: {error}") from None
            return False
        return True

    def ensure_database(self, name: str = DATABASE) -> None:
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            if not connection.execute("SELECT 1 FROM pg_database WHERE datname = %s", [name]).fetchone():
                connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))

    def _major_version(self) -> int | None:
        if not self.data.exists():
            return None
        try:
            return int((self.data / "PG_VERSION").read_text())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            raise UserError(f"{self.data} is not a Postgres data folder: it has no valid PG_VERSION") from None

    @contextmanager
    def _reachable(self, folder: Path) -> Iterator[tuple[str, int]]:
        """A path by which the server can reach `folder`, and a descriptor that it must inherit.

        Under root the server's account may not enter the folder's parents, such as /root. Naming the open folder needs
        no right to them, and leaves their modes alone.
        """
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            opened = f"/proc/self/fd/{descriptor}"
            needed = self._account or len(bytes(folder)) > _LONGEST_PATH
            yield (opened if needed and os.path.isdir(opened) else str(folder)), descriptor
        finally:
            os.close(descriptor)

    def _initialise(self) -> None:
        # Built aside and renamed, so that an interrupted first start leaves no half-made database.
        staging = self.data.with_name("postgres.new")
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(mode=0o700, parents=True)
        try:
            (staging / "data").mkdir(mode=0o700)
            (staging / "password").touch(mode=0o600)
            (staging / "password").write_text(self._password)
            hand_over(staging, self._account)
            with self._reachable(staging) as (path, descriptor):
                options = [f"--pgdata={path}/data", f"--pwfile={path}/password", f"--username={USER}"]
                # The C locale sorts alike on every system, so no upgrade of the C library can spoil an index.
                options += ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--data-checksums"]
                done = subprocess.run(
                    [self.programs / "initdb", *options],
                    capture_output=True,
                    text=True,
                    pass_fds=[descriptor],
                    **run_as(self._account),
                )
            if done.returncode:
                raise UserError(f"could not create a database in {self.data}: {done.stderr.strip()}")
            with (staging / "data" / "postgresql.conf").open("a") as conf:
                conf.write(_TUNING)
            (staging / "data").rename(self.data)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def _drop_stale_lock(self) -> None:
        """Postgres will not start if its old pid is a zombie, or was given to another process after a reboot."""
        lock = self.data / "postmaster.pid"
        with suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
            holder = psutil.Process(abs(int(lock.read_text().partition("\n")[0])))
            if holder.status() != psutil.STATUS_ZOMBIE and holder.name() in ("postgres", "postmaster"):
                try:
                    if self.data.samefile(holder.cwd()):
                        return
                except (psutil.AccessDenied, PermissionError):
                    return
        lock.unlink(missing_ok=True)
