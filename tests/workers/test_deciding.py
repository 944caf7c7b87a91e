"""A healthy worker."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from faultledger.formats.policy_file import load_policy
from faultledger.runtime.wakeups import Waker, celery_app
from faultledger.settings import ServiceSettings
from faultledger.store.admin import clusters
from faultledger.store.fold import streams
from faultledger.store.fold.streams import Streams, StreamTail, connect_redis
from faultledger_workers.worker import Worker
from tests.support import eventually
from tests.workers.ledger import WITHOUT_SWEEP, Ledger, fault, recovery


def test_the_public_trace_gives_its_outages_once(workers_only, shared):
    folder = shared / "data" / "infinitehbd"
    ledger = Ledger(workers_only, "trace", load_policy(folder / "as-recorded.yaml"))
    reports = [json.loads(line) for line in (folder / "reports.jsonl").read_text().splitlines()]
    for _ in range(2):
        ledger.append(*reports)
        ledger.assert_exact(1164)
    assert len(ledger.entries("report")) == 1168
    assert [decision["seq"] for decision in ledger.stream()] == list(range(1, 1165))
    assert Counter(decision["action"] for decision in ledger.stream()) == {"isolate": 582, "release": 582}
    outages = workers_only.sql("SELECT count(ended_at) FROM ledger.outages WHERE cluster = 'trace'")
    assert outages == [{"count": 582}]


def test_a_timer_fires_on_a_quiet_log(ledger):
    ledger.append(fault("a", ttl=1))
    eventually(lambda: len(ledger.stream()) == 2)
    [report], release = ledger.entries("report"), ledger.stream()[1]
    assert release["action"] == "release"
    assert datetime.fromisoformat(release["time"]) == report["at"] + timedelta(seconds=1)
    assert ledger.entries("tick")[-1]["at"] > report["at"] + timedelta(seconds=1)
    ledger.assert_exact(2)


def test_shadow_decisions_go_to_their_own_stream_and_both_are_refilled(ledger, workers_only):
    ledger.append(fault("a"))
    ledger.set_policy(shadow=True)
    ledger.append(fault("b"))
    ledger.set_policy(shadow=False)
    ledger.settle()

    def both():
        return [[(each["seq"], each["node"]) for each in ledger.stream(shadow)] for shadow in (False, True)]

    assert both() == [[(1, "a"), (3, "b")], [(2, "b")]]
    workers_only.redis_client().flushall()
    eventually(lambda: both() == [[(1, "a"), (3, "b")], [(2, "b")]])


def test_a_stream_that_was_emptied_by_hand_goes_on(ledger, workers_only):
    ledger.append(fault("a"))
    ledger.settle()
    workers_only.redis_client().xtrim(f"faultledger:{ledger.name}:decisions", maxlen=0, approximate=False)
    ledger.append(recovery("a"))
    ledger.settle()
    assert [decision["seq"] for decision in ledger.stream()] == [2]


def test_a_key_that_is_no_stream_is_named(ledger, workers_only):
    key = f"faultledger:{ledger.name}:decisions"
    workers_only.redis_client().set(key, "taken")
    ledger.append(fault("a"))
    ledger.problem(f"{key} is a string")
    workers_only.redis_client().delete(key)
    ledger.assert_exact(1)


def test_an_imported_cluster_is_folded_but_never_published_or_ticked(ledger, workers_only):
    with ledger.connect() as connection, connection.transaction():
        clusters.create_cluster(connection, "history", imported_at=datetime(2020, 1, 1, tzinfo=UTC))
        connection.execute(
            """INSERT INTO ledger.log SELECT name, 3, at, 'report', %s, 0 FROM ledger.clusters WHERE imported""",
            (json.dumps({"type": "report", **fault("a", ttl=1)}),),
        )
        connection.execute("UPDATE ledger.clusters SET position = 3 WHERE imported")
    history = Ledger(workers_only, "history")
    history.until(lambda status: status.decided == 1)
    ledger.append(fault("a", ttl=1))  # by the time that this expires, the sweep has been round again
    ledger.until(lambda status: status.published == 2)
    status = history.status()
    assert (status.position, status.problem, status.lag_seconds, history.stream()) == (3, None, 0, [])


def test_a_wake_up_is_folded_by_the_celery_task(make_stack):
    stack = make_stack(apis=0, workers=0)
    ledger = Ledger(stack)
    waker = Waker(stack.redis_url)
    with ledger.patched_worker(WITHOUT_SWEEP):
        for count, entry in enumerate([fault("a"), recovery("a")], 1):
            ledger.append(entry)
            waker.wake(ledger.name)
            eventually(lambda count=count: len(ledger.stream()) == count)
    waker.close()


def test_a_stream_keeps_the_newest_100000_and_is_refilled_with_them(database_url, redis_url):
    worker = Worker(ServiceSettings(database_url=database_url, redis_url=redis_url), celery_app(redis_url))
    client, key = connect_redis(redis_url), "faultledger:default:decisions"

    def decide_and_publish(first, last):
        worker.connection().execute(
            """INSERT INTO ledger.decisions SELECT 'default', n, now(), 1, false, false, 'isolate', NULL, n::text
               FROM generate_series(%s::int, %s::int) n""",
            (first, last),
        )
        worker.connection().execute("UPDATE ledger.folds SET decided = %s, last_live = %s", (last, last))
        eventually(lambda: worker.publish("default"))
        return client.xlen(key), client.xrange(key, count=1)[0][0], client.xrevrange(key, count=1)[0][0]

    assert decide_and_publish(1, 100_005) == (100_000, b"6-0", b"100005-0")
    assert client.xinfo_stream(key).get("entries-added", 100_000) == 100_000
    assert decide_and_publish(100_006, 100_007) == (100_000, b"8-0", b"100007-0")
    worker.connection().close()


@pytest.mark.parametrize("expected", ["0-0", "2-0"])
def test_a_batch_is_added_only_after_the_expected_entry(redis_url, expected):
    client = connect_redis(redis_url)
    key = streams.stream_key("a", shadow=False)
    assert Streams(client).extend(key, StreamTail("0-0", b""), [(1, b'{"a": "5-0 b"}')])
    assert not Streams(client).extend(key, StreamTail(expected, b""), [(3, b"{}")])
    assert client.xrange(key) == [(b"1-0", {b"data": b'{"a": "5-0 b"}'})]
