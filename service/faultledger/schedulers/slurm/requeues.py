"""Requeues the Slurm jobs that have opted in, when they are told to `reschedule`.

It keeps no record of its own. A decision is for one attempt, and a requeue raises Slurm's count of restarts, so Slurm
itself shows whether a decision has been carried out, whoever did that and whenever.
"""

import re
import time

from faultledger.client import ServiceError
from faultledger.errors import UserError
from faultledger.model.answers import Listing
from faultledger.model.view_types import JobSummary
from faultledger.schedulers.apply.context import ApplyContext
from faultledger.schedulers.scheduler import JobUpdate
from faultledger.schedulers.slurm.scheduler import Slurm

_JOB = re.compile(r"slurm-([0-9]+)", re.IGNORECASE)
_LONGEST_POLL = 20.0
_RETRY = 3.0


class Requeues:
    def __init__(self, ctx: ApplyContext, slurm: Slurm) -> None:
        self._ctx, self._slurm = ctx, slurm
        self._outcomes: dict[int, JobUpdate | None] = {}  # of the decisions that await a placement
        self._seq = 0

    def once(self) -> bool:
        """False if Slurm has refused a requeue."""
        listing = self._ctx.client.get("jobs", Listing[JobSummary])
        self._seq, earlier, outcomes = listing.seq, self._outcomes, {}
        for job in listing.items:
            awaited = job.recovery.awaiting if job.recovery and _JOB.fullmatch(job.job) else ()
            for decision in (each for each in awaited if each["action"] == "reschedule"):
                seq, before = decision["seq"], earlier.get(decision["seq"])
                if decision.get("shadow") and not self._ctx.dry_run:
                    continue
                is_settled = seq in earlier and (before is None or before.ok)
                outcome = outcomes[seq] = before if is_settled else self._carry_out(job.job, seq)
                if outcome and outcome != before:
                    self._ctx.show(outcome)
        self._outcomes = outcomes
        return all(outcome.ok for outcome in outcomes.values() if outcome)

    def run(self, interval: float) -> None:
        """Slurm starts a requeued job only after two minutes, so the drain need not come first."""
        while True:
            try:
                self.once()
                self._await_reschedule(time.monotonic() + interval)
            except UserError:  # the applier meets the same trouble, and says so
                time.sleep(_RETRY)

    def _await_reschedule(self, deadline: float) -> None:
        while (left := deadline - time.monotonic()) > 0:
            wait = round(min(left, _LONGEST_POLL), 3)
            decisions, self._seq = self._ctx.client.decisions(self._seq, wait=wait, shadow=None)
            if any(decision["action"] == "reschedule" for decision in decisions):
                return

    def _carry_out(self, name: str, seq: int) -> JobUpdate | None:
        try:
            job = self._ctx.client.job(name)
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
        if self._ctx.dry_run:
            return JobUpdate(name, seq, True, "would be requeued in Slurm")
        refusal = self._slurm.requeue(job_id)
        return JobUpdate(
            name, seq, not refusal, f"not requeued in Slurm: {refusal}" if refusal else "requeued in Slurm"
        )
