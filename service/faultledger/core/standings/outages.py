"""Outages, for the review: each stretch in which live decisions keep a node out, or the scheduler has it down.

An outage's causes are worked out here alone, as it goes on. docs/review.md defines them.
"""

from typing import Literal

from faultledger.core.fleet.demands import Demand
from faultledger.core.fleet.fault_rows import Episode
from faultledger.core.fleet.node_rows import Node, Outage
from faultledger.core.fleet.policy import CHECKS
from faultledger.core.fleet.state import State
from faultledger.core.kernel.context import Context, ReturnReason
from faultledger.core.standings.explanations import ROUTINE_CHECK
from faultledger.model.decisions import Decision, OutageDecision
from faultledger.model.events import CauseChanged
from faultledger.model.levels import CORDON
from faultledger.model.names import WHOLE_NODE
from faultledger.model.output import Ending, GpuCount, OutageRecord

SCHEDULER = "scheduler"  # the rule that is named

# By the rule of an outage's last decision.
_ENDINGS: dict[str, Ending] = {"alias": "renamed", "drain": "drained", "retire": "retired"}
_ENDED_BY_PERSON = ("policy", "drain")  # besides the orders, which say so themselves
_NOT_FIXED = ("alias", "guard")  # it goes on under another name, or gives up its place with the guard


def is_down(state: State, key: str) -> bool:
    """A listed node that the scheduler has down, and that no person has drained."""
    said = state.scheduler.get(key)
    return said is not None and said.down and not said.drained and key in state.inventory


def down_reason(state: State, key: str) -> str:
    message = state.scheduler[key].message
    return "the scheduler has it down" + (f" ({message})" if message else "")


def went_out(ctx: Context, node: Node, decision: Decision) -> None:
    if node.outage is None:
        _begin(ctx, node, decision).unapplied = True
    elif node.outage.only_down:
        node.outage.only_down, node.outage.unapplied, node.outage.out_seq = False, True, decision.seq


def came_back(ctx: Context, node: Node, decision: Decision, by: str) -> None:
    if node.outage and is_down(ctx.state, node.key):
        node.outage.only_down, node.outage.unapplied = True, False
    elif node.outage:
        if ctx.keep_audit:
            _end(ctx, _record(ctx, node, node.outage), node.outage, decision, by)
        node.outage = None


def follow_scheduler(ctx: Context, node: Node) -> None:
    state = ctx.state
    if state.policy.shadow:
        return
    if node.outage is None and is_down(state, node.key):
        _begin(ctx, node, _issue(ctx, node, "node_down", down_reason(state, node.key))).only_down = True
    elif node.outage and node.outage.only_down and not is_down(state, node.key):
        why = _end_of_down(ctx, node)
        came_back(ctx, node, _issue(ctx, node, "node_up", why.text, why.rule), why.actor or why.rule)


def _end_of_down(ctx: Context, node: Node) -> ReturnReason:
    """The review tells by its rule whether the node is back."""
    if node.key not in ctx.state.inventory and (reason := ctx.return_reasons.get((node.key, WHOLE_NODE))):
        return reason  # it was retired, or goes on under another name
    if (said := ctx.state.scheduler.get(node.key)) and said.drained:
        return ReturnReason("drain", "someone has drained it", ())
    return ReturnReason(SCHEDULER, "the scheduler no longer has it down", ())


def _issue(
    ctx: Context, node: Node, action: Literal["node_down", "node_up"], reason: str, rule: str = SCHEDULER
) -> Decision:
    decision = OutageDecision(
        **ctx.next_header(),
        action=action,
        node=node.name,
        node_action=node.node_action,
        rule=rule,
        reason=reason,
        causes=[ctx.position],
    )
    return ctx.issue(decision, node.key)


def _begin(ctx: Context, node: Node, decision: Decision) -> Outage:
    node.outage = Outage(seq=decision.seq, since=ctx.now, reason=decision.reason)
    if ctx.keep_audit and (listed := ctx.state.inventory.get(node.key)) and listed.gpus:
        ctx.record(decision.seq, GpuCount(seq=decision.seq, at=ctx.now, gpus={node.key: listed.gpus}))
    return node.outage


def follow_causes(ctx: Context) -> None:
    """A stage after all that decide. It also makes a new outage's first record."""
    for node, demands in () if ctx.state.policy.shadow or ctx.is_dry_run else ctx.settled:
        if (outage := node.outage) and not _begins_with_one_fault(ctx, node, outage, demands):
            _follow_cause(ctx, node, outage, [each for each in demands if each.level.standing >= CORDON])


