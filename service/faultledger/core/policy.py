"""Checks a policy, and arranges it so that one look-up gives all that it says about a code."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from msgspec import Struct

from faultledger.core.defaults import builtin_defaults as builtin_defaults
from faultledger.model import values
from faultledger.model.levels import MANUALLY_SEPARATE, parse_level
from faultledger.model.names import name_key
from faultledger.model.times import parse_duration, span
from faultledger.model.values import BadValue, Reader, fields, integer, list_of, optional

ANY_CODE = "*"
MAX_CODES = 100_000
MAX_RULES = 1000
DEFAULT_SHARE = 0.1


class PolicyError(BadValue):
    """`path` is the place in the policy, and `reason` what is wrong there."""


class EchoRule(Struct, frozen=True):
    causes: tuple[str, ...]
    echoes: tuple[str, ...]
    within: int


class DurationRule(Struct, frozen=True):
    after: int
    clear_after: int
    level: str


class RelationRule(Struct, frozen=True):
    triggers: tuple[str, ...]
    culprits: tuple[str, ...]
    within: int
    level: str


class FrequencyRule(Struct, frozen=True):
    name: str
    times: int
    within: int
    release_after: int | None
    level: str


class GuardRule(Struct, frozen=True):
    max_nodes: int | None
    max_share: Fraction
    rate_nodes: int | None
    rate_per: int


class CodeRules(Struct):
    name: str | None = None
    level: str | None = None  # the user's, which beats a report's
    catalogue_level: str | None = None
    ttl: int | None = None
    application: bool = False
    reboot: bool = False
    retry: str | None = None
    description: str | None = None
    echo_of: tuple[EchoRule, ...] = ()
    cause_of: tuple[EchoRule, ...] = ()
    duration: DurationRule | None = None
    trigger_of: tuple[RelationRule, ...] = ()
    culprit_of: tuple[RelationRule, ...] = ()
    frequency: tuple[FrequencyRule, ...] = ()


UNLISTED = CodeRules()


class Policy(Struct, kw_only=True):
    user: dict[str, Any]
    effective: dict[str, Any]
    unknown_level: str
    self_heal: int | None
    software_window: int
    probation: int
    repair_timeout: int | None
    shadow: bool
    guard: GuardRule | None
    codes: dict[str, CodeRules]
    any_code_frequency: tuple[FrequencyRule, ...]
    longest_count: int

    def level_of(self, code: str, reported: str | None = None) -> str:
        rules = self.codes.get(name_key(code), UNLISTED)
        return rules.level or reported or rules.catalogue_level or self.unknown_level


def _span(value: object) -> int:
    return span(parse_duration(value))


def _span_or_zero(value: object) -> int:
    return 0 if value is None else _span(value)


def _share(value: object) -> float:
    if isinstance(value, str) and value.strip().endswith("%"):
        return round(values.number(0, 100)(value.strip()[:-1]) / 100, 10)
    return values.number(0, 1)(value)


def _exact_code(value: object) -> str:
    code = values.name(value)
    if ANY_CODE in code:
        raise ValueError("codes are matched whole: only a frequency rule takes '*', and only on its own")
    return code


_code_fields = fields(
    {
        "level": optional(parse_level),
        "ttl": optional(_span),
        "application": optional(values.boolean),
        "repair": optional(values.one_of("reset", "reboot")),
        "retry": optional(values.one_of("uce", "hccl")),
        "description": optional(values.text),
    }
)


def _code_entry(value: object) -> dict[str, Any]:
    return _code_fields(value) if isinstance(value, Mapping) else {"level": parse_level(value)}


def _rules(readers: Mapping[str, Reader[Any]], *may_lack: str) -> Reader[tuple[dict[str, Any], ...]]:
    return list_of(fields(readers, required=[key for key in readers if key not in may_lack]), MAX_RULES)


_code_list = list_of(_exact_code, MAX_CODES, least=1)
_rate = fields({"nodes": integer(1, 100_000), "per": _span}, required=("nodes", "per"))
_guard = fields({"max_nodes": optional(integer(0)), "max_share": optional(_share), "max_rate": optional(_rate)})
_read_policy = fields(
    {
        "unknown_level": parse_level,
        "self_heal": optional(_span),
        "software_window": _span_or_zero,
        "probation": _span_or_zero,
        "repair_timeout": optional(_span),
        "shadow": values.boolean,
        "guard": optional(_guard),
        "codes": optional(values.map_of(_exact_code, _code_entry, MAX_CODES)),
        "echo": _rules({"cause": _code_list, "echoes": _code_list, "within": _span}),
        "duration": _rules(
            {"codes": _code_list, "after": _span, "clear_after": _span_or_zero, "level": parse_level}, "clear_after"
        ),
        "relation": _rules({"trigger": _code_list, "with": _code_list, "within": _span, "level": parse_level}),
        "frequency": _rules(
            {
                "name": values.name,
                "codes": list_of(lambda code: code if code == ANY_CODE else _exact_code(code), MAX_CODES, least=1),
                "times": integer(1, 1000),
                "within": _span,
                "release_after": optional(_span),
                "level": parse_level,
            },
            "release_after",
            "level",
        ),
    }
)


def compile_policy(user: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> Policy:
    try:
        return _compile(user, builtin_defaults() if defaults is None else defaults)
    except BadValue as error:
        raise PolicyError(error.reason, error.path) from None
    except ValueError as error:
        raise PolicyError(str(error)) from None


def _compile(user: Mapping[str, Any], defaults: Mapping[str, Any]) -> Policy:
    own, base = _read_policy(user), _read_policy(defaults)
    if missing := builtin_defaults().keys() - base.keys():
        raise BadValue(f"the logged defaults lack {', '.join(sorted(missing))}")
    settings = base | own
    codes = _CodeTable(base["codes"] or {}, own.get("codes") or {})
    codes.add_echoes(settings["echo"])
    codes.add_durations(settings["duration"])
    codes.add_relations(settings["relation"])
    codes.add_frequencies(settings["frequency"])
    return Policy(
        user=dict(user),
        effective={**defaults, **user, "codes": _overlay(defaults["codes"] or {}, user.get("codes") or {})},
        unknown_level=settings["unknown_level"],
        self_heal=settings["self_heal"],
        software_window=settings["software_window"],
        probation=settings["probation"],
        repair_timeout=settings["repair_timeout"],
        shadow=settings["shadow"],
        guard=None if settings["guard"] is None else _guard_rule(settings["guard"]),
        any_code_frequency=codes.rules.pop(ANY_CODE, UNLISTED).frequency,
        codes=codes.rules,
        longest_count=max((rule["within"] for rule in settings["frequency"]), default=0),
    )


def _guard_rule(given: dict[str, Any]) -> GuardRule:
    share, rate = given.get("max_share"), given.get("max_rate") or {}
    exact_share = Fraction(str(DEFAULT_SHARE if share is None else share))  # in floats, 0.1 of 30 rounds up to 4
    return GuardRule(given.get("max_nodes"), exact_share, rate.get("nodes"), rate.get("per", 0))


def _overlay(catalogue: Mapping[Any, Any], own: Mapping[Any, Any]) -> dict[str, dict[str, Any]]:
    """The user's entries over the catalogue's, field by field, under the user's spelling."""
    merged: dict[str, tuple[str, dict[str, Any]]] = {}
    for code, entry in (*catalogue.items(), *own.items()):
        spelling = values.name(code)
        below = merged.get(name_key(spelling), ("", {}))[1]
        merged[name_key(spelling)] = spelling, below | (dict(entry) if isinstance(entry, Mapping) else {"level": entry})
    return dict(merged.values())


