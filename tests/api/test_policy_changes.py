"""Replacing a policy does nothing that it does not say: not to shadow mode, and not to keys that it leaves out."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.support.waiting import eventually

SHADOW = {"shadow": True}


def policy(**keys):
    return {"type": "policy", "policy": keys}


def is_shadow(cluster):
    return cluster.settle()["fleet"]["shadow"]


def test_every_route_refuses_a_policy_that_would_leave_shadow_mode_unasked(cluster):
    cluster.put_policy({"shadow": "yes"})
    answers = [
        cluster.http.put("/policy", content="self_heal: 5s"),
        cluster.http.put("/policy", content="# shadow: true"),
        cluster.http.post("/policy/dry-run", json={}),
        cluster.http.post("/entries", json=policy()),
        cluster.http.post("/ingest/jsonl", json=policy()),
    ]
    assert [(each.status_code, "`shadow: false`" in each.json()["detail"]) for each in answers] == [(422, True)] * 5
    refused = cluster.run("policy", "apply", "-", input="self_heal: 5s", check=False)
    assert refused.returncode == 1 and "`shadow: false`" in refused.stderr
    assert is_shadow(cluster)

    cluster.put_policy({"shadow": False})
    cluster.put_policy({})
    assert not is_shadow(cluster)


def test_each_policy_of_a_batch_is_judged_by_the_one_before_it(cluster):
    entries = [policy(), {"node": ""}, policy(**SHADOW), policy(), {"node": "a", "code": "xid-54"}, policy(guard=None)]

    answer = cluster.http.post("/entries", json=entries).json()

    refused = [(each["index"], each["field"]) for each in answer["rejected"]]
    assert (answer["accepted"], refused) == (3, [(1, "node"), (3, "policy.shadow"), (5, "policy.shadow")])
    assert is_shadow(cluster)
    cluster.post(policy(shadow=False), policy())
    assert not is_shadow(cluster)


def test_a_policy_that_is_sent_again_is_a_duplicate_and_ends_shadow_mode_for_no_other(cluster):
    first = [policy() | {"id": "plain"}, policy(shadow=False) | {"id": "live"}]
    cluster.post(*first, policy(**SHADOW))

    answer = cluster.http.post("/entries", json=[*first, policy()]).json()

    assert (answer["duplicates"], [each["index"] for each in answer["rejected"]]) == (2, [2])
    assert is_shadow(cluster)


def test_a_policy_that_races_the_start_of_shadow_mode_does_not_end_it(service, cluster):
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"
    with psycopg.connect(service.database_url) as connection, ThreadPoolExecutor(2) as threads:
        connection.execute("SELECT 1 FROM ledger.clusters WHERE name = %s FOR NO KEY UPDATE", [cluster.name])
        first = threads.submit(cluster.http.put, "/policy", json=SHADOW)
        eventually(lambda: connection.execute(waiting).fetchall())
        second = threads.submit(cluster.http.put, "/policy", json={})
        time.sleep(0.5)  # for it to be judged, if it can be while the first has yet to commit
        connection.commit()

    assert (first.result().status_code, second.result().status_code) == (202, 422)
    assert is_shadow(cluster)


def test_a_policy_that_is_not_yet_folded_counts_unless_it_is_skipped(make_stack):
    cluster = make_stack(workers=0).cluster()
    position = cluster.post(policy(**SHADOW, guard=None), wait=None)["position"]

    assert cluster.http.put("/policy", json={}).status_code == 422
    assert cluster.http.post("/policy/dry-run", json=SHADOW).json()["dropped"] == ["guard"]
    cluster.run("skip", position)
    assert cluster.http.put("/policy", json={}).status_code == 202


def test_apply_names_the_keys_that_it_drops(cluster):
    rule = {"codes": ["*"], "times": 2, "within": "1h"}
    earlier = {
        "self_heal": None,
        "guard": {"max_nodes": 5, "max_share": 0.2},
        "codes": {"Xid 79": {"level": "SeparateNPU", "ttl": "1h"}, "worn": "SeparateNPU", "fan": "SubHealth"},
        "frequency": [{"name": "first", **rule}, {"name": "second", **rule, "release_after": "1d"}],
        "probation": "5m",
    }
    later = {
        "guard": {"max_share": 0.3},
        "codes": {"xid-79": "RestartNPU", "FAN": {"level": "NotHandle"}},
        "frequency": [{"name": "second", **rule}],
        "probation": None,
    }
    keys = "self_heal, guard.max_nodes, codes.xid-79.ttl, codes.worn, frequency.first, frequency.second.release_after"
    cluster.put_policy(earlier)

    def applied(*options):
        return cluster.run("policy", "apply", "-", *options, input=json.dumps(later)).stdout

    assert f"would drop 6 keys of the last one: {keys}." in applied("--dry-run")
    assert f"drops 6 keys of the last one: {keys}." in applied()
    assert "drop" not in applied()


@pytest.mark.parametrize(
    "command",
    [
        ("policy", "check", "policy.yaml"),
        ("policy", "apply", "policy.yaml"),
        ("replay", "log.jsonl", "--policy", "policy.yaml"),
        ("import", "log.jsonl", "--policy", "policy.yaml", "--cluster", "never-made"),
        ("backtest", "policy.yaml", "--file", "log.jsonl"),
    ],
    ids=" ".join,
)
def test_every_command_refuses_a_key_with_nothing_under_it(cluster, tmp_path, command):
    (tmp_path / "policy.yaml").write_text("guard:\n  # max_share: 0.2\n")
    (tmp_path / "log.jsonl").write_text('{"at": "2026-01-01T00:00:00Z", "node": "a", "code": "xid-54"}\n')

    done = cluster.run(*command, cwd=tmp_path, check=False)

    assert done.returncode == 1 and "policy.yaml, line 1: guard: has nothing under it" in done.stderr


def test_replay_and_import_leave_shadow_mode_as_the_log_did(service, tmp_path):
    log = [policy(**SHADOW), {"node": "a", "code": "xid-54"}, policy()]
    lines = (json.dumps({"at": f"2026-01-01T00:00:0{second}Z", **entry}) for second, entry in enumerate(log))
    (tmp_path / "log.jsonl").write_text("\n".join(lines))

    replayed = service.run("replay", tmp_path / "log.jsonl", "--json").stdout.splitlines()
    service.run("import", tmp_path / "log.jsonl", "--cluster", "left-shadow")

    assert [bool(json.loads(line).get("shadow")) for line in replayed] == [True, False]
    stored = service.sql("SELECT shadow FROM audit.decisions WHERE cluster = 'left-shadow' ORDER BY seq")
    assert [row["shadow"] for row in stored] == [True, False]
