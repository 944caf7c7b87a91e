"""The nodes and devices that an order's words stand for. Each part of the work is counted before it is done."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import NamedTuple

from faultledger.api.orders.draft import OrderWords
from faultledger.core.fleet.fault_rows import Fault
from faultledger.core.fleet.node_rows import InventoryRow
from faultledger.core.fleet.state import State
from faultledger.core.maintenance.silences import covers_code
from faultledger.errors import UserError
from faultledger.formats import budget
from faultledger.formats.fields.hostlist import TooMany, expand, expand_devices, require_few_targets
from faultledger.model.agent_codes import AGENT_CODES
from faultledger.model.names import NODE_SILENT, WHOLE_NODE, closest, device_key, matches, name_key
from faultledger.model.previews import UnknownName
from faultledger.model.times import quoted
from faultledger.model.values import MAX_NAME_BYTES

_MOST_PATTERNS = 16
_STARS_IN_A_COMPARISON = 4
_LIST_SYNTAX = re.compile(r"[,\[]")
_LIST_OF_NUMBERS = re.compile(r"[0-9,\[\] -]+")
_PADDING = re.compile(r"(?<![0-9])0+(?=[0-9])|[-_]")


class Targets(NamedTuple):
    names: list[str]  # the host lists, expanded
    members: list[str]  # the other nodes of the rack and the domain
    devices: list[str]
    reached: dict[str, set[str]]  # the keys of known nodes, and of their devices
    unknown: list[UnknownName]


def known_nodes(state: State) -> set[str]:
    return {*state.inventory, *state.nodes, *state.pods, *state.scheduler}


def host_names(state: State, words: list[str], known: set[str]) -> list[str]:
    return _expanded(words, lambda word: state.resolve_node(word) in known, expand)


def named(state: State, draft: OrderWords) -> Targets:
    known = known_nodes(state)
    names = host_names(state, draft.nodes, known)
    resolved = [state.resolve_node(name) for name in names]
    missing = [name for name, key in zip(names, resolved, strict=True) if key not in known]
    _refuse_patterns(missing)
    keys, members = dict.fromkeys(key for key in resolved if key in known), []
    unknown = _unknown_nodes(state, missing, known)
    for domain in filter(None, (draft.rack and f"rack={draft.rack}", draft.domain)):
        found = state.labelled(InventoryRow, "=".join(map(name_key, domain.split("=", 1))))
        members += [found[key].name for key in sorted(found) if key not in keys]
        keys |= dict.fromkeys(sorted(found))
        if not found:
            domains = {name for row in state.inventory.values() for name in row.domain_names}
            unknown.append(UnknownName(domain, closest(domain, domains), "domain"))

    require_few_targets(len(keys), len(draft.devices))
    exact = {word for word in draft.devices if _has_device(state, keys, word)}
    _refuse_patterns([word for word in draft.devices if word not in exact])
    devices = _expanded(draft.devices, exact.__contains__, expand_devices)
    require_few_targets(len(names) + len(members), len(devices))
    unknown += [
        UnknownName(f"device {device} of {listed.name}", None, "device")
        for key in (keys if devices else ())
        if (listed := state.inventory.get(key)) and listed.devices
        for device in devices
        if (part := state.resolve_device(key, device)) not in listed.devices and part != WHOLE_NODE
    ]
    whole = {WHOLE_NODE}
    reached = {key: {state.resolve_device(key, each) for each in devices} if devices else whole for key in keys}
    return Targets(names, members, devices, reached, unknown)


def matched(state: State, draft: OrderWords) -> Targets:
    """For a silence, whose words may be patterns, and whose rack narrows them."""
    known = known_nodes(state)
    names = host_names(state, draft.nodes, known)
    keys, missing = set() if names else set(known), []
    for name in _with_few_patterns(names):
        pattern = name_key(name)
        spellings = _matching(pattern, (*known, *state.node_aliases)) if "*" in pattern else (pattern,)
        found = set(map(state.resolve_node, spellings)) & known
        keys |= found
        missing += [] if found else [name]
    unknown = _unknown_nodes(state, missing, known)
    if rack := name_key(draft.rack or ""):
        racks = set(_matching(rack, {name_key(row.rack) for row in state.inventory.values() if row.rack}))
        keys &= {key for key, row in state.inventory.items() if row.rack and name_key(row.rack) in racks}
        unknown += [] if keys or missing else [UnknownName(f"rack={draft.rack}", None, "domain")]

    devices, unmatched = _silenced_devices(state, draft, keys)
    require_few_targets(len(names), len(devices))  # a rack or a pattern is one entry, whatever it matches
    unknown += [UnknownName(f"device {device}", None, "device") for device in unmatched]
    unknown += _unknown_code(state, draft.code.strip()) if draft.code else []
    return Targets(names, [], devices, {key: {WHOLE_NODE} for key in sorted(keys)}, unknown)


def _expanded(words: list[str], is_name: Callable[[str], bool], expand: Callable[[list[str]], list[str]]) -> list[str]:
    """Each word is a list, unless it is the very name of something: names may hold spaces, commas and brackets."""
    exact = dict.fromkeys(word.strip() for word in dict.fromkeys(words) if is_name(word))
    lists = [word for word in words if word.strip() not in exact]
    names: dict[str, str] = {}
    for name in (*exact, *(expand(lists) if lists else ())):
        names.setdefault(name_key(name), name)
    return list(names.values())


def _refuse_patterns(words: list[str]) -> None:
    if pattern := next((word for word in words if "*" in word), None):
        raise UserError(f"{quoted(pattern)} is a pattern, which only a silence takes; use a list such as n[01-16]")


def _has_device(state: State, keys: Collection[str], name: str) -> bool:
    def is_on(key: str) -> bool:
        device, listed, row = state.resolve_device(key, name), state.inventory.get(key), state.nodes.get(key)
        return bool((listed and device in listed.devices) or (row and device in row.targets))

    return len(name) <= MAX_NAME_BYTES and any(map(is_on, keys))


def _unknown_nodes(state: State, missing: list[str], known: set[str]) -> list[UnknownName]:
    by_stem = {_stem(key): key for key in known} if missing else {}
    return [
        UnknownName(name, (near := by_stem.get(_stem(name))) and state.node_name(near, near), "node")
        for name in missing
    ]


def _unknown_code(state: State, pattern: str) -> list[UnknownName]:
    """Known codes are the policy's, the catalogue's, the agent's, and those of the faults that are remembered."""
    known = {(key, settings.name or key) for key, settings in state.policy.codes.items()}
    known |= {(fault.code, fault.name) for fault in state.table(Fault).values()}
    known |= {(name_key(code), code) for code in (NODE_SILENT, *AGENT_CODES)}
    budget.spend(budget.COMPARISONS, len(known) * (1 + pattern.count("*") // _STARS_IN_A_COMPARISON))
    if any(covers_code(pattern, key, name) for key, name in known):
        return []
    if _LIST_SYNTAX.search(pattern):
        return [UnknownName(f"code {pattern} (a code is one pattern, never a list)", None, "code")]
    return [UnknownName(f"code {pattern}", closest(pattern, sorted(name for _, name in known)), "code")]


def _stem(name: str) -> str:
    """The same for `gpu-51`, `GPU051` and `gpu-051.example.org`."""
    return _PADDING.sub("", name_key(name).partition(".")[0])


def _silenced_devices(state: State, draft: OrderWords, keys: set[str]) -> tuple[list[str], list[str]]:
    """The patterns, and those that match no device. Brackets and commas may be part of a device's name."""
    if not draft.devices:
        return [], []
    listed = [each for key in keys if (row := state.inventory.get(key)) for each in row.devices.items()]
    aliases = {alias for _, device in listed for alias in device.aliases}
    spellings = {WHOLE_NODE, *(key for key, _ in listed), *map(name_key, aliases), *map(device_key, aliases)}
    spellings.update(device for key in keys if key in state.nodes for device in state.nodes[key].targets)

    @cache
    def is_known(word: str) -> bool:
        if len(word) > MAX_NAME_BYTES:
            return False
        pattern = device_key(word)
        return any(True for _ in _matching(pattern, spellings)) if "*" in pattern else pattern in spellings

    def is_name(word: str) -> bool:
        if is_known(word) or not _LIST_SYNTAX.search(word):
            return True
        try:
            return not (
                _LIST_OF_NUMBERS.fullmatch(word) or any(map(is_known, _with_few_patterns(expand_devices([word]))))
            )
        except TooMany:
            raise
        except UserError:
            return True

    devices = _with_few_patterns(_expanded(_with_few_patterns(draft.devices), is_name, expand_devices))
    return devices, [device for device in devices if listed and not is_known(device)]


def _matching(pattern: str, spellings: Collection[str]) -> Iterator[str]:
    budget.spend(budget.COMPARISONS, len(spellings) * (1 + pattern.count("*") // _STARS_IN_A_COMPARISON))
    return (each for each in spellings if matches(pattern, each))


def _with_few_patterns(words: list[str]) -> list[str]:
    if sum("*" in word for word in words) > _MOST_PATTERNS:
        raise UserError(f"give at most {_MOST_PATTERNS} patterns")
    return words
