"""What the views say of a node's counts, its tasks and what it waits for."""

import pytest

from faultledger.core import views
from faultledger.core.attention import attention
from faultledger.model.times import SECOND, to_datetime
from tests.core.timeline import START, Timeline


def at(seconds):
    return to_datetime(START + seconds * SECOND)


@pytest.mark.parametrize("per", ["target", "node"])
def test_counts_leave_their_window(per):
    timeline = Timeline(frequency=[{"name": "r", "codes": ["E1"], "times": 5, "within": 1000, "per": per}])
    for time in (0, 400):
        timeline.occur(time)
        timeline.recover(time + 1)

    def counts(now):
        return [(each.count, each.expires[0]) for each in views.node(timeline.state, "a", START + now * SECOND).counts]

    assert [counts(now) for now in (1000, 1001, 1401)] == [[(2, at(1000))], [(1, at(1400))], []]


def test_a_deadline_shows_only_while_it_runs():
    timeline = Timeline(repair_timeout=100)
    timeline.occur(0, level="RestartNPU")

    def deadline():
        return views.node(timeline.state, "a").repairs[0].deadline

    assert deadline() == at(100)
    timeline.add(20, "stalled", since=10)
    assert deadline() is None
    timeline.add(50, "resumed")
    assert deadline() == at(140)


FAULT = {"node": "a", "code": "E1", "level": "PreSeparateNPU"}
RESET = FAULT | {"level": "RestartNPU", "device": "0"}
CHECKS = {"type": "node", "node": "a", "checks": True}
HOLD = {"type": "hold", "node": "a"}
WINDOW = {"type": "window", "nodes": ["a"], "for": 100}
SILENT = FAULT | {"code": "node-silent"}


@pytest.mark.parametrize(
    ("entries", "waits_for", "listed_as", "stuck"),
    [
        ([FAULT], "nothing", ["unattended"], 1),
        ([RESET], "executor", [], 1),
        ([RESET, {"type": "claim", "node": "a", "decision": 2, "by": "me"}], "repair", [], 0),
        ([{"type": "job", "job": "j", "nodes": ["a"]}, RESET | {"level": "FreeRestartNPU"}], "jobs", ["unattended"], 0),
        ([{"type": "component", "kind": "apply"}, CHECKS, RESET], "apply", [], 0),
        ([CHECKS, FAULT, FAULT | {"assertion": "recover"}], "check", [], 0),
        ([{"type": "scheduler", "node": "a", "drained": True}, RESET], "drain", ["unattended"], 1),
        ([CHECKS, {"type": "scheduler", "node": "a", "down": True}], "nothing", ["unattended"], 1),
        ([FAULT | {"code": "xid-64", "level": "ManuallySeparateNPU"}], "person", ["escalated"], 0),
        ([HOLD], "hold", [], 0),
        ([HOLD, FAULT], "hold", ["held"], 0),
        ([HOLD, SILENT], "hold", ["held"], 0),
        ([SILENT], "nothing", ["silent"], 0),
        ([WINDOW, SILENT], "planned", [], 0),
        ([SILENT, WINDOW], "planned", [], 0),
    ],
)
def test_what_a_node_waits_for_and_where_it_is_listed(entries, waits_for, listed_as, stuck):
    timeline = Timeline()
    for entry in entries:
        timeline.add(0, **entry)
    found = attention(timeline.state)
    lists = [name for name in ("escalated", "held", "silent", "unattended") if getattr(found, name).total]
    assert (views.node(timeline.state, "a").waits_for, lists, found.stuck) == (waits_for, listed_as, stuck)
