"""`archive --drop-records`."""

from datetime import UTC, datetime

import psycopg
import pytest

from faultledger.audit.archive import archive, drop_records
from faultledger.audit.rebuild import rebuild
from faultledger.audit.verify import verify
from faultledger.cli.audit.database_source import Database
from faultledger.errors import UserError
from faultledger.store.connection.database import connect
from faultledger.store.fold.decisions import first_gap_in_decisions
from faultledger.store.history.records import RECORD_TABLES
from tests.audit.histories import report, write_lines
from tests.support import Cluster

BEGAN = {
    **dict.fromkeys(("log", "decisions", "events", "placements", "stops", "gpu_counts"), "at"),
    **dict.fromkeys(("faults", "incidents", "recoveries"), "opened_at"),
    **dict.fromkeys(("outages", "campaigns", "jobs"), "started_at"),
    "repairs": "ordered_at",
}
RACK = [f"r{number}" for number in range(8)]


def day(number):
    return datetime(2024, 5, number, tzinfo=UTC)


def a_day(number):
    """Something for each table, all of which ends within the day."""
    job = f"job{number}"
    entries = [
        {"type": "node", "node": "a", "devices": ["0", "1"], "driver": f"5{number:02}"},
        {"type": "job", "job": job, "nodes": ["a", "b"], "attempt": 0},
        report("a", "xid-79"),
        {"type": "job_end", "job": job, "attempt": 0},
        {"type": "release", "node": "a", "force": True},
        {"type": "test", "name": "t", "task": "burn-in", "nodes": ["b"]},
        {"type": "result", "node": "b", "ok": True},
        *(report(node, "link", level="PreSeparateNPU") for node in RACK),
        *(report(node, "link", "recover") for node in RACK),
    ]
    return [entry | {"at": day(number).timestamp() + 30 * place} for place, entry in enumerate(entries, 1)]


@pytest.fixture
def past(cluster, tmp_path):
    lasting = [
        *({"type": "node", "node": node, "rack": "r"} for node in RACK),
        {"type": "node", "node": "held", "devices": [{"id": "0", "serial": "S1"}], "aliases": ["held.example"]},
        {"type": "job", "job": "long", "nodes": ["c"]},
        report("held", "xid-54"),
        report("slow", "warm", level="SubHealthFault", ttl="300d"),
        report("stuck", "xid-79"),
        {"type": "repair", "node": "stuck", "ok": False},
        report("stuck", "xid-79", "recover"),
        {"type": "tick"},
    ]
    entries = [entry | {"at": "2024-05-01"} for entry in lasting] + [e for n in range(1, 10) for e in a_day(n)]
    (policy := tmp_path / "policy.yaml").write_text("guard: null\nfrequency: []\n")
    past = Cluster(cluster.service, f"{cluster.name}-past")
    file = write_lines(tmp_path / "h.jsonl", entries)
    cluster.run("import", file, "--cluster", past.name, "--policy", policy)
    return past


@pytest.fixture
def stored(past):
    with connect(past.service.database_url) as connection:
        yield Database(connection, past.name)


def rows_before(past, moment):
    counts = ", ".join(
        f"(SELECT count(*) FROM ledger.{table} WHERE cluster = %(cluster)s AND {began} < %(moment)s) AS {table}"
        for table, began in BEGAN.items()
    )
    return past.sql(f"SELECT {counts}", {"cluster": past.name, "moment": moment})[0]


def the_present(past, stored):
    why, escalated = (stored.explain_node(node, None, 1) for node in ("held.example", "stuck"))
    return {
        "standings": past.sql("SELECT * FROM audit.standings WHERE cluster = %(cluster)s ORDER BY seq"),
        "why": ([each.decision for each in why.standings], why.out_since, [each.code for each in why.faults]),
        "began with": escalated.began_with,
        "tried": escalated.tried,
        "then": [each.decision for each in stored.explain_node("slow", day(9), 1).standings],
        "review": stored.review(day(9), None, None, None),
        "parts": stored.evidence("held", None).parts,
        "jobs": past.get("/job-history", node="c"),
    }


def test_no_table_keeps_the_days_before_and_the_present_stays_whole(past, stored, tmp_path):
    assert set(RECORD_TABLES) < BEGAN.keys()
    before, left = the_present(past, stored), []
    assert all(before.values()) and before["review"].gpu_hours
    for number in (4, 8):
        whole = rows_before(past, day(number))
        said = past.run("archive", "--before", day(number).date(), "--to", tmp_path, "--drop-records").stdout
        assert f"that had ended by 2024-05-{number - 1:02}" in said
        assert the_present(past, stored) == before
        left.append(rows_before(past, day(number)))
        assert [table for table in BEGAN if left[-1][table] >= whole[table]] == []
    assert left[0] == left[1]  # seven days leave no more than three

    assert verify(stored).ok and first_gap_in_decisions(stored.connection, past.name) is None
    rebuild(stored)
    assert (rows_before(past, day(8)), the_present(past, stored)) == (left[1], before)
    assert all(0 <= row["availability"] <= 1 for row in past.sql(AVAILABILITY))


AVAILABILITY = """
    SELECT availability FROM audit.node_reliability WHERE cluster = %(cluster)s
    UNION ALL SELECT availability FROM audit.code_reliability WHERE cluster = %(cluster)s
"""


def test_what_was_dropped_is_not_taken_for_a_quiet_time(past, stored, tmp_path):
    assert drop_records(stored, day(5)) is None  # only what is archived can be dropped
    archive(stored, day(5), tmp_path)
    until = drop_records(stored, day(5))
    assert stored.review(None, None, None, None).since == stored.evidence("a", day(2)).since == until
    with pytest.raises(UserError, match="has no history in that period"):
        stored.review(day(1), day(3), None, None)
    with pytest.raises(UserError, match=r"the records up to 2024-05-04 .* were dropped"):
        stored.explain_node("a", day(3), 1)
    with pytest.raises(psycopg.Error, match="not archived"), stored.connection.transaction():
        stored.connection.execute("SET LOCAL faultledger.archiving = on")
        stored.connection.execute("DELETE FROM ledger.decisions WHERE cluster = %s", [past.name])


def test_a_live_cluster_loses_nothing_unpublished_and_goes_on_publishing(past, stored, tmp_path):
    decisions = past.decisions()
    archive(stored, day(20), tmp_path)
    with stored.connection.transaction():
        stored.connection.execute("UPDATE ledger.clusters SET imported = false WHERE name = %s", [past.name])
        drop_records(stored, day(20))
    past.settle()
    assert past.stream()[: len(decisions)] == decisions

    drop_records(stored, day(20))
    assert len(past.decisions()) < len(decisions) / 3
    made = past.post(report("z", "xid-54"))["decisions"]
    assert past.settle()["problem"] is None and past.stream()[-len(made) :] == made


def test_the_last_month_is_never_dropped(cluster, tmp_path):
    refused = cluster.run("archive", "--before", "29d", "--to", tmp_path, "--drop-records", check=False)
    assert refused.returncode == 1 and "at least 30 days ago" in refused.stderr
