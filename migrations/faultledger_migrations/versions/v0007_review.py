"""The GPU-hours that outages and recoveries cost, and how each outage ended."""

from faultledger_migrations import run_sql

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    run_sql("0007_review.sql")
