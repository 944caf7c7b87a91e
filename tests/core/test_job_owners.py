"""What a job's own token can do to nodes and to other jobs, and how far a job's filter reaches."""

import random

import pytest

from faultledger.core import views
from faultledger.core.jobs import views as job_views
from faultledger.core.jobs.rows import Allocation
from faultledger.model.times import DAY
from tests.core.timeline import Timeline, actions

RESET_WHEN_IDLE = {"level": "FreeRestartNPU", "code": "E1"}


def scheduler(timeline, at, nodes, job="j", **fields):
    return timeline.add(at, "job", job=job, nodes=list(nodes), **fields)


def owner(timeline, at, nodes, job="j", user="maker", **fields):
    return scheduler(timeline, at, nodes, job, by_owner=True, user=user, **fields)


def nodes_of(timeline, job="j"):
    view = job_views.job(timeline.state, job)
    return view and "".join([*(pod["node"] for pod in view.nodes), *view.standby])


def share(node, *devices):
    return {"node": node, "devices": list(devices)}


@pytest.mark.parametrize("fields", [{"nodes": "ax"}, {"nodes": "a", "standby": ["x"]}, {"nodes": "x", "attempt": 5}])
@pytest.mark.parametrize("first", [None, "placed", "ended", "ran out"])
@pytest.mark.parametrize("attempt", [None, 0])
def test_an_owner_never_sheds_the_allocation(fields, first, attempt):
    timeline = Timeline()
    scheduler(timeline, 0, "ab", user="ann", account="ml", attempt=attempt)
    if first == "ended":
        timeline.add(1, "job_end", job="j", by_owner=True)
    elif first:
        owner(timeline, 1, "a", **({"for_": 1} if first == "ran out" else {}))
    timeline.until(5)
    timeline.reload()
    before = nodes_of(timeline)
    owner(timeline, 6, **fields)
    assert nodes_of(timeline) == before and "did not give this job the node 'x'" in timeline.notes[-1].text
    owner(timeline, 7, "b", standby=["a"], account="other")
    job = job_views.job(timeline.state, "j")
    assert (nodes_of(timeline), job.user, job.account) == ("ba", "ann", "ml")


def test_an_owner_stays_on_the_devices_that_it_was_given():
    timeline = Timeline()
    scheduler(timeline, 0, [share("a", "0", "1")])
    owner(timeline, 1, [share("a", "2")])
    assert "device '2' of 'a'" in timeline.notes[-1].text
    owner(timeline, 2, "a")
    assert job_views.job(timeline.state, "j").nodes == [share("a", "0", "1")]


def test_a_requeue_brings_a_new_allocation_whatever_attempt_the_owner_gave():
    timeline = Timeline()
    scheduler(timeline, 0, "ab", attempt=0)
    owner(timeline, 1, "a", standby=["b"], runner=True, attempt=99)
    timeline.add(2, "job_end", job="j", attempt=1)
    owner(timeline, 3, "a", attempt=100)
    assert nodes_of(timeline) is None and "has ended this job" in timeline.notes[-1].text
    scheduler(timeline, 4, "cd", attempt=1)
    owner(timeline, 5, "d", standby=["c"], runner=True, attempt=1)
    assert nodes_of(timeline) == "dc"
    timeline.add(6, "job_end", job="j", attempt=1)
    timeline.until(31 * 86_400)
    assert not timeline.state.table(Allocation)


@pytest.mark.parametrize("ends", [False, True])
@pytest.mark.parametrize("attempt", [0, 99])
def test_a_registration_after_the_owner_s_voids_what_lies_beyond_it(attempt, ends):
    timeline = Timeline()
    owner(timeline, 0, "ax", standby=["y"], runner=True, attempt=attempt)
    if ends:
        timeline.add(1, "job_end", job="j", by_owner=True, attempt=100)
    scheduler(timeline, 2, "ab", attempt=0, user="ann")
    assert (nodes_of(timeline), job_views.job(timeline.state, "j").user) == ("ab", "ann")


