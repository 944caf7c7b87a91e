"""`audit.repairs`, `audit.incidents`, the owners of jobs, and the present reason in `audit.standings`."""

from faultledger_migrations import run_sql

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    run_sql("0004_repairs.sql")
