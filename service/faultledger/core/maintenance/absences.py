"""What the scheduler does to a node on purpose, as when it reboots it or powers it down, is no fault."""

from faultledger.core.fleet.node_rows import SchedulerRow
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.sections import figures
from faultledger.core.kernel.signals import SchedulerReported
from faultledger.core.kernel.timers import timer
from faultledger.core.maintenance.rows import Absence, DuringWork
from faultledger.model.fields import Micros
from faultledger.model.forms import PolicyObject, Written


class AbsenceSettings(PolicyObject, kw_only=True, frozen=True):
    reboot: Micros = Written("30m")  # how long an announced reboot is excused
    grace: Micros = Written("2m")  # how long after the scheduler its agent may come back


ABSENCE = figures("absence", AbsenceSettings)


def follow_scheduler(ctx: Context, report: SchedulerReported) -> None:
    earlier, now = report
    if (earlier.off, earlier.rebooting, earlier.down) != (now.off, now.rebooting, now.down):
        _follow_absence(ctx, earlier, now)
    _judge_again(ctx, now.key)


def _follow_absence(ctx: Context, earlier: SchedulerRow, said: SchedulerRow) -> None:
    state, settings = ctx.state, ABSENCE.of(ctx.state)
    absence = state.table(Absence).get(said.key)
    if settings and (said.off or said.rebooting):
        reason = "the scheduler has powered it down" if said.off else "the scheduler is rebooting it"
        state.put(absence := Absence(key=said.key, reason=reason))
        if not said.off:
            _running_out.set(ctx, absence, ctx.now + settings.reboot)
        if (silent := state.silent_fault(said.key)) and silent.episode:
            DuringWork.on(silent.episode)  # its agent stopped before the scheduler said why
    elif absence and settings and not said.down:
        _running_out.set(ctx, absence, ctx.now + settings.grace)
    elif absence and not (settings and earlier.rebooting):  # Slurm gives up on a reboot after a minute, by default
        state.remove(absence)


@timer("end_absence", str)
def _running_out(ctx: Context, absence: Absence, _: str) -> None:
    ctx.state.remove(absence)
    _judge_again(ctx, absence.key)


def _judge_again(ctx: Context, key: str) -> None:
    ctx.touch(key)
    silent = ctx.state.silent_fault(key)
    for fault in ctx.state.active_on(key):
        if fault is silent or (fault.episode and DuringWork.of(fault.episode)):
            ctx.judge_later(fault)
