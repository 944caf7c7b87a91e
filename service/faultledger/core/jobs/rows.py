"""The rows that only this feature reads, and what a step has left for its stage."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, Self

from msgspec.structs import replace

from faultledger.core.fleet.job_rows import Job, JobSettings
from faultledger.core.fleet.rows import Row, Stored
from faultledger.core.fleet.state import RowIndex, State, discard
from faultledger.core.kernel.context import Context
from faultledger.model.times import DAY

# Of an ended job: see `EndedJob`.
SHORT_MEMORY = DAY
LONG_MEMORY = 30 * DAY


class Effect(IntEnum):
    DEGRADES = 0
    INTERRUPTS = 1
    ISOLATES = 2


class JobFault(Stored, kw_only=True):
    """A fault, quarantine, hold or agent's report, as it bears on one pod."""

    origin: str  # tells it from the job's other faults; compared, and never read
    pod: int | None
    ranks: list[int]
    level: str
    rule: str
    reason: str
    causes: list[int]
    code: str | None = None
    hardware: bool = True
    retry: str | None = None
    interrupts: bool = True
    isolates: bool = False
    short_lived: bool = False  # it belongs to the attempt that it came under
    on_probation: bool = False
    symptom: str | None = None
    is_culprit: bool = False  # by the job agent's report
    lost: bool = False  # the job's agent gets no answer from the pod

    @property
    def effect(self) -> Effect:
        return Effect.ISOLATES if self.isolates else Effect.INTERRUPTS if self.interrupts else Effect.DEGRADES


class Impact(Row, kw_only=True):
    """What is wrong with one job on one node."""

    kind = "impact"
    job: str
    node: str
    faults: list[JobFault] = []
    # By origin, the worst effect that the job has dealt with. The same fault is news again once it gets worse.
    handled: dict[str, Effect] = {}

    def unhandled(self) -> list[JobFault]:
        return [fault for fault in self.faults if fault.effect > self.handled.get(fault.origin, -1)]

    def mark_handled(self, faults: list[JobFault]) -> None:
        for fault in faults:
            self.handled[fault.origin] = max(fault.effect, self.handled.get(fault.origin, Effect.DEGRADES))


class Allocation(Row, kw_only=True):
    """The scheduler's registration of a job, once the job's own token has placed or ended it."""

    kind = "allocation"
    shares: dict[str, list[str]]  # by node: its devices, or none for all of it. Empty once the scheduler has ended it.
    attempt: int | None
    settings: JobSettings
    user: str | None = None
    account: str | None = None


class EndedJob(Row, kw_only=True):
    """Remembers an ended job, so that a later attempt continues it and a late entry does not bring it back.

    Nearly every job ends with nothing to hand on. Those go after a day, so that the state follows the fleet and not
    the days. The history of all jobs is in their audit records.
    """

    kind = "ended_job"
    attempt: int
    job: Job | None = None  # with the recovery that was open
    is_recent: bool = False

    def after_expiry(self) -> Self | None:
        if not (self.is_recent and self.expires):
            return None
        job = self.job if self.job and self._has_more_to_it(self.job) else None
        if job is None and self.attempt == 0:  # no entry can be for an earlier one
            return None
        return replace(self, job=job, is_recent=False, expires=self.expires + LONG_MEMORY - SHORT_MEMORY)

    def _has_more_to_it(self, job: Job) -> bool:
        is_requeued = self.attempt != job.attempt  # Slurm's epilog already gives the next attempt's number
        return is_requeued or job.placed_by == "owner" or bool(job.recoveries or job.crashes or job.memory)


class ImpactIndex(RowIndex):
    kinds = (Impact,)

    def __init__(self, state: State) -> None:
        self.by_job: dict[str, dict[str, Impact]] = {}  # and by node

    def changed(self, old: Impact | None, new: Impact | None) -> None:
        if old:
            discard(self.by_job, old.job, old.node)
        if new:
            self.by_job.setdefault(new.job, {})[new.node] = new


def impacts_of(state: State, job: str) -> Mapping[str, Impact]:
    """By node."""
    return state.index(ImpactIndex).by_job.get(job, {})


class JobQueue:
    """Jobs act last, once the standings and repairs are out."""

    def __init__(self) -> None:
        self.events: dict[str, list[tuple[str, Any]]] = {}
        self.reported: dict[str, list[JobFault]] = {}  # what a job agent or a stress test found


def tell_job(ctx: Context, job: Job, event: str, detail: Any = None) -> None:
    ctx.queue(JobQueue).events.setdefault(job.key, []).append((event, detail))


def report_faults(ctx: Context, job: Job, faults: list[JobFault]) -> None:
    ctx.queue(JobQueue).reported.setdefault(job.key, []).extend(faults)
