"""A cluster whose log is mostly jobs: what the state keeps of them, and that their short ways change no decision."""

import pytest

from faultledger.core import engine
from faultledger.core.engine import Engine
from faultledger.core.fleet.state import State
from faultledger.core.jobs import registry
from faultledger.model.entries import Report
from tests.core.random_logs import random_log
from tests.core.timeline import Timeline, actions, entry_of

DAY = 86_400


def run(timeline, at, job="j", attempt=0, ends_as=None):
    timeline.add(at, "job", job=job, nodes=["a"], attempt=attempt, user="ann", for_=30 * DAY)
    timeline.add(at + 10, "job_end", job=job, attempt=attempt if ends_as is None else ends_as)


def size_of(state):
    return sum(map(len, state.tables.values())) + len(state.timers.heap) + len(state._expiries)


def test_the_state_of_a_worker_and_of_a_reader_follows_the_jobs_of_a_day_and_not_the_days():
    timeline, reader, sizes = Timeline(), Engine(), []
    for number in range(3000):
        for at, entry in ((0, {"type": "job", "nodes": ["a"], "for_": 30 * DAY}), (10, {"type": "job_end"})):
            timeline.rows.clear()
            timeline.add(number * 864 + at, job=f"j{number}", attempt=0, **entry)
            reader.load(timeline.rows.values())
        sizes.append(max(size_of(timeline.state), size_of(reader.state)))
    assert max(sizes[1500:]) <= max(sizes[:1500]) < 1500


def test_an_ended_job_needs_no_tick():
    timeline = Timeline()
    run(timeline, 0)
    assert timeline.engine.next_due is None


@pytest.mark.parametrize(
    ("wait", "ends_as", "jobs"), [(DAY, 0, 1), (DAY + 11, 0, 2), (29 * DAY, 1, 1), (31 * DAY, 1, 2)]
)
def test_a_later_attempt_continues_a_job_for_a_day_and_an_announced_one_for_a_month(wait, ends_as, jobs):
    timeline = Timeline()
    run(timeline, 0, ends_as=ends_as)
    timeline.reload()
    run(timeline, wait, attempt=1)
    assert len(timeline.jobs) == jobs


@pytest.mark.parametrize("is_reported_after_the_end", [False, True])
def test_a_crash_is_remembered_for_a_month(is_reported_after_the_end):
    timeline = Timeline(crash_refill=None)
    timeline.add(0, "job", job="j", nodes=["a"], attempt=0, crash_retries=1)
    crash = {"node": "a", "device": "0", "code": "xid-31", "assertion": "once"}
    if not is_reported_after_the_end:
        timeline.add(5, **crash)
    timeline.add(10, "job_end", job="j", attempt=0)
    if is_reported_after_the_end:
        timeline.add(11, time=5, **crash)
    timeline.until(2 * DAY)
    timeline.reload()
    timeline.add(29 * DAY, "job", job="j", nodes=["a"], attempt=1, crash_retries=1)
    assert "job_failed" in actions(timeline.add(29 * DAY + 60, **crash))


def test_an_entry_for_an_earlier_attempt_has_no_effect_for_a_month():
    timeline = Timeline()
    run(timeline, 0, attempt=2)
    timeline.until(2 * DAY)
    timeline.reload()
    timeline.add(30 * DAY, "job", job="j", nodes=["a"], attempt=1)
    assert not timeline.state.jobs and "this is for attempt 1" in timeline.notes[-1].text
    timeline.until(31 * DAY)
    assert [kind for kind, _ in timeline.stored()] == ["policy", "meta"]


def test_a_job_that_comes_and_goes_between_two_commits_leaves_no_row_to_delete():
    timeline = Timeline()
    timeline.add(0, "job", job="stored", nodes=["b"])
    for entry in (
        {"type": "job", "job": "j", "nodes": ["a"]},
        *({"type": "job_end", "job": j} for j in ("j", "stored")),
    ):
        timeline.engine.apply(timeline.engine.position + 1, timeline.engine.clock, entry_of(entry))
    deleted = [(row.kind, row.key) for row in timeline.engine.drain().state if row.value is None]
    assert deleted == [("placement", "stored"), ("job", "stored")]


@pytest.mark.parametrize(
    ("fields", "spares"), [({}, ["b"]), ({"source": "slurm"}, None), ({"source": "slurm", "standby": ["b"]}, ["b"])]
)
def test_no_spare_is_reserved_for_a_job_whose_scheduler_chooses(fields, spares):
    timeline = Timeline(guard=None)
    for node in "ab":
        timeline.add(0, "node", node=node)
    timeline.add(0, "job", job="j", nodes=["a"], **fields)
    [reschedule] = [each for each in timeline.occur(1) if each["action"] == "reschedule"]
    assert reschedule.get("spares") == spares
    assert bool(timeline.state.reserved) == (not fields)


def decided(seed):
    policy, log = random_log(seed)
    timeline = Timeline(**policy)
    for number, entry in enumerate(log):
        timeline.add(**entry)
        if number % 3 == 0:
            timeline.add(entry["at"], "job", job=f"plain{number}", nodes=["abcdef"[number // 3 % 6]], attempt=0)
        if number % 3 == 1:
            timeline.add(entry["at"], "job_end", job=f"plain{number - 1}", attempt=0)
    timeline.until(log[-1]["at"] + 5000)
    return timeline.decisions, timeline.jobs


@pytest.mark.parametrize("seed", range(12))
def test_the_short_ways_decide_what_the_long_ones_do(seed, monkeypatch):
    short = decided(seed)
    monkeypatch.setattr(engine, "_ROUTINE", {Report})
    monkeypatch.setattr(State, "is_at_rest", lambda state, key: key not in state.nodes)
    monkeypatch.setattr(registry, "_register", registry._place_again)
    assert decided(seed) == short
