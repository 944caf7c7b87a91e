"""A node's evidence for an RMA. The state forgets a retired part, so serials and drivers are read from the log."""

from collections.abc import Iterable
from datetime import datetime

import msgspec

from faultledger.audit.explain import NotFound
from faultledger.audit.outage_causes import explain_outages
from faultledger.audit.past_faults import has_new_message, level_changes
from faultledger.core.fleet.node_rows import InventoryRow
from faultledger.model.entries import CheckResult, Device, Hold, Inventory, Release, RepairResult, Retire, Unhold
from faultledger.model.names import device_key, name_key
from faultledger.model.times import quoted
from faultledger.store.connection.database import Connection
from faultledger.store.history import losses, node_history, records
from faultledger.store.history.node_timeline import Logged, orders_by_alias
from faultledger.store.history.review_types import Deed, Driver, Evidence, LevelChange, Part, PastFault
from faultledger.store.ledger.timeline import NO_BOUND, AsOf

_TYPES = ("node", "repair", "check", "hold", "unhold", "release", "retire")


class _Machine:
    """What was in the node, as its entries are gone through in order."""

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.drivers: list[Driver] = []
        self._fitted: dict[str, Part] = {}  # by slot
        self._slots: dict[str, str] = {}  # by each name of a slot, of its part or of an instance of that

    def hear(self, logged: Logged) -> None:
        at, entry = logged.at, logged.entry
        if isinstance(entry, Inventory):
            if entry.driver and entry.driver != self.driver:
                self.drivers.append(Driver(version=entry.driver, since=at))
            if entry.devices is not None and not self._only_finds_fewer(entry):
                self._list(at, entry.devices)
        elif isinstance(entry, Retire):
            key = device_key(entry.device)
            for slot in self._fitted.keys() & {self._slots.get(key, key)} if key else list(self._fitted):
                part = self._fitted.pop(slot)
                part.until, part.left_by = at, "retired"

    @property
    def driver(self) -> str | None:
        return self.drivers[-1].version if self.drivers else None

    def part(self, device: str | None) -> Part | None:
        return self._fitted.get(self._slots.get(device_key(device), ""))

    def _only_finds_fewer(self, entry: Inventory) -> bool:
        """Such a list numbers what is left, so it says nothing of which part is where."""
        is_observed = bool(entry.checks or entry.device_count) if entry.observed is None else entry.observed
        return is_observed and sum(not device.parent for device in entry.devices or ()) < len(self._fitted)

    def _list(self, at: datetime, devices: tuple[Device, ...]) -> None:
        for slot in self._fitted.keys() - {device_key(device.id) for device in devices}:
            gone = self._fitted.pop(slot)
            gone.until, gone.left_by = at, "unlisted"
        for device in devices:
            slot = device_key(device.parent or device.id)
            self._slots |= dict.fromkeys(map(device_key, (device.id, *(device.aliases or ()))), slot)
            if device.parent:
                continue
            part = self._fitted.get(slot)
            if part and part.serial and device.serial and part.serial != device.serial:
                part.until, part.left_by = at, "replaced"
            if part is None or part.left_by:
                part = self._fitted[slot] = Part(device=device.id, serial=None, aliases=[], since=at)
                self.parts.append(part)
            part.serial = device.serial or part.serial
            part.aliases = list(dict.fromkeys([*part.aliases, *(device.aliases or ())]))


