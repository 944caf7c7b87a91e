"""Keeps the heartbeats of `apply` and the pager, who made a token, events, outages' causes and campaigns."""

from faultledger_migrations import run_sql

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    run_sql("0009_components.sql")
    run_sql("0009_tokens.sql")
    run_sql("0009_events.sql")
    run_sql("0009_campaigns.sql")
    run_sql("0009_doctor.sql")
    run_sql("0009_stops.sql")
    run_sql("0009_snapshots.sql")
    run_sql("0009_old_functions.sql")
