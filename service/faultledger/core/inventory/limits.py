"""What only an operator's `node` entry may do: turn `checks` off, merge devices away, or change what a hold is on.

The fold ignores an `observed` entry that would, and the API refuses one where it can tell.
"""

import re
from collections.abc import Set
from typing import NamedTuple
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from faultledger.core.fleet.node_rows import ESCALATIONS, DeviceRow, InventoryRow, count_whole
from faultledger.core.fleet.state import State
from faultledger.core.inventory import device_counts
from faultledger.core.maintenance.windows import WindowRow
from faultledger.model.entries import Device, Inventory
from faultledger.model.names import WHOLE_NODE, device_key, is_uuid, name_key
from faultledger.model.times import quoted

Holds = Set[tuple[str, str]]  # (node, device), by the keys of any of their names

_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}(\.[1-7])?")  # of PCI, as `device_key` spells it
# The names of each window that has yet to begin, by its position, so that a long list is read once.
_booked_names: WeakKeyDictionary[State, dict[int, frozenset[str]]] = WeakKeyDictionary()


class Refusal(NamedTuple):
    field: str
    reason: str


def refusal(state: State, entry: Inventory, unfolded: Holds = frozenset()) -> Refusal | None:
    """`unfolded` are the holds that are logged, and not yet in the state."""
    own = state.resolve_node(entry.node)
    aliases = {name_key(alias): alias for alias in entry.aliases or ()}
    merged = [state.inventory[key] for key in aliases if key != own and key in state.inventory]
    listed = state.inventory.get(own) or (merged[0] if merged else None)
    holds = {(state.resolve_node(node), device) for node, device in unfolded}
    return (
        _judge_aliases(state, own, entry, aliases, {node for node, _ in holds})
        or _judge_merge(entry, listed, merged)
        or _judge_devices(state, own, entry, {device for node, device in holds if node == own})
        or (_judge_domains(state, entry, listed) if listed else None)
    )


def _judge_aliases(state: State, own: str, entry: Inventory, aliases: dict[str, str], held: set[str]) -> Refusal | None:
    """An alias hands all that is known of it to its node, and is free of it once it is dropped again."""
    if entry.aliases is None:
        return None

    def is_held(key: str) -> bool:
        return key in held or _is_kept_out(state, key) or _is_booked(state, key)

    def refused(name: str, what: str) -> Refusal:
        return Refusal("aliases", f"{quoted(name)} is held, quarantined or in a window, so only an operator can {what}")

    kept_name = name_key(entry.node) if own in aliases else own
    for key, alias in aliases.items():
        meant = state.resolve_node(key)
        if key == kept_name or (meant == own and key != own):
            continue
        if is_held(meant):
            return refused(alias, "make it an alias")
        if meant in state.inventory and is_held(own):
            return refused(entry.node, f"give it the name of another node, {quoted(alias)}")
    # The scheduler may know the node by any of its names, and would no longer keep it out.
    for alias in state.inventory[own].aliases if own in state.inventory else ():
        if name_key(alias) not in {*aliases, name_key(entry.node)} and is_held(own):
            return refused(entry.node, f"drop its alias {quoted(alias)}")
    return None


def _is_kept_out(state: State, key: str) -> bool:
    """By something that only an operator lifts."""
    if (node := state.nodes.get(key)) is None:
        return False
    holders = (
        *(target.quarantines for target in node.targets.values()),
        *(fault.quarantines for fault in state.active_on(key)),
    )
    is_quarantined = any(quarantine.needs_operator for quarantines in holders for quarantine in quarantines.values())
    return is_quarantined or any(target.holds for target in node.targets.values())


def _is_booked(state: State, key: str) -> bool:
    windows = [row for row in state.table(WindowRow).values() if not row.begun]
    known = _booked_names.get(state, {})
    booked = _booked_names[state] = {
        row.position: known.get(row.position) or frozenset(map(name_key, row.nodes)) for row in windows
    }
    listed = state.inventory.get(key)
    names = {key, *map(name_key, listed.aliases if listed else ())}
    is_in_domain = listed is not None and any(listed.domain_names.keys() & row.domain_keys for row in windows)
    return is_in_domain or any(names & each for each in booked.values())


