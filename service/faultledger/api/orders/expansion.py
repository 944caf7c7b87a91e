"""From an order's words to its entries. The entry's type says how: one for each node and device, or one for all."""

from collections import defaultdict
from typing import Any, NamedTuple

import msgspec

from faultledger.api.contract.limits import MAX_STORED, MAX_UNKNOWN_NODES, MIB
from faultledger.api.ingest.weights import too_many_unknown
from faultledger.api.orders import targets
from faultledger.api.orders.draft import ORDER_TYPES, OrderWords
from faultledger.api.orders.targets import Targets
from faultledger.core.campaigns.rows import Campaign
from faultledger.core.fleet.state import State
from faultledger.core.maintenance.silences import SilenceRow
from faultledger.core.maintenance.windows import WindowRow
from faultledger.errors import UserError
from faultledger.formats import budget
from faultledger.formats.fields.hostlist import TooMany
from faultledger.formats.parsing import EntryError, parse_entry
from faultledger.model.entries import MAX_DEVICES, Entry
from faultledger.model.names import closest, name_key, nearest
from faultledger.model.previews import UnknownName
from faultledger.model.times import as_number, quoted
from faultledger.model.values import MAX_NAME_BYTES

_ANY_LENGTH = 3600  # of a silence or a window whose `for` is yet to be typed: nothing follows at once from its length
_MOST_HINTS = 8

Fields = dict[str, Any]


class Expansion(NamedTuple):
    targets: Targets
    entries: list[Fields]  # for the client to send
    parsed: list[Entry]  # as the log would have them
    unused: list[str]  # the fields that this type of order does not have


def expand_order(state: State, draft: OrderWords, actor: str) -> Expansion:
    _check(draft)
    kind = ORDER_TYPES[draft.type]
    has = set(kind.__struct_encode_fields__)
    given: Fields = msgspec.to_builtins(draft)
    order = {key: value for key, value in given.items() if key == "type" or key in has - {"nodes", "devices"}}
    words = {"nodes", "rack", "domain"} if has & {"node", "nodes"} else set()
    words |= {"devices"} if has & {"device", "devices"} else set()
    try:
        with budget.one_request():
            if draft.type == "silence":
                found, words = targets.matched(state, draft), words - {"domain"}
                entries = _silences(order, found)
            elif draft.type == "unsilence":
                names, unknown = _silences_meant(state, draft)
                found, words = Targets([], [], [], {}, unknown), {"names"}
                entries = [order | {"name": name} for name in names]
            else:
                found = targets.named(state, draft) if words else Targets([], [], [], {}, [])
                entries = _entries(order, has, found)
    except budget.OverBudget as error:
        raise TooMany(f"{error} Give fewer lists or patterns.") from None
    if len(entries) * len(msgspec.json.encode(order)) > MAX_STORED:
        raise TooMany(f"its {len(entries):,} entries would take over {MAX_STORED // MIB} MiB; give a shorter reason")
    if "nodes" in has and (count := sum(each.kind == "node" for each in found.unknown)) > MAX_UNKNOWN_NODES:
        raise TooMany(f"the {draft.type} {too_many_unknown(count)}")
    found.unknown.extend(_nothing_to_end(state, draft, draft.name or actor, found))

    needs_length = any(each.encode_name == "for" and each.required for each in msgspec.structs.fields(kind))
    implied = {"actor": actor, "for": _ANY_LENGTH} if needs_length else {"actor": actor}
    try:
        parsed = [parse_entry(implied | entry) for entry in entries]
    except EntryError as error:
        raise UserError(str(error)) from None
    return Expansion(found, entries, parsed, [key for key in given if key not in order and key not in words])


