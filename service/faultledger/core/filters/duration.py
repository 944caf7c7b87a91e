"""Hides a fault until it has lasted. From then on it has the rule's level, until it has stayed away."""

from collections.abc import Iterable
from typing import Annotated

from faultledger.core.fleet.fault_rows import Episode, Fault
from faultledger.core.fleet.rows import Memory
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.filter import Filter, judge_again_at
from faultledger.core.kernel.sections import MAX_RULES, Codes, CodeTable, Section, for_codes
from faultledger.model.fields import LevelName, Micros, MicrosOrZero
from faultledger.model.forms import PolicyObject, Size
from faultledger.model.names import name_key
from faultledger.model.times import spell_span
from faultledger.model.values import BadValue

NAME = "duration"


class DurationRule(PolicyObject, kw_only=True, frozen=True):
    codes: Codes
    after: Micros
    clear_after: MicrosOrZero = 0
    level: LevelName


class Lasted(Memory):
    owner = NAME


class Duration(Filter):
    name = NAME
    section = Section(
        NAME,
        Annotated[tuple[DurationRule, ...], Size(MAX_RULES)],
        [{"codes": ["81078603"], "after": "20s", "clear_after": "60s", "level": "PreSeparateNPU"}],
        for_codes("codes"),
    )
    raised_because = "has lasted"

    def __init__(self, setting: tuple[DurationRule, ...], table: CodeTable) -> None:
        self.rules: dict[str, DurationRule] = {}
        spelled: set[str] = set()
        for index, item in enumerate(setting):
            if again := next((code for code in item.codes if name_key(code) in spelled), None):
                raise BadValue(f"'{again}' has a duration rule already", (NAME, index, "codes"))
            spelled.update(map(name_key, item.codes))
            for key in table.keys(item.codes):
                self.rules[key] = item
        self.codes = self.rules.keys()

    def judge(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        if episode.open and not Lasted.of(episode):
            end = episode.open_since + self.rules[fault.code].after
            if has_lasted := ctx.passed(end):
                Lasted.on(episode)
            judge_again_at(ctx, fault, NAME, None if has_lasted else end)

    def hides(self, ctx: Context, fault: Fault, episode: Episode) -> str | None:
        if Lasted.of(episode) or episode.visible_at is not None:
            return None
        return f"it has not yet been open for over {spell_span(self.rules[fault.code].after)}"

    def raises(self, ctx: Context, fault: Fault, episode: Episode) -> Iterable[str]:
        return (self.rules[fault.code].level,) if Lasted.of(episode) else ()

    def lasts_until(self, fault: Fault, episode: Episode) -> int | None:
        if Lasted.of(episode) and episode.visible and fault.closed_at is not None:
            return fault.closed_at + self.rules[fault.code].clear_after
        return None
