"""The figures of `faultledger report`, from the views in the schema `audit`, which docs/sql.md describes."""

from sqlalchemy import (
    Float,
    Integer,
    Numeric,
    TableClause,
    bindparam,
    cast,
    column,
    extract,
    func,
    literal,
    select,
    true,
)
from sqlalchemy import table as lightweight_table
from sqlalchemy.dialects.postgresql import aggregate_order_by, array

from faultledger.store.admin.clusters import UnknownCluster
from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Expression, Query, interval, seconds
from faultledger.store.history.events import require_whole_history
from faultledger.store.history.results import Rows, Summary, TableName
from faultledger_migrations.current.tables import decisions


def _view(name: str, columns: str) -> TableClause:
    return lightweight_table(name, column("cluster"), *map(column, columns.split()), schema="audit")


_clusters = _view("clusters", "observed_from observed_until position")
_faults = _view("faults", "node_key")
_outages = _view("outages", "node started_at ended_at duration reason ended_by started_seq ended_seq cause routine")
_recoveries = _view("recoveries", "shadow time_to_recover")
_nodes = _view("node_reliability", "node node_key faults hardware_faults outages time_out availability mtbf mttr")
_codes = _view("code_reliability", "code faults nodes hidden outages time_out availability mtbf mttr")


def _hours(span: Expression) -> Expression:
    return cast(func.round(extract("epoch", span) / 3600, 4), Float)


def _reliability(view: TableClause) -> list[Expression]:
    return [
        _hours(view.c.time_out).label("hours_out"),
        cast(func.round(cast(view.c.availability, Numeric), 6), Float).label("availability"),
        _hours(view.c.mtbf).label("mtbf_hours"),
        _hours(view.c.mttr).label("mttr_hours"),
    ]


_tables = {
    "nodes": select(*_nodes.c["node", "faults", "hardware_faults", "outages"], *_reliability(_nodes))
    .where(_nodes.c.cluster == CLUSTER)
    .order_by(_nodes.c.hardware_faults.desc(), _nodes.c.time_out.desc(), _nodes.c.node_key),
    "codes": select(*_codes.c["code", "faults", "nodes", "hidden", "outages"], *_reliability(_codes))
    .where(_codes.c.cluster == CLUSTER)
    .order_by(_codes.c.faults.desc(), _codes.c.code),
    "outages": select(
        *_outages.c["node", "started_at", "ended_at"],
        _hours(_outages.c.duration).label("hours"),
        *_outages.c["reason", "ended_by", "started_seq", "ended_seq", "cause"],
    )
    .where(_outages.c.cluster == CLUSTER)
    .order_by(_outages.c.started_seq),
}
_TABLES = {name: Query(rows.limit(bindparam("limit"))) for name, rows in _tables.items()}


def table(connection: Connection, cluster: str, name: TableName, limit: int | None = None) -> Rows:
    require_whole_history(connection, cluster)
    cursor = _TABLES[name].run(connection, cluster=cluster, limit=limit)
    return Rows([column.name for column in cursor.description or ()], list(map(list, cursor)))


def _live_decisions_by_action() -> Expression:
    counts = (
        select(decisions.c.action, func.count().label("total"))
        .where(decisions.c.cluster == CLUSTER, ~decisions.c.shadow)
        .group_by(decisions.c.action)
        .subquery("counts")
    )
    commonest_first = aggregate_order_by(counts.c.total, counts.c.total.desc(), counts.c.action)
    return select(
        func.coalesce(func.json_object_agg(counts.c.action, commonest_first), literal("{}"))
    ).scalar_subquery()


def _peak_nodes_out() -> Expression:
    """The highest running sum, where each outage adds one as it starts and takes one away as it ends."""
    edge = (
        func.unnest(array([_outages.c.started_seq, _outages.c.ended_seq]), array([1, -1]))
        .table_valued("seq", "change")
        .render_derived("edge")
    )
    running = (
        select(func.sum(edge.c.change).over(order_by=edge.c.seq).label("nodes"))
        .join_from(_outages, edge, true())
        .where(_outages.c.cluster == CLUSTER, edge.c.seq.is_not(None))
        .subquery("running")
    )
    return select(cast(func.coalesce(func.max(running.c.nodes), 0), Integer)).scalar_subquery()


def _summary_query() -> Query:
    faults = select(
        func.count().label("faults"), func.count(_faults.c.node_key.distinct()).label("nodes_with_faults")
    ).where(_faults.c.cluster == CLUSTER)
    outages = select(
        func.count().label("outages"),
        func.count().filter(_outages.c.ended_at.is_(None)).label("nodes_out_now"),
        (_hours(func.coalesce(func.sum(_outages.c.duration), interval("0"))) / 24).label("node_days_out"),
        _hours(func.avg(_outages.c.ended_at - _outages.c.started_at).filter(~_outages.c.routine)).label("mttr_hours"),
    ).where(_outages.c.cluster == CLUSTER)
    recoveries = select(
        func.count().label("recoveries"),
        seconds(func.avg(_recoveries.c.time_to_recover)).label("mean_seconds_to_recover"),
    ).where(_recoveries.c.cluster == CLUSTER, ~_recoveries.c.shadow)
    in_shadow = select(func.count()).where(decisions.c.cluster == CLUSTER, decisions.c.shadow)
    return Query(
        select(
            *_clusters.c["cluster", "observed_from", "observed_until"],
            _clusters.c.position.label("entries"),
            *(totals.subquery() for totals in (faults, outages, recoveries)),  # each is one row
            _live_decisions_by_action().label("decisions"),
            in_shadow.label("shadow_decisions"),
            _peak_nodes_out().label("peak_nodes_out"),
        ).where(_clusters.c.cluster == CLUSTER)
    )


_SUMMARY = _summary_query()


def summary(connection: Connection, cluster: str) -> Summary:
    if found := _SUMMARY.objects(connection, Summary, cluster=cluster):
        return found[0]
    raise UnknownCluster(cluster)
