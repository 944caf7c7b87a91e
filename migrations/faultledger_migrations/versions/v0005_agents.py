"""Heartbeats, tokens that are bound or expire, and the token that sent each entry."""

from faultledger_migrations import run_sql

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    run_sql("0005_agents.sql")
