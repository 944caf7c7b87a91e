"""The life of a fault: its opening, repeats, judging and closing. The rules join in through their hooks.

A `Fault` row is one code on one target, and stays long after its closing, so that a late report can be told from a
new one. Each opening is an `Episode`. A closed fault usually ends its episode at once, but a rule may keep it.
"""

from msgspec.structs import replace

from faultledger.core import quarantines, witnesses
from faultledger.core.compiled_policy import CodeSettings
from faultledger.core.context import MAX_CAUSES, Context, FallReason
from faultledger.core.demands import OWN_LEVEL
from faultledger.core.rows import Episode, Fault, Quarantine
from faultledger.core.rule import cancel_judging
from faultledger.core.rules.old_event import OldEvent
from faultledger.core.rules.open_faults import device_overflow, overflow
from faultledger.core.timers import timer
from faultledger.model.entries import Report, Snapshot
from faultledger.model.levels import LEVEL, MANUALLY_SEPARATE, RESTART_BUSINESS
from faultledger.model.names import WHOLE_NODE, code_key, device_key, row_key
from faultledger.model.output import FaultRecord
from faultledger.model.times import DAY, SECOND, iso, span, spell_span, to_micros

ONCE_TTL = 5 * SECOND
MEMORY = 30 * DAY
ONCE_MEMORY = 400 * DAY  # a kernel log keeps an event's line for as long as the node stays up
KEPT_OF_MESSAGE = 200

_NEW_EVENT_AFTER = 20 * SECOND
_BY_LEVEL = ""  # the key of a quarantine that the level itself sets: no frequency rule can have this name
_SHOWED_AFTER_CLOSING = "echo"  # the rule that is named when no rule says that it kept a closed fault


def report(ctx: Context, entry: Report) -> None:
    # A storm is mostly repeats, so this path spells out what State's helpers would do.
    state, now = ctx.state, ctx.now
    node, device, code = entry.node.lower(), device_key(entry.device), code_key(entry.code)
    node = state.node_aliases.get(node, node)
    if node in state.device_aliases:
        device = state.device_aliases[node].get(device, device)
    time = now if entry.time is None else to_micros(entry.time)
    if time > now:
        time = now
    on_node = state.faults.get(node)
    on_target = on_node.get(device) if on_node else None
    fault = on_target.get(code) if on_target else None
    if on_target and entry.assertion == "recover" and code.startswith("xid-") and not (fault and fault.episode):
        fault = on_target.get(code.removeprefix("xid-"), fault)  # opened under its bare number

    would_open = entry.assertion != "recover" and (fault is None or fault.episode is None)
    if would_open and node in state.active and (instead := overflow(state, node, entry)):
        report(ctx, instead)
        return
    if fault is None:
        if on_node and not on_target and (instead := device_overflow(state, node, device, entry)):
            if would_open:
                report(ctx, instead)
            else:
                ctx.note("ignored", "this recover found no open fault", node_key=node, device=entry.device)
            return
        ctx.target(node, device, entry.node, entry.device)
        name = entry.code if entry.code.lower() == code else code
        fault = Fault(key=row_key(node, device, code), node=node, device=device, code=code, name=name, newest=time)
        state.put(fault)
        if entry.assertion == "recover":  # it is only remembered, and changes no standing
            state.save(state.nodes[node])
            ctx.touched.discard(node)
    elif fault.episode and entry.source in witnesses.SOURCES and witnesses.is_shared(fault.episode, entry.source):
        _report_shared(ctx, fault, fault.episode, entry, time)
        return
    elif time <= fault.newest and (time < fault.newest or (entry.assertion == "once" and fault.closed_at is not None)):
        ctx.note_fault(fault, "late", f"this {entry.assertion} is of {iso(time)}; {iso(fault.newest)} was seen before")
        return
    fault.newest = time
    episode = fault.episode
    if entry.assertion == "recover":
        _recover(ctx, fault, "recovered")
    elif episode is None:
        _open(ctx, fault, entry, time)
    elif episode.jobs and episode.once and _is_of_a_new_attempt(ctx, episode, time):
        close(ctx, fault, FallReason("expiry", f"{ctx.code_name(fault)} came again after a restart"), at_once=True)
        _open(ctx, fault, entry, time)
    else:
        _repeat(ctx, fault, episode, entry, time)


