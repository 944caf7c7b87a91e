"""An inventory with a row for each device, as `nvidia-smi --query-gpu` gives, joined into an entry for each node."""

import re
from datetime import datetime

from msgspec.structs import asdict, replace

from faultledger.formats.options import BadRecord, Items
from faultledger.formats.parsing import EntryError, parse_json
from faultledger.model.entries import MAX_DEVICES, Device, Inventory, encode_entry
from faultledger.model.names import device_key, name_key

_DEVICE_NAME = re.compile(
    r"(?:pci:)?(?:[0-9a-f]{1,8}:)?[0-9a-f]{2}:[0-9a-f]{2}(?:\.\d)?|(?:GPU|MIG)-[0-9a-f]{8}.*", re.I
)


def joined_inventory(items: Items, *, at_once: bool) -> Items:
    """A node's entry waits for the first row of another kind, or with `at_once` is given anew for each of its rows."""
    so_far: dict[tuple[str, datetime | None], Inventory] = {}
    waiting: dict[tuple[str, datetime | None], tuple[int, Inventory]] = {}

    def flush() -> Items:
        yield from ((line, _checked(line, entry)) for line, entry in waiting.values())
        waiting.clear()

    for line, item in items:
        if isinstance(item, Inventory) and item.devices and len(item.devices) == 1 + bool(item.devices[-1].parent):
            key = name_key(item.node), item.time or item.at
            earlier = so_far.get(key)
            if earlier and len(earlier.devices or ()) >= MAX_DEVICES:
                yield line, BadRecord(line, "devices", f"a node has at most {MAX_DEVICES:,}")
                continue
            so_far[key] = _joined(earlier, item, *item.devices)
            waiting[key] = line, so_far[key]
            if at_once:
                yield from flush()
            continue
        if waiting and not isinstance(item, BadRecord):
            yield from flush()
        if isinstance(item, Inventory) and item.devices is not None:
            so_far.pop((name_key(item.node), item.time or item.at), None)
        yield line, item
    yield from flush()


def _joined(earlier: Inventory | None, row: Inventory, *named: Device) -> Inventory:
    """A PCI address or a GPU's UUID is its device's alias, and any other name the node's."""
    *parent, device = named
    if own := [alias for alias in row.aliases or () if _DEVICE_NAME.fullmatch(alias)]:
        device = replace(device, aliases=(*(device.aliases or ()), *own))
        row = replace(
            row, devices=(*parent, device), aliases=tuple(a for a in row.aliases or () if a not in own) or None
        )
    if earlier is None:
        return row
    devices = {device_key(known.id): known for known in earlier.devices or ()}
    devices |= {device_key(each.id): each for each in parent if device_key(each.id) not in devices}
    if twin := devices.get(device_key(device.id)):
        device = replace(
            device,
            aliases=tuple(dict.fromkeys((*(twin.aliases or ()), *(device.aliases or ())))),
            serial=device.serial or twin.serial,
            parent=device.parent or twin.parent,
        )
    devices[device_key(device.id)] = device
    aliases = tuple(dict.fromkeys((*(earlier.aliases or ()), *(row.aliases or ())))) or None
    given = {name: value for name, value in asdict(row).items() if value is not None}
    return replace(earlier, **given | {"devices": tuple(devices.values()), "aliases": aliases})


def _checked(line: int, entry: Inventory) -> Inventory | BadRecord:
    """Rows that are each right may clash, as when two devices have one address."""
    try:
        parse_json(encode_entry(entry))
    except EntryError as error:
        return BadRecord(line, error.field, f"{error.reason}, in the rows of {entry.node}")
    return entry
