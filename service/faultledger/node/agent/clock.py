"""The agent's time: the node's uptime, tied to the service's clock. The node's own date may be wrong by days."""

import math
import time
from datetime import datetime

from faultledger.model.times import SECOND, to_micros

_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # the first also counts a suspend


def steady() -> int:
    return time.clock_gettime_ns(_STEADY) // 1000


class AgentClock:
    """In microseconds. Until `set`, it runs from the node's date at the start, which is good for spans alone."""

    def __init__(self) -> None:
        self._booted = steady()
        self._offset = round(time.time() * SECOND) - self._booted
        self._is_set = False

    def begin_boot(self, uptime_seconds: float) -> None:
        """A boot whose uptime cannot be read begins now."""
        self._booted = steady() - (round(uptime_seconds * SECOND) if math.isfinite(uptime_seconds) else 0)

    def set(self, now: datetime | None, asked: int) -> None:
        """The service read `now` between our `steady()` moment `asked` and this one.

        The clock stays just behind the service's, and a slow answer does not set it back.
        """
        if now is not None:
            least, most = to_micros(now) - steady(), to_micros(now) - asked + SECOND
            if not (self._is_set and least <= self._offset <= most):
                self._offset, self._is_set = least, True

    def uptime(self) -> int:
        return steady() - self._booted

    def time_at(self, uptime: int) -> int:
        return self._booted + uptime + self._offset

    def now(self) -> int:
        return steady() + self._offset

    def seconds(self) -> float:
        return self.now() / SECOND
