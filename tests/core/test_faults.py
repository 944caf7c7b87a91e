"""Faults, filters and repairs, beyond the timelines in the docs."""

import pytest

from faultledger.core import views
from faultledger.core.engine import ENGINE_VERSION, NewerEngine
from faultledger.core.repairs import views as repair_views
from tests.core.timeline import STANDINGS, Timeline, actions

DAY = 86_400


def test_a_decision_has_the_public_fields():
    [decision] = Timeline().add(0.12, node="GPU-017", device=3, code="XID-54")
    assert decision == {
        "id": "default:1",
        "seq": 1,
        "cluster": "default",
        "time": "2026-03-01T00:00:00.120000Z",
        "at": 0.12,
        "action": "isolate",
        "node": "GPU-017",
        "device": "3",
        "node_action": "isolate",
        "previous": "release",
        "level": "SeparateNPU",
        "codes": ["xid-54"],
        "rule": "level",
        "reason": "xid-54 (auxiliary power): must be out of service until it is fixed",
        "causes": [1],
        "policy": 1,
    }


def test_causes_are_the_first_and_the_latest_fifteen():
    timeline = Timeline()
    for at in range(30):
        timeline.occur(at, level="SubHealth")
    assert timeline.occur(30)[0]["causes"] == [1, *range(17, 32)]


def test_an_entry_at_a_timers_instant_goes_first():
    timeline = Timeline()
    timeline.occur(0, ttl=10)
    assert timeline.until(10) == timeline.occur(10) == []
    assert timeline.until(20) == []
    assert timeline.until(20.000001)[0]["at"] == 20


def test_a_closed_faults_time_is_remembered_for_thirty_days():
    timeline = Timeline()
    timeline.recover(100)
    assert timeline.occur(100 + 30 * DAY, time=50) == []
    assert timeline.notes[-1].kind == "late"
    assert actions(timeline.occur(101 + 30 * DAY, time=50)) == ["isolate"]


def test_a_milder_event_does_not_release_a_broken_device():
    timeline = Timeline()
    for at, level, ttl in [(-1, "NotHandleFault", 60), (0, "RestartNPU", None), (1, "NotHandleFault", 60)]:
        timeline.occur(at, device=0, code="xid-149", level=level, ttl=ttl, assertion="once")
    timeline.until(DAY)
    assert timeline.seen() == [(0, "isolate"), (0, "repair"), (3600, "overdue")]


def test_a_reason_quotes_the_message_that_came_with_the_level():
    timeline = Timeline()
    timeline.occur(0, code="hot", level="SubHealthFault", message="70C")
    [cordon] = timeline.occur(1, code="hot", level="PreSeparateNPU")
    [isolate] = timeline.occur(2, code="hot", level="SeparateNPU", message="105C")
    assert (cordon["reason"], isolate["reason"]) == (
        "hot: must take no new jobs until it is fixed",
        "hot (105C): must be out of service until it is fixed",
    )


def test_manual_separation_outlives_the_fault_but_not_the_policy_that_called_for_it():
    timeline = Timeline(codes={"E1": "ManuallySeparateNPU"})
    timeline.occur(0, "a")
    timeline.occur(0, "b")
    timeline.recover(1, "a")
    timeline.add(2, "policy", policy={"codes": {"E1": "NotHandleFault"}})
    timeline.until(100 * DAY)
    assert timeline.seen("node", only=STANDINGS) == [(0, "isolate", "a"), (0, "isolate", "b"), (2, "release", "b")]


def test_a_snapshot_closes_only_what_its_source_opened_and_no_longer_sees():
    timeline = Timeline()
    for device, source in enumerate(["plugin", "plugin", "dmesg"]):
        timeline.occur(10, device=device, source=source)
    assert timeline.add(11, "snapshot", node="a", source="plugin", time=5) == []
    decisions = timeline.add(12, "snapshot", node="a", source="plugin", present=[[1, "e1"]])
    assert [(decision["action"], decision["device"]) for decision in decisions] == [("release", "0")]


