"""What a period's review is made of: `ledger.losses`, `audit.returns`, and some counts."""

from datetime import datetime
from typing import Literal, NamedTuple

from sqlalchemy import Boolean, Float, Integer, bindparam, cast, column, func, literal, select, table, true
from sqlalchemy.dialects.postgresql import array

from faultledger.store.admin.clusters import UnknownCluster
from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Expression, Query, seconds
from faultledger.store.history.events import namings
from faultledger.store.history.review_types import NamedNode, Returns
from faultledger_migrations.current.tables import Time, decisions, events, faults, outages, stops


class Loss(NamedTuple):
    since: datetime
    until: datetime
    gpus: float
    gpu_hours: float
    kind: Literal["out", "stopped", "hung", "queued", "unsaved", "failed"]
    planned: bool
    cause: str
    node: str | None
    job: str | None
    owner: str | None
    account: str | None
    assumed: bool
    outage_seq: int | None
    counted_at: datetime | None  # None for one that counts as it passes
    job_position: int | None
    stop: int | None  # tells the job's stops apart
    stop_planned: bool | None
    stop_cause: str | None  # on a node that is out, `cause` and `node` are the outage's
    stop_node: str | None


class Observed(NamedTuple):
    since: datetime
    until: datetime


class Counts(NamedTuple):
    faults: int
    nodes_with_faults: int
    outages: int
    node_days_out: float
    peak_nodes_out: int
    interruptions: int
    shadow_decisions: int


_SINCE, _UNTIL = cast(bindparam("since"), Time), cast(bindparam("until"), Time)

_clusters = table("clusters", *map(column, ("cluster", "observed_from", "observed_until")), schema="audit")
_OBSERVED = Query(select(*_clusters.c["observed_from", "observed_until"]).where(_clusters.c.cluster == CLUSTER))


def observed(connection: Connection, cluster: str) -> Observed:
    if row := _OBSERVED.run(connection, cluster=cluster).fetchone():
        return Observed(*row)
    raise UnknownCluster(cluster)


_USUAL_GPUS = Query(select(func.ledger.usual_gpus(CLUSTER, _UNTIL)))


def usual_gpus(connection: Connection, cluster: str, until: datetime) -> int:
    return int(_USUAL_GPUS.value(connection, cluster=cluster, until=until))


_lost = func.ledger.losses(
    CLUSTER, _SINCE, _UNTIL, cast(bindparam("is_last"), Boolean), cast(bindparam("gpus"), Integer)
).table_valued(*Loss._fields)
_LOSSES = Query(select(_lost), binary=True)


def losses(
    connection: Connection, cluster: str, since: datetime, until: datetime, is_last: bool, gpus_per_node: int
) -> list[Loss]:
    rows = _LOSSES.run(connection, cluster=cluster, since=since, until=until, is_last=is_last, gpus=gpus_per_node)
    return list(map(Loss._make, rows.fetchall()))


def _in_period(time: Expression) -> Expression:
    """The last moment that a cluster has observed belongs to the period that ends there, or it would be in none."""
    return (time >= _SINCE) & ((time < _UNTIL) | ((time == _UNTIL) & bindparam("is_last")))


def _peak_nodes_out() -> Expression:
    """Those that were out at the start add one before all others."""
    edge = (
        func.unnest(
            array([outages.c.started_seq, outages.c.ended_seq]),
            array([outages.c.started_at, outages.c.ended_at]),
            array([1, -1]),
        )
        .table_valued("seq", "at", "change")
        .render_derived("edge")
    )
    running = (
        select(edge.c.at, func.sum(edge.c.change).over(order_by=edge.c.seq).label("nodes"))
        .join_from(outages, edge, true())
        .where(outages.c.cluster == CLUSTER, edge.c.seq.is_not(None))
        .subquery("running")
    )
    at_start = select(func.count()).where(
        outages.c.cluster == CLUSTER,
        outages.c.started_at < _SINCE,
        func.coalesce(outages.c.ended_at, literal("infinity")) > _SINCE,
    )
    within = select(func.max(running.c.nodes)).where(_in_period(running.c.at))
    return func.greatest(at_start.scalar_subquery(), within.scalar_subquery())


def _counts_query() -> Query:
    opened = select(func.count(), func.count(faults.c.node_key.distinct())).where(
        faults.c.cluster == CLUSTER, _in_period(faults.c.opened_at)
    )
    time_out = seconds(func.least(outages.c.ended_at, _UNTIL) - func.greatest(outages.c.started_at, _SINCE))
    out = select(
        func.count().filter(_in_period(outages.c.started_at)),
        func.coalesce(func.sum(func.greatest(time_out, 0)), 0) / 86400.0,
    ).where(outages.c.cluster == CLUSTER)
    stopped = select(func.count()).where(stops.c.cluster == CLUSTER, ~stops.c.planned, _in_period(stops.c.at))
    in_shadow = select(func.count()).where(
        decisions.c.cluster == CLUSTER, decisions.c.shadow, _in_period(decisions.c.at)
    )
    return Query(
        select(
            opened.subquery(),  # each is one row
            out.subquery(),
            _peak_nodes_out(),
            stopped.scalar_subquery(),
            in_shadow.scalar_subquery(),
        ),
        prepare=False,
    )


_COUNTS = _counts_query()


def counts(connection: Connection, cluster: str, since: datetime, until: datetime, is_last: bool) -> Counts:
    [row] = _COUNTS.run(connection, cluster=cluster, since=since, until=until, is_last=is_last)
    return Counts(*row)


_NAMED = namings(_in_period(events.c.at))


def named(connection: Connection, cluster: str, since: datetime, until: datetime, is_last: bool) -> list[NamedNode]:
    return _NAMED.objects(connection, NamedNode, cluster=cluster, since=since, until=until, is_last=is_last)


def _returns_query() -> Query:
    names = "cluster", "returned_at", "time_to_return", "no_person", "repaired"
    view = table("returns", *map(column, names), schema="audit")
    length, no_person = seconds(view.c.time_to_return), func.count().filter(view.c.no_person)
    return Query(
        select(
            func.count().label("count"),
            no_person.label("no_person"),
            func.count().filter(view.c.no_person, view.c.repaired).label("repaired"),
            func.avg(cast(cast(view.c.no_person, Integer), Float)).label("no_person_share"),
            func.avg(length).label("mean_seconds"),
            func.percentile_cont(0.5).within_group(length).label("median_seconds"),
            func.percentile_disc(0.9).within_group(length).label("p90_seconds"),
        ).where(view.c.cluster == CLUSTER, _in_period(view.c.returned_at)),
        prepare=False,
    )


_RETURNS = _returns_query()


def returns(connection: Connection, cluster: str, since: datetime, until: datetime, is_last: bool) -> Returns:
    [found] = _RETURNS.objects(connection, Returns, cluster=cluster, since=since, until=until, is_last=is_last)
    return found
