from datetime import UTC, datetime, timedelta

import psutil
import pytest

from faultledger.core.engine import ENGINE_VERSION
from faultledger.model.entries import EngineVersion, Hold
from faultledger.store.connection.database import connect
from faultledger.store.ledger.log import append_entries
from tests.api.checks import problem
from tests.audit.histories import tamper
from tests.support import eventually


@pytest.fixture(scope="module")
def fleet(service):
    cluster = service.cluster(policy={"guard": None})
    nodes = [f"gpu-{number:03}" for number in range(50, 56)]
    cluster.post(
        *({"type": "node", "node": n, "rack": f"r{i // 4}", "devices": ["0", "1"]} for i, n in enumerate(nodes)),
        {"type": "node", "node": "odd [1], name", "aliases": ["login1"]},
        {"type": "job", "job": "left", "nodes": [{"node": "gpu-051", "devices": ["0"]}]},
        {"type": "job", "job": "right", "nodes": [{"node": "gpu-051", "devices": ["1"]}]},
        {"type": "hold", "node": "gpu-052", "reason": "RMA 4711"},
        {"node": "gpu-055", "code": "psu-dead", "level": "SeparateNPU", "message": "no output"},
    )
    return cluster


def preview(fleet, kind, *nodes, **draft):
    answer = fleet.http.post("/orders/preview", json={"type": kind, "nodes": nodes, **draft})
    assert answer.status_code == 200, answer.text
    return answer.json()


@pytest.mark.parametrize(
    ("kind", "nodes", "draft", "reached", "unknown"),
    [
        ("hold", ["gpu-[051-052], LOGIN1"], {}, ["gpu-051", "gpu-052", "odd [1], name"], []),
        ("hold", ["odd [1], name"], {}, ["odd [1], name"], []),
        ("hold", ["gpu-51"], {}, [], [("gpu-51", "gpu-051")]),
        ("hold", ["gpu-050"], {"devices": ["[1-2]"]}, ["gpu-050"], [("device 2 of gpu-050", None)]),
        ("window", ["gpu-050"], {"rack": "R1"}, ["gpu-050", "gpu-054", "gpu-055"], []),
        ("window", [], {"domain": "leaf=none"}, [], [("leaf=none", None)]),
        ("silence", ["gpu-*", "cpu-*"], {"rack": "r1"}, ["gpu-054", "gpu-055"], [("cpu-*", None)]),
        ("silence", ["log*"], {}, ["odd [1], name"], []),
        *(
            ("silence", ["gpu-050"], {"code": code}, ["gpu-050"], [])
            for code in ("79", "Xid 79", "xid-*", "PSU-dead", "gpu-missing", "node-silent")
        ),
        ("silence", ["gpu-050"], {"code": "psu-daed"}, ["gpu-050"], [("code psu-daed", "psu-dead")]),
        ("silence", ["gpu-050"], {"code": "qqq*"}, ["gpu-050"], [("code qqq*", None)]),
    ],
)
def test_the_nodes_that_an_order_reaches(fleet, kind, nodes, draft, reached, unknown):
    found = preview(fleet, kind, *nodes, **draft)
    assert (found["nodes"], [(each["name"], each["similar"]) for each in found["unknown"]]) == (reached, unknown)


def test_its_end_its_jobs_and_the_faults_that_it_overrules(fleet):
    hold = preview(fleet, "hold", "gpu-051", devices=["1"], action="isolate", **{"for": "2h"})
    assert hold["jobs"] == [{"job": "right", "user": None, "interrupted": True}]
    assert abs(datetime.fromisoformat(hold["end"]) - datetime.now(UTC) - timedelta(hours=2)) < timedelta(minutes=10)
    assert [job["interrupted"] for job in preview(fleet, "hold", "gpu-051")["jobs"]] == [False, False]
    assert [each["code"] for each in preview(fleet, "release", "gpu-055")["overruled"]] == ["psu-dead"]
    assert preview(fleet, "release", "gpu-055", devices=["0"])["overruled"] == []


