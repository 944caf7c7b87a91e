"""Release 0.1.0 still runs beside a new API: it honours no bound token, and reads what is logged of agents."""

import json
import subprocess

import httpx

from tests.support import Cluster, clean_environment, eventually, released_command
from tests.support.parts import Part
from tests.support.ports import free_port
from tests.upgrade.make_dump import CLUSTER, RELEASES, TOKEN


def test_the_released_processes_go_on_beside_agents(restore, tmp_path):
    stack = restore(RELEASES / "0.1.0.sql")
    stack.token, port = f"fl_{TOKEN}", free_port()
    old_api = Part("old-api", [released_command(), "serve", "--port", port], stack.folder, stack.env)
    with old_api, httpx.Client(base_url=f"http://127.0.0.1:{port}/v1/clusters/{CLUSTER}", trust_env=False) as old:

        def report_to_old(token):
            headers = {"authorization": f"Bearer {token}"}
            return old.post("/reports", json={"node": "other", "code": "xid-43"}, headers=headers).status_code

        eventually(lambda: report_to_old(stack.token) == 202)
        stack.run("migrate")
        bound = stack.new_token("reporter", name="agent@new", node="new")
        assert (report_to_old(stack.token), report_to_old(bound)) == (202, 401)

    stack.add_api(env={"FAULTLEDGER_SILENT_AFTER": "2"})
    old_worker = stack.add_worker(command=[released_command()])
    cluster, agent = Cluster(stack, CLUSTER), stack.client(bound)
    assert agent.post(cluster.path + "/reports", json={"node": "new", "code": "xid-43"}).status_code == 202
    assert agent.post(cluster.path + "/nodes/new/heartbeat").status_code == 200
    eventually(lambda: "node-silent" in [fault["code"] for fault in cluster.get("/nodes/new")["faults"]])
    assert cluster.sql("SELECT engine FROM ledger.folds WHERE cluster = %(cluster)s") == [{"engine": 1}]

    old_worker.kill()
    stack.add_worker()
    eventually(lambda: cluster.sql("SELECT 1 FROM ledger.seals WHERE cluster = %(cluster)s"))
    sealed, _, _ = cluster.run("export").stdout.partition('{"type":"checkpoint"')
    (tmp_path / "sealed.jsonl").write_text(sealed)
    replay = [released_command(), "replay", tmp_path / "sealed.jsonl", "--json"]
    proved = subprocess.run(replay, env=clean_environment(), capture_output=True, text=True, check=True).stdout
    assert any(json.loads(line).get("node") == "new" for line in proved.splitlines())

    eventually(lambda: json.loads(cluster.run("verify", "--json").stdout)["undigested"] == 0)
    stack.sql("SET session_replication_role = replica; UPDATE ledger.log SET sent_by = 'x' WHERE sent_by = 'agent@new'")
    assert "sealed entries" in cluster.run("verify", "--json", check=False).stdout
