"""Every bound on what one client can ask of the API."""

import math
import time
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from faultledger.model.times import parse_duration
from faultledger.settings import from_environment

MIB = 1024 * 1024
MAX_BODY = 16 * MIB
MAX_ENTRY = 4 * MIB
MAX_SMALL_BODY = MIB  # anything but a batch of entries
MAX_BATCH = 10_000
MAX_STORED = 4 * MAX_BODY  # the entries that one ingested body stands for
MAX_BRACKETS = 1_000_000  # in a batch that is neither one JSON value nor JSON Lines
MAX_PAGE = 10_000
MAX_WAIT = 300
MAX_HEADERS = 64 * 1024
SMALL_BODY = 64 * 1024  # Up to this size, parsing takes less than handing over to a thread is worth.
BODY_SECONDS = 60
BODY_IDLE_SECONDS = 10
UNREAD_BYTES = 4 * MAX_BODY  # of the bodies that are arriving or await their turn: one token's, for one cluster
UNREAD_BYTES_IN_ALL = 4 * UNREAD_BYTES
SLOW_BODIES = 4096  # that have been arriving for over a second
SLOW_BODIES_OF_TOKEN = 256
MAX_WEIGHT = 20_000  # of a batch: see `weights`
WEIGHT_RATE = 5_000  # a second, for one token in one cluster
# The same two for a job's token, which any user may have, and must leave the fold mostly idle.
JOB_TOKEN_WEIGHT = 4_000
JOB_TOKEN_WEIGHT_RATE = 1_000
JOB_TOKEN_NODES = 25_000  # in its placement, beyond as many as the cluster knows
LONGEST_DELAY = 5  # seconds that a request is held back for that rate, before it is refused instead
MAX_UNKNOWN_NODES = 10_000  # in a window
MAX_BROAD_SILENCES = 1000
BURST_SECONDS = 10


@dataclass(frozen=True)
class Limits:
    """The bounds that an operator can set. Each holds for one API process."""

    rate_limit: Annotated[int, Meta(ge=1)] = 100_000  # entries and requests a second, for one token
    queue_limit: Annotated[int, Meta(ge=1)] = 100_000  # entries that await their commit, for one cluster
    silent_after: Annotated[float, Meta(ge=1, le=86_400)] = 60  # seconds with no heartbeat


def load_limits() -> Limits:
    return from_environment(Limits, silent_after=parse_duration)


class RateLimiter:
    """A token bucket for each name. It may go into debt, as a batch's size is known only once it has been read."""

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self._paid_until: dict[str, float] = {}

    def admit(self, name: str) -> int:
        """Charges for a request and returns 0, or returns the seconds that the caller has to wait."""
        now = time.monotonic()
        paid_until = max(self._paid_until.get(name, now), now)
        if paid_until - now >= BURST_SECONDS:
            return max(1, math.ceil(paid_until - now - BURST_SECONDS))
        self._paid_until[name] = paid_until + 1 / self.rate
        return 0

    def charge(self, name: str, entries: int) -> None:
        """Adds what an admitted request turned out to carry, beyond the one entry that it has paid for."""
        if entries > 1:
            self._paid_until[name] += (entries - 1) / self.rate


class LogThrottle:
    """Keeps a storm of like events to a line every few seconds."""

    SECONDS = 10

    def __init__(self) -> None:
        self._quiet_until: dict[str, float] = {}

    def allows(self, kind: str) -> bool:
        now = time.monotonic()
        if now < self._quiet_until.get(kind, now):
            return False
        self._quiet_until[kind] = now + self.SECONDS
        return True
