"""What reports and snapshots do to a fault: they open, repeat and close it."""

from msgspec.structs import replace

from faultledger.core.faults import life, witnesses
from faultledger.core.faults.overflow import device_overflow, overflow
from faultledger.core.fleet.fault_rows import Episode, Fault
from faultledger.core.fleet.rows import MAX_CAUSES
from faultledger.core.kernel.context import Context, ReturnReason
from faultledger.model.entries import Report, Snapshot
from faultledger.model.levels import LEVEL, RESTART_BUSINESS
from faultledger.model.names import WHOLE_NODE, code_key, device_key, row_key
from faultledger.model.times import SECOND, iso, span, to_micros

KEPT_OF_MESSAGE = 200

_NEW_EVENT_AFTER = 20 * SECOND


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
        life.close(
            ctx, fault, ReturnReason("expiry", f"{ctx.code_name(fault)} came again after a restart"), at_once=True
        )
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
    chain = ctx.code_of(fault).chain
    for each in chain.opened:
        each.opened(ctx, fault, episode)
    for each in chain.reported:
        each.reported(ctx, fault, episode, time)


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
        life.episode_end.cancel(fault)
        ctx.judge_later(fault)
    elif episode.once and (entry.assertion == "occur" or episode.predates_jobs):
        episode.once = entry.assertion == "once"
        ctx.judge_later(fault)
    if entry.level != episode.reported_level or entry.ttl is not None or entry.repair:
        _take_changes(ctx, fault, episode, entry)
    if episode.ttl is not None:
        life.expiry.set(ctx, fault, ctx.now + episode.ttl)
    policy = state.policy
    for each in policy.codes.get(fault.code, policy.unlisted).chain.reported:
        each.reported(ctx, fault, episode, time)


def _take_changes(ctx: Context, fault: Fault, episode: Episode, entry: Report) -> None:
    """What a repeat leaves out stays as it was, except that a `ttl` and a `message` go with their level."""
    before = episode.reported_level, episode.reported_ttl, episode.reported_reboot
    severity = LEVEL[episode.levels[0][0]].severity
    if entry.level and entry.level != episode.reported_level:
        if episode.once and severity > max(RESTART_BUSINESS.severity, LEVEL[entry.level].severity):
            return  # a milder event of the same code does not fix the device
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
        life.close(ctx, fault, ReturnReason("recover", f"{ctx.code_name(fault)} {verb}", (ctx.position,)))
        return
    ctx.note_fault(fault, "ignored", "this recover found no open fault")
    if fault.closed_at is None:
        fault.closed_at = ctx.now
    fault.closed_by = "recover"
    ctx.state.save(fault)
    if fault.episode is None:
        life.remember(ctx, fault)
