"""The stage of repairs, and what a change of policy does to those under way."""

from faultledger.core import outages, shadow
from faultledger.core.context import Context
from faultledger.core.repairs import answers, checks, escalation, ordering, overdue, requests, trust
from faultledger.core.rows import Node

# Escalations come before repairs, since no repair follows one.
_STEPS = (outages.follow_scheduler, escalation.settle, ordering.settle, checks.settle, overdue.settle)


def settle(ctx: Context) -> None:
    for node, demands in ctx.settled:
        for step in _STEPS:
            step(ctx, node, demands)
    trust.announce(ctx)


def restart_deadlines(node: Node) -> None:
    """They start again when the node is settled."""
    answers.time_out.cancel_all(node)


def return_to_live(ctx: Context, node: Node) -> None:
    """Nobody heard what was asked in shadow mode, so it is dropped, to be asked again if it is still wanted."""
    for device, repair in list(node.repairs.items()):
        if repair.shadow:
            answers.take(ctx, node, device, "cancelled")
    for device, target in node.targets.items():
        if target.escalation and target.escalation.shadow:
            requests.record(ctx, node, device, "escalate", target.escalation, "cancelled")
            target.escalation = None
    checks.drop_shadow_check(ctx, node)
    shadow.restore_node(node)
    for device, repair in node.repairs.items():
        requests.record(ctx, node, device, requests.method(device), repair)
    restart_deadlines(node)
