"""The service under test: two API processes, three workers and replicated servers, with relays on the paths to cut."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psycopg

from faultledger.store.heartbeat.workers import local_workers
from tests.support import Part, eventually
from tests.support.relay import Relay
from tests.support.replicas import ReplicatedStack


@dataclass
class Site:
    stack: ReplicatedStack
    to_postgres: Relay
    to_redis: Relay
    to_apis: list[Relay]
    working: list[Part] = field(default_factory=list)

    def wait_for_two_workers(self) -> None:
        """Notes in `working` those that are up. The third may still be starting."""

        def two_or_more() -> list[Part]:
            heard = local_workers(self.stack.database_url)
            found = [worker for worker in self.stack.workers if worker.pid in heard]
            assert len(found) >= 2, "too few workers are running"
            return found

        self.working = eventually(two_or_more, 120)

    def lease_holders(self) -> set[int]:
        query = "SELECT leased_to FROM ledger.folds WHERE leased_to IS NOT NULL AND leased_until > now()"
        return {int(row["leased_to"].split(":")[-2]) for row in self.stack.sql(query)}


@contextmanager
def open_site(folder: Path) -> Iterator[Site]:
    with ExitStack() as closing:
        stack = closing.enter_context(ReplicatedStack(folder))
        # Each rejoining copies all the WAL that is kept, and this database is busier than most.
        for server in (stack.postgres, stack.standby):
            with psycopg.connect(server.url(), autocommit=True) as connection:
                for setting in ("wal_keep_size = '320MB'", "max_wal_size = '256MB'"):
                    connection.execute(f"ALTER SYSTEM SET {setting}")
                connection.execute("SELECT pg_reload_conf()")
        to_postgres = closing.enter_context(Relay(stack.database_url, lambda: stack.postgres.port))
        to_redis = closing.enter_context(Relay(stack.redis_url, lambda: stack.redis.port))
        relayed = {"FAULTLEDGER_DATABASE_URL": to_postgres.url, "FAULTLEDGER_REDIS_URL": to_redis.url}
        # One of each connects directly, since a relay turns a refused connection into a closed one. Those two have a
        # list of hosts and Sentinel, and for the others the relay is an address that moves.
        for env in (None, relayed, relayed):
            stack.add_worker(env=env)
        to_apis = [closing.enter_context(Relay(stack.add_api(env=env).url)) for env in (relayed, None)]
        stack.wait_for_workers()
        yield Site(stack, to_postgres, to_redis, to_apis)
