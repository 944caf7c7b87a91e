"""The stage of repairs, and what a new policy or an operator's order does to those under way."""

from faultledger.core.fleet.policy import CHECKS, Policy
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.signals import NodeOverruled, PolicyChanged
from faultledger.core.repairs import answers, checks, escalation, ordering, overdue, power_cycles, routine, trust
from faultledger.core.repairs.settings import REPAIR_TIMEOUT
from faultledger.core.standings import outages
from faultledger.model.entries import Release


def settle(ctx: Context) -> None:
    for node, demands in ctx.settled:
        outages.follow_scheduler(ctx, node)
        escalation.settle(ctx, node, demands)  # before repairs, since none follows an escalation
        ordering.settle(ctx, node, demands)
        power_cycles.settle(ctx, node)
        checks.settle(ctx, node, demands)
        overdue.settle(ctx, node, demands)
    trust.announce(ctx)


def follow_policy(ctx: Context, change: PolicyChanged) -> None:
    if _timeouts(change.earlier) != _timeouts(ctx.state.policy):
        for node in ctx.state.nodes.values():
            answers.REPAIR.restart_deadlines(node)


def _timeouts(policy: Policy) -> tuple[int | None, int | None]:
    of_checks = policy.sections.get(CHECKS)
    return policy.sections.get(REPAIR_TIMEOUT.key), of_checks and of_checks.repair_timeout


def after_overruling(ctx: Context, overruled: NodeOverruled) -> None:
    node, _, order = overruled
    trust.Parked.take(node)
    if isinstance(order, Release) and order.force and not node.is_unchecked:
        routine.clear(ctx, node.key)
