"""`serve`, `worker` and `migrate`: the parts of the service, each on its own."""

from pathlib import Path
from typing import Annotated

import typer

from faultledger.errors import UserError

DEFAULT_PORT = 8470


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
        from faultledger.embedded.health import local_workers

        if not local_workers(load_settings(need_redis=False).database_url):
            raise UserError("no worker on this host has been seen lately")
        return

    settings = load_settings()
    from faultledger_workers.main import run_worker

    run_worker(settings)


def migrate() -> None:
    """Create or upgrade the database's schema. Needs FAULTLEDGER_DATABASE_URL."""
    from faultledger.settings import load_settings
    from faultledger.store import migrate as migrations

    migrations.migrate(load_settings(need_redis=False).database_url)
    print(f"The database is at revision {migrations.head_revision()}.")
