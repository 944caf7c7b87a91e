"""The inventory, and the move of what is known under an alias to its real name."""

from msgspec.structs import replace

from faultledger.core import device_counts, faults, gpu_counts, inventory_limits, orders, standings
from faultledger.core.context import Context, FallReason, first_and_latest
from faultledger.core.recovery import registry
from faultledger.core.repairs import answers, routine
from faultledger.core.rows import Absence, DeviceRow, Fault, HoldRow, InventoryRow, Node, SchedulerRow, Shortfall
from faultledger.model.entries import Device, Inventory
from faultledger.model.levels import LEVEL
from faultledger.model.names import device_key, name_key, row_key


def list_node(ctx: Context, entry: Inventory) -> None:
    state = ctx.state
    if entry.observed and (refusal := inventory_limits.refusal(state, entry)):
        ctx.note("ignored", refusal.reason, node_key=state.resolve_node(entry.node))
        return
    own_key, key = name_key(entry.node), state.resolve_node(entry.node)
    aliases = {name_key(alias): alias for alias in entry.aliases or ()}
    if key in aliases:
        key = own_key  # an alias takes over as the node's name
    aliases.pop(key, None)
    absorbed = [state.inventory[alias] for alias in aliases if alias in state.inventory]
    earlier = state.inventory.get(key) or (absorbed[0] if absorbed else InventoryRow(key=key, name=entry.node))
    kept = [*(earlier.aliases if entry.aliases is None else ()), *(a for row in absorbed for a in row.aliases)]
    aliases = {name_key(alias): alias for alias in (*kept, entry.node)} | aliases
    aliases.pop(key, None)
    for row in absorbed:
        state.remove(row)
    for alias in aliases:
        if (owner := state.node_aliases.get(alias, key)) != key:
            row = state.inventory[owner]
            state.put(replace(row, aliases=[other for other in row.aliases if name_key(other) != alias]))

    given = None if entry.devices is None else _devices(entry.devices, earlier.devices)
    devices, found = device_counts.weigh(entry, given, earlier)
    domains = earlier.domains | {name_key(kind): name for kind, name in (entry.domains or {}).items()}
    listed = InventoryRow(
        key=key,
        name=entry.node if key == own_key else earlier.name,
        aliases=list(aliases.values()),
        devices=devices,
        rack=entry.rack or domains.get("rack", earlier.rack) or None,
        domains={kind: name for kind, name in domains.items() if name and kind != "rack"},
        labels={key: value for key, value in (earlier.labels | (entry.labels or {})).items() if value},
        driver=entry.driver or earlier.driver,
        model=entry.model or earlier.model,
        checks=earlier.checks if entry.checks is None else entry.checks,
        booted_before=earlier.booted_before if earlier.checks else ctx.now,
        cleared_at=earlier.cleared_at,
    )
    state.put(listed)
    ctx.touch(key)

    for source in (key, *aliases):
        if source != key and source in state.scheduler and (absence := state.table(Absence).get(key)):
            state.remove(absence)  # it goes with the scheduler's word, which the alias's replaces
        for kind in (SchedulerRow, Absence, Shortfall) if source != key else ():
            if known := state.tables[kind.kind].get(source):
                state.remove(known)
                state.put(replace(known, key=key))
        if node := state.nodes.get(source):
            for device in sorted(node.targets):
                if (source, device) != (key, destination := state.resolve_device(key, device)):
                    _move_target(ctx, node, device, listed, destination)
            if source != key and key in state.nodes:
                _merge_nodes(ctx, state.nodes[key], node)
    registry.follow_aliases(ctx, key, list(aliases))
    gpu_counts.forget(ctx, state.pods.get(key, ()))
    _respell(ctx, listed)
    device_counts.follow(ctx, entry, listed, found)
    routine.after_listing(ctx, earlier, listed)


def _devices(given: tuple[Device, ...], earlier: dict[str, DeviceRow]) -> dict[str, DeviceRow]:
    """What a device leaves out is kept, so that a scheduler's bare list does not undo what an agent has said."""
    claimed = {device_key(name) for device in given for name in (device.id, *(device.aliases or ()))}
    devices = {}
    for device in given:
        known = earlier.get(device_key(device.id)) or DeviceRow(name=device.id)
        kept = [alias for alias in known.aliases if device_key(alias) not in claimed]
        parent = device_key(device.parent) if device.parent else known.parent
        devices[device_key(device.id)] = DeviceRow(
            name=device.id,
            aliases=kept if device.aliases is None else list(device.aliases),
            cores=known.cores if device.cores is None else device.cores,
            memory=known.memory if device.memory is None else device.memory,
            parent=parent if parent in claimed else None,
            serial=device.serial or known.serial,
        )
    return devices