@pytest.mark.parametrize(
    ("draft", "words"),
    [
        ({"for": "2"}, "has no unit: write 2m, 2h or 2d"),
        ({"type": "report"}, "'report' is not an order"),
        ({"nodes": ["a"], "action": "isolat"}, "did you mean 'isolate'"),
        ({"nodes": ["a"], "devices": [" "]}, "one is empty"),
        ({"nodes": ["n[1-100000]"], "reason": "x" * 1000}, "would take over 64 MiB"),
        ({"nodes": ["gpu-*"]}, "only a silence"),
        ({"nodes": ["gpu-[054-051]"]}, "runs backwards"),
        ({"type": "silence", "devices": [f"[0-99999]x{n}" for n in range(100)]}, "100,000 names; the limit is 1,024"),
        ({"type": "silence", "devices": [f"[0-999]x{n}" for n in range(1000)]}, "200,000 names in its host lists"),
        ({"type": "silence", "nodes": ["n[1-1000]"], "devices": ["[0-999]"]}, "1,000,000 targets"),
        ({"type": "silence", "rack": "*r" * 200}, "longer than 256 bytes"),
        ({"rack": "r0", "devices": ["[0-99999]"]}, "100,000 names; the limit is 1,024"),
        ({"rack": "r0", "devices": ["0"] * 1025}, "1,025 devices; the limit is 1,024"),
        ({"type": "window", "nodes": ["n[0-99999]"]}, "100,000 nodes that the cluster does not know"),
    ],
)
def test_what_cannot_be_meant_is_refused(fleet, draft, words):
    answer = fleet.http.post("/orders/preview", json={"type": "hold", **draft})
    assert answer.status_code == 422 and words in answer.json()["detail"]


def test_a_rack_counts_as_its_nodes_and_a_pattern_as_the_names_that_it_is_compared_with(cluster):
    def node(number):
        devices = [{"id": str(each), "aliases": [f"u{number}-{each}-{n}" for n in range(20)]} for each in range(8)]
        return {"type": "node", "node": f"n{number}", "rack": "r", "devices": devices}

    def refusal(**draft):
        return problem(cluster.http.post("/orders/preview", json=draft), 422)["detail"]

    cluster.post(*map(node, range(128)))
    assert "128,000 targets; the limit is 100,000" in refusal(type="hold", rack="r", devices=["[0-999]"])
    assert "1,000,000 comparisons" in refusal(type="silence", devices=["*-" * 120 + end for end in "xy"])
    assert len(preview(cluster, "hold", rack="r", devices=["[0-7]"])["nodes"]) == 128
    assert preview(cluster, "silence", devices=["u1-*"])["unknown"] == []


def test_the_command_line_warns_of_a_hold_that_replaces_another(fleet):
    assert "replaced" not in fleet.run("hold", "gpu-052", "--name", "fans", "--reason", "new fans").stderr
    warning = fleet.run("hold", "gpu-[052-053]", "--for", "1h", "--reason", "a quick test").stderr
    assert "RMA 4711" in warning and "1 hold replaced" in warning and "--name" in warning


def test_an_ending_leaves_out_the_faults_that_something_else_goes_on_hiding(cluster):
    terms = {"for": "1h", "reason": "planned"}
    cluster.post(
        {"type": "window", "name": "first", "nodes": ["a", "b"], **terms},
        {"type": "window", "name": "second", "nodes": ["b"], **terms},
        {"type": "silence", "name": "all", "node": "*", **terms},
        {"type": "silence", "name": "one", "node": "c", **terms},
        *({"node": node, "code": "psu", "level": "SeparateNPU"} for node in "abcd"),
    )

    def fates(kind, name, *nodes):
        found = preview(cluster, kind, *nodes, name=name)
        return [[each["node"] for each in found[field]] for field in ("overruled", "uncovered")]

    assert fates("end_window", "first") == [[], []]
    assert fates("unsilence", "all") == [[], ["d"]]
    assert fates("unhold", "window first", "a") == [[], []]
    cluster.post({"type": "unsilence", "name": "all", "reason": "done"})
    assert fates("unhold", "window first", "a") == fates("end_window", "first") == [[], ["a"]]
    assert [each["name"] for each in preview(cluster, "unsilence", name="all")["unknown"]] == ["the silence 'all'"]


def test_the_end_of_a_window_discards_and_shows_what_was_foreseen(service):
    cluster = service.cluster(policy={"guard": None})
    cluster.post(
        *(
            {"type": "node", "node": node, "checks": node != "no-checks"}
            for node in ("event", "no-checks", "part", "lasts")
        ),
        {
            "type": "window",
            "name": "w",
            "nodes": ["event", "no-checks", "part", "lasts"],
            "for": "1h",
            "reason": "work",
        },
        *({"node": node, "code": "xid-79", "assertion": "once"} for node in ("event", "no-checks")),
        {"node": "part", "code": "xid-64", "assertion": "once"},
        {"node": "lasts", "code": "xid-79"},
    )
    found = preview(cluster, "end_window", name="w")
    assert [each["node"] for each in found["overruled"]] == ["event"]
    cluster.post({"type": "end_window", "name": "w", "reason": "done"})
    faulty = {each["node"] for each in cluster.get("/nodes")["items"] if each["open_faults"]}
    assert {each["node"] for each in found["uncovered"]} == faulty == {"no-checks", "part", "lasts"}


