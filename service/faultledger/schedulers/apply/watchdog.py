"""Sends `apply`'s heartbeats for as long as its loop is working."""

import threading
import time
from collections.abc import Callable

_TICK = 0.25
# With the service's own limit on top, this outlasts the longest read that a scheduler is allowed.
_LONGEST_TURN = 90.0


class Watchdog:
    """One turn of the loop can take longer than the service waits for a heartbeat, so a thread sends them."""

    def __init__(self, beat: Callable[[], None], longest_turn: float = _LONGEST_TURN) -> None:
        self._beat = beat
        self._longest_turn = longest_turn
        self._until = 0.0
        self._thread = threading.Thread(target=self._run, daemon=True)

    def report(self, works: bool) -> None:
        """After each turn. Heartbeats stop at once if it failed, and a little later if no further report comes."""
        self._until = time.monotonic() + self._longest_turn if works else 0.0
        if works and self._thread.ident is None:
            self._thread.start()

    def _run(self) -> None:
        while True:
            if time.monotonic() < self._until:
                self._beat()
            time.sleep(_TICK)
