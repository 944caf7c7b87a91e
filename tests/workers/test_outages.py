"""Workers, Redis and Postgres that die or freeze."""

import time
from datetime import datetime, timedelta

import pytest

from faultledger.runtime.wakeups import Waker
from tests.support import eventually
from tests.workers.ledger import WITHOUT_SWEEP, Ledger, fault, recovery


def storm(round):
    """200 decisions."""
    return [(recovery if round % 2 else fault)(f"node-{n}") for n in range(200)]


@pytest.mark.parametrize("mishap", ["kill", "freeze"])
def test_losing_the_folding_worker_mid_load_changes_no_decision(make_stack, mishap):
    stack = make_stack(apis=0, workers=2)
    ledger, waker = Ledger(stack), Waker(stack.redis_url)
    rounds, victim = 0, None

    def load():
        nonlocal rounds
        ledger.append(*storm(rounds))
        waker.wake(ledger.name)
        rounds += 1

    while victim is None:
        load()
        [lease] = stack.sql("SELECT leased_to, position FROM ledger.folds WHERE cluster = 'site'")
        if lease["leased_to"] and lease["position"] > 500:
            victim = next(worker for worker in stack.workers if f":{worker.pid}:" in lease["leased_to"])
    getattr(victim, mishap)()
    for _ in range(5):
        load()
    ledger.assert_exact(rounds * 200)

    if mishap == "freeze":  # it wakes with a stale slice in hand, and is then the only worker
        victim.thaw()
        next(worker for worker in stack.workers if worker is not victim).kill()
        load()
        ledger.assert_exact(rounds * 200)
    waker.close()


def test_folding_goes_on_without_redis_and_the_task_comes_back_with_it(stack):
    ledger, waker = Ledger(stack), Waker(stack.redis_url)
    ledger.append(*storm(0))
    waker.wake(ledger.name)
    with stack.redis_client() as client:
        eventually(lambda: any(each["cmd"] == "brpop" for each in client.client_list()))
    stack.redis.kill()
    position = ledger.append(*storm(1))
    waker.wake(ledger.name)
    assert ledger.until(lambda status: status.folded >= position).decided == 400
    ledger.problem("cannot publish to Redis")

    stack.redis.start()
    ledger.assert_exact(400)
    client = stack.redis_client()

    def consuming():
        waker.wake(ledger.name)
        return any(each["cmd"] == "brpop" for each in client.client_list())

    eventually(consuming)
    eventually(lambda: not client.llen("faultledger-celery:folds"))
    assert stack.workers[0].alive
    assert "DeprecationWarning" not in stack.workers[0].log()
    waker.close()


def test_a_worker_that_loses_redis_in_the_middle_of_a_task_takes_tasks_again(make_stack):
    stack = make_stack(apis=0, workers=0)
    ledger, waker = Ledger(stack), Waker(stack.redis_url)
    ledger.append(fault("a"))
    with ledger.patched_worker(WITHOUT_SWEEP):
        with ledger.connect() as connection, connection.transaction():
            connection.execute("SELECT FROM ledger.folds FOR UPDATE")
            waker.wake(ledger.name)
            eventually(lambda: stack.sql("SELECT pid FROM pg_locks WHERE NOT granted"))
            stack.redis.kill()
        ledger.until(lambda status: status.decided == 1)
        time.sleep(1)  # for the task to end and be acknowledged
        stack.redis.start()
        ledger.append(recovery("a"))
        eventually(lambda: waker.wake(ledger.name) or len(ledger.stream()) == 2, 30)
    waker.close()


@pytest.mark.slow
def test_a_worker_outlasts_frozen_servers_and_a_crash_of_postgres(stack):
    ledger = Ledger(stack)
    stack.redis.freeze()
    position = ledger.append(*storm(0))
    ledger.until(lambda status: status.folded >= position)
    stack.redis.thaw()
    ledger.assert_exact(200)

    ledger.append(*storm(1))
    stack.postgres.kill()
    stack.postgres.start()
    ledger.append(*storm(2))
    ledger.assert_exact(600)

    stack.postgres.freeze()
    eventually(lambda: "did not answer" in stack.workers[0].log())
    stack.postgres.thaw()
    ledger.append(*storm(3))
    ledger.assert_exact(800)
    assert not ledger.entries("clock_jump")


def test_a_worker_starts_and_stops_while_redis_is_down(make_stack):
    stack = make_stack(apis=0, workers=0)
    stack.redis.kill()
    ledger = Ledger(stack)
    ledger.append(fault("a"))
    assert ledger.status().problem == "no worker is running"
    assert ledger.status().lag_seconds > 0
    worker = stack.add_worker()
    ledger.until(lambda status: status.decided == 1)
    time.sleep(2)  # for Celery to reach its first attempt to connect
    worker.ask_to_stop()
    eventually(lambda: not worker.alive)
    assert ledger.status().workers == 0


@pytest.mark.slow
def test_our_own_outage_counts_against_no_deadline(stack):
    idle, ledger = Ledger(stack, "idle"), Ledger(stack)
    ledger.set_policy(repair_timeout=6)
    ledger.append({"node": "a", "device": "0", "code": "worn", "level": "FreeRestartNPU"})
    ledger.settle()
    stack.workers[0].kill()
    ordered = ledger.stored()
    assert ordered[-1]["action"] == "repair"
    assert not idle.entries("stalled")
    time.sleep(7)
    stack.workers[0].start()

    eventually(lambda: len(ledger.stored()) > len(ordered))
    stalled, resumed = ledger.entries("stalled")[0], ledger.entries("resumed")[0]
    outage = resumed["at"] - datetime.fromisoformat(stalled["entry"]["since"])
    asked, gave_up = (datetime.fromisoformat(each["time"]) for each in ledger.stored()[len(ordered) - 1 :][:2])
    assert outage > timedelta(seconds=7)
    assert gave_up >= asked + timedelta(seconds=6 + 7)
    assert gave_up > resumed["at"]