@pytest.mark.parametrize(
    ("order", "checked", "unchecked"),
    [
        ({"type": "release"}, {"out", "two", "held"}, {"no-checks"}),
        ({"type": "release", "force": True}, {"held"}, {"out", "two", "no-checks"}),
        ({"type": "release", "force": True, "device": "0"}, {"two", "held"}, {"out", "no-checks"}),
        ({"type": "retire", "device": "0"}, {"out", "two", "held", "healthy"}, {"no-checks"}),
        ({"type": "retire"}, set(), set()),
    ],
)
def test_the_checks_that_follow_an_order_are_those_that_were_foreseen(service, order, checked, unchecked):
    cluster, nodes = service.cluster(policy={"guard": None}), ("out", "two", "held", "healthy", "no-checks")
    broken = {"code": "psu", "level": "SeparateNPU"}
    cluster.post(
        *({"type": "node", "node": node, "devices": ["0", "1"], "checks": node != "no-checks"} for node in nodes),
        *({"node": node, "device": "0", **broken} for node in ("out", "two", "no-checks")),
        {"node": "two", "device": "1", **broken},
        {"type": "hold", "node": "held", "reason": "a look"},
    )
    devices = [order["device"]] if "device" in order else []
    found = preview(cluster, order["type"], *nodes, devices=devices, force=order.get("force", False))
    cluster.post(*({**order, "node": node, "reason": "fixed"} for node in nodes))
    waiting = {each["node"] for each in cluster.get("/nodes")["items"] if each["awaits_check"]}
    assert set(found["checked"]) == waiting == checked and set(found["unchecked"]) == unchecked


def test_a_job_that_has_failed_is_neither_interrupted_nor_running(cluster):
    cluster.post(
        {"type": "job", "job": "frail", "nodes": ["a", "b"], "reschedule": "off"},
        {"type": "job", "job": "sound", "nodes": ["c"]},
        {"node": "a", "code": "psu", "level": "SeparateNPU"},
    )
    assert cluster.get("/jobs/frail")["state"] == "failed"
    found = preview(cluster, "hold", "b,c", action="isolate")
    assert found["jobs"] == [{"job": "sound", "user": None, "interrupted": True}]


def test_the_end_of_a_silence_names_the_jobs_that_its_faults_will_interrupt(cluster):
    def job(node, **settings):
        return {"type": "job", "job": node, "nodes": [{"node": node, "devices": ["0"]}], **settings}

    cluster.post(
        *map(job, ("dead", "cordoned", "sound", "rebooted", "other-device", "bears-it")),
        job("leaves", sub_health="graceExit"),
        job("rank-0-stays", sub_health="hotSwitch"),
        {"type": "silence", "name": "all", "node": "*", "for": "1h", "reason": "firmware"},
        {"node": "dead", "code": "psu", "level": "SeparateNPU"},
        {"node": "cordoned", "code": "fan", "level": "PreSeparateNPU"},
        {"node": "rebooted", "device": "1", "code": "xid-79"},
        {"node": "other-device", "device": "1", "code": "psu", "level": "SeparateNPU"},
        *({"node": node, "code": "slow", "level": "SubHealthFault"} for node in ("bears-it", "leaves", "rank-0-stays")),
    )
    foreseen = {each["job"] for each in preview(cluster, "unsilence", name="all")["jobs"] if each["interrupted"]}
    decided = cluster.post({"type": "unsilence", "name": "all", "reason": "done"})["decisions"]
    assert foreseen == {each["job"] for each in decided if each.get("job")} == {"dead", "rebooted", "leaves"}


