"""The audit records, such as `ledger.faults`, `outages` and `recoveries`. A fold's commit writes them.

Each look-up goes by a node's index or by position, so none grows with the log. Those by node are never prepared: a
prepared plan knows no node, and might walk the primary key in search of one.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec
from sqlalchemy import (
    BigInteger,
    Select,
    Table,
    bindparam,
    cast,
    column,
    delete,
    func,
    literal,
    or_,
    select,
    table,
)
from sqlalchemy.dialects.postgresql import ARRAY

from faultledger.model.output import Ending
from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Expression, Query, among, json_field, seconds
from faultledger.store.history.results import ExplainedFault, PastRecovery
from faultledger.store.ledger.timeline import UNTIL, AsOf, Timeline
from faultledger_migrations.current.tables import (
    Time,
    campaigns,
    decisions,
    events,
    faults,
    gpu_counts,
    incidents,
    jobs,
    log,
    outages,
    placements,
    recoveries,
    repairs,
    stops,
)

_BEGAN = (
    faults.c.opened_at,
    outages.c.started_at,
    repairs.c.ordered_at,
    incidents.c.opened_at,
    campaigns.c.started_at,
    jobs.c.started_at,
    placements.c.at,
    recoveries.c.opened_at,
    stops.c.at,
    gpu_counts.c.at,
)
RECORD_TABLES = (*(began.table.name for began in _BEGAN), events.name)
_after = func.coalesce(cast(bindparam("after"), Time), literal("-infinity"))
_CLEAR = [Query(delete(began.table).where(began.table.c.cluster == CLUSTER, began > _after)) for began in _BEGAN]


def clear_records(connection: Connection, cluster: str, after: datetime | None) -> None:
    """Keeps those that began up to `after`, whose entries are archived or sealed."""
    for query in _CLEAR:
        query.run(connection, cluster=cluster, after=after)


_positions = cast(bindparam("positions"), ARRAY(BigInteger))


def _of_node(records: Table) -> Expression:
    return (records.c.cluster == CLUSTER) & (records.c.node_key == bindparam("key"))


def _faults_at(positions: Select[Any]) -> Query:
    """`positions` picks the rows, so that a message is looked up only for those."""
    # The view, since it has an open fault's current count of repeats.
    names = [name for name in ExplainedFault.__struct_fields__ if name not in ("message", "exact")]
    view = table("faults", column("cluster"), *map(column, names), schema="audit").alias("fault")
    message = select(json_field(log.c.entry, "message")).where(
        log.c.cluster == view.c.cluster, log.c.position == view.c.position
    )
    return Query(
        select(*(view.c[name] for name in names), message.label("message"))
        .where(view.c.cluster == CLUSTER, among(view.c.position, positions))
        .order_by(view.c.position),
        prepare=False,
    )


_FAULT_TIMELINE = Timeline(faults, "position", "opened_at")
_newest = (
    select(faults.c.position)
    .where(_of_node(faults), faults.c.position <= bindparam("last"))
    .order_by(faults.c.position.desc())
)
_picked = {
    "open": _newest.where(or_(faults.c.closed_at.is_(None), faults.c.closed_at > bindparam("at"))),
    "opening": _newest,
    "closing": _newest.where(faults.c.closed_at <= UNTIL)
    .order_by(None)
    .order_by(faults.c.closed_at.desc(), faults.c.position.desc()),
}
_FAULTS_OF = {by: _faults_at(positions.limit(bindparam("limit"))) for by, positions in _picked.items()}
_FAULTS_OPENED_BY = _faults_at(select(func.unnest(_positions)))


def faults_of(
    as_of: AsOf, node_key: str, by: Literal["open", "opening", "closing"], limit: int | None
) -> list[ExplainedFault]:
    """Those that were open at the moment, or the last to open or to close before it."""
    connection, cluster, at = as_of
    last = _FAULT_TIMELINE.last_key(as_of)
    return _FAULTS_OF[by].objects(
        connection, ExplainedFault, cluster=cluster, key=node_key, last=last, at=at, limit=limit
    )


def faults_opened_by(connection: Connection, cluster: str, positions: Sequence[int]) -> list[ExplainedFault]:
    return _FAULTS_OPENED_BY.objects(connection, ExplainedFault, cluster=cluster, positions=positions)


class OutageSpan(NamedTuple):
    started_seq: int
    started_at: datetime
    ended_seq: int | None
    ended_at: datetime | None
    ending: Ending | None


_OUTAGES = Query(
    select(*outages.c[OutageSpan._fields])
    .where(_of_node(outages), outages.c.started_seq <= bindparam("last"))
    .order_by(outages.c.started_seq.desc())
    .limit(bindparam("limit")),
    prepare=False,
)


def outages_of(as_of: AsOf, node_key: str, last_seq: int, limit: int) -> list[OutageSpan]:
    """Newest first."""
    connection, cluster, _ = as_of
    return _OUTAGES.objects(connection, OutageSpan, cluster=cluster, key=node_key, last=last_seq, limit=limit)


def _last(value: Expression, records: Table, order: str) -> Expression:
    return select(value).where(_of_node(records)).order_by(records.c[order].desc()).limit(1).scalar_subquery()


_LAST_SPELLING = Query(
    select(
        func.coalesce(
            _last(json_field(decisions.c.decision, "node"), decisions, "seq"),
            _last(faults.c.node, faults, "position"),
            select(events.c.node_key).where(_of_node(events)).limit(1).scalar_subquery(),
        )
    ),
    prepare=False,
)


def last_spelling(connection: Connection, cluster: str, node_key: str) -> str | None:
    """Of a node that the state has forgotten; None if it never had a fault, a decision or an event."""
    name: str | None = _LAST_SPELLING.value(connection, cluster=cluster, key=node_key)
    return name


_RECOVERIES = Query(
    select(
        *(recoveries.c[name] for name in PastRecovery.__struct_fields__ if name not in ("seconds", "reasons")),
        seconds(recoveries.c.ended_at - recoveries.c.opened_at).label("seconds"),
    )
    .where(recoveries.c.cluster == CLUSTER, recoveries.c.job_position == bindparam("job"))
    .order_by(recoveries.c.recovery.desc())
    .limit(bindparam("limit"))
)


def recoveries_of(connection: Connection, cluster: str, job_position: int, limit: int) -> list[PastRecovery]:
    """Newest first."""
    rows = _RECOVERIES.objects(connection, dict, cluster=cluster, job=job_position, limit=limit)
    return msgspec.convert(rows, list[PastRecovery])
