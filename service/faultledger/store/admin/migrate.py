"""Brings a database up to this version. Any number of processes may try at once."""

from typing import NamedTuple

import psycopg
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import Connection as Transaction
from sqlalchemy import Engine, NullPool, column, create_engine, func, select, table, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.schema import CreateSchema

from faultledger.errors import UserError
from faultledger.store.admin.backfill import backfill
from faultledger.store.admin.clusters import DEFAULT_CLUSTER, create_cluster
from faultledger.store.admin.upgrade import Upgrade, live_clusters, log_upgrade, plan
from faultledger.store.connection.database import (
    AsyncConnection,
    Connection,
    connect,
    connect_or_explain,
    describe,
    session_of,
)
from faultledger.store.connection.sql import Query
from faultledger.store.ledger.seals import seal_imports
from faultledger_migrations.current.tables import SCHEMA

_LOCK = int.from_bytes(b"faultldg")
_AUDIT = "audit"
_SCHEMAS = text(
    "SELECT nspname AS name, EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid) AS used "
    "FROM pg_namespace n WHERE nspname = ANY (:names)"
)
_RIGHTS = text("SELECT quote_ident(current_user), has_database_privilege(current_database(), 'CREATE')")
_REVISION = Query(select(table("alembic_version", column("version_num"), schema=SCHEMA)))
_IS_SET_UP = Query(select(func.to_regclass(f"{SCHEMA}.alembic_version").is_not(None)))


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", "faultledger_migrations:")
    return config


def head_revision() -> str | None:
    return ScriptDirectory.from_config(_config()).get_current_head()


async def schema_revision(connection: AsyncConnection) -> str | None:
    rows = await _REVISION.rows_async(connection)
    return rows[0][0] if rows else None


def sql_engine(url: str) -> Engine:
    """For Alembic. Unlike the connections of `database`, it works in transactions."""

    def in_transactions() -> object:
        connection = connect(url)
        connection.autocommit = False
        return connection

    return create_engine("postgresql+psycopg://", creator=in_transactions, poolclass=NullPool)


class PendingUpgrade(NamedTuple):
    revisions: list[str]
    upgrades: list[Upgrade]


def pending(connection: Connection) -> PendingUpgrade:
    """What `migrate` would do. It only reads."""
    scripts = ScriptDirectory.from_config(_config())
    current = _REVISION.value(connection) if _IS_SET_UP.value(connection) else None
    known = [script.revision for script in scripts.walk_revisions()][::-1]
    if current is None:
        return PendingUpgrade(known, [])
    if current not in known:
        raise UserError(f"a newer faultledger has migrated this database (to revision {current})")
    plans = [plan(connection, cluster) for cluster in live_clusters(connection)]
    return PendingUpgrade(known[known.index(current) + 1 :], [each for each in plans if each])


def migrate(url: str, *, shadow: bool = False) -> list[Upgrade]:
    """Gives the clusters' upgrades that it logged. `shadow` is the mode of a new database's first cluster."""
    with connect_or_explain(url) as connection:
        if session_of(connection).read_only:
            raise UserError("Postgres is read-only: migrate needs the primary")
        encoding = connection.info.parameter_status("server_encoding")
        if encoding != "UTF8":
            raise UserError(f"the database's encoding is {encoding}: create it with ENCODING 'UTF8'")
        try:
            pending(connection)  # whatever it refuses, the earlier version can still run on the database
            _upgrade(url)
        except CommandError as error:
            raise UserError(f"a newer faultledger has migrated this database ({error})") from None
        except (DBAPIError, psycopg.Error) as error:
            cause = describe(getattr(error, "orig", None) or error)
            raise UserError(f"the migration failed, and changed nothing: {cause}") from None
        create_cluster(connection, DEFAULT_CLUSTER, policy={"shadow": True} if shadow else None)
        logged = [log_upgrade(connection, cluster) for cluster in live_clusters(connection)]
        seal_imports(connection)
        _fill_in_history(connection)
    return [each for each in logged if each]


def _fill_in_history(connection: Connection) -> None:
    try:
        connection.execute("SELECT pg_advisory_lock(%s)", [_LOCK + 1])  # until the connection closes
        backfill(connection)
    except psycopg.Error as error:
        raise UserError(
            f"the service can start, but its earlier history is not all filled in: {describe(error)}. Run this again"
        ) from None


def _prepare_schemas(transaction: Transaction) -> None:
    """An administrator may have made them. Even IF NOT EXISTS needs the right to create one, so they are looked up."""
    found = {row.name: row for row in transaction.execute(_SCHEMAS, {"names": [SCHEMA, _AUDIT]})}
    user, may_create = transaction.execute(_RIGHTS).one()
    for name in (SCHEMA, _AUDIT):
        if name not in found and not may_create:
            remedy = f"CREATE SCHEMA {name} AUTHORIZATION {user}"
            raise UserError(f"{user} may not create the schema {name}: have an administrator run `{remedy}`")
    # The role faultledger_audit is given all that this schema holds.
    if _AUDIT in found and found[_AUDIT].used and not (SCHEMA in found and found[SCHEMA].used):
        raise UserError(f"the schema {_AUDIT} holds another program's tables: give faultledger a database of its own")
    if SCHEMA not in found:
        transaction.execute(CreateSchema(SCHEMA))


def _upgrade(url: str) -> None:
    with sql_engine(url).begin() as transaction:
        transaction.execute(select(func.pg_advisory_xact_lock(_LOCK)))
        _prepare_schemas(transaction)
        config = _config()
        config.attributes["connection"] = transaction
        command.upgrade(config, "head")
