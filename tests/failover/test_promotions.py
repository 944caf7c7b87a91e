"""A service that is never restarted, while its servers change places."""

import os
import signal
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from faultledger.store.connection.database import NoAnswer, connect, is_stale
from tests.failover.checks import celery_listens, decides, is_well, names_the_cause
from tests.support import eventually
from tests.support.relay import Relay
from tests.support.replicas import ReplicatedStack


@contextmanager
def running(stack, env=None):
    parts = stack.add_worker(env=env), stack.add_api(env=env)
    pids = [part.pid for part in parts]
    cluster = stack.cluster()
    decides(cluster)
    yield cluster
    is_well(cluster)
    assert [part.pid for part in parts if part.alive] == pids
    assert "fold stopped" not in parts[0].log()
    cluster.run("verify")


@pytest.fixture
def stack(tmp_path):
    with ReplicatedStack(tmp_path, down_after=3) as replicated:
        yield replicated


def test_a_list_of_hosts_is_followed_there_and_back(stack):
    with running(stack) as cluster:
        stack.postgres.kill()
        names_the_cause(cluster, "read-only standby")
        stack.promote_postgres()
        decides(cluster)

        stack.rejoin_postgres()
        stack.postgres.freeze()
        stack.promote_postgres()
        decides(cluster)

        stack.rejoin_postgres()
        stack.standby.stop()
        assert cluster.http.post("/entries", json={"node": "a", "code": "in doubt"}).status_code == 503
        names_the_cause(cluster, "wait for a synchronous standby")
        stack.standby.start()
        decides(cluster)


def test_connections_leave_demoted_servers_behind_an_address_that_moves(stack):
    with (
        Relay(stack.database_url, lambda: stack.postgres.port) as to_postgres,
        Relay(stack.redis_url, lambda: stack.redis.port) as to_redis,
        running(stack, {"FAULTLEDGER_DATABASE_URL": to_postgres.url, "FAULTLEDGER_REDIS_URL": to_redis.url}) as cluster,
    ):
        stack.demote_postgres()
        names_the_cause(cluster, "read-only standby")
        assert "read-only" in cluster.http.post("/entries", json={"node": "a", "code": "x"}).json()["detail"]
        stack.promote_postgres()
        decides(cluster)

        stack.sentinel.stop()
        stack.replica.call("REPLICAOF", "NO", "ONE")
        stack.redis.call("REPLICAOF", "127.0.0.1", stack.replica.port)
        eventually(lambda: "is a read-only replica" in (cluster.get("/status")["problem"] or ""))
        stack.redis, stack.replica, stack.redis_url = stack.replica, stack.redis, stack.replica.url
        decides(cluster)
        celery_listens(stack)


@pytest.mark.parametrize("found_by", ["a list of hosts", "an address that moves"])
def test_a_wait_for_a_hanging_primary_ends_once_its_standby_is_promoted(stack, found_by):
    with Relay(stack.database_url, lambda: stack.postgres.port) as moving:
        listed = stack.url_with_hosts(stack.postgres, stack.standby)
        url = listed if found_by == "a list of hosts" else moving.url
        waiting, idle = connect(url, query_timeout=120), connect(url)
        stack.postgres.freeze()
        stack.promote_postgres()
        with pytest.raises(NoAnswer, match="within 2 s"):
            waiting.execute("SELECT 1")
        assert is_stale(idle)
        idle.close()
        with connect(url) as new:
            assert new.execute("SELECT inet_server_port()").fetchone() == (stack.postgres.port,)


def test_a_primary_that_is_only_slow_keeps_its_connections(stack):
    url = stack.url_with_hosts(stack.postgres, stack.standby)
    with connect(url, query_timeout=120) as waiting, connect(url) as idle:
        stack.postgres.freeze()
        threading.Timer(6, stack.postgres.thaw).start()  # after the search for a successor has timed out on it
        assert waiting.execute("SELECT 1").fetchone() == (1,)
        assert not is_stale(idle)


def test_a_primary_that_refuses_one_more_connection_is_not_left_for_another(stack):
    url = stack.url_with_hosts(stack.postgres, stack.standby)
    with connect(url, query_timeout=120) as waiting:
        stack.promote_postgres()  # both now take writes
        os.kill(stack.standby.pid, signal.SIGTERM)  # it keeps its sessions, and takes no new one
        assert waiting.execute("SELECT inet_server_port(), pg_sleep(4)").fetchone()[0] == stack.standby.port


def test_only_a_late_answer_starts_a_search(database_url):
    opened = []
    port = urlsplit(database_url).port
    with Relay(database_url, lambda: opened.append(port) or port) as relay, connect(relay.url, query_timeout=60) as one:
        assert not list(one.notifies(timeout=3))
        assert len(opened) == 1
        one.execute("SELECT pg_sleep(2)")
        eventually(lambda: len(opened) > 1)


def test_sentinel_is_followed(stack):
    with running(stack) as cluster:
        celery_listens(stack)
        stack.wait_for_replica()
        stack.redis.freeze()
        stack.wait_for_new_master()
        decides(cluster)
        celery_listens(stack)

        # A master that is replaced and never told: Sentinel cannot demote it.
        stack.demote_redis()
        stack.wait_for_replica()
        stack.redis.call("ACL", "SETUSER", "default", "-slaveof", "-replicaof")
        stack.promote_redis()
        decides(cluster)
        celery_listens(stack)
        assert stack.replica.call("ROLE")[0] == "master"

        stack.sentinel.stop()
        with stack.redis_client() as client:
            client.client_kill_filter(_type="normal")
        decides(cluster)
    assert stack.sentinel.password not in "".join(part.log() for part in (*stack.apis, *stack.workers))