def _report_shared(ctx: Context, fault: Fault, episode: Episode, entry: Report, time: int) -> None:
    source, is_present = entry.source or "", entry.assertion != "recover"
    if not witnesses.take(fault, episode, source, time, is_present=is_present):
        ctx.note_fault(fault, "late", f"this {entry.assertion} is of {iso(time)}; its source has said more since")
    elif not is_present:
        _recover_shared(ctx, fault, episode, "recovered")
    else:
        yields = source == witnesses.AGENT and witnesses.PLUGIN in episode.witnesses
        _repeat(ctx, fault, episode, replace(entry, level=episode.reported_level) if yields else entry, time)


def _recover_shared(ctx: Context, fault: Fault, episode: Episode, verb: str) -> None:
    if other := next((each for each in witnesses.SOURCES if witnesses.still_reports(episode, each)), None):
        ctx.note_fault(fault, "ignored", f"it stays open, since {other} still reports it")
        ctx.state.save(fault)
    else:
        _recover(ctx, fault, verb)


def _is_of_a_new_attempt(ctx: Context, episode: Episode, time: int) -> bool:
    """A job that was restarted for this event has met it again. A straggler of the old attempt comes sooner."""
    if episode.ttl is None or ctx.now - episode.last_at < _NEW_EVENT_AFTER:
        return False
    restarts = (ctx.state.jobs[key].placed_at or 0 for key in episode.jobs)
    return any(episode.opened_at <= restart <= time - _NEW_EVENT_AFTER for restart in restarts)


def snapshot(ctx: Context, entry: Snapshot) -> None:
    state = ctx.state
    node = state.resolve_node(entry.node)
    time = min(to_micros(entry.time), ctx.now) if entry.time else ctx.now
    present = {(state.resolve_device(node, device), code_key(code)) for device, code in entry.present}
    only = state.resolve_device(node, entry.device)
    for fault in (each for each in state.active_on(node) if only in (WHOLE_NODE, each.device)):
        episode = fault.episode
        if episode and episode.witnesses and entry.source in witnesses.SOURCES:
            is_gone = witnesses.still_reports(episode, entry.source) and (fault.device, fault.code) not in present
            if is_gone and witnesses.take(fault, episode, entry.source, time, is_present=False):
                _recover_shared(ctx, fault, episode, "is absent from a snapshot")
            continue
        is_its_own = episode is not None and episode.open and episode.source == entry.source
        if is_its_own and fault.newest <= time and (fault.device, fault.code) not in present:
            fault.newest = time
            _recover(ctx, fault, "is absent from a snapshot")


def _open(ctx: Context, fault: Fault, entry: Report, time: int) -> None:
    state, now = ctx.state, ctx.now
    episode = fault.episode = Episode(
        position=ctx.position,
        opened_at=now,
        time=time,
        open_since=now,
        last_at=now,
        repeats=(entry.count or 1) - 1,
        causes=[ctx.position],
        once=entry.assertion == "once",
        source=entry.source,
        message=entry.message and entry.message[:KEPT_OF_MESSAGE],
        reported_level=entry.level,
        reported_ttl=None if entry.ttl is None else span(entry.ttl),
        reported_reboot=entry.repair == "reboot",
    )
    fault.closed_at = fault.closed_by = None
    state.file_activity(fault)
    if fault.node in state.pods:
        state.attach_jobs(fault, state.jobs_on(fault.node, fault.device))
    ctx.judge_later(fault)
    hooks = ctx.code_of(fault).hooks
    for rule in hooks.opened:
        rule.opened(ctx, fault, episode)
    for rule in hooks.reported:
        rule.reported(ctx, fault, episode, time)


