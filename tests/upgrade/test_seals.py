"""Seals, on the database of release 0.1.0: who sets one, what it covers, and what it catches."""

import json
import subprocess
from itertools import pairwise

import pytest

from faultledger.audit.archive import drop_records
from faultledger.audit.stored_cluster import StoredCluster
from faultledger.audit.verify import verify
from faultledger.store.connection.database import connect
from faultledger.store.ledger import seals
from tests.support import Cluster, clean_environment, eventually, released_command
from tests.upgrade.make_dump import CLUSTER, RELEASES, TOKEN
from tests.upgrade.released import released_service

pytestmark = pytest.mark.slow

ENV = {"FAULTLEDGER_CLUSTER": CLUSTER}


@pytest.fixture
def upgraded(not_migrated):
    not_migrated.run("migrate")
    return not_migrated


@pytest.fixture
def not_migrated(restore):
    stack = restore(RELEASES / "0.1.0.sql")
    stack.token = f"fl_{TOKEN}"
    return stack


def verdict(stack, cluster=CLUSTER):
    return json.loads(stack.run("verify", "--cluster", cluster, "--json", check=False).stdout)


def released(stack, *args):
    options = {"env": clean_environment(stack.env), "capture_output": True, "text": True, "check": True}
    return subprocess.run([released_command(), *args], **options)


def test_a_seal_catches_every_change_to_what_it_covers(upgraded, monkeypatch):
    before = verdict(upgraded)
    assert before["ok"] and before["sealed"] == before["undigested"] == before["position"] > 30

    monkeypatch.setattr(seals, "BLOCK", 7)
    with connect(upgraded.database_url) as connection:
        seals.seal(connection, CLUSTER)
        assert 0 < verdict(upgraded)["undigested"] < before["position"]
        seals.finish_digests(connection, CLUSTER)
    after = verdict(upgraded)
    assert (after["ok"], after["sealed"], after["undigested"]) == (True, before["position"], 0)

    rewritten = "replace(entry, 'expiring', 'other')"
    checksum = f"ledger.checksum(position, at, {rewritten})"
    changes = {
        f"UPDATE ledger.log SET entry = {rewritten}, checksum = {checksum}": "entries 8 to 14",
        "DELETE FROM ledger.log WHERE position = 16": "entries 15 to 21",
        "UPDATE ledger.decisions SET decision = replace(decision, 'expiring', 'other')": "a sealed decision",
        "UPDATE ledger.decisions SET by_timer = true WHERE seq = 1": "a sealed decision",
        "DELETE FROM ledger.decisions WHERE seq = 2": "a sealed decision",
        "UPDATE ledger.sealed_state SET value = replace(value, 'synthetic', 'other')": "the state of the seal",
        "DELETE FROM ledger.sealed_blocks WHERE until = 14": "a digest was removed",
        "DELETE FROM ledger.seals": "a seal or a digest was removed",
        "DELETE FROM ledger.state WHERE kind = 'silence'": "the state of silence",
    }
    for change, complaint in changes.items():
        table = next(word for word in change.split() if word.startswith("ledger."))
        unguarded = "SET session_replication_role = replica"
        upgraded.sql(f"{unguarded}; CREATE TABLE kept AS TABLE {table}; {change}")
        assert complaint in " ".join(verdict(upgraded)["differences"]), change
        if table != "ledger.state":
            assert "nothing was rebuilt" in upgraded.run("rebuild", env=ENV, check=False).stderr
        upgraded.sql(f"{unguarded}; DELETE FROM {table}; INSERT INTO {table} TABLE kept; DROP TABLE kept")
    assert verdict(upgraded)["ok"]


@pytest.mark.parametrize("which", ["1", "2", "(SELECT max(seq) FROM ledger.decisions)"])
def test_a_decision_lost_before_the_seal_is_named(upgraded, which):
    [lost] = upgraded.sql(f"SELECT {which} AS seq")
    upgraded.sql(f"SET session_replication_role = replica; DELETE FROM ledger.decisions WHERE seq = {which}")
    complaint = f"decision {lost['seq']} is missing"
    assert complaint in upgraded.run("rebuild", env=ENV, check=False).stderr
    assert complaint in " ".join(verdict(upgraded)["differences"])


def test_the_earlier_version_puts_a_lost_decision_back_before_the_upgrade(not_migrated):
    not_migrated.sql("SET session_replication_role = replica; DELETE FROM ledger.decisions WHERE seq = 2")
    released(not_migrated, "rebuild", "--cluster", CLUSTER)
    not_migrated.run("migrate")
    assert verdict(not_migrated)["ok"]


