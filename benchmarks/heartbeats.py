"""What a fleet's heartbeats cost the service."""

import resource
import time

import httpx
import msgspec

from benchmarks import load
from benchmarks.figures import Figure, Plan, expect
from benchmarks.reports import inventory, node_names
from benchmarks.service import CONNECTIONS, PARTS, cpu_seconds, new_cluster
from faultledger.api.contract.limits import Limits
from faultledger.api.heartbeats.listener import BEATS_PER_LIMIT
from faultledger.store.admin.tokens import create_token
from faultledger.store.connection.database import connect
from tests.support import Cluster, Stack, eventually

NODES = 10_000
INTERVAL = Limits().silent_after / BEATS_PER_LIMIT
_HEARD = "SELECT count(*) FROM ledger.heartbeats WHERE cluster = %(cluster)s AND heard_at > %(since)s"
_LOGGED = "SELECT count(*) FROM audit.entries WHERE cluster = %(cluster)s AND type NOT IN ('stalled', 'resumed')"


def _round(cluster: Cluster, requests: list[bytes], connections: int, per_second: float | None) -> None:
    """Returns once every heartbeat is in Postgres."""
    since = cluster.sql("SELECT ledger.now() AS now")[0]["now"]
    sent = load.send(httpx.URL(cluster.service.api_url).port or 80, requests, connections, per_second)
    expect("statuses", {answer.status for answer in sent.answers}, {200})
    nodes = {msgspec.json.decode(answer.body)["node"] for answer in sent.answers}
    expect("nodes answered", len(nodes), len(requests))
    time.sleep(1)
    eventually(lambda: cluster.sql(_HEARD, {"cluster": cluster.name, "since": since}) == [{"count": len(requests)}])


def heartbeats(plan: Plan) -> list[Figure]:
    """10,000 nodes every 15 s, each with its own token, and a new connection for each heartbeat"""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 2 * NODES), most_files))
    nodes = node_names(plan.size(NODES))
    total = Figure("The whole service", "cores", at_most=0.333)
    parts = {part: Figure(part, "cores") for part in PARTS}
    with Stack(plan.new_folder()) as stack:
        cluster = new_cluster(stack, inventory(nodes))
        with connect(stack.database_url) as connection, connection.transaction():
            tokens = {node: create_token(connection, node, "reporter", node=node, expires="1d") for node in nodes}
        requests = [load.post(f"{cluster.path}/nodes/{node}/heartbeat", None, token) for node, token in tokens.items()]
        logged = cluster.sql(_LOGGED)
        _round(cluster, requests, CONNECTIONS, None)  # An API process looks each token up once.
        for _ in range(plan.runs):
            before = cpu_seconds(stack)
            _round(cluster, requests, len(requests), NODES / INTERVAL)
            for part, seconds in cpu_seconds(stack).items():
                parts[part].values.append((seconds - before[part]) / (INTERVAL * len(nodes) / NODES))
            total.values.append(sum(figure.values[-1] for figure in parts.values()))
        expect("entries in the log", cluster.sql(_LOGGED), logged)
    return [total, *parts.values()]