def _begins_with_one_fault(ctx: Context, node: Node, outage: Outage, demands: list[Demand]) -> bool:
    """A short way through `_follow_cause`, for nearly every outage of a storm."""
    if outage.causes or len(demands) != 1:
        return False
    only = demands[0]
    episode = only.origin
    if not (only.code and isinstance(episode, Episode)) or only.level.standing < CORDON:
        return False
    for target in node.targets.values():
        if target.holds or target.planned:
            return False
    outage.causes, outage.trouble, outage.fault_at = [only.code], only.code, episode.opened_at
    if ctx.keep_audit:
        _record(ctx, node, outage)
    return True


def _follow_cause(ctx: Context, node: Node, outage: Outage, demands: list[Demand]) -> None:
    known = len(outage.causes), outage.trouble, outage.work
    before = outage.cause or (outage.causes[0] if outage.causes else None)
    holds = [hold for target in node.targets.values() for hold in target.holds.values()]
    work = [node.planned.rule] if node.planned else []
    holds = [hold for hold in holds if not hold.allows_planned_reboot]  # it is part of that work
    work += ["window" if hold.window else "hold" for hold in sorted(holds, key=lambda hold: hold.position)]
    codes = [code for each in demands for code in each.codes]
    cause, planned = before, outage.planned
    if demands:
        cause, planned = _chief_trouble(outage, demands, before), False
        if outage.trouble is None:
            outage.trouble = " + ".join(sorted(set(codes))) or cause
            outage.fault_at = _opening(ctx, node, demands)
    elif outage.only_down:
        cause, planned = SCHEDULER, False
    elif work and not any(t.automatic >= CORDON or (t.unchecked_fault and not t.holds) for t in node.targets.values()):
        cause, planned = work[0], True
    if cause is None:  # else the wait for a check, and probation, belong to the cause before
        is_routine = not node.awaits_full_check and any(target.routine_check for target in node.targets.values())
        cause = ROUTINE_CHECK if is_routine else CHECKS
    if work:
        outage.work = outage.work or work[0]
    if before is None:
        outage.began_planned = planned
    elif (cause, planned) != (before, outage.planned):
        ctx.event(CauseChanged(outage.seq, cause, planned), f"it is now out for {cause}", node_key=node.key)
    outage.causes = list(dict.fromkeys([*outage.causes, cause, *codes, *work]))
    outage.cause, outage.planned = None if cause == outage.causes[0] else cause, planned
    if ctx.keep_audit and known != (len(outage.causes), outage.trouble, outage.work):
        _record(ctx, node, outage)


def _chief_trouble(outage: Outage, demands: list[Demand], before: str | None) -> str:
    """The fault that has kept the node out for longest, and with none a quarantine."""
    by_age = sorted(demands, key=lambda each: each.origin.causes[:1]) if len(demands) > 1 else demands
    faults = [each.code for each in by_age if each.code and isinstance(each.origin, Episode)]
    if faults:
        earlier = [code for code in (before, *outage.next_causes) if code and code in faults]
        chief, *outage.next_causes = dict.fromkeys([*earlier, *faults])
        return chief
    outage.next_causes = []
    if codes := next(filter(None, (each.codes for each in by_age)), None):
        return " + ".join(sorted(set(codes)))
    # One that names no code, as after a failed check, follows from the fault before it, if there was one.
    return before if before and outage.trouble and not outage.planned and before != SCHEDULER else by_age[0].rule


def _opening(ctx: Context, node: Node, demands: list[Demand]) -> int:
    """A fault may be open for a while before it takes its node out."""
    positions = {position for each in demands for position in each.origin.causes}
    episodes = (fault.episode for fault in ctx.state.active[node.key].values()) if node.key in ctx.state.active else ()
    return min((each.opened_at for each in episodes if each and each.position in positions), default=ctx.now)


def _record(ctx: Context, node: Node, outage: Outage) -> OutageRecord:
    began_down = outage.causes[:1] == [SCHEDULER]
    cause, fault_at = outage.trouble, outage.fault_at
    if began_down or (cause is None and outage.work is None and SCHEDULER in outage.causes):
        cause, fault_at = cause or SCHEDULER, min(outage.since, fault_at or outage.since)
    record = OutageRecord(
        started_seq=outage.seq,
        node_key=node.key,
        node=node.name,
        started_at=outage.since,
        reason=outage.reason,
        cause=cause or outage.work or next(iter(outage.causes), "unknown"),
        causes=outage.causes,
        began_planned=outage.began_planned,
        routine=outage.causes == [ROUTINE_CHECK],
        fault_at=fault_at,
    )
    ctx.record(outage.seq, record)
    return record


def _end(ctx: Context, record: OutageRecord, outage: Outage, decision: Decision, by: str) -> None:
    rule = decision.rule
    record.ended_at, record.ended_seq, record.ended_by = ctx.now, decision.seq, by
    record.ending = "back" if rule == "retire" and not outage.retired else _ENDINGS.get(rule, "back")
    record.person = outage.person or outage.work is not None or rule in _ENDED_BY_PERSON
    if rule in _NOT_FIXED:
        record.fault_at = None
