"""Released clusters go on with agents and their tokens, and a worker of 0.1.0 that is left running decides nothing."""

import json
import subprocess

from tests.support import Cluster, clean_environment, eventually, released_command
from tests.upgrade.make_dump import CLUSTER, RELEASES, TOKEN


def test_a_cluster_from_before_agents_goes_on_with_them(restore):
    stack = restore(RELEASES / "0.1.0.sql")
    stack.token = f"fl_{TOKEN}"
    stack.run("migrate")
    bound = stack.new_token("reporter", name="agent@new", node="new")

    stack.add_api(env={"FAULTLEDGER_SILENT_AFTER": "2"})
    stack.add_worker()
    cluster, agent = Cluster(stack, CLUSTER), stack.client(bound)
    assert agent.post(cluster.path + "/reports", json={"node": "new", "code": "xid-43"}).status_code == 202
    assert agent.post(cluster.path + "/nodes/new/heartbeat").status_code == 200
    eventually(lambda: "node-silent" in [fault["code"] for fault in cluster.get("/nodes/new")["faults"]])

    eventually(lambda: json.loads(cluster.run("verify", "--json").stdout)["undigested"] == 0)
    forge = "UPDATE ledger.log SET sent_by = 'x' WHERE position = 1"
    stack.sql(f"SET session_replication_role = replica; {forge}")
    assert "sealed entries" in cluster.run("verify", "--json", check=False).stdout


def test_the_bound_and_expiring_tokens_of_a_release_keep_working_within_their_limits(restore):
    stack = restore(RELEASES / "0.2.0.sql")
    stack.token = f"fl_{TOKEN}"

    def released_token(name, *limit):
        command = [released_command("0.2.0"), "token", "create", name, "--role", "reporter", *limit]
        env = clean_environment({"FAULTLEDGER_DATABASE_URL": stack.database_url})
        return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout.strip()

    bound, expiring = released_token("bound", "--node", "own"), released_token("expiring", "--expires", "1d")
    expired = released_token("expired", "--expires", "1d")
    stack.sql("UPDATE ledger.tokens SET expires = now() - interval '1 day' WHERE name = 'expired'")
    stack.run("migrate")
    stack.add_api()

    def report(token, node):
        sent = {"node": node, "code": "xid-43"}
        return stack.client(token).post(f"/v1/clusters/{CLUSTER}/reports", json=sent).status_code

    assert [report(token, "own") for token in (stack.token, bound, expiring, expired)] == [202, 202, 202, 401]
    assert report(bound, "other") == 403


def test_a_worker_of_the_first_release_decides_nothing_after_migrate_and_holds_up_no_new_one(restore):
    stack = restore(RELEASES / "0.1.0.sql")
    stack.token = f"fl_{TOKEN}"
    stack.add_worker(command=[released_command()])
    eventually(lambda: stack.sql("SELECT 1 FROM ledger.workers"))
    stack.run("migrate")
    stack.add_api()
    cluster = Cluster(stack, CLUSTER)

    position = cluster.post({"node": "later", "code": "xid-54"}, wait=None)["position"]
    eventually(lambda: "upgrade the workers" in (cluster.get("/status")["problem"] or ""))
    assert cluster.get("/status")["folded"] < position

    stack.add_worker()
    cluster.settle()
    assert cluster.get("/nodes/later")["node_action"] == "isolate"
    assert json.loads(cluster.run("verify", "--json").stdout)["ok"]