def node_evidence(connection: Connection, cluster: str, name: str, since: datetime | None) -> Evidence:
    until = losses.observed(connection, cluster).until
    archived_until, listings = _listings(connection, cluster, name)
    names = _names(name, listings)
    logged = node_history.entries_of(connection, cluster, names.values(), _TYPES)
    # An alias that another node has had too, such as an address, would bring that node's parts and results along.
    others = [each.entry for each in logged if isinstance(each.entry, Inventory) and _key(each) not in names]
    shared = {name_key(alias) for other in others for alias in other.aliases or ()} - set(map(_key, listings))
    names = {key: spelling for key, spelling in names.items() if key not in shared}
    by_alias = orders_by_alias(AsOf(connection, cluster), NO_BOUND, names, NO_BOUND)
    own = {each.position: each for each in logged if _key(each) in names}
    logged = sorted((own | {each.position: each for each in by_alias}).values())
    faults, repairs, outages = node_history.records_of(connection, cluster, names, since)
    listed = [each.entry.node for each in listings if isinstance(each.entry, Inventory)]
    spelling = listed[-1] if listed else records.last_spelling(connection, cluster, name_key(name))
    if spelling is None and not logged:
        raise NotFound(f"nothing is known of a node {quoted(name)} in the cluster {cluster!r}")
    machine = _follow([*(each for each in listings if not each.position), *logged], faults)
    _add_level_changes(AsOf(connection, cluster), names, faults)
    deeds = [_deed(each) for each in logged if since is None or each.at >= since]
    return Evidence(
        cluster=cluster,
        node=spelling or name,
        aliases=[alias for key, alias in names.items() if key != name_key(spelling or name)],
        since=since,
        until=until,
        archived_until=archived_until,
        parts=machine.parts,
        drivers=machine.drivers,
        faults=faults,
        repairs=repairs,
        outages=explain_outages(AsOf(connection, cluster), names, outages, logged, since),
        results=[deed for deed in deeds if deed and deed.type in ("repair", "check")],
        orders=[deed for deed in deeds if deed and deed.type not in ("repair", "check")],
    )


def _listings(connection: Connection, cluster: str, name: str) -> tuple[datetime | None, list[Logged]]:
    """The `node` entries that name it, or the last node to have it as an alias. Position 0 stands for the archive."""
    archived_until, row = node_history.archived_inventory(connection, cluster, name.strip())
    listings = node_history.entries_of(connection, cluster, [name.strip()], ["node"])
    if archived_until and row:
        listed = msgspec.json.decode(row, type=InventoryRow)
        devices = tuple(
            Device(id=device.name, aliases=tuple(device.aliases), parent=device.parent, serial=device.serial)
            for device in listed.devices.values()
        )
        entry = Inventory(node=listed.name, aliases=tuple(listed.aliases), devices=devices, driver=listed.driver)
        listings.insert(0, Logged(0, archived_until, entry))
    bearers = [key for key in map(_key, listings) if key != name_key(name)]
    return archived_until, [each for each in listings if _key(each) in (name_key(name), *bearers[-1:])]


def _key(logged: Logged) -> str:
    return name_key(getattr(logged.entry, "node", ""))


def _names(name: str, listings: list[Logged]) -> dict[str, str]:
    entries = [each.entry for each in listings if isinstance(each.entry, Inventory)]
    spellings = [name.strip(), *(other for entry in entries for other in (entry.node, *(entry.aliases or ())))]
    return {name_key(spelling): spelling for spelling in spellings}


def _follow(logged: list[Logged], faults: list[PastFault]) -> _Machine:
    """Gives each fault the serial and the driver that the node had when it opened."""
    machine, archived_until = _Machine(), logged[0].at if logged and not logged[0].position else None
    events: list[Logged | PastFault] = [*logged, *faults]
    for event in sorted(events, key=lambda event: event.position):
        if isinstance(event, Logged):
            machine.hear(event)
        elif archived_until is None or event.opened_at > archived_until:
            part = machine.part(event.device)
            event.serial, event.driver = part.serial if part else None, machine.driver
    return machine


def _add_level_changes(as_of: AsOf, keys: Iterable[str], faults: list[PastFault]) -> None:
    notes = level_changes(as_of, keys, [fault.position for fault in faults])
    for fault in faults:
        fault.level_changes = [
            LevelChange(
                at=note.at, text=note.text, message=note.message if has_new_message(note, fault.message) else None
            )
            for note in notes.get(fault.position, ())
        ]


def _deed(logged: Logged) -> Deed | None:
    entry = logged.entry
    kind = str(entry.__struct_config__.tag)
    if isinstance(entry, RepairResult | CheckResult):
        device = entry.device if isinstance(entry, RepairResult) else None
        return Deed(at=logged.at, type=kind, device=device, ok=entry.ok, by=entry.source, text=entry.message)
    if isinstance(entry, Hold | Unhold | Release | Retire):
        by = entry.on_behalf_of or entry.actor
        return Deed(at=logged.at, type=kind, device=entry.device, ok=None, by=by, text=entry.reason)
    return None
