"""Postgres as sites set it up: with settings of their own, behind PgBouncer, and with few rights."""

import os
import socket
from urllib.parse import urlsplit

import psycopg
import pytest

from faultledger.errors import UserError
from faultledger.store.admin.migrate import head_revision, migrate
from faultledger.store.connection.database import connect
from tests.failover.checks import decides, is_well
from tests.support import Part, free_port, need_program

ODD_SETTINGS = {
    "DateStyle": "SQL, DMY",
    "IntervalStyle": "sql_standard",
    "TimeZone": "Asia/Kolkata",
    "default_transaction_isolation": "serializable",
}


def _pgbouncer(stack, folder):
    server, port = urlsplit(stack.database_url), free_port()
    (folder / "users.txt").write_text(f'"{server.username}" "{server.password}"\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\npool_mode = session\n"
        f"auth_type = scram-sha-256\nauth_file = {folder / 'users.txt'}\n"
    )
    argv = [need_program("pgbouncer"), *(["-u", "nobody"] if os.getuid() == 0 else []), folder / "pgbouncer.ini"]
    part = Part("pgbouncer", argv, folder, ready=lambda: not socket.create_connection(("127.0.0.1", port)).close())
    part.url = stack.database_url.replace(f":{server.port}/", f":{port}/")
    return part


@pytest.mark.parametrize("pooled", [False, True], ids=["directly", "through PgBouncer"])
def test_the_server_s_own_settings_change_nothing(make_stack, tmp_path, pooled):
    stack = make_stack(apis=0, workers=0)
    for name, value in ODD_SETTINGS.items():
        stack.sql(f"ALTER DATABASE faultledger SET {name} = '{value}'")
    with _pgbouncer(stack, tmp_path) as pooler:
        env = {"FAULTLEDGER_DATABASE_URL": pooler.url if pooled else stack.database_url}
        stack.sql("SET client_min_messages = error; DROP SCHEMA ledger, audit CASCADE")
        stack.run("migrate", env=env)
        with connect(env["FAULTLEDGER_DATABASE_URL"]) as connection:
            assert connection.execute("SHOW transaction_isolation").fetchone() == ("read committed",)
        stack.add_worker(env=env)
        stack.add_api(env=env)
        cluster = stack.cluster()
        cluster.post({"node": "a", "code": "xid-79"})
        decides(cluster)
        [outage] = cluster.get("/report/outages")["rows"]
        assert cluster.decisions()[0]["time"] in outage
        assert cluster.get("/report")["observed_from"].endswith("Z")
        assert stack.http.get("/v1/tokens").status_code == 200
        for command in (["verify"], ["report"], ["export", tmp_path / "log.jsonl"], ["token", "list"]):
            cluster.run(*command, env={**env, "FAULTLEDGER_TOKEN": ""})
        stack.postgres.restart()
        decides(cluster)
        is_well(cluster)


@pytest.fixture
def modest_url(empty_database_url):
    """That of a user who may only connect."""
    with psycopg.connect(empty_database_url, autocommit=True) as admin:
        admin.execute("DROP ROLE IF EXISTS modest; CREATE ROLE modest LOGIN PASSWORD 'modest'")
    return f"postgresql://modest:modest@{empty_database_url.partition('@')[2]}"


def administer(url, statements):
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(statements)


@pytest.mark.parametrize(
    "preparation",
    [
        "CREATE SCHEMA ledger AUTHORIZATION modest; CREATE SCHEMA audit AUTHORIZATION modest",
        "CREATE SCHEMA ledger; CREATE SCHEMA audit; GRANT USAGE, CREATE ON SCHEMA ledger, audit TO modest",
    ],
    ids=["owned", "granted"],
)
def test_migrate_needs_no_right_to_create_schemas_that_exist(empty_database_url, modest_url, preparation):
    administer(empty_database_url, preparation)
    migrate(modest_url)
    migrate(modest_url)
    with connect(modest_url) as connection:
        assert connection.execute("TABLE ledger.alembic_version").fetchall() == [(head_revision(),)]
        assert connection.execute("SELECT cluster FROM audit.clusters").fetchall() == [("default",)]


def test_migrate_says_which_schema_to_create(empty_database_url, modest_url):
    administer(empty_database_url, "CREATE SCHEMA ledger AUTHORIZATION modest")
    with pytest.raises(UserError, match="CREATE SCHEMA audit AUTHORIZATION modest"):
        migrate(modest_url)


def test_migrate_gives_no_access_to_another_program_s_audit_schema(empty_database_url):
    administer(empty_database_url, "CREATE SCHEMA audit; CREATE TABLE audit.salaries (amount int)")
    with pytest.raises(UserError, match="another program's tables"):
        migrate(empty_database_url)


def test_migrate_names_a_read_only_server(database_url):
    with pytest.raises(UserError, match="read-only"):
        migrate(database_url + "?options=-c%20default_transaction_read_only%3Don")
