"""Outages that the scheduler began or prolonged, and routine checks, in every view of the history. Times are hours."""

import json

import pytest

from tests.audit.histories import report, write_lines
from tests.audit.test_backtest_figures import TICK, run
from tests.audit.test_review import POLICY, assert_adds_up, fault, hour, lines, node, order
from tests.support import Cluster


def down(start, end, name):
    return [order(start, "scheduler", name, down=True, message="Not responding"), order(end, "scheduler", name)]


def boot(at, name):
    return order(at, "repair", name, ok=True)


CHECKED = ("booted", "crashed", "fails", "faulty-meanwhile")
HISTORY = [
    *(node(name, 2) for name in ("down", "down-first", "down-last", "held", "serviced", "still-down")),
    *(node(name, 2, checks=True) for name in CHECKED),
    *down(1, 4, "down"),
    *down(1, 6, "down-first"),
    *fault(3, 8, "down-first"),
    *fault(1, 3, "down-last"),
    *down(2, 7, "down-last"),
    *down(1, 9, "held"),
    order(2, "hold", "held", **{"for": "5h"}),
    # Planned work, after which the scheduler takes a while.
    order(1, "hold", "serviced", **{"for": "4h"}),
    *down(2, 6, "serviced"),
    order(18, "scheduler", "still-down", down=True),
    *down(1, 4, "not-listed"),
    boot(1, "booted"),
    order(3, "check", "booted", ok=True),
    *down(1, 6, "crashed"),
    boot(2, "crashed"),
    order(5, "check", "crashed", ok=True),
    boot(1, "fails"),
    order(2, "check", "fails", ok=False),
    boot(4, "fails"),
    order(7, "check", "fails", ok=True),
    # The fault makes no decision, since the node is cordoned already.
    boot(1, "faulty-meanwhile"),
    *fault(2, 5, "faulty-meanwhile", "fan"),
    order(6, "check", "faulty-meanwhile", ok=True),
    (20, report("other", "slow")),
]


def load(service, folder, name, history, **settings):
    entries = [{"at": hour(at), **entry} for at, entry in sorted(history, key=lambda pair: pair[0])]
    policy = write_lines(folder / "policy.json", [POLICY | settings])
    service.run("import", write_lines(folder / "log.jsonl", entries), "--cluster", name, "--policy", policy)
    return Cluster(service, name)


@pytest.fixture(scope="module")
def day(service, tmp_path_factory):
    return load(service, tmp_path_factory.mktemp("day"), "down-and-routine", HISTORY)


def rows(cluster, columns, view, rest=""):
    found = cluster.sql(f"SELECT {columns} FROM audit.{view} WHERE cluster = %(cluster)s {rest}")
    return sorted(tuple(row.values()) for row in found)


def hours(span):
    return f"extract(epoch FROM {span}) / 3600 AS hours"


def test_an_outage_is_one_stretch_for_as_long_as_the_node_is_out_or_down(day):
    assert rows(day, f"node, {hours('duration')}, cause, routine", "outages") == [
        ("booted", 2, "routine_check", True),
        ("crashed", 5, "scheduler", False),
        ("down", 3, "scheduler", False),
        ("down-first", 7, "psu", False),
        ("down-last", 6, "psu", False),
        ("fails", 6, "checks", False),
        ("faulty-meanwhile", 5, "fan", False),
        ("held", 8, "scheduler", False),
        ("serviced", 5, "hold", False),
        ("still-down", 2, "scheduler", False),
    ]


def test_each_hour_goes_to_what_kept_the_node_out_in_it(day):
    assert rows(day, "node, cause, planned, sum(gpu_hours) / 2", "losses", "GROUP BY 1, 2, 3") == [
        ("booted", "routine_check", False, 2),
        ("crashed", "scheduler", False, 5),
        ("down", "scheduler", False, 3),
        ("down-first", "psu", False, 5),
        ("down-first", "scheduler", False, 2),
        ("down-last", "psu", False, 2),
        ("down-last", "scheduler", False, 4),
        ("fails", "checks", False, 5),
        ("fails", "routine_check", False, 1),
        ("faulty-meanwhile", "fan", False, 4),
        ("faulty-meanwhile", "routine_check", False, 1),
        ("held", "hold", True, 5),
        ("held", "scheduler", False, 3),
        ("serviced", "hold", True, 4),
        ("serviced", "scheduler", False, 1),
        ("still-down", "scheduler", False, 2),
    ]
    assert lines(day.get("/review"), "cause") == {
        "scheduler": 40,
        "psu": 14,
        "checks": 10,
        "fan": 8,
        "routine_check": 8,
    }
    assert_adds_up(day, [hour(2), hour(3.5), hour(19)])


def test_a_node_that_was_down_has_a_return_and_one_that_was_only_checked_has_none(day):
    assert rows(day, f"node, cause, {hours('time_to_return')}, no_person", "returns") == [
        ("crashed", "scheduler", 5, True),
        ("down", "scheduler", 3, True),
        ("down-first", "psu", 7, True),
        ("down-last", "psu", 6, True),
        ("fails", "checks", 5, True),
        ("faulty-meanwhile", "fan", 4, True),
        ("held", "scheduler", 8, False),
    ]


