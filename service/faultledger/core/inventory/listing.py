"""Lists and retires nodes and their devices."""

from msgspec.structs import replace

from faultledger.core.fleet.node_rows import DeviceRow, InventoryRow, SchedulerRow
from faultledger.core.inventory import device_counts, limits
from faultledger.core.inventory.aliases import follow_aliases
from faultledger.core.inventory.device_counts import Shortfall
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.signals import NodeListed, Retired
from faultledger.core.maintenance.rows import Absence
from faultledger.model.entries import Device, Inventory
from faultledger.model.events import AliasDeclared, InventoryChanged
from faultledger.model.names import device_key, is_uuid, name_key


def list_node(ctx: Context, entry: Inventory) -> None:
    state = ctx.state
    if entry.observed and (refusal := limits.refusal(state, entry)):
        ctx.note("ignored", refusal.reason, node_key=state.resolve_node(entry.node))
        return
    own_key, key = name_key(entry.node), state.resolve_node(entry.node)
    aliases = {name_key(alias): alias for alias in entry.aliases or ()}
    if key in aliases:
        key = own_key  # an alias takes over as the node's name
    aliases.pop(key, None)
    absorbed = [state.inventory[alias] for alias in aliases if alias in state.inventory]
    earlier = state.inventory.get(key) or (absorbed[0] if absorbed else InventoryRow(key=key, name=entry.node))
    kept = [*(earlier.aliases if entry.aliases is None else ()), *(a for row in absorbed for a in row.aliases)]
    aliases = {name_key(alias): alias for alias in (*kept, entry.node)} | aliases
    aliases.pop(key, None)
    for row in absorbed:
        state.remove(row)
    for alias in aliases:
        if (owner := state.node_aliases.get(alias, key)) != key:
            row = state.inventory[owner]
            state.put(replace(row, aliases=[other for other in row.aliases if name_key(other) != alias]))

    given = None if entry.devices is None else _devices(entry.devices, earlier.devices)
    devices, found = device_counts.devices_and_count(entry, given, earlier)
    domains = earlier.domains | {name_key(kind): name for kind, name in (entry.domains or {}).items()}
    listed = InventoryRow(
        key=key,
        name=entry.node if key == own_key else earlier.name,
        aliases=list(aliases.values()),
        devices=devices,
        rack=entry.rack or domains.get("rack", earlier.rack) or None,
        domains={kind: name for kind, name in domains.items() if name and kind != "rack"},
        labels={key: value for key, value in (earlier.labels | (entry.labels or {})).items() if value},
        driver=entry.driver or earlier.driver,
        model=entry.model or earlier.model,
        checks=earlier.checks if entry.checks is None else entry.checks,
        booted_before=earlier.booted_before if earlier.checks else ctx.now,
        cleared_at=earlier.cleared_at,
    )
    if entry.devices is not None or key not in state.inventory or _parts_differ(earlier, listed):
        _record(ctx, listed)
    state.put(listed)
    ctx.touch(key)

    follow_aliases(ctx, listed)
    ctx.emit(NodeListed(earlier, listed))
    _respell(ctx, listed)
    device_counts.follow(ctx, entry, listed, found)


def _parts_differ(one: InventoryRow, other: InventoryRow) -> bool:
    return (one.name, one.aliases, one.devices, one.driver) != (other.name, other.aliases, other.devices, other.driver)


def _record(ctx: Context, listed: InventoryRow) -> None:
    """The state forgets a retired part, and its serial is needed for an RMA."""
    devices = [
        Device(id=each.name, aliases=tuple(each.aliases) or None, parent=each.parent, serial=each.serial)
        for each in (listed.devices.values() if ctx.keep_audit else ())
    ]
    ctx.event(
        InventoryChanged(listed.name, listed.aliases, devices, listed.driver), "it is listed", node_key=listed.key
    )
    for alias in listed.aliases:
        ctx.event(AliasDeclared(listed.key), f"this is another name of {listed.name}", node_key=name_key(alias))


def retire(ctx: Context, retired: Retired) -> None:
    state, device = ctx.state, retired.device
    if not device:
        for kind in (InventoryRow, SchedulerRow, Absence, Shortfall):
            if row := state.tables[kind.kind].get(retired.node):
                state.remove(row)
    elif (listed := state.inventory.get(retired.node)) and device in listed.devices:
        state.put(replace(listed, devices=listed.devices | {device: _empty_slot(listed.devices[device])}))


def _empty_slot(device: DeviceRow) -> DeviceRow:
    """The part's own names go with it. Those of its place, such as the PCI address, stay for the next."""
    aliases = [alias for alias in device.aliases if alias != device.serial and not is_uuid(alias)]
    return replace(device, aliases=aliases, serial=None)


def _devices(given: tuple[Device, ...], earlier: dict[str, DeviceRow]) -> dict[str, DeviceRow]:
    """What a device leaves out is kept, so that a scheduler's bare list does not undo what an agent has said."""
    claimed = {device_key(name) for device in given for name in (device.id, *(device.aliases or ()))}
    devices = {}
    for device in given:
        known = earlier.get(device_key(device.id)) or DeviceRow(name=device.id)
        kept = [alias for alias in known.aliases if device_key(alias) not in claimed]
        parent = device_key(device.parent) if device.parent else known.parent
        devices[device_key(device.id)] = DeviceRow(
            name=device.id,
            aliases=kept if device.aliases is None else list(device.aliases),
            cores=known.cores if device.cores is None else device.cores,
            memory=known.memory if device.memory is None else device.memory,
            parent=parent if parent in claimed else None,
            serial=device.serial or known.serial,
        )
    return devices


def _respell(ctx: Context, listed: InventoryRow) -> None:
    if node := ctx.state.nodes.get(listed.key):
        node.name = listed.name
        for key, target in node.targets.items():
            if key in listed.devices:
                target.name = listed.devices[key].name
