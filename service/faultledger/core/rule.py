"""What a rule is: a section of the policy, a memory of its own, and hooks into the life of a fault or a standing."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

from faultledger.core.compiled_policy import CodeSettings
from faultledger.core.context import Context, RuleContext
from faultledger.core.rows import Episode, Fault, Node, Row, Target
from faultledger.core.timers import timer
from faultledger.model import values
from faultledger.model.names import code_key, xid_of_number
from faultledger.model.values import Reader

ANY_CODE = "*"
MAX_CODES = 100_000
MAX_RULES = 1000


class Section(NamedTuple):
    """A top-level key of the policy. The rule is off where its value is null, or where a log's defaults lack it."""

    key: str
    read: Reader[Any]
    default: Any  # as a user would write it


class CodeTable:
    """The codes that a policy names, while it is being compiled."""

    def __init__(self, settings: dict[str, CodeSettings]) -> None:
        self.settings = settings

    def keys(self, codes: Iterable[str]) -> tuple[str, ...]:
        """Enters codes as a rule spells them, and gives the keys by which faults know them."""
        keys = {}
        for code in codes:
            for spelling in filter(None, (code, xid_of_number(code))):
                keys[code_key(spelling)] = self.settings.setdefault(code_key(spelling), CodeSettings(name=spelling))
        return tuple(keys)

    def spelling(self, key: str) -> str | None:
        return self.settings[key].name


def exact_code(value: object) -> str:
    code = values.name(value)
    if ANY_CODE in code:
        raise ValueError("codes are matched whole: only a frequency rule takes '*', and only on its own")
    return code


code_list = values.list_of(exact_code, MAX_CODES, least=1)


def figures(key: str, **readers_and_defaults: tuple[Reader[Any], Any]) -> Section:
    """A section of named figures. One that a policy leaves out keeps its default."""
    defaults = {name: default for name, (_, default) in readers_and_defaults.items()}
    read = values.fields({name: read for name, (read, _) in readers_and_defaults.items()})
    return Section(key, values.optional(lambda value: read(defaults | dict(values.mapping(value)))), defaults)


def rule_list(readers: Mapping[str, Reader[Any]], *may_lack: str) -> Reader[tuple[dict[str, Any], ...]]:
    return values.list_of(values.fields(readers, required=[key for key in readers if key not in may_lack]), MAX_RULES)


@timer("judge_again", str)
def _judge_again(ctx: RuleContext, fault: Fault, _: str) -> None:
    ctx.judge_later(fault)


def judge_again_at(ctx: RuleContext, fault: Fault, rule: str, due: int | None) -> None:
    """Has the fault judged again when a rule's window ends; None calls that off. It ends with the episode."""
    _judge_again.keep(ctx, fault, due, rule)


def cancel_judging(fault: Fault) -> None:
    _judge_again.cancel_all(fault)


class Rule:
    """A rule under one policy. It holds its settings and nothing else: what it remembers is a `Memory` on a row.

    Every hook does nothing until a rule defines it, and each is called in the order of `pipeline.RULES`. A fault is
    *judged* whenever something about it may have changed, any number of times, so those hooks must be repeatable:

        judge -> hides -> raises -> judged -> showed (the first time that nothing hides it)

    A hook may change the fault that it is given, which is then saved. It saves any other row that it changes.
    """

    name: ClassVar[str]  # public: `rule` in decisions, and `hidden_by`
    section: ClassVar[Section | None] = None  # with none, the rule is always on
    rows: ClassVar[tuple[type[Row], ...]] = ()  # kinds of row that are its own
    entries: ClassVar[Mapping[type, Callable[[Context, Any], None]]] = {}  # types of entry that are its own
    raised_because: ClassVar[str] = "meets a rule"  # in a reason: "CODE …, so it is LEVEL"
    hides_exposed: ClassVar[bool] = False  # it hides even a fault that another rule `exposes`

    # The codes that it applies to; None for all. When a new policy takes a code away, its episodes forget the rule.
    codes: Collection[str] | None = None

    def __init__(self, setting: Any, table: CodeTable) -> None:
        """`setting` is what the section's reader gave. Raise `BadValue` to refuse it."""
        self.setting = setting

    # Reports

    def opened(self, ctx: RuleContext, fault: Fault, episode: Episode) -> None:
        """A report has opened the fault."""

    def reported(self, ctx: RuleContext, fault: Fault, episode: Episode, time: int) -> None:
        """Each `occur` and `once`, the first too. A storm calls it for every report, so name the rule's `codes`."""

    # Judging

    def judge(self, ctx: RuleContext, fault: Fault, episode: Episode) -> None:
        """Brings the rule's memory and timers up to date. The fault has its own level, and no other yet."""

    def hides(self, ctx: RuleContext, fault: Fault, episode: Episode) -> str | None:
        """The reason to hide the fault now, if there is one. It changes nothing."""
        return None

    def exposes(self, episode: Episode) -> bool:
        """Whether the fault shows although other rules would hide it."""
        return False

    def raises(self, ctx: RuleContext, fault: Fault, episode: Episode) -> Iterable[str]:
        """Levels to add to the fault's own. It changes nothing."""
        return ()

    def judged(self, ctx: RuleContext, fault: Fault, episode: Episode) -> None:
        """The fault has all its levels, and is hidden or visible."""

    def showed(self, ctx: RuleContext, fault: Fault, episode: Episode) -> None:
        """Once for an episode, when it first becomes visible."""

    # Closing

    def closed(self, episode: Episode) -> None:
        """The fault has closed."""

    def must_show(self, episode: Episode) -> bool:
        """Asked of the rule that hides a closed fault: whether it is only delayed, and is not to be lost."""
        return False

    def lasts_until(self, fault: Fault, episode: Episode) -> int | None:
        """Until when a closed fault keeps its effect; None if it does not."""
        return None

    def remembers_for(self, fault: Fault) -> int:
        """How long the rule needs the row of a fault whose episode has ended."""
        return 0

    def still_needs(self, fault: Fault) -> bool:
        """Whether the row must stay although its time is up. Have the fault judged once it need not."""
        return False

    # Changes around a fault

    def jobs_changed(self, episode: Episode) -> None:
        """Other jobs now use the fault's target."""

    def policy_changed(self, fault: Fault, episode: Episode) -> None:
        """Called for every episode under the new policy, before any is judged again."""

    def released(self, fault: Fault) -> None:
        """An operator has overruled automation: forget what counts against this fault."""

    def excused(self, ctx: RuleContext, fault: Fault, since: int) -> None:
        """Its openings from this position on were an incident's doing: undo what they have counted toward."""

    def renamed(self, ctx: RuleContext, fault: Fault, moved: Fault) -> None:
        """The fault's target was an alias, and `moved` is the fault under the real name."""

    def merged(self, ctx: RuleContext, kept: Fault, other: Fault) -> None:
        """Two faults have turned out to be one: carry what is known of `other` over."""

    # Nodes and standings

    def node_released(self, node: Node, device: str) -> None:
        """An operator has overruled automation on this device, or with none on all of the node."""

    def node_merged(self, ctx: RuleContext, kept: Node, alias: Node) -> None:
        """Two nodes have turned out to be one."""

    def keeps_standing(self, ctx: RuleContext, node: Node, device: str, target: Target, standing: int) -> bool:
        """Whether the target stays as it is for now, although `standing` is due.

        Asked when `standing` differs from `target.automatic`, and at every settling while a rule remembers the target.
        """
        return False

    def standing_reset(self, node: Node, device: str, target: Target) -> None:
        """An order or an alias has cleared the target's automatic standing, and does not wait."""
