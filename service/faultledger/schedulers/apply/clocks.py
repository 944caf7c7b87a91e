"""The service and the scheduler each date things by their own clock, and this host has a third."""

import time
from collections.abc import Callable

from faultledger.client import Client
from faultledger.schedulers.scheduler import Scheduler

_FRESH_SECONDS = 10
CLOCK_SLACK = 2  # seconds: Slurm's times are whole ones, so a smaller difference cannot be measured


class RemoteClock:
    """Another host's clock, in Unix seconds. It is read only when asked for, and at most every few seconds."""

    def __init__(self, read: Callable[[], float]) -> None:
        self._read = read
        self._offset, self._expires = 0.0, 0.0

    def now(self) -> float:
        if time.monotonic() >= self._expires:
            self._offset = self._read() - time.monotonic()
            self._expires = time.monotonic() + _FRESH_SECONDS
        return time.monotonic() + self._offset


class Clocks:
    def __init__(self, client: Client, scheduler: Scheduler) -> None:
        self.service, self.scheduler = RemoteClock(lambda: _service_time(client)), RemoteClock(scheduler.now)

    def in_service_time(self, at: float) -> float:
        """`at` is by the scheduler's clock."""
        ahead = self.scheduler.now() - self.service.now()
        return at if abs(ahead) < CLOCK_SLACK else at - ahead


def _service_time(client: Client) -> float:
    now = client.orders("clock").now  # any name will do: an unknown node has no orders
    return now.timestamp() if now else time.time()
