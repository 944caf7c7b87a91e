"""One cluster, driven through the store itself, so that these tests need no API and can log what it would refuse."""

import asyncio
import json
import sys

from faultledger.api.reads.status import whole_status
from faultledger.core.engine import Engine
from faultledger.core.policy import builtin_defaults
from faultledger.formats.parsing import parse_entry
from faultledger.model.decisions import as_json
from faultledger.model.entries import PolicyChange
from faultledger.store.admin import clusters
from faultledger.store.admin.clusters import read_status
from faultledger.store.connection import database
from faultledger.store.fold.streams import stream_key
from faultledger.store.ledger import log
from tests.support import Part, eventually

WITHOUT_SWEEP = "from faultledger_workers.sweeper import Sweeper; Sweeper.run = lambda self: None"
NO_FILTERS = {"guard": None, "frequency": []}


def fault(node, **fields):
    return {"node": node, "code": "xid-54", **fields}


def recovery(node):
    return fault(node, assertion="recover")


class Ledger:
    def __init__(self, stack, name="site", policy=NO_FILTERS):
        self.stack, self.name = stack, name
        with self.connect() as connection:
            clusters.create_cluster(connection, name, policy=policy)

    def connect(self):
        return database.connect(self.stack.database_url, query_timeout=60)

    def append(self, *entries):
        """Gives the last position. Dicts are parsed; anything else is logged unchecked."""
        checked = [parse_entry(each) if isinstance(each, dict) else each for each in entries]
        prepared = [each if isinstance(each, log.Prepared) else log.prepare(self.name, each) for each in checked]
        with self.connect() as connection:
            return log.append(connection, self.name, prepared).position

    def set_policy(self, **policy):
        self.append(PolicyChange(policy={**NO_FILTERS, **policy}, defaults=builtin_defaults()))

    def status(self):
        async def read():
            async with await database.connect_async(self.stack.database_url, query_timeout=60) as connection:
                return whole_status(await read_status(connection, self.name), None, None, None)

        return asyncio.run(read())

    def until(self, condition):
        def met():
            status = self.status()
            assert condition(status), status
            return status

        return eventually(met)

    def settle(self):
        return self.until(
            lambda s: s.folded == s.position and s.published == s.decided and not s.stalled and not s.problem
        )

    def problem(self, words):
        return self.until(lambda status: words in (status.problem or "")).problem

    def entries(self, kind):
        query = "SELECT position, at, entry::json FROM ledger.log WHERE cluster = %s AND type = %s ORDER BY position"
        return self.stack.sql(query, (self.name, kind))

    def stored(self):
        query = "SELECT decision::json FROM ledger.decisions WHERE cluster = %s ORDER BY seq"
        return [row["decision"] for row in self.stack.sql(query, (self.name,))]

    def stream(self, shadow=False):
        with self.stack.redis_client() as client:
            found = client.xrange(stream_key(self.name, shadow))
        decisions = [json.loads(fields["data"]) for _, fields in found]
        assert [key for key, _ in found] == [f"{decision['seq']}-0" for decision in decisions]
        return decisions

    def replayed(self):
        """What one undisturbed fold of the log decides."""
        engine = Engine(self.name)
        with self.connect() as connection:
            for step in log.iter_log(connection, self.name):
                engine.apply(*step)
        return [as_json(issued.decision) for issued in engine.drain().decisions]

    def assert_exact(self, count):
        """Every decision of the log is stored and in the stream, once and in order."""
        self.settle()
        stored = self.stored()
        assert len(stored) == count
        assert stored == self.replayed()
        assert eventually(lambda: self.stream() == stored)

    def patched_worker(self, patch):
        """A worker that runs the Python statement `patch` first."""
        script = f"{patch}; from faultledger.cli.main import main; main()"
        return Part("patched-worker", [sys.executable, "-c", script, "worker"], self.stack.folder, self.stack.env)
