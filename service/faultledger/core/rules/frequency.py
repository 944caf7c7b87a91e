"""Quarantines a target on which one code keeps coming back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from faultledger.core.compiled_policy import CodeSettings
from faultledger.core.context import RuleContext, first_and_latest
from faultledger.core.rows import Episode, Fault, Memory, Quarantine
from faultledger.core.rule import ANY_CODE, MAX_CODES, CodeTable, Rule, Section, exact_code, rule_list
from faultledger.model import values
from faultledger.model.levels import LEVEL, MANUALLY_SEPARATE, RESTART_REQUEST, parse_level
from faultledger.model.times import spell_span

NAME = "frequency"


class Terms(NamedTuple):
    name: str
    times: int
    within: int
    release_after: int | None
    level: str


class Counts(Memory, kw_only=True):
    owner = NAME
    by_rule: dict[str, list[tuple[int, int]]] = {}  # [(time, position)], oldest first


class Frequency(Rule):
    name = NAME
    section = Section(
        NAME,
        rule_list(
            {
                "name": values.name,
                "codes": values.list_of(
                    lambda code: code if code == ANY_CODE else exact_code(code), MAX_CODES, least=1
                ),
                "times": values.integer(1, 1000),
                "within": values.micros,
                "release_after": values.optional(values.micros),
                "level": parse_level,
            },
            "release_after",
            "level",
        ),
        [{"name": "repeat-offender", "codes": ["*"], "times": 3, "within": "24h", "release_after": "48h"}],
    )

    def __init__(self, setting: tuple[dict[str, Any], ...], table: CodeTable) -> None:
        self.named: dict[str, list[Terms]] = {}
        self.for_any_code: list[Terms] = []
        self.longest = max((item["within"] for item in setting), default=0)
        for index, item in enumerate(setting):
            if any(item["name"] == earlier["name"] for earlier in setting[:index]):
                raise values.BadValue(f"another rule is named '{item['name']}'", (NAME, index, "name"))
            level = item.get("level", MANUALLY_SEPARATE.name)
            terms = Terms(item["name"], item["times"], item["within"], item.get("release_after"), level)
            if ANY_CODE in item["codes"]:
                self.for_any_code.append(terms)
            for key in table.keys(code for code in item["codes"] if code != ANY_CODE):
                self.named.setdefault(key, []).append(terms)

    def in_force(self, code: str) -> Sequence[Terms]:
        return self.named.get(code) or self.for_any_code

    def counting(self, fault: Fault, episode: Episode, settings: CodeSettings) -> Sequence[Terms]:
        """The rules that count this opening. `*` takes only hardware faults that are bad enough."""
        if fault.code in self.named or settings.application:
            return self.named.get(fault.code, ())
        for level, _ in episode.levels:
            if LEVEL[level].severity >= RESTART_REQUEST.severity:
                return self.for_any_code
        return ()

    def showed(self, ctx: RuleContext, fault: Fault, episode: Episode) -> None:
        # Under a job, it is the software window that has the fault counted, once the job is cleared of blame.
        if not episode.jobs and (counting := self.counting(fault, episode, ctx.code_of(fault))):
            episode.counted = count(ctx, fault, counting, episode.time, episode.position)

    def remembers_for(self, fault: Fault) -> int:
        return self.longest if counts_of(fault) else 0

    def released(self, fault: Fault) -> None:
        Counts.take(fault)

    def merged(self, ctx: RuleContext, kept: Fault, other: Fault) -> None:
        for rule, counts in counts_of(other).items():
            Counts.on(kept).by_rule[rule] = sorted([*counts_of(kept).get(rule, ()), *counts])


def counts_of(fault: Fault) -> dict[str, list[tuple[int, int]]]:
    counts = Counts.of(fault)
    return counts.by_rule if counts else {}


def count(ctx: RuleContext, fault: Fault, rules: Sequence[Terms], time: int, position: int) -> str:
    """Counts one fault under each rule, and says where the counts stand."""
    by_rule, standings = Counts.on(fault).by_rule, []
    for rule in rules:
        # The window ends at the newest `time`, which need not be this one: a backlog is counted as it happened.
        counts = sorted([*by_rule.get(rule.name, ()), (time, position)])[-rule.times :]
        counts = by_rule[rule.name] = [item for item in counts if counts[-1][0] - item[0] <= rule.within]
        standings.append(f"{rule.name}: {len(counts)} of {rule.times} within {spell_span(rule.within)}")
        if len(counts) == rule.times:
            del by_rule[rule.name]
            _quarantine(ctx, fault, rule, [position for _, position in counts])
    return "; ".join(standings)


def _quarantine(ctx: RuleContext, fault: Fault, rule: Terms, positions: list[int]) -> None:
    reason = f"{ctx.code_name(fault)} opened {rule.times} times within {spell_span(rule.within)}"
    earlier = fault.quarantines.get(rule.name)
    fault.quarantines[rule.name] = Quarantine(
        order=earlier.order if earlier else ctx.next_order(),
        level=rule.level,
        reason=reason,
        since=earlier.since if earlier else ctx.now,
        causes=first_and_latest(positions),
        release_after=rule.release_after,
    )
    ctx.note_fault(fault, "quarantine", f"{rule.name}: {reason}", positions[-1])