def _check(draft: OrderWords) -> None:
    if draft.type not in ORDER_TYPES:
        raise UserError(f"type: {quoted(draft.type)} is not an order{nearest(draft.type, ORDER_TYPES)}")
    for text in (draft.code, draft.rack, draft.domain, draft.name, draft.duration, draft.start):
        if isinstance(text, str) and len(text) > MAX_NAME_BYTES:
            raise UserError(f"{quoted(text)} is longer than {MAX_NAME_BYTES} bytes")
    if len(draft.devices) > MAX_DEVICES:
        raise TooMany(f"that is {len(draft.devices):,} devices; the limit is {MAX_DEVICES:,}")
    if not all(word.strip() for word in draft.devices):
        raise UserError("devices: one is empty; give none to mean the whole node")
    if isinstance(draft.duration, str) and as_number(number := draft.duration.strip()) is not None:
        raise UserError(f"for: {quoted(number)} has no unit: write {number}m, {number}h or {number}d")


def _entries(order: Fields, has: set[str], found: Targets) -> list[Fields]:
    """An entry that has a field for the rack or the domain keeps it, and finds the members itself."""
    nodes = found.names if has & {"rack", "domain"} else found.names + found.members
    entries = [
        order | {key: value for key, value in (("nodes", nodes), ("devices", found.devices)) if key in has and value}
    ]
    if "node" in has:
        entries = [entry | {"node": node} for entry in entries for node in nodes]
    if "device" in has and found.devices:
        entries = [entry | {"device": device} for entry in entries for device in found.devices]
    return entries


def _silences(order: Fields, found: Targets) -> list[Fields]:
    """One silence takes the place of another of its name, so each of a list gets its own: `NAME/NODE/DEVICE`."""
    entries = [order]
    for key, values in (("node", found.names), ("device", found.devices)):
        entries = [entry | {key: value} for entry in entries for value in values] or entries
        for entry in entries if order.get("name") and len(values) > 1 else ():
            entry["name"] += f"/{entry[key]}"
    return entries


def _silences_meant(state: State, draft: OrderWords) -> tuple[list[str], list[UnknownName]]:
    """`name` is one silence. Each of `names` is what a list of them was called, or else a host list."""
    rows = state.table(SilenceRow)
    by_name, by_node = defaultdict(list), defaultdict(list)
    for key, row in sorted(rows.items()):
        node, device = name_key(row.node or ""), name_key(row.device or "")
        for called in {key, *map(key.removesuffix, (f"/{node}", f"/{device}", f"/{node}/{device}"))}:
            by_name[called].append(row.name)
        for host in {node, key}:
            by_node[host].append(row.name)
    meant = [draft.name] if draft.name else []
    missing = [name for name in meant if name_key(name) not in rows]
    known = targets.known_nodes(state)
    for word in dict.fromkeys(draft.names):
        found = by_name.get(name_key(word)) or [
            name for host in targets.host_names(state, [word], known) for name in by_node.get(name_key(host), ())
        ]
        meant += found or [word]
        missing += [] if found else [word]
    given = {row.name.partition("/")[0] for row in rows.values()}
    unknown = [
        UnknownName(f"the silence {quoted(word)}", closest(word, given) if number < _MOST_HINTS else None, "name")
        for number, word in enumerate(missing)
    ]
    return list(dict.fromkeys(meant)), unknown


def _nothing_to_end(state: State, draft: OrderWords, name: str, found: Targets) -> list[UnknownName]:
    if draft.type == "end_window":
        noun, names = "window", {row.name for row in state.table(WindowRow).values()}
    elif draft.type in ("end_campaign", "resume_campaign"):
        noun, names = "campaign", {row.name for row in state.table(Campaign).values()}
    elif draft.type == "unhold":
        rows = (state.nodes[key] for key in found.reached if key in state.nodes)
        held = (row.targets[device] for row in rows for device in found.reached[row.key] & row.targets.keys())
        noun, names = "hold", {hold.name for target in held for hold in target.holds.values()}
    else:
        return []
    is_there = name_key(name) in map(name_key, names)
    return [] if is_there else [UnknownName(f"the {noun} {quoted(name)}", closest(name, names), "name")]
