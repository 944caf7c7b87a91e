"""What a longer history costs. Sending millions of reports would take too long, so SQL copies one storm's rows."""

from collections.abc import Mapping

from benchmarks import service
from benchmarks.figures import Figure, Plan, expect, ratio
from benchmarks.fleet import MOST_GROWTH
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


def _cluster_with_history(stack: Stack, nodes: int, storms: int) -> Cluster:
    cluster = service.new_cluster(stack)
    service.run_storms(stack, {cluster: service.storm_on(nodes)})
    stack.workers[0].stop()
    [head] = cluster.sql(
        "SELECT cluster, position AS entries, decided AS decisions, at FROM ledger.folds WHERE cluster = %(cluster)s"
    )
    values = {**head, "copies": storms - 1, "end": head["entries"] * storms, "seq": head["decisions"] * storms}
    with stack.connect() as connection:
        connection.execute("SET work_mem = '1GB'")
        for table, changed in _COPIES.items():
            columns = [each.name for each in connection.execute(f"TABLE ledger.{table} LIMIT 0").description or ()]
            rows = f"ledger.{table}" + (" WHERE cluster = %(cluster)s" if "cluster" in columns else "")
            # Random keys go into their index far sooner when sorted.
            connection.execute(
                f"""WITH original AS MATERIALIZED (SELECT * FROM {rows})
                    INSERT INTO ledger.{table} SELECT {", ".join(changed.get(name, name) for name in columns)}
                    FROM generate_series(1, %(copies)s) n, LATERAL (SELECT *, n AS copy FROM original OFFSET 0) copied
                    {"ORDER BY 1" if table == "entry_keys" else ""}""",
                values,
            )
        for statement in _MOVE_CHECKPOINT:
            connection.execute(statement, values)
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")
    with stack.redis_client() as client:
        client.flushdb()
    stack.workers[0].start()
    expect("decisions in the history", service.last_seq(cluster), values["seq"])
    return cluster


def history_size(plan: Plan) -> list[Figure]:
    """Storms of 50,000 reports on top of 1 and of 10 million entries"""
    sizes = (plan.size(1_000_000), plan.size(10_000_000))
    nodes, copied = plan.size(5_000), plan.size(100_000)
    outcomes: dict[int, list[service.Outcome]] = {size: [] for size in sizes}
    with Stack(plan.new_folder()) as short, Stack(plan.new_folder()) as long:
        clusters = {
            size: _cluster_with_history(stack, copied // 10, size // copied)
            for size, stack in zip(sizes, (short, long), strict=True)
        }
        for run in range(plan.runs):
            for size, cluster in clusters.items():
                outcomes[size].append(
                    service.run_storms(cluster.service, {cluster: service.storm_on(nodes, f"r{run}")})
                )
    costs = [
        Figure(f"CPU time per report, {size:,} entries", "µs", [each.micros_per_report() for each in runs])
        for size, runs in outcomes.items()
    ]
    rates = [
        Figure(
            f"Until the last decision, {size:,} entries", "reports/s", [each.reports / each.decided for each in runs]
        )
        for size, runs in outcomes.items()
    ]
    return [*rates, *costs, ratio("Ten times the history", costs[1], costs[0], at_most=MOST_GROWTH)]
