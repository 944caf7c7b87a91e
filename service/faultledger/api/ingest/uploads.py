"""One bound on the memory, and one on the time, of all the request bodies that an API process is reading."""

import asyncio
from collections import Counter
from collections.abc import Hashable
from typing import Self

from faultledger.api.auth.admission import secret_in
from faultledger.api.contract.limits import (
    BODY_IDLE_SECONDS,
    BODY_SECONDS,
    SLOW_BODIES,
    SLOW_BODIES_OF_TOKEN,
    UNREAD_BYTES,
    UNREAD_BYTES_IN_ALL,
)
from faultledger.api.contract.problems import Problem

_CANCEL_SECONDS = 0.25
_ALL = None
_held: Counter[Hashable] = Counter()  # bytes: in all, by sender, and by (sender, cluster)


def no_room() -> Problem:
    return Problem(429, "Too many unfinished requests are under way. Nothing was stored; try again shortly.")


class Upload:
    """The room that one body holds, until the end of the `with`."""

    __slots__ = ("_cluster", "_headers", "_size")

    def __init__(self, headers: dict[bytes, bytes], cluster: str | None) -> None:
        self._headers = headers
        self._cluster = cluster
        self._size = 0

    @property
    def sender(self) -> str:
        return secret_in(self._headers.get(b"authorization", b""))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._size:
            self._add(-self._size)

    def grow_to(self, size: int) -> bool:
        """A sender may hold no more than is left free, so that there is always room for another."""
        more, sender = size - self._size, self.sender
        if more <= 0:
            return True
        free = UNREAD_BYTES_IN_ALL - _held[_ALL] - more
        if _held[sender] + more > free or _held[sender, self._cluster] + more > UNREAD_BYTES:
            return False
        self._add(more)
        return True

    def _add(self, size: int) -> None:
        self._size += size
        for key in (_ALL, self.sender, (self.sender, self._cluster)):
            _held[key] += size
            if not _held[key]:
                del _held[key]


class Arrival:
    """Ends the `async with` with a refusal if the body is too slow. A timer for each would slow every append."""

    __slots__ = ("_refusal", "_seconds", "_timeout", "_upload", "idle_seconds")

    def __init__(self, upload: Upload) -> None:
        self._upload = upload
        self._timeout = asyncio.timeout(None)
        self._refusal: Problem | None = None
        self._seconds = self.idle_seconds = 0

    async def __aenter__(self) -> Self:
        await self._timeout.__aenter__()
        _arriving[self] = None
        return self

    async def __aexit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        _arriving.pop(self, None)
        try:
            await self._timeout.__aexit__(kind, error, None)
        except TimeoutError as late:
            # Granian closes the connection after the answer only if its own thread has ended the cancelled read by
            # then. Otherwise the connection stays until the next garbage collection, which may be minutes away.
            await asyncio.sleep(_CANCEL_SECONDS)
            raise self._refusal or late from None

    def age(self, slow: Counter[str | None]) -> None:
        """By a second. `slow` counts the bodies that have taken longer than that, in all and by sender."""
        self._seconds += 1
        self.idle_seconds += 1
        if self.idle_seconds > BODY_IDLE_SECONDS:
            self._refuse(Problem(408, f"No part of the body arrived for {BODY_IDLE_SECONDS} s. Nothing was stored."))
        elif self._seconds > BODY_SECONDS:
            self._refuse(Problem(408, f"The body did not arrive within {BODY_SECONDS} s. Nothing was stored."))
        elif self._seconds > 1:
            sender = self._upload.sender
            if slow[sender] >= min(SLOW_BODIES_OF_TOKEN, SLOW_BODIES - slow[_ALL]):
                self._refuse(no_room())
            else:
                slow.update((sender, _ALL))

    def _refuse(self, problem: Problem) -> None:
        del _arriving[self]
        self._refusal = problem
        self._timeout.reschedule(0)


_arriving: dict[Arrival, None] = {}  # oldest first


async def drop_slow_bodies() -> None:
    """It counts its own rounds, so that a pause of this process is not held against the senders."""
    while True:
        await asyncio.sleep(1)
        slow: Counter[str | None] = Counter()
        for arrival in list(_arriving):
            arrival.age(slow)
