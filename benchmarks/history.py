"""What a longer history costs. Sending millions of reports would take too long, so SQL copies one storm's rows."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from benchmarks import service
from benchmarks.figures import Figure, Plan, expect, ratio
from benchmarks.fleet import MOST_GROWTH
from benchmarks.reports import REPORTS_PER_FAULT
from tests.support import Cluster, Stack

# What differs from the original in copy number `n`. Keys are random, as those of random ids are.
_POSITION = "position + n * %(entries)s"
_COPIES: Mapping[str, Mapping[str, str]] = {
    "log": {"position": _POSITION, "at": "%(at)s", "checksum": f"ledger.checksum({_POSITION}, %(at)s, entry)"},
    "entry_keys": {"key": "md5(key::text || n)::uuid"},
    "decisions": {"seq": "seq + n * %(decisions)s", "position": _POSITION, "at": "%(at)s"},
    "faults": {"position": _POSITION, "opened_at": "%(at)s", "closed_at": "%(at)s"},
    "outages": {"started_seq": "started_seq + n * %(decisions)s", "started_at": "%(at)s", "ended_at": "%(at)s"},
}
_MOVE_CHECKPOINT = (
    "UPDATE ledger.clusters SET position = %(end)s WHERE name = %(cluster)s",
    """UPDATE ledger.folds SET position = %(end)s, decided = %(seq)s, last_live = %(seq)s, pruned = %(end)s
       WHERE cluster = %(cluster)s""",
    """UPDATE ledger.state SET value = value::jsonb || jsonb_build_object('position', %(end)s, 'seq', %(seq)s)
       WHERE cluster = %(cluster)s AND kind = 'meta'""",
)


def _copy_rows(stack: Stack, table: str, values: Mapping[str, object]) -> None:
    with stack.connect() as connection:
        columns = [each.name for each in connection.execute(f"TABLE ledger.{table} LIMIT 0").description or ()]
        own = "WHERE cluster = %(cluster)s" if "cluster" in columns else ""
        order = "ORDER BY 1" if table == "entry_keys" else ""  # random keys go into their index far sooner so
        connection.execute("SET work_mem = '1GB'")
        connection.execute(
            f"""WITH original AS MATERIALIZED (SELECT * FROM ledger.{table} {own})
                INSERT INTO ledger.{table} SELECT {", ".join(_COPIES[table].get(name, name) for name in columns)}
                FROM generate_series(1, %(copies)s) n, LATERAL (SELECT *, n AS copy FROM original OFFSET 0) copied
                {order}""",
            values,
        )
        connection.execute(f"VACUUM ANALYZE ledger.{table}")


def _cluster_with_history(stack: Stack, nodes: int, storms: int) -> Cluster:
    cluster = service.new_cluster(stack)
    service.run_storms(stack, {cluster: service.storm_on(nodes)})
    stack.workers[0].stop()
    [head] = cluster.sql(
        "SELECT cluster, position AS entries, decided AS decisions, at FROM ledger.folds WHERE cluster = %(cluster)s"
    )
    values = {**head, "copies": storms - 1, "end": head["entries"] * storms, "seq": head["decisions"] * storms}
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda table: _copy_rows(stack, table, values), _COPIES))
    for statement in _MOVE_CHECKPOINT:
        stack.sql(statement, values)
    with stack.redis_client() as client:
        client.flushdb()
    stack.workers[0].start()
    expect("decisions in the history", service.last_seq(cluster), values["seq"])
    return cluster


def _cost_of_storm(cluster: Cluster, nodes: int, name: str, ids: str) -> float:
    reports = service.storm_on(nodes, name)
    if ids == "counted":
        reports = [{**report, "id": f"{name}-{number}"} for number, report in enumerate(reports)]
    # A storm meets a quiet database, which writes each page whole to its WAL at the first change.
    cluster.sql("CHECKPOINT")
    return service.run_storms(cluster.service, {cluster: reports}).micros_per_report()


def history_size(plan: Plan) -> list[Figure]:
    """Storms of 50,000 reports on top of 1 and of 10 million entries"""
    sizes, copied = (plan.size(1_000_000), plan.size(10_000_000)), plan.size(100_000)
    costs = {
        ids: [Figure(f"CPU time per report, {ids} ids, {size:,} entries", "µs") for size in sizes]
        for ids in ("random", "counted")
    }
    with Stack(plan.new_folder()) as short, Stack(plan.new_folder()) as long:
        clusters = [
            _cluster_with_history(stack, copied // REPORTS_PER_FAULT, size // copied)
            for size, stack in zip(sizes, (short, long), strict=True)
        ]
        for run, ids in product(range(plan.runs), costs):
            for cluster, cost in zip(clusters, costs[ids], strict=True):
                cost.values.append(_cost_of_storm(cluster, plan.size(5_000), f"{ids}-{run}", ids))
    return [
        figure
        for ids, (before, after) in costs.items()
        for figure in (before, after, ratio(f"Ten times the history, {ids} ids", after, before, at_most=MOST_GROWTH))
    ]
