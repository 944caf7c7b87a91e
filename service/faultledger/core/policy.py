"""Checks a policy and compiles it. The catalogue's fields are read here, and each feature declares its own sections."""

from collections.abc import Mapping
from copy import deepcopy
from functools import cache
from typing import Annotated, Any, Literal

from faultledger.core.features import FEATURES
from faultledger.core.fleet.policy import CodeSettings
from faultledger.core.fleet.policy import Policy as Policy
from faultledger.core.kernel.filter import Chain
from faultledger.core.kernel.sections import MAX_CODES, CodeTable, ExactCode
from faultledger.model import values
from faultledger.model.catalogue import builtin_codes
from faultledger.model.decisions import DecisionJson
from faultledger.model.fields import LevelName, Micros, Text
from faultledger.model.forms import Form, PolicyObject, Schema, Size, form_of, object_reader
from faultledger.model.levels import parse_level
from faultledger.model.names import code_key, name_key, xid_of_number
from faultledger.model.values import BadValue


class PolicyError(BadValue):
    """`path` is the place in the policy, and `reason` what is wrong there."""


class CodeEntry(PolicyObject, kw_only=True, frozen=True):
    """What a code means. What it leaves out is as in the catalogue."""

    level: LevelName | None = None
    ttl: Micros | None = None
    application: bool | None = None
    monitor: bool | None = None
    replace: bool | None = None
    repair: Literal["reset", "reboot"] | None = None
    retry: Literal["uce", "hccl"] | None = None
    description: Text | None = None


def _code_entry(value: object) -> Any:
    """Null is no level, though the field takes it: a code with nothing after it is a slip."""
    return object_reader(CodeEntry)(value) if isinstance(value, Mapping) else CodeEntry(level=parse_level(value))


_CODE_ENTRY = Form(_code_entry, {"anyOf": [form_of(CodeEntry).schema, form_of(LevelName).schema]})
_CodeEntries = Annotated[dict[ExactCode, Annotated[CodeEntry, _CODE_ENTRY]], Size(MAX_CODES)]
_BASIC_FORMS = {"unknown_level": form_of(LevelName), "shadow": form_of(bool), "codes": form_of(_CodeEntries | None)}
_FILTERS = [kind for feature in FEATURES for kind in feature.filters]
SECTIONS = [
    section
    for feature in FEATURES
    for section in (*feature.sections, *(each.section for each in feature.filters))
    if section
]
_FORMS = _BASIC_FORMS | {section.key: section.form for section in SECTIONS}


def builtin_defaults() -> dict[str, Any]:
    """Each `policy` entry carries a copy, so a later version cannot change what an old log means."""
    of_features = {section.key: deepcopy(section.default) for section in SECTIONS}
    return {"unknown_level": "SubHealthFault", "shadow": False, **of_features, "codes": builtin_codes()}


def policy_schema() -> Schema:
    properties = {key: form.schema for key, form in _FORMS.items()}
    return {"title": "Policy", "type": "object", "properties": properties, "additionalProperties": False}


def settings_behind(effective: dict[str, Any], decision: DecisionJson, codes: set[str]) -> dict[str, Any]:
    """The parts of a policy that bear on a decision about these codes."""
    keys = set(map(code_key, codes))
    settings = {"codes": {code: entry for code, entry in effective["codes"].items() if code_key(code) in keys}}
    settings |= {each.key: each.behind(effective.get(each.key), decision, keys) for each in SECTIONS}
    return {key: value for key, value in settings.items() if value}


def compile_policy(user: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> Policy:
    try:
        return _compile(user, builtin_defaults() if defaults is None else defaults)
    except BadValue as error:
        raise PolicyError(error.reason, error.path) from None
    except ValueError as error:
        raise PolicyError(str(error)) from None


def _read(policy: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := [key for key in values.mapping(policy) if key not in _FORMS]:
        raise values.unknown_field(unknown[0], _FORMS)
    return {key: values.read_at(key, _FORMS[key].read, value) for key, value in policy.items()}


def _compile(user: Mapping[str, Any], defaults: Mapping[str, Any]) -> Policy:
    own, base = _read(user), _read(defaults)
    if missing := _BASIC_FORMS.keys() - base.keys():
        raise BadValue(f"the logged defaults lack {', '.join(sorted(missing))}")
    settings = base | own
    sections = {each.key: settings[each.key] for each in SECTIONS if settings.get(each.key) is not None}
    table = CodeTable(_code_settings(defaults["codes"] or {}, user.get("codes") or {}))
    filters = [
        kind(sections[kind.section.key] if kind.section else None, table)
        for kind in _FILTERS
        if kind.section is None or kind.section.key in sections
    ]
    unlisted, chain_of = CodeSettings(), cache(Chain)
    for key, code in {**table.settings, "": unlisted}.items():
        code.chain = chain_of(tuple(each for each in filters if each.codes is None or key in each.codes))
    return Policy(
        user=dict(user),
        effective={**defaults, **user, "codes": _overlay(defaults["codes"] or {}, user.get("codes") or {})},
        newer_defaults=defaults != builtin_defaults(),
        unknown_level=settings["unknown_level"],
        shadow=settings["shadow"],
        codes=table.settings,
        unlisted=unlisted,
        sections=sections,
        filters={each.name: each for each in filters},
    )


def _overlay(catalogue: Mapping[Any, Any], own: Mapping[Any, Any]) -> dict[str, dict[str, Any]]:
    """The user's entries over the catalogue's, field by field, under the user's spelling."""
    merged: dict[str, tuple[str, dict[str, Any]]] = {}
    for code, entry in (*catalogue.items(), *own.items()):
        spelling = values.name(code)
        below = merged.get(code_key(spelling), ("", {}))[1]
        merged[code_key(spelling)] = spelling, below | (dict(entry) if isinstance(entry, Mapping) else {"level": entry})
    return dict(merged.values())


def _code_settings(catalogue: Mapping[Any, Any], own: Mapping[Any, Any]) -> dict[str, CodeSettings]:
    """Both are as they were written, since a field that is null overrules the catalogue and one left out does not."""
    spellings: dict[str, str] = {}
    own = {values.name(code): entry for code, entry in own.items()}
    for code in own:
        if spellings.setdefault(name_key(code), code) != code:
            raise BadValue(f"is the same code as '{code}'", ("codes", spellings[name_key(code)]))
    own = {xid: entry for code, entry in own.items() if (xid := xid_of_number(code))} | own
    codes = {}
    for code, written in _overlay(catalogue, own).items():
        entry: CodeEntry = _code_entry(written)
        codes[code_key(code)] = CodeSettings(
            name=code,
            ttl=entry.ttl,
            application=bool(entry.application),
            monitor=bool(entry.monitor),
            needs_part=bool(entry.replace),
            reboot=entry.repair == "reboot",
            retry=entry.retry,
            description=entry.description,
        )
    for code, written in catalogue.items():
        settings = codes[code_key(values.name(code))]
        settings.catalogue_level = _code_entry(written).level
        settings.known_hardware = not (settings.application or settings.monitor)
    for code, written in own.items():
        codes[code_key(code)].level = _code_entry(written).level
    return codes
