"""What only an operator may do to the inventory, and that a job's token affects only its job."""

import json

import pytest

from faultledger.formats.parsing import parse_entry
from faultledger.store.connection.database import connect
from faultledger.store.ledger.log import append_entries
from tests.api.checks import logged, problem, report
from tests.api.test_bound_tokens import HOLD, caller

WINDOW = {"type": "window", "reason": "cabling", "from": "2099-01-01T00:00:00Z", "for": "1h"}
GPU_0 = {"id": "0", "aliases": ["0000:1b:00", "GPU-aaaa"]}
GPU_1 = {"id": "1", "aliases": ["0000:9b:00", "GPU-bbbb"]}


def node(name="a", **fields):
    return {"type": "node", "node": name, **fields}


def job(nodes, name="j", **fields):
    return {"type": "job", "job": name, "nodes": list(nodes), **fields}


def send(client, *entries):
    answer = client.post("/entries?wait=30", json=entries).json()
    assert answer.get("rejected") == [] and answer["folded"], answer
    return answer


def refusal(client, entry):
    return problem(client.post("/entries", json=entry), 403)["detail"]


def listed(cluster, name="a"):
    return next(row for row in cluster.get("/inventory")["items"] if row["node"] == name)


@pytest.mark.parametrize("bounds", [{"role": "scheduler"}, {"node": "a"}])
def test_only_an_operator_turns_checks_off_or_lowers_the_count(cluster, bounds):
    cluster.post(node(checks=True, devices=["0", "1"]))
    client = caller(cluster, **bounds)
    assert "checks of 'a'" in refusal(client, node(checks=False))
    for fields in ({"devices": ["0"]}, {"devices": [], "observed": False}, {"device_count": 1, "observed": False}):
        send(client, node(**fields))
        assert len(listed(cluster)["devices"]) == 2
    send(caller(cluster, "operator"), node(checks=False, device_count=1))
    assert (listed(cluster)["checks"], len(listed(cluster)["devices"])) == (False, 1)


def test_merging_nodes_sheds_neither_checks_nor_devices(cluster):
    cluster.post(node(checks=True), node("b", devices=["0", "1"]), node("bare"))
    scheduler = caller(cluster, "scheduler")
    assert "checks of 'a'" in refusal(scheduler, node("bare", aliases=["a"]))
    assert "devices from 'b'" in refusal(scheduler, node("bare", aliases=["b"]))
    send(scheduler, node("a.lan", aliases=["a"]))
    assert listed(cluster, "a.lan")["checks"]


def test_only_an_operator_changes_what_a_hold_is_on(cluster):
    instance = {"id": "2", "parent": "0"}
    cluster.post(
        node(aliases=["a.lan"], devices=[GPU_0, GPU_1, instance]),
        node("b"),
        {**HOLD, "node": "a", "device": "1"},
        {**HOLD, "node": "unlisted", "device": "1"},
    )
    scheduler = caller(cluster, "scheduler")
    for entry in (
        node(aliases=[]),
        node(aliases=["a.lan", "b"]),
        node(devices=[GPU_0, "7"]),
        node(devices=[GPU_0 | {"id": "1"}, GPU_1 | {"id": "0"}]),
        node(devices=[{"id": "0", "aliases": ["GPU-bbbb"]}, "1"]),
        node(devices=["0", {"id": "1", "aliases": []}]),
        node(devices=["0", "1", instance | {"parent": "1"}]),
        node(devices=["0", {"id": "1", "parent": "0"}, "3"]),
        node("unlisted", devices=[{"id": "0", "aliases": ["1"]}]),
    ):
        assert "only an operator" in refusal(scheduler, entry), entry
    send(caller(cluster, "operator"), node(devices=[GPU_0 | {"id": "1"}, GPU_1 | {"id": "0"}]))


def test_a_hold_keeps_no_agent_from_telling_of_a_new_part_or_a_missing_one(cluster):
    cluster.post({**HOLD, "node": "a", "device": "0000:9B:00.0"})
    agent = caller(cluster, node="a")
    send(agent, node(checks=True, devices=[GPU_0, GPU_1]))
    send(agent, node(checks=True, devices=[GPU_0, {"id": "1", "aliases": ["0000:9b:00", "GPU-cccc"], "serial": "new"}]))
    send(agent, node(checks=True, devices=[GPU_0]))
    assert [fault["code"] for fault in cluster.get("/nodes/a")["faults"]] == ["gpu-missing"]
    assert [hold["device"] for hold in cluster.get("/holds")["items"]] == ["1"]


def test_no_batch_moves_a_hold_in_steps_that_each_look_harmless(cluster):
    cluster.post(node(devices=["0", "1"]), {**HOLD, "node": "a", "device": "1"})
    steps = node(aliases=["new"]), node("new", devices=[{"id": "0", "aliases": ["1"]}, "2"])
    send(caller(cluster, "scheduler"), *steps)
    assert [hold["device"] for hold in cluster.get("/holds")["items"]] == ["1"]


