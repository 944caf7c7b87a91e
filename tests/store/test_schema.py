from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from faultledger.errors import UserError
from faultledger.store.admin.migrate import head_revision, migrate, sql_engine
from faultledger.store.connection.database import connect
from faultledger.store.ledger.policies import last_policy
from faultledger_migrations import current
from faultledger_migrations.current.tables import SCHEMA, metadata


def test_the_migrations_match_the_declared_schema(database_url):
    options = {
        "include_schemas": True,
        "include_name": lambda name, kind, _: kind != "schema" or name == SCHEMA,
        "version_table_schema": SCHEMA,
        "compare_server_default": True,
    }
    with sql_engine(database_url).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection, opts=options), metadata) == []


DEFINITIONS = """
    SELECT pg_get_functiondef(oid), obj_description(oid, 'pg_proc') FROM pg_proc
    WHERE pronamespace::regnamespace::text IN ('ledger', 'audit')
    UNION ALL SELECT pg_get_triggerdef(oid), NULL FROM pg_trigger
    UNION ALL SELECT oid::regclass || ' ' || relkind::text || coalesce(pg_get_viewdef(oid), ''),
        obj_description(oid, 'pg_class')
    FROM pg_class WHERE relnamespace::regnamespace::text IN ('ledger', 'audit') AND relname NOT LIKE 'alembic%'
    UNION ALL SELECT attrelid::regclass || ' ' || attnum || ' ' || attname, col_description(attrelid, attnum)
    FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE relnamespace::regnamespace::text = 'audit'
    UNION ALL SELECT pg_get_indexdef(indexrelid), NULL FROM pg_index JOIN pg_class c ON c.oid = indrelid
    WHERE relnamespace::regnamespace::text = 'ledger' AND relname NOT LIKE 'alembic%'
"""


def test_the_folder_current_is_the_whole_migrated_schema(database_url):
    with sql_engine(database_url).begin() as connection:

        def run(script):
            return connection.exec_driver_sql(script, execution_options={"no_parameters": True})

        migrated = set(run(DEFINITIONS))
        run("DROP SCHEMA ledger, audit CASCADE; CREATE SCHEMA ledger; CREATE SCHEMA audit")
        metadata.create_all(connection)
        for script in current.scripts():
            run(script)
        assert set(run(DEFINITIONS)) == migrated


def test_several_processes_can_migrate_at_once(empty_database_url):
    with ProcessPoolExecutor(3, mp_context=get_context("spawn")) as pool:
        list(pool.map(migrate, [empty_database_url] * 3))
    with connect(empty_database_url) as connection:
        assert connection.execute("TABLE ledger.alembic_version").fetchall() == [(head_revision(),)]
        logged = connection.execute("SELECT cluster, position, type FROM ledger.log ORDER BY position").fetchall()
    assert logged == [("default", 1, "engine"), ("default", 2, "policy")]


def test_only_a_new_database_is_put_in_shadow_mode(empty_database_url, database_url):
    for url, policy in ((empty_database_url, {"shadow": True}), (database_url, {})):
        migrate(url, shadow=True)
        with connect(url) as connection:
            assert last_policy(connection, "default").user == policy


def test_an_older_release_does_not_migrate_a_newer_database(database_url):
    with connect(database_url) as connection:
        connection.execute("UPDATE ledger.alembic_version SET version_num = '9999'")
    with pytest.raises(UserError, match="newer faultledger"):
        migrate(database_url)


def test_history_cannot_be_changed(database_url):
    with connect(database_url) as connection:
        for table in ("log", "decisions"):
            for change in ("UPDATE ledger.{} SET position = 9", "DELETE FROM ledger.{}", "TRUNCATE ledger.{}"):
                with pytest.raises(psycopg.Error, match="append-only"):
                    connection.execute(change.format(table))
        connection.execute("SET faultledger.archiving = on")
        with pytest.raises(psycopg.Error, match="append-only"):
            connection.execute("DELETE FROM ledger.log")
        assert connection.execute("SELECT count(*) FROM ledger.log").fetchone() == (2,)
