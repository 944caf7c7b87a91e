"""Operators' orders: holds, release and retire."""

from msgspec.structs import replace

from faultledger.core import device_counts, faults, gpu_counts, standings
from faultledger.core.context import Context, FallReason
from faultledger.core.repairs import routine
from faultledger.core.repairs.trust import Parked
from faultledger.core.rows import Absence, DeviceRow, HoldRow, InventoryRow, Node, SchedulerRow, Shortfall, Target
from faultledger.core.timers import timer
from faultledger.model.entries import Hold, Order, Release, Retire, Unhold
from faultledger.model.levels import STANDINGS
from faultledger.model.names import WHOLE_NODE, is_uuid, name_key
from faultledger.model.times import span

_UNNAMED = "operator"
_KEPT_OF_REASON = 500


def kept_reason(order: Order) -> str | None:
    return order.reason and order.reason[:_KEPT_OF_REASON]


def order_as_fall(ctx: Context, order: Order, rule: str, deed: str) -> FallReason:
    who = (order.actor or "an operator") + (f" for {order.on_behalf_of}" if order.on_behalf_of else "")
    reason = f"{who} {deed}" + (f": {kept_reason(order)}" if order.reason else "")
    return FallReason(rule, reason, (ctx.position,), order.actor)


def _target_of(ctx: Context, order: Hold | Unhold | Release | Retire) -> tuple[Node, str, Target]:
    key = ctx.state.resolve_node(order.node)
    device = ctx.state.resolve_device(key, order.device)
    node, target = ctx.target(key, device, order.node, order.device)
    if key != name_key(order.node):  # the alias may be gone, or another node's, by the time that the order is audited
        ctx.note("by_alias", f"this order names the node by its alias '{order.node}'", node_key=key)
    return node, device, target


def drop_hold(node: Node, target: Target, name: str) -> HoldRow | None:
    hold = target.holds.pop(name_key(name), None)
    if hold:
        hold_end.cancel(node, hold.position)
    return hold


def hold(ctx: Context, order: Hold) -> None:
    node, device, target = _target_of(ctx, order)
    name = order.name or order.actor or _UNNAMED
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
    ctx.touch(node.key, device, order_as_fall(ctx, order, "hold", f"changed the hold '{name}'"))


def unhold(ctx: Context, order: Unhold) -> None:
    node, device, target = _target_of(ctx, order)
    name = order.name or order.actor or _UNNAMED
    if lifted := drop_hold(node, target, name):
        for fault in ctx.state.active_on(node.key) if lifted.window else ():
            ctx.judge_later(fault)  # the node has left its window early, so what that hid shows
        ctx.touch(node.key, device, order_as_fall(ctx, order, "unhold", f"lifted the hold '{name}'"))
    else:
        ctx.note("ignored", f"this unhold found no hold named '{name}'", node_key=node.key, device=target.name)


@timer("end_hold", int)
def hold_end(ctx: Context, node: Node, position: int) -> None:
    for device, target in node.targets.items():
        for ended in [hold for hold in target.holds.values() if hold.position == position]:
            drop_hold(node, target, ended.name)
            ctx.touch(node.key, device, FallReason("hold", f"the hold '{ended.name}' ran out", (ended.position,)))


def release(ctx: Context, order: Release) -> None:
    deed = "released it with no check" if order.force else "released it"
    node, device, _ = _overrule(ctx, order, order_as_fall(ctx, order, "release", deed), unchecked=order.force)
    if order.force and not any(target.is_unchecked for target in node.targets.values()):
        routine.clear(ctx, node.key)
    if not (device or order.force):
        device_counts.after_release(ctx, node.key)


def retire(ctx: Context, order: Retire) -> None:
    state = ctx.state
    fall = order_as_fall(ctx, order, "retire", "retired it")
    node, device, targets = _overrule(ctx, order, fall, unchecked=not order.device)
    for target in targets:
        for name in list(target.holds):
            drop_hold(node, target, name)
    for fault in state.faults_on(node.key, device or None):
        if device and fault.was_once:
            fault.memory = {}  # the row stays, or the old part's line in the kernel log would take the new one out
        else:
            ctx.to_judge.pop(fault.key, None)
            state.remove(fault)
    gpu_counts.forget(ctx, state.pods.get(node.key, ()))
    listed = state.inventory.get(node.key)
    if device:
        if listed and device in listed.devices:
            state.put(replace(listed, devices=listed.devices | {device: _empty_slot(listed.devices[device])}))
        routine.ask(ctx, node.key, f"device {order.device} was retired")
        return
    ctx.changed_jobs.update(state.pods.get(node.key, ()))  # their records have the inventory's spelling
    for kind in (InventoryRow, SchedulerRow, Absence, Shortfall):
        if row := state.tables[kind.kind].get(node.key):
            state.remove(row)
    if listed:
        routine.after_retirement(ctx, node.key)


def _empty_slot(device: DeviceRow) -> DeviceRow:
    """The part's own names go with it. Those of its place, such as the PCI address, stay for the next."""
    aliases = [alias for alias in device.aliases if alias != device.serial and not is_uuid(alias)]
    return replace(device, aliases=aliases, serial=None)


def _overrule(
    ctx: Context, order: Release | Retire, fall: FallReason, *, unchecked: bool
) -> tuple[Node, str, list[Target]]:
    node, device, _ = _target_of(ctx, order)
    for fault in ctx.state.faults_on(node.key, device or None):
        faults.overrule(ctx, fault, fall)
    reached = {key: target for key, target in node.targets.items() if not device or key == device}
    for key in reached:
        standings.reset(ctx, node, key, unchecked=unchecked)
        ctx.falls.setdefault((node.key, key), fall)
    Parked.take(node)
    if device and WHOLE_NODE in node.targets:
        node.targets[WHOLE_NODE].carried_out = []  # the node's reboots may have been for this device
    for rule in ctx.state.policy.rules.values():
        rule.node_released(node, device)
    return node, device, list(reached.values())
