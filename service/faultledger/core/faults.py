"""The life of a fault: its opening, repeats, level and closing."""

from faultledger.core import filters
from faultledger.core.filters import duration, echo, frequency, silence
from faultledger.core.fold import MAX_CAUSES, Fold, Why
from faultledger.core.policy import UNLISTED, CodeRules
from faultledger.core.rows import Episode, Fault, Quarantine
from faultledger.model.entries import Report, Snapshot
from faultledger.model.levels import LEVEL, MANUALLY_SEPARATE, RESTART_BUSINESS
from faultledger.model.names import device_key, name_key, row_key
from faultledger.model.output import FaultRecord
from faultledger.model.times import DAY, SECOND, iso, span, spell_span, to_micros

OWN_LEVEL = "level"
ONCE_TTL = 5 * SECOND
MEMORY = 30 * DAY

_KEPT_OF_MESSAGE = 200
_OUTLASTS_EPISODE = ("judge:", "lift:", "forget")


def report(fold: Fold, entry: Report) -> None:
    # A storm is mostly repeats, so this path spells out what State's helpers would do.
    state, now = fold.state, fold.now
    node, device, code = entry.node.lower(), device_key(entry.device), entry.code.lower()
    node = state.node_aliases.get(node, node)
    if node in state.device_aliases:
        device = state.device_aliases[node].get(device, device)
    time = now if entry.time is None else to_micros(entry.time)
    if time > now:
        time = now
    on_node = state.faults.get(node)
    on_target = on_node.get(device) if on_node else None
    fault = on_target.get(code) if on_target else None

    if fault is None:
        fold.target(node, device, entry.node, entry.device)
        fault = Fault(
            key=row_key(node, device, code), node=node, device=device, code=code, name=entry.code, newest=time
        )
        state.put(fault)
    elif time <= fault.newest and (time < fault.newest or (entry.assertion == "once" and fault.closed_at is not None)):
        fold.note_fault(fault, "late", f"this {entry.assertion} is of {iso(time)}; {iso(fault.newest)} was seen before")
        return
    fault.newest = time
    episode = fault.episode
    if entry.assertion == "recover":
        _recover(fold, fault, "recovered")
    elif episode is None:
        _open(fold, fault, entry, time)
    else:
        _repeat(fold, fault, episode, entry, time)


def snapshot(fold: Fold, entry: Snapshot) -> None:
    state = fold.state
    node = state.resolve_node(entry.node)
    time = min(to_micros(entry.time), fold.now) if entry.time else fold.now
    present = {(state.resolve_device(node, device), name_key(code)) for device, code in entry.present}
    for fault in state.faults_on(node, state.resolve_device(node, entry.device) or None):
        episode = fault.episode
        is_its_own = episode is not None and episode.open and episode.source == entry.source
        if is_its_own and fault.newest <= time and (fault.device, fault.code) not in present:
            fault.newest = time
            _recover(fold, fault, "is absent from a snapshot")


def _open(fold: Fold, fault: Fault, entry: Report, time: int) -> None:
    state, now = fold.state, fold.now
    episode = fault.episode = Episode(
        position=fold.position,
        opened_at=now,
        time=time,
        open_since=now,
        last_at=now,
        repeats=0,
        causes=[fold.position],
        once=entry.assertion == "once",
        source=entry.source,
        message=entry.message and entry.message[:_KEPT_OF_MESSAGE],
        reported_level=entry.level,
        reported_ttl=None if entry.ttl is None else span(entry.ttl),
        reported_reboot=entry.repair == "reboot",
    )
    fault.closed_at = fault.closed_by = None
    state.file_activity(fault)
    if fault.node in state.pods:
        state.attach_jobs(fault, state.jobs_on(fault.node, fault.device))
    if state.silences:
        silence.catch(fold, fault, episode)
    fold.review_later(fault)
    rules = fold.rules(fault)
    if rules.echo_of or rules.cause_of:
        echo.hear(fold, fault, episode, rules, time)


