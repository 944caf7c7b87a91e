"""Operators' orders: holds, silences, release and retire."""

from msgspec.structs import replace

from faultledger.core import faults
from faultledger.core.filters import probation
from faultledger.core.filters.silence import covers
from faultledger.core.fold import Fold, Why
from faultledger.core.rows import HoldRow, Node, SilenceRow, Target
from faultledger.model.entries import Hold, Order, Release, Retire, Silence, Unhold, Unsilence
from faultledger.model.levels import STANDINGS
from faultledger.model.names import name_key
from faultledger.model.times import span, to_micros

_UNNAMED = "operator"
_KEPT_OF_REASON = 500


def _reason(order: Order) -> str | None:
    return order.reason and order.reason[:_KEPT_OF_REASON]


def _why(fold: Fold, order: Order, rule: str, deed: str) -> Why:
    who = (order.actor or "an operator") + (f" for {order.on_behalf_of}" if order.on_behalf_of else "")
    reason = f"{who} {deed}" + (f": {_reason(order)}" if order.reason else "")
    return Why(rule, reason, (fold.position,), order.actor)


def _target_of(fold: Fold, order: Hold | Unhold | Release | Retire) -> tuple[Node, str, Target]:
    key = fold.state.resolve_node(order.node)
    device = fold.state.resolve_device(key, order.device)
    node, target = fold.target(key, device, order.node, order.device)
    return node, device, target


def _drop_hold(node: Node, target: Target, name: str) -> HoldRow | None:
    hold = target.holds.pop(name_key(name), None)
    if hold:
        node.timers.pop(f"hold:{hold.position}", None)
    return hold


def hold(fold: Fold, order: Hold) -> None:
    node, device, target = _target_of(fold, order)
    name = order.name or order.actor or _UNNAMED
    until = None if order.duration is None else fold.now + span(order.duration)
    _drop_hold(node, target, name)
    target.holds[name_key(name)] = HoldRow(
        position=fold.position,
        name=name,
        standing=STANDINGS.index(order.action),
        since=fold.now,
        until=until,
        actor=order.actor,
        on_behalf_of=order.on_behalf_of,
        reason=_reason(order),
    )
    fold.keep_timer(node, f"hold:{fold.position}", until)
    fold.touch(node.key, device, _why(fold, order, "hold", f"changed the hold '{name}'"))


def unhold(fold: Fold, order: Unhold) -> None:
    node, device, target = _target_of(fold, order)
    name = order.name or order.actor or _UNNAMED
    if _drop_hold(node, target, name):
        fold.touch(node.key, device, _why(fold, order, "unhold", f"lifted the hold '{name}'"))
    else:
        fold.note("ignored", f"this unhold found no hold named '{name}'", node_key=node.key, device=target.name)


def end_hold(fold: Fold, node: Node, position: str) -> None:
    for device, target in node.targets.items():
        for ended in [hold for hold in target.holds.values() if hold.position == int(position)]:
            _drop_hold(node, target, ended.name)
            fold.touch(node.key, device, Why("hold", f"the hold '{ended.name}' ran out", (ended.position,)))


def silence(fold: Fold, order: Silence) -> None:
    """A silence with a name in use takes the other's place, and keeps hidden what both cover."""
    name = order.name or f"silence-{fold.position}"
    start = to_micros(order.start) if order.start else fold.now
    row = SilenceRow(
        key=name_key(name),
        name=name,
        start=start,
        end=start + span(order.duration),
        node=order.node,
        device=order.device,
        code=order.code,
        rack=order.rack,
        discard=order.discard,
        actor=order.actor,
        reason=_reason(order),
    )
    if row.end < fold.now:
        fold.note("ignored", f"the silence '{name}' was over before it was logged")
        return
    if earlier := fold.state.silences.get(row.key):
        _uncover(fold, earlier, successor=row if start <= fold.now else None)
    fold.state.put(row)
    fold.set_timer(row, "end", row.end)


def unsilence(fold: Fold, order: Unsilence) -> None:
    if row := fold.state.silences.get(name_key(order.name)):
        end_silence(fold, row, "")
    else:
        fold.note("ignored", f"this unsilence found no silence named '{order.name}'")


def end_silence(fold: Fold, row: SilenceRow, _: str) -> None:
    _uncover(fold, row, successor=None)
    fold.state.remove(row)


def _uncover(fold: Fold, row: SilenceRow, successor: SilenceRow | None) -> None:
    for fault in list(fold.state.all_active()):
        episode = fault.episode
        if episode and row.key in episode.silences and not (successor and covers(fold.state, successor, fault)):
            episode.silences.remove(row.key)
            if row.discard:
                faults.close(fold, fault, Why("silence", f"the silence '{row.name}' discarded it"), at_once=True)
            fold.review_later(fault)


def release(fold: Fold, order: Release) -> None:
    _overrule(fold, order, _why(fold, order, "release", "released it"))


def retire(fold: Fold, order: Retire) -> None:
    state = fold.state
    node, device, targets = _overrule(fold, order, _why(fold, order, "retire", "retired it"))
    for target in targets:
        for name in list(target.holds):
            _drop_hold(node, target, name)
    for fault in state.faults_on(node.key, device or None):
        fold.to_review.pop(fault.key, None)
        state.remove(fault)
    if listed := state.inventory.get(node.key):
        if device:
            state.put(replace(listed, devices={key: row for key, row in listed.devices.items() if key != device}))
        else:
            state.remove(listed)


def _overrule(fold: Fold, order: Release | Retire, why: Why) -> tuple[Node, str, list[Target]]:
    node, device, _ = _target_of(fold, order)
    for fault in fold.state.faults_on(node.key, device or None):
        faults.close(fold, fault, why, at_once=True)
        fault.quarantines, fault.counts, fault.pending = {}, {}, []
        fault.timers = {name: when for name, when in fault.timers.items() if name == "forget"}
        fold.review_later(fault)
    reached = {key: target for key, target in node.targets.items() if not device or key == device}
    for key, target in reached.items():
        target.quarantines, target.automatic = {}, 0
        probation.cancel(node, key, target)
        fold.why.setdefault((node.key, key), why)
    return node, device, list(reached.values())