def _repeat(ctx: Context, fault: Fault, episode: Episode, entry: Report, time: int) -> None:
    state = ctx.state
    state.changed["fault", fault.key] = fault
    episode.repeats += entry.count or 1
    episode.last_at = ctx.now
    causes = episode.causes
    causes.append(ctx.position)
    if len(causes) > MAX_CAUSES:
        del causes[1]
    if not episode.open:
        episode.open, episode.open_since, episode.once = True, ctx.now, entry.assertion == "once"
        episode.repaired = episode.repaired and not episode.once
        if episode.source in witnesses.SOURCES and entry.source in witnesses.SOURCES:
            episode.source = entry.source  # the other has not seen it come back
        fault.closed_at = fault.closed_by = None
        _episode_end.cancel(fault)
        ctx.judge_later(fault)
    elif episode.once and (entry.assertion == "occur" or episode.predates):
        episode.once = entry.assertion == "once"
        ctx.judge_later(fault)
    if entry.level != episode.reported_level or entry.ttl is not None or entry.repair:
        _take_terms(ctx, fault, episode, entry)
    if episode.ttl is not None:
        _expiry.set(ctx, fault, ctx.now + episode.ttl)
    policy = state.policy
    for rule in policy.codes.get(fault.code, policy.unlisted).hooks.reported:
        rule.reported(ctx, fault, episode, time)


def _take_terms(ctx: Context, fault: Fault, episode: Episode, entry: Report) -> None:
    """What a repeat leaves out stays as it was, except that a `ttl` and a `message` go with their level."""
    before = episode.reported_level, episode.reported_ttl, episode.reported_reboot
    severity = LEVEL[episode.levels[0][0]].severity
    if entry.level and entry.level != episode.reported_level:
        if episode.once and severity > max(RESTART_BUSINESS.severity, LEVEL[entry.level].severity):
            return  # a milder event of the same code does not mend the device
        episode.reported_level, episode.reported_ttl, episode.kept_level = entry.level, None, None
        if ctx.state.policy.level_of(fault.code, entry.level) != episode.levels[0][0]:
            episode.message = entry.message and entry.message[:KEPT_OF_MESSAGE]
    if entry.ttl is not None:
        episode.reported_ttl = span(entry.ttl)
    episode.reported_reboot = episode.reported_reboot or entry.repair == "reboot"
    if before != (episode.reported_level, episode.reported_ttl, episode.reported_reboot):
        ctx.judge_later(fault)


def _recover(ctx: Context, fault: Fault, verb: str) -> None:
    if fault.episode and fault.episode.open:
        close(ctx, fault, FallReason("recover", f"{ctx.code_name(fault)} {verb}", (ctx.position,)))
        return
    ctx.note_fault(fault, "ignored", "this recover found no open fault")
    if fault.closed_at is None:
        fault.closed_at = ctx.now
    fault.closed_by = "recover"
    ctx.state.save(fault)
    if fault.episode is None:
        _remember(ctx, fault)


@timer("expire", str)
def _expiry(ctx: Context, fault: Fault, _: str) -> None:
    ttl = fault.episode.ttl if fault.episode else None
    close(ctx, fault, FallReason("expiry", f"{ctx.code_name(fault)} was not repeated within {spell_span(ttl or 0)}"))


def close(ctx: Context, fault: Fault, fall: FallReason, *, at_once: bool = False) -> None:
    """Closes an open fault. Unless `at_once`, a rule may keep its episode for a while."""
    episode = fault.episode
    if episode is None:
        return
    if episode.open:
        episode.open, episode.witnesses = False, {}
        fault.closed_at, fault.closed_by = ctx.now, fall.rule
        _expiry.cancel(fault)
        for rule in ctx.code_of(fault).rules:
            rule.closed(episode)
    if at_once or not (_must_show(ctx, episode) or _lasting(ctx, fault, episode)):
        _end(ctx, fault, episode)
    ctx.touch(fault.node, fault.device, fall._replace(causes=(*episode.causes, *fall.causes)))
    ctx.judge_later(fault)


