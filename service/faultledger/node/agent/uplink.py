"""The agent's two lines to the service: the journal's entries, and heartbeats."""

import logging
import threading
import time
from collections.abc import Callable

import msgspec

from faultledger.client import Client, Receipt, ServiceError, Unreachable
from faultledger.errors import UserError
from faultledger.model.abilities import Ability
from faultledger.model.times import to_micros
from faultledger.model.view_types import OrdersView, RepairView, TaskView
from faultledger.node.agent.clock import AgentClock, steady
from faultledger.node.agent.journal import Journal
from faultledger.node.agent.reports import Entry

_BATCH = 200
_FOLD_SECONDS = 2
_DUPLICATE_SECONDS = 86400  # well within the time for which the service knows an id
_FIRST_INTERVAL = 15.0
_LONGEST_RETRY = 5.0
_LONGEST_WAIT = 10.0

log = logging.getLogger(__name__)


def claimant(journal: Journal) -> str:
    """With the boot id in a claim, a reboot is done once and proved even on a node whose disk keeps nothing."""
    return f"agent:{journal.page.boot_id}"


def is_claimed_by_earlier_boot(order: RepairView | TaskView, journal: Journal) -> bool:
    return (order.claimed_by or "").startswith("agent:") and order.claimed_by != claimant(journal)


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
        self.node_refusal: str | None = None  # why the last `node` entry was refused, as it may be under a hold

    def send(self) -> None:
        """All that waits, in order. If the service cannot be had, it raises `UserError` and nothing is lost."""
        with self._lock:
            if not self._journal.is_dating:
                orders = self._ask()
                outlived = (each for each in orders.repairs if is_claimed_by_earlier_boot(each, self._journal))
                booted_after = max((to_micros(each.since) for each in outlived), default=0)
                self._journal.begin_dating(booted_after, is_known=orders.registered)
            while batch := self._journal.oldest(_BATCH):
                receipt = self._append(batch)
                rejected = {each.index: each for each in receipt.rejected}
                for index, reason in rejected.items():
                    if reason.reason.startswith("conflict"):  # a boot or a line that was told before, at another time
                        if batch[index]["type"] == "repair":
                            self._journal.forget_boot_time()
                    elif batch[index]["type"] != "node" or reason.reason != self.node_refusal:
                        log.error("the service rejected %.500r: %s", batch[index], reason)
                for index, entry in enumerate(batch):
                    if entry["type"] == "node":
                        self.node_refusal = rejected[index].reason if index in rejected else None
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
        return self._ask()

    def _ask(self) -> OrdersView:
        asked = steady()
        orders = self._client.orders(self._node)
        self._journal.clock.set(orders.now, asked)
        return orders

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

    def __init__(self, client: Client, node: str, clock: AgentClock, interval: float | None) -> None:
        self._client, self._node, self._clock, self._fixed = client, node, clock, interval
        self.has_tried = threading.Event()
        self.interval = interval or _FIRST_INTERVAL
        self.can: list[Ability] | None = None

    def run(
        self, stopping: threading.Event, on_answer: Callable[[OrdersView], None], waits: Callable[[], bool]
    ) -> None:
        """For a few seconds, while `waits`, it only asks for the orders, which is no sign of life."""
        trouble, latest = Trouble("heartbeats"), time.monotonic() + _LONGEST_WAIT
        while not stopping.is_set():
            began, pause = time.monotonic(), min(self.interval, _LONGEST_RETRY)
            is_waiting = began < latest and waits()
            try:
                asked = steady()
                orders = self._client.orders(self._node) if is_waiting else self._client.heartbeat(self._node, self.can)
            except UserError as error:
                trouble.note(error)
            else:
                trouble.clear()
                pause = self.interval = self._fixed or orders.interval
                self._clock.set(orders.now, asked)
                on_answer(orders)
            self.has_tried.set()
            pause = min(pause, 1) if is_waiting else pause
            stopping.wait(began + pause - time.monotonic())
