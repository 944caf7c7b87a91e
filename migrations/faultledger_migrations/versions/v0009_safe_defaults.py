"""Keeps the heartbeats of `apply` and the pager, and who made a token. Records events, and outages' causes."""

from faultledger_migrations import run_sql

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    run_sql("0009_components.sql")
    run_sql("0009_tokens.sql")
    run_sql("0009_events.sql")
    run_sql("0009_old_functions.sql")