def _must_show(ctx: Context, episode: Episode) -> bool:
    rule = ctx.state.policy.rules.get(episode.hiding or "")
    return rule is not None and rule.must_show(episode)


def _lasting(ctx: Context, fault: Fault, episode: Episode) -> tuple[int, str] | None:
    """Until when, and by which rule, a closed fault keeps its effect."""
    ends = ((rule.lasts_until(fault, episode), rule.name) for rule in ctx.code_of(fault).rules)
    return max(((until, name) for until, name in ends if until is not None), default=None)


@timer("end_episode", str)
def _episode_end(ctx: Context, fault: Fault, _: str) -> None:
    lasting = fault.episode and _lasting(ctx, fault, fault.episode)
    rule = lasting[1] if lasting else _SHOWED_AFTER_CLOSING
    close(ctx, fault, FallReason(rule, f"{ctx.code_name(fault)} has stayed closed"), at_once=True)


def _end(ctx: Context, fault: Fault, episode: Episode) -> None:
    record(ctx, fault, episode)
    ctx.state.attach_jobs(fault, [])
    ctx.state.set_silences(fault, [])
    fault.episode, fault.was_once = None, episode.once
    _expiry.cancel(fault)
    _episode_end.cancel(fault)
    cancel_judging(fault)
    _remember(ctx, fault)


def _remember(ctx: Context, fault: Fault) -> None:
    needed_for = [rule.remembers_for(fault) for rule in ctx.state.policy.rules.values()] if fault.memory else []
    _forgetting.set(ctx, fault, ctx.now + max([ONCE_MEMORY if fault.was_once else MEMORY, *needed_for]))


@timer("forget_fault", str)
def _forgetting(ctx: Context, fault: Fault, _: str) -> None:
    """A fault that is still needed gets this timer again when it no longer is."""
    rules = ctx.state.policy.rules.values()
    if not (fault.episode or fault.quarantines or any(rule.still_needs(fault) for rule in rules)):
        ctx.state.remove(fault)
        ctx.touch(fault.node)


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
            if fault.episode is None and _forgetting.due(fault) is None:
                _remember(ctx, fault)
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
        _expiry.keep(ctx, fault, episode.last_at + ttl if episode.open and ttl is not None else None)

    levels_before, episode.levels = episode.levels, [(level, OWN_LEVEL)]
    _apply_rules(ctx, fault, episode, settings)
    if levels_before and levels_before != episode.levels:
        text = f"it is now {_spell_levels(episode.levels)}; it was {_spell_levels(levels_before)}"
        before, after = _worst(levels_before)[0], _worst(episode.levels)[0]
        ctx.note_fault(
            fault, "level", text, episode.position, level_before=before, level_after=after, message=episode.message
        )
    if episode.visible:
        _hold_for_operator(ctx, fault, episode)
    record(ctx, fault, episode)

    if episode.open or _must_show(ctx, episode):
        return
    if episode.visible:
        # If no rule keeps it, it closed while it was being delayed, and shows for this instant.
        lasting = _lasting(ctx, fault, episode)
        _episode_end.keep(ctx, fault, lasting[0] if lasting else ctx.now)
    else:
        _end(ctx, fault, episode)


def _spell_levels(levels: list[tuple[str, str]]) -> str:
    return ", ".join(level if rule == OWN_LEVEL else f"{level} by {rule}" for level, rule in levels)


def _apply_rules(ctx: Context, fault: Fault, episode: Episode, settings: CodeSettings) -> None:
    hooks = settings.hooks
    for rule in hooks.judge:
        rule.judge(ctx, fault, episode)
    hiding, reason = None, "no filter hides it now"
    for rule in hooks.hides:
        found = rule.hides(ctx, fault, episode)
        if found and (rule.hides_exposed or not any(other.exposes(episode) for other in settings.rules)):
            hiding, reason = rule.name, found
            break
    if hiding != episode.hiding:
        episode.hiding = hiding
        episode.hidden_by = episode.hidden_by or hiding
        ctx.note_fault(fault, "hidden" if hiding else "visible", reason, episode.position)
    shows_first_time = hiding is None and episode.visible_at is None
    if shows_first_time:
        episode.visible_at = ctx.now
    for rule in hooks.raises:
        for level in rule.raises(ctx, fault, episode):
            episode.levels.append((level, rule.name))
    for rule in hooks.judged:
        rule.judged(ctx, fault, episode)
    for rule in hooks.showed if shows_first_time else ():
        rule.showed(ctx, fault, episode)


