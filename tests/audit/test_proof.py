"""verify, rebuild and export."""

import json
import threading

import pytest

from faultledger.audit.rebuild import rebuild
from faultledger.audit.refold import differing
from faultledger.audit.verify import verify
from faultledger.cli.audit.database_source import Database
from faultledger.cli.audit.sources import Remote
from faultledger.client import Client
from faultledger.store.connection.database import connect
from faultledger.store.ledger.log import Prepared, append
from tests.audit.histories import DATABASE_ONLY, REST_ONLY, live_through_a_day, read_lines, records, report, tamper
from tests.support import eventually, run_cli
from tests.support.cluster import Cluster

pytestmark = pytest.mark.slow


@pytest.fixture
def lived(cluster):
    live_through_a_day(cluster)
    return cluster


@pytest.fixture
def database(cluster):
    with connect(cluster.service.database_url) as connection:
        yield Database(connection, cluster.name)


@pytest.fixture
def remote(cluster):
    with Client(cluster.service.api_url, cluster.service.new_token("reader"), cluster=cluster.name) as client:
        yield Remote(client)


def test_verify_passes_and_export_replays_to_the_same_decisions(lived, tmp_path):
    decisions = lived.decisions()
    assert {"release", "repair", "reschedule", "recovered", "cordon"} <= {d["action"] for d in decisions}
    for name, env in (("rest.jsonl", REST_ONLY), ("database.jsonl.gz", DATABASE_ONLY)):
        verdict = json.loads(lived.run("verify", "--json", env=env).stdout)
        assert (verdict["ok"], verdict["decisions"]) == (True, len(decisions))
        lived.run("export", tmp_path / name, env=env)
        assert read_lines(run_cli("replay", tmp_path / name, "--json").stdout) == decisions
    assert lived.run("export").stdout.startswith((tmp_path / "rest.jsonl").read_text())


def test_a_skipped_entry_and_a_resync_are_part_of_the_proof(lived, database, remote, tmp_path):
    broken = Prepared("report", b'{"type":"report","node":"a","code":"E1","level":"no such level"}')
    position = append(database.connection, lived.name, [broken]).position
    eventually(lambda: f"skip {position}" in (lived.get("/status")["problem"] or ""))
    stuck = verify(remote)
    assert stuck.ok and stuck.unfolded
    assert lived.http.post("/skip", json={"position": position, "reason": "broken"}).is_success
    assert lived.http.post("/resync", json={"past": 5000}).is_success
    assert lived.post(report("z", "xid-48"))["decisions"][0]["seq"] > 5000

    rebuild(database)
    assert verify(database).ok and verify(remote).ok
    lived.run("export", tmp_path / "log", env=REST_ONLY)
    assert read_lines(run_cli("replay", tmp_path / "log", "--json").stdout) == lived.decisions()
    skipped = lived.sql("SELECT position FROM audit.entries WHERE cluster = %(cluster)s AND skipped")
    assert skipped == [{"position": position}]
    for decision in lived.decisions():
        assert remote.explain_decision(decision["seq"]).decision == decision


def test_verify_exits_non_zero_and_names_the_difference(lived):
    tamper(
        lived, """UPDATE ledger.decisions SET decision = replace(decision, '"node":"c"', '"node":"z"') WHERE seq = 1"""
    )
    failed = lived.run("verify", check=False)
    assert failed.returncode == 1
    assert 'decision 1 (at entry 6) differs: node is "z" in the database, but the log gives "c"' in failed.stderr


def test_verify_with_no_cluster_checks_every_one_that_it_may_read(stack):
    for name in ("altered", "sound"):
        stack.run("cluster", "create", name)
        Cluster(stack, name).post(report("c", "xid-54"))
    tamper(Cluster(stack, "altered"), "DELETE FROM ledger.decisions WHERE seq = 1")

    def verdicts(env):
        done = stack.run("verify", "--json", env=env, check=False)
        return done.returncode, {each["cluster"]: each["ok"] for each in read_lines(done.stdout)}

    for env in (REST_ONLY, DATABASE_ONLY):
        assert verdicts(env) == (1, {"altered": False, "default": True, "sound": True})
    assert verdicts(REST_ONLY | {"FAULTLEDGER_TOKEN": stack.new_token("reader", "sound")}) == (0, {"sound": True})


ENTRY = "WHERE entry LIKE '%no power%'"
DAMAGE = {
    "an entry's code": (f"UPDATE ledger.log SET entry = replace(entry, 'xid-54', 'xid-63') {ENTRY}", "entry 6 was"),
    "a label that no decision shows": (
        f"UPDATE ledger.log SET entry = replace(entry, '570', '580') {ENTRY}",
        "entry 6",
    ),
    "an entry's time": (f"UPDATE ledger.log SET at = at - interval '1 microsecond' {ENTRY}", "entry 6 was altered"),
    "an entry's type": (f"UPDATE ledger.log SET type = 'tick' {ENTRY}", "entry 6 was altered"),
    "an entry and its checksum": (
        "UPDATE ledger.log SET entry = replace(entry, 'xid-54', 'xid-48'), "
        f"checksum = ledger.checksum(position, at, replace(entry, 'xid-54', 'xid-48')) {ENTRY}",
        "decision 1 (at entry 6) differs: level",
    ),
    "an entry gone": (f"DELETE FROM ledger.log {ENTRY}", "entry 6 is missing"),
    "a decision's column": ("UPDATE ledger.decisions SET action = 'release' WHERE seq = 2", "decision 2 was altered"),
    "a decision gone": ("DELETE FROM ledger.decisions WHERE seq = 2", "decision 2 (at entry 7) is not stored"),
    "a decision too many": (
        "INSERT INTO ledger.decisions SELECT cluster, 99, at, position, by_timer, shadow, action, node_key, "
        """replace(decision, '"seq":1,', '"seq":99,') FROM ledger.decisions WHERE seq = 1""",
        "decision 99 is stored",
    ),
    "a state row": (
        "UPDATE ledger.state SET value = replace(value, 'new fans', 'x') WHERE key = 'f'",
        "the state of node 'f' differs",
    ),
    "a state row gone": ("DELETE FROM ledger.state WHERE kind = 'job'", "the state of job 'llm' differs"),
}


