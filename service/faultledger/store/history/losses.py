"""What a period's review is made of: `audit.losses_between`, `audit.returns`, and some counts."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Float, Integer, bindparam, cast, column, func, literal, select, table, true
from sqlalchemy.dialects.postgresql import array

from faultledger.store.admin.clusters import UnknownCluster
from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Expression, Query, seconds
from faultledger.store.history.events import namings
from faultledger.store.history.review_types import NamedNode, Returns
from faultledger_migrations.current.tables import Time, decisions, events, faults, outages


class Loss(NamedTuple):
    since: datetime
    until: datetime
    gpus: float
    gpu_hours: float
    node_out: bool
    planned: bool
    cause: str
    node: str | None
    job: str | None
    owner: str | None
    assumed: bool
    outage_seq: int | None
    recovery_seq: int | None


class Blame(NamedTuple):
    """What stopped a job."""

    cause: str | None
    node: str | None


class Observed(NamedTuple):
    since: datetime
    until: datetime
    usual_gpus: int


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
_OBSERVED = Query(
    select(_clusters.c.observed_from, _clusters.c.observed_until, func.ledger.usual_gpus(_clusters.c.cluster)).where(
        _clusters.c.cluster == CLUSTER
    )
)


def observed(connection: Connection, cluster: str) -> Observed:
    if row := _OBSERVED.run(connection, cluster=cluster).fetchone():
        return Observed(*row)
    raise UnknownCluster(cluster)


_LOSSES = Query(
    select(
        func.audit.losses_between(CLUSTER, _SINCE, _UNTIL, cast(bindparam("gpus"), Integer)).table_valued(*Loss._fields)
    )
)


def losses(connection: Connection, cluster: str, since: datetime, until: datetime, gpus_per_node: int) -> list[Loss]:
    return _LOSSES.objects(connection, Loss, cluster=cluster, since=since, until=until, gpus=gpus_per_node)


_interruptions = table(
    "interruptions",
    *map(column, ("cluster", "seq", "opened_at", "ended_at", "planned", "cause", "node")),
    schema="ledger",
)
_BLAMES = Query(
    select(*_interruptions.c["seq", "cause", "node"]).where(
        _interruptions.c.cluster == CLUSTER,
        ~_interruptions.c.planned,
        _interruptions.c.opened_at <= _UNTIL,
        func.coalesce(_interruptions.c.ended_at, _SINCE) >= _SINCE,
    ),
    prepare=False,
)


def blames(connection: Connection, cluster: str, since: datetime, until: datetime) -> dict[int, Blame]:
    """Of the unplanned interruptions that reach into the period, by `recovery_seq`."""
    rows = _BLAMES.run(connection, cluster=cluster, since=since, until=until)
    return {seq: Blame(cause, node) for seq, cause, node in rows}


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
    stopped = select(func.count()).where(
        _interruptions.c.cluster == CLUSTER, ~_interruptions.c.planned, _in_period(_interruptions.c.opened_at)
    )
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
