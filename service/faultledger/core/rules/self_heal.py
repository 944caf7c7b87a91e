"""Raises a fault that a restart of the program should have cleared, and that has stayed, to a reset."""

from collections.abc import Iterable

from faultledger.core.context import RuleContext
from faultledger.core.rows import Episode, Fault
from faultledger.core.rule import Rule, Section, judge_again_at
from faultledger.model.levels import RESTART, RESTART_BUSINESS, RESTART_REQUEST
from faultledger.model.values import micros, optional

_SHOULD_HEAL = (RESTART_REQUEST.name, RESTART_BUSINESS.name)


class SelfHeal(Rule):
    name = "self_heal"
    section = Section(name, optional(micros), "60s")
    raised_because = "did not clear by itself"

    def raises(self, ctx: RuleContext, fault: Fault, episode: Episode) -> Iterable[str]:
        end = self._healed_by(episode)
        if end is None:
            return ()
        # One that has closed and still has its effect keeps the level that it had when it closed.
        is_late = ctx.passed(end) if episode.open else end < (fault.closed_at or 0)
        return (RESTART.name,) if is_late else ()

    def judged(self, ctx: RuleContext, fault: Fault, episode: Episode) -> None:
        if episode.open and (end := self._healed_by(episode)) is not None and not ctx.passed(end):
            judge_again_at(ctx, fault, self.name, end)

    def _healed_by(self, episode: Episode) -> int | None:
        """None for a fault that is not expected to clear, or that its `ttl` will close anyway."""
        if episode.ttl is None and episode.visible_at is not None and not episode.hiding:
            for level, _ in episode.levels:
                if level in _SHOULD_HEAL:
                    return episode.visible_at + int(self.setting)
        return None
