"""What a job does about hardware that works, but badly."""

from faultledger.core.fold import Fold
from faultledger.core.job_rows import Job, Trouble
from faultledger.core.recovery import ladder
from faultledger.core.recovery.steps import Phase, answered, await_placement, begin, finish, reserve_spares, say
from faultledger.model.times import SECOND, spell_span

SWITCH_TIME = 60 * SECOND


def to_act_on(job: Job, troubles: list[Trouble]) -> list[Trouble]:
    """A hot switch moves one pod at a time, and never rank 0's."""
    if job.settings.sub_health != "hotSwitch":
        return [] if job.settings.sub_health == "ignore" else troubles
    first = min((trouble.pod for trouble in troubles if trouble.pod), default=None)
    return [trouble for trouble in troubles if first and trouble.pod == first]


def open_recovery(fold: Fold, job: Job, troubles: list[Trouble]) -> Phase:
    choice = job.settings.sub_health
    recovery = begin(fold, job, "hot_switch" if choice == "hotSwitch" else "sub_health", troubles)
    if choice == "graceExit":
        return ladder.save_and_exit(fold, job)
    if choice == "forceExit":
        return ladder.reschedule(fold, job, recovery.reason)
    say(fold, job, "hot_switch", recovery.reason, **reserve_spares(fold, job))
    await_placement(fold, job, SWITCH_TIME)
    return Phase.SWITCHING


def on_spare_placed(fold: Fold, job: Job, _: None) -> Phase:
    answered(job, "placed")
    return ladder.try_strategy(fold, job, "migration", "the new pod is placed")


def stop_switch(fold: Fold, job: Job, _: None) -> Phase:
    answered(job, "not_placed")
    say(fold, job, "stop_switch", f"no new pod was placed within {spell_span(SWITCH_TIME)}, so the job goes on")
    finish(fold, job, "switch_stopped")
    return Phase.RUNNING
