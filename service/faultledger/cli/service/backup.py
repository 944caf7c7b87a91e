"""`faultledger backup`: a dump of the database, and the record of it by which `doctor` knows when the next is due."""

import os
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from faultledger import files
from faultledger.cli.common import say, warn
from faultledger.errors import UserError

if TYPE_CHECKING:
    from faultledger.store.connection.database import Connection

# pg_dump's libpq may be older than ours, and refuse the others.
_PARAMETERS = ("host", "hostaddr", "port", "user", "dbname", "sslmode", "sslrootcert", "sslcert", "sslkey", "sslcrl")
_DUMP_START = b"PGDMP"


def backup(
    place: Annotated[str, typer.Argument(help="A file, or a folder in which to put one that is named by its time.")],
    done: Annotated[
        bool, typer.Option("--done", help="Dump nothing: only record that your own tool has made a backup to PLACE.")
    ] = False,
) -> None:
    """Dump every cluster's log, decisions, policies and tokens, while the service runs."""
    from faultledger.cli.audit.sources import open_database
    from faultledger.store.admin.clusters import DEFAULT_CLUSTER
    from faultledger.store.admin.setup import database_time, note_backup

    with open_database(DEFAULT_CLUSTER) as database:
        began = database_time(database.connection)
        if not done:
            path = Path(place).absolute()
            if path.is_dir() or place.endswith("/"):
                path /= f"faultledger-{began:%Y%m%d-%H%M%S}.dump"
            _dump(database.connection, path)
            place = str(path)
    try:
        with open_database(DEFAULT_CLUSTER) as database:  # the first may not have outlasted a long dump
            note_backup(database.connection, began, place)
    except UserError as error:  # as before an upgrade, or on a standby
        if done:
            raise
        warn(f"{place} is complete, but `doctor` will not know of it: {error}")
        return
    say(f"Recorded a backup: {place}")


def _dump(connection: "Connection", path: Path) -> None:
    from psycopg.conninfo import make_conninfo

    from faultledger.embedded.programs import find_pg_dump

    if path.exists() and not path.is_file():
        raise UserError(f"{path} is neither a file nor a folder")
    info = connection.info
    server = make_conninfo(**{key: value for key, value in info.get_parameters().items() if key in _PARAMETERS})
    command = [str(find_pg_dump(info.server_version // 10_000)), "--format=custom", f"--dbname={server}"]
    try:
        if path.exists():
            with path.open("rb") as earlier:
                if earlier.read(len(_DUMP_START)) not in (b"", _DUMP_START):
                    raise UserError(
                        f"{path} exists and is no earlier backup, so it is left as it is: name another file"
                    )
        with files.replacing(path, mode=0o600) as file:
            env = {**os.environ, "PGPASSWORD": info.password}  # where `ps` does not show it
            dumped = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True, env=env)
            if dumped.returncode:
                raise UserError(f"no backup was made: {dumped.stderr.strip()}")
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
