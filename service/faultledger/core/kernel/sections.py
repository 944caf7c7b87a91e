"""A feature's keys in the policy. As in an entry, one annotation gives a value's type, check and JSON Schema."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Generic, TypeVar

from msgspec.structs import fields

from faultledger.core.fleet.policy import CodeSettings
from faultledger.core.fleet.state import State
from faultledger.model import values
from faultledger.model.decisions import DecisionJson
from faultledger.model.fields import Code
from faultledger.model.forms import Form, PolicyObject, Size, as_written, form_of
from faultledger.model.names import code_key, xid_of_number

T = TypeVar("T")
S = TypeVar("S", bound=PolicyObject)

ANY_CODE = "*"
MAX_CODES = 100_000
MAX_RULES = 1000

# Of a section as it is written, a decision and the keys of its codes: the part that is behind the decision, if any.
Behind = Callable[[Any, DecisionJson, set[str]], Any]


class Section(Generic[T]):
    """A top-level key. It is off where its value is null, or where a log's defaults lack it.

    `default` is as a user would write it. `explain` shows the section for the decisions that `behind` picks, and by
    default for those whose `rule` is its key.
    """

    def __init__(self, key: str, annotation: Any, default: Any, behind: Behind | None = None) -> None:
        self.key, self.form, self.default = key, form_of(annotation), default
        self.behind = behind or for_rules(key)

    def of(self, state: State) -> T | None:
        """None while it is off."""
        return state.policy.sections.get(self.key)


def for_rules(*names: str) -> Behind:
    return lambda written, decision, _: written if decision.get("rule") in names else None


def for_codes(*lists: str) -> Behind:
    """Of a list of rules, those that name one of the codes in any of these fields."""

    def names_one(rule: Mapping[str, Any], codes: set[str]) -> bool:
        given = (rule.get(field) or [] for field in lists)
        return any(code_key(str(code)) in codes for each in given for code in (each if type(each) is list else [each]))

    return lambda written, _, codes: [rule for rule in written or () if names_one(rule, codes)]


def figures(key: str, kind: type[S], behind: Behind | None = None) -> Section[S]:
    """A section of named figures. One that a policy leaves out keeps its default."""
    return Section(key, kind | None, {each.name: as_written(each.default) for each in fields(kind)}, behind)


def _exact_code(value: object) -> str:
    code = values.name(value)
    if ANY_CODE in code:
        raise ValueError("codes are matched whole: only a frequency rule takes '*', and only on its own")
    return code


_CODE_SCHEMA = form_of(Code).schema
ExactCode = Annotated[str, Form(_exact_code, _CODE_SCHEMA)]
CodeOrAny = Annotated[str, Form(lambda value: ANY_CODE if value == ANY_CODE else _exact_code(value), _CODE_SCHEMA)]
Codes = Annotated[tuple[ExactCode, ...], Size(MAX_CODES, least=1)]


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
