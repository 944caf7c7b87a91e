"""What the scheduler says of a node. What it does to one on purpose is no fault."""

from faultledger.core.context import Context
from faultledger.core.repairs import routine
from faultledger.core.rows import Absence, SchedulerRow
from faultledger.core.rule import Rule, figures
from faultledger.core.rules.planned_work import DuringWork
from faultledger.core.rules.silent_nodes import silent_fault
from faultledger.core.timers import timer
from faultledger.model.entries import SchedulerState
from faultledger.model.values import micros

_KEPT_OF_MESSAGE = 200


class Absences(Rule):
    """How long an announced reboot is excused, and how long after the scheduler its agent may come back."""

    name = "absence"
    section = figures(name, reboot=(micros, "30m"), grace=(micros, "2m"))


def hear(ctx: Context, entry: SchedulerState) -> None:
    state = ctx.state
    key = state.resolve_node(entry.node)
    earlier = state.scheduler.get(key) or SchedulerRow(key=key, name=entry.node, since=ctx.now, position=0)
    is_as_before = (earlier.down, earlier.drained) == (entry.down, entry.drained)
    said = SchedulerRow(
        key=key,
        name=entry.node,
        since=earlier.since if is_as_before else ctx.now,
        position=ctx.position,
        down=entry.down,
        drained=entry.drained,
        busy=entry.busy,
        cpu_only=entry.cpu_only,
        off=entry.off and not entry.down,
        rebooting=entry.rebooting and not entry.down,
        was_down=entry.off and (earlier.down or earlier.was_down),
        message=entry.message and entry.message[:_KEPT_OF_MESSAGE],
    )
    if said.down or said.drained or said.busy or said.off or said.rebooting:
        state.put(said)
    elif key in state.scheduler:
        state.remove(earlier)
    if (earlier.off, earlier.rebooting, earlier.down) != (said.off, said.rebooting, said.down):
        _follow_absence(ctx, earlier, said)
    _judge_again(ctx, key)


def _follow_absence(ctx: Context, earlier: SchedulerRow, said: SchedulerRow) -> None:
    state, rule = ctx.state, ctx.state.policy.rule(Absences)
    absence = state.table(Absence).get(said.key)
    if earlier.off and said.down:
        routine.ask(ctx, said.key, "it did not wake when the scheduler asked")
    elif earlier.off and not said.off and earlier.was_down:
        routine.ask(ctx, said.key, "it was down before the scheduler powered it down")
    elif earlier.off and not said.off:
        routine.excuse_boots(ctx, said.key)
    if rule and (said.off or said.rebooting):
        reason = "the scheduler has powered it down" if said.off else "the scheduler is rebooting it"
        state.put(absence := Absence(key=said.key, reason=reason))
        if not said.off:
            _running_out.set(ctx, absence, ctx.now + rule.setting["reboot"])
        if (silence := silent_fault(state, said.key)) and silence.episode:
            DuringWork.on(silence.episode)  # its agent stopped before we heard why
    elif absence and rule and not said.down:
        _running_out.set(ctx, absence, ctx.now + rule.setting["grace"])
    elif absence and not (rule and earlier.rebooting):  # Slurm gives up on a reboot after a minute, by default
        state.remove(absence)


@timer("end_absence", str)
def _running_out(ctx: Context, absence: Absence, _: str) -> None:
    ctx.state.remove(absence)
    _judge_again(ctx, absence.key)


def _judge_again(ctx: Context, key: str) -> None:
    ctx.touch(key)
    silence = silent_fault(ctx.state, key)
    for fault in ctx.state.active_on(key):
        if fault is silence or (fault.episode and DuringWork.of(fault.episode)):
            ctx.judge_later(fault)
