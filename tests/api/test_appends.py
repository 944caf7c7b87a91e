import codecs
import gzip
import json

import pytest

from tests.api.checks import logged, problem, report

TWO = [report("a", message="héllo"), report("b")]
LINES = "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in TWO)
FORM = {"content-type": "application/x-www-form-urlencoded"}
BODIES = {
    "array": (json.dumps(TWO).encode(), {"content-type": "application/json"}),
    "indented array": (json.dumps(TWO, indent=2).encode(), {}),
    "lines": (LINES.encode(), {"content-type": "application/x-ndjson"}),
    "lines called JSON": (LINES.encode(), {"content-type": "application/json"}),
    "lines from curl --data-binary": (LINES.encode(), FORM),
    "lines from curl -d @file, which drops the line ends": (LINES.replace("\n", "").encode(), FORM),
    "lines from Windows": (codecs.BOM_UTF8 + LINES.replace("\n", "\r\n\r\n").encode(), {}),
    "lines from PowerShell": (LINES.encode("utf-16"), {}),
    "objects from jq": ("\n".join(json.dumps(entry, indent=2) for entry in TWO).encode(), {}),
    "gzip": (gzip.compress(LINES.encode()), {"content-encoding": "gzip"}),
    "a .gz file of two members": (b"".join(gzip.compress(line.encode()) for line in LINES.splitlines(True)), FORM),
}


@pytest.mark.parametrize("form", BODIES)
def test_a_batch_is_read_in_any_form_on_every_path(cluster, form):
    body, headers = BODIES[form]
    for path in ("/entries", "/reports", "/entries?wait=0"):
        response = cluster.http.post(path, content=body, headers=headers)
        assert response.status_code == 202, response.text
        assert response.json()["accepted"] == 2
    chunked = cluster.http.post("/entries", content=iter([body[:9], body[9:]]), headers=headers)
    assert chunked.json()["accepted"] == 2
    assert [(entry["node"], entry.get("message")) for entry in logged(cluster)] == [("a", "héllo"), ("b", None)] * 4


@pytest.mark.parametrize("indent", [None, 2])
def test_one_object_is_committed_before_the_answer(cluster, indent):
    answer = cluster.http.post("/reports", content=json.dumps(report(labels={"a": "b"}), indent=indent), headers=FORM)
    rows = cluster.sql("SELECT position FROM ledger.log WHERE cluster = %(cluster)s AND type = 'report'")
    assert answer.json() == {"accepted": 1, "duplicates": 0, "rejected": [], "position": rows[0]["position"]}


def test_a_long_batch_keeps_its_order_and_names_each_bad_entry(cluster):
    bad = [249, 500, 799]  # the reports between the first two are parsed together
    reports = [{"node": "" if index in bad else f"n{index}", "code": "x"} for index in range(800)]
    answer = cluster.http.post("/reports", json=reports).json()
    assert [rejection["index"] for rejection in answer["rejected"]] == bad
    assert [entry["node"] for entry in logged(cluster)] == [report["node"] for report in reports if report["node"]]


@pytest.mark.parametrize(("start", "between", "end"), [(b"[", b" , ", b"]"), (b"", b"\n", b""), (b"", b"", b"")])
def test_a_bad_entry_is_rejected_alone(cluster, start, between, end):
    pieces = [
        rb'{"node": "good-1", "code": "x", "message": "\ud83d\ude00 \\ud800 }{"}',
        rb'{"node": "a", "code": "x", "time": "yesterday"}',
        rb'{"node": "a", "code": "x", "message": "\ud800"}',
        rb'{"node": "a\u0000", "code": "x"}',
        b'{"node": "%b", "code": "x"}' % (b"n" * 257),
        b'{"node": "a", "code": "x", "message": "\xff"}',
        rb'{"node": "a", "code": "x", "\udc00": 1}',
        rb'{"type": "tick"}',
        rb'{"node": "good-2", "code": 80E01801, "device": 3}',
    ]
    response = cluster.http.post("/entries", content=start + between.join(pieces) + end)
    assert response.status_code == 202, response.text
    fields = {rejection["index"]: rejection["field"] for rejection in response.json()["rejected"]}
    assert fields == {1: "time", 2: "message", 3: "node", 4: "node", 5: None, 6: r"\udc00", 7: "type"}
    first, last = logged(cluster)
    assert first["message"] == "😀 \\ud800 }{"
    assert (last["code"], last["device"]) == ("80E01801", "3")


@pytest.mark.parametrize("broken", ['{"node": "cut', "not json", '{"node": "a", "labels": {'])
def test_a_broken_first_line_costs_no_other_line(cluster, broken):
    answer = cluster.http.post("/entries", content=f"{broken}\n{LINES}").json()
    assert (answer["accepted"], [rejection["index"] for rejection in answer["rejected"]]) == (2, [0])