def test_a_late_prolog_leaves_a_runner_s_placement_within_it_alone():
    timeline = Timeline()
    scheduler(timeline, 0, "a", job="shares-the-node")
    owner(timeline, 1, "a", standby=["b"], runner=True, attempt=0)
    assert scheduler(timeline, 2, "bac", attempt=0, user="ann") == []
    assert nodes_of(timeline) == "ab" and "j" in timeline.state.jobs_on("a", "")
    owner(timeline, 3, "x", runner=True, attempt=0)
    assert nodes_of(timeline) == "ab"


@pytest.mark.parametrize(
    "named", [{"nodes": "a"}, {"nodes": "z", "standby": ["a"]}, {"nodes": [share("a", "no-such-device")]}]
)
@pytest.mark.parametrize(("victim", "is_first"), [(scheduler, True), (scheduler, False), (owner, True)])
def test_an_owner_holds_up_no_repair_of_another_job_s_node(named, victim, is_first):
    timeline = Timeline()
    steps = [lambda: victim(timeline, 0, "a", job="victim"), lambda: owner(timeline, 0, **named)]
    for step in steps if is_first else reversed(steps):
        step()
    timeline.reload()
    assert "repair" not in actions(timeline.add(1, node="a", **RESET_WHEN_IDLE))
    assert "repair" in actions(timeline.add(2, "job_end", job="victim"))
    assert owner(timeline, 3, **named) == []
    orders = views.agent_tasks(timeline.state, "a", 10)
    assert orders.jobs == [] and [repair.waits_for_jobs for repair in orders.repairs] == [False]


def test_an_owner_holds_up_no_repair_that_was_due_before_it_came():
    timeline = Timeline()
    assert "repair" in actions(timeline.add(0, node="a", **RESET_WHEN_IDLE))
    assert owner(timeline, 1, "a") == []
    assert actions(scheduler(timeline, 2, "a", job="k")) == ["cancel_repair"]


def test_a_job_beside_another_still_recovers_and_has_the_node_once_that_has_left():
    timeline = Timeline()
    owner(timeline, 0, "ab", job="killed", reschedule="observe")
    owner(timeline, 1, "ab")
    assert timeline.add(2, node="a", code="xid-79")[-1]["action"] == "reschedule"
    timeline.add(3, "job_end", job="killed")
    assert "repair" not in actions(timeline.add(4, node="b", **RESET_WHEN_IDLE))


def test_owners_that_share_a_node_each_keep_their_own_device_from_a_reset():
    timeline = Timeline()
    owner(timeline, 0, [share("a", "0")], job="k")
    owner(timeline, 1, [share("a", "1")])
    assert "repair" not in actions(timeline.add(2, node="a", device="1", **RESET_WHEN_IDLE))
    assert "repair" in actions(timeline.add(3, "job_end", job="j", by_owner=True))


def test_an_owner_neither_takes_a_spare_from_another_job_nor_reserves_beside_it():
    timeline = Timeline()
    for node in "abcd":
        timeline.add(0, "node", node=node, devices=["0", "1"])
    scheduler(timeline, 0, [share("a", "0")], job="victim")
    owner(timeline, 1, [share("b", "0")])
    assert timeline.add(2, "agent", job="j", message="fault", ranks=[0])[-1]["spares"] == ["c"]
    owner(timeline, 3, "a")
    assert "a" in [each.node for each in job_views.placements(timeline.state, devices=1).candidates]


def test_a_stress_test_accuses_no_node_of_another_job():
    timeline = Timeline()
    scheduler(timeline, 0, "a", job="victim")
    owner(timeline, 1, "ab")
    timeline.add(2, "stress_test", job="j")
    timeline.add(3, "agent", job="j", recovery=1, message="stopped")
    timeline.add(4, "agent", job="j", recovery=1, message="tested", results={0: 2, 1: 2})
    assert timeline.seen("node", only=["isolate"]) == [(4, "isolate", "b")]


