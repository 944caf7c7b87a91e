"""One secret enrols a fleet's agents, and each gets a token for its own node alone."""

import hashlib
import json
import secrets
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from faultledger.client import Client, Unreachable
from faultledger.node.agent.enrolment import FILE_NAME, Enrolment
from tests.api.checks import problem, report
from tests.node.agents import AgentNode, logged
from tests.support import eventually


@pytest.fixture
def secret(cluster):
    return cluster.service.new_token("enroller", cluster.name, name=f"fleet-{cluster.name}")


def enrol(cluster, secret, node, own=None):
    own = own or "fl_" + secrets.token_urlsafe(32)
    body, headers = {"sha256": hashlib.sha256(own.encode()).hexdigest()}, {"Authorization": f"Bearer {secret}"}
    return own, cluster.http.put(f"/nodes/{node}/token", json=body, headers=headers)


def beat(cluster, token, node):
    return cluster.http.post(f"/nodes/{node}/heartbeat", headers={"Authorization": f"Bearer {token}"}).status_code


def stored_beat(cluster, token, node):
    assert beat(cluster, token, node) == 200
    eventually(lambda: cluster.service.sql("SELECT 1 FROM ledger.heartbeats WHERE cluster = %s", [cluster.name]))


def pass_time(cluster, *, listening=True):
    """As if the cluster's tokens and heartbeats were 45 s older: three were missed, and the node is not yet silent."""
    for table, column in (("tokens", "created_at"), ("heartbeats", "heard_at")):
        change = f"UPDATE ledger.{table} SET {column} = {column} - interval '45 s' WHERE cluster = %s"
        cluster.service.sql(change, [cluster.name])
    since = "now() - interval '1 h'" if listening else "now()"
    cluster.service.sql(f"UPDATE ledger.listening SET since = {since}, at = now()")


def test_an_enrolled_token_speaks_for_its_node_alone(cluster, secret):
    own, answer = enrol(cluster, secret, "a")
    assert (answer.json()["name"], answer.json()["node"]) == (f"fleet-{cluster.name}@a", "a")
    assert (beat(cluster, own, "a"), beat(cluster, own, "b"), beat(cluster, secret, "a")) == (200, 403, 403)
    assert cluster.service.client(own).post(f"{cluster.path}/reports", json=report("b")).status_code == 403
    problem(enrol(cluster, own, "b")[1], 403)
    assert enrol(cluster, secret, "a", own)[1].json() == answer.json()
    problem(enrol(cluster, secret, "b", own)[1], 409)
    assert "cannot name its token" in problem(enrol(cluster, secret, "a%2Fb")[1], 422)["detail"]


def test_a_live_node_is_not_taken_over_by_any_of_its_names(cluster, secret):
    cluster.post({"type": "node", "node": "a", "aliases": ["10.0.0.1"]})
    own, _ = enrol(cluster, secret, "a")
    problem(enrol(cluster, secret, "a")[1], 409)  # before its first heartbeat
    pass_time(cluster)
    stored_beat(cluster, own, "a")
    another_secret = cluster.service.new_token("enroller", cluster.name)
    for name in ("a", "A", "10.0.0.1"):
        assert "Another agent" in problem(enrol(cluster, another_secret, name)[1], 409)["detail"]
    assert beat(cluster, own, "a") == 200


def test_a_second_agent_that_is_refused_for_long_is_a_problem_until_it_stops(cluster, secret):
    def problems():
        return [each["detail"] for each in cluster.get("/status")["problems"] if each["kind"] == "enrolment"]

    def age(column):
        change = f"UPDATE ledger.heartbeats SET {column} = {column} - interval '3 min' WHERE cluster = %s"
        cluster.service.sql(change, [cluster.name])

    stored_beat(cluster, enrol(cluster, secret, "a")[0], "a")
    problem(enrol(cluster, secret, "a")[1], 409)
    assert not problems()  # as for a diskless node that boots quickly
    age("rival_since")
    problem(enrol(cluster, secret, "a")[1], 409)
    assert "keeps trying to enrol as a," in problems()[0]
    age("rival_at")
    assert not problems()
    problem(enrol(cluster, secret, "a")[1], 409)
    assert not problems()


