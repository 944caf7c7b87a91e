"""How two policies differ, key by key."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import UNSET, Struct

from faultledger.model.names import code_key, name_key


class Change(Struct, frozen=True):
    """`key` reads like `guard.max_nodes`, `codes.xid-79.ttl` or `frequency.NAME`. A side that lacks it is unset."""

    key: str
    before: Any = UNSET
    after: Any = UNSET

    def __str__(self) -> str:
        if self.before is UNSET:
            return f"{self.key}: {_spelled(self.after)} (new)"
        return f"{self.key}: {_spelled(self.before)} -> {'(gone)' if self.after is UNSET else _spelled(self.after)}"


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[Change]:
    return list(_changes((), before, after))


def dropped_keys(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    return [change.key for change in changes(before, after) if change.after is UNSET]


def _changes(place: tuple[str, ...], before: Any, after: Any) -> Iterator[Change]:
    if before == after:
        return
    earlier, later = _parts(place, before), _parts(place, after)
    if earlier is None or later is None:
        yield Change(".".join(place), before, after)
        return
    for key, (spelling, _) in (earlier | later).items():
        sides = (parts[key][1] if key in parts else UNSET for parts in (earlier, later))
        yield from _changes((*place, spelling), *sides)


def _parts(place: tuple[str, ...], value: Any) -> dict[str, tuple[str, Any]] | None:
    """The keys inside a value, each with its spelling and its own value. None if it has none."""
    if place == ("codes",) and value is not UNSET:
        return {code_key(code): (code, entry) for code, entry in (value or {}).items()}
    if place[:-1] == ("codes",) and isinstance(value, str):
        value = {"level": value}
    if isinstance(value, Mapping):
        return {key: (key, item) for key, item in value.items()}
    if isinstance(value, list) and all(isinstance(rule, Mapping) and "name" in rule for rule in value):
        return {name_key(str(rule["name"])): (str(rule["name"]), rule) for rule in value}
    return None


def _spelled(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_spelled(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_spelled, value)) + "]"
    return value if isinstance(value, str) else json.dumps(value)
