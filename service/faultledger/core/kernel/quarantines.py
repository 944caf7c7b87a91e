"""Quarantines: a level that outlasts what led to it, until its wait is over or an operator releases the target.

One that a fault led to is kept on that fault, and any other on the target. Both are keyed by the rule that set them.
"""

from collections.abc import Iterable

from faultledger.core.fleet.fault_rows import Fault, Lifter, Quarantine
from faultledger.core.fleet.node_rows import Node
from faultledger.core.fleet.rows import MAX_CAUSES, first_and_latest
from faultledger.core.kernel.context import Context, ReturnReason
from faultledger.core.kernel.timers import timer
from faultledger.model.levels import MANUALLY_SEPARATE, Level
from faultledger.model.times import spell_span


def quarantine_target(
    ctx: Context,
    node: Node,
    device: str,
    rule: str,
    reason: str,
    causes: Iterable[int],
    *,
    level: Level = MANUALLY_SEPARATE,
    codes: Iterable[str] = (),
    lifted_by: Lifter | None = None,
) -> None:
    """Until an operator releases the target, unless `lifted_by` says otherwise."""
    _, target = ctx.target(node.key, device, node.name, None)
    key = f"{rule} until {lifted_by}" if lifted_by else rule
    if key not in target.quarantines:
        target.quarantines[key] = Quarantine(
            order=ctx.next_order(),
            level=level.name,
            rule=rule if lifted_by else None,
            reason=reason,
            since=ctx.now,
            causes=first_and_latest(causes) or [ctx.position],
            codes=sorted(set(codes))[:MAX_CAUSES],
            lifted_by=lifted_by,
        )
    ctx.note("quarantine", f"{rule}: {reason}", node_key=node.key, device=target.name)


def lift_on(ctx: Context, node: Node, event: Lifter, at: int, reason: ReturnReason) -> None:
    """Lifts the quarantines that were waiting for this when it happened."""
    for device, target in node.targets.items():
        for key, quarantine in list(target.quarantines.items()):
            if quarantine.lifted_by == event and quarantine.since <= at:
                del target.quarantines[key]
                ctx.touch(node.key, device, reason)


def time_waits(ctx: Context, fault: Fault) -> None:
    """A quarantine's wait runs only while its fault stays closed."""
    for rule, quarantine in fault.quarantines.items():
        wait, closed_at = quarantine.release_after, fault.closed_at
        lifting.keep(ctx, fault, None if wait is None or closed_at is None else closed_at + wait, rule)


@timer("lift_quarantine", str)
def lifting(ctx: Context, fault: Fault, rule: str) -> None:
    quarantine = fault.quarantines.pop(rule)
    reason = f"{ctx.code_name(fault)} stayed closed for over {spell_span(quarantine.release_after or 0)}"
    ctx.note_fault(fault, "quarantine", f"{rule} is lifted: {reason}", quarantine.causes[-1])
    ctx.touch(fault.node, fault.device, ReturnReason(rule, reason, tuple(quarantine.causes)))
    ctx.judge_later(fault)


def lift_all(fault: Fault) -> None:
    fault.quarantines = {}
    lifting.cancel_all(fault)


@timer("lift_node_quarantine", str)
def node_wait(ctx: Context, node: Node, _: str) -> None:
    ctx.touch(node.key)
