"""Entries that are far more work than their bytes suggest."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from faultledger.api.ingest.weights import Scales
from faultledger.client import Client
from faultledger.core.engine import Engine, opening_entries
from faultledger.formats.parsing import parse_entry
from tests.api.checks import logged, problem, report
from tests.support import run_cli

TERMS = {"for": "1h", "reason": "planned"}


def names(count, prefix="n"):
    return [f"{prefix}{number}" for number in range(count)]


def job(count, name="j", **fields):
    return {"type": "job", "job": name, "nodes": names(count), **fields}


def fault(**fields):
    return {"type": "agent", "job": "j", "message": "fault", **fields}


def campaign(**fields):
    return {"type": "test", "name": "c", "task": "t", "reason": "planned", **fields}


def window(**fields):
    return {"type": "window", "name": "w", **TERMS, **fields}


@pytest.mark.parametrize(
    ("folded", "request_", "weights"),
    [
        ([], [job(8), {"type": "hold", "node": "a"}, {"type": "silence", "node": "a", **TERMS}], [0, 0, 0]),
        ([], [job(200), job(1), job(1)], [10, 10, 0]),
        ([], [campaign(nodes=names(50)), campaign(nodes=["a"]), {"type": "end_campaign", "name": "C"}], [50, 1, 50]),
        ([campaign(nodes=names(50))], [{"type": "resume_campaign", "name": "c"}], [50]),
        ([job(200)], [job(200), {"type": "stress_test", "job": "J"}, {"type": "job_end", "job": "j"}], [20, 10, 10]),
        ([job(1, standby=names(200, "s"))], [job(1), job(1, standby=[]), job(1)], [20, 10, 0]),
        (
            [{"type": "node", "node": node, "rack": "r1"} for node in names(50)],
            [window(rack="R1"), window(nodes=["a"]), window(domain="rack=r1", name="v")],
            [50, 51, 50],
        ),
        ([window(nodes=names(40))], [{"type": "policy", "policy": {}}, {"type": "resume_checks"}], [110, 10]),
        ([window(nodes=names(40))], [{"type": "end_window", "name": "w"}] * 2, [40, 0]),
        ([{"type": "hold", "node": "a", "device": d} for d in names(50)], [{"type": "release", "node": "a"}], [5]),
        ([], [fault(ranks=[0]), fault(ranks=list(range(1000))), fault(lost=names(100))], [0, 5, 5]),
        ([], [{"type": "node", "node": "a", "device_count": count} for count in (8, 1024)], [0, 32]),
    ],
)
def test_an_entry_weighs_what_it_reaches(folded, request_, weights):
    engine = Engine()
    for position, entry in enumerate([*opening_entries("default"), *map(parse_entry, folded)], 1):
        engine.apply(position, position, entry)
    assert list(map(Scales(engine.state, {}).weigh, map(parse_entry, request_))) == weights


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        (lambda: [job(1, standby=names(5000, "s")), *[job(1)] * 1000], "the limit is 20,000"),
        (lambda: [job(500)] * 500, "the limit is 20,000"),
        (lambda: [job(1000)] * 1000, "over 400,000 nodes"),
        (lambda: [fault(lost=names(1000))] * 500, "over 400,000 nodes"),
        (lambda: [window(nodes=names(5000))] * 3, "weighs 25,000"),
        (lambda: [{"type": "hold", "node": "a", "device": d, **TERMS} for d in names(1000)], "the limit is 20,000"),
        (lambda: [{"type": "policy", "policy": {}}] * 10_000, "over 10 policies"),
        (lambda: [{"type": "policy", "policy": {}}] * 11, "over 10 policies"),
        (lambda: [{"type": "silence", "code": code, **TERMS} for code in names(1001)], "1,000 silences"),
        (lambda: [report(), window(nodes=names(10_001))], "does not know"),
    ],
)
def test_a_batch_that_is_too_much_work_is_refused_whole(cluster, entries, words):
    refusal = problem(cluster.http.post("/entries", json=entries()), 413)
    assert words in refusal["detail"] and refusal["split"]
    assert logged(cluster) == []


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("node,device,code\n" + "n[0-99999],[0-1],xid-79\n" * 5000, "200,000 names in its host lists"),
        ("type,job,nodes\n" + "job,j,n[0-99998]\n" * 5000, "200,000 names in its host lists"),
        ("node,code,message\nn[0-9999],xid-79," + "m" * 60_000 + "\n", "over 64 MiB of entries"),
    ],
    ids=("rejected rows", "jobs", "a long message"),
)
def test_a_small_table_cannot_stand_for_unbounded_work(cluster, body, words):
    assert words in problem(cluster.http.post("/ingest/csv", content=body), 413)["detail"]
    assert logged(cluster) == []


@pytest.mark.parametrize("order", [window, campaign])
def test_an_order_for_names_that_nobody_knows_is_rejected(cluster, order):
    cluster.settle()
    [rejected] = problem(cluster.http.post("/entries", json=order(nodes=names(200_000))), 422)["rejected"]
    assert rejected["field"] == "nodes"
    assert "200,000 nodes that the cluster does not know; the limit is 10,000" in rejected["reason"]
    assert logged(cluster) == []


def test_a_cluster_has_a_limit_on_silences_that_every_fault_is_compared_with(cluster):
    cluster.post(*({"type": "silence", "name": code, "code": code, **TERMS} for code in names(1000)))
    cluster.get("/status")
    refusal = problem(cluster.http.post("/entries", json={"type": "silence", "node": "gpu-*", **TERMS}), 422)
    assert "1,000 silences that do not name one node" in refusal["detail"]
    cluster.post({"type": "silence", "node": "gpu-1", **TERMS}, {"type": "silence", "name": "n1", "code": "e", **TERMS})


def test_a_jobs_token_may_give_the_fold_less_work_than_a_schedulers(service, cluster):
    owner = service.client(service.new_token("reporter", cluster.name, job="j"))

    def post(entries):
        return owner.post(cluster.path + "/entries", json=entries)

    for batch in ([job(1000)] * 50, [job(1)] * 4001):
        refusal = problem(post(batch), 413)
        assert "the limit is 4,000" in refusal["detail"] and refusal["split"]
    for entry in (job(25_001), job(1, standby=names(25_000, "s"))):
        assert "the limit for a job's token is 25,000" in problem(post(entry), 422)["detail"]
    assert logged(cluster) == []
    cluster.post(job(25_001), wait=120)
    assert post(job(25_001)).status_code == 202


@pytest.mark.parametrize(
    ("role", "bounds", "standby", "rate"),
    [("scheduler", {}, 200_000, "5,000"), ("reporter", {"job": "j"}, 24_000, "1,000")],
)
def test_many_small_requests_are_paced_by_their_weight_and_hold_up_no_other_sender(
    make_stack, role, bounds, standby, rate
):
    stack = make_stack(workers=0)  # so the job's size is known only from its request
    cluster = stack.cluster()
    owner = stack.client(stack.new_token(role, cluster.name, **bounds))

    def place(entry):
        return owner.post(cluster.path + "/entries", json=entry)

    assert place(job(1, standby=names(standby, "s"))).status_code == 202
    with ThreadPoolExecutor(20) as threads:
        answers = list(threads.map(place, [job(1)] * 20))
    refusals = [answer for answer in answers if answer.status_code != 202]
    assert refusals and all(f"weigh {rate} a second" in problem(each, 429)["detail"] for each in refusals)
    assert all(int(each.headers["retry-after"]) >= 1 for each in refusals)
    cluster.post(job(100, "other"), report(), wait=None)

    # Its nodes may be in the log, though no worker has folded them.
    cluster.post(*({"type": "node", "node": node} for node in names(5)), wait=None)
    assert "not yet folded" in problem(cluster.http.post("/entries", json=window(nodes=names(10_005))), 429)["detail"]


def test_the_client_and_send_split_a_heavy_batch_and_keep_its_order(service, tmp_path):
    entries = [job(1, standby=names(1000, "s"), id="first"), *(job(1, id=id) for id in names(220))]
    entries[200] = {"type": "job", "job": "j"}
    sent, appended = service.cluster(), service.cluster()
    problem(sent.http.post("/entries", json=entries), 413)
    (file := tmp_path / "jobs.jsonl").write_text("\n".join(map(json.dumps, entries)))
    done = sent.run("send", file, check=False)
    assert "220 accepted, 0 duplicates, 1 rejected" in done.stdout and "201" in done.stderr
    with Client(service.api_url, service.token, cluster=appended.name) as client:
        receipt = client.append(entries, wait=60)
    assert (receipt.accepted, [each.index for each in receipt.rejected], receipt.folded) == (220, [200], True)
    for cluster in (sent, appended):
        assert [each["id"] for each in logged(cluster)] == [each["id"] for each in entries if "id" in each]


@pytest.mark.slow
def test_the_largest_real_work_passes(cluster):
    nodes = names(16_000)
    for part in (nodes[:8000], nodes[8000:]):
        cluster.post(*({"type": "node", "node": node, "device_count": 8} for node in part), wait=120)
    pods = [{"node": node, "devices": names(8, "")} for node in nodes[:12_500]]
    for _ in range(2):
        cluster.post({"type": "job", "job": "llm", "nodes": pods, "standby": nodes[12_500:]}, wait=120)
    cluster.post({"type": "job_end", "job": "llm"}, wait=120)
    cluster.run("window", "book", "n[0-15999]", "--for=1h", "--name=w", "--reason=power", "--wait=0")
    cluster.settle(120)
    assert len(cluster.get("/holds")["items"]) == 16_000
    cluster.run("window", "end", "w", "--reason=done", "--wait=0")
    cluster.settle(120)
    assert cluster.get("/holds")["items"] == []


def test_an_old_log_is_read_without_these_limits(tmp_path):
    policies = [{"type": "policy", "policy": {}}] * 11
    silences = [{"type": "silence", "code": code, **TERMS} for code in names(1001)]
    entries = [*policies, *silences, window(nodes=names(10_001))]
    (file := tmp_path / "old.jsonl").write_text("\n".join(json.dumps({"at": 1e9, **each}) for each in entries))
    assert run_cli("replay", file).stdout.count("cordon") >= 10_001
