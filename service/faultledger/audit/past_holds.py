"""The holds that a node had at a past time. The engine folds its orders again, so no rule is written twice."""

from msgspec.structs import replace

from faultledger.core.engine import Engine
from faultledger.core.standings.views import holds
from faultledger.model.entries import Device, Inventory, Window, decode_entry, encode_entry
from faultledger.model.events import OrderGiven
from faultledger.model.names import name_key
from faultledger.model.times import to_micros
from faultledger.model.view_types import HoldView, NodeView
from faultledger.store.history.events import events_of
from faultledger.store.ledger import log
from faultledger.store.ledger.timeline import AsOf

_TYPES = ("hold", "unhold", "retire", "window", "end_window")
_MOST_ORDERS = 5000


def holds_at(as_of: AsOf, names: list[str], view: NodeView | None) -> list[HoldView]:
    """`names` are the node's name and its aliases."""
    assert as_of.at
    orders = events_of(as_of, list(map(name_key, names)), kinds=[OrderGiven.kind])
    times = {each.position: each.at for each in orders if each.read(OrderGiven).type in _TYPES}
    if not times:
        return []
    engine = Engine(keep_state=False, keep_audit=False)
    devices = tuple(Device(id=each.id, aliases=tuple(each.aliases)) for each in (view.inventory if view else ()))
    engine.apply(1, 0, Inventory(node=names[0], aliases=tuple(names[1:]), devices=devices))
    for fields in log.entries_at(as_of.connection, as_of.cluster, sorted(times)[-_MOST_ORDERS:]):
        order = decode_entry(encode_entry(fields))
        if isinstance(order, Window):  # it covered this node, whichever way it named it
            order = replace(order, nodes=(names[0],), rack=None, domain=None)
        engine.apply(fields["position"], to_micros(times[fields["position"]]), order)
    engine.advance(to_micros(as_of.at))
    return holds(engine.state)
