"""Starts the parts of the service in order, keeps them running, and changes them when it is asked to."""

import itertools
import os
import shutil
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psycopg
from msgspec.structs import replace

from faultledger.client import Client
from faultledger.embedded import changes as requests
from faultledger.embedded.certificates import ServerIdentity, own_identity, site_identity
from faultledger.embedded.folder import ConnectionFile, DataFolder, Secrets
from faultledger.embedded.options import Changes, UpOptions
from faultledger.embedded.parts import ApiProcess, ComponentProcess, WorkerProcess, api_account, demo_process
from faultledger.embedded.ports import LOOPBACK, free_port, port_problem
from faultledger.embedded.postgres import Postgres
from faultledger.embedded.process import Process
from faultledger.embedded.programs import Say
from faultledger.embedded.redis import Redis
from faultledger.embedded.restoring import restore
from faultledger.embedded.shadow_start import start_in_shadow
from faultledger.embedded.supervisor import Supervisor
from faultledger.errors import UserError
from faultledger.store.admin import tokens
from faultledger.store.admin.clusters import DEFAULT_CLUSTER
from faultledger.store.admin.migrate import migrate
from faultledger.store.admin.setup import is_empty
from faultledger.store.connection.database import connect_or_explain

_ROLES = {"apply": "scheduler", "page": "reader"}
_RENEWAL_SECONDS = 5
_FAILURES = (UserError, OSError, psycopg.Error)  # of a change or a renewal, which must not end the service

# What to tell the user of a service that is ready, given whether its cluster is in shadow mode.
Describe = Callable[[UpOptions, ConnectionFile, bool], str]


def run_service(
    folder: DataFolder, changes: Changes, *, demo: bool, say: Say, describe: Describe, on_ready: Say
) -> None:
    """Returns after SIGINT or SIGTERM, once every part has stopped."""
    with folder.claimed(), Supervisor(say) as supervisor:
        earlier = folder.load_options()
        options = _with_port(earlier, changes)
        if problem := port_problem(options.port, options.host):
            raise UserError(problem)
        saved, postgres, redis = _run_servers(folder, supervisor, options.port, say)
        with supervisor.interruptible():
            with connect_or_explain(postgres.url()) as connection:
                is_new = is_empty(connection)  # whatever flags the folder has kept from an earlier database
            for upgrade in migrate(postgres.url()):
                say(f"Cluster {upgrade.cluster} has taken this version's rules and defaults.")

        service = _RunningService(folder, supervisor, saved, earlier, postgres.url(), redis.url, demo, say, describe)
        try:
            on_ready(service.bring_to(options, is_new=is_new))
            _tell_systemd()
            supervisor.watch(service.look)
        finally:
            folder.connection_file.unlink(missing_ok=True)


def restore_service(folder: DataFolder, dump: Path, say: Say) -> None:
    """If it fails it leaves no new database, which could be served unfinished, or be in the old one's way back."""
    data, is_restored = folder.path / "postgres", False
    with folder.claimed():
        is_new = not os.path.lexists(data)
        try:
            with Supervisor(say) as supervisor:
                _, postgres, redis = _run_servers(folder, supervisor, folder.load_options().port, say)
                with supervisor.interruptible():
                    restore(dump, postgres, redis.url)
                    is_restored = True
        finally:
            if is_new and not is_restored:
                shutil.rmtree(data, ignore_errors=True)
    if not is_restored:
        raise UserError("the restore was interrupted: run it again")
    say(f"Restored {dump} into {folder.path}. Start the service, and run `faultledger verify`.")


