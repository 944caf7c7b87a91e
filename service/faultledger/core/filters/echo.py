"""Drops a code that only echoes another on the same target, and holds it back while its cause may still arrive."""

from faultledger.core.fold import Fold
from faultledger.core.policy import CodeRules
from faultledger.core.rows import Episode, Fault
from faultledger.model.times import spell_span

NAME = "echo"

_REMEMBERED_TIMES = 32


def _cause(fold: Fold, fault: Fault, rules: CodeRules, time: int) -> Fault | None:
    neighbours = fold.state.faults[fault.node][fault.device]
    for rule in rules.echo_of:
        for code in rule.causes:
            if cause := neighbours.get(code):
                times = (*cause.recent_times, cause.episode.time) if cause.episode else cause.recent_times
                if any(abs(time - other) <= rule.within for other in times):
                    return cause
    return None


def hear(fold: Fold, fault: Fault, episode: Episode, rules: CodeRules, time: int) -> None:
    """Takes each `occur` and `once` of a code that is in an echo rule."""
    if rules.cause_of:
        if time not in fault.recent_times:
            fault.recent_times = [*fault.recent_times[1 - _REMEMBERED_TIMES :], time]
        neighbours = fold.state.faults[fault.node][fault.device]
        for rule in rules.cause_of:
            for code in rule.echoes:
                if (echo := neighbours.get(code)) and echo.episode and not echo.episode.echo_dropped:
                    fold.review_later(echo)
    is_news = not episode.repeats or (episode.echo_dropped and not _cause(fold, fault, rules, time))
    if rules.echo_of and is_news:
        episode.echo_time, episode.echo_dropped = time, False
        episode.echo_held_until = fold.now + max(rule.within for rule in rules.echo_of)
        fold.review_later(fault)


def hides(fold: Fold, fault: Fault, episode: Episode, rules: CodeRules) -> str | None:
    if episode.echo_time is None:
        return None
    if not rules.echo_of:
        episode.echo_time, episode.echo_held_until, episode.echo_dropped = None, None, False
        return None
    if not episode.echo_dropped and (cause := _cause(fold, fault, rules, episode.echo_time)):
        episode.echo_dropped, episode.echo_held_until = True, None
        fold.note_fault(fault, "echo", f"it is an echo of {fold.code_name(cause)}, and is dropped", episode.position)
    if episode.echo_held_until is not None and fold.passed(episode.echo_held_until):
        episode.echo_held_until = None
    fold.keep_timer(fault, f"review:{NAME}", episode.echo_held_until)
    if episode.echo_dropped:
        return "it is an echo of another code"
    if episode.echo_held_until is None:
        return None
    return f"it may be an echo, so it waits {spell_span(episode.echo_held_until - fold.now)} for a cause"
