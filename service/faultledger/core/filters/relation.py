"""Raises the fault that is to blame while a trigger is open in the same job, or with no job on the same node."""

from collections.abc import Iterator
from itertools import islice

from faultledger.core.fold import Fold, first_and_latest
from faultledger.core.policy import CodeRules, RelationRule
from faultledger.core.rows import Episode, Fault
from faultledger.core.state import State

NAME = "relation"

_MOST_TRIGGERS_NAMED = 8


def _in_job(state: State, job: str, codes: tuple[str, ...]) -> Iterator[Fault]:
    for code in codes:
        yield from state.job_faults.get((job, code), {}).values()


def _on_node(state: State, node: str, codes: tuple[str, ...]) -> Iterator[Fault]:
    return (fault for fault in state.active[node].values() if fault.code in codes)


def _triggers(state: State, fault: Fault, episode: Episode, rule: RelationRule) -> Iterator[Episode]:
    for other in _on_node(state, fault.node, rule.triggers):
        if other is not fault and other.episode and other.episode.triggering and not other.episode.jobs:
            yield other.episode
    for job in episode.jobs:
        for other in _in_job(state, job, rule.triggers):
            if other is not fault and other.episode and other.episode.triggering:
                yield other.episode


def find_trigger(fold: Fold, fault: Fault, episode: Episode, rules: CodeRules) -> None:
    in_force = [rule.level for rule in rules.culprit_of] if episode.open else []
    episode.related = [level for level in episode.related if level in in_force]
    for rule in rules.culprit_of if episode.open else ():
        if rule.level in episode.related or fold.now > episode.open_since + rule.within:
            continue
        triggers = list(islice(_triggers(fold.state, fault, episode, rule), _MOST_TRIGGERS_NAMED + 1))
        if triggers:
            episode.related.append(rule.level)
            # A part of a longer list would depend on the order of an index.
            if len(triggers) <= _MOST_TRIGGERS_NAMED:
                episode.causes = first_and_latest([*episode.causes, *(trigger.position for trigger in triggers)])


def find_culprits(fold: Fold, fault: Fault, episode: Episode, rules: CodeRules) -> None:
    """Has the faults that a new trigger may raise looked at again."""
    was_triggering = episode.triggering
    episode.triggering = bool(rules.trigger_of) and episode.open and episode.visible
    if was_triggering or not episode.triggering:
        return
    state = fold.state
    for rule in rules.trigger_of:
        suspects = [] if episode.jobs else list(_on_node(state, fault.node, rule.culprits))
        for job in episode.jobs:
            # Two earlier triggers have raised all there is to raise, each other included.
            earlier = (
                other for other in _in_job(state, job, rule.triggers) if other.episode and other.episode.triggering
            )
            if len(list(islice(earlier, 3))) < 3:
                suspects += _in_job(state, job, rule.culprits)
        for suspect in sorted(suspects, key=lambda suspect: suspect.key):
            if suspect is not fault and suspect.episode and rule.level not in suspect.episode.related:
                fold.review_later(suspect)


def raises(fold: Fold, fault: Fault, episode: Episode, rules: CodeRules) -> list[str]:
    return episode.related
