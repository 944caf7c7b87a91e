"""Hides a fault until it has lasted. From then on it has the rule's level, until it has stayed away."""

from faultledger.core.fold import Fold
from faultledger.core.policy import CodeRules
from faultledger.core.rows import Episode, Fault
from faultledger.model.times import spell_span

NAME = "duration"


def hides(fold: Fold, fault: Fault, episode: Episode, rules: CodeRules) -> str | None:
    rule = rules.duration
    if rule is None:
        episode.lasted = False
        return None
    if episode.open and not episode.lasted:
        end = episode.open_since + rule.after
        episode.lasted = fold.passed(end)
        fold.keep_timer(fault, f"review:{NAME}", None if episode.lasted else end)
    if episode.lasted or episode.visible_at is not None:
        return None
    return f"it has not yet been open for over {spell_span(rule.after)}"


def raises(fold: Fold, fault: Fault, episode: Episode, rules: CodeRules) -> tuple[str, ...]:
    return (rules.duration.level,) if rules.duration and episode.lasted else ()


def clears_at(fault: Fault, episode: Episode, rules: CodeRules) -> int | None:
    """Until when a closed fault keeps its effect; None if it does not."""
    if rules.duration and episode.lasted and episode.visible and fault.closed_at is not None:
        return fault.closed_at + rules.duration.clear_after
    return None
