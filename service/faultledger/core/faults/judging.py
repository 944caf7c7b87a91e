"""Works out each fault's levels, and whether it shows. The filters join in through their hooks."""

from faultledger.core.faults import life
from faultledger.core.fleet.demands import OWN_LEVEL
from faultledger.core.fleet.fault_rows import Episode, Fault, Quarantine, worst_of
from faultledger.core.fleet.policy import CodeSettings
from faultledger.core.kernel import quarantines
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.filter import Chain
from faultledger.core.kernel.signals import FaultJobsChanged, PolicyChanged
from faultledger.model.events import LevelChanged
from faultledger.model.levels import LEVEL, MANUALLY_SEPARATE, RESTART_BUSINESS
from faultledger.model.times import SECOND

ONCE_TTL = 5 * SECOND

_BY_LEVEL = ""  # the key of a quarantine that the level itself sets: no frequency rule can have this name


def judge_queued(ctx: Context) -> None:
    """The first stage. Judging one fault may queue others, as a trigger does its culprits."""
    state, queue = ctx.state, ctx.to_judge
    while queue:
        for key in list(queue):
            fault = queue.pop(key)
            if fault.episode:
                _judge(ctx, fault, fault.episode, ctx.code_of(fault))
            if fault.quarantines:
                quarantines.time_waits(ctx, fault)
            if fault.episode is None and life.forgetting.due(fault) is None:
                life.remember(ctx, fault)
            state.file_activity(fault)
            state.save(fault)
            ctx.touched.add(fault.node)


def _judge(ctx: Context, fault: Fault, episode: Episode, settings: CodeSettings) -> None:
    """Works out the fault's levels, and whether it shows, afresh."""
    level = settings.level or episode.kept_level or episode.reported_level or settings.catalogue_level
    level = level or ctx.state.policy.unknown_level
    ttl = settings.ttl if episode.reported_ttl is None else episode.reported_ttl
    if ttl is None and episode.once and LEVEL[level].severity <= RESTART_BUSINESS.severity:
        ttl = ONCE_TTL
    episode.ttl = ttl
    if ttl is not None or fault.timers:
        life.expiry.keep(ctx, fault, episode.last_at + ttl if episode.open and ttl is not None else None)

    levels_before, episode.levels = episode.levels, [(level, OWN_LEVEL)]
    _apply_filters(ctx, fault, episode, settings)
    if levels_before and levels_before != episode.levels:
        text = f"it is now {_spell_levels(episode.levels)}; it was {_spell_levels(levels_before)}"
        change = LevelChanged(worst_of(levels_before)[0], worst_of(episode.levels)[0], episode.message)
        ctx.note_fault(fault, change.kind, text, episode.position, data=change)
    if episode.visible:
        _hold_for_operator(ctx, fault, episode)
    life.record(ctx, fault, episode)

    if episode.open or life.must_show(ctx, episode):
        return
    if episode.visible:
        # If no filter keeps it, it closed while it was being delayed, and shows for this instant.
        lasting = life.lasting_effect(ctx, fault, episode)
        life.episode_end.keep(ctx, fault, lasting[0] if lasting else ctx.now)
    else:
        life.end_episode(ctx, fault, episode)


def _spell_levels(levels: list[tuple[str, str]]) -> str:
    return ", ".join(level if rule == OWN_LEVEL else f"{level} by {rule}" for level, rule in levels)


def _apply_filters(ctx: Context, fault: Fault, episode: Episode, settings: CodeSettings) -> None:
    chain: Chain = settings.chain
    for each in chain.judge:
        each.judge(ctx, fault, episode)
    hiding, reason = None, "no filter hides it now"
    for each in chain.hides:
        found = each.hides(ctx, fault, episode)
        if found and (each.hides_exposed or not any(other.exposes(episode) for other in chain.all)):
            hiding, reason = each.name, found
            break
    if hiding != episode.hiding:
        episode.hiding = hiding
        episode.hidden_by = episode.hidden_by or hiding
        ctx.note_fault(fault, "hidden" if hiding else "visible", reason, episode.position)
    shows_first_time = hiding is None and episode.visible_at is None
    if shows_first_time:
        episode.visible_at = ctx.now
    for each in chain.raises:
        for level in each.raises(ctx, fault, episode):
            episode.levels.append((level, each.name))
    for each in chain.judged:
        each.judged(ctx, fault, episode)
    for each in chain.showed if shows_first_time else ():
        each.showed(ctx, fault, episode)


def _hold_for_operator(ctx: Context, fault: Fault, episode: Episode) -> None:
    """ManuallySeparateNPU outlives its fault, as a quarantine that only an operator lifts."""
    for level, _ in episode.levels:
        if level == MANUALLY_SEPARATE.name and _BY_LEVEL not in fault.quarantines:
            fault.quarantines[_BY_LEVEL] = Quarantine(
                order=ctx.next_order(),
                level=level,
                rule=OWN_LEVEL,
                reason=f"{ctx.code_name(fault)}: {MANUALLY_SEPARATE.consequence}",
                since=ctx.now,
                causes=[episode.position],
            )


def follow_policy(ctx: Context, change: PolicyChanged) -> None:
    for fault in ctx.state.all_active():
        _follow_policy(ctx, fault, keep_level=change.is_upgrade)  # nobody chose an upgrade's new levels


def _follow_policy(ctx: Context, fault: Fault, *, keep_level: bool) -> None:
    episode, held = fault.episode, fault.quarantines.get(_BY_LEVEL)
    if episode is None:
        return
    was_by_policy = episode.levels[0][0] == MANUALLY_SEPARATE.name
    if keep_level and ctx.state.policy.level_of(fault.code, episode.reported_level) != episode.levels[0][0]:
        episode.kept_level = episode.levels[0][0]
    new_level = ctx.state.policy.level_of(fault.code, episode.kept_level or episode.reported_level)
    episode.predates_jobs = False  # its filter sets it again, if that is still on
    if held and held.causes == [episode.position] and was_by_policy and new_level != MANUALLY_SEPARATE.name:
        del fault.quarantines[_BY_LEVEL]
    for owner in episode.memory.keys() - {each.name for each in ctx.code_of(fault).chain.all}:
        del episode.memory[owner]
    ctx.judge_later(fault)


def follow_jobs(ctx: Context, fault: Fault, episode: Episode) -> None:
    """Has a fault judged again once jobs have come to its target, or left it."""
    jobs = ctx.state.jobs_on(fault.node, fault.device)
    if jobs != episode.jobs:
        ctx.emit(FaultJobsChanged(episode))
    ctx.state.attach_jobs(fault, jobs)
    ctx.judge_later(fault)
