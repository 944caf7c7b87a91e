"""Counts a node's reports in a stretch of the log. A repeat is no event: that would double what a storm stores."""

import msgspec
from sqlalchemy import BigInteger, Text, any_, bindparam, cast, func, select
from sqlalchemy.dialects.postgresql import ARRAY

from faultledger.model.names import name_key
from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Query, among, json_field
from faultledger_migrations.current.tables import events, log


def _field_text(field: str, value: str) -> str:
    """As the field stands in a stored entry. Inside a user's text its quotes would be escaped."""
    return msgspec.json.encode({field: value}).decode()[1:-1]


_wanted = func.unnest(cast(bindparam("texts"), ARRAY(Text))).column_valued("wanted")
_late = select(events.c.position).where(
    events.c.cluster == CLUSTER, events.c.node_key == any_(bindparam("keys")), events.c.kind == "late"
)
_reports = (
    select(
        *(json_field(log.c.entry, name).label(name) for name in ("device", "code")),
        func.coalesce(cast(json_field(log.c.entry, "count"), BigInteger), 1).label("count"),
    )
    .where(
        log.c.cluster == CLUSTER,
        log.c.position.between(bindparam("first"), bindparam("last")),
        log.c.type == "report",
        select(_wanted).where(func.strpos(func.lower(log.c.entry), func.lower(_wanted)) > 0).exists(),
        func.strpos(log.c.entry, _field_text("assertion", "recover")) == 0,
        ~among(log.c.position, _late),
    )
    .subquery("reports")
)
_target = _reports.c["device", "code"]
_REPORTS = Query(select(*_target, cast(func.sum(_reports.c["count"]), BigInteger)).group_by(*_target), prepare=False)


def count_reports(
    connection: Connection, cluster: str, names: list[str], first: int, last: int
) -> list[tuple[str | None, str, int]]:
    """For each device and code, the node's reports between two positions that were neither late nor a `recover`."""
    texts, keys = [_field_text("node", name) for name in names], list(map(name_key, names))
    return _REPORTS.run(connection, cluster=cluster, texts=texts, keys=keys, first=first, last=last).fetchall()
