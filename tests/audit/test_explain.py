import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.audit.histories import DATABASE_ONLY, REST_ONLY, report, write_lines
from tests.support import Cluster

START = datetime(2026, 3, 1, tzinfo=UTC)
POLICY = {"guard": {"max_nodes": 2}, "codes": {"fan": "SeparateNPU"}}


def at(seconds: float) -> str:
    return (START + timedelta(seconds=seconds)).isoformat()


HISTORY = [
    (0, {"type": "policy", "policy": POLICY, "actor": "sre", "reason": "fans matter"}),
    (0, {"type": "node", "node": "Lemon", "devices": ["0", "1"], "aliases": ["lemon.example"]}),
    *((t, report("lemon", "fan", "recover" if t % 200 == 0 else "occur", device="0")) for t in range(100, 700, 100)),
    (700, report("lemon", "slow", device="1", message="half \x1b[31mspeed")),
    (800, report("late", "fan", "recover")),
    (801, report("late", "fan", time=at(790))),
    (900, report("flap", "81078603")),
    (905, report("flap", "81078603", "recover")),
    (1000, {"type": "job", "job": "Llm", "nodes": [{"node": "j1"}, {"node": "j2"}]}),
    (1001, report("j1", "site-7", level="RestartBusiness", ttl=180)),
    (1002, report("j2", "site-7", level="RestartBusiness", ttl=180)),
    (1100, {"type": "job", "job": "llm", "nodes": [{"node": "j3"}, {"node": "j4"}]}),
    (1200, {"type": "job_end", "job": "llm"}),
    (1300, report("second", "fan")),
    (1301, report("third", "fan")),
    (1400, {"type": "hold", "node": "rack/1", "actor": "sre", "reason": "new fans"}),
    (1500, report("old-name", "slow")),
    (1600, {"type": "node", "node": "new-name", "aliases": ["old-name"]}),
    (1700, {"type": "policy", "policy": POLICY | {"probation": "1h"}}),
]


@pytest.fixture(scope="module")
def past(service, tmp_path_factory):
    file = write_lines(tmp_path_factory.mktemp("explain") / "h.jsonl", [{"at": at(t), **e} for t, e in HISTORY])
    service.run("import", file, "--cluster", "explained")
    return Cluster(service, "explained")


def kinds(answer):
    return [event["action"] or event["kind"] for event in reversed(answer["timeline"])]


def test_a_quarantine_shows_its_reports_rule_counts_and_policy(past):
    answer = past.get("/nodes/LEMON.example/explain", at=at(550))
    [why] = answer["standings"]
    assert (answer["node"], answer["node_action"]) == ("Lemon", "isolate")
    assert why["decision"]["rule"] == "repeat-offender"
    assert [entry["at"][11:19] for entry in why["entries"]] == ["00:01:40", "00:05:00", "00:08:20"]
    assert [fault["counted"] for fault in why["faults"]] == [f"repeat-offender: {n} of 3 within 24h" for n in (1, 2, 3)]
    policy = why["policy"]
    assert (policy["version"], policy["actor"], policy["reason"]) == (2, "sre", "fans matter")
    assert policy["settings"]["frequency"][0]["times"] == 3 and list(policy["settings"]["codes"]) == ["fan"]
    assert past.get(f"/decisions/{why['decision']['seq']}/explain") == why


def test_now(past):
    answer = past.get("/nodes/lemon/explain")
    assert [(why["decision"]["device"], why["decision"]["action"]) for why in answer["standings"]] == [
        ("0", "isolate"),
        ("1", "degrade"),
    ]
    assert [fault["code"] for fault in answer["faults"]] == ["slow"]
    assert [quarantine["rule"] for quarantine in answer["quarantines"]] == ["repeat-offender"]
    assert past.get("/nodes/lemon/explain", at=at(10**6))["standings"] == answer["standings"]


