"""What holds for every log. FAULTLEDGER_TEST_SEEDS tries more logs than the quick default."""

import os
from collections import Counter
from random import Random

import pytest

from faultledger.core import views
from faultledger.core.engine import Engine
from faultledger.core.jobs.rows import ImpactIndex
from faultledger.core.maintenance import views as maintenance_views
from faultledger.core.repairs import views as repair_views
from faultledger.core.standings import guard
from faultledger.core.standings import views as standing_views
from faultledger.core.standings.guard_index import GuardIndex
from faultledger.core.standings.probation import PROBATION, OnProbation
from faultledger.model.times import span
from tests.core.random_logs import GAPS, LEVELS, NODES, random_log
from tests.core.timeline import STANDINGS, START, Timeline, entry_of

SEEDS = range(int(os.environ.get("FAULTLEDGER_TEST_SEEDS", "15")))
seeded = pytest.mark.parametrize("seed", SEEDS)

# Written out again from the docs, so that the tests do not share the engine's table.
STANDING_OF = dict(zip(LEVELS, [0, 1, 1, 1, 2, 3, 2, 3, 3], strict=True))
LONG_AFTER = 410 * 86_400


def folded(seed):
    policy, log = random_log(seed)
    timeline = Timeline(**policy)
    for entry in log:
        yield timeline, entry, timeline.add(**entry)


def whole(seed):
    *_, (timeline, _, _) = folded(seed)
    return timeline


@seeded
def test_batching_changes_nothing(seed):
    policy, log = random_log(seed)
    at_once = Timeline(**policy)
    for position, entry in enumerate(log, 1):
        at_once.engine.apply(position, START + span(entry["at"]), entry_of(entry))
    at_once.collect()
    one_by_one = whole(seed)
    assert at_once.decisions == one_by_one.decisions
    assert at_once.stored() == one_by_one.stored()
    for records in ("faults", "outages", "repairs", "incidents", "jobs", "recoveries", "stops", "gpu_counts", "events"):
        assert getattr(at_once, records) == getattr(one_by_one, records)


@pytest.mark.parametrize("seed", [*SEEDS[:4], *(pytest.param(seed, marks=pytest.mark.slow) for seed in SEEDS[4:])])
def test_reloading_after_every_entry_changes_nothing(seed):
    policy, log = random_log(seed)
    reloading, random = Timeline(**policy), Random(seed)
    for entry in log:
        reloading.add(**entry)
        reloading.rows = dict(random.sample(sorted(reloading.rows.items()), len(reloading.rows)))
        reloading.reload()
    undisturbed = whole(seed)
    assert reloading.until(LONG_AFTER) == undisturbed.until(LONG_AFTER)
    assert reloading.decisions == undisturbed.decisions
    assert reloading.stored() == undisturbed.stored()


@seeded
def test_workers_that_take_turns_and_load_only_changes_decide_as_one(seed):
    policy, log = random_log(seed)
    timeline, random = Timeline(**policy), Random(seed)
    timeline.collect()
    workers = [(Engine(), {}) for _ in range(3)]
    for entry in log:
        engine, has = random.choice(workers)
        missed = [row for key, row in timeline.rows.items() if has.get(key) is not row]
        engine.load(random.sample(missed, len(missed)))
        timeline.engine = engine
        timeline.add(**entry)
        has.update(timeline.rows)
    undisturbed = whole(seed)
    assert timeline.decisions == undisturbed.decisions
    assert timeline.stored() == undisturbed.stored()
    assert views.nodes(timeline.state) == views.nodes(undisturbed.state)


def called_for(state, key, device):
    target, faults = state.nodes[key].targets[device], state.faults_on(key, device)
    levels = [level for f in faults if f.episode and f.episode.visible for level, _ in f.episode.levels]
    levels += [quarantine.level for holder in (target, *faults) for quarantine in holder.quarantines.values()]
    if any(fault.episode and fault.episode.predates_jobs for fault in state.active_on(key)):
        return target.wanted  # an old event spares the jobs: see test_old_events.py
    return max((STANDING_OF[level] for level in levels), default=0)


@seeded
def test_each_standing_is_what_faults_quarantines_and_holds_call_for(seed):
    for timeline, _, _ in folded(seed):
        state = timeline.state
        for key, node in state.nodes.items():
            assert views.node(state, key) or key in state.node_aliases
            for device, target in node.targets.items():
                automatic = min(called_for(state, key, device), 1 if node.waiting is not None else 3)
                if OnProbation.of(target):
                    assert target.automatic > automatic and PROBATION.of(state)
                    automatic = target.automatic
                assert target.standing == max(
                    [automatic, 2 * target.is_unchecked, *(hold.standing for hold in target.holds.values())]
                )
        assert all(guard.bound_reached(state, key in state.inventory) for key in state.index(GuardIndex).waiting)
        assert sum(views.fleet(state).nodes.values()) == len(views.nodes(state))


@seeded
def test_standings_match_a_plain_model_when_no_filter_applies(seed):
    random, at = Random(seed), 0
    timeline = Timeline(frequency=[], guard=None, self_heal=None)
    open_faults, newest, heard = {}, {}, {}
    for _ in range(300):
        at += random.choice(GAPS)
        fault, time = (
            (random.choice("ab"), random.choice([None, "0"]), random.choice(["E1", "E2"])),
            at - random.choice(GAPS),
        )
        level, assertion = random.choice(LEVELS[:-1]), random.choice(["occur", "recover"])
        if time >= newest.get(fault, time):
            newest[fault] = time
            open_faults[fault] = STANDING_OF[level] if assertion == "occur" else 0
        node, device, code = fault
        for decision in timeline.occur(at, node, code, level, device=device, assertion=assertion, time=time):
            if decision["action"] in STANDINGS:
                heard[decision["node"], decision["device"]] = decision["action"]
        expected = max((standing for key, standing in open_faults.items() if key[:2] == (node, device)), default=0)
        assert heard.get((node, device), "release") == STANDINGS[expected]


