"""A commit between two timers."""

from faultledger_migrations import run_sql

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    run_sql("0006_timers_in_pieces.sql")
