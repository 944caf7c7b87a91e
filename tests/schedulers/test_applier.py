"""The applier's logic, against a scheduler in memory and the real engine."""

from datetime import UTC, datetime

import pytest

from faultledger.errors import UserError
from faultledger.model.entries import Resync
from faultledger.schedulers.apply import applier, clocks
from faultledger.schedulers.apply.applier import Applier
from faultledger.schedulers.apply.context import ApplyContext
from faultledger.schedulers.scheduler import ELASTIC_LABEL, Reboot
from tests.schedulers.in_memory import START, FakeTime, MemoryScheduler, MemoryService
from tests.support.entries import fault, recovery

FLAGS = ("down", "drained", "busy", "cpu_only", "off", "rebooting")
PERSONS = {"theirs": "a person's", "drained": True, "ours": None}
FREE = {"theirs": None, "drained": False}


class Site:
    def __init__(self, time):
        self.time, self.shown, self.warnings, self.acted_on = time, [], [], []
        self.service, self.scheduler = MemoryService(time, {"guard": None}), MemoryScheduler(time, "abcd")
        self.post, self.out = self.service.post, self.scheduler.out

    def start(self, *, dry_run=False, interval=3600):
        """A new process, with no memory of the last."""
        ctx = ApplyContext(
            self.service, self.scheduler, dry_run=dry_run, show=self.shown.append, warn=self.warnings.append
        )
        started = Applier(ctx, self.scheduler, [self])
        self.turns = started.turns(interval)
        return started

    def once(self, **options):
        return self.start(**options).once()

    def run(self, turns=1):
        """Whether it worked in the last of them."""
        return [next(self.turns) for _ in range(turns)][-1]

    def act(self, pairs):
        self.acted_on += [(pair.node.name, pair.work) for pair in pairs]
        return ()

    def set_policy(self, **policy):
        self.post({"type": "policy", "policy": {"guard": None, **policy}})

    def answers(self):
        return sorted((each["decision"], each["ok"]) for each in self.service.logged if each.get("type") == "applied")

    def said(self):
        states = (each for each in self.service.logged if each.get("type") == "scheduler")
        return [(each["node"], set(filter(each.get, FLAGS))) for each in states]

    def repairs(self):
        return {repair.node: repair.waits_for_jobs for repair in self.service.repairs()}


@pytest.fixture
def site(monkeypatch):
    time = FakeTime()
    for module in (applier, clocks):
        monkeypatch.setattr(module, "time", time)
    return Site(time)


def test_it_starts_from_the_standings_and_a_restart_repeats_nothing(site):
    site.post(fault("a"), recovery("a"), fault("b", device="3"), fault("c", "PreSeparateNPU"))
    site.post(fault("d", "SubHealthFault"))

    assert site.once() and site.once()

    assert site.out().keys() == {"b", "c"} and len(site.scheduler.writes) == 2
    assert site.out()["b"].startswith("isolate, device 3: ") and site.out()["c"].startswith("cordon, ")
    assert site.answers() == [(3, True), (4, True)]


def test_a_node_stays_out_until_its_last_device_is_back_and_an_overtaken_decision_is_skipped(site):
    site.start()
    site.run()
    site.post(fault("a", device="0"), fault("a", device="1"))
    site.run()
    site.post(recovery("a", device="0"))
    site.run()
    assert "device 1" in site.out()["a"] and "device 0" not in site.out()["a"]

    site.post(fault("b"), recovery("b"), recovery("a", device="1"))
    site.run()

    assert site.out() == {} and all(change.node.name == "a" for change in site.scheduler.writes)
    assert site.answers() == [(seq, True) for seq in (1, 2, 3, 5, 6)]


def test_the_label_names_the_present_causes_though_no_decision_follows(site):
    site.post(fault("a"), fault("a", code="psu-dead"), fault("a", "PreSeparateNPU", device="3", code="worn"))
    site.once()
    assert all(cause in site.out()["a"] for cause in ("broken", "psu-dead", "device 3: ", "worn"))
    decided = len(site.service.decided)

    site.post(recovery("a"))
    site.once()

    assert len(site.service.decided) == decided
    assert "psu-dead" in site.out()["a"] and "broken" not in site.out()["a"]


