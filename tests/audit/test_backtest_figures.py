"""The arithmetic of a backtest, on timelines that can be summed by hand."""

import pytest

from benchmarks import busy_history
from faultledger.errors import UserError
from faultledger.formats.parsing import parse_entry
from faultledger.model.times import SECOND
from faultledger.offline.backtest.candidates import Variant, sweep
from faultledger.offline.backtest.compare import WORTH_PROCESSES, compare
from faultledger.offline.backtest.trials import MAX_DIFFERENCES
from faultledger.offline.history_file import HistoryFile
from tests.audit.histories import report

TICK = {"type": "tick"}


def run(timeline, *policies, in_force=None):
    history = [
        (position, round(hour * 3600 * SECOND), parse_entry(entry, trusted=True))
        for position, (hour, entry) in enumerate(timeline, 1)
    ]
    return compare(history, [Variant(name="candidate", policy=policy) for policy in policies], in_force)


def test_hours_count_each_node_and_device_once_and_run_to_the_end():
    figures = run(
        [
            (0, {"type": "node", "node": "a", "devices": list("0123")}),
            (1, report("a", "xid-54", device="0")),
            (2, report("a", "xid-54", device="1")),
            (3, report("a", "xid-54")),
            (4, report("a", "xid-54", "recover")),
            (5, {"type": "release", "node": "a"}),
            (6, report("degraded", "slow")),
            (7, {"type": "hold", "node": "unlisted"}),
            (10, TICK),
        ]
    ).in_force
    assert (figures.node_hours, figures.device_hours, figures.peak_nodes) == (4 + 3, 1 + 2 + 4 + 2 + 3, 1)
    assert sum(figures.nodes_out) / len(figures.nodes_out) == pytest.approx(0.7)


def test_a_fault_meets_the_hardware_as_the_timers_left_it():
    timeline = [
        (0, report("a", "xid-54", device="0")),
        (1, report("a", "xid-54", "recover", device="0")),
        (2, report("a", "xid-94", "once", device="0")),
        (2, report("a", "xid-13", "once", device="0")),  # the program's doing
        (2, report("a", "xid-63", "once", device="0")),  # harmless
        (2, report("a", "xid-94", "once", device="1")),  # in service
        (9, report("a", "xid-54", device="0")),  # released by the timer that this entry fires
    ]
    result = run(timeline, {"probation": "2h"})
    assert (result.in_force.faults, result.in_force.faults_while_out) == (4, 0)
    assert result.candidates[0].figures.faults_while_out == 1


def test_differences_and_interrupted_jobs():
    timeline = [
        (0, {"type": "job", "job": "llm", "nodes": [{"node": "a"}]}),
        (1, report("a", "slow")),
        (2, report("b", "xid-54")),
    ]
    result = run(timeline, {"codes": {"slow": "SeparateNPU"}}, {})
    strict, same = result.candidates
    assert (result.in_force.jobs_interrupted, strict.figures.jobs_interrupted) == (0, 1)
    assert [(each.only_in, each.decision["action"]) for each in strict.differences] == [
        ("in_force", "degrade"),
        ("candidate", "isolate"),
        ("candidate", "reschedule"),
    ]
    assert (strict.added, strict.removed, same.added, same.removed) == (2, 1, 0, 0)


def test_all_differences_are_counted_and_the_first_are_listed():
    [outcome] = run([(n, report(f"n{n}", "slow")) for n in range(300)], {"unknown_level": "NotHandle"}).candidates
    assert (outcome.removed, len(outcome.differences)) == (300, MAX_DIFFERENCES)


def test_a_candidate_outlasts_the_policies_in_the_history():
    timeline = [
        (0, report("a", "xid-54")),
        (1, {"type": "policy", "policy": {"codes": {"xid-54": "NotHandle"}}}),
        (3, TICK),
    ]
    result = run(timeline, {})
    assert (result.in_force.node_hours, result.candidates[0].figures.node_hours) == (1, 3)


def test_a_repair_answers_the_candidates_own_order_whatever_its_seq():
    timeline = [
        (0, report("b", "slow")),
        (0, report("a", "xid-48", "once", device="0")),
        (1, {"type": "repair", "node": "a", "device": "0", "ok": True, "decision": 2}),  # cites no repair
        (2, {"type": "repair", "node": "a", "device": "0", "ok": True, "decision": 3}),
        (9, TICK),
    ]
    result = run(timeline, {"unknown_level": "NotHandle"})
    assert result.in_force.node_hours == result.candidates[0].figures.node_hours == 2


