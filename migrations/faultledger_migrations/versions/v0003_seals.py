"""Seals: what stands in for the part of a log that an earlier engine version folded."""

from faultledger_migrations import run_sql

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    run_sql("0003_seals.sql")
