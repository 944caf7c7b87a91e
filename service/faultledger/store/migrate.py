"""Brings a database up to this release. Any number of processes may try at once."""

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from faultledger.errors import UserError
from faultledger.store.clusters import DEFAULT_CLUSTER, create_cluster
from faultledger.store.database import connect_or_explain, describe, sql_engine
from faultledger.store.tables import SCHEMA

_LOCK = int.from_bytes(b"faultldg")


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", "faultledger_migrations:")
    return config


def head_revision() -> str | None:
    return ScriptDirectory.from_config(_config()).get_current_head()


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


def _upgrade(url: str) -> None:
    with sql_engine(url).begin() as transaction:
        transaction.execute(text("SELECT pg_advisory_xact_lock(:lock)"), {"lock": _LOCK})
        transaction.execute(text(f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}"))
        config = _config()
        config.attributes["connection"] = transaction
        command.upgrade(config, "head")
