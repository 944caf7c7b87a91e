"""The inventory, for the API."""

from typing import Any

from faultledger.core.fleet.node_rows import InventoryRow, Node
from faultledger.core.fleet.state import State
from faultledger.core.inventory.device_counts import Shortfall
from faultledger.model.view_types import DeviceView, InventoryView


def node_summary(state: State, row: Node) -> dict[str, Any]:
    listed = state.inventory.get(row.key) or InventoryRow(key=row.key, name=row.name)
    return {
        "in_inventory": row.key in state.inventory,
        "rack": listed.rack,
        "domains": listed.domains,
        "driver": listed.driver,
        "model": listed.model,
    }


def node_details(state: State, row: Node) -> dict[str, Any]:
    listed = state.inventory.get(row.key) or InventoryRow(key=row.key, name=row.name)
    return {
        "aliases": listed.aliases,
        "devices": [device.name for device in listed.devices.values()],
        "labels": listed.labels,
        "inventory": devices_of(listed),
    }


def devices_of(listed: InventoryRow | None) -> list[DeviceView]:
    return [
        DeviceView(id=device.name, aliases=device.aliases, parent=device.parent, serial=device.serial)
        for device in (listed.devices.values() if listed else ())
    ]


def inventory(state: State) -> list[InventoryView]:
    return [
        InventoryView(
            node=row.name,
            aliases=row.aliases,
            devices=[device.name for device in row.devices.values()],
            described=not row.has_only_a_count,
            rack=row.rack,
            domains=row.domains,
            labels=row.labels,
            checks=row.checks,
            driver=row.driver,
            model=row.model,
            low_count=short.found if (short := state.table(Shortfall).get(row.key)) and not short.by_agent else None,
        )
        for _, row in sorted(state.inventory.items())
    ]
