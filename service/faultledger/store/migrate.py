"""Brings a database up to this release. Any number of processes may try at once."""

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import Engine, NullPool, column, create_engine, func, select, table
from sqlalchemy.exc import DBAPIError
from sqlalchemy.schema import CreateSchema

from faultledger.errors import UserError
from faultledger.store.clusters import DEFAULT_CLUSTER, create_cluster
from faultledger.store.database import AsyncConnection, connect_or_explain, connection_arguments, describe
from faultledger.store.seals import seal_imports
from faultledger.store.sql import Query
from faultledger_migrations.schema import SCHEMA

_LOCK = int.from_bytes(b"faultldg")
_REVISION = Query(select(table("alembic_version", column("version_num"), schema=SCHEMA)))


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
    return create_engine("postgresql+psycopg://", connect_args=connection_arguments(url), poolclass=NullPool)


def migrate(url: str) -> None:
    with connect_or_explain(url) as connection:
        encoding = connection.info.parameter_status("server_encoding")
        if encoding != "UTF8":
            raise UserError(f"the database's encoding is {encoding}: create it with ENCODING 'UTF8'")
        try:
            _upgrade(url)
        except CommandError as error:
            raise UserError(f"a newer faultledger has migrated this database ({error})") from None
        except DBAPIError as error:
            raise UserError(f"the migration failed, and changed nothing: {describe(error.orig or error)}") from None
        create_cluster(connection, DEFAULT_CLUSTER)
        seal_imports(connection)


def _upgrade(url: str) -> None:
    with sql_engine(url).begin() as transaction:
        transaction.execute(select(func.pg_advisory_xact_lock(_LOCK)))
        transaction.execute(CreateSchema(SCHEMA, if_not_exists=True))
        config = _config()
        config.attributes["connection"] = transaction
        command.upgrade(config, "head")
