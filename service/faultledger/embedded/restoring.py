"""Loads a backup into `up`'s own, empty database."""

import os
import subprocess
from pathlib import Path

from faultledger.embedded.postgres import Postgres
from faultledger.errors import UserError
from faultledger.runtime.rescue import resync
from faultledger.store.admin.migrate import migrate
from faultledger.store.admin.setup import is_empty, live_clusters, prepare_for_restore
from faultledger.store.connection.database import connect_or_explain, connection_arguments


def restore(dump: Path, postgres: Postgres, redis_url: str) -> None:
    url = postgres.url()
    with connect_or_explain(url) as connection:
        if not is_empty(connection):
            raise UserError(f"{postgres.data} holds a database already. To replace it, move that folder away first")
        prepare_for_restore(connection)
    server = connection_arguments(url)
    env = os.environ | {f"PG{key.upper()}": str(server[key]) for key in ("host", "port", "user", "password")}
    options = ["--no-owner", "--single-transaction", f"--dbname={server['dbname']}"]
    done = subprocess.run([postgres.programs / "pg_restore", *options, dump], env=env, capture_output=True, text=True)
    if done.returncode:
        raise UserError(f"nothing was restored: {done.stderr.strip()}")
    migrate(url)
    with connect_or_explain(url) as connection:
        clusters = live_clusters(connection)
    for cluster in clusters:
        resync(url, redis_url, cluster, actor="restore")
