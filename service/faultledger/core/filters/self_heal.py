"""Raises a fault that a restart of the program should have cleared, and that has stayed, to a reset."""

from faultledger.core.fold import Fold
from faultledger.core.policy import CodeRules
from faultledger.core.rows import Episode, Fault
from faultledger.model.levels import RESTART, RESTART_BUSINESS, RESTART_REQUEST

NAME = "self_heal"

_SHOULD_HEAL = (RESTART_REQUEST.name, RESTART_BUSINESS.name)


def raises(fold: Fold, fault: Fault, episode: Episode, rules: CodeRules) -> tuple[str, ...]:
    allowed = fold.state.policy.self_heal
    if allowed is None or episode.ttl is not None or episode.visible_at is None or episode.hiding:
        return ()
    for level, _ in episode.levels:
        if level in _SHOULD_HEAL:
            end = episode.visible_at + allowed
            if episode.open and not fold.passed(end):
                fold.keep_timer(fault, f"review:{NAME}", end)
            elif episode.open or end < (fault.closed_at or 0):
                return (RESTART.name,)
    return ()