class _CodeTable:
    def __init__(self, catalogue: dict[str, dict[str, Any]], own: dict[str, dict[str, Any]]) -> None:
        self.rules = {
            name_key(code): CodeRules(
                name=code,
                ttl=entry.get("ttl"),
                application=bool(entry.get("application")),
                reboot=entry.get("repair") == "reboot",
                retry=entry.get("retry"),
                description=entry.get("description"),
            )
            for code, entry in _overlay(catalogue, own).items()
        }
        for code, entry in catalogue.items():
            self.rules[name_key(code)].catalogue_level = entry.get("level")
        for code, entry in own.items():
            rules = self.rules[name_key(code)]
            if rules.name != code:
                raise BadValue(f"is the same code as '{rules.name}'", ("codes", code))
            rules.level = entry.get("level")

    def _keys(self, codes: tuple[str, ...]) -> tuple[str, ...]:
        for code in codes:
            self.rules.setdefault(name_key(code), CodeRules(name=code))
        return tuple(dict.fromkeys(map(name_key, codes)))

    def add_echoes(self, given: tuple[dict[str, Any], ...]) -> None:
        for index, item in enumerate(given):
            rule = EchoRule(self._keys(item["cause"]), self._keys(item["echoes"]), item["within"])
            if both := sorted(set(rule.causes) & set(rule.echoes)):
                raise BadValue(f"'{self.rules[both[0]].name}' cannot be its own echo", ("echo", index, "echoes"))
            for key in rule.causes:
                self.rules[key].cause_of += (rule,)
            for key in rule.echoes:
                self.rules[key].echo_of += (rule,)

    def add_durations(self, given: tuple[dict[str, Any], ...]) -> None:
        for index, item in enumerate(given):
            for key in self._keys(item["codes"]):
                if self.rules[key].duration:
                    raise BadValue(
                        f"'{self.rules[key].name}' has a duration rule already", ("duration", index, "codes")
                    )
                self.rules[key].duration = DurationRule(item["after"], item.get("clear_after", 0), item["level"])

    def add_relations(self, given: tuple[dict[str, Any], ...]) -> None:
        for item in given:
            rule = RelationRule(self._keys(item["trigger"]), self._keys(item["with"]), item["within"], item["level"])
            for key in rule.triggers:
                self.rules[key].trigger_of += (rule,)
            for key in rule.culprits:
                self.rules[key].culprit_of += (rule,)

    def add_frequencies(self, given: tuple[dict[str, Any], ...]) -> None:
        for index, item in enumerate(given):
            if any(item["name"] == earlier["name"] for earlier in given[:index]):
                raise BadValue(f"another rule is named '{item['name']}'", ("frequency", index, "name"))
            level = item.get("level", MANUALLY_SEPARATE.name)
            rule = FrequencyRule(item["name"], item["times"], item["within"], item.get("release_after"), level)
            for key in self._keys(item["codes"]):
                self.rules[key].frequency += (rule,)
