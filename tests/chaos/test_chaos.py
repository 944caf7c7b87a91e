"""A short run, with each kind of failure once; and the checker, against planted defects."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import replace

import pytest

from tests.chaos.checker import check
from tests.chaos.failures import FAILURES, Failure
from tests.chaos.run import Round, plan, run

SEED = 1


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    return run(tmp_path_factory.mktemp("chaos"), SEED, plan(SEED, len(FAILURES)))


@pytest.fixture
def evidence(outcome):
    assert not check(outcome.sample)
    return outcome.sample


def found(evidence):
    return {(defect.place, defect.kind) for defect in check(evidence)}


def test_nothing_is_lost_doubled_or_reordered_whatever_breaks(outcome):
    assert outcome.defects == []
    assert outcome.injected == Counter(failure.name for failure in FAILURES)


def test_the_run_had_something_to_lose(outcome):
    assert outcome.tally["duplicates"], "no append was committed and left unanswered"
    logged = set(outcome.logged)
    assert logged >= {"report", "node", "job", "agent", "repair", "hold", "silence", "release", "policy", "tick"}
    assert logged >= {"claim", "check", "incident"}
    decided = set(outcome.decided)
    assert decided >= {"isolate", "release", "repair", "stop_train", "verify", "escalate", "incident_opened"}


def test_a_seed_fixes_the_failures():
    assert list(plan(7, 100)) == list(plan(7, 100)) != list(plan(8, 100))


def planted(kind, items, at, alter):
    before, (this, following), after = items[:at], items[at : at + 2], items[at + 2 :]
    changed = {
        "lost": [following],
        "doubled": [this, this, following],
        "reordered": [following, this],
        "altered": [alter(this), following],
    }
    return before + changed[kind] + after


each_defect = pytest.mark.parametrize("kind", ["lost", "doubled", "reordered", "altered"])


@each_defect
@pytest.mark.parametrize("marker", ["id", "message"], ids=["with ids", "without"])
def test_a_defect_in_the_log_is_found(evidence, kind, marker):
    batch = [each for each in evidence.batches if each.position and each.entries[1:] and marker in each.entries[0]][-1]
    log = planted(kind, evidence.log, batch.position - 2, lambda entry: {**entry, "source": "other"})
    renumbered = [{**entry, "position": number} for number, entry in enumerate(log, 1)]
    assert ("log", kind) in found(replace(evidence, log=renumbered))


def test_a_gap_a_step_back_in_time_and_an_entry_that_nobody_sent_are_found(evidence):
    *log, last = evidence.log
    stray = {**last, "id": "stray", "position": last["position"] + 1}
    assert found(replace(evidence, log=[*log, {**last, "position": last["position"] + 1}])) >= {("log", "lost")}
    assert found(replace(evidence, log=[*log, {**last, "at": "2000-01-01T00:00:00Z"}])) == {("log", "reordered")}
    assert found(replace(evidence, log=[*log, last, stray])) == {("log", "invented")}


@each_defect
@pytest.mark.parametrize("at", [0, -2], ids=["first", "last"])
def test_a_defect_in_the_stored_decisions_is_found(evidence, kind, at):
    stored = planted(kind, evidence.stored, at % len(evidence.stored), lambda each: {**each, "reason": "other"})
    assert found(replace(evidence, stored=stored)) == {("stored decisions", kind)}


@each_defect
@pytest.mark.parametrize(("view", "place"), [("consumed", "as consumed"), ("final", "at the end")])
def test_a_defect_in_the_stream_is_found(evidence, kind, view, place):
    streams = getattr(evidence, view)
    messages = planted(kind, streams["decisions"], 5, lambda each: (each[0], {**each[1], "reason": "other"}))
    damaged = replace(evidence, **{view: {**streams, "decisions": messages}})
    assert found(damaged) == {(f"decisions stream {place}", kind)}


def test_a_hole_in_an_earlier_refill_is_found(evidence):
    glance = evidence.glances["decisions"][0]
    glances = {**evidence.glances, "decisions": [glance._replace(length=glance.length - 1)]}
    assert found(replace(evidence, glances=glances)) == {("decisions stream meanwhile", "lost")}


def test_a_run_fails_when_the_servers_themselves_are_tampered_with(tmp_path):
    @contextmanager
    def tamper(site, random):
        with site.stack.redis_client() as client:
            client.xdel("faultledger:north:decisions", "1-0")
        site.stack.sql("""
            SET session_replication_role = replica;  -- turns off the triggers that forbid this
            UPDATE ledger.decisions SET decision = replace(decision, '"reason":"', '"reason":"not ')
            WHERE cluster = 'south' AND seq = 1;
            UPDATE ledger.log SET entry = replace(entry, 'sender-0-1"', 'sender-0-2"') WHERE cluster = 'east'
        """)
        yield None

    failure = Failure("tampering", "tampering", tamper, lasts=True, masked=False, blind=False)
    # The first round leaves time for decisions to follow the one that is tampered with.
    wait = next(each for each in FAILURES if each.name == "redis frozen")
    defects = "\n".join(run(tmp_path, SEED, [Round([wait], 0, 0), Round([failure], 0, 0)]).defects)
    assert "north: decisions stream at the end: lost" in defects
    assert "south: stored decisions: altered" in defects
    assert "east: log: lost" in defects
    assert "east: log: doubled" in defects
    assert "trial" not in defects
