"""A report, order or rule reaches what it names, and leaves its neighbours as they were."""

import pytest

from faultledger.core import views
from faultledger.core.jobs import views as job_views
from faultledger.core.policy import PolicyError
from faultledger.core.standings import views as standing_views
from tests.core.timeline import Timeline, actions

RELATION = [{"trigger": ["T"], "with": ["W"], "within": 300, "level": "SeparateNPU"}]


@pytest.mark.parametrize(("terms", "methods"), [({"repair": "reboot"}, ["reset", "reboot"]), ({"ttl": 500}, ["reset"])])
def test_a_repeat_turns_a_reset_into_a_reboot_only_if_it_asks_for_one(terms, methods):
    timeline = Timeline()
    timeline.occur(0, device=0, level="RestartNPU")
    timeline.occur(1, device=0, level="RestartNPU", **terms)
    assert [method for _, _, method in timeline.seen("method", only=["repair"])] == methods


def test_releasing_a_device_ends_its_own_probation_and_no_other():
    timeline = Timeline(probation=100)
    for device in (0, 1):
        timeline.occur(0, device=device)
        timeline.recover(0, device=device)
    timeline.add(10, "release", node="a", device=0)
    timeline.until(1000)
    assert timeline.seen("device", only=["release"]) == [(10, "release", "0"), (100, "release", "1")]


def test_retiring_a_device_leaves_the_others_in_the_inventory():
    timeline = Timeline()
    timeline.add(0, "node", node="a", devices=[{"id": 0, "aliases": ["GPU-old"]}, {"id": 1, "aliases": ["GPU-kept"]}])
    timeline.add(1, "retire", node="a", device=0)
    assert [timeline.occur(2, device=uuid)[0]["device"] for uuid in ("GPU-old", "GPU-kept")] == ["GPU-old", "1"]


def test_a_node_that_loses_one_alias_to_another_node_keeps_the_rest():
    timeline = Timeline()
    timeline.add(0, "node", node="a", aliases=["moved.example", "kept.example"])
    timeline.add(1, "node", node="b", aliases=["Moved.example"])
    assert [timeline.occur(2, name)[0]["node"] for name in ("moved.example", "kept.example")] == ["b", "a"]


def test_an_aliass_hold_does_not_replace_an_equal_one_on_the_real_name():
    timeline = Timeline()
    timeline.add(0, "hold", node="a.example", name="x", reason="cabling")
    timeline.add(1, "hold", node="a", name="x", reason="firmware")
    timeline.add(2, "node", node="a", aliases=["a.example"])
    assert [(hold.node, hold.reason) for hold in standing_views.holds(timeline.state)] == [("a", "firmware")]


def test_a_culprit_stays_raised_until_it_closes_although_its_trigger_has():
    timeline = Timeline(relation=RELATION)
    timeline.occur(0, code="W", level="NotHandle")
    timeline.occur(1, code="T", level="NotHandle")
    timeline.recover(2, code="T")
    timeline.occur(3, code="W", level="SubHealth")
    timeline.recover(4, code="W")
    assert timeline.seen() == [(1, "isolate"), (4, "release")]


def test_a_trigger_that_an_alias_brings_into_a_job_raises_the_jobs_culprit():
    timeline = Timeline(relation=RELATION)
    timeline.add(0, "job", job="j", nodes=["a.example", "b"], reschedule="observe")
    timeline.occur(1, "a", "T", "NotHandle")
    timeline.occur(2, "b", "W", "NotHandle")
    timeline.add(3, "node", node="a", aliases=["a.example"])
    assert timeline.seen("node", "rule") == [(3, "isolate", "b", "relation")]


def test_the_triggers_on_all_eight_devices_of_a_node_are_among_the_culprits_causes():
    timeline = Timeline(relation=RELATION)
    for device in range(8):
        timeline.occur(0, code="T", level="NotHandle", device=device)
    assert timeline.occur(1, code="W", level="NotHandle", device=0)[0]["causes"] == list(range(1, 10))