def _hold_for_operator(ctx: Context, fault: Fault, episode: Episode) -> None:
    """ManuallySeparateNPU outlives its fault, as a quarantine that only an operator lifts."""
    for level, _ in episode.levels:
        if level == MANUALLY_SEPARATE.name and _BY_LEVEL not in fault.quarantines:
            fault.quarantines[_BY_LEVEL] = Quarantine(
                order=ctx.next_order(),
                level=level,
                rule=OWN_LEVEL,
                reason=f"{ctx.code_name(fault)} is {level}, which only an operator releases",
                since=ctx.now,
                causes=[episode.position],
            )


def follow_policy(ctx: Context, fault: Fault, *, keep_level: bool) -> None:
    """Has a fault judged again under a new policy. Nobody chose an upgrade's for the faults that are open."""
    episode, held = fault.episode, fault.quarantines.get(_BY_LEVEL)
    if episode is None:
        return
    was_by_policy = episode.levels[0][0] == MANUALLY_SEPARATE.name
    if keep_level and ctx.state.policy.level_of(fault.code, episode.reported_level) != episode.levels[0][0]:
        episode.kept_level = episode.levels[0][0]
    new_level = ctx.state.policy.level_of(fault.code, episode.kept_level or episode.reported_level)
    episode.predates = episode.predates if OldEvent.name in ctx.state.policy.rules else []
    if held and held.causes == [episode.position] and was_by_policy and new_level != MANUALLY_SEPARATE.name:
        del fault.quarantines[_BY_LEVEL]
    rules = ctx.code_of(fault).rules
    for owner in episode.memory.keys() - {rule.name for rule in rules}:
        del episode.memory[owner]
    for rule in rules:
        rule.policy_changed(fault, episode)
    ctx.judge_later(fault)


def follow_jobs(ctx: Context, fault: Fault, episode: Episode) -> None:
    """Has a fault judged again once jobs have come to its target, or left it."""
    jobs = ctx.state.jobs_on(fault.node, fault.device)
    for rule in ctx.code_of(fault).rules if jobs != episode.jobs else ():
        rule.jobs_changed(episode)
    ctx.state.attach_jobs(fault, jobs)
    ctx.judge_later(fault)


def overrule(ctx: Context, fault: Fault, fall: FallReason) -> None:
    """An operator's release: the fault closes, and nothing counts against it any more."""
    close(ctx, fault, fall, at_once=True)
    quarantines.lift_all(fault)
    for rule in ctx.state.policy.rules.values():
        rule.released(fault)
    ctx.judge_later(fault)


def record(ctx: Context, fault: Fault, episode: Episode) -> None:
    if not ctx.keep_audit:
        return
    node, settings = ctx.state.nodes[fault.node], ctx.code_of(fault)
    ctx.fault_records[episode.position] = FaultRecord(
        position=episode.position,
        state_key=fault.key,
        node_key=fault.node,
        node=node.name,
        device=node.targets[fault.device].name,
        code=settings.name or fault.name,
        level=worst_level(episode)[0],
        hardware=not settings.application,
        opened_at=episode.opened_at,
        visible_at=episode.visible_at,
        closed_at=fault.closed_at,
        closed_by=fault.closed_by,
        repeats=episode.repeats,
        hidden_by=episode.hidden_by,
        counted=episode.counted,
    )


def worst_level(episode: Episode) -> tuple[str, str]:
    """The level and the rule that gave it."""
    return _worst(episode.levels)


def _worst(levels: list[tuple[str, str]]) -> tuple[str, str]:
    return levels[0] if len(levels) == 1 else max(levels, key=lambda item: LEVEL[item[0]].severity)
