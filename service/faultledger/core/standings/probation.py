"""Lets a standing become milder only once that has been called for long enough."""

from faultledger.core.fleet.node_rows import Node, Target
from faultledger.core.fleet.rows import Memory
from faultledger.core.kernel.context import Context, ReturnReason
from faultledger.core.kernel.sections import Section
from faultledger.core.kernel.timers import timer
from faultledger.model.fields import MicrosOrZero
from faultledger.model.levels import STANDINGS
from faultledger.model.times import spell_span

NAME = "probation"
PROBATION: Section[int] = Section(NAME, MicrosOrZero, "0s")


class OnProbation(Memory, kw_only=True):
    owner = NAME
    standing: int = 0  # the milder one
    since: int = 0


def keeps_standing(ctx: Context, node: Node, device: str, target: Target, standing: int) -> bool:
    """Whether the target stays as it is for now, although `standing` is due."""
    length = PROBATION.of(ctx.state)
    if standing < target.automatic and length:
        wait = OnProbation.of(target)
        if wait is None or wait.standing != standing:
            wait = OnProbation.on(target)
            wait.standing, wait.since = standing, ctx.now
            text = f"{STANDINGS[standing]} is called for, and waits {spell_span(length)}"
            ctx.note(NAME, text, node_key=node.key, device=target.name)
        if not ctx.passed(wait.since + length):
            _end.keep(ctx, node, wait.since + length, device)
            return True
        reason = f"{STANDINGS[standing]} has been called for throughout {spell_span(length)} of probation"
        ctx.touch(node.key, device, ReturnReason(NAME, reason))
    cancel(node, device, target)
    return False


def cancel(node: Node, device: str, target: Target) -> None:
    if target.memory and OnProbation.take(target):
        _end.cancel(node, device)


@timer("probation", str)
def _end(ctx: Context, node: Node, _: str) -> None:
    ctx.touch(node.key)