def _judge_merge(entry: Inventory, listed: InventoryRow | None, merged: list[InventoryRow]) -> Refusal | None:
    """A node that becomes an alias takes on the other's `checks` and devices."""
    if listed is None:
        return None
    has_checks = listed.checks if entry.checks is None else entry.checks
    count = max(count_whole(listed.devices), sum(device.parent is None for device in entry.devices or ()))
    for row in (listed, *merged):
        field = "checks" if row is listed else "aliases"
        if row.checks and not has_checks:
            return Refusal(field, f"this would turn off the checks of {quoted(row.name)}, which only an operator can")
        if count_whole(row.devices) > count:
            return Refusal(field, f"this would take devices from {quoted(row.name)}, which only an operator can")
    return None


def _judge_devices(state: State, own: str, entry: Inventory, unfolded: set[str]) -> Refusal | None:
    if entry.devices is None:
        return None
    targets = state.nodes[own].targets if own in state.nodes else {}
    held = {key for key, target in targets.items() if target.holds}
    held |= state.nodes[own].tasks_of(ESCALATIONS).keys() if own in state.nodes else set()
    held |= {state.resolve_device(own, device) for device in unfolded}
    listed = state.inventory.get(own) or InventoryRow(key=own, name=entry.node)
    given = {device_key(device.id): device for device in entry.devices}
    for key in sorted(held - {WHOLE_NODE}):
        if (what := _change_to(key, listed.devices, given)) and _is_taken(entry, listed):
            return Refusal("devices", f"device {quoted(key)} is held or quarantined, so only an operator can {what}")
    return None


def _is_taken(entry: Inventory, listed: InventoryRow) -> bool:
    """A list that is too short changes no device, and must get through, since it says that a GPU is missing."""
    rows = {
        device_key(device.id): DeviceRow(name=device.id, parent=device.parent and device_key(device.parent))
        for device in entry.devices or ()
    }
    return device_counts.devices_and_count(replace(entry, observed=True), rows, listed)[0] is rows


def _change_to(key: str, earlier: dict[str, DeviceRow], given: dict[str, Device]) -> str | None:
    """What the entry does that would put a hold on `key` on other hardware."""
    owners = {device_key(name): id for id, device in given.items() for name in (id, *(device.aliases or ()))}
    if key not in earlier:
        # A hold on an address or a UUID must not keep an agent from saying whose it is.
        return None if owners.get(key, key) == key or _ADDRESS.fullmatch(key) or is_uuid(key) else "make it an alias"
    if key not in given:
        return "make it an alias" if key in owners else "leave it out"
    names = {device_key(alias) for alias in earlier[key].aliases}
    others = {device_key(name) for id, row in earlier.items() if id != key for name in (id, *row.aliases)}
    if moved := sorted(name for name, id in owners.items() if (name in others if id == key else name in names)):
        return f"move the name {quoted(moved[0])} from one device to another"
    # The hold is on the slot, so a new part there may bring a new UUID.
    slot = {name for name in names if not is_uuid(name) and name != device_key(earlier[key].serial)} or names
    if given[key].aliases is not None and (dropped := sorted(slot - owners.keys())):
        return f"drop its alias {quoted(dropped[0])}"
    for id, device in given.items():
        parent = device_key(device.parent)
        if parent and id in earlier and parent != earlier[id].parent and key in (id, parent, earlier[id].parent):
            return f"change the parent of {quoted(device.id)}"
    return "leave out its parent" if earlier[key].parent and earlier[key].parent not in given else None


def _judge_domains(state: State, entry: Inventory, listed: InventoryRow) -> Refusal | None:
    """A window finds its nodes when it begins, and again when it is made longer."""
    before = listed.domains | {"rack": listed.rack or ""}
    given = {name_key(kind): name for kind, name in (entry.domains or {}).items()}
    for kind, name in (given | ({"rack": entry.rack} if entry.rack else {})).items():
        old, new = (f"{kind}={name_key(each)}" for each in (before.get(kind, ""), name))
        for _, window in sorted(state.table(WindowRow).items()) if old != new else ():
            if named := {old, new} & window.domain_keys:
                reason = f"a window is on {quoted(min(named))}, so only an operator can move a node into it or out"
                return Refusal("rack" if kind == "rack" and entry.rack else "domains", reason)
    return None
