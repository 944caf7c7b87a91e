"""What a filter is: hooks into the judging of a fault, by which it hides the fault, raises its level or counts it."""

from collections.abc import Collection, Iterable
from typing import Any, ClassVar, Self

from faultledger.core.fleet.fault_rows import Episode, Fault
from faultledger.core.fleet.state import State
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.sections import CodeTable, Section
from faultledger.core.kernel.timers import timer


@timer("judge_again", str)
def _judge_again(ctx: Context, fault: Fault, _: str) -> None:
    ctx.judge_later(fault)


def judge_again_at(ctx: Context, fault: Fault, name: str, due: int | None) -> None:
    """Has the fault judged again when a filter's window ends; None calls that off. It ends with the episode."""
    _judge_again.keep(ctx, fault, due, name)


def cancel_judging(fault: Fault) -> None:
    _judge_again.cancel_all(fault)


class Filter:
    """A filter under one policy. It holds its settings and nothing else: what it remembers is a `Memory` on a row.

    Every hook does nothing until a filter defines it, and filters are called in the order of `features.FEATURES`.
    A fault is *judged* whenever something about it may have changed, so those hooks must be repeatable:

        judge -> hides -> raises -> judged -> showed (the first time that nothing hides it)

    A hook may change the fault that it is given, which is then saved. It saves any other row that it changes, and
    issues no decision.
    """

    name: ClassVar[str]  # public: `rule` in decisions, and `hidden_by`
    section: ClassVar[Section[Any] | None] = None  # with none, the filter is always on
    raised_because: ClassVar[str] = "meets a rule"  # in a reason, after the code
    hides_exposed: ClassVar[bool] = False  # it hides even a fault that another filter `exposes`

    # The codes that it applies to; None for all. When a new policy takes a code away, its episodes forget the filter.
    codes: Collection[str] | None = None

    def __init__(self, setting: Any, table: CodeTable) -> None:
        """`setting` is the section's value. Raise `BadValue` to refuse it."""
        self.setting = setting

    @classmethod
    def of(cls, state: State) -> Self | None:
        """None while it is off."""
        return state.policy.filters.get(cls.name)

    def opened(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        """A report has opened the fault."""

    def reported(self, ctx: Context, fault: Fault, episode: Episode, time: int) -> None:
        """Each `occur` and `once`, the first too. A storm calls it for every report, so name the filter's `codes`."""

    def judge(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        """Brings the filter's memory and timers up to date. The fault has its own level, and no other yet."""

    def hides(self, ctx: Context, fault: Fault, episode: Episode) -> str | None:
        """The reason to hide the fault now, if there is one. It changes nothing."""
        return None

    def exposes(self, episode: Episode) -> bool:
        """Whether the fault shows although other filters would hide it."""
        return False

    def raises(self, ctx: Context, fault: Fault, episode: Episode) -> Iterable[str]:
        """Levels to add to the fault's own. It changes nothing."""
        return ()

    def judged(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        """The fault has all its levels, and is hidden or visible."""

    def showed(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        """Once for an episode, when it first becomes visible."""

    def must_show(self, episode: Episode) -> bool:
        """Asked of the filter that hides a closed fault: whether it is only delayed, and is not to be lost."""
        return False

    def lasts_until(self, fault: Fault, episode: Episode) -> int | None:
        """Until when a closed fault keeps its effect; None if it does not."""
        return None

    def remembers_for(self, fault: Fault) -> int:
        """How long the filter needs the row of a fault whose episode has ended."""
        return 0


class Chain:
    """The filters that apply to a code, and for each frequent hook those that define it. The others cost nothing."""

    def __init__(self, filters: tuple[Filter, ...]) -> None:
        def defining(hook: str) -> tuple[Filter, ...]:
            return tuple(each for each in filters if getattr(type(each), hook) is not getattr(Filter, hook))

        self.all = filters
        self.opened, self.reported, self.judge = defining("opened"), defining("reported"), defining("judge")
        self.hides, self.raises = defining("hides"), defining("raises")
        self.judged, self.showed = defining("judged"), defining("showed")