def test_frequency_rules_count_side_by_side_under_different_names():
    fast = {"name": "fast", "codes": ["E1"], "times": 2, "within": 10}
    slow = {"name": "slow", "codes": ["E1"], "times": 3, "within": 1000}
    timeline = Timeline(frequency=[fast, slow])
    for at in (0, 100, 200):
        timeline.occur(at, level="NotHandle", assertion="once")
    assert timeline.seen("rule", only=["isolate"]) == [(200, "isolate", "slow")]
    with pytest.raises(PolicyError, match="another rule is named 'fast'"):
        Timeline(frequency=[fast, slow | {"name": "fast"}])


def test_only_the_device_that_the_guard_holds_back_says_what_it_wants():
    timeline = Timeline(guard={"max_nodes": 0})
    timeline.occur(0, device=0)
    timeline.occur(1, device=1, level="SubHealth")
    assert timeline.seen("rule", "wanted", only=["degrade"]) == [
        (0, "degrade", "guard", "isolate"),
        (1, "degrade", "level", None),
    ]
    assert [target.wanted for target in views.node(timeline.state, "a").targets] == ["isolate", None]


def test_an_agents_fault_names_only_ranks_that_the_job_has():
    timeline = Timeline()
    timeline.add(0, "job", job="j", nodes=["a", "b", "c"])
    [decision] = timeline.add(1, "agent", job="j", message="fault", ranks=[1, 3])
    assert (decision["ranks"], decision["nodes"]) == ([1], ["b"])


def test_a_downgrade_is_ended_by_its_upgrade_and_not_by_another_recovery():
    timeline = Timeline()
    job = {"job": "j", "strategies": ["retry", "elastic-training"]}

    def work(at, recovery, strategy):
        timeline.add(at, "agent", job="j", recovery=recovery, message="result", strategy=strategy, ok=True)
        return job_views.job(timeline.state, "j").state

    def fail(at, recovery, **fault):
        timeline.add(at, "agent", job="j", message="fault", **fault)
        timeline.add(at, "agent", job="j", recovery=recovery, message="stopped")
        timeline.add(at + 11, "agent", job="j", recovery=recovery, message="offer", strategies=job["strategies"])

    timeline.add(0, "job", nodes=["a", "b", "c"], **job)
    fail(10, 1, ranks=[2])
    assert work(30, 1, "downgrade") == "downgraded"
    fail(40, 2, ranks=[1], kind="hccl")
    assert work(60, 2, "retry") == "downgraded"
    timeline.add(70, "job", nodes=["a", "b", "d"], **job)
    assert work(80, 3, "upgrade") == "running"


def test_a_job_that_failed_only_in_shadow_mode_recovers_from_its_next_fault():
    timeline = Timeline(shadow=True)
    timeline.add(0, "job", job="j", nodes=["a", "b"], crash_retries=0)
    assert actions(timeline.add(1, "agent", job="j", message="fault")) == ["job_failed"]
    timeline.add(2, "policy", policy={})
    assert actions(timeline.occur(3, "b")) == ["isolate", "reschedule"]


def test_a_whole_node_is_a_spare_although_it_is_degraded_and_lists_no_devices():
    timeline = Timeline()
    timeline.add(0, "node", node="spare")
    timeline.occur(0, "spare", level="SubHealth")
    timeline.add(0, "job", job="j", nodes=["a", "b"])
    assert timeline.occur(1, "b")[-1]["spares"] == ["spare"]


def test_a_partly_used_node_is_a_spare_for_one_job_after_another():
    timeline = Timeline()
    timeline.add(0, "node", node="spare", devices=[0, 1, 2])
    for job, node in (("tenant", "spare"), ("j", "a"), ("k", "b")):
        timeline.add(0, "job", job=job, nodes=[{"node": node, "devices": [0]}])
    decisions = [timeline.occur(1, node)[-1] for node in ("a", "b")]
    assert [(d["spares"], d["spare_devices"]) for d in decisions] == [(["spare"], [["1"]]), (["spare"], [["2"]])]
