"""What a scheduler knows of its machines, and the `node` entries that the inventory lacks of that."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from faultledger.model.entries import MAX_ALIASES, Inventory
from faultledger.model.names import matches, name_key
from faultledger.model.view_types import InventoryView
from faultledger.schedulers.scheduler import ELASTIC_LABEL, NodeNames

_MOST_DEVICES = 16  # in one machine: a higher count is of shares that nothing has marked as such
_COUNTED_ON = "faultledger/instance-type"  # a label: that of the machine whose devices are listed


class SchedulerMachine(Struct, kw_only=True):
    name: str
    aliases: list[str] = []
    has_accelerators: bool = False
    # Of whole devices, or None. An agent that finds fewer than the inventory lists takes its node out.
    device_count: int | None = None
    usable_count: int | None = None  # those of them that can take work
    share_count: int | None = None  # what they are offered as, where they are shared
    instance_type: str = ""
    is_away: bool = False  # it is down, off or rebooting, so its counts are old
    domains: dict[str, str] = {}  # an empty name: it is in none of that kind
    labels: dict[str, str] = {}


class Fleet(NamedTuple):
    machines: list[SchedulerMachine]
    label_patterns: list[str]  # labels of these names are the scheduler's, so one that it lacks is removed


Source = Callable[[], Fleet]


class InventoryChange(NamedTuple):
    entry: Inventory
    is_new: bool


def changes(fleet: Fleet, inventory: list[InventoryView], *, may_guess: bool = False) -> Iterator[InventoryChange]:
    """Machines with no accelerator are left out, since they would raise the guard's cap and be offered as spares.

    With `may_guess`, a scheduler that shows no accelerator anywhere is taken not to have been told of them.
    """
    rows = {name_key(name): row for row in inventory for name in (*row.aliases, row.node)}
    claims = Counter(key for each in fleet.machines for key in {name_key(name) for name in (each.name, *each.aliases)})
    ours, theirs = NodeNames(rows), NodeNames(machine.name for machine in fleet.machines)
    takes_all = may_guess and not any(machine.has_accelerators for machine in fleet.machines)
    taken: set[str] = set()
    for machine in fleet.machines:
        # A host name or an address that two machines share names neither.
        names = [machine.name, *(alias for alias in machine.aliases if claims[name_key(alias)] == 1)]
        reused = [alias for alias in names[1:] if _is_reused(alias, rows)]
        row = next((rows[name_key(name)] for name in names if name not in reused and name_key(name) in rows), None)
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
                yield InventoryChange(Inventory(node=node, observed=True, **fields), is_new=row is None)
            if moved := [alias for alias in reused if rows[name_key(alias)] is not row]:
                # An entry of its own, since it is refused while the other node is held.
                aliases = (*fields.get("aliases", row.aliases if row else ()), *moved)[-MAX_ALIASES:]
                yield InventoryChange(Inventory(node=node, observed=True, aliases=aliases), is_new=False)


def _is_reused(alias: str, rows: dict[str, InventoryView]) -> bool:
    """A cloud hands a removed machine's address on, so that is no sign of the same machine."""
    row = rows.get(key := name_key(alias))
    return row is not None and ELASTIC_LABEL in row.labels and key != name_key(row.node)


def _unlisted(node: str) -> InventoryView:
    return InventoryView(
        node=node, aliases=[], devices=[], described=False, rack=None, domains={}, labels={}, checks=False
    )


def _differences(
    machine: SchedulerMachine, row: InventoryView, aliases: list[str], label_patterns: list[str]
) -> dict[str, Any]:
    domains = row.domains | {"rack": row.rack or ""}
    patterns = [*label_patterns, ELASTIC_LABEL]
    gone = {key: "" for key in row.labels if any(matches(pattern, key) for pattern in patterns)}
    labels = gone | machine.labels | {_COUNTED_ON: _counted_on(machine, row)}
    fields = {
        "domains": {kind: name for kind, name in machine.domains.items() if name != domains.get(kind, "")},
        "labels": {key: value for key, value in labels.items() if value != row.labels.get(key, "")},
        "aliases": aliases and (*row.aliases, *aliases)[-MAX_ALIASES:],
    }
    count = _count(machine, row)
    return ({} if count is None else {"device_count": count}) | {key: value for key, value in fields.items() if value}


def _counted_on(machine: SchedulerMachine, row: InventoryView) -> str:
    earlier = row.labels.get(_COUNTED_ON, "")
    has_all = not machine.is_away and (machine.device_count or 0) >= len(row.devices)
    return (machine.instance_type if has_all or not earlier else "") or earlier


def _count(machine: SchedulerMachine, row: InventoryView) -> int | None:
    """The `device_count` to send, if the inventory lacks it."""
    listed = len(row.devices)
    if machine.is_away or row.checks:
        return None
    if not row.described and listed < (machine.device_count or 0) <= _MOST_DEVICES:
        return machine.device_count
    # Its name may have been a larger machine's, or its shares may have been listed before any label told of them.
    is_comparable = machine.instance_type in ("", _counted_on(machine, row)) and machine.share_count != listed
    if is_comparable and machine.usable_count is not None and machine.usable_count < listed:
        return None if machine.usable_count == row.low_count else machine.usable_count
    # Also once its devices are shared out: the count dips while they are, and could never be seen to come back.
    return None if row.low_count is None else listed