@pytest.mark.parametrize(("statement", "expected"), DAMAGE.values(), ids=DAMAGE)
def test_verify_finds(lived, database, remote, statement, expected):
    tamper(lived, statement)
    for source in (database, remote):
        verdict = verify(source)
        assert not verdict.ok
        assert expected in verdict.differences[0]


@pytest.mark.parametrize(("table", "column", "where"), [("log", "entry", "position"), ("decisions", "decision", "seq")])
def test_verify_names_what_is_no_longer_json(lived, database, table, column, where):
    [row] = lived.sql(f"SELECT {column} FROM ledger.{table} WHERE cluster = %(cluster)s AND {where} = 4")
    tamper(lived, f"UPDATE ledger.{table} SET {column} = 'oops' WHERE {where} = 4")
    try:
        assert f"{column} 4 cannot be read" in verify(database).differences[-1]
    finally:  # other tests read the views of this database
        tamper(lived, f"UPDATE ledger.{table} SET {column} = $${row[column]}$$ WHERE {where} = 4")


def test_verify_and_rebuild_while_entries_pour_in(lived, database, remote):
    stop = threading.Event()

    def pour():
        turn = 0
        while not stop.wait(0.02):
            turn += 1
            assertion = "occur" if turn % 2 else "recover"
            lived.post(*(report(f"n{n}", "storm", assertion, ttl=0.05) for n in range(10)), wait=None)

    writer = threading.Thread(target=pour)
    writer.start()
    try:
        verdicts = []
        for _ in range(3):
            verdicts += [verify(database), verify(remote)]
            rebuild(database)
    finally:
        stop.set()
        writer.join()
    lived.settle()
    verdicts.append(verify(database))
    assert [verdict.differences for verdict in verdicts] == [[]] * 7
    assert verdicts[-1].position > verdicts[0].position


def test_rebuild_restores_everything_derived_and_the_fold_goes_on(lived, database):
    before, decisions = records(lived), lived.decisions()
    assert all(before[view] for view in ("faults", "outages", "jobs", "recoveries"))
    for table in ("state", "faults", "jobs", "recoveries"):
        tamper(lived, f"DELETE FROM ledger.{table} WHERE true")
    tamper(lived, "UPDATE ledger.outages SET started_seq = started_seq + 1000, reason = 'forged' WHERE true")
    tamper(lived, "DELETE FROM ledger.decisions WHERE seq = 2")

    assert "Missing decisions restored: 1" in lived.run("rebuild").stdout
    assert (records(lived), lived.decisions()) == (before, decisions)
    lifted = lived.post({"type": "unhold", "node": "f", "reason": "done"})
    assert [d["action"] for d in lifted["decisions"]] == ["release"]
    assert verify(database).ok


def test_rebuild_changes_nothing_when_the_log_and_its_decisions_disagree(lived):
    before = records(lived)
    tamper(
        lived, """UPDATE ledger.decisions SET decision = replace(decision, '"policy":2', '"policy":7') WHERE seq = 1"""
    )
    failed = lived.run("rebuild", check=False)
    assert failed.returncode == 1
    assert "nothing was rebuilt" in failed.stderr and "decision 1" in failed.stderr
    assert records(lived) == before


def test_errors_name_their_cause(cluster, tmp_path):
    for env in (REST_ONLY, DATABASE_ONLY):
        assert "'nowhere'" in cluster.run("verify", "--cluster", "nowhere", env=env, check=False).stderr
    assert "FAULTLEDGER_DATABASE_URL" in cluster.run("rebuild", env=REST_ONLY, check=False).stderr
    assert "cannot write" in cluster.run("export", tmp_path / "no" / "such", check=False).stderr


def test_connection_json_gives_the_database_only_for_its_own_service(cluster, tmp_path):
    service = cluster.service
    local = {"api_url": service.api_url, "token": service.token, "database_url": service.database_url}
    (tmp_path / "connection.json").write_text(json.dumps(local))
    env = {"FAULTLEDGER_DATA_DIR": str(tmp_path), "FAULTLEDGER_CLUSTER": cluster.name}
    assert "Rebuilt" in run_cli("rebuild", env=env).stdout
    (tmp_path / "connection.json").write_text(json.dumps(local | {"api_url": service.api_url + "/other"}))
    refused = run_cli("rebuild", env=env | {"FAULTLEDGER_URL": service.api_url}, check=False)
    assert "needs the database" in refused.stderr


def test_wording_is_not_compared():
    stored = {"reason": "old", "unplaced": {"full": 2}, "awaiting": [{"reason": "old", "seq": 1}]}
    assert not differing(stored, {"reason": "new", "unplaced": {"busy": 2}, "awaiting": [{"reason": "new", "seq": 1}]})
    assert "awaiting[0].seq" in differing(stored, stored | {"awaiting": [{"reason": "new", "seq": 2}]})
    assert "unplaced" in differing(stored, stored | {"unplaced": {"full": 3}})
