"""`up` runs the whole service on this machine; `serve`, `worker` and `migrate` run one part each."""

import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from faultledger.data_folder import default_data_dir
from faultledger.errors import UserError

if TYPE_CHECKING:
    from faultledger.embedded.folder import ConnectionFile, DataFolder

DEFAULT_PORT = 8470
_EXAMPLE = '{"node": "gpu-017", "device": "3", "code": "xid-79"}'


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on; 0.0.0.0 for all.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = DEFAULT_PORT,
    processes: Annotated[int, typer.Option(min=1, max=256, help="How many processes share the port.")] = 1,
    tls_cert: Annotated[Path | None, typer.Option(help="Serve HTTPS with this PEM certificate chain.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="The certificate's PEM key.")] = None,
) -> None:
    """Run the REST API. Needs FAULTLEDGER_DATABASE_URL and FAULTLEDGER_REDIS_URL."""
    from faultledger.api import server
    from faultledger.settings import load_settings

    server.serve(load_settings(), host=host, port=port, processes=processes, tls_cert=tls_cert, tls_key=tls_key)


def worker(
    check: Annotated[
        bool, typer.Option("--check", help="Start nothing; exit with 0 only if a worker on this host is alive.")
    ] = False,
) -> None:
    """Run one Celery worker. Needs FAULTLEDGER_DATABASE_URL and FAULTLEDGER_REDIS_URL."""
    from faultledger.settings import load_settings

    if check:
        from faultledger.store.heartbeat.workers import local_workers

        if not local_workers(load_settings(need_redis=False).database_url):
            raise UserError("no worker on this host has been seen lately")
        return

    settings = load_settings()
    from faultledger_workers.main import run_worker

    run_worker(settings)


def migrate(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")] = False,
) -> None:
    """Create or upgrade the schema, and give each cluster this version's defaults. Needs FAULTLEDGER_DATABASE_URL."""
    from faultledger.cli.service.upgrades import print_dry_run, print_upgrade
    from faultledger.settings import load_settings
    from faultledger.store.admin import migrate as migrations

    url = load_settings(need_redis=False).database_url
    if dry_run:
        print_dry_run(url)
        return
    for upgrade in migrations.migrate(url):
        print_upgrade(upgrade, dry_run=False)
    print(f"The database is at revision {migrations.head_revision()}.")


def up(
    data_dir: Annotated[
        Path | None,
        typer.Option(help="Where the data is kept.", show_default="FAULTLEDGER_DATA_DIR or ~/.local/share/faultledger"),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The API's port; 0 picks a free one.")] = DEFAULT_PORT,
    workers: Annotated[int, typer.Option(min=0, max=32, help="How many workers to run.")] = 2,
    demo: Annotated[bool, typer.Option("--demo", help="Add a synthetic cluster, `demo`, that has faults.")] = False,
) -> None:
    """Run everything on this machine, on loopback: Postgres, Redis, the API and workers."""
    from faultledger.embedded.folder import DataFolder
    from faultledger.embedded.service import run_service

    folder = DataFolder(data_dir or default_data_dir())
    run_service(
        folder,
        port=port,
        workers=workers,
        demo=demo,
        say=_say,
        on_ready=lambda connection: _say(_welcome(folder, connection, demo)),
    )
    _say("faultledger has stopped.")


def _say(text: str) -> None:
    with suppress(OSError):  # A closed pipe is no reason to end the service.
        print(text, flush=True)


def _welcome(folder: "DataFolder", connection: "ConnectionFile", demo: bool) -> str:
    url, file = connection.api_url, shlex.quote(str(folder.connection_file))
    # The token is shown to a person, and kept out of a log.
    at_terminal = sys.stdout.isatty()
    token = connection.token if at_terminal else f"""$(sed -n 's/.*"token": "\\(.*\\)".*/\\1/p' {file})"""
    lines = [
        f"faultledger is up at {url}",
        "",
        f"  Console   {url}/console",
        f"  API docs  {url}/docs",
        f"  Token     {connection.token if at_terminal else f'in {file}'}",
        f"  Data      {folder.path}",
        "",
        "Report a fault, and see what is decided:",
        "",
        f"""  curl '{url}/v1/clusters/default/reports?wait=5' -H "Authorization: Bearer {token}" -d '{_EXAMPLE}'""",
        "",
    ]
    if demo:
        lines += ["The synthetic cluster `demo` has faults. Watch it: faultledger follow --cluster demo"]
    if folder.path != default_data_dir().absolute():
        lines += [
            f"Other commands find this service after: export FAULTLEDGER_DATA_DIR={shlex.quote(str(folder.path))}"
        ]
    return "\n".join([*lines, "Ctrl-C stops everything. The data is kept."])
