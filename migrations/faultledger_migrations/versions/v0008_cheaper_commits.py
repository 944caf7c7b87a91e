"""Stores a slice with no temporary file, and fewer copies."""

from faultledger_migrations import run_sql

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    run_sql("0008_cheaper_commits.sql")
