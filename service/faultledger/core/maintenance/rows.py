"""What other features read of planned work."""

from faultledger.core.fleet.rows import Memory, Row

WINDOW = "window"


class Absence(Row, kw_only=True):
    """For a node that the scheduler has powered down or is rebooting, and for a moment after."""

    kind = "absence"
    reason: str


class DuringWork(Memory, kw_only=True):
    """On an episode that planned work hides."""

    owner = WINDOW
    needs_part: bool = False