def _repeat(fold: Fold, fault: Fault, episode: Episode, entry: Report, time: int) -> None:
    state = fold.state
    state.changed["fault", fault.key] = fault
    episode.repeats += 1
    episode.last_at = fold.now
    causes = episode.causes
    causes.append(fold.position)
    if len(causes) > MAX_CAUSES:
        del causes[1]
    if not episode.open:
        episode.open, episode.open_since, episode.once = True, fold.now, entry.assertion == "once"
        episode.repaired = episode.repaired and not episode.once
        fault.closed_at = fault.closed_by = None
        fault.timers.pop("end", None)
        fold.review_later(fault)
    elif episode.once and entry.assertion == "occur":
        episode.once = False
        fold.review_later(fault)
    if entry.level != episode.reported_level or entry.ttl is not None or entry.repair:
        _take_terms(fold, fault, episode, entry)
    if episode.ttl is not None:
        fold.set_timer(fault, "expire", fold.now + episode.ttl)
    rules = state.policy.codes.get(fault.code, UNLISTED)
    if rules.echo_of or rules.cause_of:
        echo.hear(fold, fault, episode, rules, time)


def _take_terms(fold: Fold, fault: Fault, episode: Episode, entry: Report) -> None:
    """What a repeat leaves out stays as it was, except that a `ttl` belongs to the level that it came with."""
    before = episode.reported_level, episode.reported_ttl, episode.reported_reboot
    severity = LEVEL[episode.levels[0][0]].severity
    if entry.level and entry.level != episode.reported_level:
        if episode.once and severity > max(RESTART_BUSINESS.severity, LEVEL[entry.level].severity):
            return  # a milder event of the same code does not mend the device
        episode.reported_level, episode.reported_ttl = entry.level, None
    if entry.ttl is not None:
        episode.reported_ttl = span(entry.ttl)
    episode.reported_reboot = episode.reported_reboot or entry.repair == "reboot"
    if before != (episode.reported_level, episode.reported_ttl, episode.reported_reboot):
        fold.review_later(fault)


def _recover(fold: Fold, fault: Fault, verb: str) -> None:
    if fault.episode and fault.episode.open:
        close(fold, fault, Why("recover", f"{fold.code_name(fault)} {verb}", (fold.position,)))
        return
    fold.note_fault(fault, "ignored", "this recover found no open fault")
    if fault.closed_at is None:
        fault.closed_at = fold.now
    fault.closed_by = "recover"
    fold.state.save(fault)
    if fault.episode is None:
        _remember(fold, fault)


def expire(fold: Fold, fault: Fault, _: str) -> None:
    ttl = fault.episode.ttl if fault.episode else None
    close(fold, fault, Why("expiry", f"{fold.code_name(fault)} was not repeated within {spell_span(ttl or 0)}"))


def close(fold: Fold, fault: Fault, why: Why, *, at_once: bool = False) -> None:
    """Closes an open fault. Unless `at_once`, a duration rule or an echo's hold may keep its episode for a while."""
    episode = fault.episode
    if episode is None:
        return
    rules = fold.rules(fault)
    must_show = episode.hiding == echo.NAME and episode.echo_held_until is not None
    if episode.open:
        episode.open, episode.triggering = False, False
        fault.closed_at, fault.closed_by = fold.now, why.rule
        fault.timers.pop("expire", None)
    if at_once or not (must_show or duration.clears_at(fault, episode, rules) is not None):
        _end(fold, fault, episode)
    fold.touch(fault.node, fault.device, why._replace(causes=(*episode.causes, *why.causes)))
    fold.review_later(fault)


def end_after_closing(fold: Fold, fault: Fault, _: str) -> None:
    rule = duration.NAME if fault.episode and fault.episode.lasted else echo.NAME
    close(fold, fault, Why(rule, f"{fold.code_name(fault)} has stayed closed"), at_once=True)


def _end(fold: Fold, fault: Fault, episode: Episode) -> None:
    record(fold, fault, episode)
    fold.state.attach_jobs(fault, [])
    fault.episode = None
    fault.timers = {name: when for name, when in fault.timers.items() if name.startswith(_OUTLASTS_EPISODE)}
    _remember(fold, fault)


def _remember(fold: Fold, fault: Fault) -> None:
    fold.set_timer(fault, "forget", fold.now + max(MEMORY, fold.state.policy.longest_count if fault.counts else 0))


