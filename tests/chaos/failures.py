"""The failures. Each is a generator that breaks something, yields, and mends it."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from random import Random
from typing import NamedTuple

import redis

from tests.chaos.clients import SOURCE
from tests.chaos.target import Site
from tests.support import Part, eventually

# What these requests hold, and no others.
_PUBLISH = rb'\d-0 \{"'
_APPEND = f'"source": ?"{SOURCE}"'.encode()
_FOLD_COMMIT = rb'"node_action":'

# The groups in which delays are reported.
WORKER_DEATH = "a worker's death"
WORKER_FREEZE = "a worker's freeze"
API_LOSS = "an API process's death or freeze"
REDIS_RETURN = "Redis's return"
POSTGRES_RETURN = "Postgres's return"
CUT = "a cut or stalled connection"
POSTGRES_PROMOTION = "a Postgres standby's promotion"
REDIS_PROMOTION = "a Redis replica's promotion"

Steps = Iterator[float | None]  # it may yield the moment at which it struck


class Failure(NamedTuple):
    name: str
    group: str
    inject: Callable[[Site, Random], AbstractContextManager[float | None]]
    lasts: bool  # an outage, of a length that the run chooses
    masked: bool  # likewise, and decisions should flow again while it lasts
    blind: bool  # it waits for no traffic, so it can strike during another failure


FAILURES: list[Failure] = []


def _failure(group: str, *, lasts: bool = False, masked: bool = False, blind: bool = False) -> Callable[..., None]:
    def register(steps: Callable[[Site, Random], Steps]) -> None:
        FAILURES.append(Failure(steps.__name__.replace("_", " "), group, contextmanager(steps), lasts, masked, blind))

    return register


def _freeze_lease_holder(site: Site, random: Random) -> tuple[Part, float]:
    """Leases are brief, so workers are stopped at random until one is caught with one."""
    deadline = time.monotonic() + 120
    with site.stack.connect() as connection:
        query = "SELECT FROM ledger.folds WHERE leased_to LIKE %s AND leased_until > now()"
        while time.monotonic() < deadline:
            victim = random.choice(site.working)
            if connection.execute(query, (f"%:{victim.pid}:%",)).rowcount:
                os.kill(victim.pid, signal.SIGSTOP)
                struck = time.monotonic()
                time.sleep(0.1)  # for a release that was already on its way
                if victim.pid in site.lease_holders():
                    return victim, struck
                victim.thaw()
            time.sleep(0.005)
    raise TimeoutError("no worker was caught holding a lease")


def _any_api(site: Site, random: Random) -> Part:
    for api in site.stack.apis:
        api.wait_until_ready()
    return random.choice(site.stack.apis)


def _flush(site: Site) -> None:
    with site.stack.redis_client() as client:
        client.flushall()


@_failure(WORKER_DEATH, masked=True)
def lease_holder_killed(site: Site, random: Random) -> Steps:
    victim, struck = _freeze_lease_holder(site, random)
    victim.kill()
    yield struck
    victim.launch()


@_failure(WORKER_FREEZE, masked=True)
def lease_holder_frozen(site: Site, random: Random) -> Steps:
    victim, struck = _freeze_lease_holder(site, random)
    yield struck
    victim.thaw()


@_failure(WORKER_DEATH, masked=True, blind=True)
def any_worker_killed(site: Site, random: Random) -> Steps:
    victim, struck = random.choice(site.working), time.monotonic()
    victim.kill()
    yield struck
    victim.launch()


@_failure(WORKER_FREEZE, masked=True, blind=True)
def any_worker_frozen(site: Site, random: Random) -> Steps:
    victim, struck = random.choice(site.working), time.monotonic()
    victim.freeze()
    yield struck
    victim.thaw()


@_failure(API_LOSS, masked=True)
def api_killed(site: Site, random: Random) -> Steps:
    victim, struck = _any_api(site, random), time.monotonic()
    victim.kill()
    yield struck
    victim.launch()


@_failure(API_LOSS, masked=True)
def api_frozen(site: Site, random: Random) -> Steps:
    victim, struck = _any_api(site, random), time.monotonic()
    victim.freeze()
    yield struck
    victim.thaw()


@_failure(API_LOSS, masked=True)
def api_killed_between_commit_and_answer(site: Site, random: Random) -> Steps:
    _any_api(site, random)
    relayed = site.stack.apis[0]
    with site.to_postgres.catch(_APPEND, "unanswered"):
        struck = time.monotonic()
        relayed.kill()
    yield struck
    relayed.launch()


@_failure(REDIS_RETURN, lasts=True, blind=True)
def redis_killed(site: Site, random: Random) -> Steps:
    site.stack.redis.kill()
    yield None
    site.stack.redis.start()


@_failure(REDIS_RETURN, lasts=True, blind=True)
def redis_frozen(site: Site, random: Random) -> Steps:
    site.stack.redis.freeze()
    yield None
    site.stack.redis.thaw()


@_failure(REDIS_RETURN, blind=True)
def redis_flushed(site: Site, random: Random) -> Steps:
    _flush(site)
    yield None


@_failure(REDIS_RETURN, lasts=True)
def redis_killed_in_a_publish(site: Site, random: Random) -> Steps:
    with site.to_redis.catch(_PUBLISH, random.choice(("half sent", "unanswered")), cut=True):
        site.stack.redis.kill()
    yield None
    site.stack.redis.start()


@_failure(REDIS_RETURN, lasts=True)
def redis_frozen_in_a_publish(site: Site, random: Random) -> Steps:
    with site.to_redis.catch(_PUBLISH, "half sent"):
        site.stack.redis.freeze()
    yield None
    site.stack.redis.thaw()


@_failure(REDIS_RETURN)
def redis_flushed_in_a_publish(site: Site, random: Random) -> Steps:
    with site.to_redis.catch(_PUBLISH, "half sent"):
        _flush(site)
    yield None


@_failure(POSTGRES_RETURN, lasts=True, blind=True)
def postgres_crashed(site: Site, random: Random) -> Steps:
    site.stack.postgres.kill()
    yield None
    site.stack.postgres.start()


@_failure(POSTGRES_RETURN, lasts=True)
def postgres_crashed_between_commit_and_answer(site: Site, random: Random) -> Steps:
    with site.to_postgres.catch(random.choice((_APPEND, _FOLD_COMMIT)), "unanswered", cut=True):
        site.stack.postgres.kill()
    yield None
    site.stack.postgres.start()


@_failure(POSTGRES_RETURN, lasts=True, blind=True)
def postgres_restarted(site: Site, random: Random) -> Steps:
    site.stack.postgres.stop()
    yield None
    site.stack.postgres.start()


@_failure(POSTGRES_RETURN, lasts=True, blind=True)
def postgres_frozen(site: Site, random: Random) -> Steps:
    site.stack.postgres.freeze()
    yield None
    site.stack.postgres.thaw()


@_failure(CUT)
def postgres_connections_cut(site: Site, random: Random) -> Steps:
    with site.to_postgres.catch(_APPEND, random.choice(("half sent", "unanswered")), cut=True):
        site.to_postgres.cut()
    site.stack.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'faultledger'")
    yield None


@_failure(CUT)
def fold_commit_unanswered(site: Site, random: Random) -> Steps:
    with site.to_postgres.catch(_FOLD_COMMIT, "unanswered", cut=True):
        pass
    yield None


@_failure(CUT, masked=True)
def fold_commit_delayed_past_its_lease(site: Site, random: Random) -> Steps:
    with site.to_postgres.catch(_FOLD_COMMIT, "unsent"):
        yield None


@_failure(CUT)
def redis_connections_cut(site: Site, random: Random) -> Steps:
    with site.to_redis.catch(_PUBLISH, "unanswered", cut=True):
        site.to_redis.cut()
    with site.stack.redis_client() as client, suppress(redis.ConnectionError):
        client.client_kill_filter(_type="normal")
    yield None


@_failure(CUT)
def client_connections_cut(site: Site, random: Random) -> Steps:
    eventually(site.stack.apis[0].is_ready, 120)
    with site.to_apis[0].catch(_APPEND, random.choice(("half sent", "unanswered")), cut=True):
        for relay in site.to_apis:
            relay.cut()
    yield None


def _promote_postgres(site: Site) -> Steps:
    struck = time.monotonic()
    site.stack.promote_postgres()
    yield struck
    site.stack.rejoin_postgres()


@_failure(POSTGRES_PROMOTION, masked=True)
def standby_promoted_after_a_crash_between_commit_and_answer(site: Site, random: Random) -> Steps:
    with site.to_postgres.catch(random.choice((_APPEND, _FOLD_COMMIT)), "unanswered", cut=True):
        site.stack.postgres.kill()
    yield from _promote_postgres(site)


@_failure(POSTGRES_PROMOTION, masked=True)
def standby_promoted_while_the_primary_hangs(site: Site, random: Random) -> Steps:
    site.stack.postgres.freeze()
    yield from _promote_postgres(site)


@_failure(POSTGRES_PROMOTION, masked=True)
def standby_promoted_after_the_primary_is_demoted(site: Site, random: Random) -> Steps:
    site.stack.demote_postgres()
    time.sleep(random.uniform(1, 2))  # for the service to connect to the demoted server
    yield from _promote_postgres(site)


def _promote_redis(site: Site) -> Steps:
    struck = time.monotonic()
    site.stack.promote_redis()
    yield struck
    site.stack.demote_redis()


@_failure(REDIS_PROMOTION, masked=True)
def replica_promoted_after_a_crash_in_a_publish(site: Site, random: Random) -> Steps:
    site.stack.wait_for_replica()
    with site.to_redis.catch(_PUBLISH, random.choice(("half sent", "unanswered")), cut=True):
        site.stack.redis.kill()
    yield from _promote_redis(site)


@_failure(REDIS_PROMOTION, masked=True)
def replica_promoted_while_the_master_hangs(site: Site, random: Random) -> Steps:
    site.stack.wait_for_replica()
    site.stack.redis.freeze()
    yield from _promote_redis(site)


@_failure(REDIS_PROMOTION, masked=True)
def replica_promoted_and_the_master_demoted(site: Site, random: Random) -> Steps:
    site.stack.wait_for_replica()
    struck = time.monotonic()
    site.stack.promote_redis()
    site.stack.demote_redis()
    yield struck
