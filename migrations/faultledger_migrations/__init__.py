"""The Alembic revisions, which `faultledger migrate` runs, and in `current` the schema that they lead to."""

import re
from importlib.resources import files

_ABOUT_A_SCHEMA = re.compile(r"^(CREATE|COMMENT ON) SCHEMA (\w+)\b.*;$", re.MULTILINE)
_OWNED = "SELECT nspname, pg_has_role(nspowner, 'USAGE') FROM pg_namespace"


def run_sql(name: str) -> None:
    """Runs a file from `sql/`, for a revision."""
    run_script((files(__name__) / "sql" / name).read_text(encoding="utf-8"))


def run_script(script: str) -> None:
    """It has no parameters, and any number of statements.

    A schema that an administrator has made is not created again, and only its owner may comment on it.
    """
    from alembic import op  # slow to load, and `current.tables` is imported without it

    owned = {row.nspname: row.pg_has_role for row in op.get_bind().exec_driver_sql(_OWNED)}

    def unless_taken(statement: re.Match[str]) -> str:
        verb, schema = statement.groups()
        return "" if schema in owned and (verb == "CREATE" or not owned[schema]) else statement[0]

    op.get_bind().exec_driver_sql(_ABOUT_A_SCHEMA.sub(unless_taken, script), execution_options={"no_parameters": True})
