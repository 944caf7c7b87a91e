"""Quarantines a target on which one code keeps coming back."""

from faultledger.core.fold import Fold, Why, first_and_latest
from faultledger.core.policy import CodeRules, FrequencyRule, Policy
from faultledger.core.rows import Episode, Fault, Quarantine
from faultledger.model.levels import LEVEL, RESTART_REQUEST
from faultledger.model.times import spell_span


def rules_for(policy: Policy, rules: CodeRules, episode: Episode) -> tuple[FrequencyRule, ...]:
    if rules.frequency or rules.application:
        return rules.frequency
    for level, _ in episode.levels:
        if LEVEL[level].severity >= RESTART_REQUEST.severity:
            return policy.any_code_frequency
    return ()


def count(fold: Fold, fault: Fault, rules: tuple[FrequencyRule, ...], time: int, position: int) -> str:
    """Counts one fault under each rule, and says where the counts stand."""
    standings = []
    for rule in rules:
        counts = sorted([*fault.counts.get(rule.name, ()), (time, position)])[-rule.times :]
        counts = fault.counts[rule.name] = [item for item in counts if counts[-1][0] - item[0] <= rule.within]
        standings.append(f"{rule.name}: {len(counts)} of {rule.times} within {spell_span(rule.within)}")
        if len(counts) == rule.times:
            del fault.counts[rule.name]
            _quarantine(fold, fault, rule, [position for _, position in counts])
    return "; ".join(standings)


def _quarantine(fold: Fold, fault: Fault, rule: FrequencyRule, positions: list[int]) -> None:
    reason = f"{fold.code_name(fault)} opened {rule.times} times within {spell_span(rule.within)}"
    earlier = fault.quarantines.get(rule.name)
    fault.quarantines[rule.name] = Quarantine(
        order=earlier.order if earlier else fold.next_order(),
        level=rule.level,
        reason=reason,
        since=earlier.since if earlier else fold.now,
        causes=first_and_latest(positions),
        release_after=rule.release_after,
    )
    fold.note_fault(fault, "quarantine", f"{rule.name}: {reason}", positions[-1])


def time_quarantines(fold: Fold, fault: Fault) -> None:
    """A quarantine's wait runs only while its fault stays closed."""
    for name, quarantine in fault.quarantines.items():
        wait, closed_at = quarantine.release_after, fault.closed_at
        fold.keep_timer(fault, f"lift:{name}", None if wait is None or closed_at is None else closed_at + wait)


def lift(fold: Fold, fault: Fault, rule: str) -> None:
    quarantine = fault.quarantines.pop(rule)
    reason = f"{fold.code_name(fault)} stayed closed for over {spell_span(quarantine.release_after or 0)}"
    fold.note_fault(fault, "quarantine", f"{rule} is lifted: {reason}", quarantine.causes[-1])
    fold.touch(fault.node, fault.device, Why(rule, reason, tuple(quarantine.causes)))
    fold.review_later(fault)
