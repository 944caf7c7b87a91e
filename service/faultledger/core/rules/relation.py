"""Raises the fault that is to blame while a trigger is open in the same job, or with no job on the same node.

Either may come first. A culprit looks for triggers when it is judged, and a new trigger has the culprits judged.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from faultledger.core.context import RuleContext, first_and_latest
from faultledger.core.rows import Episode, Fault, Memory
from faultledger.core.rule import CodeTable, Rule, Section, code_list, rule_list
from faultledger.core.state import State
from faultledger.model.levels import parse_level
from faultledger.model.values import micros

NAME = "relation"

_MOST_TRIGGERS_NAMED = 8


class RelationTerms(NamedTuple):
    triggers: tuple[str, ...]
    culprits: tuple[str, ...]
    within: int
    level: str


class Related(Memory, kw_only=True):
    owner = NAME
    levels: list[str] = []  # that triggers have given it as a culprit
    triggering: bool = False  # as a trigger: the culprits around it have been told


class Relation(Rule):
    name = NAME
    section = Section(
        NAME,
        rule_list({"trigger": code_list, "with": code_list, "within": micros, "level": parse_level}),
        [
            {
                "trigger": ["8C1F860B", "8C1F8608", "4C1F8608"],
                "with": ["81078603"],
                "within": "300s",
                "level": "SeparateNPU",
            },
            {"trigger": ["8C1F8609"], "with": ["81078603"], "within": "300s", "level": "SubHealthFault"},
        ],
    )
    raised_because = "is open together with a trigger"

    def __init__(self, setting: tuple[dict[str, Any], ...], table: CodeTable) -> None:
        self.as_trigger: dict[str, list[RelationTerms]] = {}
        self.as_culprit: dict[str, list[RelationTerms]] = {}
        for item in setting:
            terms = RelationTerms(table.keys(item["trigger"]), table.keys(item["with"]), item["within"], item["level"])
            for key in terms.triggers:
                self.as_trigger.setdefault(key, []).append(terms)
            for key in terms.culprits:
                self.as_culprit.setdefault(key, []).append(terms)
        self.codes = {*self.as_trigger, *self.as_culprit}

    def judge(self, ctx: RuleContext, fault: Fault, episode: Episode) -> None:
        related = Related.on(episode)
        in_force = self.as_culprit.get(fault.code, ()) if episode.open else ()
        related.levels = [level for level in related.levels if any(level == terms.level for terms in in_force)]
        for terms in in_force:
            if terms.level in related.levels or ctx.now > episode.open_since + terms.within:
                continue
            if triggers := list(islice(_triggers(ctx.state, fault, episode, terms), _MOST_TRIGGERS_NAMED + 1)):
                related.levels.append(terms.level)
                # A part of a longer list would depend on the order of an index.
                if len(triggers) <= _MOST_TRIGGERS_NAMED:
                    episode.causes = first_and_latest([*episode.causes, *(trigger.position for trigger in triggers)])

    def exposes(self, episode: Episode) -> bool:
        return bool(_levels(episode))

    def raises(self, ctx: RuleContext, fault: Fault, episode: Episode) -> Iterable[str]:
        return _levels(episode)

    def judged(self, ctx: RuleContext, fault: Fault, episode: Episode) -> None:
        related = Related.on(episode)
        was_triggering = related.triggering
        related.triggering = fault.code in self.as_trigger and episode.open and episode.visible
        if related.triggering and not was_triggering:
            for terms in self.as_trigger[fault.code]:
                _judge_culprits(ctx, fault, episode, terms)

    def closed(self, episode: Episode) -> None:
        Related.on(episode).triggering = False

    def jobs_changed(self, episode: Episode) -> None:
        """So that the culprits of its new jobs are told."""
        Related.on(episode).triggering = False

    def policy_changed(self, fault: Fault, episode: Episode) -> None:
        if fault.code not in self.as_trigger:
            Related.on(episode).triggering = False


def _levels(episode: Episode) -> list[str]:
    related = Related.of(episode)
    return related.levels if related else []


def _is_triggering(fault: Fault) -> bool:
    related = Related.of(fault.episode) if fault.episode else None
    return related is not None and related.triggering


def _in_job(state: State, job: str, codes: tuple[str, ...]) -> Iterator[Fault]:
    for code in codes:
        yield from state.faults_by_job.get((job, code), {}).values()


def _on_node(state: State, node: str, codes: tuple[str, ...]) -> Iterator[Fault]:
    return (fault for fault in state.active[node].values() if fault.code in codes)


def _triggers(state: State, fault: Fault, episode: Episode, terms: RelationTerms) -> Iterator[Episode]:
    for other in _on_node(state, fault.node, terms.triggers):
        if other is not fault and other.episode and _is_triggering(other) and not other.episode.jobs:
            yield other.episode
    for job in episode.jobs:
        for other in _in_job(state, job, terms.triggers):
            if other is not fault and other.episode and _is_triggering(other):
                yield other.episode


def _judge_culprits(ctx: RuleContext, trigger: Fault, episode: Episode, terms: RelationTerms) -> None:
    state = ctx.state
    suspects = [] if episode.jobs else list(_on_node(state, trigger.node, terms.culprits))
    for job in episode.jobs:
        # Two earlier triggers have raised all there is to raise, each other included. This one is the third.
        if len(list(islice(filter(_is_triggering, _in_job(state, job, terms.triggers)), 3))) < 3:
            suspects += _in_job(state, job, terms.culprits)
    in_time = [each for each in suspects if each.episode and ctx.now <= each.episode.open_since + terms.within]
    for suspect in sorted(in_time, key=lambda suspect: suspect.key):
        if suspect is not trigger and suspect.episode and terms.level not in _levels(suspect.episode):
            ctx.judge_later(suspect)
