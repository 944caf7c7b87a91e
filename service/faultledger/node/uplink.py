"""The agent's two lines to the service: the journal's entries, and heartbeats."""

import logging
import threading
import time
from collections.abc import Callable

from faultledger.client import Client, Unreachable
from faultledger.errors import UserError
from faultledger.model.view_types import OrdersView
from faultledger.node.journal import Journal

_BATCH = 200
_FOLD_SECONDS = 10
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
    def __init__(self, client: Client, journal: Journal) -> None:
        self._client, self._journal = client, journal
        self._lock = threading.Lock()
        self._unfolded = 0  # the position of the last entry sent

    def send(self) -> None:
        """All that waits, in order. If the service cannot be had, it raises `UserError` and nothing is lost."""
        with self._lock:
            while batch := self._journal.oldest(_BATCH):
                receipt = self._client.append(batch)
                for rejected in receipt.rejected:
                    log.error("the service rejected %.500r: %s", batch[rejected.index], rejected)
                self._unfolded = receipt.position or self._unfolded
                self._journal.sent(batch)

    def orders(self, node: str) -> OrdersView:
        """As they stand after all that this agent has said, so that it never acts on an order that it has answered."""
        self.send()
        deadline = time.monotonic() + _FOLD_SECONDS
        while (position := self._unfolded) and (status := self._client.status())["folded"] < position:
            if status["position"] < position:
                break  # the database was restored
            if time.monotonic() > deadline:
                raise Unreachable("the service has not yet folded this node's entries")
            time.sleep(0.2)
        return self._client.orders(node)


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
