"""Operators' orders: holds, release and retire."""

from faultledger.core.faults import life
from faultledger.core.fleet.node_rows import HoldRow, Node, Target
from faultledger.core.kernel import history
from faultledger.core.kernel.context import Context, ReturnReason, kept_reason
from faultledger.core.kernel.signals import MachineReplaced, NodeOverruled, Retired
from faultledger.core.kernel.timers import timer
from faultledger.core.standings import stage
from faultledger.model.entries import Hold, Release, Retire, Unhold
from faultledger.model.levels import STANDINGS
from faultledger.model.names import NODE_SILENT, WHOLE_NODE, name_key
from faultledger.model.times import span

_UNNAMED = "operator"


def _target_of(ctx: Context, order: Hold | Unhold | Release | Retire, deed: str) -> tuple[Node, str, Target]:
    key = ctx.state.resolve_node(order.node)
    device = ctx.state.resolve_device(key, order.device)
    node, target = ctx.target(key, device, order.node, order.device)
    history.record_order(ctx, order, deed, [key], target.name)
    history.involve_person(ctx, [key])
    return node, device, target


def drop_hold(node: Node, target: Target, name: str) -> HoldRow | None:
    hold = target.holds.pop(name_key(name), None)
    if hold:
        hold_end.cancel(node, hold.position)
    return hold


def hold(ctx: Context, order: Hold) -> None:
    name = order.name or order.actor or _UNNAMED
    deed = f"set the hold '{name}' at {order.action} {history.spell_period(order)}"
    node, device, target = _target_of(ctx, order, deed)
    until = None if order.duration is None else ctx.now + span(order.duration)
    drop_hold(node, target, name)
    target.holds[name_key(name)] = HoldRow(
        position=ctx.position,
        name=name,
        standing=STANDINGS.index(order.action),
        since=ctx.now,
        until=until,
        actor=order.actor,
        on_behalf_of=order.on_behalf_of,
        reason=kept_reason(order),
    )
    hold_end.keep(ctx, node, until, ctx.position)
    ctx.touch(node.key, device, ctx.reason_of(order, "hold", f"changed the hold '{name}'"))


def unhold(ctx: Context, order: Unhold) -> None:
    name = order.name or order.actor or _UNNAMED
    node, device, target = _target_of(ctx, order, f"ordered the hold '{name}' lifted")
    if lifted := drop_hold(node, target, name):
        for fault in ctx.state.active_on(node.key) if lifted.window else ():
            ctx.judge_later(fault)  # the node has left its window early, so what that hid shows
        ctx.touch(node.key, device, ctx.reason_of(order, "unhold", f"lifted the hold '{name}'"))
    else:
        ctx.note("ignored", f"this unhold found no hold named '{name}'", node_key=node.key, device=target.name)


@timer("end_hold", int)
def hold_end(ctx: Context, node: Node, position: int) -> None:
    for device, target in node.targets.items():
        for ended in [hold for hold in target.holds.values() if hold.position == position]:
            drop_hold(node, target, ended.name)
            ctx.touch(node.key, device, ReturnReason("hold", f"the hold '{ended.name}' ran out", (ended.position,)))


def release(ctx: Context, order: Release) -> None:
    deed = "released it with no check" if order.force else "released it"
    _overrule(ctx, order, "release", deed, unchecked=order.force)


def release_replaced(ctx: Context, replaced: MachineReplaced) -> None:
    """The faults were the old machine's. If the new one has any too, a person has to tell them apart."""
    if (node := ctx.state.nodes.get(replaced.node)) is None:
        return
    episodes = (fault.episode for fault in ctx.state.active_on(node.key) if fault.name != NODE_SILENT)
    if any(episode and episode.time >= replaced.since for episode in episodes):
        ctx.note("ignored", "another machine has its name, but has had a fault too", node_key=node.key)
    else:
        reason = ReturnReason("scheduler", "the scheduler has given its name to another machine", (ctx.position,))
        _clear(ctx, node, WHOLE_NODE, Release(node=node.name), reason, unchecked=False)


def retire(ctx: Context, order: Retire) -> None:
    state = ctx.state
    node, device, targets = _overrule(ctx, order, "retire", "retired it", unchecked=not order.device)
    if node.outage and not device:
        node.outage.retired = True
    for target in targets:
        for name in list(target.holds):
            drop_hold(node, target, name)
    for fault in state.faults_on(node.key, device or None):
        if device and fault.was_once:
            fault.memory = {}  # the row stays, or the old part's line in the kernel log would take the new one out
        else:
            ctx.to_judge.pop(fault.key, None)
            state.remove(fault)
    ctx.emit(Retired(node.key, device, order, was_listed=node.key in state.inventory))


def _overrule(
    ctx: Context, order: Release | Retire, rule: str, deed: str, *, unchecked: bool
) -> tuple[Node, str, list[Target]]:
    node, device, _ = _target_of(ctx, order, deed)
    return node, device, _clear(ctx, node, device, order, ctx.reason_of(order, rule, deed), unchecked=unchecked)


def _clear(
    ctx: Context, node: Node, device: str, order: Release | Retire, reason: ReturnReason, *, unchecked: bool
) -> list[Target]:
    for fault in ctx.state.faults_on(node.key, device or None):
        life.overrule(ctx, fault, reason)
    reached = {key: target for key, target in node.targets.items() if not device or key == device}
    for key in reached:
        stage.clear_target(node, key, unchecked=unchecked)
        ctx.return_reasons.setdefault((node.key, key), reason)
    if device and WHOLE_NODE in node.targets:
        node.targets[WHOLE_NODE].carried_out = []  # the node's reboots may have been for this device
    ctx.emit(NodeOverruled(node, device, order))
    return list(reached.values())
