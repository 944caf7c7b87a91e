"""Resets and reboots: their order, withdrawal, answer and time-out."""

from typing import TypedDict

from faultledger.core import faults, shadow
from faultledger.core.compiled_policy import Policy
from faultledger.core.context import Context, FallReason, first_and_latest
from faultledger.core.demands import Demand, demands_on, grounds_of, needs_reboot
from faultledger.core.quarantines import quarantine_target
from faultledger.core.rows import Episode, Node, Repair
from faultledger.core.rule import Rule, Section
from faultledger.core.timers import deadline
from faultledger.model.decisions import CancelRepairDecision, RepairDecision, RepairMethod, Standing
from faultledger.model.entries import RepairResult
from faultledger.model.levels import STANDINGS
from faultledger.model.names import WHOLE_NODE
from faultledger.model.times import to_micros
from faultledger.model.values import micros, optional

NAME = "repair"


class RepairTimeout(Rule):
    name = NAME
    section = Section("repair_timeout", optional(micros), None)


class _Subject(TypedDict):
    node: str
    device: str | None
    node_action: Standing
    method: RepairMethod


def timeout_of(policy: Policy) -> int | None:
    rule = policy.rule(RepairTimeout)
    return rule.setting if rule else None


def method(device: str) -> RepairMethod:
    return "reset" if device else "reboot"


def settle(ctx: Context) -> None:
    for node, demands in ctx.settled:
        _settle_node(ctx, node, demands)


def _settle_node(ctx: Context, node: Node, demands: list[Demand]) -> None:
    wanted: dict[str, list[Demand]] = {}
    for demand in demands if node.waiting is None else ():
        device = demand.repairs
        if device is not None and (demand.level.repair == "now" or not ctx.state.jobs_on(node.key, device)):
            wanted.setdefault(device, []).append(demand)
    if not (wanted or node.repairs):
        return
    if WHOLE_NODE in wanted:
        wanted = {WHOLE_NODE: wanted[WHOLE_NODE]}
    for device in sorted(wanted.keys() | node.repairs.keys()):
        if device not in wanted:
            _withdraw(ctx, node, device, silently=WHOLE_NODE in wanted)
        elif device not in node.repairs:
            _order(ctx, node, device, wanted[device])


def _subject(ctx: Context, node: Node, device: str) -> _Subject:
    _, target = ctx.target(node.key, device, node.name, None)
    worst = max(other.standing for other in node.targets.values())
    return {"node": node.name, "device": target.name, "node_action": STANDINGS[worst], "method": method(device)}


def _order(ctx: Context, node: Node, device: str, demands: list[Demand]) -> None:
    grounds = grounds_of(ctx.state.policy, demands)
    decision = RepairDecision(**ctx.next_header(), **_subject(ctx, node, device), **grounds, action="repair")
    ctx.issue(decision, node.key)
    repair = node.repairs[device] = Repair(
        seq=decision.seq,
        since=ctx.now,
        causes=list(decision.causes),
        codes=list(decision.codes),
        shadow=decision.shadow,
    )
    _await_answer(ctx, node, repair)


def await_answers_anew(ctx: Context, node: Node) -> None:
    for repair in node.repairs.values():
        time_out.cancel(node, repair.seq)
        _await_answer(ctx, node, repair)


def _await_answer(ctx: Context, node: Node, repair: Repair) -> None:
    """Nobody hears of an order made in shadow mode, so that one cannot time out."""
    timeout = timeout_of(ctx.state.policy)
    if timeout is not None and not repair.shadow:
        time_out.start(ctx, node, timeout, repair.seq)


def _take(node: Node, device: str) -> Repair:
    repair = node.repairs.pop(device)
    time_out.cancel(node, repair.seq)
    return repair


def _withdraw(ctx: Context, node: Node, device: str, *, silently: bool) -> None:
    repair = _take(node, device)
    shadow.repair_withdrawn(ctx.state, node, device, repair)
    if not silently:
        decision = CancelRepairDecision(
            **ctx.next_header(),
            **_subject(ctx, node, device),
            action="cancel_repair",
            decision=repair.seq,
            codes=repair.codes,
            rule=NAME,
            reason=f"no fault calls for this {method(device)} now",
            causes=first_and_latest([*repair.causes, *ctx.own_cause()]),
        )
        ctx.issue(decision, node.key)


def answer(ctx: Context, entry: RepairResult) -> None:
    state = ctx.state
    key = state.resolve_node(entry.node)
    device = state.resolve_device(key, entry.device)
    node, target = ctx.target(key, device, entry.node, entry.device)
    outstanding = [repair.seq for repair in (*node.repairs.values(), *shadow.withdrawn_repairs(node).values())]
    if entry.decision is not None and entry.decision not in outstanding:
        text = f"this answers decision {entry.decision}, which is not an outstanding repair"
        ctx.note("ignored", text, node_key=key, device=target.name)
        return
    # A boot found in an old kernel log says nothing of the faults that came after it.
    done_at = min(to_micros(entry.time), ctx.now) if entry.time else ctx.now
    newer = {
        fault.episode.position
        for fault in state.active_on(key)
        if entry.ok and entry.decision is None and fault.episode and _began(fault.episode, fault.newest) > done_at
    }
    causes = _mark_answered(ctx, node, device, newer)
    if not entry.ok:
        detail = f": {entry.message[:200]}" if entry.message else ""
        _quarantine(ctx, node, device, f"the {method(device)} failed{detail}", [*causes, ctx.position])
        return
    for fault in state.active_on(key):
        episode = fault.episode
        if not (episode and episode.open and episode.once) or episode.position in newer:
            continue
        if not device or (fault.device == device and not needs_reboot(ctx.code_of(fault), episode)):
            faults.close(
                ctx, fault, FallReason(NAME, f"a {method(device)} cleared {ctx.code_name(fault)}", (ctx.position,))
            )


def _began(episode: Episode, newest: int) -> int:
    return newest if episode.once else episode.time


def _mark_answered(ctx: Context, node: Node, device: str, newer: set[int]) -> list[int]:
    """Ends the repairs that an answer for `device` covers, so that their faults order no second one."""
    causes: list[int] = []
    still_wanted = set()
    for demand in demands_on(ctx.state, node):
        if demand.repairs is not None and device in (WHOLE_NODE, demand.repairs):
            if isinstance(demand.origin, Episode) and demand.origin.position in newer:
                still_wanted.add(demand.repairs)
            else:
                demand.origin.repaired = True
                causes += demand.origin.causes
    for fault in ctx.state.active_on(node.key):
        ctx.state.save(fault)
    for answered in sorted({*node.repairs, *shadow.withdrawn_repairs(node)} - still_wanted):
        if device in (WHOLE_NODE, answered):
            shadow.withdrawn_repairs(node).pop(answered, None)
            if answered in node.repairs:
                _take(node, answered)
    return causes


@deadline("repair_deadline", int)
def time_out(ctx: Context, node: Node, seq: int) -> None:
    device = next(device for device, repair in node.repairs.items() if repair.seq == seq)
    causes = _mark_answered(ctx, node, device, set())
    _quarantine(ctx, node, device, f"the {method(device)} of decision {seq} got no answer in time", causes)


def _quarantine(ctx: Context, node: Node, device: str, reason: str, causes: list[int]) -> None:
    quarantine_target(ctx, node.key, device, node.name, NAME, reason, causes)
