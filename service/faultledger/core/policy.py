"""Checks a policy and compiles it. The catalogue's fields are read here, and each rule reads its own section."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from faultledger.core.compiled_policy import CodeSettings, Hooks
from faultledger.core.compiled_policy import Policy as Policy
from faultledger.core.pipeline import RULES
from faultledger.core.rule import MAX_CODES, CodeTable, Rule, exact_code
from faultledger.model import values
from faultledger.model.catalogue import builtin_codes
from faultledger.model.levels import parse_level
from faultledger.model.names import code_key, name_key, xid_of_number
from faultledger.model.values import BadValue, fields, optional


class PolicyError(BadValue):
    """`path` is the place in the policy, and `reason` what is wrong there."""


_code_fields = fields(
    {
        "level": optional(parse_level),
        "ttl": optional(values.micros),
        "application": optional(values.boolean),
        "monitor": optional(values.boolean),
        "replace": optional(values.boolean),
        "repair": optional(values.one_of("reset", "reboot")),
        "retry": optional(values.one_of("uce", "hccl")),
        "description": optional(values.text),
    }
)


def _code_entry(value: object) -> dict[str, Any]:
    return _code_fields(value) if isinstance(value, Mapping) else {"level": parse_level(value)}


_BASIC_READERS: dict[str, values.Reader[Any]] = {
    "unknown_level": parse_level,
    "shadow": values.boolean,
    "codes": optional(values.map_of(exact_code, _code_entry, MAX_CODES)),
}
_SECTIONS = [rule.section for rule in RULES if rule.section]
_read_policy = fields(_BASIC_READERS | {section.key: section.read for section in _SECTIONS})


def builtin_defaults() -> dict[str, Any]:
    """Each `policy` entry carries a copy, so a later release cannot change what an old log means."""
    of_rules = {section.key: deepcopy(section.default) for section in _SECTIONS}
    return {"unknown_level": "SubHealthFault", "shadow": False, **of_rules, "codes": builtin_codes()}


def compile_policy(user: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> Policy:
    try:
        return _compile(user, builtin_defaults() if defaults is None else defaults)
    except BadValue as error:
        raise PolicyError(error.reason, error.path) from None
    except ValueError as error:
        raise PolicyError(str(error)) from None


def _compile(user: Mapping[str, Any], defaults: Mapping[str, Any]) -> Policy:
    own, base = _read_policy(user), _read_policy(defaults)
    if missing := _BASIC_READERS.keys() - base.keys():
        raise BadValue(f"the logged defaults lack {', '.join(sorted(missing))}")
    settings = base | own
    table = CodeTable(_code_settings(base["codes"] or {}, own.get("codes") or {}))
    rules = []
    for kind in RULES:
        if kind.section is None:
            rules.append(kind(None, table))
        elif (setting := settings.get(kind.section.key)) is not None:
            rules.append(kind(setting, table))
    unlisted = CodeSettings()
    _assign_rules(rules, {**table.settings, "": unlisted})
    return Policy(
        user=dict(user),
        effective={**defaults, **user, "codes": _overlay(defaults["codes"] or {}, user.get("codes") or {})},
        newer_defaults=defaults != builtin_defaults(),
        unknown_level=settings["unknown_level"],
        shadow=settings["shadow"],
        codes=table.settings,
        unlisted=unlisted,
        rules={rule.name: rule for rule in rules},
        keepers=_defining("keeps_standing", tuple(rules)),
    )


def _assign_rules(rules: list[Rule], codes: dict[str, CodeSettings]) -> None:
    """Works out once which hooks each code calls, so that a rule costs nothing to the codes that it does not name."""
    known: dict[tuple[Rule, ...], Hooks] = {}
    for key, settings in codes.items():
        applying = tuple(rule for rule in rules if rule.codes is None or key in rule.codes)
        if applying not in known:
            known[applying] = Hooks(*(_defining(hook, applying) for hook in Hooks.__struct_fields__))
        settings.rules, settings.hooks = applying, known[applying]


def _defining(hook: str, rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
    return tuple(rule for rule in rules if getattr(type(rule), hook) is not getattr(Rule, hook))


def _overlay(catalogue: Mapping[Any, Any], own: Mapping[Any, Any]) -> dict[str, dict[str, Any]]:
    """The user's entries over the catalogue's, field by field, under the user's spelling."""
    merged: dict[str, tuple[str, dict[str, Any]]] = {}
    for code, entry in (*catalogue.items(), *own.items()):
        spelling = values.name(code)
        below = merged.get(code_key(spelling), ("", {}))[1]
        merged[code_key(spelling)] = spelling, below | (dict(entry) if isinstance(entry, Mapping) else {"level": entry})
    return dict(merged.values())


def _code_settings(catalogue: dict[str, dict[str, Any]], own: dict[str, dict[str, Any]]) -> dict[str, CodeSettings]:
    spellings: dict[str, str] = {}
    for code in own:
        if spellings.setdefault(name_key(code), code) != code:
            raise BadValue(f"is the same code as '{code}'", ("codes", spellings[name_key(code)]))
    own = {xid: entry for code, entry in own.items() if (xid := xid_of_number(code))} | own
    codes = {
        code_key(code): CodeSettings(
            name=code,
            ttl=entry.get("ttl"),
            application=bool(entry.get("application")),
            monitor=bool(entry.get("monitor")),
            needs_part=bool(entry.get("replace")),
            reboot=entry.get("repair") == "reboot",
            retry=entry.get("retry"),
            description=entry.get("description"),
        )
        for code, entry in _overlay(catalogue, own).items()
    }
    for code, entry in catalogue.items():
        settings = codes[code_key(code)]
        settings.catalogue_level = entry.get("level")
        settings.known_hardware = not (settings.application or settings.monitor)
    for code, entry in own.items():
        codes[code_key(code)].level = entry.get("level")
    return codes
