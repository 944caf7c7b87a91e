"""Raises the fault that is to blame while a trigger is open in the same job, or with no job on the same node.

Either may come first. A culprit looks for triggers when it is judged, and a new trigger has the culprits judged.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Annotated

from msgspec import field
from msgspec.structs import replace

from faultledger.core.fleet.fault_rows import Episode, Fault
from faultledger.core.fleet.rows import Memory, first_and_latest
from faultledger.core.fleet.state import State
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.filter import Filter
from faultledger.core.kernel.sections import MAX_RULES, Codes, CodeTable, Section, for_codes
from faultledger.core.kernel.signals import FaultJobsChanged
from faultledger.model.fields import LevelName, Micros
from faultledger.model.forms import PolicyObject, Size

NAME = "relation"

_MOST_TRIGGERS_NAMED = 8


class RelationRule(PolicyObject, kw_only=True, frozen=True):
    triggers: Codes = field(name="trigger")
    culprits: Codes = field(name="with")
    within: Micros
    level: LevelName


class Related(Memory, kw_only=True):
    owner = NAME
    levels: list[str] = []  # that triggers have given it as a culprit
    triggering: bool = False  # as a trigger: the culprits around it have been told


class Relation(Filter):
    name = NAME
    section = Section(
        NAME,
        Annotated[tuple[RelationRule, ...], Size(MAX_RULES)],
        [
            {
                "trigger": ["8C1F860B", "8C1F8608", "4C1F8608"],
                "with": ["81078603"],
                "within": "300s",
                "level": "SeparateNPU",
            },
            {"trigger": ["8C1F8609"], "with": ["81078603"], "within": "300s", "level": "SubHealthFault"},
        ],
        for_codes("trigger", "with"),
    )
    raised_because = "together with a related fault"

    def __init__(self, setting: tuple[RelationRule, ...], table: CodeTable) -> None:
        self.as_trigger: dict[str, list[RelationRule]] = {}
        self.as_culprit: dict[str, list[RelationRule]] = {}
        for item in setting:
            rule = replace(item, triggers=table.keys(item.triggers), culprits=table.keys(item.culprits))
            for key in rule.triggers:
                self.as_trigger.setdefault(key, []).append(rule)
            for key in rule.culprits:
                self.as_culprit.setdefault(key, []).append(rule)
        self.codes = {*self.as_trigger, *self.as_culprit}

    def judge(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        related = Related.on(episode)
        in_force = self.as_culprit.get(fault.code, ()) if episode.open else ()
        related.levels = [level for level in related.levels if any(level == rule.level for rule in in_force)]
        for rule in in_force:
            if rule.level in related.levels or ctx.now > episode.open_since + rule.within:
                continue
            if triggers := list(islice(_triggers(ctx.state, fault, episode, rule), _MOST_TRIGGERS_NAMED + 1)):
                related.levels.append(rule.level)
                # A part of a longer list would depend on the order of an index.
                if len(triggers) <= _MOST_TRIGGERS_NAMED:
                    episode.causes = first_and_latest([*episode.causes, *(trigger.position for trigger in triggers)])

    def exposes(self, episode: Episode) -> bool:
        return bool(_levels(episode))

    def raises(self, ctx: Context, fault: Fault, episode: Episode) -> Iterable[str]:
        return _levels(episode)

    def judged(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        related = Related.on(episode)
        was_triggering = related.triggering
        related.triggering = fault.code in self.as_trigger and episode.open and episode.visible
        if related.triggering and not was_triggering:
            for rule in self.as_trigger[fault.code]:
                _judge_culprits(ctx, fault, episode, rule)


def follow_jobs(ctx: Context, change: FaultJobsChanged) -> None:
    """So that the culprits of a trigger's new jobs are judged."""
    if related := Related.of(change.episode):
        related.triggering = False


def _levels(episode: Episode) -> list[str]:
    related = Related.of(episode)
    return related.levels if related else []


def _is_triggering(fault: Fault) -> bool:
    related = Related.of(fault.episode) if fault.episode and fault.episode.open else None
    return related is not None and related.triggering


def _in_job(state: State, job: str, codes: tuple[str, ...]) -> Iterator[Fault]:
    for code in codes:
        yield from state.faults_by_job.get((job, code), {}).values()


def _on_node(state: State, node: str, codes: tuple[str, ...]) -> Iterator[Fault]:
    return (fault for fault in state.active[node].values() if fault.code in codes)


def _triggers(state: State, fault: Fault, episode: Episode, rule: RelationRule) -> Iterator[Episode]:
    for other in _on_node(state, fault.node, rule.triggers):
        if other is not fault and other.episode and _is_triggering(other) and not other.episode.jobs:
            yield other.episode
    for job in episode.jobs:
        for other in _in_job(state, job, rule.triggers):
            if other is not fault and other.episode and _is_triggering(other):
                yield other.episode


def _judge_culprits(ctx: Context, trigger: Fault, episode: Episode, rule: RelationRule) -> None:
    state = ctx.state
    culprits = [] if episode.jobs else list(_on_node(state, trigger.node, rule.culprits))
    for job in episode.jobs:
        # Two earlier triggers have raised all there is to raise, each other included. This one is the third.
        if len(list(islice(filter(_is_triggering, _in_job(state, job, rule.triggers)), 3))) < 3:
            culprits += _in_job(state, job, rule.culprits)
    in_time = [each for each in culprits if each.episode and ctx.now <= each.episode.open_since + rule.within]
    for culprit in sorted(in_time, key=lambda culprit: culprit.key):
        if culprit is not trigger and culprit.episode and rule.level not in _levels(culprit.episode):
            ctx.judge_later(culprit)