def _run_servers(
    folder: DataFolder, supervisor: Supervisor, api_port: int, say: Say
) -> tuple[Secrets, Postgres, Redis]:
    _ignore_other_servers(say)
    saved = folder.load_secrets()
    saved.postgres_port = free_port(saved.postgres_port, avoid={api_port})
    saved.redis_port = free_port(saved.redis_port, avoid={api_port, saved.postgres_port})
    folder.save_secrets(saved)
    with supervisor.interruptible():
        postgres = Postgres(folder.path, saved.postgres_port, saved.postgres_password, say)
        redis = Redis(folder.path, saved.redis_port, saved.redis_password, say)
    supervisor.run("servers", postgres, redis)
    with supervisor.interruptible():
        postgres.ensure_database()
    return saved, postgres, redis


def _with_port(earlier: UpOptions, changes: Changes) -> UpOptions:
    options = earlier.changed(changes)
    if options.port:
        return options
    return replace(options, port=free_port() if earlier.is_trial else earlier.port)  # agents know the one it has


@dataclass
class _RunningService:
    """All that runs on top of Postgres and Redis."""

    _folder: DataFolder
    _supervisor: Supervisor
    _saved: Secrets
    _options: UpOptions  # the last that worked
    _database_url: str
    _redis_url: str
    _demo: bool
    _say: Say
    _describe: Describe
    _identity: ServerIdentity | None = None
    _refused: ServerIdentity | None = None  # a site's new one that did not work, and is not tried again
    _looked: float = 0
    _trouble: str = ""

    def bring_to(
        self,
        options: UpOptions,
        tried: UpOptions | None = None,
        identity: ServerIdentity | None = None,
        *,
        is_new: bool = False,
    ) -> str:
        """Restarts only the parts that differ, and saves the options once they have worked. `tried` have not."""
        earlier = self._options
        connection = self._run_api(options, identity)
        with Client(connection.api_url, connection.token, ca_file=connection.ca_file) as client:
            if options.serves_cluster and (is_new or not earlier.serves_cluster):
                start_in_shadow(client, self._database_url)
            self._run_clients(options, connection)
            for kind in sorted((tried or earlier).components - options.components):
                client.send({"type": "component", "kind": kind, "gone": True})
            fleet = None if options.is_trial else client.cluster_status().fleet
        self._folder.save_options(options)
        self._options = options
        self._folder.announce(connection)
        text = self._describe(options, connection, bool(fleet and fleet.shadow))
        if options.is_public and os.geteuid() == 0 and not api_account():
            text += "\nThe API runs as root, since other accounts cannot read this install. `make install` avoids that."
        return text

    def look(self) -> None:
        requests.answer(self._folder, self._change)
        if self._options.has_tls and time.monotonic() - self._looked > _RENEWAL_SECONDS:
            self._looked = time.monotonic()
            self._renew()

    def _change(self, changes: Changes) -> str:
        earlier = self._options
        options = earlier.changed(changes | {"port": changes.get("port") or earlier.port})
        if problem := port_problem(0 if options.port == earlier.port else options.port, options.host):
            raise UserError(problem)
        in_use = self._identity if earlier.certificate else None  # the site's files may be what fails
        try:
            text = self.bring_to(options)
        except _FAILURES as error:
            with suppress(*_FAILURES):  # a part that cannot start is tried again, as after a crash
                self.bring_to(earlier, tried=options, identity=in_use)
            raise UserError(str(error)) from None
        self._say(text)
        return text

    def _renew(self) -> None:
        """A pair that is half written or that clients would refuse leaves the old certificate in use."""
        in_use, trouble = self._identity, ""
        try:
            identity = self._current_identity(self._options)
            if identity not in (in_use, self._refused):
                try:
                    self._run_api(self._options, identity)
                    self._say("The API has a new certificate.")
                except _FAILURES:
                    self._refused = identity if self._options.certificate else None
                    self._run_api(self._options, in_use)
                    raise
        except _FAILURES as error:
            trouble = f"The certificate was not renewed: {error}"
        if trouble and trouble != self._trouble:
            self._say(trouble)
        self._trouble = trouble

    def _current_identity(self, options: UpOptions) -> ServerIdentity | None:
        if options.certificate:
            return site_identity(options.certificate)
        if not options.has_tls:
            return None
        names = {options.public_name, options.local_name, options.machine, options.machine.partition(".")[0]}
        return own_identity(self._folder.path / "tls", {*names, "localhost", LOOPBACK})

    def _run_api(self, options: UpOptions, identity: ServerIdentity | None = None) -> ConnectionFile:
        self._identity = identity = identity or self._current_identity(options)
        token = self._saved.token = self._valid_token(self._saved.token, "local", "admin", None)
        self._folder.save_secrets(self._saved)
        env = {**os.environ, "FAULTLEDGER_DATABASE_URL": self._database_url, "FAULTLEDGER_REDIS_URL": self._redis_url}
        self._supervisor.run(
            "service",
            ApiProcess(
                self._folder.path, env | {"FAULTLEDGER_UP_FOLDER": str(self._folder.path)}, options, identity, token
            ),
            *(WorkerProcess(self._folder.path, env, n + 1) for n in range(options.workers)),
        )
        return ConnectionFile(
            options.url(options.local_name),
            token,
            self._database_url,
            self._redis_url,
            ca_file=identity.ca_file if identity else None,
            public_url=options.url(options.public_name) if options.is_public else None,
        )

    def _run_clients(self, options: UpOptions, connection: ConnectionFile) -> None:
        env = {**os.environ, "FAULTLEDGER_URL": connection.api_url, "FAULTLEDGER_CLUSTER": DEFAULT_CLUSTER}
        env["FAULTLEDGER_CA_FILE"] = connection.ca_file or ""
        own_flags = {
            "apply": [],
            "page": ["--state", str(self._folder.path / "page.json"), "--console", options.url(options.public_name)],
        }
        parts: list[Process] = []
        for kind, role in _ROLES.items():
            if command := getattr(options, kind):
                token = self._valid_token(self._saved.tokens.get(kind), f"local-{kind}", role, DEFAULT_CLUSTER)
                self._saved.tokens[kind] = token
                self._folder.save_secrets(self._saved)
                # New flags must be seen to work. Saved ones must not keep the service down while a scheduler is.
                proof = None if command == getattr(self._options, kind) else self._database_url
                its_env = env | command.env | {"FAULTLEDGER_TOKEN": token}
                direct = its_env.get("no_proxy") or its_env.get("NO_PROXY")  # a site's proxy may not reach this machine
                its_env["no_proxy"] = ",".join(filter(None, [direct, options.local_name]))
                words = [kind, *own_flags[kind], *command.words]
                parts.append(ComponentProcess(words, self._folder.path, its_env, command.cwd, proof))
        if self._demo:
            from faultledger.embedded.demo.driver import create_demo_cluster

            create_demo_cluster(connection.api_url, connection.token, connection.ca_file)
            parts.append(demo_process(self._folder.path, env | {"FAULTLEDGER_TOKEN": connection.token}))
        self._supervisor.run("clients", *parts)

    def _valid_token(self, saved: str | None, name: str, role: str, cluster: str | None) -> str:
        """The token of the last start, unless it was revoked."""
        with connect_or_explain(self._database_url) as connection:
            if saved and tokens.find_token(connection, saved):
                return saved
            taken = {token.name for token in tokens.list_tokens(connection)}
            names = itertools.chain([name], (f"{name}-{n}" for n in itertools.count(2)))
            return tokens.create_token(connection, next(each for each in names if each not in taken), role, cluster)


def _ignore_other_servers(say: Say) -> None:
    for name in list(os.environ):
        if name in ("FAULTLEDGER_DATABASE_URL", "FAULTLEDGER_REDIS_URL"):
            say(f"{name} is ignored: `up` runs its own servers. To use yours, run `serve` and `worker`.")
        elif name.startswith("PG"):  # libpq would apply PGSSLMODE and the like to our own server
            del os.environ[name]


def _tell_systemd() -> None:
    """So that `systemctl start` returns once the service answers."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(b"READY=1", "\0" + address[1:] if address[0] == "@" else address)