def test_a_persons_drain_is_left_alone_even_if_it_comes_between_our_read_and_our_write(site):
    site.scheduler.set("a", **PERSONS)
    site.scheduler.before_write = lambda: site.scheduler.set("b", **PERSONS)
    site.post(fault("a"), fault("b"))

    assert site.once()

    assert site.scheduler.writes == [] and site.answers() == [(1, True), (2, True)]
    assert [update.message for update in site.shown] == ["left as it is: a person's"] * 2


def test_a_faulty_node_that_a_person_puts_back_is_taken_out_at_the_next_comparison(site):
    site.post(fault("a"))
    site.start(interval=15)
    site.run()
    site.scheduler.set("a", ours=None)
    site.run(2)
    assert site.out().keys() == {"a"}


def test_a_persons_drain_bars_the_repair_under_whatever_name_the_log_has(site):
    site.post({"type": "node", "node": "serial-9", "aliases": ["b"]})
    site.post(fault("A.site.example", "RestartNPU"), fault("serial-9", "RestartNPU"))
    for name in "ab":
        site.scheduler.set(name, **PERSONS)
    site.once()
    assert site.repairs() == {}

    site.post(recovery("serial-9"))
    site.once()
    for name in "ab":
        site.scheduler.set(name, **FREE)
    site.once()

    assert list(site.repairs()) == ["A.site.example"]
    assert [flags for node, flags in site.said() if node == "serial-9"] == [{"drained"}, set()]


def test_of_two_names_for_one_node_the_worse_standing_counts(site):
    site.post(fault("a", "PreSeparateNPU"), fault("a.site.example"))
    site.once()
    assert site.out()["a"].startswith("isolate")
    site.post(recovery("a.site.example"))
    site.once()
    assert site.out()["a"].startswith("cordon")


def test_an_unknown_name_fails_and_a_removed_cloud_node_does_not(site):
    site.post({"type": "node", "node": "cloud-1", "labels": {ELASTIC_LABEL: "Memory"}})
    site.post(fault("misspelt"), fault("cloud-1"), fault("a"))

    assert not site.once()

    assert site.answers() == [(1, False), (2, True), (3, True)] and site.said() == [("cloud-1", {"off"})]


def test_shadow_decisions_are_never_acted_on(site):
    site.post(fault("a"))
    site.set_policy(shadow=True)
    site.post(recovery("a"), fault("b"))
    site.start()
    site.run()
    site.post(fault("c"), recovery("c"), fault("d"))
    site.run()
    assert site.out().keys() == {"a"}

    site.set_policy(shadow=False)
    site.run()

    assert site.out().keys() == {"b", "d"}
    shadow = {decision["seq"] for decision in site.service.decided if decision.get("shadow")}
    assert shadow and not shadow & {seq for seq, _ in site.answers()}


def test_a_dry_run_shows_what_shadow_decisions_would_do_and_needs_only_a_readers_token(site):
    site.service.token_role = "reader"
    site.set_policy(shadow=True)
    site.scheduler.set("c", **PERSONS)
    site.post(fault("a"))
    site.start(dry_run=True)
    site.run()
    site.post(fault("b"))
    site.run()

    assert [(each.node, each.message[:16]) for each in site.shown] == [(name, "would be drained") for name in "ab"]
    assert (site.out(), site.answers(), site.said()) == ({}, [], [])
    with pytest.raises(UserError, match="role scheduler"):
        site.once()


def test_after_a_schedulers_outage_only_what_is_still_wanted_is_done(site):
    site.post(fault("a"))
    site.start()
    assert site.run()
    site.scheduler.is_down = True
    site.post(fault("b"), fault("c"))
    assert not site.run(5)
    site.post(recovery("a"), recovery("b"))
    site.scheduler.is_down = False

    assert site.run()

    assert site.out().keys() == {"c"}
    assert site.answers() == [(1, True), (2, False), (3, False), (3, True), (4, True), (5, True)]
    assert site.warnings == ["cannot read the scheduler; trying again", "in touch with the service and Memory again"]


