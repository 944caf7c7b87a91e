"""An incident's record, with the order that closed it."""

from msgspec.structs import asdict

from faultledger.model.events import OrderGiven
from faultledger.model.names import name_key
from faultledger.store.connection.database import Connection
from faultledger.store.history.events import events_of
from faultledger.store.history.incidents import find_incident
from faultledger.store.history.results import ExplainedIncident
from faultledger.store.ledger import log
from faultledger.store.ledger.timeline import AsOf


def explain_incident(connection: Connection, cluster: str, number: int) -> ExplainedIncident | None:
    if (record := find_incident(connection, cluster, number)) is None:
        return None
    incident = ExplainedIncident(**asdict(record))
    # Such an order is in the history of each of its nodes, at the instant of the closing.
    keys = [name_key(name) for name in record.nodes[:1]] if record.closed_at else []
    for event in events_of(AsOf(connection, cluster, record.closed_at), keys, kinds=[OrderGiven.kind]):
        if event.at == record.closed_at and (order := event.read(OrderGiven)).type == "incident":
            entry = next(iter(log.entries_at(connection, cluster, [event.position])), {})  # none if it is archived
            if not entry or (entry["incident"], entry["action"]) == (number, "close"):
                incident.closed_by, incident.closing_reason = order.by or "an operator", entry.get("reason")
                break
    return incident
