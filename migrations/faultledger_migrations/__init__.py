"""Alembic migrations. `faultledger migrate` runs them."""

from importlib.resources import files

from alembic import op


def run_sql(name: str) -> None:
    """Runs a file from `sql/` as it is: no parameters, and any number of statements."""
    script = (files(__name__) / "sql" / name).read_text(encoding="utf-8")
    op.get_bind().exec_driver_sql(script, execution_options={"no_parameters": True})
