"""Release 0.1.0 honours no bound token, which it would take for more, and its cluster goes on with agents."""

import json

import httpx

from tests.support import Cluster, eventually, released_command
from tests.support.parts import Part
from tests.support.ports import free_port
from tests.upgrade.make_dump import CLUSTER, RELEASES, TOKEN


def test_a_released_api_refuses_a_bound_token_and_the_new_one_takes_it(restore):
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
    stack.add_worker()
    cluster, agent = Cluster(stack, CLUSTER), stack.client(bound)
    assert agent.post(cluster.path + "/reports", json={"node": "new", "code": "xid-43"}).status_code == 202
    assert agent.post(cluster.path + "/nodes/new/heartbeat").status_code == 200
    eventually(lambda: "node-silent" in [fault["code"] for fault in cluster.get("/nodes/new")["faults"]])

    eventually(lambda: json.loads(cluster.run("verify", "--json").stdout)["undigested"] == 0)
    forge = "UPDATE ledger.log SET sent_by = 'x' WHERE position = 1"
    stack.sql(f"SET session_replication_role = replica; {forge}")
    assert "sealed entries" in cluster.run("verify", "--json", check=False).stdout
