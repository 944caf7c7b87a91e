"""`ledger.incidents`: every incident, open or closed. A fold's commit writes it."""

from sqlalchemy import bindparam, select

from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Query
from faultledger.store.history.results import PastIncident
from faultledger_migrations.schema import incidents

_all = select(*(incidents.c[name] for name in PastIncident.__struct_fields__)).where(incidents.c.cluster == CLUSTER)
_NEWEST = Query(_all.order_by(incidents.c.incident.desc()).limit(bindparam("limit")))
_ONE = Query(_all.where(incidents.c.incident == bindparam("number")))


def newest_incidents(connection: Connection, cluster: str, limit: int) -> list[PastIncident]:
    return _NEWEST.objects(connection, PastIncident, cluster=cluster, limit=limit)


def find_incident(connection: Connection, cluster: str, number: int) -> PastIncident | None:
    return next(iter(_ONE.objects(connection, PastIncident, cluster=cluster, number=number)), None)