@pytest.mark.parametrize(
    ("seconds", "action", "open_faults"),
    [(-5, "release", 0), (100, "isolate", 1), (199, "isolate", 1), (200, "release", 0)],
)
def test_any_past_time(past, seconds, action, open_faults):
    answer = past.get("/nodes/lemon/explain", at=at(seconds))
    assert (answer["node_action"], len(answer["faults"])) == (action, open_faults)
    assert kinds(answer) == ["opened", "isolate", "closed", "release"][: max(0, seconds // 100 * 2)]


@pytest.mark.parametrize(
    ("node", "kind", "words"),
    [
        ("late", "late", ""),
        ("flap", "opened", "hidden by the duration filter"),
        ("flap", "hidden", "20s"),
        ("j1", "job_to_blame", "not counted"),
        ("third", "guard", "held back"),
    ],
)
def test_why_a_report_led_to_nothing(past, node, kind, words):
    events = past.get(f"/nodes/{node}/explain")["timeline"]
    assert [event for event in events if event["kind"] == kind and words in event["text"]], events


def test_what_the_guard_holds_back(past):
    [why] = past.get("/nodes/third/explain")["standings"]
    assert (why["decision"]["wanted"], why["policy"]["settings"]["guard"]) == ("isolate", {"max_nodes": 2})


def test_history_under_an_earlier_name(past):
    assert past.get("/nodes/new-name/explain", at=at(1550))["node_action"] == "degrade"
    assert past.get("/nodes/old-name/explain")["node"] == "new-name"


def test_shadow_decisions_stand_only_while_their_shadow_mode_lasts(cluster):
    def explained(**when):
        answers = [cluster.get(f"/nodes/{node}/explain", **when) for node in "ab"]
        return [[(w["decision"]["seq"], w["decision"]["action"]) for w in each["standings"]] for each in answers]

    cluster.post(report("a", "xid-54"), report("b", "xid-63"))
    cluster.put_policy({"shadow": True, "codes": {"xid-54": "NotHandle", "xid-63": "SeparateNPU"}})
    in_shadow = cluster.decisions()[-1]["time"]
    assert explained() == [[], [(3, "isolate")]]
    for policy in ({"shadow": False}, {"shadow": True}):
        cluster.put_policy(policy)
        assert explained() == explained(at=datetime.now(UTC).isoformat()) == [[(1, "isolate")], []]
    assert explained(at=in_shadow) == [[], [(3, "isolate")]]


def test_the_timeline_is_cut_at_the_limit(past):
    whole, cut = past.get("/nodes/lemon/explain"), past.get("/nodes/lemon/explain", limit=3)
    assert (whole["more"], cut["more"], cut["timeline"]) == (False, True, whole["timeline"][:3])


def test_every_decision_can_be_explained(past):
    for decision in past.decisions():
        why = past.get(f"/decisions/{decision['seq']}/explain")
        assert why["decision"] == decision
        assert {entry["position"] for entry in why["entries"]} >= set(decision["causes"])
        assert why["policy"]["position"] == 3


def test_the_recoveries_of_a_job_that_has_ended(past):
    [recovery] = past.get("/jobs/LLM/recoveries")["items"]
    assert (recovery["outcome"], recovery["seconds"]) == ("recovered", 99)
    assert [step["action"] for step in recovery["steps"]] == ["reschedule", "recovered"]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/nodes/nobody/explain", 404),
        ("/nodes/lemon/explain?at=tuesday", 400),
        ("/nodes/lemon/explain?at=2999-01-01", 400),
        ("/nodes/lemon/explain?limit=0", 400),
        ("/decisions/9999/explain", 404),
        ("/jobs/nothing/recoveries", 404),
    ],
)
def test_refusals(past, path, status):
    assert past.http.get(path).status_code == status


def test_the_command(past):
    text = past.run("explain", "lemon", env=REST_ONLY).stdout
    assert "Lemon: isolate" in text and "3 of 3 within 24h" in text and "version 2" in text
    assert "\x1b" not in text
    assert "new fans" in past.run("explain", "rack/1", env=REST_ONLY).stdout
    job_decision = next(decision for decision in past.decisions() if "job" in decision)
    assert "reschedule job Llm" in past.run("explain", "--decision", job_decision["seq"]).stdout
    direct = past.run("explain", "lemon", "--at", at(550), "--limit", 50, "--json", env=DATABASE_ONLY)
    assert json.loads(direct.stdout) == past.get("/nodes/lemon/explain", at=at(550))
    assert "either a node or a decision" in past.run("explain", check=False).stderr


