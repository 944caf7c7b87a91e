"""A database whose clock jumps: its `now()` and `clock_timestamp()` are shadowed by ones that a test can move."""

from datetime import UTC, datetime, timedelta

import pytest

from faultledger.model.times import SECOND
from faultledger.store.ledger.clock import ClockWatch, Reading
from tests.support import eventually
from tests.workers.ledger import Ledger, fault, recovery

MOVABLE_CLOCK = """
    CREATE SCHEMA movable;
    CREATE TABLE movable.error AS SELECT interval '0' AS error;
    CREATE FUNCTION movable.now() RETURNS timestamptz LANGUAGE sql STABLE
        AS 'SELECT pg_catalog.now() + error FROM movable.error';
    CREATE FUNCTION movable.clock_timestamp() RETURNS timestamptz LANGUAGE sql
        AS 'SELECT pg_catalog.clock_timestamp() + error FROM movable.error';
    ALTER ROLE CURRENT_USER SET search_path = movable, pg_catalog, public;
"""
DAY = 86_400


@pytest.fixture
def stack(make_stack):
    stack = make_stack(apis=0, workers=0)
    stack.sql(MOVABLE_CLOCK)
    return stack


def set_clock_error(stack, days):
    stack.sql("UPDATE movable.error SET error = %s", (timedelta(days=days),))


def quarantine(stack):
    ledger = Ledger(stack, policy={})
    ledger.append(*[fault("a"), recovery("a")] * 3)
    return ledger


def test_a_jump_lifts_no_quarantine_and_is_logged_and_shown(stack):
    stack.add_worker()
    ledger = quarantine(stack)
    decided = ledger.settle().decided
    set_clock_error(stack, 3)
    ledger.problem("clock jumped")
    eventually(lambda: ledger.entries("clock_jump"))
    ledger.append(fault("b"))
    ledger.until(lambda status: status.published == decided + 1 and status.folded == status.position)
    assert ledger.stream()[-1]["node"] == "b"

    set_clock_error(stack, 0)
    eventually(lambda: len(ledger.entries("clock_jump")) == 2)
    assert ledger.settle().decided == decided + 1
    assert [round(each["entry"]["seconds"] / DAY) for each in ledger.entries("clock_jump")] == [3, -3]

    set_clock_error(stack, 3)  # and this time the operator says that it is right
    ledger.problem("resync --clock")
    stack.run("resync", "--clock")
    ledger.until(lambda status: status.published == decided + 4 and not status.problem)
    fired = [(each["action"], each["node"]) for each in ledger.stream()[-3:]]
    assert fired == [("overdue", "b"), ("overdue", "a"), ("release", "a")]


@pytest.mark.parametrize("days", [3, -3])
def test_an_append_notices_a_jump_before_any_worker(stack, days):
    ledger = quarantine(stack)
    set_clock_error(stack, days)
    ledger.append(fault("b"))
    [jump], before, after = ledger.entries("clock_jump"), *ledger.entries("report")[-2:]
    assert jump["position"] == after["position"] - 1
    assert before["at"] <= after["at"] < datetime.now(UTC) + timedelta(hours=1)


def test_a_long_downtime_is_no_jump(stack):
    ledger = quarantine(stack)
    set_clock_error(stack, 3)
    stack.add_worker()
    eventually(lambda: len(ledger.stream()) == 7)
    assert [each["action"] for each in ledger.stream()[-2:]] == ["overdue", "release"]
    assert not ledger.entries("clock_jump")


def test_a_clock_set_back_during_a_downtime_is_noticed(stack):
    ledger = quarantine(stack)
    set_clock_error(stack, -3)
    stack.add_worker()
    assert "behind log time" in ledger.problem("clock jumped")


def test_a_slow_answer_is_no_jump():
    watch = ClockWatch()
    watch.observe(Reading(epoch=1, now=1000 * SECOND, asked=0, answered=1))
    for read_at in (10, 600):
        assert watch.observe(Reading(1, (1000 + read_at) * SECOND, asked=10 * SECOND, answered=600 * SECOND)) is None
    assert watch.observe(Reading(1, 1700 * SECOND, 601 * SECOND, 601 * SECOND))["seconds"] == pytest.approx(99)
