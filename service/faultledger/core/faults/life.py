"""How a fault closes, and how long it is remembered.

A `Fault` row is one code on one target, and stays long after its closing, so that a late report can be told from a
new one. Each opening is an `Episode`. A closed fault usually ends its episode at once, but a filter may keep it.
"""

from faultledger.core.fleet.fault_rows import Episode, Fault
from faultledger.core.kernel import quarantines
from faultledger.core.kernel.context import Context, ReturnReason
from faultledger.core.kernel.filter import cancel_judging
from faultledger.core.kernel.signals import FaultReleased
from faultledger.core.kernel.timers import timer
from faultledger.model.output import FaultRecord
from faultledger.model.times import DAY, spell_span

MEMORY = 30 * DAY
ONCE_MEMORY = 400 * DAY  # a kernel log keeps an event's line for as long as the node stays up

_SHOWED_AFTER_CLOSING = "echo"  # the rule that is named when no filter says that it kept a closed fault


@timer("expire", str)
def expiry(ctx: Context, fault: Fault, _: str) -> None:
    ttl = fault.episode.ttl if fault.episode else None
    close(ctx, fault, ReturnReason("expiry", f"{ctx.code_name(fault)} was not repeated within {spell_span(ttl or 0)}"))


def close(ctx: Context, fault: Fault, reason: ReturnReason, *, at_once: bool = False) -> None:
    """Closes an open fault. Unless `at_once`, a filter may keep its episode for a while."""
    episode = fault.episode
    if episode is None:
        return
    if episode.open:
        episode.open, episode.witnesses = False, {}
        fault.closed_at, fault.closed_by = ctx.now, reason.rule
        expiry.cancel(fault)
    if at_once or not (must_show(ctx, episode) or lasting_effect(ctx, fault, episode)):
        end_episode(ctx, fault, episode)
    ctx.touch(fault.node, fault.device, reason._replace(causes=(*episode.causes, *reason.causes)))
    ctx.judge_later(fault)


def must_show(ctx: Context, episode: Episode) -> bool:
    hiding = ctx.state.policy.filters.get(episode.hiding or "")
    return hiding is not None and hiding.must_show(episode)


def lasting_effect(ctx: Context, fault: Fault, episode: Episode) -> tuple[int, str] | None:
    """Until when, and by which filter, a closed fault keeps its effect."""
    ends = ((each.lasts_until(fault, episode), each.name) for each in ctx.code_of(fault).chain.all)
    return max(((until, name) for until, name in ends if until is not None), default=None)


@timer("end_episode", str)
def episode_end(ctx: Context, fault: Fault, _: str) -> None:
    lasting = fault.episode and lasting_effect(ctx, fault, fault.episode)
    rule = lasting[1] if lasting else _SHOWED_AFTER_CLOSING
    close(ctx, fault, ReturnReason(rule, f"{ctx.code_name(fault)} has stayed closed"), at_once=True)


def end_episode(ctx: Context, fault: Fault, episode: Episode) -> None:
    record(ctx, fault, episode)
    ctx.state.attach_jobs(fault, [])
    ctx.state.set_silences(fault, [])
    fault.episode, fault.was_once = None, episode.once
    expiry.cancel(fault)
    episode_end.cancel(fault)
    cancel_judging(fault)
    remember(ctx, fault)


def remember(ctx: Context, fault: Fault) -> None:
    needed_for = [each.remembers_for(fault) for each in ctx.state.policy.filters.values()] if fault.memory else []
    forgetting.set(ctx, fault, ctx.now + max([ONCE_MEMORY if fault.was_once else MEMORY, *needed_for]))


@timer("forget_fault", str)
def forgetting(ctx: Context, fault: Fault, _: str) -> None:
    """A fault that is still needed gets this timer again when it no longer is."""
    if not (fault.episode or fault.quarantines or fault.timers):
        ctx.state.remove(fault)
        ctx.touch(fault.node)


def overrule(ctx: Context, fault: Fault, reason: ReturnReason) -> None:
    """An operator's release: the fault closes, and nothing counts against it any more."""
    close(ctx, fault, reason, at_once=True)
    quarantines.lift_all(fault)
    ctx.emit(FaultReleased(fault))
    ctx.judge_later(fault)


def record(ctx: Context, fault: Fault, episode: Episode) -> None:
    if not ctx.keep_audit:
        return
    node, settings = ctx.state.nodes[fault.node], ctx.code_of(fault)
    latest = FaultRecord(
        position=episode.position,
        state_key=fault.key,
        node_key=fault.node,
        node=node.name,
        device=node.targets[fault.device].name,
        code=settings.name or fault.name,
        level=episode.worst[0],
        hardware=not settings.application,
        opened_at=episode.opened_at,
        visible_at=episode.visible_at,
        closed_at=fault.closed_at,
        closed_by=fault.closed_by,
        repeats=episode.repeats,
        hidden_by=episode.hidden_by,
        counted=episode.counted,
    )
    ctx.record(episode.position, latest)