def test_a_routine_check_is_no_failure_in_the_rates(day):
    of_nodes = rows(day, "node, hardware_faults, outages, mtbf, mttr", "node_reliability", "AND node = 'booted'")
    assert of_nodes == [("booted", 0, 1, None, None)]
    assert rows(day, "code, outages", "code_reliability") == [("fan", 1), ("psu", 2), ("slow", 0)]
    summary = json.loads(day.run("report", "--json").stdout)
    assert (summary["outages"], summary["nodes_out_now"], summary["mttr_hours"]) == (10, 1, 45 / 8)
    table = json.loads(day.run("report", "--table", "outages", "--json").stdout)
    assert {each["node"]: each["cause"] for each in table}["down"] == "scheduler"


def test_the_evidence_names_every_cause(day):
    def told(name):
        [outage] = day.get(f"/nodes/{name}/evidence")["outages"]
        return outage["causes"], outage["ending"], outage["present"]

    assert told("down-first") == (["scheduler", "psu"], "back", [])
    assert told("down-last") == (["psu", "scheduler"], "back", [])
    assert told("booted") == (["routine_check"], "back", [])
    assert told("still-down") == (["scheduler"], None, ["the scheduler has it down"])


def test_explain_does_not_call_a_node_that_is_down_in_service(day):
    def marks(name):
        timeline = reversed(day.get(f"/nodes/{name}/explain")["timeline"])
        return [(each["action"], each["outage"], each["seconds_out"]) for each in timeline if each["action"]]

    assert marks("down-first") == [("node_down", "began", None), ("isolate", None, None), ("release", "ended", 25200)]
    assert marks("down-last") == [("isolate", "began", None), ("release", None, None), ("node_up", "ended", 21600)]
    then = day.run("explain", "down-last", "--at", hour(5)).stdout
    assert "(in service)" not in then and "The scheduler had it down." in then
    assert "(in service)" in day.run("explain", "down-last", "--at", hour(8)).stdout
    assert "It is down in the scheduler" in day.run("explain", "still-down").stdout


def test_a_routine_check_in_shadow_mode_is_no_false_alarm(service, tmp_path):
    history = [node("a", 2, checks=True), boot(1, "a"), *fault(3, 4, "b"), order(9, "scheduler", "c", drained=True)]
    cluster = load(service, tmp_path, "routine-in-shadow", history, shadow=True)

    assert ("a", "routine_check") in rows(cluster, "node, rule", "decisions", "AND action = 'cordon'")
    assert [each["node"] for each in json.loads(cluster.run("compare", "--json").stdout)["false_alarms"]] == ["b"]


def test_a_backtest_counts_the_hours_of_a_node_that_is_down_once_under_every_policy():
    history = [node("a", 2), *down(1, 5, "a"), *fault(2, 3, "a", "xid-54", device="0"), (10, TICK)]
    quiet = {"checks": None}

    result = run(
        sorted(history, key=lambda pair: pair[0]), quiet | {"shadow": True}, quiet | {"probation": "3h"}, in_force=quiet
    )

    in_shadow, longer = result.candidates
    figures = [result.in_force, in_shadow.figures, longer.figures]
    assert [(each.node_hours, each.device_hours) for each in figures] == [(4, 8), (4, 8), (5, 9)]
    assert (in_shadow.added, in_shadow.removed, longer.added, longer.removed) == (0, 0, 1, 1)


@pytest.mark.parametrize(("engine", "is_answered"), [(2, True), (3, False)])
def test_a_backtest_passes_the_checks_that_an_older_history_was_never_asked_for(engine, is_answered):
    history = [
        (0, {"type": "engine", "version": engine, "cluster": "default"}),
        (0, {"type": "policy", "policy": {"guard": None}}),
        *(node(name, 2, checks=True) for name in ("booted", "released", "new-part")),
        boot(1, "booted"),
        *((1, report(name, "xid-54", device="0")) for name in ("released", "new-part")),
        order(1.5, "release", "released"),
        order(1.5, "retire", "new-part", device="0"),
        (10, TICK),
    ]

    result = run(history, {"guard": None})

    for figures in (result.in_force, result.candidates[0].figures):
        assert (figures.node_hours, figures.people_called) == ((1, 0) if is_answered else (27, 3))


def test_a_node_that_is_drained_retired_or_renamed_while_down_is_not_back(service, tmp_path):
    names = ("drained", "renamed", "retired")
    history = [
        *(node(name, 2) for name in names),
        *(order(1, "scheduler", name, down=True) for name in names),
        order(3, "scheduler", "drained", down=True, drained=True),
        order(3, "node", "new-name", aliases=["renamed"]),
        order(3, "retire", "retired"),
    ]
    cluster = load(service, tmp_path, "not-back", history)

    returns = rows(cluster, "node, time_to_return, no_person", "returns")
    assert returns == [("drained", None, False), ("retired", None, False)]
    for name in ("drained", "retired"):
        assert [each["ending"] for each in cluster.get(f"/nodes/{name}/evidence")["outages"]] == [name]
        assert f"[the node is {name} after 2:00:00]" in cluster.run("explain", name).stdout
