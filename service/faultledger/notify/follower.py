"""Hands decisions to a sink, in order and at least once, but for the repairs and checks that were withdrawn."""

import itertools
import time
from collections.abc import Callable, Collection
from functools import partial
from typing import TypeVar

from faultledger.backoff import Backoff
from faultledger.client import Client, ServiceError
from faultledger.consumers.claims import claim
from faultledger.consumers.retrying import WarnOnce, is_outage
from faultledger.consumers.stopping import GracefulStop
from faultledger.errors import UserError
from faultledger.model.decisions import DecisionJson
from faultledger.model.view_types import CheckView, RepairView
from faultledger.notify.cursor import Cursor
from faultledger.notify.sinks import DeliveryError

T = TypeVar("T")
Task = TypeVar("Task", RepairView, CheckView)

_POLL_SECONDS = 20
_SERVICE_PAUSE = 1
_FIRST_FOLD_PAUSE = 0.02
_FIRST_RETRY, _LONGEST_RETRY = 0.5, 60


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
        stopping: GracefulStop,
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
        backoff, delivered = Backoff(_FIRST_RETRY, _LONGEST_RETRY), True
        for attempt in itertools.count():
            if self._outstanding and _is_task(decision) and (why := self._why_not(decision)):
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
                delay = max(backoff.pause(), error.retry_after)
                self._warn(f"decision {decision['seq']}: {error}; trying again in {delay:g} s")
                time.sleep(delay)
        self._save(decision["seq"])
        return delivered

    def _why_not(self, decision: DecisionJson) -> str | None:
        """Why this task is not ours to carry out."""
        by, seq = self._claim_as, decision["seq"]
        if decision["action"] == "verify":
            return None if self._outstanding_tasks(self._client.checks, seq) else "that check is no longer called for"
        repairs = self._outstanding_tasks(self._client.repairs, seq)
        while by and repairs and repairs[0].claimed_by is None:  # a claim stands only once a worker has folded it
            repairs = until_answered(partial(claim, self._client, repairs, by), self._warn)
            if repairs and repairs[0].claimed_by is None:
                time.sleep(_SERVICE_PAUSE)
        if not repairs:
            return "that repair is no longer called for"
        return None if by in (None, repairs[0].claimed_by) else f"{repairs[0].claimed_by} has claimed that repair"

    def _outstanding_tasks(self, listing: Callable[[], list[Task]], seq: int) -> list[Task]:
        """That decision's, once all that is logged by now has been folded, since a hold there may withdraw it."""
        status = until_answered(self._client.cluster_status, self._warn)
        logged, backoff, waiting = status.position, Backoff(_FIRST_FOLD_PAUSE, _SERVICE_PAUSE), WarnOnce(self._warn)
        while True:
            tasks = [each for each in until_answered(listing, self._warn) if each.decision == seq]
            if not tasks or status.has_folded(logged):
                return tasks
            if (pause := backoff.pause()) == _SERVICE_PAUSE:
                waiting.update(f"decision {seq}: waiting for a worker to fold the log, which may have withdrawn it")
            time.sleep(pause)
            status = until_answered(self._client.cluster_status, self._warn)

    def _save(self, seq: int) -> None:
        if self._cursor:
            self._cursor.save(seq)


def _is_task(decision: DecisionJson) -> bool:
    """A check in shadow mode is taken as passed, so it is a record and never a task."""
    return decision["action"] == "repair" or (decision["action"] == "verify" and not decision.get("shadow"))


def until_answered(ask: Callable[[], T], warn: Callable[[str], None]) -> T:
    """Asks the service until it answers."""
    outage = WarnOnce(warn, "following again")
    while True:
        try:
            answer = ask()
        except UserError as error:
            if isinstance(error, ServiceError) and error.status == 409:
                outage.update(
                    "the cursor is past the last decision. After a restore, following goes on with "
                    "`faultledger resync`; on a new database, start again with --after 0"
                )
            elif is_outage(error):
                outage.update(f"{error}; trying again")
            else:
                raise
        else:
            outage.update(None)
            return answer
        time.sleep(_SERVICE_PAUSE)
