"""Moves what is known under an alias of a node or a device to its real name."""

from msgspec.structs import replace

from faultledger.core.faults import life
from faultledger.core.fleet.fault_rows import Fault
from faultledger.core.fleet.node_rows import HoldRow, InventoryRow, Node, SchedulerRow
from faultledger.core.fleet.rows import first_and_latest
from faultledger.core.inventory.device_counts import Shortfall
from faultledger.core.kernel.context import Context, ReturnReason
from faultledger.core.kernel.signals import FaultMoved, FaultsMerged, NodesMerged, TargetMoved
from faultledger.core.maintenance.rows import Absence
from faultledger.core.standings import orders, stage
from faultledger.model.levels import LEVEL
from faultledger.model.names import name_key, row_key


def follow_aliases(ctx: Context, listed: InventoryRow) -> None:
    state, key = ctx.state, listed.key
    for source in (key, *map(name_key, listed.aliases)):
        if source != key and source in state.scheduler and (absence := state.table(Absence).get(key)):
            state.remove(absence)  # it goes with the scheduler's report, which the alias's replaces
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


def _merge_nodes(ctx: Context, kept: Node, alias: Node) -> None:
    kept.rebooted = kept.rebooted or alias.rebooted
    kept.out_since = min((since for since in (kept.out_since, alias.out_since) if since is not None), default=None)
    kept.merged_at = ctx.now if alias.outage else kept.merged_at
    ctx.emit(NodesMerged(kept, alias))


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
    new.planned, old.planned = new.planned or old.planned, None
    old.holds = {}
    stage.clear_target(source, device, unchecked=True)
    ctx.emit(TargetMoved(source, device, node, new_device))
    # It is the same machine, so it keeps its place with the guard.
    node.out, node.out_for = node.out or source.out, sorted({*node.out_for, *source.out_for})
    node.waiting = min((place for place in (node.waiting, source.waiting) if place is not None), default=None)
    known_as = node.name + (f" device {new.name}" if new.name else "")
    ctx.touch(source.key, device, ReturnReason("alias", f"this is another name of {known_as}", (ctx.position,)))


def _move_fault(ctx: Context, fault: Fault, node: str, device: str) -> None:
    state = ctx.state
    ctx.to_judge.pop(fault.key, None)
    state.remove(fault)
    moved = replace(fault, key=row_key(node, device, fault.code), node=node, device=device)
    ctx.emit(FaultMoved(fault, moved))
    twin = state.fault(node, device, fault.code)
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
        life.record(ctx, ending, other.episode)
    state.put(kept)
    kept.quarantines = other.quarantines | kept.quarantines
    ctx.emit(FaultsMerged(kept, other))
    is_later = (other.newest, other.closed_at or 0) > (kept.newest, kept.episode.last_at if kept.episode else 0)
    if other.closed_by == "recover" and is_later:
        life.close(ctx, kept, ReturnReason("recover", f"{ctx.code_name(kept)} recovered", (ctx.position,)))
    kept.newest = max(kept.newest, other.newest)
    ctx.judge_later(kept)


def _weight(fault: Fault) -> tuple[int, ...]:
    """Of two records of one fault, the one that calls for more goes on."""
    episode = fault.episode
    if episode is None:
        return False, False, False, fault.closed_at or 0
    severity = LEVEL[episode.worst[0]].severity
    return episode.open, True, episode.visible, severity, episode.ttl is None, -episode.position


def _strength(hold: HoldRow) -> tuple[int, bool, int]:
    return hold.standing, hold.until is None, hold.until or 0
