"""How long a fault waits for its decision."""

import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

from benchmarks import service
from benchmarks.figures import Figure, Plan, WrongResult, expect, percentile
from benchmarks.reports import DECISIONS_PER_FAULT, Entry, inventory, job, node_names, one_device_each, report
from faultledger.store.fold.streams import stream_key
from tests.support import Cluster, Stack

_IDLE_RATE = 20
_BUSY_RATE = 2_000


def _watch(cluster: Cluster, count: int) -> dict[str, float]:
    """When each node's last decision came out of the stream."""
    seen: list[tuple[float, str]] = []
    with cluster.service.redis_client() as client:
        while len(seen) < count:
            found: Any = client.xread({stream_key(cluster.name, False): f"{len(seen)}-0"}, block=20_000)
            now = time.perf_counter()
            if not found:
                raise WrongResult(f"only {len(seen)} of {count} decisions reached the stream")
            seen += [(now, fields["data"]) for _, fields in found[0][1]]
    return {msgspec.json.decode(data)["node"]: moment for moment, data in seen}


def _delays(stack: Stack, reports: Sequence[Entry], per_second: int, connections: int) -> list[float]:
    """In ms, from when a fault's first report was due, so that a request which is held up counts in full."""
    cluster = service.new_cluster(stack)
    requests = service.requests_for(cluster, reports, 1)
    first = {each["node"]: number for number, each in reversed(list(enumerate(reports)))}
    with ThreadPoolExecutor(1) as watcher:
        watching = watcher.submit(_watch, cluster, len(first) * DECISIONS_PER_FAULT)
        began = service.send(stack, requests, len(reports), connections, per_second).began
        seen = watching.result()
    service.check_storm(cluster, 0, reports)
    return [1000 * (seen[node] - began - number / per_second) for node, number in first.items()]


def to_stream(plan: Plan) -> list[Figure]:
    """From POST to stream entry, one report a request"""
    idle, busy = [], []
    with plan.stack(plan.new_folder()) as stack:
        service.warm_up(stack)
        for _ in range(plan.runs):
            faults = [report(target) for target in one_device_each(node_names(plan.size(150)))]
            idle.append(_delays(stack, faults, _IDLE_RATE, 1))
            busy.append(_delays(stack, service.storm_on(plan.size(1_600)), _BUSY_RATE, 64))
    return [
        Figure(f"{name}, p{rank}", "ms", [percentile(run, rank / 100) for run in runs], at_most=most)
        for name, runs, target in (("Idle", idle, 50), ("At 2,000 reports/s", busy, 150))
        for rank, most in ((50, None), (99, target))
    ]


def burst(plan: Plan) -> list[Figure]:
    """1,000 nodes of one job fail together, one report a request on 64 connections"""
    until_last = Figure("Until the last decision", "s", at_most=1)
    nodes = node_names(plan.size(1_000))
    with plan.stack(plan.new_folder()) as stack:
        service.warm_up(stack)
        for _ in range(plan.runs):
            cluster = service.new_cluster(stack, [*inventory(nodes), job("training", nodes)], incidents=None)
            requests = service.requests_for(cluster, [report(target) for target in one_device_each(nodes)], 1)
            began = service.send(stack, requests, len(nodes), 64).began
            until_last.values.append(service.await_decision(cluster, len(nodes) * DECISIONS_PER_FAULT + 1) - began)
            actions = Counter(each["action"] for each in service.decisions_after(cluster, 0))
            expect("decisions", dict(actions), {"isolate": len(nodes), "repair": len(nodes), "stop_train": 1})
    return [until_last]