@seeded
def test_automation_takes_no_node_out_beyond_the_cap(seed):
    policy, log = random_log(seed)
    cap = seed % 4
    timeline = Timeline(**policy | {"guard": {"max_nodes": cap}, "shadow": False})
    for entry in log:
        if entry.get("type") not in ("hold", "window", "policy"):
            timeline.add(**entry)
    standings, routine = {}, set()  # a routine check does not count
    for decision in timeline.decisions:
        if decision["action"] in STANDINGS:
            node = decision["node"].lower()
            standings[node] = decision["node_action"]
            if decision["rule"] == "routine_check":
                routine.add(node)
            elif standings[node] not in ("cordon", "isolate"):
                routine.discard(node)
            assert sum(standings[each] in ("cordon", "isolate") for each in standings.keys() - routine) <= cap


@seeded
def test_a_consumer_of_live_decisions_hears_only_changes_and_misses_none(seed):
    heard, outstanding, guard_actions = {}, {}, ["guard_cleared"]
    for timeline, _, decisions in folded(seed):
        for decision in (decision for decision in decisions if not decision.get("shadow")):
            action = decision["action"]
            if action in STANDINGS:
                target = decision["node"].lower(), decision["device"]
                assert heard.get(target, "release") == decision["previous"] != action
                heard[target] = action
                on_node = [standing for (node, _), standing in heard.items() if node == target[0]]
                assert decision["node_action"] == max(on_node, key=STANDINGS.index)
                assert decision["rule"] and decision["reason"] and 1 <= len(decision["causes"]) <= 16
            elif action == "repair":
                outstanding[decision["seq"]] = decision
            elif action == "cancel_repair":
                assert outstanding.pop(decision["decision"])["method"] == decision["method"]
            elif action.startswith("guard"):
                assert action != guard_actions[-1]
                guard_actions.append(action)
        if not timeline.state.policy.shadow:
            shown = {(n.node.lower(), t.device): t.action for n in views.nodes(timeline.state) for t in n.targets}
            assert shown == {target: action for target, action in heard.items() if action != "release"}
            assert {repair.decision for repair in repair_views.repairs(timeline.state)} <= outstanding.keys()
    assert [decision["seq"] for decision in timeline.decisions] == list(range(1, len(timeline.decisions) + 1))
    assert [decision["time"] for decision in timeline.decisions] == sorted(d["time"] for d in timeline.decisions)


@seeded
def test_one_entry_decides_once_for_a_target_and_in_the_stated_order(seed):
    def stage(decision):
        if decision["action"] in STANDINGS:
            return STANDINGS.index(decision["action"]) > STANDINGS.index(decision["previous"])
        return 4 if "job" in decision else 3 if "node" in decision else 2

    policy, log = random_log(seed)
    timeline = Timeline(**policy)
    for entry in log:
        timeline.until(entry["at"])
        decisions = timeline.add(**entry)
        assert list(map(stage, decisions)) == sorted(map(stage, decisions))
        targets = Counter((d["node"], d["device"]) for d in decisions if d["action"] in STANDINGS)
        assert set(targets.values()) <= {1}


@seeded
def test_no_state_is_left_once_all_is_closed_and_every_window_has_passed(seed):
    timeline = whole(seed)
    at = random_log(seed)[1][-1]["at"]
    timeline.add(at, "resumed")
    timeline.add(at, "policy", policy={})
    timeline.add(at, "component", kind="apply", gone=True)
    timeline.add(at, "resume_checks")
    for job in "jk":
        timeline.add(at, "job_end", job=job)
    for window in maintenance_views.windows(timeline.state):
        timeline.add(at, "end_window", name=window.name)
    for hold in standing_views.holds(timeline.state):
        timeline.add(at, "unhold", node=hold.node, device=hold.device, name=hold.name)
    for node in (*NODES, *(f"{node}.example" for node in NODES)):
        timeline.add(at, "scheduler", node=node)
        timeline.add(at, "node", node=node, devices=["0", "1"], checks=False)
        timeline.add(at, "release", node=node, force=True)
    timeline.until(at + LONG_AFTER)
    assert {kind for kind, _ in timeline.stored()} <= {"meta", "policy", "inventory"}
    assert timeline.engine.next_due is None
    state = timeline.state
    assert not any(
        [
            state.faults,
            state.active,
            state.faults_by_job,
            state.index(GuardIndex).all_out,
            state.pods,
            state.index(ImpactIndex).by_job,
            state.reserved,
        ]
    )
    assert all(record.closed_at for records in (timeline.faults, timeline.incidents) for record in records.values())
    assert all(
        record.ended_at
        for records in (timeline.outages, timeline.repairs, timeline.recoveries)
        for record in records.values()
    )


@pytest.mark.parametrize("ttl", [None, 180])
def test_800_000_repeats_give_one_decision_and_no_more_state(ttl):
    timeline = Timeline()
    timeline.occur(0, ttl=ttl)
    entry, sizes = entry_of({"node": "a", "code": "E1"}), []
    for position in range(2, 800_002):
        timeline.engine.apply(position, START + position * 1000, entry)
        if position in (300_000, 800_001):
            timeline.collect()
            sizes.append(sum(map(len, timeline.stored().values())))
    assert timeline.seen() == [(0, "isolate")]
    assert sizes[0] == sizes[1]
    assert len(timeline.state.timers.heap) <= 2  # its expiry, and the node's becoming overdue
    assert views.node(timeline.state, "a").faults[0].repeats == 800_000
