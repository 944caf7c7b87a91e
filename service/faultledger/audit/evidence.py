"""A node's evidence for an RMA, from its events and its records."""

from collections.abc import Callable
from datetime import datetime

from faultledger.audit.explain import NotFound
from faultledger.audit.names import names_of
from faultledger.audit.past_faults import has_new_message
from faultledger.core import views
from faultledger.core.fleet.state import State
from faultledger.core.standings.outages import down_reason, is_down
from faultledger.model.entries import Device
from faultledger.model.events import EVERY_NODE, TABULATED, AnswerReceived, InventoryChanged, LevelChanged, OrderGiven
from faultledger.model.levels import is_out
from faultledger.model.names import device_key, name_key
from faultledger.model.times import quoted
from faultledger.store.connection.database import Connection
from faultledger.store.history import losses, node_history, records
from faultledger.store.history.events import StoredEvent, events_of, require_whole_history
from faultledger.store.history.review_types import Deed, Driver, Evidence, LevelChange, Part, PastFault
from faultledger.store.ledger.archives import records_dropped_until
from faultledger.store.ledger.timeline import AsOf

_DEEDS = ("repair", "check", "hold", "unhold", "release", "retire")


class _Parts:
    """What was in the node, as its events are gone through in order."""

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.drivers: list[Driver] = []
        self._fitted: dict[str, Part] = {}  # by slot
        self._slots: dict[str, str] = {}  # by each name of a slot, of its part or of an instance of that

    def take(self, event: StoredEvent) -> None:
        if event.kind == InventoryChanged.kind:
            listed = event.read(InventoryChanged)
            if listed.driver and listed.driver != self.driver:
                self.drivers.append(Driver(version=listed.driver, since=event.at))
            self._list(event.at, listed.devices)
        elif event.kind == OrderGiven.kind and event.read(OrderGiven).type == "retire":
            key = device_key(event.device)
            for slot in self._fitted.keys() & {self._slots.get(key, key)} if key else list(self._fitted):
                part = self._fitted.pop(slot)
                part.until, part.left_by = event.at, "retired"

    @property
    def driver(self) -> str | None:
        return self.drivers[-1].version if self.drivers else None

    def part(self, device: str | None) -> Part | None:
        return self._fitted.get(self._slots.get(device_key(device), ""))

    def _list(self, at: datetime, devices: list[Device]) -> None:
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


def kept_out_by(state: State, name: str) -> list[str]:
    """What keeps each of the node's targets out now."""
    view, key = views.node(state, name), state.resolve_node(name)
    reasons = [each.reason for each in view.targets if is_out(each.action) and each.reason] if view else []
    return [*reasons, down_reason(state, key)] if is_down(state, key) else reasons


def node_evidence(
    connection: Connection, cluster: str, name: str, since: datetime | None, present: Callable[[], list[str]]
) -> Evidence:
    """`present` gives what `kept_out_by` does. It is asked only if the node is out."""
    until, as_of = losses.observed(connection, cluster).until, AsOf(connection, cluster)
    require_whole_history(connection, cluster)
    if first := records_dropped_until(connection, cluster):
        since = max(since or first, first)
    node, *aliases = names_of(as_of, name)
    keys = [name_key(each) for each in (node, *aliases)]
    events = events_of(as_of, [*keys, EVERY_NODE])
    is_listed = any(each.kind == InventoryChanged.kind for each in events)
    spelling = node if is_listed else records.last_spelling(connection, cluster, keys[0])
    if spelling is None:
        raise NotFound(f"nothing is known of a node {quoted(name)} in the cluster {cluster!r}")
    faults, repairs, outages = node_history.records_of(connection, cluster, keys, since)
    for outage in outages:
        outage.present = [] if outage.ended_at else present()
    machine = _follow(events, faults)
    shown = [each for each in events if each.kind not in (*TABULATED, LevelChanged.kind)]
    deeds = [(each, _deed(each)) for each in shown if since is None or each.at >= since]
    return Evidence(
        cluster=cluster,
        node=spelling,
        aliases=aliases,
        since=since,
        until=until,
        archived_until=node_history.archived_until(connection, cluster),
        parts=machine.parts,
        drivers=machine.drivers,
        faults=faults,
        repairs=repairs,
        outages=outages,
        results=[deed for each, deed in deeds if deed and each.kind == AnswerReceived.kind],
        orders=[deed for each, deed in deeds if deed and each.kind == OrderGiven.kind],
        events=[each.in_timeline() for each, deed in deeds if deed is None],
    )


def _follow(events: list[StoredEvent], faults: list[PastFault]) -> _Parts:
    """Gives each fault its changes of level, and the serial and the driver that the node had when it opened."""
    machine = _Parts()
    in_order: list[StoredEvent | PastFault] = [*faults, *events]
    by_position = {fault.position: fault for fault in faults}
    for each in sorted(in_order, key=lambda each: each.position):
        if isinstance(each, PastFault):
            part = machine.part(each.device)
            each.serial, each.driver = part.serial if part else None, machine.driver
        elif each.kind == LevelChanged.kind and (fault := by_position.get(each.position)):
            change = each.read(LevelChanged)
            message = change.message if has_new_message(change, fault.message) else None
            fault.level_changes.append(LevelChange(at=each.at, text=each.text, message=message))
        else:
            machine.take(each)
    return machine


def _deed(event: StoredEvent) -> Deed | None:
    if event.kind == OrderGiven.kind and (order := event.read(OrderGiven)).type in _DEEDS:
        return Deed(at=event.at, type=order.type, device=event.device, ok=None, by=order.by, text=order.reason)
    if event.kind == AnswerReceived.kind and (answer := event.read(AnswerReceived)).type in _DEEDS:
        return Deed(
            at=event.at,
            type=answer.type,
            device=event.device,
            ok=answer.ok,
            by=answer.source,
            text=answer.message,
            figures=answer.values,
        )
    return None
