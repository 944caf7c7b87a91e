"""A runner's line to the service: the job's placement comes in, and one entry at a time goes out."""

import asyncio
import logging
import random
import time
from collections import deque
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import msgspec

from faultledger.client import Client, ServiceError
from faultledger.client.client import segment
from faultledger.errors import UserError
from faultledger.model.view_types import PlacementView
from faultledger.node.runner.background import in_thread

POLL_SECONDS = 20
_AGAIN_AFTER = 30  # an entry that is still wanted by then may have been lost with a database

log = logging.getLogger(__name__)


class Offer(NamedTuple):
    key: Hashable  # offers with one key mean the same
    entry: dict[str, Any]


def read_placement(client: Client, job: str, known: PlacementView | None, wait: float) -> PlacementView:
    """Waits that long for one that differs from the `known`."""
    params = {"after": known and known.version, "wait": wait}
    answer = client.request("GET", f"jobs/{segment(job)}/placement", params=params)
    try:
        return msgspec.convert(answer, PlacementView)
    except msgspec.ValidationError as error:
        raise UserError(f"its answer is not a placement: {error}") from None


class Ledger:
    """Every entry says which round or recovery it is for, so the service ignores one that comes twice or late."""

    def __init__(self, client: Client, job: str, view: PlacementView | None, changed: Callable[[], None]) -> None:
        self.view = view
        self._client, self._job, self._changed = client, job, changed
        self._wanted: Offer | None = None
        self._notices: deque[dict[str, Any]] = deque(maxlen=4)
        self._offered = asyncio.Event()
        self._in_order = asyncio.Lock()  # or a job's end could overtake its registration
        self._troubles: dict[str, str | None] = {}

    async def first_look(self, seconds: float) -> None:
        """A refusal is a mistake in the set-up, and is raised. A service that is away must not keep the job back."""
        try:
            self.view = await asyncio.wait_for(in_thread(partial(self._look, 0)), seconds)
        except ServiceError as error:
            if error.status < 500:
                raise
            self._note("read", error)
        except (UserError, TimeoutError) as error:
            self._note("read", error)

    async def follow(self) -> None:
        while True:
            try:
                self.view = await in_thread(partial(self._look, POLL_SECONDS))
            except UserError as error:
                self._note("read", error)
                await asyncio.sleep(random.uniform(0.5, 1.5))
            else:
                self._note("read", None)
                self._changed()

    def offer(self, wanted: Offer | None) -> None:
        """It is sent until the service has it, or until something else is wanted."""
        self._wanted = wanted
        if wanted:
            self._offered.set()

    def tell(self, notice: dict[str, Any]) -> None:
        """It is sent once, when no offer waits. Of those that pile up in an outage, the last few are kept."""
        self._notices.append(notice)
        self._offered.set()

    async def deliver(self) -> None:
        sent, sent_at = None, 0.0
        while await self._offered.wait():
            self._offered.clear()
            wanted = self._wanted
            if wanted is None or (wanted.key == sent and time.monotonic() - sent_at < _AGAIN_AFTER):
                await self._send_notice()
                continue
            if await self._send(wanted.entry):
                sent, sent_at = wanted.key, time.monotonic()
                self._offered.set()  # for the notices
            else:
                await asyncio.sleep(0.5)

    async def _send_notice(self) -> None:
        if not self._notices:
            return
        notice = self._notices[0]
        if not await self._send(notice) and self._troubles["write to"] == "away":
            await asyncio.sleep(0.5)
        elif self._notices[0] is notice:
            self._notices.popleft()
        self._offered.set()

    async def insist(self, entry: dict[str, Any], seconds: float) -> bool:
        self.offer(None)
        await asyncio.sleep(0)  # a notice that has just been told goes first
        try:
            async with asyncio.timeout(seconds):
                while not await self._send(entry):
                    await asyncio.sleep(0.5)
        except TimeoutError:
            return False
        return True

    async def _send(self, entry: dict[str, Any]) -> bool:
        try:
            async with self._in_order:
                await in_thread(partial(self._client.send, {"job": self._job, "source": "runner", **entry}))
        except UserError as error:
            self._note("write to", error)
            return False
        self._note("write to", None)
        return True

    def _look(self, wait: float) -> PlacementView:
        return read_placement(self._client, self._job, self.view, wait)

    def _note(self, verb: str, error: Exception | None) -> None:
        """A refusal is said even if an outage came first, since it will not pass."""
        is_refusal = isinstance(error, ServiceError) and error.status < 500
        trouble = "refused" if is_refusal else "away" if error else None
        if trouble != self._troubles.get(verb):
            if error:
                log.warning(
                    "cannot %s the service, and the job runs on without it: %s", verb, str(error) or "no answer"
                )
            else:
                log.info("can %s the service again", verb)
        self._troubles[verb] = trouble