def test_the_numbers_that_a_resync_left_out_are_not_missing(not_migrated):
    stack = not_migrated
    old_worker = stack.add_worker(command=[released_command()])
    released(stack, "resync", "--cluster", CLUSTER)
    eventually(lambda: stack.sql("SELECT seq FROM ledger.decisions WHERE seq > 1000000"))
    old_worker.kill()
    stack.run("migrate")
    found = verdict(stack)
    assert found["ok"] and found["undigested"] == found["position"]


def test_an_archive_may_end_inside_the_sealed_part_or_beyond_it(upgraded, tmp_path):
    [middle] = upgraded.sql("SELECT at FROM ledger.log WHERE cluster = %s AND position = 10", (CLUSTER,))
    upgraded.run("archive", "--before", middle["at"].isoformat(), "--to", tmp_path, env=ENV)
    first = verdict(upgraded)
    assert first["ok"] and 0 < first["archived"] < first["sealed"] and not first["undigested"]
    with connect(upgraded.database_url) as connection, connection.transaction(force_rollback=True):
        stored = StoredCluster(connection, CLUSTER)
        assert drop_records(stored, middle["at"]) and verify(stored).ok
        connection.execute("SET LOCAL session_replication_role = replica")
        connection.execute("UPDATE ledger.decisions SET by_timer = NOT by_timer WHERE position > 10")
        assert "a sealed decision" in verify(stored).differences[0]

    upgraded.add_api(), upgraded.add_worker()
    cluster = Cluster(upgraded, CLUSTER)
    cluster.post({"node": "later", "code": "xid-54"})
    cluster.settle()
    cluster.run("rebuild")
    cluster.run("archive", "--before", "2999-01-01", "--to", tmp_path)
    second = verdict(upgraded)
    assert second["ok"] and second["archived"] > second["sealed"] == first["sealed"]

    cluster.run("export", tmp_path / "z.jsonl.gz")
    (tmp_path / "all").write_bytes(b"".join(file.read_bytes() for file in sorted(tmp_path.glob("*.gz"))))
    replayed = cluster.run("replay", tmp_path / "all", "--json")
    assert "up to its last seal" in replayed.stderr
    assert json.loads(replayed.stdout.splitlines()[-1]) == cluster.decisions()[-1]

    assert "older engine version, 1" in upgraded.run("import", tmp_path / "all", "--cluster", "copy").stderr
    assert (verdict(upgraded, "copy")["ok"], verdict(upgraded, "copy")["sealed"]) == (True, 0)
    assert (
        "older engine version, 1" in cluster.run("backtest", "--file", tmp_path / "all", "--vary", "probation=5").stderr
    )


def test_migrate_seals_what_the_release_imported(restore, tmp_path):
    stack = restore(RELEASES / "0.1.0.sql")
    (tmp_path / "old.csv").write_text("time,node,code\n2025-01-01T00:00:00Z,a,xid-54\n")
    released(stack, "import", tmp_path / "old.csv", "--cluster", "history")
    stack.run("migrate")
    found = verdict(stack, "history")
    assert (found["ok"], found["sealed"], found["undigested"]) == (True, 3, 0)
    assert "isolate" in stack.run("explain", "a", "--cluster", "history").stdout


def test_past_levels_are_right_where_a_released_worker_noted_their_change(not_migrated):
    upgraded, levels = not_migrated, ["SubHealthFault", "PreSeparateNPU", "SeparateNPU"]
    reports = [{"node": "worsens", "code": "fan", "level": level} for level in levels]
    with released_service(upgraded, "0.1.0"):
        cluster = Cluster(upgraded, CLUSTER)
        times = [cluster.post(report)["decisions"][-1]["time"] for report in reports[:2]]
    upgraded.run("migrate")
    upgraded.add_api(), upgraded.add_worker()
    cluster = Cluster(upgraded, CLUSTER)
    times.append(cluster.post(reports[2])["decisions"][-1]["time"])
    cluster.settle()
    cluster.run("rebuild")

    stored = upgraded.sql("SELECT data FROM ledger.events WHERE kind = 'level' ORDER BY number")
    assert [(row["data"]["before"], row["data"]["after"]) for row in stored] == list(pairwise(levels))
    assert [cluster.get("/nodes/worsens/explain", at=at)["faults"][0]["level"] for at in times] == levels
    assert verdict(upgraded)["ok"]
