"""What a job has spent in shadow mode, to be given back on the return to live."""

from faultledger.core.fleet.job_rows import Job, Recovery
from faultledger.core.fleet.rows import Memory


class JobInShadow(Memory, kw_only=True):
    owner = "shadow"
    crashes: int = 0
    failed: bool = False


def crashes_forgiven(job: Job) -> None:
    if in_shadow := JobInShadow.of(job):
        in_shadow.crashes = 0


def crash_counted(job: Job, recovery: Recovery) -> None:
    if recovery.shadow:
        JobInShadow.on(job).crashes += 1


def job_failed(job: Job, recovery: Recovery) -> None:
    if recovery.shadow or JobInShadow.of(job):
        JobInShadow.on(job).failed = recovery.shadow


def restore_job(job: Job) -> bool:
    """Refunds the crashes that were counted in shadow. True if the job last failed there."""
    in_shadow = JobInShadow.take(job) or JobInShadow()
    job.crashes -= in_shadow.crashes
    return in_shadow.failed
