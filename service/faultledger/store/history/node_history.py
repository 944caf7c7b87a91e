"""All that is on record of one node, under any of its names."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import Text, any_, bindparam, cast, column, exists, func, literal, or_, select, table
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from faultledger.model.entries import decode_entry
from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Expression, Query, json_field
from faultledger.store.history.node_timeline import Logged
from faultledger.store.history.review_types import PastFault, PastOutage, PastRepair
from faultledger_migrations.schema import Time, archived_state, archives, log, outages, repairs

_KEYS = cast(bindparam("keys"), ARRAY(Text))
_SINCE = func.coalesce(cast(bindparam("since"), Time), literal("-infinity"))


def _is_named(document: Expression, field: str) -> Expression:
    """By that field or by an alias. Postgres lowers both sides, since it may not lower what Python does."""
    names = select(func.lower(func.unnest(_KEYS)))
    alias = func.jsonb_array_elements_text(document.op("->")(literal("aliases"))).column_valued("alias")
    return or_(func.lower(document.op("->>")(literal(field))).in_(names), exists().where(func.lower(alias).in_(names)))


_entries = table("entries", *map(column, ("cluster", "position", "at", "type", "skipped", "entry")), schema="audit")
_ENTRIES = Query(
    select(_entries.c.position, _entries.c.at, cast(_entries.c.entry, Text))
    .where(
        _entries.c.cluster == CLUSTER,
        _entries.c.type != "report",
        _entries.c.type == any_(cast(bindparam("types"), ARRAY(Text))),
        ~_entries.c.skipped,
        _is_named(_entries.c.entry, "node"),
    )
    .order_by(_entries.c.position),
    prepare=False,
)


def entries_of(connection: Connection, cluster: str, keys: Collection[str], types: Collection[str]) -> list[Logged]:
    """It reads every entry of those types, which must not include reports."""
    rows = _ENTRIES.run(connection, cluster=cluster, keys=list(keys), types=list(types))
    return [Logged(position, at, decode_entry(text)) for position, at, text in rows]


_listed = select(archived_state.c.value).where(
    archived_state.c.cluster == CLUSTER,
    archived_state.c.kind == "inventory",
    _is_named(cast(archived_state.c.value, JSONB), "name"),
)
_ARCHIVED = Query(
    select(func.max(archives.c.at), _listed.limit(1).scalar_subquery()).where(archives.c.cluster == CLUSTER)
)


def archived_inventory(connection: Connection, cluster: str, key: str) -> tuple[datetime | None, str | None]:
    """When the last archive ends, and the node's inventory row at that moment."""
    [(at, row)] = _ARCHIVED.run(connection, cluster=cluster, keys=[key])
    return at, row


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
    select(*outages.c[PastOutage.__struct_fields__])
    .where(*_of_node(outages, outages.c.ended_at))
    .order_by(outages.c.started_seq),
    prepare=False,
)


def records_of(
    connection: Connection, cluster: str, keys: Collection[str], since: datetime | None
) -> tuple[list[PastFault], list[PastRepair], list[PastOutage]]:
    """Those that had not ended by `since`, oldest first."""
    values = {"cluster": cluster, "keys": list(keys), "since": since}
    return (
        msgspec.convert(_FAULTS.objects(connection, dict, **values), list[PastFault]),
        _REPAIRS.objects(connection, PastRepair, **values),
        _OUTAGES.objects(connection, PastOutage, **values),
    )
