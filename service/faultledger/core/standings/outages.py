"""Outages, for the review: each stretch in which live decisions keep a node out, or the scheduler has it down."""

from typing import Any, Literal

from faultledger.core.fleet.node_rows import Node, Outage
from faultledger.core.fleet.state import State
from faultledger.core.kernel.context import Context, ReturnReason
from faultledger.model.decisions import Decision, OutageDecision
from faultledger.model.names import WHOLE_NODE
from faultledger.model.output import GpuCount, OutageRecord

SCHEDULER = "scheduler"  # the rule that is named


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
        _record(ctx, node, node.outage, ended_at=ctx.now, ended_seq=decision.seq, ended_by=by)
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
    _record(ctx, node, node.outage)
    if ctx.keep_audit and (listed := ctx.state.inventory.get(node.key)) and listed.gpus:
        ctx.record(decision.seq, GpuCount(seq=decision.seq, at=ctx.now, gpus={node.key: listed.gpus}))
    return node.outage


def _record(ctx: Context, node: Node, outage: Outage, **ending: Any) -> None:
    if ctx.keep_audit:
        record = OutageRecord(
            started_seq=outage.seq,
            node_key=node.key,
            node=node.name,
            started_at=outage.since,
            reason=outage.reason,
            **ending,
        )
        ctx.record(outage.seq, record)
