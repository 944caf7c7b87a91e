"""Quarantines: a level that outlasts what led to it, until its wait is over or an operator releases the target.

One that a fault led to is kept on that fault, and any other on the target. Both are keyed by the rule that set them.
"""

from faultledger.core.context import Context, FallReason, RuleContext, first_and_latest
from faultledger.core.rows import Fault, Quarantine
from faultledger.core.timers import timer
from faultledger.model.levels import MANUALLY_SEPARATE
from faultledger.model.times import spell_span


def quarantine_target(
    ctx: Context, node: str, device: str, name: str, rule: str, reason: str, causes: list[int]
) -> None:
    """Isolates a target until an operator releases it."""
    _, target = ctx.target(node, device, name, None)
    if rule not in target.quarantines:
        target.quarantines[rule] = Quarantine(
            order=ctx.next_order(),
            level=MANUALLY_SEPARATE.name,
            reason=reason,
            since=ctx.now,
            causes=first_and_latest(causes) or [ctx.position],
        )
    ctx.note("quarantine", f"{rule}: {reason}", node_key=node, device=target.name)


def time_waits(ctx: RuleContext, fault: Fault) -> None:
    """A quarantine's wait runs only while its fault stays closed."""
    for rule, quarantine in fault.quarantines.items():
        wait, closed_at = quarantine.release_after, fault.closed_at
        lifting.keep(ctx, fault, None if wait is None or closed_at is None else closed_at + wait, rule)


@timer("lift_quarantine", str)
def lifting(ctx: RuleContext, fault: Fault, rule: str) -> None:
    quarantine = fault.quarantines.pop(rule)
    reason = f"{ctx.code_name(fault)} stayed closed for over {spell_span(quarantine.release_after or 0)}"
    ctx.note_fault(fault, "quarantine", f"{rule} is lifted: {reason}", quarantine.causes[-1])
    ctx.touch(fault.node, fault.device, FallReason(rule, reason, tuple(quarantine.causes)))
    ctx.judge_later(fault)


def lift_all(fault: Fault) -> None:
    fault.quarantines = {}
    lifting.cancel_all(fault)