def test_a_live_node_whose_token_an_admin_made_is_not_taken_over(cluster, secret):
    stored_beat(cluster, cluster.service.new_token("reporter", node="a"), "a")
    problem(enrol(cluster, secret, "a")[1], 409)


def test_a_node_that_lost_its_token_gets_another_before_it_is_silent_but_not_for_an_outage(cluster, secret):
    old, _ = enrol(cluster, secret, "a")
    stored_beat(cluster, old, "a")
    pass_time(cluster, listening=False)
    problem(enrol(cluster, secret, "a")[1], 409)
    pass_time(cluster)
    with ThreadPoolExecutor(4) as threads:
        tries = list(threads.map(lambda _: enrol(cluster, secret, "a"), range(4)))
    assert sorted(answer.status_code for _, answer in tries) == [200, 409, 409, 409]
    eventually(lambda: beat(cluster, old, "a") == 401)
    assert [beat(cluster, new, "a") for new, answer in tries if answer.is_success] == [200]


def test_a_revoked_secret_enrols_no_more_and_leaves_the_fleet_working(cluster, secret):
    own, _ = enrol(cluster, secret, "a")
    assert cluster.service.http.delete(f"/v1/tokens/fleet-{cluster.name}").is_success
    problem(enrol(cluster, secret, "b")[1], 401)
    assert beat(cluster, own, "a") == 200


def test_a_secret_is_for_one_cluster(service):
    answer = service.http.post("/v1/tokens", json={"name": "wide", "role": "enroller", "all_clusters": True})
    assert "one cluster" in problem(answer, 422)["detail"]


def _enrolment(cluster, secret, folder, node="a", kind=Client):
    return Enrolment(kind(cluster.service.api_url, secret, cluster=cluster.name), node, folder)


def test_a_lost_answer_and_a_restart_lose_nothing(cluster, secret, tmp_path):
    class LosesAnswers(Client):
        def request(self, *args, **options):
            super().request(*args, **options)
            raise Unreachable("the answer was lost")

    with pytest.raises(Unreachable):
        _enrolment(cluster, secret, tmp_path, kind=LosesAnswers).current()
    assert beat(cluster, _enrolment(cluster, secret, tmp_path).current(), "a") == 200


def test_a_cloned_or_unwritable_disk_stops_no_agent(cluster, secret, tmp_path):
    _enrolment(cluster, secret, tmp_path / "a").current()
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    (tmp_path / "c").touch()
    for node in "bc":
        assert beat(cluster, _enrolment(cluster, secret, tmp_path / node, node).current(), node) == 200


def test_an_agent_enrols_keeps_its_token_and_replaces_one_that_is_revoked(cluster, secret, tmp_path, request):
    agent = AgentNode(cluster, tmp_path, token=secret)
    request.addfinalizer(agent.kill)
    agent.start()
    name, file = f"fleet-{cluster.name}@n1", agent.journal.with_name(FILE_NAME)
    assert {entry["sent_by"] for entry in eventually(lambda: logged(cluster, "node"))} == {name}
    first = json.loads(file.read_text())["token"]
    assert file.stat().st_mode & 0o777 == 0o600 and secret not in file.read_text()
    assert _enrolment(cluster, "fle_unused", file.parent, "n1").current() == first

    assert cluster.service.http.delete(f"/v1/tokens/{name}").is_success
    second = eventually(lambda: pass_time(cluster) or {json.loads(file.read_text())["token"]} - {first}).pop()
    assert (beat(cluster, first, "n1"), beat(cluster, second, "n1")) == (401, 200)
