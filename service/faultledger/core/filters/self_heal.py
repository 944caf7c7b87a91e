"""Raises a fault that a restart of the program should have cleared, and that has stayed, to a reset."""

from collections.abc import Iterable

from faultledger.core.fleet.fault_rows import Episode, Fault
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.filter import Filter, judge_again_at
from faultledger.core.kernel.sections import Section
from faultledger.model.fields import Micros
from faultledger.model.levels import RESTART, RESTART_BUSINESS, RESTART_REQUEST

_SHOULD_HEAL = (RESTART_REQUEST.name, RESTART_BUSINESS.name)


class SelfHeal(Filter):
    name = "self_heal"
    section = Section(name, Micros | None, "60s")
    raised_because = "did not clear by itself"

    def raises(self, ctx: Context, fault: Fault, episode: Episode) -> Iterable[str]:
        end = self._healed_by(episode)
        if end is None:
            return ()
        # One that has closed and still has its effect keeps the level that it had when it closed.
        is_late = ctx.passed(end) if episode.open else end < (fault.closed_at or 0)
        return (RESTART.name,) if is_late else ()

    def judged(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        if episode.open and (end := self._healed_by(episode)) is not None and not ctx.passed(end):
            judge_again_at(ctx, fault, self.name, end)

    def _healed_by(self, episode: Episode) -> int | None:
        """None for a fault that is not expected to clear, or that its `ttl` will close anyway."""
        if episode.ttl is None and episode.visible_at is not None and not episode.hiding:
            for level, _ in episode.levels:
                if level in _SHOULD_HEAL:
                    return episode.visible_at + int(self.setting)
        return None
