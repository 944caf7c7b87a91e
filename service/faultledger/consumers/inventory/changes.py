"""What a scheduler knows of its machines, and the `node` entries that the inventory lacks of that."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from faultledger.consumers.scheduler import NodeNames
from faultledger.model.entries import MAX_ALIASES
from faultledger.model.names import matches, name_key
from faultledger.model.view_types import InventoryView


class Machine(Struct, kw_only=True):
    name: str
    aliases: list[str] = []
    has_accelerators: bool = False
    device_count: int = 0  # 0 if it is not known
    domains: dict[str, str] = {}  # an empty name: it is in none of that kind
    labels: dict[str, str] = {}


class Fleet(NamedTuple):
    machines: list[Machine]
    label_patterns: list[str]  # labels of these names are the scheduler's, so one that it lacks is removed


Source = Callable[[], Fleet]


class Change(NamedTuple):
    entry: dict[str, Any]
    is_new: bool


def changes(fleet: Fleet, inventory: list[InventoryView]) -> Iterator[Change]:
    """Machines with no accelerator are left out, since they would raise the guard's cap and be offered as spares."""
    rows = {name_key(name): row for row in inventory for name in (*row.aliases, row.node)}
    claims = Counter(key for each in fleet.machines for key in {name_key(name) for name in (each.name, *each.aliases)})
    ours, theirs = NodeNames(rows), NodeNames(machine.name for machine in fleet.machines)
    takes_all = not any(machine.has_accelerators for machine in fleet.machines)
    taken: set[str] = set()
    for machine in fleet.machines:
        # A host name or an address that two machines share names neither.
        names = [machine.name, *(alias for alias in machine.aliases if claims[name_key(alias)] == 1)]
        row = next((rows[key] for key in map(name_key, names) if key in rows), None)
        if row is None and (key := ours.find(machine.name)) and theirs.find(key) == machine.name:
            row = rows[key]
        if row and row.node in taken:
            continue  # two machines on one row would undo each other's entry for ever
        if row or takes_all or machine.has_accelerators:
            node = row.node if row else machine.name
            taken.add(node)
            # Never a name of another row, which would be merged into this one and lose its devices.
            unknown = {name_key(name): name for name in names if name_key(name) not in rows}
            unknown.pop(name_key(node), None)
            fields = _differences(machine, row or _unlisted(node), list(unknown.values()), fleet.label_patterns)
            if fields or row is None:
                yield Change({"type": "node", "node": node, **fields}, is_new=row is None)


def _unlisted(node: str) -> InventoryView:
    return InventoryView(
        node=node, aliases=[], devices=[], described=False, rack=None, domains={}, labels={}, checks=False
    )


def _differences(machine: Machine, row: InventoryView, aliases: list[str], label_patterns: list[str]) -> dict[str, Any]:
    domains = row.domains | {"rack": row.rack or ""}
    gone = {key: "" for key in row.labels if any(matches(pattern, key) for pattern in label_patterns)}
    fields = {
        "device_count": not row.described and machine.device_count > len(row.devices) and machine.device_count,
        "domains": {kind: name for kind, name in machine.domains.items() if name != domains.get(kind, "")},
        "labels": {key: value for key, value in (gone | machine.labels).items() if value != row.labels.get(key, "")},
        "aliases": aliases and [*row.aliases, *aliases][-MAX_ALIASES:],
    }
    return {field: value for field, value in fields.items() if value}
