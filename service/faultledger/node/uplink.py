"""The agent's two lines to the service: the journal's entries, and heartbeats."""

import logging
import threading
import time
from collections.abc import Callable

import msgspec

from faultledger.client import Client, Receipt, ServiceError, Unreachable
from faultledger.errors import UserError
from faultledger.model.view_types import OrdersView
from faultledger.node.journal import Journal
from faultledger.node.reports import Entry

_BATCH = 200
_FOLD_SECONDS = 2
_DUPLICATE_SECONDS = 86400  # well within the time for which the service knows an id
_FIRST_INTERVAL = 15.0
_LONGEST_RETRY = 5.0

log = logging.getLogger(__name__)


class Trouble:
    """Logs a failure when it begins, changes and ends, and not at each try."""

    def __init__(self, work: str) -> None:
        self._work, self._last = work, ""

    def note(self, error: UserError) -> None:
        if str(error) != self._last:
            log.warning("%s: %s", self._work, error)
        self._last = str(error)

    def clear(self) -> None:
        if self._last:
            log.info("%s: the service answers again", self._work)
        self._last = ""


class Sender:
    def __init__(self, client: Client, node: str, journal: Journal) -> None:
        self._client, self._node, self._journal = client, node, journal
        self._lock = threading.Lock()
        self._unfolded: tuple[Entry, float] | None = None  # the last entry sent, and when

    def send(self) -> None:
        """All that waits, in order. If the service cannot be had, it raises `UserError` and nothing is lost."""
        with self._lock:
            while batch := self._journal.oldest(_BATCH):
                receipt = self._append(batch)
                rejected = {each.index: each for each in receipt.rejected}
                for index, reason in rejected.items():
                    log.error("the service rejected %.500r: %s", batch[index], reason)
                if taken := [entry for index, entry in enumerate(batch) if index not in rejected]:
                    self._unfolded = None if receipt.folded else (taken[-1], time.monotonic())
                self._journal.sent(batch)

    def orders(self) -> OrdersView:
        """As they stand after all that this agent has said, so that it never acts on an order that it has answered."""
        self.send()
        with self._lock:
            # A node's token may not read how far the fold is, but may wait on a duplicate.
            is_recent = self._unfolded and time.monotonic() - self._unfolded[1] < _DUPLICATE_SECONDS
            if self._unfolded and is_recent and not self._append([self._unfolded[0]]).folded:
                raise Unreachable("the service has not yet folded this node's entries")
            self._unfolded = None
        return self._client.orders(self._node)

    def _append(self, entries: list[Entry]) -> Receipt:
        try:
            return self._client.append(entries, wait=_FOLD_SECONDS)
        except ServiceError as error:
            if error.status != 403 or not error.problem.get("rejected"):
                raise
            # Under the wrong token all must wait. Under the right one, a forbidden entry must not hold up the rest.
            self._client.heartbeat(self._node)
            return msgspec.convert(error.problem, Receipt)


class Heartbeats:
    """They have a thread and a connection of their own, and touch no disk, so that nothing else holds them up."""

    def __init__(self, client: Client, node: str, interval: float | None) -> None:
        self._client, self._node, self._fixed = client, node, interval
        self.interval = interval or _FIRST_INTERVAL

    def run(self, stopping: threading.Event, heard: Callable[[OrdersView], None]) -> None:
        trouble = Trouble("heartbeats")
        while not stopping.is_set():
            began, pause = time.monotonic(), min(self.interval, _LONGEST_RETRY)
            try:
                orders = self._client.heartbeat(self._node)
            except UserError as error:
                trouble.note(error)
            else:
                trouble.clear()
                pause = self.interval = self._fixed or orders.interval
                heard(orders)
            stopping.wait(began + pause - time.monotonic())