def _merge_nodes(ctx: Context, kept: Node, alias: Node) -> None:
    kept.rebooted = kept.rebooted or alias.rebooted
    kept.out_since = min((since for since in (kept.out_since, alias.out_since) if since is not None), default=None)
    for rule in ctx.state.policy.rules.values():
        rule.node_merged(ctx, kept, alias)


def _respell(ctx: Context, listed: InventoryRow) -> None:
    ctx.changed_jobs.update(ctx.state.pods.get(listed.key, ()))  # their records name it
    if node := ctx.state.nodes.get(listed.key):
        node.name = listed.name
        for key, target in node.targets.items():
            if key in listed.devices:
                target.name = listed.devices[key].name


def _move_target(ctx: Context, source: Node, device: str, listed: InventoryRow, new_device: str) -> None:
    """The old name is released and the new one takes its standing, since consumers know the two apart."""
    old = source.targets[device]
    node, new = ctx.target(listed.key, new_device, listed.name, old.name)
    for fault in ctx.state.faults_on(source.key, device):
        _move_fault(ctx, fault, node.key, new_device)
    for name, hold in old.holds.items():
        if name not in new.holds or _strength(hold) > _strength(new.holds[name]):
            new.holds[name] = hold
            orders.hold_end.move(ctx, source, node, hold.position)
    new.quarantines = old.quarantines | new.quarantines
    new.automatic = max(new.automatic, old.automatic)
    new.unchecked_fault = new.unchecked_fault or old.unchecked_fault
    new.unchecked_hold = new.unchecked_hold or old.unchecked_hold
    new.routine_check = new.routine_check or old.routine_check
    new.carried_out = sorted([*new.carried_out, *old.carried_out])
    if new.escalation is None:
        new.escalation, old.escalation = old.escalation, None
    old.holds = {}
    standings.reset(ctx, source, device, unchecked=True)
    if device in source.repairs and new_device not in node.repairs:
        repair = node.repairs[new_device] = source.repairs.pop(device)
        answers.time_out.move(ctx, source, node, repair.seq)
    # It is the same machine, so it keeps its place with the guard.
    node.out, node.out_for = node.out or source.out, sorted({*node.out_for, *source.out_for})
    node.waiting = min((place for place in (node.waiting, source.waiting) if place is not None), default=None)
    known_as = node.name + (f" device {new.name}" if new.name else "")
    ctx.touch(source.key, device, FallReason("alias", f"this is another name of {known_as}", (ctx.position,)))


def _move_fault(ctx: Context, fault: Fault, node: str, device: str) -> None:
    state = ctx.state
    ctx.to_judge.pop(fault.key, None)
    state.remove(fault)
    moved = replace(fault, key=row_key(node, device, fault.code), node=node, device=device)
    for rule in state.policy.rules.values():
        rule.renamed(ctx, fault, moved)
    twin = state.faults.get(node, {}).get(device, {}).get(fault.code)
    if twin is None:
        state.put(moved)
        ctx.judge_later(moved)
        return
    kept, other = sorted((twin, moved), key=_weight, reverse=True)
    ctx.to_judge.pop(twin.key, None)
    if other.episode:
        if kept.episode:
            kept.episode.repeats += other.episode.repeats + 1
            kept.episode.last_at = max(kept.episode.last_at, other.episode.last_at)
            kept.episode.causes = first_and_latest([*kept.episode.causes, *other.episode.causes])
        ending = replace(other, closed_at=other.closed_at or ctx.now, closed_by=other.closed_by or "alias")
        faults.record(ctx, ending, other.episode)
    state.put(kept)
    kept.quarantines = other.quarantines | kept.quarantines
    for rule in state.policy.rules.values():
        rule.merged(ctx, kept, other)
    is_later = (other.newest, other.closed_at or 0) > (kept.newest, kept.episode.last_at if kept.episode else 0)
    if other.closed_by == "recover" and is_later:
        faults.close(ctx, kept, FallReason("recover", f"{ctx.code_name(kept)} recovered", (ctx.position,)))
    kept.newest = max(kept.newest, other.newest)
    ctx.judge_later(kept)


def _weight(fault: Fault) -> tuple[int, ...]:
    """Of two records of one fault, the one that calls for more goes on."""
    episode = fault.episode
    if episode is None:
        return False, False, False, fault.closed_at or 0
    severity = LEVEL[faults.worst_level(episode)[0]].severity
    return episode.open, True, episode.visible, severity, episode.ttl is None, -episode.position


def _strength(hold: HoldRow) -> tuple[int, bool, int]:
    return hold.standing, hold.until is None, hold.until or 0
