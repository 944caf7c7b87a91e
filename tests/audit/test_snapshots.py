"""Snapshots of the state, and `verify --since`."""

import json
import time
from datetime import UTC, datetime
from functools import partial

import pytest

from faultledger.audit import import_history
from faultledger.audit.archive import archive
from faultledger.audit.rebuild import rebuild
from faultledger.audit.verify import verify
from faultledger.cli.audit.database_source import Database
from faultledger.cli.audit.sources import Remote, open_source
from faultledger.client import Client
from faultledger.offline.history_file import HistoryFile
from faultledger.runtime import fold
from faultledger.store.connection.database import connect
from faultledger.store.ledger import snapshots
from tests.audit.histories import DATABASE_ONLY, REST_ONLY, report, tamper, write_lines
from tests.support import Cluster, eventually

pytestmark = pytest.mark.slow


def day(number):
    return datetime(2024, 5, number, tzinfo=UTC)


def five_entries(number):
    at, job = f"2024-05-{number:02}T", f"job{number}"
    return [
        {"type": "job", "job": job, "nodes": ["a", "b"], "attempt": 0, "at": f"{at}01:00Z"},
        report("a", "xid-31", "once", at=f"{at}02:00Z"),
        {"type": "job_end", "job": job, "attempt": 0, "at": f"{at}03:00Z"},
        {"type": "hold", "node": f"held{number}", "reason": "new fans", "at": f"{at}04:00Z"},
        report(f"n{number}", "xid-54", message="no power", at=f"{at}05:00Z"),
    ]


@pytest.fixture
def stored(cluster, tmp_path, monkeypatch):
    """Nine days, imported, with snapshots at the entries 10, 20, 30 and 40: on the days 2, 4, 6 and 8."""
    monkeypatch.setattr(snapshots, "FEWEST_ENTRIES", 10)
    monkeypatch.setattr(snapshots, "BYTES_PER_ENTRY", 10**9)
    monkeypatch.setattr(fold, "SLICE_ENTRIES", 10)
    monkeypatch.setattr(fold, "SLICE_SECONDS", 600)
    file = write_lines(tmp_path / "h.jsonl", [entry for number in range(1, 10) for entry in five_entries(number)])
    name = f"{cluster.name}-past"
    with connect(cluster.service.database_url) as connection, HistoryFile(file) as history:
        with connection.transaction():  # so that no worker takes a share
            import_history.store_log(connection, name, history)
            fold.fold_to_end(connection, name)
        yield Database(connection, name)


@pytest.fixture
def past(cluster, stored):
    return Cluster(cluster.service, stored.cluster)


@pytest.fixture
def remote(past):
    with Client(past.service.api_url, past.service.new_token("reader"), cluster=past.name) as client:
        yield Remote(client)


def places(stored):
    return [each.position for each in stored.extent().snapshots]


def test_a_period_is_proved_from_the_last_snapshot_before_it(past, stored, remote):
    assert places(stored) == [10, 20, 30, 40]
    decisions = past.sql("SELECT position FROM audit.decisions WHERE cluster = %(cluster)s")
    at_30 = stored.extent().snapshots[2].at
    for since, start, proved in ((None, 0, 4), (day(1), 0, 4), (at_30, 20, 2), (day(7), 30, 1), (day(30), 40, 0)):
        for source in (stored, remote):
            verdict = verify(source, since=since)
            assert (verdict.differences, verdict.trusted.position if verdict.trusted else 0) == ([], start)
            assert (verdict.decisions, verdict.snapshots) == (sum(d["position"] > start for d in decisions), proved)
    said = past.run("verify", "--since", "2024-05-07").stdout
    assert "since 2024-05-06 03:00" in said and "entry 30 and the 17 entries" in said and "was trusted" in said


def forged(position, old, new):
    state = f"replace(state, '{old}', '{new}')"
    digest = f"ledger.digest_snapshot(position, {state})"
    return f"UPDATE ledger.snapshots SET state = {state}, digest = {digest} WHERE position = {position}"


