"""Time in which this runner was awake. After a suspended job goes on, nobody has been silent and nothing has hung."""

import asyncio
import time
from collections.abc import Callable

_LONGEST_STEP = 1.0


class Clock:
    def __init__(self) -> None:
        self._read_at = time.monotonic()
        self._now = 0.0

    def __call__(self) -> float:
        before, self._read_at = self._read_at, time.monotonic()
        self._now += min(self._read_at - before, _LONGEST_STEP)
        return self._now

    async def until(self, check: Callable[[], bool], seconds: float) -> None:
        deadline = self() + seconds
        while not check() and self() < deadline:
            await asyncio.sleep(0.01)