def texts(answer, kind):
    return [event["text"] for event in reversed(answer["timeline"]) if event["kind"] == kind]


def order(kind, reason, **fields):
    return {"type": kind, "actor": "olga", "reason": reason, **fields}


SHIFT = [
    (0, {"type": "policy", "policy": {"guard": None}}),
    (0, {"type": "node", "node": "a", "rack": "r1", "aliases": ["a.example"], "devices": ["0", "1"]}),
    (0, {"type": "node", "node": "spare", "rack": "r2"}),
    (10, report("a", "fan", level="SubHealthFault", device="0")),
    (20, report("A.example", "fan", device="0", count=3)),
    (21, report("a", "fan", device="0", time=at(5))),
    (22, report("a", "fan", device="1")),
    (30, report("a", "fan", level="SeparateNPU", device="0")),
    (40, order("hold", "RMA 4711", node="a.example", name="rma")),
    (41, order("silence", "firmware", rack="r*", name="flash", **{"for": 600})),
    (42, order("silence", "elsewhere", node="b*", **{"for": 600})),
    (43, order("unsilence", "flashed", name="flash")),
    (44, order("window", "recabling", rack="R1", **{"for": 60, "from": at(9000)})),
    (50, report("a", "fan", "recover", device="0")),
    (150, order("unhold", "part fitted", node="a", name="rma")),
    (200, {"type": "job", "job": "npu", "nodes": ["t", "c"], "user": "ursula"}),
    (201, report("t", "8C1F860B")),
    (202, report("c", "81078603")),
    (300, {"type": "job_end", "job": "npu"}),
    (310, {"type": "job", "job": "npu", "nodes": ["a.example"]}),
    (400, order("retire", "sold", node="spare")),
    (500, {"type": "node", "node": "spare"}),
    (600, order("retire", "sold for good", node="spare")),
]


@pytest.fixture(scope="module")
def shift(service, tmp_path_factory):
    file = write_lines(tmp_path_factory.mktemp("shift") / "h.jsonl", [{"at": at(t), **e} for t, e in SHIFT])
    service.run("import", file, "--cluster", "shift")
    return Cluster(service, "shift")


@pytest.mark.parametrize(
    ("seconds", "level", "repeats"), [(15, "SubHealthFault", 0), (25, "SubHealthFault", 3), (35, "SeparateNPU", 4)]
)
def test_a_past_time_has_the_level_and_repeats_of_that_time(shift, seconds, level, repeats):
    fault = shift.get("/nodes/a/explain", at=at(seconds))["faults"][0]
    assert (fault["level"], fault["repeats"], fault["exact"]) == (level, repeats, True)


def test_a_past_level_does_not_depend_on_the_wording_of_a_note(cluster):
    for level in ("SubHealthFault", "PreSeparateNPU", "SeparateNPU"):
        cluster.post(report("a", "fan", level=level))
    reword = "UPDATE ledger.events SET text = 'other words' WHERE cluster = %(cluster)s AND kind = 'level' RETURNING 1"
    cluster.run("rebuild")
    assert len(cluster.sql(reword)) == 2
    past = [cluster.get("/nodes/a/explain", at=each["time"])["faults"] for each in cluster.decisions()]
    assert [fault["level"] for [fault] in past] == ["SubHealthFault", "PreSeparateNPU", "SeparateNPU"]


def test_the_timeline_has_every_order_even_one_that_changed_no_standing(shift):
    assert texts(shift.get("/nodes/a/explain"), "order") == [
        "olga set the hold 'rma' at cordon until it is lifted: RMA 4711",
        "olga set the silence 'flash' on rack r* for 10m: firmware",
        "olga ended the silence 'flash': flashed",
        "olga booked the window 'window-15' for 60s from 2026-03-01T02:30:00.000000Z: recabling",
        "olga ordered the hold 'rma' lifted: part fitted",
    ]
    assert len(texts(shift.get("/nodes/a/explain", at=at(41)), "order")) == 2