@pytest.mark.parametrize("ends_first", [False, True])
def test_owners_jobs_add_no_blame_to_the_device_of_another_job(ends_first):
    timeline = Timeline()
    scheduler(timeline, 0, "a", job="victim", reschedule="observe")
    for number in range(1, 5):
        at = number * 1000
        owner(timeline, at, "a", job=f"j{number}", user=f"maker-{number}")
        if ends_first:
            timeline.add(at + 2, "job_end", job=f"j{number}", by_owner=True)
        timeline.add(at + 3, node="a", device="0", code="xid-31", assertion="once", time=at + 1)
        timeline.add(at + 100, "job_end", job=f"j{number}", by_owner=True)
    assert timeline.seen(only=["cordon"]) == []


def test_an_owner_sets_no_filter_and_clears_none_of_the_scheduler_s():
    timeline = Timeline()
    scheduler(timeline, 0, "a", reschedule="observe", filters={"codes": {"E1": 40}})
    owner(timeline, 1, "a", reschedule="observe", filters={"codes": {"E1": 0, "E2": 40}})
    assert timeline.occur(2, code="E1") == []
    assert "isolate" in actions(timeline.occur(3, code="E2"))


@pytest.mark.parametrize("stored_earlier", [False, True])
def test_no_filter_lasts_over_a_day(stored_earlier):
    timeline = Timeline()
    scheduler(timeline, 0, "a", reschedule="observe", filters={"codes": {"E1": "300d"}})
    if stored_earlier:
        timeline.state.jobs["j"].settings.code_filters["e1"] = 300 * DAY
    timeline.occur(10)
    timeline.until(2 * 86_400)
    assert timeline.seen(only=["isolate"]) == [(86_410, "isolate")]


@pytest.mark.parametrize(
    ("other", "filtered_for", "repair", "shows_at"),
    [("0", 0, None, 0), ("0", 10, None, 10), ("1", 0, None, 40), ("1", 0, "reboot", 0), ("1", 10, "reboot", 10)],
)
def test_a_fault_is_hidden_only_while_every_job_that_it_bears_on_filters_it(other, filtered_for, repair, shows_at):
    timeline = Timeline()
    for job, device, seconds in (("j", "0", 40), ("k", other, filtered_for)):
        scheduler(timeline, 0, [share("a", device)], job, reschedule="observe", filters={"codes": {"E1": seconds}})
    timeline.occur(0, device="0", repair=repair)
    timeline.until(100)
    assert timeline.seen(only=["isolate"])[0] == (shows_at, "isolate")


@pytest.mark.parametrize("seed", range(30))
def test_on_random_logs_an_owner_occupies_no_node_of_a_scheduler_s_job_and_reloading_changes_nothing(seed):
    def fold(reloads):
        chance, timeline = random.Random(seed), Timeline()
        for at in range(60):
            first, second, third = chance.sample(["a", "b", "c", "d", "a.lan"], 3)
            nodes = [share(node, *chance.sample("01", chance.randint(0, 2))) for node in (first, second)]
            fields = {"standby": chance.choice([None, [third]]), "attempt": chance.choice([None, 0, 1])}
            fields["runner"] = chance.random() < 0.3
            match chance.randrange(7):
                case 0:
                    scheduler(timeline, at, nodes, chance.choice("jk"), **fields)
                case 1 | 2 | 3:
                    owner(timeline, at, nodes, chance.choice("jxy"), **fields)
                case 4:
                    timeline.add(at, "job_end", job=chance.choice("jkxy"), by_owner=chance.random() < 0.5)
                case 5:
                    assertion, device = chance.choice(["occur", "recover"]), chance.choice([None, "0"])
                    timeline.add(at, node=first, device=device, assertion=assertion, **RESET_WHEN_IDLE)
                case 6:
                    timeline.add(at, "node", node="a", aliases=["a.lan"], devices=["0", "1"])
            state = timeline.state
            for node in (node for node, jobs in state.pods.items() if "k" in jobs):
                assert not {"x", "y"} & {*state.jobs_on(node, ""), *state.standby_for(node)}
            if reloads:
                timeline.reload()
        return timeline.decisions, timeline.stored()

    assert fold(reloads=False) == fold(reloads=True)
