"""`ledger.incidents`: every incident, open or closed. A fold's commit writes it."""

from sqlalchemy import bindparam, select

from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Query
from faultledger.store.history.results import PastIncident, PastIncidents
from faultledger_migrations.current.tables import incidents

_all = select(*(incidents.c[name] for name in PastIncident.__struct_fields__)).where(incidents.c.cluster == CLUSTER)
_NEWEST = Query(
    _all.where(incidents.c.incident < bindparam("before"))
    .order_by(incidents.c.incident.desc())
    .limit(bindparam("limit"))
)
_ONE = Query(_all.where(incidents.c.incident == bindparam("number")))


def newest_incidents(connection: Connection, cluster: str, before: int, limit: int) -> PastIncidents:
    found = _NEWEST.objects(connection, PastIncident, cluster=cluster, before=before, limit=limit + 1)
    return PastIncidents(found[:limit], found[limit - 1].incident if len(found) > limit else None)


def find_incident(connection: Connection, cluster: str, number: int) -> PastIncident | None:
    return next(iter(_ONE.objects(connection, PastIncident, cluster=cluster, number=number)), None)
