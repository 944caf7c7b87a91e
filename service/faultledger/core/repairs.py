"""Resets and reboots: their order, withdrawal, answer and time-out."""

from faultledger.core import faults
from faultledger.core.calls import Call, calls_on, describe, needs_reboot
from faultledger.core.fold import DEADLINE, Fold, Why, first_and_latest
from faultledger.core.rows import Episode, Node, Quarantine, Repair
from faultledger.model.entries import RepairResult
from faultledger.model.levels import MANUALLY_SEPARATE, STANDINGS
from faultledger.model.names import WHOLE_NODE
from faultledger.model.times import to_micros

NAME = "repair"


def method(device: str) -> str:
    return "reset" if device else "reboot"


def settle(fold: Fold, node: Node, calls: list[Call]) -> None:
    wanted: dict[str, list[Call]] = {}
    for call in calls if node.waiting is None else ():
        device = call.repairs
        if device is not None and (call.level.repair == "now" or not fold.state.jobs_on(node.key, device)):
            wanted.setdefault(device, []).append(call)
    if not (wanted or node.repairs):
        return
    if WHOLE_NODE in wanted:
        wanted = {WHOLE_NODE: wanted[WHOLE_NODE]}
    for device in sorted(wanted.keys() | node.repairs.keys()):
        if device not in wanted:
            _withdraw(fold, node, device, silently=WHOLE_NODE in wanted)
        elif device not in node.repairs:
            _order(fold, node, device, wanted[device])


def _subject(fold: Fold, node: Node, device: str) -> dict[str, object]:
    _, target = fold.target(node.key, device, node.name, None)
    worst = max(other.standing for other in node.targets.values())
    return {"node": node.name, "device": target.name, "node_action": STANDINGS[worst], "method": method(device)}


def _order(fold: Fold, node: Node, device: str, calls: list[Call]) -> None:
    grounds = describe(calls)
    decision = fold.emit("repair", _subject(fold, node, device) | grounds, node.key)
    repair = node.repairs[device] = Repair(
        seq=decision["seq"],
        since=fold.now,
        causes=list(grounds["causes"]),
        codes=list(grounds["codes"]),
        shadow=fold.state.policy.shadow,
    )
    _await_answer(fold, node, repair)


def await_answers_anew(fold: Fold, node: Node) -> None:
    for repair in node.repairs.values():
        node.timers.pop(f"{DEADLINE}:{repair.seq}", None)
        _await_answer(fold, node, repair)


def _await_answer(fold: Fold, node: Node, repair: Repair) -> None:
    """Nobody hears of an order made in shadow mode, so that one cannot time out."""
    timeout = fold.state.policy.repair_timeout
    if timeout is not None and not repair.shadow:
        fold.set_deadline(node, str(repair.seq), timeout)


def _take(node: Node, device: str) -> Repair:
    repair = node.repairs.pop(device)
    node.timers.pop(f"{DEADLINE}:{repair.seq}", None)
    return repair


def _withdraw(fold: Fold, node: Node, device: str, *, silently: bool) -> None:
    repair = _take(node, device)
    if fold.state.policy.shadow and not repair.shadow:
        node.withdrawn_in_shadow[device] = repair
    if not silently:
        grounds = {
            "decision": repair.seq,
            "codes": repair.codes,
            "rule": NAME,
            "reason": f"no fault calls for this {method(device)} now",
            "causes": first_and_latest([*repair.causes, *([] if fold.firing else [fold.position])]),
        }
        fold.emit("cancel_repair", _subject(fold, node, device) | grounds, node.key)


def answer(fold: Fold, entry: RepairResult) -> None:
    state = fold.state
    key = state.resolve_node(entry.node)
    device = state.resolve_device(key, entry.device)
    node, target = fold.target(key, device, entry.node, entry.device)
    outstanding = [repair.seq for repair in (*node.repairs.values(), *node.withdrawn_in_shadow.values())]
    if entry.decision is not None and entry.decision not in outstanding:
        text = f"this answers decision {entry.decision}, which is not an outstanding repair"
        fold.note("ignored", text, node_key=key, device=target.name)
        return
    # A boot found in an old kernel log says nothing of the faults that came after it.
    done_at = min(to_micros(entry.time), fold.now) if entry.time else fold.now
    newer = {
        fault.episode.position
        for fault in state.active_on(key)
        if entry.ok and entry.decision is None and fault.episode and _began(fault.episode, fault.newest) > done_at
    }
    causes = _mark_answered(fold, node, device, newer)
    if not entry.ok:
        detail = f": {entry.message[:200]}" if entry.message else ""
        _quarantine(fold, node, device, f"the {method(device)} failed{detail}", [*causes, fold.position])
        return
    for fault in state.active_on(key):
        episode = fault.episode
        if not (episode and episode.open and episode.once) or episode.position in newer:
            continue
        if not device or (fault.device == device and not needs_reboot(fold.rules(fault), episode)):
            faults.close(
                fold, fault, Why(NAME, f"a {method(device)} cleared {fold.code_name(fault)}", (fold.position,))
            )


def _began(episode: Episode, newest: int) -> int:
    return newest if episode.once else episode.time


def _mark_answered(fold: Fold, node: Node, device: str, newer: set[int]) -> list[int]:
    """Ends the repairs that an answer for `device` covers, so that their faults order no second one."""
    causes: list[int] = []
    still_wanted = set()
    for call in calls_on(fold.state, node):
        if call.repairs is not None and device in (WHOLE_NODE, call.repairs):
            if isinstance(call.origin, Episode) and call.origin.position in newer:
                still_wanted.add(call.repairs)
            else:
                call.origin.repaired = True
                causes += call.origin.causes
    for fault in fold.state.active_on(node.key):
        fold.state.save(fault)
    for answered in sorted({*node.repairs, *node.withdrawn_in_shadow} - still_wanted):
        if device in (WHOLE_NODE, answered):
            node.withdrawn_in_shadow.pop(answered, None)
            if answered in node.repairs:
                _take(node, answered)
    return causes


def time_out(fold: Fold, node: Node, seq: str) -> None:
    device = next(device for device, repair in node.repairs.items() if repair.seq == int(seq))
    causes = _mark_answered(fold, node, device, set())
    _quarantine(fold, node, device, f"the {method(device)} of decision {seq} got no answer in time", causes)


def _quarantine(fold: Fold, node: Node, device: str, reason: str, causes: list[int]) -> None:
    quarantine_target(fold, node.key, device, node.name, NAME, reason, causes)


def quarantine_target(fold: Fold, node: str, device: str, name: str, rule: str, reason: str, causes: list[int]) -> None:
    """Isolates a target until an operator releases it."""
    _, target = fold.target(node, device, name, None)
    if rule not in target.quarantines:
        target.quarantines[rule] = Quarantine(
            order=fold.next_order(),
            level=MANUALLY_SEPARATE.name,
            reason=reason,
            since=fold.now,
            causes=first_and_latest(causes) or [fold.position],
        )
    fold.note("quarantine", f"{rule}: {reason}", node_key=node, device=target.name)