def test_duplicates_and_conflicts_keep_their_indexes(cluster):
    cluster.post(report(id="1"), report(id="2"))
    batch = [{"node": "no code"}, report(id="1"), report("other", id="2"), report(id="3"), report(id="3")]
    answer = cluster.http.post("/entries", json=batch).json()
    assert (answer["accepted"], answer["duplicates"]) == (1, 2)
    assert [(each["index"], each["field"]) for each in answer["rejected"]] == [(0, "code"), (2, "id")]
    assert cluster.post(report(id="1"))["duplicates"] == 1
    assert "conflict" in problem(cluster.http.post("/entries", json=report("other", id="1")), 422)["detail"]
    assert [entry["id"] for entry in logged(cluster)] == ["1", "2", "3"]


def test_the_service_sets_position_log_time_and_actor(cluster):
    then = "2020-01-01T00:00:00Z"
    order = {"type": "hold", "node": "a", "reason": "fan", "actor": "forged", "on_behalf_of": "night shift"}
    cluster.post(report(at=then, position=999), order, {"type": "policy", "policy": {}, "defaults": {"guard": None}})
    first, hold, policy = logged(cluster)
    assert first["time"] == then and first["at"] > "2025" and first["position"] < 999
    assert (hold["actor"], hold["on_behalf_of"], policy["actor"]) == ("admin", "night shift", "admin")
    assert policy["defaults"]["guard"] and "xid-79" in policy["defaults"]["codes"]


@pytest.mark.parametrize("reason", [{}, {"reason": " "}])
def test_an_order_needs_a_reason(cluster, reason):
    refusal = problem(cluster.http.post("/entries", json={"type": "release", "node": "a", **reason}), 422)
    assert refusal["rejected"][0]["field"] == "reason"


def test_reports_takes_nothing_else(cluster):
    answer = cluster.http.post("/reports", json=[{"type": "node", "node": "a"}, report()]).json()
    assert answer["accepted"] == 1 and "/entries" in answer["rejected"][0]["reason"]


def test_wait_gives_the_decisions_of_these_entries_only(cluster):
    cluster.post(report("earlier"), wait=None)
    answer = cluster.post(report("mine", id="1"))
    assert [(each["action"], each["node"]) for each in answer["decisions"]] == [("isolate", "mine")]
    assert cluster.post(report("mine", id="1"))["decisions"] == []


def test_ingest_reads_another_format_with_its_options(cluster):
    table = "Host,code,time\ngpu-1,xid-54,2026-01-01 08:00\ngpu-2,xid-54,never\n"
    options = {"map": "Host=node", "timezone": "+08:00", "wait": 30}
    answer = cluster.http.post("/ingest/csv", params=options, content=gzip.compress(table.encode())).json()
    assert [decision["node"] for decision in answer["decisions"]] == ["gpu-1"]
    assert answer["rejected"][0]["index"] == 1 and "line 3" in answer["rejected"][0]["reason"]
    assert logged(cluster)[0]["time"] == "2026-01-01T00:00:00Z"


def test_ingest_of_nothing_is_no_error(cluster):
    response = cluster.http.post("/ingest/kernel?node=a", content="[ 1.5] usb 1-1: new device\n")
    assert (response.status_code, response.json()["accepted"]) == (202, 0)


@pytest.mark.slow
def test_ingest_knows_the_kernel_patterns_that_the_service_is_given(make_stack, tmp_path):
    (tmp_path / "patterns.yaml").write_text("- {code: hca-dead, match: 'ourhca: dead', level: SeparateNPU}")
    cluster = make_stack(env={"FAULTLEDGER_KERNEL_PATTERNS": str(tmp_path / "patterns.yaml")}).cluster()
    answer = cluster.http.post("/ingest/kernel?node=a&wait=30", content="[ 1.5] ourhca: dead\n").json()
    assert [(decision["action"], decision["codes"]) for decision in answer["decisions"]] == [("isolate", ["hca-dead"])]


def test_ingest_names_a_misspelt_format_or_option(cluster):
    assert "'kernel'" in problem(cluster.http.post("/ingest/kernal", content="x"), 404)["detail"]
    assert "'timezone'" in problem(cluster.http.post("/ingest/csv?time_zone=UTC", content="x"), 400)["detail"]


@pytest.mark.parametrize(
    ("body", "remedy"),
    [("host,err\na,b\n", "?map="), ("node,code,time\na,b,03/04/2026\n", "?date_order=dmy or ?date_order=mdy")],
)
def test_a_reader_names_the_query_parameter_that_settles_it(cluster, body, remedy):
    detail = problem(cluster.http.post("/ingest/csv", content=body), 422)["detail"]
    assert remedy in detail and "--" not in detail
