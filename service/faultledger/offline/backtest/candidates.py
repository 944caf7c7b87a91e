"""The policies to try: those given, times the values of each `--vary`."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import product
from math import prod
from typing import Any

from msgspec import Struct

from faultledger.core.policy import PolicyError, builtin_defaults, compile_policy
from faultledger.errors import UserError
from faultledger.model.names import name_key

MAX_CANDIDATES = 64


class Variant(Struct, kw_only=True, forbid_unknown_fields=True):
    name: str
    policy: dict[str, Any]


def sweep(bases: Sequence[Variant], sweeps: Sequence[str]) -> list[Variant]:
    """One candidate for each base and each combination of the values in `sweeps`, which read KEY=A,B,C."""
    axes = [_axis(text) for text in sweeps]
    keys = [axis[0][0] for axis in axes]
    if len(set(keys)) < len(keys):
        raise UserError("--vary names one key twice: give its values in one list")
    labels = _shortest_labels(keys)
    candidates: list[Variant] = []
    for base, settings in product(bases, _limited(axes)):
        policy = deepcopy(base.policy)
        for key, value in settings:
            _set(policy, key, None if value in ("null", "~") else value)
        name = "" if axes and len(bases) == 1 else base.name
        words = [name, *(f"{labels[key]}={value}" for key, value in settings)]
        candidates.append(Variant(name=" ".join(filter(None, words)), policy=policy))
    check(candidates)
    return candidates


def check(candidates: Sequence[Variant]) -> None:
    if not 0 < len(candidates) <= MAX_CANDIDATES:
        raise UserError(f"a backtest takes 1 to {MAX_CANDIDATES} candidates, not {len(candidates)}")
    for candidate in candidates:
        try:
            compile_policy(candidate.policy)
        except PolicyError as error:
            raise UserError(f"{candidate.name}: {error}") from None


def _limited(axes: list[list[tuple[str, str]]]) -> list[tuple[tuple[str, str], ...]]:
    count = prod(map(len, axes))
    if count > MAX_CANDIDATES:
        raise UserError(f"--vary makes {count} combinations; a backtest takes at most {MAX_CANDIDATES}")
    return list(product(*axes))


def _axis(text: str) -> list[tuple[str, str]]:
    key, _, rest = text.partition("=")
    values = [value.strip() for value in rest.split(",")]
    if not all(key.strip().split(".")) or not all(values):
        raise UserError(f"--vary {text}: expected KEY=A,B,C, such as frequency.times=2,3,4")
    return [(key.strip(), value) for value in values]


def _shortest_labels(keys: list[str]) -> dict[str, str]:
    ends = [key.rpartition(".")[2] for key in keys]
    return {key: end if ends.count(end) == 1 else key for key, end in zip(keys, ends, strict=True)}


def _set(policy: dict[str, Any], key: str, value: str | None) -> None:
    path = key.split(".")
    top = path[0]
    if top == "codes" and len(path) > 1:
        _set_code(policy, path[1:], value)
        return
    # A key of the user's replaces its whole default, so the rest of that default has to come along.
    default = builtin_defaults().get(top)
    if len(path) > 1 and policy.setdefault(top, default) is None and isinstance(default, list):
        policy[top] = []
    _descend(policy, path, value, key)


def _set_code(policy: dict[str, Any], path: list[str], value: str | None) -> None:
    """The path is CODE or CODE.FIELD, and a code may have dots of its own."""
    has_field = len(path) > 1 and path[-1] in ("level", "ttl", "application", "repair", "retry")
    code, field = (".".join(path[:-1]), path[-1]) if has_field else (".".join(path), "level")
    codes = policy["codes"] = policy.get("codes") or {}
    code = next((known for known in codes if name_key(known) == name_key(code)), code)
    known = codes.get(code) or {}
    codes[code] = {**(known if isinstance(known, dict) else {"level": known}), field: value}


def _descend(place: Any, path: list[str], value: str | None, key: str) -> None:
    step, *rest = path
    if isinstance(place, list):
        named = [rule for index, rule in enumerate(place) if step == str(index) or step == _name_of(rule)]
        if not place:
            raise UserError(f"--vary {key}: the policy has no such rule to vary; give a policy file that has one")
        if rest and not named:
            raise UserError(f"--vary {key}: the policy has no rule {step!r}; name one, or number it from 0")
        if not rest and named:
            raise UserError(f"--vary {key}: that is a whole rule; name one of its settings")
        for rule in named or place:
            _descend(rule, rest or path, value, key)
    elif not isinstance(place, dict):
        raise UserError(f"--vary {key}: there is no setting {step!r} inside {place!r}")
    elif rest:
        if place.get(step) is None:
            place[step] = {}
        _descend(place[step], rest, value, key)
    else:
        place[step] = value


def _name_of(rule: Any) -> Any:
    return rule.get("name") if isinstance(rule, dict) else None