def test_shadow_decisions_count_once():
    timeline = [(0, report("a", "xid-54")), (0.25, {"type": "policy", "policy": {}}), (0.75, TICK)]
    result = run(timeline, {}, in_force={"shadow": True})
    assert result.candidates[0].figures == result.in_force
    assert (result.in_force.node_hours, result.candidates[0].differences) == (0.75, [])


def test_a_shadow_standing_can_end_with_no_decision():
    timeline = [
        (0, report("a", "xid-54")),
        (1, {"type": "policy", "policy": {"codes": {"xid-54": "NotHandle"}}}),
        (3, TICK),
    ]
    assert run(timeline, in_force={"shadow": True}).in_force.node_hours == 1


def varied(*sweeps, base=None):
    return sweep([Variant(name="base", policy=base or {})], sweeps)


def test_a_grid():
    grid = varied("frequency.times=2,4", "probation=0s,1h")
    assert [each.name for each in grid] == [f"times={n} probation={p}" for n in "24" for p in ("0s", "1h")]
    rule = {"name": "repeat-offender", "codes": ["*"], "times": "2", "within": "24h", "release_after": "48h"}
    assert grid[1].policy == {"frequency": [rule], "probation": "1h"}


RULES = [{"name": name, "codes": [name], "times": 3, "within": "1h"} for name in ("x", "y")]


@pytest.mark.parametrize(
    ("text", "base", "policy"),
    [
        ("guard=null", {}, {"guard": None}),
        ("guard.max_nodes=5", {"guard": None}, {"guard": {"max_nodes": "5"}}),
        ("codes.80E01801=NotHandle", {}, {"codes": {"80E01801": {"level": "NotHandle"}}}),
        ("codes.A.b.ttl=1m", {"codes": {"a.b": "Separate"}}, {"codes": {"a.b": {"level": "Separate", "ttl": "1m"}}}),
        ("frequency.y.times=2", {"frequency": RULES}, {"frequency": [RULES[0], RULES[1] | {"times": "2"}]}),
        ("frequency.0.times=2", {"frequency": RULES}, {"frequency": [RULES[0] | {"times": "2"}, RULES[1]]}),
    ],
)
def test_keys(text, base, policy):
    assert [each.policy for each in varied(text, base=base)] == [policy]


@pytest.mark.parametrize(
    ("sweeps", "base", "cause"),
    [
        (["probation"], {}, "KEY=A,B,C"),
        (["probation=1,,2"], {}, "KEY=A,B,C"),
        (["probaton=1"], {}, "did you mean 'probation'"),
        (["frequency.tims=1"], {}, "did you mean 'times'"),
        (["probation=soon"], {}, "not a duration"),
        (["probation.x=1"], {}, "no setting 'x'"),
        (["frequency.other.times=2"], {}, "no rule 'other'"),
        (["frequency.times=2"], {"frequency": []}, "no such rule"),
        (["frequency.times=2"], {"frequency": None}, "no such rule"),
        (["probation=1", "probation=2"], {}, "twice"),
        ([f"{key}=1,2,3,4,5" for key in ("probation", "self_heal", "software_window")], {}, "125 combinations"),
    ],
)
def test_a_bad_sweep_is_refused(sweeps, base, cause):
    with pytest.raises(UserError, match=cause):
        varied(*sweeps, base=base)


def test_a_task_s_answer_holds_for_a_candidate_and_a_sweep_that_only_it_has_passes():
    timeline = [
        (1, {"type": "node", "node": "a", "checks": True}),
        (1, report("b", "slow")),
        (2, {"type": "test", "name": "t", "task": "burn-in", "nodes": ["a"]}),
        (3, {"type": "result", "node": "a", "ok": True, "decision": 3}),
        (60, TICK),
    ]
    sweeps = [{"name": "daily", "task": "burn-in", "every": "1d"}]
    result = run(timeline, {"codes": {"slow": "NotHandleFault"}}, {"sweeps": sweeps})
    renumbered, sweeping = (each.figures for each in result.candidates)
    assert (result.in_force.node_hours, renumbered.node_hours) == (1, 1)
    assert sweeping.actions["campaign_finished"] == 3 and sweeping.node_hours == pytest.approx(1)


def test_candidates_that_are_folded_in_other_processes_come_out_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr("faultledger.offline.processes.count", lambda: 2)
    policies = {}, {"probation": "1h"}, {"suspects": None}
    candidates = [Variant(name=str(policy), policy=policy) for policy in policies]
    with HistoryFile(busy_history.write(tmp_path / "h", busy_history.Shape(2, 64, 300), features=True)) as history:
        here, apart = (compare(history.entries(), candidates, length=length) for length in (0, WORTH_PROCESSES))
    assert apart == here and here.entries > 1000 and here.candidates[1].added
