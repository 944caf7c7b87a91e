"""A period's review, against figures that are worked out by hand, and against the real trace."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from random import Random

import pytest
from pytest import approx

from tests.audit.histories import DATABASE_ONLY, DOCS, REST_ONLY, code_blocks, report, write_lines
from tests.support import Cluster

START = datetime(2026, 3, 9, tzinfo=UTC)
POLICY = {
    "guard": None,
    "frequency": [],
    "software_window": "0s",
    "self_heal": None,
    "repair_timeout": "10d",
    "checks": {"timeout": "10d", "overdue_after": "10d"},
    "codes": {"psu": "SeparateNPU", "fan": "PreSeparateNPU", "slow": "SubHealthFault"},
}
SUMS = (
    *("gpu_hours", "out_gpu_hours", "stopped_gpu_hours", "planned_gpu_hours", "assumed_gpu_hours"),
    *("faults", "outages", "node_days_out", "interruptions"),
)
JOB_SUMS = ("hung_gpu_hours", "queued_gpu_hours", "unsaved_gpu_hours", "failed_runs", "failed_run_gpu_hours")


def hour(number):
    return (START + timedelta(hours=number)).isoformat()


def node(name, gpus, **fields):
    return 0, {"type": "node", "node": name, "devices": [str(index) for index in range(gpus)], **fields}


def fault(start, end, name, code="psu", **fields):
    return [(start, report(name, code, **fields)), (end, report(name, code, "recover", **fields))]


def job(at, name, *nodes, **fields):
    return at, {"type": "job", "job": name, "nodes": nodes, **fields}


def crash(at, name):
    return at, {"type": "agent", "job": name, "message": "fault"}


def order(at, kind, name, **fields):
    return at, {"type": kind, "node": name, **fields}


# Each part is on nodes of its own. Times are hours.
WEEK = [
    *(node(name, 4) for name in ("a", "b", "c", "spare", "held", "shared")),
    # a is out for 10 hours, and stops a job for 2: 4 * 10, and 2 * 4 * 2 for the sound nodes.
    job(1, "llm", "a", "b", "c", user="Ada", account="research"),
    *fault(2, 12, "a", device="1"),
    job(4, "llm", "spare", "b", "c"),
    # The job's own crash: 3 * 4 * 1.
    crash(20, "llm"),
    job(21, "llm", "spare", "b", "c"),
    (22, {"type": "job_end", "job": "llm"}),
    # A fault that makes no decision takes 3 of a hold's 10 hours: 4 * 3, and 4 * 7 planned.
    order(30, "hold", "held", **{"for": "10h"}),
    *fault(32, 35, "held", "fan"),
    # A window: 2 * 4 * 5 planned, whatever fails and recovers meanwhile.
    (50, {"type": "window", "nodes": ["b", "c"], "for": "5h"}),
    *fault(51, 54, "b"),
    # Two jobs stand still on the same 4 GPUs, from 60 to 62 and from 61 to 64: 4 * 2 each.
    job(59, "first", "shared", user="ada"),
    job(59, "second", "shared", user="bob"),
    crash(60, "first"),
    crash(61, "second"),
    (62, {"type": "job_end", "job": "first"}),
    (64, {"type": "job_end", "job": "second"}),
    # Two GPUs, however they are divided, although the inventory has forgotten them since: 2 * 6.
    (0, {"type": "node", "node": "small", "devices": ["0", "1", {"id": "1:0", "parent": "1"}]}),
    (70, report("small", "psu")),
    order(76, "retire", "small"),
    # Not in the inventory, so of the commonest size: 4 * 1.
    (80, report("stranger", "xid-79", "once")),
    order(81, "repair", "stranger", ok=True),
    (100, report("a", "slow")),
]


@pytest.fixture(scope="module")
def imported(service, tmp_path_factory):
    def load(name, history):
        folder = tmp_path_factory.mktemp(name)
        entries = [{"at": hour(at), **entry} for at, entry in sorted(history, key=lambda pair: pair[0])]
        policy = write_lines(folder / "policy.json", [POLICY])
        service.run("import", write_lines(folder / "log.jsonl", entries), "--cluster", name, "--policy", policy)
        return Cluster(service, name)

    return load


@pytest.fixture(scope="module")
def week(imported):
    return imported("review-week", WEEK)


def lines(review, grouping, figure="gpu_hours"):
    return {line["name"]: line[figure] for line in review["by"][grouping] if line[figure]}


def assert_adds_up(cluster, cuts):
    whole = cluster.get("/review")
    bounds = pairwise([None, *sorted(cuts), None])
    parts = [cluster.get("/review", **{k: v for k, v in zip(("since", "until"), b, strict=True) if v}) for b in bounds]
    for figure in (*SUMS, *JOB_SUMS):
        assert sum(part[figure] for part in parts) == approx(whole[figure], abs=1e-4), figure
    for figure in ("count", "no_person", "repaired"):
        assert sum(part["returns"][figure] for part in parts) == whole["returns"][figure]
    assert max(part["peak_nodes_out"] for part in parts) == whole["peak_nodes_out"]
    for grouping in whole["by"]:
        of_parts = [lines(part, grouping) for part in parts]
        summed = {}
        for name, hours in (pair for each in of_parts for pair in each.items()):
            summed[name and name.lower()] = summed.get(name and name.lower(), 0) + hours
        expected = {name and name.lower(): hours for name, hours in lines(whole, grouping).items()}
        assert summed == approx(expected, abs=1e-4)
        assert sum(expected.values()) == approx(whole["gpu_hours"], abs=1e-2)
    for review in (whole, *parts):
        for figure in ("out_gpu_hours", "stopped_gpu_hours", "planned_gpu_hours"):
            assert sum(bucket[figure] for bucket in review["timeline"]) == approx(review[figure], abs=1e-4)


def test_each_gpu_hour_has_one_cause_node_job_and_owner(week):
    review = week.get("/review")
    assert [review[figure] for figure in SUMS] == approx([112, 68, 44, 68, 4, 6, 6, 37 / 24, 4])
    assert lines(review, "cause") == {"psu": 68, "crash": 28, "fan": 12, "xid-79": 4}
    assert lines(review, "cause", "planned_gpu_hours") == {"window": 40, "hold": 28}
    assert list(lines(review, "node").items()) == [("a", 56), ("held", 12), ("small", 12), ("stranger", 4), (None, 28)]
    assert lines(review, "job") == {"llm": 36, "first": 8, "second": 8, None: 60}
    assert lines(review, "owner") == {"ada": 44, "bob": 8, None: 60}
    worst = review["by"]["node"][0]
    assert (worst["outages"], worst["interruptions"], worst["chief_cause"]) == (1, 1, "psu")


def test_a_period_cuts_what_crosses_its_ends(week):
    review = week.get("/review", since=hour(3), until=hour(5))
    assert (review["out_gpu_hours"], review["stopped_gpu_hours"]) == (8, 8)
    assert (review["outages"], review["peak_nodes_out"], review["returns"]["count"]) == (0, 1, 0)


def test_periods_add_up_even_when_cut_at_an_event(week):
    assert_adds_up(week, map(hour, (2, 3, 12, 33, 55, 61, 61.5, 76, 100)))


def test_only_an_unknown_size_is_assumed(week):
    review = week.get("/review", gpus_per_node=16)
    assert (review["gpu_hours"], review["assumed_gpu_hours"]) == (124, 16)


def test_who_brought_a_node_back_and_how_long_it_took(imported):
    cluster = imported(
        "review-returns",
        [
            *(node(name, 1, checks=True) for name in ("mended", "given-up", "only-held", "fails-check")),
            (1, report("mended", "xid-79", "once")),
            order(2, "repair", "mended", ok=True),
            order(3, "check", "mended", ok=True),
            (1, report("given-up", "xid-79", "once")),
            order(2, "repair", "given-up", ok=False),
            order(4, "release", "given-up"),
            order(5, "check", "given-up", ok=True),
            *fault(1, 2, "by-itself"),
            *fault(1, 7, "hands-on"),
            order(2, "hold", "hands-on"),
            order(3, "unhold", "hands-on"),
            order(1, "hold", "only-held", action="isolate", **{"for": "1h"}),
            order(3, "check", "only-held", ok=True),
            order(1, "hold", "fails-check", **{"for": "1h"}),
            order(3, "check", "fails-check", ok=False),
            order(4, "repair", "fails-check", ok=False),
            order(5, "release", "fails-check"),
            order(6, "check", "fails-check", ok=True),
            (1, report("still-out", "psu")),
        ],
    )
    query = """SELECT node, extract(epoch FROM time_to_return) / 3600 AS hours, no_person, repaired
               FROM audit.returns WHERE cluster = %(cluster)s"""
    assert {tuple(row.values()) for row in cluster.sql(query)} == {
        ("mended", 2, True, True),
        ("given-up", 4, False, False),
        ("by-itself", 1, True, False),
        ("hands-on", 6, False, False),
        ("fails-check", 3, False, False),
    }
    review = cluster.get("/review")
    assert review["returns"] == {
        "count": 5,
        "no_person": 2,
        "repaired": 1,
        "no_person_share": 0.4,
        "mean_seconds": 3.2 * 3600,
        "median_seconds": 3 * 3600,
        "p90_seconds": 6 * 3600,
    }
    assert lines(review, "node", "planned_gpu_hours") == {"only-held": 2, "fails-check": 2}


def test_each_stretch_of_an_outage_goes_to_a_cause_that_held_in_it(imported):
    cluster = imported(
        "review-causes",
        [
            node("rebooted", 1, checks=True),
            *(node(name, 1) for name in ("raised", "quarantined", "nested", "still-out")),
            # The wait for a check, from 7 to 9, stays with psu.
            (1, report("rebooted", "xid-79", "once")),
            *fault(2, 7, "rebooted"),
            order(3, "repair", "rebooted", ok=True),
            order(9, "check", "rebooted", ok=True),
            # The oldest fault keeps the node out only from 5.
            (0, report("raised", "leak", level="SubHealthFault")),
            *fault(1, 2, "raised"),
            *fault(1.5, 6, "raised", "fan"),
            (5, report("raised", "leak", level="SeparateNPU")),
            (8, report("raised", "leak", "recover")),
            *fault(1, 2, "quarantined", "burnt", level="ManuallySeparateNPU"),
            *fault(3, 4, "quarantined"),
            order(6, "release", "quarantined"),
            *fault(1, 6, "nested", "fan"),
            *fault(2, 3, "nested", device="0"),
            (1, report("still-out", "xid-79", "once")),
            (2, report("still-out", "psu")),
            order(4, "repair", "still-out", ok=True),
            (10, report("other", "slow")),
        ],
    )
    query = "SELECT node, cause, sum(gpu_hours) FROM audit.losses WHERE cluster = %(cluster)s GROUP BY node, cause"
    assert {tuple(row.values()) for row in cluster.sql(query)} == {
        *(("rebooted", "xid-79", 2), ("rebooted", "psu", 6)),
        *(("raised", "psu", 1), ("raised", "fan", 4), ("raised", "leak", 2)),
        *(("quarantined", "burnt", 4), ("quarantined", "psu", 1)),
        ("nested", "fan", 5),
        *(("still-out", "xid-79", 3), ("still-out", "psu", 6)),
    }
    review = cluster.get("/review")
    assert (review["gpu_hours"], review["outages"], set(lines(review, "node", "outages").values())) == (34, 5, {1})
    assert_adds_up(cluster, map(hour, (2, 3, 5.5, 8)))
    names = ("rebooted", "raised", "quarantined", "nested")
    assert [[each["causes"] for each in cluster.get(f"/nodes/{name}/evidence")["outages"]] for name in names] == [
        [["xid-79", "psu"]],
        [["psu", "fan", "leak"]],
        [["burnt", "psu"]],
        [["fan", "psu"]],
    ]


def test_an_answer_in_the_console_is_a_persons(imported):
    history = []
    for name, repairer, checker in (
        ("agent", "agent", None),
        ("repaired", "console", None),
        ("checked", None, "console"),
    ):
        history += [node(name, 1, checks=True), (1, report(name, "xid-119", "once", device="0"))]
        history += [order(2, "repair", name.upper(), ok=True, source=repairer, message='"source":"console"')]
        history += [order(3, "check", name, ok=True, source=checker)]
    history += [*fault(5, 6, "checked"), order(7, "check", "checked", ok=True)]
    history += [*fault(1, 4, "released", device="0"), order(2, "release", "released", device="1")]
    cluster = imported("review-by-hand", history)
    query = "SELECT node, no_person FROM audit.returns WHERE cluster = %(cluster)s ORDER BY node, started_seq"
    assert [tuple(row.values()) for row in cluster.sql(query)] == [
        ("agent", True),
        ("checked", False),
        ("checked", True),
        ("released", False),
        ("repaired", False),
    ]
    returns = cluster.get("/review")["returns"]
    assert (returns["count"], returns["no_person"], returns["repaired"]) == (5, 2, 1)


def test_a_person_who_lets_an_incidents_repairs_go_ahead_has_a_part(imported):
    history = [node(name, 1, rack="r1") for name in "abc"]
    history += [(1, report(name, "xid-79", "once")) for name in "abc"]
    history += [(1.1, {"type": "incident", "incident": 1, "action": "repair"})]
    history += [order(1.2, "repair", name, ok=True) for name in "abc"]
    returns = imported("review-go-ahead", history).get("/review")["returns"]
    assert (returns["count"], returns["no_person"]) == (3, 0)


def test_an_order_after_a_timer_ended_the_outage_has_no_part_in_it(imported):
    history = [(1, report("a", "psu", ttl=60)), order(25, "retire", "a")]
    returns = imported("review-later-order", history).get("/review")["returns"]
    assert (returns["count"], returns["no_person"]) == (1, 1)


def test_a_person_who_resumes_suspected_checks_has_a_part(imported):
    names = [f"n{number}" for number in range(10)]
    history = [step for name in names for step in (node(name, 1, checks=True), *fault(1, 2, name))]
    history += [order(3, "check", name, ok=False) for name in names]
    history += [(3.1, {"type": "resume_checks"}), order(3.2, "check", "n9", ok=True)]
    returns = imported("review-resumed", history).get("/review")["returns"]
    assert (returns["count"], returns["no_person"]) == (1, 0)


def test_a_retired_node_did_not_come_back_but_needed_a_person(cluster, tmp_path):
    def endings():
        query = "SELECT node, time_to_return IS NOT NULL AS timed FROM audit.returns WHERE cluster = %(cluster)s"
        return {
            row["node"]: (row["timed"], cluster.get(f"/nodes/{row['node']}/evidence")["outages"][0]["ending"])
            for row in cluster.sql(query)
        }

    cluster.put_policy(POLICY)
    cluster.post(*(node(name, 2)[1] for name in ("sold", "scrapped", "new-part")), report("sold", "psu"))
    cluster.post(report("scrapped", "psu", device="1"), report("new-part", "psu", device="1"))
    cluster.post(*({"type": "retire", "node": name, "reason": "gone"} for name in ("sold", "scrapped")))
    printed = " ".join(cluster.run("report", "--since", "1h").stdout.split())
    assert "no node came back from a fault Ended with no person 0%: 0 of 2 outages" in printed
    assert "  retired at " in cluster.run("evidence", "sold", "-").stdout.partition("Outages")[2]

    cluster.post({"type": "retire", "node": "new-part", "device": "1", "reason": "RMA"})
    review = cluster.get("/review")
    assert (review["returns"]["count"], review["returns"]["no_person"]) == (3, 0)
    assert review["returns"]["mean_seconds"] == review["returns"]["p90_seconds"] > 0
    expected = {"sold": (False, "retired"), "scrapped": (False, "retired"), "new-part": (True, "back")}
    assert endings() == expected
    cluster.post(report("other", "slow"))
    cluster.run("archive", "--before", review["until"], "--to", tmp_path)
    assert endings() == expected


def test_parts_of_nodes_and_of_gpus(imported):
    devices = ["0", "1", "2", *({"id": f"2:{index}", "parent": "2"} for index in range(4))]
    cluster = imported(
        "review-shares",
        [
            (0, {"type": "node", "node": "a", "devices": devices}),
            job(0, "whole-gpu", {"node": "a", "devices": ["0"]}),
            job(0, "instance", {"node": "a", "devices": ["2:1"]}),
            order(1, "hold", "a", action="isolate", **{"for": "4h"}),
            (3, {"type": "job_end", "job": "whole-gpu"}),
            (9, {"type": "job_end", "job": "instance"}),
        ],
    )
    review = cluster.get("/review")
    assert (review["gpu_hours"], review["interruptions"]) == (0, 0)
    assert lines(review, "job", "planned_gpu_hours") == {"whole-gpu": 2, "instance": 2, None: 9}


def test_no_node_is_blamed_for_the_job_that_an_incident_stopped(imported):
    cluster = imported(
        "review-incident",
        [
            *(node(name, 1, rack="r1") for name in "abc"),
            node("sound", 1),
            job(0, "llm", "a", "sound"),
            *(event for name in "abc" for event in fault(1, 3, name)),
            (2, {"type": "job_end", "job": "llm"}),
        ],
    )
    assert lines(cluster.get("/review"), "node") == {"a": 2, "b": 2, "c": 2, None: 1}
    assert lines(cluster.get("/review", limit=1), "node") == {"a": 2, None: 1}


def test_a_node_is_not_charged_with_the_codes_of_those_that_joined_its_recovery(imported):
    cluster = imported(
        "review-joined",
        [
            *(node(name, 1) for name in ("First", "second", "sound")),
            *fault(0, 0.5, "first", "xid-54"),
            job(1, "llm", "first", "second", "sound"),
            *fault(2, 6, "first"),
            *fault(3, 6, "second", "xid-54"),
            (6, {"type": "job_end", "job": "llm"}),
        ],
    )
    review = cluster.get("/review", since=hour(1))
    assert lines(review, "node") == {"First": 9, "second": 3}
    assert lines(review, "node", "chief_cause") == {"First": "psu", "second": "xid-54"}
    assert lines(review, "cause") == {"psu": 9, "xid-54": 3}


def test_a_node_that_was_cordoned_already_did_not_interrupt_its_job(imported):
    cluster = imported(
        "review-bystander",
        [
            job(0, "llm", "cordoned", "dead"),
            *fault(1, 9, "cordoned", "fan"),
            *fault(2, 9, "dead"),
            (4, {"type": "job_end", "job": "llm"}),
        ],
    )
    for review in (cluster.get("/review"), cluster.get("/review", since=hour(3))):
        interruptions = [lines(review, grouping, "interruptions") for grouping in ("cause", "node", "job")]
        assert interruptions == [{"psu": 1}, {"dead": 1}, {"llm": 1}]


def test_a_random_week_loses_what_a_count_of_each_gpu_and_hour_gives(imported):
    random, names = Random(1), [f"n{index}" for index in range(6)]
    history, placed, started = [node(name, 4) for name in names], {}, {}
    for number in range(25):
        at = random.randrange(1, 150)
        history += fault(at, at + random.randrange(9), random.choice(names), random.choice(["psu", "fan"]))
        history.append(order(random.randrange(1, 150), "hold", random.choice(names), **{"for": "3h"}))
        placed[f"j{number}"] = {name: random.randrange(1, 5) for name in random.sample(names, 3)}
        pods = [{"node": name, "devices": list("0123"[:gpus])} for name, gpus in placed[f"j{number}"].items()]
        at = random.randrange(1, 140)
        started[f"j{number}"] = START + timedelta(hours=at + 0.25)  # so that no stop begins at the same moment
        history += [job(at + 0.25, f"j{number}", *pods), crash(at + 4, f"j{number}")]
        history.append((at + random.randrange(5, 20), {"type": "job_end", "job": f"j{number}"}))
    cluster = imported("review-random", history)
    outages = cluster.sql("SELECT node, started_at, ended_at FROM audit.outages WHERE cluster = %(cluster)s")
    stops = cluster.sql("SELECT job, opened_at, ended_at FROM audit.recoveries WHERE cluster = %(cluster)s")
    idle = 0
    for name in names:
        for moment in (START + timedelta(hours=at / 4 + 0.1) for at in range(170 * 4)):
            is_out = any(o["node"] == name and o["started_at"] < moment < o["ended_at"] for o in outages)
            came = [started[each] for each in placed if name in placed[each]]  # all of them to GPU 0
            stopped = sum(
                placed[s["job"]].get(name, 0)
                for s in stops
                if s["opened_at"] < moment < s["ended_at"] and not any(s["opened_at"] < at < moment for at in came)
            )
            idle += (4 if is_out else min(4, stopped)) / 4
    review = cluster.get("/review")
    assert min(review["stopped_gpu_hours"], review["out_gpu_hours"], review["planned_gpu_hours"]) > 100
    assert review["gpu_hours"] + review["planned_gpu_hours"] == approx(idle)
    assert_adds_up(cluster, (hour(random.uniform(1, 140)) for _ in range(5)))


def test_the_real_trace(service, trace):
    service.run("import", trace / "reports.jsonl", "--cluster", "review-trace", "--policy", trace / "as-recorded.yaml")
    cluster = Cluster(service, "review-trace")
    review = json.loads(cluster.run("report", "--since", "2024-03-30", "--json").stdout)
    counts = [review[figure] for figure in ("faults", "nodes_with_faults", "outages", "peak_nodes_out")]
    assert [*counts, review["returns"]["count"]] == [584, 231, 582, 35, 582]
    days_out = (
        review["node_days_out"],
        review["gpu_hours"] / 8 / 24,
        review["assumed_gpu_hours"] / 8 / 24,
        review["returns"]["mean_seconds"] * 582 / 86400,
    )
    assert [round(days, 2) for days in days_out] == [3231.32] * 4
    assert_adds_up(cluster, ((datetime(2024, 4, 8) + timedelta(weeks=week)).isoformat() for week in range(0, 48, 4)))


def test_each_recovery_of_an_unmoved_job_counts_its_gpus_as_they_then_were(imported):
    again = job(0, "llm", "a", "b", crash_retries=9)[1]
    history = [node("a", 4), node("b", 4), (0, again), (5, node("b", 8)[1]), (20, report("other", "slow"))]
    for start in (1, 3, 6, 8):
        history += [crash(start, "llm"), (start + 1, again)]
    cluster = imported("review-unmoved", history)
    periods = [cluster.get("/review", since=hour(start), until=hour(start + 1)) for start in (1, 3, 6, 8)]
    assert [each["stopped_gpu_hours"] for each in periods] == [8, 8, 12, 12]
    assert not any(each["assumed_gpu_hours"] for each in periods)


def test_a_recovery_that_was_stored_with_no_placement_is_estimated(imported):
    cluster = imported("review-old", WEEK)
    cluster.sql("DELETE FROM ledger.gpu_counts WHERE cluster = %(cluster)s RETURNING seq")
    review = cluster.get("/review", until=hour(25))
    assert (review["out_gpu_hours"], review["stopped_gpu_hours"], review["assumed_gpu_hours"]) == (40, 28, 36)


def test_an_open_outage_counts_until_now_and_neither_archive_nor_rebuild_changes_a_period(cluster, tmp_path):
    cluster.put_policy(POLICY)
    cluster.post(node("a", 2)[1], node("b", 2)[1], job(0, "llm", "a", "b")[1], report("a", "psu"))
    cluster.post(report("c", "psu"))
    cluster.post(report("c", "psu", "recover"), order(0, "retire", "b", reason="sold")[1])
    end = cluster.get("/review", since="1h")["until"]
    before = cluster.get("/review", until=end)
    assert cluster.get("/review")["timeline"][-1]["until"] > end
    assert before["returns"]["count"] == 1 and set(lines(before, "job")) == {"llm", None}
    cluster.post(report("d", "slow"))
    for command in (["rebuild"], ["archive", "--before", end, "--to", tmp_path], ["rebuild"]):
        cluster.run(*command)
        assert cluster.get("/review", until=end) == before


@pytest.mark.parametrize("env", [REST_ONLY, DATABASE_ONLY], ids=["rest", "database"])
def test_the_command(week, env):
    printed = " ".join(week.run("report", "--since", "2026-03-09", env=env).stdout.split())
    assert "GPU-hours lost 112.0" in printed and "Planned work, apart 68.0" in printed
    assert "Interruptions Failed runs Chief cause a 56.0 50% 0.0 1 1 0 psu" in printed
    written = week.run("report", "--until", hour(25), "--by", "owner", "--csv", "-", env=env).stdout
    assert [(row["owner"], row["gpu_hours"]) for row in csv.DictReader(io.StringIO(written))] == [
        ("Ada", "36.0"),
        ("", "32.0"),
    ]
    assert "has observed 2026-03-09" in week.run("report", "--until", "2020-01-01", env=env, check=False).stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--since", "monday"], "--since"),
        (["--since", "7"], "--since: '7' has no unit"),
        (["--until", "20260310"], "--until: '20260310' has no unit"),
        (["--since", "1d", "--until", "2d"], "must begin before it ends"),
        (["--since", "7d", "--table", "nodes"], "use --by"),
        (["--since", "7d", "--cluster", "nowhere"], "nowhere"),
    ],
)
def test_a_bad_flag_is_named(week, flags, cause):
    done = week.run("report", *flags, check=False)
    assert done.returncode == 1 and cause in done.stderr


def test_the_auditors_role_can_ask_what_the_docs_do(week):
    [query] = code_blocks((DOCS / "review.md").read_text(), "sql")
    with week.service.connect() as connection:
        connection.execute("SET ROLE faultledger_audit")
        rows = connection.execute(query.replace("'prod'", f"'{week.name}'")).fetchall()
    assert rows == [("research", 36), (None, 16)]


def test_a_fault_takes_from_a_hold_only_the_time_in_which_its_level_kept_the_node_out(imported):
    def leak(name, *levels):
        return [(at, report(name, "leak", level=level)) for at, level in levels]

    history = [node(name, 1) for name in ("later", "raised", "lowered")]
    for name in ("later", "raised", "lowered"):
        history.append(order(1, "hold", name, action="isolate", **{"for": "10h"}))
    history += leak("later", (0.5, "SubHealthFault"), (200, "SeparateNPU"))
    history += [*leak("raised", (2, "SubHealthFault"), (8, "SeparateNPU")), (9, report("raised", "leak", "recover"))]
    history += leak("lowered", (2, "SeparateNPU"), (8, "SubHealthFault"))
    review = imported("review-levels", history).get("/review", until=hour(20))
    assert lines(review, "node") == approx({"raised": 1, "lowered": 6})
    assert (review["planned_gpu_hours"], review["returns"]["count"]) == (approx(23), 2)


def test_an_order_by_an_alias_is_a_person_s_part_even_once_the_alias_is_gone(imported):
    history = [node("a", 1, aliases=["a.example"]), *fault(1, 4, "a", "fan")]
    history += [order(2, "hold", "A.example"), order(3, "unhold", "a.example"), *fault(6, 7, "a", "fan")]
    cluster = imported("review-alias", [*history, order(9, "retire", "a")])
    returns = cluster.sql("SELECT no_person FROM audit.returns WHERE cluster = %(cluster)s ORDER BY started_seq")
    assert [each["no_person"] for each in returns] == [False, True]


def test_a_window_that_takes_an_outage_over_is_among_its_causes(imported):
    history = [order(1, "hold", "a", **{"for": "1h"}), (1.5, {"type": "window", "nodes": ["a"], "for": "6h"})]
    cluster = imported("review-taken-over", [*history, (12, report("other", "slow"))])
    assert [each["causes"] for each in cluster.get("/nodes/a/evidence")["outages"]] == [["hold", "window"]]
