"""Hides a fault until it has lasted. From then on it has the rule's level, until it has stayed away."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from faultledger.core.context import RuleContext
from faultledger.core.rows import Episode, Fault, Memory
from faultledger.core.rule import CodeTable, Rule, Section, code_list, judge_again_at, rule_list
from faultledger.model.levels import parse_level
from faultledger.model.names import name_key
from faultledger.model.times import spell_span
from faultledger.model.values import BadValue, micros, micros_or_zero

NAME = "duration"


class DurationTerms(NamedTuple):
    after: int
    clear_after: int
    level: str


class Lasted(Memory):
    owner = NAME


class Duration(Rule):
    name = NAME
    section = Section(
        NAME,
        rule_list(
            {"codes": code_list, "after": micros, "clear_after": micros_or_zero, "level": parse_level}, "clear_after"
        ),
        [{"codes": ["81078603"], "after": "20s", "clear_after": "60s", "level": "PreSeparateNPU"}],
    )
    raised_because = "has lasted"

    def __init__(self, setting: tuple[dict[str, Any], ...], table: CodeTable) -> None:
        self.terms: dict[str, DurationTerms] = {}
        spelled: set[str] = set()
        for index, item in enumerate(setting):
            if again := next((code for code in item["codes"] if name_key(code) in spelled), None):
                raise BadValue(f"'{again}' has a duration rule already", (NAME, index, "codes"))
            spelled.update(map(name_key, item["codes"]))
            for key in table.keys(item["codes"]):
                self.terms[key] = DurationTerms(item["after"], item.get("clear_after", 0), item["level"])
        self.codes = self.terms.keys()

    def judge(self, ctx: RuleContext, fault: Fault, episode: Episode) -> None:
        if episode.open and not Lasted.of(episode):
            end = episode.open_since + self.terms[fault.code].after
            if has_lasted := ctx.passed(end):
                Lasted.on(episode)
            judge_again_at(ctx, fault, NAME, None if has_lasted else end)

    def hides(self, ctx: RuleContext, fault: Fault, episode: Episode) -> str | None:
        if Lasted.of(episode) or episode.visible_at is not None:
            return None
        return f"it has not yet been open for over {spell_span(self.terms[fault.code].after)}"

    def raises(self, ctx: RuleContext, fault: Fault, episode: Episode) -> Iterable[str]:
        return (self.terms[fault.code].level,) if Lasted.of(episode) else ()

    def lasts_until(self, fault: Fault, episode: Episode) -> int | None:
        if Lasted.of(episode) and episode.visible and fault.closed_at is not None:
            return fault.closed_at + self.terms[fault.code].clear_after
        return None
