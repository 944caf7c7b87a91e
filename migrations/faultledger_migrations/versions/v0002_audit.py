"""The schema `audit` and its read-only role; the tables of archives and backtests."""

from faultledger_migrations import run_sql

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for part in ("tables", "views", "comments", "role"):
        run_sql(f"0002_{part}.sql")