def test_a_dropped_echo_that_repeats_with_no_cause_is_judged_afresh():
    timeline = Timeline(self_heal=None)
    timeline.add(0, node="a", device=0, code="80E01801", assertion="once")
    for at in (1, 4, 100, 103):
        timeline.add(at, node="a", device=0, code="80C98009")
    timeline.until(200)
    assert timeline.seen() == [(0, "degrade"), (5, "release"), (105, "degrade")]
    assert timeline.faults[2].hidden_by == "echo"


def test_a_once_echo_with_no_cause_shows_although_it_expires_as_its_hold_ends():
    timeline = Timeline()
    timeline.add(0, node="a", device=0, code="80C98009", assertion="once")
    timeline.until(100)
    assert timeline.seen() == [(5, "degrade"), (5, "release")]


def test_a_once_that_returns_before_its_duration_rule_clears_is_repaired_again():
    timeline = Timeline(duration=[{"codes": ["E1"], "after": 5, "clear_after": 60, "level": "RestartNPU"}])
    timeline.occur(0, device=0, level="RestartNPU", assertion="once")
    timeline.add(10, "repair", node="a", device=0, ok=True)
    assert actions(timeline.occur(12, device=0, level="RestartNPU", assertion="once")) == ["repair"]


@pytest.mark.parametrize(("before", "after", "quarantines"), [(50, None, 0), (None, 50, 1)])
def test_a_new_repair_timeout_reaches_outstanding_repairs(before, after, quarantines):
    timeline = Timeline(repair_timeout=before)
    timeline.occur(0, level="RestartNPU")
    timeline.add(1, "policy", policy={"repair_timeout": after})
    timeline.until(100)
    assert len(views.node(timeline.state, "a").quarantines) == quarantines


def test_skipping_gets_the_fold_past_a_timer_that_raises():
    timeline = Timeline()
    timeline.occur(0, "a")
    timeline.occur(0, "b", ttl=20)
    damaged = timeline.state.nodes["a"]
    damaged.timers["lift_quarantine"] = {"999": (timeline.engine.clock + 10, 0)}
    timeline.state.put(damaged)
    timeline.collect()
    with pytest.raises(AttributeError):
        timeline.add(30, "tick")
    timeline.reload()
    assert [(decision["action"], decision["node"]) for decision in timeline.add(30, "void")] == [("release", "b")]
    assert "lift_quarantine" in timeline.notes[-1].text


def test_a_relation_overrides_a_duration_but_not_a_silence():
    timeline = Timeline()
    timeline.add(0, "silence", node="a", code="81078603", for_=10)
    for node in "ab":
        timeline.add(1, node=node, device=0, code="8C1F860B")
        timeline.add(2, node=node, device=1, code="81078603")
    timeline.until(15)
    assert timeline.seen("node", "rule") == [(2, "isolate", "b", "relation"), (10, "isolate", "a", "relation")]


@pytest.mark.parametrize(("trigger_at", "worst"), [(300, "isolate"), (301, "cordon")])
def test_a_relation_reaches_only_a_recent_fault(trigger_at, worst):
    timeline = Timeline()
    timeline.add(0, node="a", device=0, code="81078603")
    timeline.add(trigger_at, node="a", device=1, code="8C1F860B")
    assert timeline.decisions[-1]["action"] == worst


def test_every_dead_link_of_a_job_is_blamed_when_every_rank_reports():
    timeline = Timeline(guard=None)
    nodes = [f"n{number}" for number in range(20)]
    timeline.add(0, "job", job="j", nodes=nodes, reschedule="observe")
    for node in nodes:
        timeline.add(1, node=node, device=0, code="81078603")
        timeline.add(1, node=node, device=0, code="8C1F8608")
    assert timeline.seen("node") == [(1, "isolate", node) for node in nodes]


def test_a_quarantines_wait_starts_again_with_each_opening():
    timeline = Timeline(frequency=[{"name": "once", "codes": ["E1"], "times": 1, "within": 1, "release_after": 100}])
    timeline.occur(0)
    timeline.recover(10)
    timeline.occur(100)
    timeline.recover(500)
    timeline.until(DAY)
    assert timeline.seen("rule") == [(0, "isolate", "once"), (600, "release", "once")]