ALTER_ENTRY = "UPDATE ledger.log SET entry = replace(entry, 'no power', 'x') WHERE position = {}"
ALTER_DECISION = "UPDATE ledger.decisions SET decision = replace(decision, 'xid-54', 'xid-63') WHERE position = {}"
# What the proof from the snapshot at entry 30 says, if it is not outside that proof; and what the whole proof says.
DAMAGE = {
    "its snapshot": (
        "UPDATE ledger.snapshots SET state = replace(state, 'new fans', 'x') WHERE position = 30",
        "the snapshot at entry 30 was altered",
        "the snapshot at entry 30 is wrong: the state of node 'held1' differs",
    ),
    "its snapshot, with the digest": (
        forged(30, "new fans", "x"),
        "the snapshot at entry 40 is wrong",
        "the snapshot at entry 30 is wrong",
    ),
    "its snapshot, to what is no JSON": (forged(30, "[[", "oops"), *["the snapshot at entry 30 cannot be read"] * 2),
    "its snapshot, to what is no state": (
        forged(30, '"node", ', '"oops", '),
        "the state stored at entry 30 cannot be loaded",
        "the snapshot at entry 30 is wrong",
    ),
    "a snapshot moved": (
        "UPDATE ledger.snapshots SET position = 31 WHERE position = 30",
        "the snapshot at entry 31 was altered",
        "the snapshot at entry 31 is wrong",
    ),
    "a later snapshot": (forged(40, "new fans", "x"), *["the snapshot at entry 40 is wrong"] * 2),
    "an earlier snapshot": (forged(20, "new fans", "x"), None, "the snapshot at entry 20 is wrong"),
    "the time of its snapshot": (
        "UPDATE ledger.log SET at = at - interval '1 hour' WHERE position = 30",
        *["entry 30 was altered"] * 2,
    ),
    "a later entry": (ALTER_ENTRY.format(32), *["entry 32 was altered"] * 2),
    "an earlier entry": (ALTER_ENTRY.format(27), None, "entry 27 was altered"),
    "a later decision": (ALTER_DECISION.format(32), *["(at entry 32) differs"] * 2),
    "an earlier decision": (ALTER_DECISION.format(27), None, "(at entry 27) differs"),
    "an earlier decision, moved into the period": (
        "UPDATE ledger.decisions SET position = 35 WHERE seq = 1",
        "decisions are stored after the snapshot at entry 30, but the log leads from it to",
        None,
    ),
}


def test_damage_is_found_unless_it_is_outside_the_proof(stored, subtests):
    for name, (statement, *expected) in DAMAGE.items():
        with subtests.test(name), stored.connection.transaction(force_rollback=True):
            stored.connection.execute("SET LOCAL session_replication_role = replica")
            assert stored.connection.execute(f"{statement} AND cluster = '{stored.cluster}'").rowcount
            for since, words in zip((day(7), None), expected, strict=True):
                found = verify(stored, since=since).differences
                assert words in found[0] if words else not found


@pytest.mark.parametrize("env", [REST_ONLY, DATABASE_ONLY], ids=["rest", "database"])
def test_stretches_that_are_proved_side_by_side_give_the_first_difference(past, stored, env, monkeypatch):
    monkeypatch.setattr("faultledger.audit.verify.WORTH_PROCESSES", 0)
    monkeypatch.setattr("faultledger.offline.processes.count", lambda: 2)
    for name, value in (past.service.env | env).items():
        monkeypatch.setenv(name, value)
    tamper(past, forged(30, "[[", "oops"))
    tamper(past, forged(40, "new fans", "x"))
    verdict = verify(stored, open_again=partial(open_source, past.name))
    assert verdict == verify(stored) and verdict.decisions
    assert "the snapshot at entry 30 cannot be read" in verdict.differences[0]


def test_rebuild_makes_the_snapshots_again_and_an_archive_replaces_those_before_it(past, stored, tmp_path):
    tamper(past, forged(30, "new fans", "x"))
    rebuild(stored)
    assert (places(stored), verify(stored).snapshots, verify(stored, since=day(7)).ok) == ([10, 20, 30, 40], 4, True)

    assert archive(stored, day(5), tmp_path).position == 22
    kept = past.sql("SELECT position FROM ledger.snapshots WHERE cluster = %(cluster)s ORDER BY 1")
    assert ([row["position"] for row in kept], verify(stored).snapshots) == ([22, 30, 40], 2)
    tamper(past, "UPDATE ledger.snapshots SET state = state || ' ' WHERE position = 22")
    assert verify(stored).differences == ["the snapshot at entry 22 was altered after it was stored"]


def test_a_large_state_has_fewer_snapshots(cluster, monkeypatch):
    monkeypatch.setattr(snapshots, "FEWEST_ENTRIES", 1)
    with connect(cluster.service.database_url) as connection:
        cluster.post(report("a", "xid-54"))
        assert snapshots.take_if_due(connection, cluster.name)
        cluster.post(report("b", "xid-54"))
        assert not snapshots.take_if_due(connection, cluster.name)


def test_a_worker_takes_snapshots_with_no_setting_changed(stack):
    cluster = stack.cluster()
    for _ in range(snapshots.FEWEST_ENTRIES // 5000):
        cluster.post(*[report("a", "xid-54")] * 5000)
    stack.workers[0].restart()  # rather than wait a minute
    eventually(lambda: cluster.get("/extent")["snapshots"])
    cluster.post(report("b", "xid-54"))
    assert json.loads(cluster.run("verify", "--since", time.time(), "--json").stdout)["decisions"] == 1
    assert json.loads(cluster.run("verify", "--json").stdout)["snapshots"] == 1
