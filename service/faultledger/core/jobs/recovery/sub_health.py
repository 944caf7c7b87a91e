"""What a job does about hardware that works, but badly."""

from faultledger.core.fleet.job_rows import Job
from faultledger.core.jobs.recovery import strategies
from faultledger.core.jobs.recovery.steps import (
    Phase,
    answered,
    await_placement,
    begin,
    finish,
    issue_step,
    reserve_spares,
)
from faultledger.core.jobs.rows import JobFault
from faultledger.core.kernel.context import Context
from faultledger.model.times import SECOND, spell_span

SWITCH_TIME = 60 * SECOND


def to_act_on(job: Job, faults: list[JobFault]) -> list[JobFault]:
    """A hot switch moves one pod at a time, and never rank 0's."""
    if job.settings.sub_health != "hotSwitch":
        return [] if job.settings.sub_health == "ignore" else faults
    first = min((fault.pod for fault in faults if fault.pod), default=None)
    return [fault for fault in faults if first and fault.pod == first]


def open_recovery(ctx: Context, job: Job, faults: list[JobFault]) -> Phase:
    choice = job.settings.sub_health
    recovery = begin(ctx, job, "hot_switch" if choice == "hotSwitch" else "sub_health", faults)
    if choice == "graceExit":
        return strategies.save_and_exit(ctx, job)
    if choice == "forceExit":
        return strategies.reschedule(ctx, job, recovery.reason)
    issue_step(ctx, job, "hot_switch", recovery.reason, **reserve_spares(ctx, job))
    await_placement(ctx, job, SWITCH_TIME)
    return Phase.SWITCHING


def on_spare_placed(ctx: Context, job: Job, _: None) -> Phase:
    answered(job, "placed")
    return strategies.try_strategy(ctx, job, "migration", "the new pod is placed")


def stop_switch(ctx: Context, job: Job, _: None) -> Phase:
    answered(job, "not_placed")
    issue_step(ctx, job, "stop_switch", f"no new pod was placed within {spell_span(SWITCH_TIME)}, so the job goes on")
    finish(ctx, job, "switch_stopped")
    return Phase.RUNNING
