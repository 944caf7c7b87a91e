"""Outages, for the review: each stretch in which live decisions keep a node out, or the scheduler has it down."""

from typing import Any, Literal

from faultledger.core import gpu_counts
from faultledger.core.context import Context, FallReason
from faultledger.core.repairs.requests import node_action
from faultledger.core.rows import Node, Outage
from faultledger.core.state import State
from faultledger.model.decisions import Decision, OutageDecision
from faultledger.model.names import WHOLE_NODE
from faultledger.model.output import OutageRecord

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


def follow_scheduler(ctx: Context, node: Node, _: object) -> None:
    state = ctx.state
    if state.policy.shadow:
        return
    if node.outage is None and is_down(state, node.key):
        _begin(ctx, node, _issue(ctx, node, "node_down", down_reason(state, node.key))).only_down = True
    elif node.outage and node.outage.only_down and not is_down(state, node.key):
        why = _end_of_down(ctx, node)
        came_back(ctx, node, _issue(ctx, node, "node_up", why.reason, why.rule), why.actor or why.rule)


def _end_of_down(ctx: Context, node: Node) -> FallReason:
    """The review tells by its rule whether the node is back."""
    if node.key not in ctx.state.inventory and (fall := ctx.falls.get((node.key, WHOLE_NODE))):
        return fall  # it was retired, or goes on under another name
    if (said := ctx.state.scheduler.get(node.key)) and said.drained:
        return FallReason("drain", "someone has drained it", ())
    return FallReason(SCHEDULER, "the scheduler no longer has it down", ())


def _issue(
    ctx: Context, node: Node, action: Literal["node_down", "node_up"], reason: str, rule: str = SCHEDULER
) -> Decision:
    decision = OutageDecision(
        **ctx.next_header(),
        action=action,
        node=node.name,
        node_action=node_action(node),
        rule=rule,
        reason=reason,
        causes=[ctx.position],
    )
    return ctx.issue(decision, node.key)


def _begin(ctx: Context, node: Node, decision: Decision) -> Outage:
    node.outage = Outage(seq=decision.seq, since=ctx.now, reason=decision.reason)
    _record(ctx, node, node.outage)
    gpu_counts.of_outage(ctx, node.key, decision.seq)
    return node.outage


def _record(ctx: Context, node: Node, outage: Outage, **ending: Any) -> None:
    if ctx.keep_audit:
        ctx.outage_records[outage.seq] = OutageRecord(
            started_seq=outage.seq,
            node_key=node.key,
            node=node.name,
            started_at=outage.since,
            reason=outage.reason,
            **ending,
        )