def test_a_frequency_rule_may_have_another_level():
    rule = {"name": "flaky", "codes": ["E1"], "times": 2, "within": "1h", "level": "PreSeparateNPU"}
    timeline = Timeline(frequency=[rule])
    for at in (0, 100):
        timeline.occur(at, level="NotHandle", assertion="once")
    timeline.until(100 * DAY)
    assert timeline.seen("level") == [(100, "cordon", "PreSeparateNPU"), (100, "escalate", "PreSeparateNPU")]


def test_a_repair_that_waits_for_the_job_is_ordered_at_its_end():
    timeline = Timeline()
    timeline.add(0, "job", job="j", nodes=[{"node": "a", "devices": [0]}])
    timeline.occur(1, device=0, level="FreeRestartNPU")
    timeline.occur(2, device=1, level="FreeRestartNPU")
    timeline.add(9, "job_end", job="j")
    assert timeline.seen("device", only=["repair"]) == [(2, "repair", "1"), (9, "repair", "0")]


def test_with_no_ladder_an_unanswered_repair_quarantines_until_an_operator_releases():
    timeline = Timeline(repair_timeout="10m", ladder=None)
    timeline.occur(0, device=0, level="RestartNPU")
    timeline.recover(601, device=0)
    assert [(q.rule, q.until) for q in views.node(timeline.state, "a").quarantines] == [("repair", None)]
    timeline.add(100 * DAY, "release", node="a", actor="sre")
    assert timeline.seen() == [(0, "isolate"), (0, "repair"), (4200, "overdue"), (100 * DAY, "release")]
    assert timeline.outages[1].ended_by == "sre"


def test_an_answer_to_a_withdrawn_repair_has_no_effect():
    timeline = Timeline()
    _, repair = timeline.occur(0, device=0, level="RestartNPU")
    timeline.recover(1, device=0)
    assert timeline.add(2, "repair", node="a", device=0, ok=False, decision=repair["seq"]) == []


def test_a_boot_older_than_the_fault_repairs_nothing():
    timeline = Timeline()
    timeline.add(100, node="a", device=0, code="xid-79", assertion="once")
    assert timeline.add(200, "repair", node="a", ok=True, time=50) == []
    assert [repair.method for repair in repair_views.repairs(timeline.state)] == ["reboot"]


def test_resets_are_ordered_again_when_the_reboot_that_replaced_them_is_withdrawn():
    timeline = Timeline()
    timeline.occur(0, device=0, level="RestartNPU")
    timeline.occur(1, device=1, level="RestartNPU", repair="reboot")
    timeline.recover(2, device=1)
    assert [row for row in timeline.seen("method") if row[1] not in STANDINGS] == [
        (0, "repair", "reset"),
        (1, "repair", "reboot"),
        (2, "cancel_repair", "reboot"),
        (2, "repair", "reset"),
    ]


def test_resync_moves_seq_on_and_is_live_even_in_shadow_mode():
    [decision] = Timeline(shadow=True).add(0, "resync", past=500)
    assert (decision["action"], decision["seq"], "shadow" in decision) == ("resync", 501, False)


def test_an_older_engine_stops_at_a_newer_version():
    with pytest.raises(NewerEngine, match="upgrade"):
        Timeline().add(0, "engine", version=ENGINE_VERSION + 1, cluster="default")


def test_a_repeat_that_does_not_change_the_fault_s_level_keeps_its_message():
    timeline = Timeline(codes={"E1": "SeparateNPU"})
    timeline.occur(0, code="E1", message="fell off the bus")
    timeline.occur(1, code="E1", level="RestartNPU")
    timeline.occur(2, code="E1", level="SubHealthFault", message="at a level that the policy overrules")
    [fault] = timeline.engine.state.all_active()
    assert fault.episode.message == "fell off the bus"
