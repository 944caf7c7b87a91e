"""The log, the folded state, the decisions, and the functions that write them."""

from faultledger_migrations import run_sql

revision = "0001"
down_revision = None


def upgrade() -> None:
    for part in ("tables", "append", "fold"):
        run_sql(f"0001_{part}.sql")
