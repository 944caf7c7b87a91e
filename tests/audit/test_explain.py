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
    for policy in ({}, {"shadow": True}):
        cluster.put_policy(policy)
        assert explained() == explained(at="2999-01-01") == [[(1, "isolate")], []]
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
