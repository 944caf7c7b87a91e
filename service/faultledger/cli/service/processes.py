"""`up` runs the whole service on this machine; `serve`, `worker` and `migrate` run one part each."""

import shlex
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from faultledger.cli.common import warn
from faultledger.data_folder import default_data_dir
from faultledger.embedded.ports import DEFAULT_PORT
from faultledger.errors import UserError

if TYPE_CHECKING:
    from faultledger.embedded.folder import ConnectionFile, DataFolder
    from faultledger.embedded.options import UpOptions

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
    shadow: Annotated[
        bool, typer.Option("--shadow", help="In a new database, start the cluster `default` in shadow mode.")
    ] = False,
) -> None:
    """Create or upgrade the schema, and give each cluster this version's defaults. Needs FAULTLEDGER_DATABASE_URL."""
    from faultledger.cli.service.upgrades import print_dry_run, print_upgrade
    from faultledger.settings import load_settings
    from faultledger.store.admin import migrate as migrations

    url = load_settings(need_redis=False).database_url
    if dry_run:
        print_dry_run(url)
        return
    for upgrade in migrations.migrate(url, shadow=shadow):
        print_upgrade(upgrade, dry_run=False)
    print(f"The database is at revision {migrations.head_revision()}.")


_REAL = "For a real cluster. These are remembered, and `none` undoes one. A service that is running takes them at once"


def up(
    data_dir: Annotated[
        Path | None,
        typer.Option(help="Where the data is kept.", show_default="FAULTLEDGER_DATA_DIR or ~/.local/share/faultledger"),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The API's port; 0 picks a free one.", show_default=str(DEFAULT_PORT)),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=0, max=32, help="How many workers to run.", show_default="2")
    ] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Add a synthetic cluster, `demo`, that has faults.")] = False,
    restore: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            help="Load this backup into a folder with no database, and exit.",
        ),
    ] = None,
    host: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="Where the API listens; 0.0.0.0 for all addresses. Beyond loopback it speaks only TLS.",
            show_default="127.0.0.1",
            rich_help_panel=_REAL,
        ),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(help="The name by which nodes reach this machine.", show_default="its own", rich_help_panel=_REAL),
    ] = None,
    tls_cert: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Your PEM certificate chain, in place of its own.", rich_help_panel=_REAL),
    ] = None,
    tls_key: Annotated[
        str | None, typer.Option(metavar="FILE", help="The certificate's PEM key.", rich_help_panel=_REAL)
    ] = None,
    apply: Annotated[
        str | None,
        typer.Option(metavar="'SCHEDULER [FLAGS]'", help="Run `apply`, as in 'slurm --reboot'.", rich_help_panel=_REAL),
    ] = None,
    page: Annotated[
        str | None,
        typer.Option(
            metavar="'URL|FILE [FLAGS]'",
            help="Run the pager, for this target or file of targets.",
            rich_help_panel=_REAL,
        ),
    ] = None,
) -> None:
    """Run everything on this machine: Postgres, Redis, the API and workers. It stays on loopback unless asked."""
    from faultledger.embedded.changes import ask
    from faultledger.embedded.folder import DataFolder
    from faultledger.embedded.options import read_changes

    folder = DataFolder(data_dir or default_data_dir())
    real = read_changes(host=host, name=name, cert=tls_cert, key=tls_key, apply=apply, page=page)
    changes = real | {key: value for key, value in (("port", port), ("workers", workers)) if value is not None}
    if restore and (changes or demo):
        raise UserError("--restore only loads the backup. Give the other flags when you then start the service")
    if changes and not demo and folder.is_claimed() and (real or not folder.load_options().is_trial):
        _say(ask(folder, changes, warn))
        return

    from faultledger.embedded.service import restore_service, run_service

    if restore:
        restore_service(folder, restore, _say)
        return
    run_service(
        folder,
        changes,
        demo=demo,
        say=_say,
        describe=partial(_welcome, folder, demo),
        on_ready=lambda text: _say(f"{text}\nCtrl-C stops everything. The data is kept."),
    )
    _say("faultledger has stopped.")


def _say(text: str) -> None:
    with suppress(OSError):  # A closed pipe is no reason to end the service.
        print(text, flush=True)


def _welcome(folder: "DataFolder", demo: bool, options: "UpOptions", connection: "ConnectionFile", shadow: bool) -> str:
    url, file = connection.public_url or connection.api_url, shlex.quote(str(folder.connection_file))
    # The token is shown to a person, and kept out of a log.
    at_terminal = sys.stdout.isatty()
    facts = {
        "Console": f"{url}/console",
        "API docs": f"{url}/docs",
        "Token": connection.token if at_terminal else f"in {file}",
        "Data": folder.path,
        "Listens": options.is_public and f"on {options.host}, with TLS",
        "Trust": connection.ca_file,
        "Apply": options.apply and shlex.join(options.apply.words),
        "Pager": options.page and "running",
    }
    lines = [f"faultledger is up at {url}", "", *(f"  {name:<9} {fact}" for name, fact in facts.items() if fact), ""]
    if options.is_trial:
        token = connection.token if at_terminal else f"""$(sed -n 's/.*"token": "\\(.*\\)".*/\\1/p' {file})"""
        curl = f"""curl '{url}/v1/clusters/default/reports?wait=5' -H "Authorization: Bearer {token}" -d '{_EXAMPLE}'"""
        lines += ["Report a fault, and see what is decided:", "", f"  {curl}", ""]
    else:
        mode = "in shadow mode: it decides, and nothing acts on that" if shadow else "live"
        lines += [f"The cluster is {mode}. These flags are remembered. For the next step, run: faultledger doctor"]
    if demo:
        lines += ["The synthetic cluster `demo` has faults. Watch it: faultledger follow --cluster demo"]
    if folder.path != default_data_dir().absolute():
        lines += [
            f"Other commands find this service after: export FAULTLEDGER_DATA_DIR={shlex.quote(str(folder.path))}"
        ]
    return "\n".join(lines)
