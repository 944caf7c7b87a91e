"""The Alembic revisions, which `faultledger migrate` runs, and in `schema` the tables that they lead to."""

from importlib.resources import files


def run_sql(name: str) -> None:
    """Runs a file from `sql/` as it is: no parameters, and any number of statements."""
    from alembic import op  # slow to load, and `schema` is imported without it

    script = (files(__name__) / "sql" / name).read_text(encoding="utf-8")
    op.get_bind().exec_driver_sql(script, execution_options={"no_parameters": True})
