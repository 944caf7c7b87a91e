"""The figures of `faultledger report`."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct
from psycopg.rows import class_row

from faultledger.store.clusters import UnknownCluster
from faultledger.store.database import Connection

TableName = Literal["nodes", "codes", "outages"]


def _hours(interval: str) -> str:
    return f"round(extract(epoch FROM {interval}) / 3600, 4)::float"


_RELIABILITY = f"""{_hours("time_out")} AS hours_out, round(availability::numeric, 6)::float AS availability,
                   {_hours("mtbf")} AS mtbf_hours, {_hours("mttr")} AS mttr_hours"""
_TABLES = {
    "nodes": f"""SELECT node, faults, hardware_faults, outages, {_RELIABILITY} FROM audit.node_reliability
                 WHERE cluster = %s ORDER BY hardware_faults DESC, time_out DESC, node_key""",
    "codes": f"""SELECT code, faults, nodes, hidden, outages, {_RELIABILITY} FROM audit.code_reliability
                 WHERE cluster = %s ORDER BY faults DESC, code""",
    "outages": f"""SELECT node, started_at, ended_at, {_hours("duration")} AS hours, reason, ended_by, started_seq,
                   ended_seq FROM audit.outages WHERE cluster = %s ORDER BY started_seq""",
}
_SUMMARY = f"""
    SELECT cluster, observed_from, observed_until, position AS entries, f.*, o.*, r.*,
        (SELECT coalesce(json_object_agg(action, count ORDER BY count DESC, action), '{{}}') FROM (
            SELECT action, count(*) FROM ledger.decisions WHERE cluster = c.cluster AND NOT shadow GROUP BY action) a
        ) AS decisions,
        (SELECT count(*) FROM ledger.decisions WHERE cluster = c.cluster AND shadow) AS shadow_decisions,
        (SELECT coalesce(max(nodes), 0)::int FROM (
            SELECT sum(change) OVER (ORDER BY seq) AS nodes
            FROM audit.outages, LATERAL (VALUES (started_seq, 1), (ended_seq, -1)) AS edge (seq, change)
            WHERE cluster = c.cluster AND seq IS NOT NULL) running) AS peak_nodes_out
    FROM audit.clusters c,
    LATERAL (SELECT count(*) AS faults, count(DISTINCT node_key) AS nodes_with_faults
             FROM audit.faults WHERE cluster = c.cluster) f,
    LATERAL (SELECT count(*) AS outages, count(*) FILTER (WHERE ended_at IS NULL) AS nodes_out_now,
                    {_hours("coalesce(sum(duration), '0')")} / 24 AS node_days_out,
                    {_hours("avg(ended_at - started_at)")} AS mttr_hours
             FROM audit.outages WHERE cluster = c.cluster) o,
    LATERAL (SELECT count(*) AS recoveries, extract(epoch FROM avg(time_to_recover))::float AS mean_seconds_to_recover
             FROM audit.recoveries WHERE cluster = c.cluster AND NOT shadow) r
    WHERE cluster = %s
"""


class Summary(Struct, kw_only=True):
    cluster: str
    observed_from: datetime
    observed_until: datetime
    entries: int
    faults: int
    nodes_with_faults: int
    decisions: dict[str, int]  # live ones, by action
    shadow_decisions: int
    outages: int
    node_days_out: float
    peak_nodes_out: int
    nodes_out_now: int
    mttr_hours: float | None
    recoveries: int
    mean_seconds_to_recover: float | None


class Rows(Struct):
    columns: list[str]
    rows: list[list[Any]]


def summary(connection: Connection, cluster: str) -> Summary:
    found = connection.cursor(row_factory=class_row(Summary)).execute(_SUMMARY, [cluster]).fetchone()
    if found is None:
        raise UnknownCluster(cluster)
    return found


def table(connection: Connection, cluster: str, name: TableName, limit: int | None = None) -> Rows:
    cursor = connection.execute(f"{_TABLES[name]} LIMIT %s", [cluster, limit])
    return Rows([column.name for column in cursor.description or ()], list(map(list, cursor)))
