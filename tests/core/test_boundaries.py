"""The last instant of each window, and the level at which each rule begins.

A window includes its last instant, and its timer fires after the entries at that instant.
"""

import pytest

from faultledger.core.engine import ENGINE_VERSION
from tests.core.timeline import STANDINGS, Timeline, actions

LASTING = {"codes": ["E1"], "after": 20, "clear_after": 100, "level": "RestartBusiness"}
ONE_STRIKE = {"name": "strict", "codes": ["E1"], "times": 1, "within": "1h"}


def standings(timeline, *fields):
    timeline.until(3600)
    return timeline.seen(*fields, only=STANDINGS)


def test_a_fault_that_changes_and_closes_at_the_last_instant_of_its_duration_never_shows():
    timeline = Timeline(duration=[LASTING])
    timeline.occur(0, level="SubHealth")
    timeline.occur(20, level="SeparateNPU")
    timeline.recover(20)
    assert standings(timeline) == []


def test_a_job_filter_still_hides_when_the_job_is_registered_again_at_its_last_instant():
    timeline = Timeline()
    job = {"job": "j", "nodes": ["a"], "reschedule": "observe", "filters": {"codes": {"E1": 40}}}
    timeline.add(0, "job", **job)
    timeline.occur(10)
    timeline.add(50, "job", **job)
    timeline.recover(50)
    assert standings(timeline) == []


def test_an_echo_still_waits_for_its_cause_at_the_last_instant():
    timeline = Timeline()
    timeline.occur(0, code="80C98009", level="SubHealth")
    timeline.occur(5, code="80C98009", level="SeparateNPU")
    timeline.occur(5, code="80E01801", level="SubHealth")
    assert standings(timeline, "codes") == [(5, "degrade", ["80E01801"])]


def test_a_fault_that_changes_and_closes_at_the_last_instant_of_self_heal_is_not_raised():
    timeline = Timeline()
    timeline.occur(0, level="RestartRequest")
    timeline.occur(60, level="RestartBusiness")
    timeline.recover(60)
    assert standings(timeline) == [(0, "degrade"), (60, "release")]


@pytest.mark.parametrize(("closed_at", "raised"), [(80, []), (81, [(80, "isolate")])])
def test_a_fault_that_outlasts_its_closing_is_raised_only_if_it_was_open_for_over_self_heal(closed_at, raised):
    timeline = Timeline(duration=[LASTING])
    timeline.occur(0, level="RestartBusiness")
    timeline.recover(closed_at)
    assert standings(timeline) == [(20, "degrade"), *raised, (closed_at + 100, "release")]


def test_a_fault_that_returns_at_the_last_instant_of_probation_keeps_its_target_out():
    timeline = Timeline(probation=100)
    timeline.occur(0, device=0)
    timeline.recover(10, device=0)
    timeline.occur(110, device=1)
    timeline.occur(110, device=0)
    assert standings(timeline, "device") == [(0, "isolate", "0"), (110, "isolate", "1")]


def test_the_guards_rate_has_no_room_at_the_last_instant_of_its_period():
    timeline = Timeline(guard={"max_rate": {"nodes": 1, "per": 60}})
    timeline.occur(0, "a")
    timeline.occur(60, "b")
    timeline.recover(60, "b")
    assert standings(timeline, "node") == [(0, "isolate", "a"), (60, "degrade", "b"), (60, "release", "b")]


@pytest.mark.parametrize(("second_at", "counted"), [(40, []), (41, [(40, "isolate", "a"), (71, "isolate", "b")])])
def test_the_software_window_includes_its_last_instant_both_ways(second_at, counted):
    timeline = Timeline(frequency=[ONE_STRIKE])
    timeline.add(0, "job", job="j", nodes=["a", "b"], reschedule="observe")
    timeline.occur(10, "a", level="NotHandle")
    timeline.occur(second_at, "b", level="NotHandle")
    assert standings(timeline, "node") == counted


@pytest.mark.parametrize(("at", "shown"), [(10, []), (11, [(11, "isolate"), (11, "release")])])
def test_a_silence_that_is_logged_at_its_last_instant_still_hides(at, shown):
    timeline = Timeline()
    timeline.add(at, "silence", node="a", for_=10, from_=0)
    timeline.occur(at)
    timeline.recover(at)
    assert standings(timeline) == shown


@pytest.mark.parametrize(("starts_at", "shows_at"), [(50, 150), (51, 50)])
def test_a_silence_that_replaces_another_keeps_its_faults_hidden_unless_it_starts_later(starts_at, shows_at):
    timeline = Timeline()
    timeline.add(0, "silence", name="s", node="a", for_=100)
    timeline.occur(1)
    timeline.add(50, "silence", name="s", node="a", for_=100, from_=starts_at)
    assert standings(timeline) == [(shows_at, "isolate")]


def test_a_skipped_entry_does_not_fire_the_timers_of_its_instant():
    timeline = Timeline()
    timeline.occur(0, ttl=20)
    timeline.add(20, "void")
    timeline.occur(20)
    assert standings(timeline) == [(0, "isolate"), (40, "release")]


def test_a_deadline_stands_still_through_a_stall_that_begins_at_its_last_instant():
    timeline = Timeline()
    timeline.add(0, "job", job="j", nodes=["a"], strategies=["recover"])
    timeline.add(100, "agent", job="j", message="fault")
    timeline.add(2000, "stalled", since=1000)
    assert timeline.engine.next_due is None
    timeline.add(3000, "resumed")
    timeline.until(3600)
    assert timeline.seen(only=["kill_master"]) == [(3000, "kill_master")]


@pytest.mark.parametrize(("time", "follows"), [(9, []), (10, ["release"])])
def test_a_snapshot_closes_a_fault_unless_it_is_older(time, follows):
    timeline = Timeline()
    timeline.occur(10, source="dcgm")
    assert actions(timeline.add(20, "snapshot", node="a", source="dcgm", time=time)) == follows


@pytest.mark.parametrize(("time", "follows"), [(9, []), (10, ["release"])])
def test_a_repair_mends_a_fault_unless_the_fault_is_newer(time, follows):
    timeline = Timeline()
    timeline.occur(10, level="RestartNPU", assertion="once")
    assert actions(timeline.add(20, "repair", node="a", ok=True, time=time)) == follows


def test_an_aliass_recover_does_not_close_a_fault_that_reopened_at_the_same_time():
    timeline = Timeline()
    timeline.recover(10, "a.example")
    timeline.occur(10, "a")
    timeline.add(20, "node", node="a", aliases=["a.example"])
    assert standings(timeline, "node") == [(10, "isolate", "a")]


@pytest.mark.parametrize(("level", "follows"), [("RestartBusiness", ["release"]), ("FreeRestartNPU", [])])
def test_a_repeat_lowers_a_once_only_up_to_restart_business(level, follows):
    timeline = Timeline()
    timeline.occur(0, level=level, assertion="once")
    assert actions(timeline.occur(1, level="NotHandle", assertion="once")) == follows


@pytest.mark.parametrize(("level", "isolated"), [("SubHealthFault", []), ("RestartRequest", [(0, "isolate")])])
def test_any_code_is_counted_from_restart_request_up(level, isolated):
    timeline = Timeline(frequency=[ONE_STRIKE | {"codes": ["*"]}])
    timeline.occur(0, level=level)
    assert timeline.seen(only=["isolate"]) == isolated


def test_an_engine_folds_a_log_of_its_own_version():
    timeline = Timeline()
    timeline.add(0, "engine", version=ENGINE_VERSION, cluster="prod")
    assert timeline.occur(1)[0]["id"] == "prod:1"
