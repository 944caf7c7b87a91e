"""Drops a code that only echoes another on the same target, and holds it back while its cause may still arrive.

The two are compared by the reporter's `time`, since they may arrive in either order. So a cause remembers its latest
times, and a cause that arrives has the echoes that are waiting judged again.
"""

from typing import Annotated

from msgspec.structs import replace

from faultledger.core.fleet.fault_rows import Episode, Fault
from faultledger.core.fleet.rows import Memory
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.filter import Filter, judge_again_at
from faultledger.core.kernel.sections import MAX_RULES, Codes, CodeTable, Section, for_codes
from faultledger.core.kernel.signals import FaultsMerged
from faultledger.model.fields import Micros
from faultledger.model.forms import PolicyObject, Size
from faultledger.model.times import spell_span
from faultledger.model.values import BadValue

NAME = "echo"

_REMEMBERED_TIMES = 32


class EchoRule(PolicyObject, kw_only=True, frozen=True):
    cause: Codes
    echoes: Codes
    within: Micros


class CauseTimes(Memory, kw_only=True):
    """On a fault, since a cause may have closed before its echo comes."""

    owner = NAME
    times: list[int] = []


class PossibleEcho(Memory, kw_only=True):
    owner = NAME
    time: int = 0
    held_until: int | None = None
    dropped: bool = False


class Echo(Filter):
    name = NAME
    section = Section(
        NAME,
        Annotated[tuple[EchoRule, ...], Size(MAX_RULES)],
        [{"cause": ["80E01801"], "echoes": ["80C98009", "80CB8009"], "within": "5s"}],
        for_codes("cause", "echoes"),
    )

    def __init__(self, setting: tuple[EchoRule, ...], table: CodeTable) -> None:
        self.as_cause: dict[str, list[EchoRule]] = {}
        self.as_echo: dict[str, list[EchoRule]] = {}
        for index, item in enumerate(setting):
            rule = replace(item, cause=table.keys(item.cause), echoes=table.keys(item.echoes))
            if both := sorted(set(rule.cause) & set(rule.echoes)):
                raise BadValue(f"'{table.spelling(both[0])}' cannot be its own echo", (NAME, index, "echoes"))
            for key in rule.cause:
                self.as_cause.setdefault(key, []).append(rule)
            for key in rule.echoes:
                self.as_echo.setdefault(key, []).append(rule)
        self.codes = {*self.as_cause, *self.as_echo}

    def reported(self, ctx: Context, fault: Fault, episode: Episode, time: int) -> None:
        if fault.code in self.as_cause:
            self._take_cause(ctx, fault, time)
        if fault.code not in self.as_echo:
            return
        if episode.position == ctx.position or (_is_dropped(episode) and not self._cause(ctx, fault, time)):
            echo = PossibleEcho.on(episode)
            echo.time, echo.dropped = time, False
            echo.held_until = ctx.now + max(rule.within for rule in self.as_echo[fault.code])
            ctx.judge_later(fault)

    def judge(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        if fault.code not in self.as_echo:
            PossibleEcho.take(episode)
        if (echo := PossibleEcho.of(episode)) is None:
            return
        if not echo.dropped and (cause := self._cause(ctx, fault, echo.time)):
            echo.dropped, echo.held_until = True, None
            ctx.note_fault(fault, NAME, f"it is an echo of {ctx.code_name(cause)}, and is dropped", episode.position)
        if echo.held_until is not None and ctx.passed(echo.held_until):
            echo.held_until = None
        judge_again_at(ctx, fault, NAME, echo.held_until)

    def hides(self, ctx: Context, fault: Fault, episode: Episode) -> str | None:
        echo = PossibleEcho.of(episode)
        if echo and echo.held_until is not None:
            return f"it may be an echo, so it waits {spell_span(echo.held_until - ctx.now)} for a cause"
        return "it is an echo of another code" if echo and echo.dropped else None

    def must_show(self, episode: Episode) -> bool:
        echo = PossibleEcho.of(episode)
        return echo is not None and echo.held_until is not None

    def _take_cause(self, ctx: Context, fault: Fault, time: int) -> None:
        recent = CauseTimes.on(fault)
        if time not in recent.times:
            recent.times = [*recent.times[1 - _REMEMBERED_TIMES :], time]
        neighbours = ctx.state.faults[fault.node][fault.device]
        for rule in self.as_cause[fault.code]:
            for code in rule.echoes:
                if (echo := neighbours.get(code)) and echo.episode and not _is_dropped(echo.episode):
                    ctx.judge_later(echo)

    def _cause(self, ctx: Context, fault: Fault, time: int) -> Fault | None:
        neighbours = ctx.state.faults[fault.node][fault.device]
        for rule in self.as_echo[fault.code]:
            for code in rule.cause:
                if cause := neighbours.get(code):
                    times = [*_times(cause), cause.episode.time] if cause.episode else _times(cause)
                    if any(abs(time - other) <= rule.within for other in times):
                        return cause
        return None


def merge_faults(ctx: Context, merged: FaultsMerged) -> None:
    if times := {*_times(merged.kept), *_times(merged.other)}:
        CauseTimes.on(merged.kept).times = sorted(times)


def _times(cause: Fault) -> list[int]:
    recent = CauseTimes.of(cause)
    return recent.times if recent else []


def _is_dropped(episode: Episode) -> bool:
    echo = PossibleEcho.of(episode)
    return echo is not None and echo.dropped
