"""Bad input gets a clear 4xx, and nothing that was refused is stored."""

import gzip
import json
import resource

import psutil
import pytest

from faultledger.api.contract.limits import MAX_BATCH, MAX_BODY, MAX_ENTRY, MIB
from tests.api.checks import logged, problem, report

ONE = json.dumps(report()).encode()
MALFORMED = {
    "empty": (b"", 400, "empty"),
    "no entries": (b"[]", 422, "no entries"),
    "not JSON": (b"node=a&code=b", 422, "not valid JSON"),
    "a cut object": (ONE[:-1], 422, "not valid JSON"),
    "a cut array": (b"[" + ONE + b"," + ONE, 400, "not a JSON array"),
    "a cut wrapper with entries on its lines": (b'{"entries": [\n' + ONE + b"\n", 422, "not valid JSON"),
    "a number": (b"7", 422, "expected an object"),
    "an unknown field": (b'{"node": "a", "code": "b", "devise": "1"}', 422, "did you mean 'device'"),
    "an unknown type": (b'{"type": "hodl", "node": "a"}', 422, "did you mean 'hold'"),
    "damaged gzip": (gzip.compress(ONE)[:-6], 400, "gzip"),
    "too long an array": (b"[" + b",".join([ONE] * (MAX_BATCH + 1)) + b"]", 413, "10,000"),
    "too many lines": ((ONE + b"\n") * (MAX_BATCH + 1), 413, "10,000"),
    "a bad policy entry": (b'{"type": "policy", "policy": {"frequncy": []}}', 422, "did you mean 'frequency'"),
}


@pytest.mark.parametrize("case", MALFORMED)
def test_a_bad_body(cluster, case):
    body, status, words = MALFORMED[case]
    assert words in problem(cluster.http.post("/entries", content=body), status)["detail"]
    assert logged(cluster) == []


def test_an_encoding_that_is_not_understood_or_not_true(cluster):
    problem(cluster.http.post("/entries", content=ONE, headers={"content-encoding": "br"}), 415)
    problem(cluster.http.post("/entries", content=ONE, headers={"content-encoding": "gzip"}), 400)
    assert logged(cluster) == []


def test_a_batch_at_both_limits_is_taken(cluster):
    body = json.dumps([report(code="xid-43", message="m" * 1500)] * MAX_BATCH).encode().ljust(MAX_BODY)
    assert cluster.http.post("/entries", content=body).json()["accepted"] == MAX_BATCH
    problem(cluster.http.post("/entries", content=body + b" "), 413)


@pytest.mark.parametrize("header", ["", "Bearer", "Basic YTpi", "Bearer wrong", "Bearer fl_" + "A" * 43])
def test_a_wrong_token(cluster, header):
    response = cluster.http.post("/entries", content=ONE, headers={"authorization": header})
    problem(response, 401)
    assert response.headers["www-authenticate"] == "Bearer"
    assert logged(cluster) == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("shadow: false\nfrequncy: []\n", "did you mean 'frequency'"),
        ("codes:\n  xid-1: SeperateNPU\n", "did you mean 'SeparateNPU'"),
        ('{"self_heal": "5 parsecs"}', "self_heal"),
        ("codes: [", "line"),
    ],
)
def test_a_bad_policy_leaves_the_old_one(cluster, text, words):
    cluster.put_policy("codes: {80E01801: SeparateNPU}")
    before = cluster.get("/policy")
    assert words in problem(cluster.http.put("/policy", content=text), 422)["detail"]
    problem(cluster.http.put("/policy", content=""), 400)
    assert cluster.get("/policy") == before and before["policy"] == {"codes": {"80E01801": "SeparateNPU"}}
    assert len(logged(cluster)) == 1


def test_a_bad_url(service, cluster):
    problem(service.http.get("/v2/anything"), 404)
    problem(cluster.http.delete("/entries"), 405)
    problem(cluster.http.get("/nodes/a%00b"), 400)
    problem(service.http.put("/v1/clusters/a b"), 422)
    assert "after" in problem(cluster.http.get("/decisions?after=-1"), 400)["detail"]
    assert "wait" in problem(cluster.http.post("/entries?wait=nan", content=ONE), 400)["detail"]
    assert "'devices'" in problem(cluster.http.post("/placements", json={"device": 1}), 422)["detail"]
    assert logged(cluster) == []


def _filled(start: bytes, item: bytes, end: bytes, size: int = MAX_BODY) -> bytes:
    return start + item * ((size - len(start) - len(end)) // len(item)) + end


def _past_the_limits():
    bomb = gzip.compress(bytes(64 * MIB)) * 64
    aliases = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    yield "POST", "/entries", bytes(MAX_BODY + 1), 413
    yield "POST", "/entries", iter([bytes(MIB)] * 40), 413
    yield "POST", "/entries", bomb, 413
    yield "POST", "/ingest/kernel", bomb, 413
    yield "PUT", "/policy", bomb, 413
    yield "POST", "/placements", bomb, 413
    yield "POST", "/entries", _filled(b"[", b"1,", b"1]"), 413
    yield "POST", "/entries", _filled(b"", b"1\n", b""), 413
    yield "POST", "/entries", _filled(b"", b"{}", b""), 413
    yield "POST", "/ingest/jsonl", _filled(b"", b"{}\n", b""), 413
    yield "POST", "/entries", _filled(b"", b"\n", b""), 400
    yield "POST", "/entries", _filled(b"", b"[", b""), 400
    yield "POST", "/entries", _filled(b"[", rb"\ud", b"]"), 400
    yield "POST", "/entries", _filled(b"", b'{"a":', b"", MAX_ENTRY), 422
    yield "POST", "/entries", _filled(b'{"labels":[', b"[],", b"[]]}"), 422
    yield "POST", "/entries", _filled(b'{"labels":[', b"[],", b"[]]}", MAX_ENTRY), 422
    yield "POST", "/entries", json.dumps(report(message="m" * 70_000)), 422
    yield "POST", "/placements", b"[" * 100_000, 400
    yield "PUT", "/policy", aliases, 422
    yield "PUT", "/policy", b"[" * 100_000, 422


@pytest.mark.timeout(300)
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="caps the memory of a running process, as Linux can")
def test_input_past_the_limits_is_refused_under_a_memory_cap(stack):
    cluster = stack.cluster()
    cluster.http.post("/entries", content=gzip.compress(b"[]"))  # starts a thread, whose stack counts as data
    for process in psutil.Process(stack.apis[0].pid).children():
        cap = process.memory_info().data + 400 * MIB
        process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
    for number, (method, path, body, status) in enumerate(_past_the_limits()):
        response = cluster.http.request(method, path, content=body)
        assert response.status_code == status, (number, response.text[:300])
        assert len(problem(response, status)["detail"]) < 500
    assert logged(cluster) == []
    assert cluster.post(report())["accepted"] == 1
