"""One fault of an NPU, reported by both the agent and MindCluster's device plugin."""

from itertools import permutations

import pytest

from tests.core.timeline import Timeline

AGENT, PLUGIN = "agent", "mindcluster/device"
ORDERS = list(permutations((AGENT, PLUGIN)))


def occur(line, at, source, level="SeparateNPU", code="A2301001", **fields):
    line.occur(at, code=code, level=level, device="3", source=source, **fields)


def end(line, at, source, code="A2301001"):
    if source == PLUGIN:
        line.add(at, "snapshot", node="a", source=source, present=[])
    else:
        line.recover(at, code=code, device="3", source=source)


def standings(line):
    return [decision["action"] for decision in line.decisions]


@pytest.mark.parametrize("closers", ORDERS)
@pytest.mark.parametrize("openers", ORDERS)
def test_it_counts_once_and_lasts_until_both_have_seen_it_end(openers, closers):
    line = Timeline(frequency=[{"name": "twice", "codes": ["*"], "times": 2, "within": "1h"}])
    occur(line, 10, openers[0])
    occur(line, 12, openers[1], time=9)
    end(line, 100, closers[0])
    occur(line, 110, closers[1])
    end(line, 115, closers[0])
    assert standings(line) == ["isolate"]
    end(line, 120, closers[1])
    assert standings(line) == ["isolate", "release"]
    assert len(line.faults) == 1


def test_the_plugin_s_level_stands():
    line = Timeline()
    for at in (0, 600):
        occur(line, at, PLUGIN, "NotHandleFault")
        occur(line, at + 30, AGENT, "FreeRestartNPU")
    end(line, 700, PLUGIN)
    occur(line, 710, AGENT, "FreeRestartNPU")
    end(line, 730, AGENT)
    assert standings(line) == []


def test_anyone_else_s_recover_closes_it():
    line = Timeline()
    occur(line, 0, AGENT)
    occur(line, 1, PLUGIN)
    end(line, 2, "a script")
    assert standings(line) == ["isolate", "release"]


@pytest.mark.parametrize("sources", ORDERS)
def test_a_link_that_only_one_of_them_sees_go_down_again_is_released(sources):
    line, link = Timeline(), "81078603"
    for source in sources:
        occur(line, 0, source, None, link)
    for source in sources:
        end(line, 50, source, link)
    occur(line, 60, sources[1], None, link)
    end(line, 70, sources[1], link)
    line.until(200)
    assert standings(line) == ["cordon", "release"]