def test_the_timeline_marks_when_the_whole_node_went_out_and_came_back(shift):
    marked = [event for event in shift.get("/nodes/a/explain")["timeline"] if event["outage"]]
    assert [(e["outage"], e["time"][14:19], e["seconds_out"]) for e in marked] == [
        ("ended", "02:30", 120),
        ("began", "00:30", None),
    ]
    assert shift.get("/nodes/a/explain", at=at(100))["out_since"] == "2026-03-01T00:00:30Z"
    assert shift.get("/nodes/a/explain", at=at(151))["out_since"] is None


def test_a_trigger_on_another_node_is_a_cause_and_no_open_fault(shift):
    answer = shift.get("/nodes/c/explain")
    assert [fault["code"] for fault in answer["faults"]] == ["81078603"]
    assert [(entry["node"], entry["code"]) for entry in answer["causes"]] == [("t", "8C1F860B"), ("c", "81078603")]


def test_a_retired_node_is_retired_until_it_is_listed_again(shift):
    times = [shift.get("/nodes/spare/explain", at=at(seconds))["retired_at"] for seconds in (450, 550)]
    assert times == ["2026-03-01T00:06:40Z", None]
    said = shift.run("explain", "spare").stdout
    assert "retired at" in said and "in service" not in said


def test_jobs_are_found_after_their_end_and_from_their_nodes(shift):
    def found(**query):
        return [(job["job"], job["state"]) for job in shift.get("/job-history", **query)["items"]]

    assert found() == found(search="URS") == found(node="C") == [("npu", "ended")]
    assert found(node="a") == [("npu", "running")]
    assert found(job="NPU") == [("npu", "running"), ("npu", "ended")]
    assert found(search="%") == found(node="spare") == []


def test_the_command_tells_a_retirement_from_a_return(cluster):
    cluster.post({"node": "n", "code": "xid-54"}, {"node": "n", "code": "xid-54", "assertion": "recover"})
    cluster.post({"node": "n", "device": "0", "code": "xid-54"}, {"type": "retire", "node": "n", "reason": "sold"})
    printed = " ".join(cluster.run("explain", "n").stdout.split())
    assert (printed.count("the node is back after"), printed.count("the node is retired after")) == (1, 1)


def test_a_retirement_is_known_when_the_timeline_ends_short_of_its_order(cluster):
    cluster.post({"node": "n", "device": "0", "code": "xid-54"}, {"type": "retire", "node": "n", "reason": "sold"})
    [last] = cluster.get("/nodes/n/explain", limit=1)["timeline"]
    assert (last["action"], last["outage"], last["retired"]) == ("release", "ended", True)


def test_a_node_that_was_retired_by_an_alias_is_retired_and_has_each_order_once(cluster):
    cluster.post({"type": "node", "node": "n", "aliases": ["n.example"]}, {"node": "n", "code": "xid-54"})
    cluster.post({"type": "hold", "node": "n.example", "reason": "RMA"})
    assert [each["kind"] for each in cluster.get("/nodes/n/explain")["timeline"]] == ["order", "decision", "opened"]
    cluster.post({"type": "retire", "node": "n.example", "reason": "sold"})
    explained = cluster.get("/nodes/n/explain")
    orders = [each["text"].rpartition(": ")[2] for each in explained["timeline"] if each["kind"] == "order"]
    assert explained["retired_at"] and orders == ["sold", "RMA"]


def test_a_fault_is_shown_with_the_message_that_came_with_its_level(cluster):
    def shown(**moment):
        return [(each["level"], each["message"]) for each in cluster.get("/nodes/n/explain", **moment)["faults"]]

    def hot(level, message):
        cluster.post({"node": "n", "code": "hot", "level": level, "message": message})
        return datetime.now(UTC).isoformat()

    warm, hotter = hot("SubHealthFault", "70C" * 100), hot("PreSeparateNPU", "90C")
    hot("SeparateNPU", "105C")
    assert shown(at=warm) == [("SubHealthFault", "70C" * 100)]
    assert (shown(at=hotter), shown()) == ([("PreSeparateNPU", "90C")], [("SeparateNPU", "105C")])
    assert "it is now SeparateNPU; it was PreSeparateNPU: 105C" in cluster.run("evidence", "n", "-").stdout
