"""Hands decisions to a sink, in order and at least once, but for the orders that no longer stand."""

import itertools
import time
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, TypeVar

import msgspec

from faultledger.client import Client, ServiceError, Unreachable
from faultledger.consumers.claims import claim
from faultledger.consumers.stopping import Stopping
from faultledger.model.decisions import DecisionJson
from faultledger.model.view_types import RepairView
from faultledger.notify.cursor import Cursor
from faultledger.notify.sinks import DeliveryError

T = TypeVar("T")

_POLL_SECONDS = 20
_SERVICE_PAUSE = 1
_FIRST_FOLD_PAUSE = 0.02
_FIRST_RETRY, _LONGEST_RETRY = 0.5, 60
_ORDERS = {"repair": ("repairs", "repair"), "verify": ("checks", "check")}  # by action: its listing, and its noun


class Follower:
    def __init__(
        self,
        client: Client,
        deliver: Callable[[DecisionJson], None],
        *,
        cursor: Cursor | None,
        actions: Collection[str],
        shadow: bool,
        outstanding: bool,
        claim_as: str | None = None,
        retries: int | None,
        stopping: Stopping,
        warn: Callable[[str], None],
    ) -> None:
        self._client = client
        self._deliver = deliver
        self._cursor = cursor
        self._actions = actions
        self._shadow = shadow
        self._outstanding = outstanding
        self._claim_as = claim_as
        self._retries = retries
        self._stopping = stopping
        self._warn = warn

    def run(self, after: int, until: int | None = None) -> bool:
        """Follows for ever, or up to the `seq` given. False if a decision was given up on."""
        complete = True
        while until is None or after < until:
            decisions, covered = self._page(after, patient=until is None)
            for decision in decisions:
                if not self._actions or decision["action"] in self._actions:
                    complete &= self._handle(decision)
            if covered != after:
                self._save(after := covered)
            elif until is not None:
                break
        return complete

    def _page(self, after: int, *, patient: bool) -> tuple[list[DecisionJson], int]:
        if not patient:
            return self._client.decisions(after, shadow=self._shadow)
        return until_answered(
            lambda: self._client.decisions(after, wait=_POLL_SECONDS, shadow=self._shadow), self._warn
        )

    def _handle(self, decision: DecisionJson) -> bool:
        pause, delivered = _FIRST_RETRY, True
        for attempt in itertools.count():
            if self._outstanding and _is_order(decision) and (why := self._why_not(decision)):
                self._warn(f"decision {decision['seq']}: skipped, since {why}")
                break
            try:
                with self._stopping.deferred():
                    self._deliver(decision)
                    self._save(decision["seq"])
                return True
            except DeliveryError as error:
                if attempt == self._retries:
                    self._warn(f"decision {decision['seq']}: {error}; giving up on it")
                    delivered = False
                    break
                delay = max(pause, error.retry_after)
                self._warn(f"decision {decision['seq']}: {error}; trying again in {delay:g} s")
                time.sleep(delay)
                pause = min(pause * 2, _LONGEST_RETRY)
        self._save(decision["seq"])
        return delivered

    def _why_not(self, decision: DecisionJson) -> str | None:
        """Why this order is not ours to carry out."""
        listing, noun = _ORDERS[decision["action"]]
        by, order = self._claim_as, self._outstanding_order(listing, decision["seq"])
        withdrawn = f"that {noun} is no longer called for"
        if order is None:
            return withdrawn
        if by is None or decision["action"] != "repair":
            return None
        repairs = [msgspec.convert(order, RepairView)]
        while repairs and repairs[0].claimed_by is None:  # a claim stands only once a worker has folded it
            repairs = until_answered(partial(claim, self._client, repairs, by), self._warn)
            if repairs and repairs[0].claimed_by is None:
                time.sleep(_SERVICE_PAUSE)
        if not repairs:
            return withdrawn
        return None if repairs[0].claimed_by == by else f"{repairs[0].claimed_by} has claimed that repair"

    def _outstanding_order(self, listing: str, seq: int) -> dict[str, Any] | None:
        """As it is once all that is logged by now has been folded, since that may be a hold which withdraws it."""
        status = until_answered(self._client.status, self._warn)
        logged, pause = status["position"], _FIRST_FOLD_PAUSE
        while True:
            orders = until_answered(partial(self._client.request, "GET", listing), self._warn)["items"]
            order = next((each for each in orders if each["decision"] == seq), None)
            if order is None or status["folded"] >= min(logged, status["position"]):  # a restore shortens the log
                return order
            if pause < _SERVICE_PAUSE <= 2 * pause:
                self._warn(f"decision {seq}: waiting for a worker to fold the log, which may have withdrawn it")
            time.sleep(pause)
            pause = min(2 * pause, _SERVICE_PAUSE)
            status = until_answered(self._client.status, self._warn)

    def _save(self, seq: int) -> None:
        if self._cursor:
            self._cursor.save(seq)


def _is_order(decision: DecisionJson) -> bool:
    """A check in shadow mode is taken as passed, so it is a record and never an order."""
    return decision["action"] == "repair" or (decision["action"] == "verify" and not decision.get("shadow"))


def until_answered(ask: Callable[[], T], warn: Callable[[str], None]) -> T:
    """Asks the service until it answers."""
    said = None
    while True:
        try:
            answer = ask()
        except Unreachable as error:
            problem = f"{error}; trying again"
        except ServiceError as error:
            if error.status == 409:
                problem = (
                    "the cursor is past the last decision. After a restore, following goes on with "
                    "`faultledger resync`; on a new database, start again with --after 0"
                )
            elif error.status >= 500:
                problem = f"{error}; trying again"
            else:
                raise
        else:
            if said:
                warn("following again")
            return answer
        if problem != said:
            warn(said := problem)
        time.sleep(_SERVICE_PAUSE)
