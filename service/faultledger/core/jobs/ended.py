"""What is remembered of an ended job, and for how long.

Nearly every job ends with nothing to hand on to a later attempt. The state keeps those for a day, so that its size
follows the fleet and not the days. The history of all jobs is in their audit records.
"""

from faultledger.core.fleet.job_rows import Job
from faultledger.core.jobs.rows import EndedJob
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.timers import housekeeping, row_removal
from faultledger.model.times import DAY

SHORT_MEMORY = DAY
LONG_MEMORY = 30 * DAY


def remember(ctx: Context, key: str, attempt: int, job: Job | None) -> None:
    ended = EndedJob(key=key, attempt=attempt, job=job)
    ctx.state.put(ended)
    _forgetting.set(ctx, ended, ctx.now + SHORT_MEMORY)


@housekeeping("forget_job")
def _forgetting(ctx: Context, ended: EndedJob, _: str) -> None:
    if ended.job and not _has_more_to_it(ended.job, ended.attempt):
        ended.job = None
    if ended.job or ended.attempt:  # no entry can be for an attempt before the first
        row_removal.set(ctx, ended, ctx.now + LONG_MEMORY - SHORT_MEMORY)
    else:
        ctx.state.remove(ended)


def _has_more_to_it(job: Job, last_attempt: int) -> bool:
    is_requeued = last_attempt != job.attempt  # Slurm's epilog already gives the next attempt's number
    return is_requeued or job.placed_by == "owner" or bool(job.recoveries or job.crashes or job.memory)