def test_only_an_operator_changes_what_a_window_is_on(cluster):
    cluster.post(
        node(rack="r1"),
        node("b", rack="r2"),
        node("c", domains={"leaf": "l1"}),
        {**WINDOW, "rack": "R1", "domain": "leaf=l1", "nodes": ["named"]},
    )
    scheduler = caller(cluster, "scheduler")
    for entry in (
        node(rack="r2"),
        node(domains={"rack": ""}),
        node("b", rack="r1"),
        node("c", domains={"Leaf": "l2"}),
        node("b", aliases=["a"]),
        node("b", aliases=["NAMED"]),
    ):
        assert "only an operator" in refusal(scheduler, entry), entry
    send(scheduler, node(rack="r1", domains={"spine": "s1"}), node("b", rack="r3"), node("new", rack="r1"))


def test_what_was_sent_before_the_upgrade_is_a_duplicate_and_no_conflict(service, cluster):
    entry = node(id="1", source="sync", rack="r1")
    with connect(service.database_url) as connection:
        append_entries(connection, cluster.name, parse_entry(entry))
    for role in ("scheduler", "operator"):
        assert send(caller(cluster, role), entry)["duplicates"] == 1


def test_a_job_s_token_stays_within_the_scheduler_s_allocation(cluster):
    send(caller(cluster, "scheduler"), job("ab", user="ann", by_owner=True))
    owner = caller(cluster, job="j")
    for _ in range(2):
        for entry in (job("ax"), job("a", standby=["x"])):
            assert "did not give this job the node 'x'" in refusal(owner, entry)
        send(owner, job("a", standby=["b"], user="bob"))
        assert cluster.get("/jobs/j")["user"] == "ann"
        send(owner, {"type": "job_end", "job": "j"})


def test_a_registration_that_awaits_the_fold_is_left_to_the_fold(make_stack):
    stack = make_stack()
    cluster = stack.cluster()
    cluster.post(job("a", attempt=0))
    stack.workers[0].kill()
    cluster.post(job("bc", attempt=1), wait=None)
    for nodes in ("c", "a"):
        assert caller(cluster, job="j").post("/entries", json=job(nodes, attempt=1)).status_code == 202
    stack.add_worker()
    cluster.settle()
    assert [pod["node"] for pod in cluster.get("/jobs/j")["nodes"]] == ["c"]


def test_with_no_scheduler_the_user_is_the_token_s_maker(service, cluster):
    wanted = {"name": cluster.name, "role": "reporter", "cluster": cluster.name, "job": "j"}
    owner = service.client(service.http.post("/v1/tokens", json=wanted).json()["token"])
    assert owner.post(cluster.path + "/entries?wait=30", json=job("a", user="someone-else")).is_success
    assert cluster.get("/jobs/j")["user"] == "admin"


def test_a_job_s_token_hides_no_fault_and_holds_up_no_repair_of_another_job(cluster):
    cluster.post(job("a", "victim"))
    owner = caller(cluster, job="j")
    assert "may set none" in refusal(owner, job("a", filters={"levels": {"SeparateNPU": 60}}))
    send(owner, job("a", reschedule="observe"))
    cluster.post(report("a", code="E1", level="FreeRestartNPU"))
    assert [each["action"] for each in cluster.post({"type": "job_end", "job": "victim"})["decisions"]] == ["repair"]


def test_a_filter_of_over_a_day_is_refused(cluster):
    too_long = cluster.http.post("/entries", json=job("a", filters={"codes": {"E1": 86_401}}))
    assert "at most a day" in problem(too_long, 422)["detail"]
    cluster.post(job("a", filters={"codes": {"E1": "1d"}}))


def test_a_bound_token_s_answers_show_no_other_job(cluster):
    cluster.post(job("a", "secret"), job("b", "secret-too", filters={"codes": {"E1": 600}}))
    answer = send(caller(cluster, node="a"), report("a", code="xid-79"))
    assert answer["decisions"] and "secret" not in json.dumps(answer)
    cluster.post(report("b", code="E1", level="SeparateNPU"))
    answer = send(caller(cluster, job="j"), job("b"))
    assert {each.get("job") for each in answer["decisions"]} == {"j"}
    assert {"secret", "secret-too"} <= {each.get("job") for each in cluster.decisions()}


def test_a_bound_token_uses_up_no_other_sender_s_ids(cluster, tmp_path):
    ids = {"source": "agent", "id": "1"}
    for client, entry in (
        (caller(cluster, job="j"), job("z", **ids)),
        (caller(cluster, node="a"), report("a", **ids)),
        (caller(cluster, node="b"), report("b", **ids)),
        (caller(cluster), report("c", **ids)),
    ):
        assert send(client, entry)["accepted"] == 1
    assert send(caller(cluster, node="A"), report("a", **ids))["duplicates"] == 1
    assert len(logged(cluster)) == 4
    cluster.run("export", tmp_path / "log.jsonl")
    replayed = cluster.service.run("replay", tmp_path / "log.jsonl", "--json").stdout
    assert {json.loads(line).get("node") for line in replayed.splitlines()} >= {"a", "b", "c"}
