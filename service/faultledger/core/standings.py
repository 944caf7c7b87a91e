"""From what is called for to each target's standing, and a decision for each change."""

from typing import Any

from faultledger.core import guard
from faultledger.core.calls import Call, calls_on, describe
from faultledger.core.filters import probation
from faultledger.core.fold import Fold, Why, first_and_latest
from faultledger.core.rows import Node, Outage, Target
from faultledger.model.levels import CORDON, DEGRADE, ISOLATE, STANDINGS
from faultledger.model.output import OutageRecord

_Change = tuple[Node, str, Target, int, list[Call]]

_NO_LONGER_CALLED_FOR = Why("level", "nothing calls for more")


def settle(fold: Fold) -> list[tuple[Node, list[Call]]]:
    """Settles the touched nodes and any that the guard now lets through. Gives them back in order, with their calls."""
    state = fold.state
    settled: dict[str, tuple[Node, list[Call]]] = {}
    newcomers, barred = [], []
    is_unguarded = state.policy.guard is None
    for key in sorted(fold.touched):
        if node := state.nodes.get(key):
            calls = calls_on(state, node)
            settled[key] = node, calls
            if not _take_calls(fold, node, calls) or node.out or is_unguarded:
                node.waiting = None
                _grant(fold, node, ISOLATE)
            else:
                barred.append(node)
                state.file_node(node)
                if node.waiting is None:
                    newcomers.append(node)
    if newcomers or state.waiting or state.meta.admissions:
        for node in guard.admit(fold, newcomers):
            _grant(fold, node, ISOLATE)
            if node.key not in settled:
                settled[node.key] = node, calls_on(state, node)
        for node in barred:
            if not node.out:
                _grant(fold, node, DEGRADE)
    in_order = [settled[key] for key in sorted(settled)]
    _decide(fold, in_order)
    guard.announce(fold)
    return in_order


def _take_calls(fold: Fold, node: Node, calls: list[Call]) -> bool:
    """Notes what each target is called to, and says whether that would put the node out."""
    state, targets = fold.state, node.targets
    node.stranger = False
    if node.key not in state.inventory and node.key in state.active:
        for fault in state.active[node.key].values():
            node.stranger = node.stranger or (fault.episode is not None and fault.episode.open)
    for target in targets.values():
        target.called = 0
    worst = 0
    for call in calls:
        standing, target = call.level.standing, targets[call.device]
        if standing > target.called:
            target.called = standing
            worst = max(worst, standing)
    return worst >= CORDON


def _grant(fold: Fold, node: Node, ceiling: int) -> None:
    out = False
    for device, target in node.targets.items():
        standing = target.called if target.called < ceiling else ceiling
        if standing != target.automatic or target.probation:
            probation.move(fold, node, device, target, standing)
        out = out or target.automatic >= CORDON
    node.out = out
    fold.state.file_node(node)


def due_standing(target: Target) -> int:
    if not target.holds:
        return target.automatic
    return max(target.automatic, *(hold.standing for hold in target.holds.values()))


def _decide(fold: Fold, nodes: list[tuple[Node, list[Call]]]) -> None:
    falling: list[_Change] = []
    rising: list[_Change] = []
    for node, calls in nodes:
        fold.state.save(node)
        for device in sorted(node.targets):
            target = node.targets[device]
            standing = due_standing(target)
            if standing != target.standing:
                (rising if standing > target.standing else falling).append((node, device, target, standing, calls))
    for change in falling + rising:
        _issue(fold, *change)


def _issue(fold: Fold, node: Node, device: str, target: Target, standing: int, calls: list[Call]) -> None:
    previous, target.standing = target.standing, standing
    worst = standing if len(node.targets) == 1 else max([other.standing for other in node.targets.values()])
    fields = {
        "node": node.name,
        "device": target.name,
        "node_action": STANDINGS[worst],
        "previous": STANDINGS[previous],
        **_grounds(fold, node, device, target, calls),
    }
    why = _NO_LONGER_CALLED_FOR
    if standing < previous:
        why = fold.why.get((node.key, device)) or fold.general_why or why
        fields["causes"] = first_and_latest([*fields["causes"], *why.causes])
        fields["reason"] = f"{why.reason}; {fields['reason']}" if standing else why.reason
        fields["rule"] = fields["rule"] or why.rule
        if why.actor:
            fields["actor"] = why.actor
    fields["causes"] = fields["causes"] or [fold.position]
    decision = fold.emit(STANDINGS[standing], fields, node.key)
    target.seq, target.since, target.reason = decision["seq"], fold.now, fields["reason"]
    if not fold.state.policy.shadow:
        target.live, node.live_seq = standing, decision["seq"]
        _track_outage(fold, node, worst, decision, why)


def _grounds(fold: Fold, node: Node, device: str, target: Target, calls: list[Call]) -> dict[str, Any]:
    """What holds the target at its standing."""
    standing = target.standing
    held_back = node.waiting is not None and target.called > standing
    level = target.called if held_back else standing
    behind = [call for call in calls if call.device == device and call.level.standing == level] if level else []
    holds = [hold for hold in target.holds.values() if hold.standing == standing] if target.holds else []
    grounds: dict[str, Any]
    if behind and not (held_back and holds):
        grounds = describe(behind)
        if held_back:
            grounds["rule"] = guard.NAME
            grounds["reason"] += f", but {guard.bound_reached(fold.state)}"
    elif holds:
        hold = max(holds, key=lambda hold: hold.position)
        reason = f"hold '{hold.name}'" + (f": {hold.reason}" if hold.reason else "")
        causes = first_and_latest(hold.position for hold in holds)
        grounds = {"level": None, "codes": [], "rule": "hold", "reason": reason, "causes": causes, "actor": hold.actor}
    else:
        rule, reason = (probation.NAME, "it is on probation") if standing else (None, "")
        grounds = {"level": None, "codes": [], "rule": rule, "reason": reason, "causes": []}
    if held_back:
        grounds["wanted"] = STANDINGS[target.called]
    return grounds


def _track_outage(fold: Fold, node: Node, worst: int, decision: dict[str, Any], why: Why) -> None:
    if node.outage is None and worst >= CORDON:
        node.outage = Outage(seq=decision["seq"], since=fold.now, reason=decision["reason"])
        _record_outage(fold, node, node.outage)
    elif node.outage and worst < CORDON and all(due_standing(target) < CORDON for target in node.targets.values()):
        ending = {"ended_at": fold.now, "ended_seq": decision["seq"], "ended_by": why.actor or why.rule}
        _record_outage(fold, node, node.outage, **ending)
        node.outage = None


def _record_outage(fold: Fold, node: Node, outage: Outage, **ending: Any) -> None:
    if fold.keep_audit:
        fold.outage_records[outage.seq] = OutageRecord(
            started_seq=outage.seq,
            node_key=node.key,
            node=node.name,
            started_at=outage.since,
            reason=outage.reason,
            **ending,
        )


def drop_if_idle(fold: Fold, node: Node) -> None:
    """Forgets the targets, and then the node, of which nothing is left to know."""
    with_faults = fold.state.faults.get(node.key, ())
    if len(with_faults) == len(node.targets) > 0:
        return
    for device, target in list(node.targets.items()):
        has_repair = device in node.repairs or device in node.withdrawn_in_shadow
        if not (device in with_faults or has_repair or target.standing or target.live or target.quarantines):
            del node.targets[device]
    if not node.targets:
        fold.state.remove(node)