@pytest.mark.parametrize(
    ("draft", "entries"),
    [
        (
            {"type": "hold", "nodes": ["gpu-054", "odd [1], name"], "rack": "r1", "devices": ["0"], "for": 2},
            [{"node": node, "device": "0", "for": 2} for node in ("gpu-054", "odd [1], name", "gpu-055")],
        ),
        (
            {"type": "window", "nodes": ["gpu-[050-051]"], "rack": "r1", "for": "1h"},
            [{"nodes": ["gpu-050", "gpu-051"], "rack": "r1", "for": "1h"}],
        ),
        (
            {"type": "silence", "nodes": ["a,gpu-*"], "name": "fw", "discard": True},
            [{"node": node, "name": f"fw/{node}", "discard": True} for node in ("a", "gpu-*")],
        ),
        ({"type": "incident", "incident": 7, "action": "close"}, [{"incident": 7, "action": "close"}]),
    ],
)
def test_the_entries_that_the_words_mean(fleet, draft, entries):
    found = fleet.http.post("/orders/preview", json={**draft, "reason": "why"}).json()
    assert found["entries"] == [{"type": draft["type"], "reason": "why", **each} for each in entries]


def test_it_says_what_would_have_no_effect(fleet):
    past = {"for": "1h", "from": "2020-01-01"}
    assert preview(fleet, "window", "a", name="w", **past)["ignored"] == [
        "the window 'w' was over before it was logged"
    ]
    assert preview(fleet, "hold", "a", **past)["ignored"] == ["an order of the type 'hold' has no 'from'"]
    assert preview(fleet, "resume_checks")["ignored"] == ["this resume_checks found no suspicion of the checks"]


def test_a_long_list_of_decisions_is_cut_and_counted(fleet):
    found = preview(fleet, "hold", "n[1-1001]")
    assert (len(found["decisions"]), found["decisions_count"]) == (1000, 1001)
    assert (found["decisions_by_action"], len(found["entries"])) == ({"cordon": 1001}, 1001)


@pytest.fixture
def no_workers(make_stack):
    return make_stack(workers=0)


def test_with_no_worker_a_preview_sees_the_log_and_foretells_the_guard(no_workers):
    stack = no_workers
    cluster, nodes = stack.cluster(), [f"n{number:02}" for number in range(20)]
    cluster.post(
        *({"type": "node", "node": node} for node in (*nodes, "other")),
        {"type": "policy", "policy": {"guard": {"max_nodes": 2}}},
        {"type": "hold", "node": "other", "reason": "its decision is not the order's"},
        {"type": "silence", "name": "fw", "node": "*", "for": "1h", "reason": "firmware"},
        *({"node": node, "code": "psu", "level": "SeparateNPU"} for node in nodes),
        wait=None,
    )
    [server] = [each for each in stack.apis[0].tree() if not each.children()]

    for _ in range(2):
        found = preview(cluster, "unsilence", names=["fw"], reason="done")
        assert found["decisions_by_action"] == {"isolate": 2, "degrade": 18, "guard_tripped": 1}
        assert (found["uncovered_count"], found["behind"], found["untried"]) == (20, 0, 0)
    trial = cluster.http.post("/policy/dry-run", json={"shadow": False, "checks": None}).json()
    assert (trial["decisions"], trial["behind"]) == ([], 0)
    assert cluster.get("/nodes")["items"] == cluster.get("/silences")["items"] == []
    eventually(lambda: not psutil.Process(server.pid).children())

    position = cluster.post(*found["entries"], wait=None)["position"]
    stack.add_worker()
    cluster.settle()
    [held, *caused] = cluster.decisions()

    def gist(decisions):
        return [(each["seq"], each["action"], each.get("node"), each["reason"]) for each in decisions]

    assert position > held["causes"][0] and gist(caused) == gist(found["decisions"])


def test_a_preview_stops_before_an_entry_that_stops_the_fold(no_workers):
    cluster = no_workers.cluster()
    with connect(cluster.service.database_url) as connection:
        newer = EngineVersion(version=ENGINE_VERSION + 1, cluster=cluster.name)
        append_entries(connection, cluster.name, Hold(node="a", name="first"), newer)
    found = preview(cluster, "unhold", "a", name="first")
    assert found["behind"] >= 1 and found["decisions_by_action"] == {"release": 1}
    lifted = cluster.run("unhold", "a", "--name", "first", "--reason", "done", "--wait", "0")
    assert "worked out without the last" in lifted.stderr


def test_a_preview_stops_before_an_entry_that_cannot_be_read(no_workers):
    cluster = no_workers.cluster()
    with connect(cluster.service.database_url) as connection:
        append_entries(connection, cluster.name, Hold(node="a", name="first"), Hold(node="damaged"))
    tamper(cluster, """UPDATE ledger.log SET entry = '{"type":"hold"}' WHERE entry LIKE '%damaged%'""")
    found = preview(cluster, "unhold", "a", name="first")
    assert found["behind"] >= 1 and found["decisions_by_action"] == {"release": 1}