def forget(fold: Fold, fault: Fault, _: str) -> None:
    """A fault that is still needed gets this timer again when it no longer is."""
    if not (fault.episode or fault.quarantines or fault.pending):
        fold.state.remove(fault)
        fold.touch(fault.node)


def review_queued(fold: Fold) -> None:
    queue = fold.to_review
    while queue:
        for key in list(queue):
            _review(fold, queue.pop(key))


def _review(fold: Fold, fault: Fault) -> None:
    state, episode = fold.state, fault.episode
    if episode:
        _judge(fold, fault, episode, state.policy.codes.get(fault.code, UNLISTED))
    if fault.quarantines:
        frequency.time_quarantines(fold, fault)
    if fault.episode is None and "forget" not in fault.timers:
        _remember(fold, fault)
    state.file_activity(fault)
    state.save(fault)
    fold.touched.add(fault.node)


def _judge(fold: Fold, fault: Fault, episode: Episode, rules: CodeRules) -> None:
    level = rules.level or episode.reported_level or rules.catalogue_level or fold.state.policy.unknown_level
    ttl = rules.ttl if episode.reported_ttl is None else episode.reported_ttl
    if ttl is None and episode.once and LEVEL[level].severity <= RESTART_BUSINESS.severity:
        ttl = ONCE_TTL
    episode.ttl = ttl
    if ttl is not None or fault.timers:
        fold.keep_timer(fault, "expire", episode.last_at + ttl if episode.open and ttl is not None else None)

    levels_before, episode.levels = episode.levels, [(level, OWN_LEVEL)]
    filters.run(fold, fault, episode, rules)
    if levels_before and levels_before != episode.levels:
        text = ", ".join(level if rule == OWN_LEVEL else f"{level} by {rule}" for level, rule in episode.levels)
        fold.note_fault(fault, "level", f"it is now {text}", episode.position)
    if episode.visible:
        _hold_for_operator(fold, fault, episode)
    record(fold, fault, episode)

    if episode.open or (episode.hiding == echo.NAME and episode.echo_held_until is not None):
        return
    if episode.visible:
        # With no duration rule, this is an echo code that closed during its hold: it shows for this instant.
        fold.keep_timer(fault, "end", duration.clears_at(fault, episode, rules) or fold.now)
    else:
        _end(fold, fault, episode)


def _hold_for_operator(fold: Fold, fault: Fault, episode: Episode) -> None:
    """ManuallySeparateNPU outlives its fault, as a quarantine that only an operator lifts."""
    for level, _ in episode.levels:
        if level == MANUALLY_SEPARATE.name and OWN_LEVEL not in fault.quarantines:
            fault.quarantines[OWN_LEVEL] = Quarantine(
                order=fold.next_order(),
                level=level,
                reason=f"{fold.code_name(fault)} is {level}, which only an operator releases",
                since=fold.now,
                causes=[episode.position],
            )


def relevel(fold: Fold, fault: Fault) -> None:
    """Has a fault judged again under a new policy."""
    episode, held = fault.episode, fault.quarantines.get(OWN_LEVEL)
    if episode is None:
        return
    rules = fold.rules(fault)
    was_by_policy = episode.levels[0][0] == MANUALLY_SEPARATE.name
    new_level = fold.state.policy.level_of(fault.code, episode.reported_level)
    if held and held.causes == [episode.position] and was_by_policy and new_level != MANUALLY_SEPARATE.name:
        del fault.quarantines[OWN_LEVEL]
    episode.triggering = episode.triggering and bool(rules.trigger_of)
    fold.review_later(fault)


def record(fold: Fold, fault: Fault, episode: Episode) -> None:
    if not fold.keep_audit:
        return
    node, rules = fold.state.nodes[fault.node], fold.rules(fault)
    fold.fault_records[episode.position] = FaultRecord(
        position=episode.position,
        state_key=fault.key,
        node_key=fault.node,
        node=node.name,
        device=node.targets[fault.device].name,
        code=rules.name or fault.name,
        level=worst_level(episode)[0],
        hardware=not rules.application,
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
    levels = episode.levels
    return levels[0] if len(levels) == 1 else max(levels, key=lambda item: LEVEL[item[0]].severity)
