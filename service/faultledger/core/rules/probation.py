"""Lets a standing fall only once the milder one has been called for long enough."""

from faultledger.core.context import FallReason, RuleContext
from faultledger.core.rows import Memory, Node, Target
from faultledger.core.rule import Rule, Section
from faultledger.core.timers import timer
from faultledger.model.levels import STANDINGS
from faultledger.model.times import spell_span
from faultledger.model.values import micros_or_zero

NAME = "probation"


class OnProbation(Memory, kw_only=True):
    owner = NAME
    standing: int = 0  # the milder one
    since: int = 0


class Probation(Rule):
    name = NAME
    section = Section(NAME, micros_or_zero, "0s")

    def keeps_standing(self, ctx: RuleContext, node: Node, device: str, target: Target, standing: int) -> bool:
        length: int = self.setting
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
            ctx.touch(node.key, device, FallReason(NAME, reason))
        self.standing_reset(node, device, target)
        return False

    def standing_reset(self, node: Node, device: str, target: Target) -> None:
        if target.memory and OnProbation.take(target):
            _end.cancel(node, device)


@timer("probation", str)
def _end(ctx: RuleContext, node: Node, _: str) -> None:
    ctx.touch(node.key)
