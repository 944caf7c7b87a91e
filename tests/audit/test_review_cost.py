"""The work that Postgres does for a review and for a node's history, counted in rows."""

import json
from datetime import timedelta

from faultledger.audit import explain
from faultledger.audit.evidence import node_evidence
from faultledger.audit.review import review
from faultledger.store.connection.database import connect
from tests.audit.test_review import START, fault, imported, job, node
from tests.audit.test_stopped_jobs import end, says

__all__ = ["imported"]


def flapping(days):
    """Twice a day the node stops two jobs that share it. One has hung, and is requeued."""
    history = [node("flaps", 8), node("steady", 8)]
    for at in range(0, 24 * days, 12):
        first, second = f"first-{at}", f"second-{at}"
        history += [
            job(at, first, "flaps", "steady", attempt=0),
            job(at, second, "flaps"),
            *fault(at + 2, at + 4, "flaps"),
        ]
        history += [
            says(at + 2, first, "progress", recovery=1, stalled_for=60),
            end(at + 3, first),
            end(at + 3, second),
        ]
        history += [job(at + 5, first, "flaps", attempt=1), end(at + 6, first)]
    return history


def rows_in(plan):
    own = sum(count for name, count in plan.items() if name == "Actual Rows" or name.startswith("Rows Removed"))
    return max(own, 1) * plan["Actual Loops"] + sum(map(rows_in, plan.get("Plans", ())))


def rows_handled(cluster, read):
    plans = []
    with connect(cluster.service.database_url) as connection:
        connection.execute("ANALYZE; LOAD 'auto_explain'")
        settings = {"analyze": "on", "timing": "off", "nested_statements": "on", "format": "json", "level": "notice"}
        for name, value in {**settings, "min_duration": 0}.items():
            connection.execute(f"SET auto_explain.log_{name} = {value}")
        connection.add_notice_handler(lambda notice: plans.append(notice.message_primary.partition("plan:")[2]))
        read(connection, cluster.name)
    return sum(rows_in(json.loads(plan)["Plan"]) for plan in plans)


def test_four_times_the_outages_of_one_node_cost_about_four_times_as_much(imported):
    short, long = (imported(f"flapping-{days}", flapping(days)) for days in (65, 260))
    reads = {
        "review": lambda *where: review(*where, None, None, None, None),
        "evidence": lambda *where: node_evidence(*where, "flaps", None, list),
        "timeline": lambda *where: explain.explain_node(*where, "flaps", None, START + timedelta(40), 20),
    }
    for name, read in reads.items():
        assert 0 < rows_handled(long, read) < 4.5 * rows_handled(short, read), name
    whole = long.get("/review")
    assert (whole["outages"], whole["interruptions"], whole["queued_gpu_hours"]) == (520, 1040, 520 * 8 * 2)

    assert len(long.get("/nodes/flaps/evidence")["faults"]) == 520
    listed = [line.split()[0] for line in long.run("job", "list", "--node", "FLAPS").stdout.splitlines()[1:]]
    assert listed == [f"{name}-{at}" for at in range(0, 24 * 260, 12) for name in ("first", "second")]
