"""An upgrade gives each live cluster the new defaults, under its own keys, as one logged policy."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from faultledger.core.engine import ENGINE_VERSION
from faultledger.core.policy import builtin_defaults, compile_policy
from faultledger.model.entries import PolicyChange
from faultledger.store.admin.migrate import head_revision, migrate
from faultledger.store.connection.database import connect
from faultledger.store.ledger.log import append_entries
from tests.support import Cluster, clean_environment, eventually, released_command
from tests.upgrade.make_dump import CLUSTER, RELEASES, REPAIRING, TOKEN, dump
from tests.upgrade.released import released_service

pytestmark = pytest.mark.slow


def upgrades(stack):
    query = "SELECT cluster, entry::jsonb AS entry FROM ledger.log WHERE type = 'policy' ORDER BY cluster, position"
    return [(row["cluster"], row["entry"]["policy"]) for row in stack.sql(query) if row["entry"].get("upgrade")]


def log_policy(cluster, policy, **older):
    """As a release with other defaults would have."""
    with connect(cluster.service.database_url) as connection:
        append_entries(connection, cluster.name, PolicyChange(policy=policy, defaults=builtin_defaults() | older))


@pytest.mark.parametrize(
    ("release", "changes"),
    [
        ("0.1.0", ["await_apply: auto (new)", "codes.xid-", "1 decision would follow at once: 1 escalate"]),
        ("0.2.0", ["await_apply: false -> auto", "checks.routine_within: 14d (new)", "incidents.merge_from: 5 (new)"]),
    ],
)
def test_a_dry_run_shows_what_migrate_then_does_once(restore, release, changes):
    stack = restore(RELEASES / f"{release}.sql")
    before, clusters = dump(stack.database_url), stack.sql("SELECT name FROM ledger.clusters ORDER BY name")

    shown = stack.run("migrate", "--dry-run").stdout

    assert [change for change in (*changes, f"{head_revision()}.") if change not in shown] == [], shown
    assert shown.count("would take this version's") == len(clusters) and "overrule" not in shown
    assert dump(stack.database_url) == before
    with ThreadPoolExecutor() as pool:
        list(pool.map(migrate, [stack.database_url] * 3))
    assert [name for name, _ in upgrades(stack)] == [row["name"] for row in clusters]
    assert stack.run("migrate", "--dry-run").stdout == "The database is up to date.\n"


def test_a_dry_run_makes_no_schema(service, empty_database_url):
    before = dump(empty_database_url)
    shown = service.run("migrate", "--dry-run", env={"FAULTLEDGER_DATABASE_URL": empty_database_url}).stdout
    assert "0001, 0002" in shown and dump(empty_database_url) == before


def test_a_cluster_is_upgraded_under_its_last_policy_and_an_old_worker_stops(restore, tmp_path):
    stack = restore(RELEASES / "0.2.0.sql")
    stack.token, old = f"fl_{TOKEN}", released_command("0.2.0")
    (tmp_path / "old.csv").write_text("time,node,code\n2025-01-01T00:00:00Z,a,xid-54\n")
    importing = [old, "import", tmp_path / "old.csv", "--cluster", "history"]
    subprocess.run(importing, env=clean_environment(stack.env), check=True, capture_output=True)
    unfolded = {"shadow": True, "await_apply": None, "checks": None}
    with released_service(stack, "0.2.0") as worker:
        Cluster(stack, CLUSTER).post({"type": "node", "node": "booted", "checks": True})
        worker.kill()
        Cluster(stack, REPAIRING).post({"type": "policy", "policy": unfolded}, wait=None)

    said = stack.run("migrate").stdout

    assert "Cluster repairing has taken this version's rules and defaults, and stays in shadow mode" in said
    assert "`await_apply: null` now means `auto`" in said and "`checks: null` also turns off" in said
    assert "overrule the new defaults of: checks.routine_within" in said and "history" not in said
    stack.add_api()
    stack.add_worker(command=[old])
    cluster, in_shadow = Cluster(stack, CLUSTER), Cluster(stack, REPAIRING)
    boot = cluster.post({"type": "repair", "node": "booted", "ok": True}, wait=None)["position"]
    eventually(lambda: "upgrade the workers" in (cluster.get("/status")["problem"] or ""))
    assert cluster.get("/status")["folded"] < boot

    stack.add_worker()
    eventually(lambda: cluster.get("/status")["problem"] is None)
    cluster.settle(), in_shadow.settle()
    assert cluster.get("/nodes/booted")["awaits_check"]
    assert in_shadow.get("/policy")["effective"] == compile_policy(unfolded).effective
    assert [name for name, _ in upgrades(stack)] == ["default", REPAIRING, CLUSTER]
    verdicts = [json.loads(line) for line in stack.run("verify", "--json").stdout.splitlines()]
    assert [each["ok"] for each in verdicts] == [True] * 4


def test_a_worker_that_comes_before_migrate_logs_the_upgrade_in_its_place(restore):
    stack = restore(RELEASES / "0.2.0.sql")
    stack.add_worker()
    eventually(lambda: {row["engine"] for row in stack.sql("SELECT engine FROM ledger.folds")} == {ENGINE_VERSION})

    assert "Cluster" not in stack.run("migrate").stdout
    assert [name for name, _ in upgrades(stack)] == ["default", REPAIRING, CLUSTER]


def test_an_open_fault_keeps_its_level_under_a_new_catalogue(stack):
    cluster = stack.cluster()
    log_policy(cluster, {"guard": None}, codes=builtin_defaults()["codes"] | {"xid-54": {"level": "SubHealthFault"}})
    cluster.post({"node": "before", "code": "xid-54"})

    assert "codes.xid-54.level: SubHealthFault -> SeparateNPU" in stack.run("migrate").stdout

    cluster.post({"node": "before", "code": "xid-54"}, {"node": "after", "code": "xid-54"})
    assert [(each["action"], each["node"]) for each in cluster.decisions()] == [
        ("degrade", "before"),
        ("isolate", "after"),
    ]


def test_a_policy_that_this_release_cannot_run_stops_the_upgrade_before_it_changes_anything(restore):
    stack = restore(RELEASES / "0.2.0.sql")
    unknown = """UPDATE ledger.state SET value = replace(value, '"user":{', '"user":{"gone":1,')"""
    stack.sql(f"{unknown} WHERE cluster = %s AND kind = 'policy'", (CLUSTER,))
    before = dump(stack.database_url)

    for options in ([], ["--dry-run"]):
        done = stack.run("migrate", *options, check=False)
        assert done.returncode == 1 and "policy of cluster 'site'" in done.stderr and "gone" in done.stderr
    assert dump(stack.database_url) == before
