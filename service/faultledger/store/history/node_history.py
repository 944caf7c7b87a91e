"""All that is on record of one node, under any of its names."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import Text, any_, bindparam, cast, column, func, literal, or_, select, table
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Expression, Query, json_field
from faultledger.store.history.review_types import ExplainedOutage, PastFault, PastRepair
from faultledger_migrations.current.tables import Time, archives, log, outages, repairs

_KEYS = cast(bindparam("keys"), ARRAY(Text))
_SINCE = func.coalesce(cast(bindparam("since"), Time), literal("-infinity"))


_ARCHIVED_UNTIL = Query(select(func.max(archives.c.at)).where(archives.c.cluster == CLUSTER))


def archived_until(connection: Connection, cluster: str) -> datetime | None:
    at: datetime | None = _ARCHIVED_UNTIL.value(connection, cluster=cluster)
    return at


def _faults_query() -> Query:
    names = PastFault.__struct_fields__[: PastFault.__struct_fields__.index("time")]
    # The view, since it has an open fault's current count of repeats.
    view = table("faults", *map(column, ("cluster", "node_key", *names)), schema="audit")
    return Query(
        select(
            *view.c[names],
            json_field(log.c.entry, "time").label("time"),
            json_field(log.c.entry, "message").label("message"),
            cast(log.c.entry, JSONB).op("->")(literal("labels")).label("labels"),
        )
        .outerjoin_from(view, log, (log.c.cluster == view.c.cluster) & (log.c.position == view.c.position))
        .where(*_of_node(view, view.c.closed_at))
        .order_by(view.c.position),
        prepare=False,
    )


def _of_node(records: Any, end: Expression) -> list[Expression]:
    return [records.c.cluster == CLUSTER, records.c.node_key == any_(_KEYS), or_(end.is_(None), end >= _SINCE)]


_FAULTS = _faults_query()
_REPAIRS = Query(
    select(*repairs.c[PastRepair.__struct_fields__])
    .where(*_of_node(repairs, repairs.c.ended_at), ~repairs.c.shadow)
    .order_by(repairs.c.seq),
    prepare=False,
)
_OUTAGES = Query(
    select(*outages.c[ExplainedOutage.__struct_fields__[:-1]])
    .where(*_of_node(outages, outages.c.ended_at))
    .order_by(outages.c.started_seq),
    prepare=False,
)


def records_of(
    connection: Connection, cluster: str, keys: Collection[str], since: datetime | None
) -> tuple[list[PastFault], list[PastRepair], list[ExplainedOutage]]:
    """Those that had not ended by `since`, oldest first."""
    values = {"cluster": cluster, "keys": list(keys), "since": since}
    return (
        msgspec.convert(_FAULTS.objects(connection, dict, **values), list[PastFault]),
        _REPAIRS.objects(connection, PastRepair, **values),
        _OUTAGES.objects(connection, ExplainedOutage, **values),
    )
