"""Requeues the Slurm jobs that have opted in, when they are told to `reschedule`.

It keeps no record of its own. A decision is for one attempt, and a requeue raises Slurm's count of restarts, so Slurm
itself shows whether a decision has been carried out, whoever did that and whenever.
"""

import re
import time
from collections.abc import Callable

import msgspec
from msgspec import Struct

from faultledger.client import Client, ServiceError
from faultledger.errors import UserError
from faultledger.model.view_types import JobSummary
from faultledger.schedulers.slurm.scheduler import Slurm

_JOB = re.compile(r"slurm-([0-9]+)", re.IGNORECASE)
_LONGEST_POLL = 20.0
_RETRY = 3.0


class JobUpdate(Struct, frozen=True):
    """What `apply` did, for people."""

    job: str
    decision: int
    ok: bool
    message: str


class Requeues:
    def __init__(self, client: Client, slurm: Slurm, *, dry_run: bool, show: Callable[[JobUpdate], None]) -> None:
        self._client, self._slurm, self._dry_run, self._show = client, slurm, dry_run, show
        self._outcomes: dict[int, JobUpdate | None] = {}  # of the decisions that await a placement
        self._seq = 0

    def once(self) -> bool:
        """False if Slurm has refused a requeue."""
        listing = self._client.request("GET", "jobs")
        self._seq, earlier, outcomes = listing["seq"], self._outcomes, {}
        for job in msgspec.convert(listing["items"], list[JobSummary]):
            awaited = job.recovery.awaiting if job.recovery and _JOB.fullmatch(job.job) else ()
            for order in (each for each in awaited if each["action"] == "reschedule"):
                seq, before = order["seq"], earlier.get(order["seq"])
                if order.get("shadow") and not self._dry_run:
                    continue
                is_settled = seq in earlier and (before is None or before.ok)
                outcome = outcomes[seq] = before if is_settled else self._carry_out(job.job, seq)
                if outcome and outcome != before:
                    self._show(outcome)
        self._outcomes = outcomes
        return all(outcome.ok for outcome in outcomes.values() if outcome)

    def run(self, interval: float) -> None:
        while True:
            try:
                self.once()
                self._await_order(time.monotonic() + interval)
            except UserError:  # the applier meets the same trouble, and says so
                time.sleep(_RETRY)

    def _await_order(self, deadline: float) -> None:
        while (left := deadline - time.monotonic()) > 0:
            wait = round(min(left, _LONGEST_POLL), 3)
            decisions, self._seq = self._client.decisions(self._seq, wait=wait, shadow=None)
            if any(decision["action"] == "reschedule" for decision in decisions):
                return

    def _carry_out(self, name: str, seq: int) -> JobUpdate | None:
        try:
            job = self._client.job(name)
        except ServiceError as error:
            if error.status == 404:
                return None
            raise
        is_awaited = job.recovery and any(each["seq"] == seq for each in job.recovery.awaiting)
        if not is_awaited or not job.settings.get("requeue") or job.settings.get("runner"):
            return None
        job_id, attempt = name.partition("-")[2], job.settings.get("attempt") or 0
        if self._slurm.running_attempt(job_id) != attempt:
            return None
        if self._dry_run:
            return JobUpdate(name, seq, True, "would be requeued in Slurm")
        refusal = self._slurm.requeue(job_id)
        return JobUpdate(
            name, seq, not refusal, f"not requeued in Slurm: {refusal}" if refusal else "requeued in Slurm"
        )