def test_an_answer_is_kept_while_the_service_is_away(site):
    site.post(fault("a"))
    site.scheduler.before_write = lambda: setattr(site.service, "is_down", True)
    site.start()
    assert not site.run(3) and site.out().keys() == {"a"} and site.answers() == []
    site.service.is_down = False
    assert site.run() and site.answers() == [(1, True)]


def test_a_refused_drain_is_tried_again_soon_and_stops_the_heartbeats_meanwhile(site):
    site.scheduler.refuses = {"a"}
    site.post(fault("a"), fault("b"))
    site.start()
    assert not site.run(4) and site.answers() == [(1, False), (2, True)]
    site.scheduler.refuses = set()

    assert site.run(2)

    assert site.out().keys() == {"a", "b"} and site.time.now < START + 60
    assert [update.ok for update in site.shown if update.node == "a"] == [False, True]


def test_a_resync_compares_every_node(site):
    site.post(fault("a"))
    site.start()
    site.run()
    site.scheduler.set("a", ours=None)
    site.service.log.append(Resync(past=1_000_000))
    site.service.fold()
    site.run()
    assert site.out().keys() == {"a"}


def test_nothing_is_logged_twice_while_no_worker_folds(site):
    site.service.has_worker = False
    site.start(interval=1)
    for name in "abc":
        site.scheduler.set(name, **PERSONS)
        site.run(4)
    site.service.has_worker = True
    site.service.fold()
    site.run(4)
    assert site.said() == [(name, {"drained"}) for name in "abc"]


def test_work_is_logged_before_the_answer_and_is_watched_while_a_repair_waits(site):
    site.set_policy(await_apply=True)
    site.scheduler.busy = {"a": "any", "b": "any"}
    site.post(fault("a", "RestartNPU"))
    site.start()
    site.run()
    assert [each["type"] for each in site.service.logged[-2:]] == ["scheduler", "applied"]
    assert site.repairs() == {"a": True} and site.acted_on == [("a", "any")]

    site.scheduler.busy = {}
    site.run(2)

    assert site.repairs() == {"a": False} and site.acted_on[-1] == ("a", None) and site.time.now < START + 60


def test_a_node_that_is_down_for_our_reboot_is_not_logged_as_down(site):
    site.post(fault("a", "RestartNPU"))
    site.scheduler.set("a", ours="as it was", down=True, reboot=Reboot("issued", 2))
    site.scheduler.set("b", down=True)
    site.once()
    assert site.said() == [("b", {"down"})] and site.out() == {"a": "as it was"}


def event(action, seconds, **fields):
    return {"action": action, "time": datetime.fromtimestamp(START + seconds, UTC), **fields}


@pytest.mark.parametrize(
    ("timeline", "is_resumed"),
    [
        ([event("repair", -300)], True),
        ([event("repair", -300, shadow=True)], False),
        ([event("repair", -300, device="0")], False),
        ([event("release", -200), event("repair", -300)], False),
        ([], False),
    ],
)
def test_a_node_that_is_kept_down_after_a_boot_is_resumed_only_if_we_ordered_that(site, timeline, is_resumed):
    site.service.past["a"] = {"timeline": timeline}
    site.scheduler.set("a", down=True, down_since_boot=START - 100)
    site.once()
    assert (site.scheduler.nodes["a"].down, site.said()) == ((False, []) if is_resumed else (True, [("a", {"down"})]))


@pytest.mark.parametrize("was_ours", [True, False])
def test_a_drain_that_the_scheduler_relabelled_is_lifted_only_if_it_was_ours(site, was_ours):
    site.post(fault("a"), recovery("a"))
    site.service.past["a"] = {"standings": [{"decision": site.service.decided[0 if was_ours else 1]}]}
    site.scheduler.set("a", relabelled_at=START)
    site.once()
    assert [change.label for change in site.scheduler.writes] == [None] * was_ours
    assert site.said() == ([] if was_ours else [("a", {"down"})])
