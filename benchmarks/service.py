"""Puts load on the service, and checks what came of it."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import httpx
import msgspec
import psutil

from benchmarks import load
from benchmarks.figures import Figure, WrongResult, expect
from benchmarks.reports import DECISIONS_PER_FAULT, Entry, batches, node_names, one_device_each, storm
from faultledger.store.fold.streams import stream_key
from tests.support import Cluster, Stack
from tests.support.parts import Breakable

BATCH = 100
CONNECTIONS = 8
PARTS = ("API", "Postgres", "workers", "Redis")
_PATIENCE = 120


class Outcome(NamedTuple):
    reports: int
    accepted: float  # seconds until the last 202
    decided: float  # and until the last decision was in Redis
    cpu: dict[str, float]  # seconds, for each of PARTS

    def micros_per_report(self, *parts: str) -> float:
        return 1e6 * sum(self.cpu[part] for part in parts or PARTS) / self.reports


def cpu_figures(outcomes: Sequence[Outcome], prefix: str = "CPU time per report") -> list[Figure]:
    return [Figure(f"{prefix}: {part}", "µs", [each.micros_per_report(part) for each in outcomes]) for part in PARTS]


def _cpu_seconds(parts: Sequence[Breakable]) -> float:
    used = 0.0
    for process in chain.from_iterable(part.tree() for part in parts):
        with suppress(psutil.NoSuchProcess):
            used += sum(process.cpu_times()[:4])  # its own, and that of children that have ended
    return used


def cpu_seconds(stack: Stack) -> dict[str, float]:
    groups: list[Sequence[Breakable]] = [stack.apis, [stack.postgres], stack.workers, [stack.redis]]
    return dict(zip(PARTS, map(_cpu_seconds, groups), strict=True))


def new_cluster(stack: Stack, entries: Sequence[Entry] = (), **policy: Any) -> Cluster:
    cluster = stack.cluster(policy={"guard": None, **policy})
    for part in batches(entries, 2000):
        cluster.post(*part, wait=None)
    cluster.settle(_PATIENCE)
    return cluster


def last_seq(cluster: Cluster) -> int:
    return int(cluster.settle(_PATIENCE)["decided"])


def requests_for(cluster: Cluster, reports: Sequence[Entry], batch: int) -> list[bytes]:
    return [load.post(f"{cluster.path}/reports", part, cluster.service.token) for part in batches(reports, batch)]


def send(
    stack: Stack, requests: Sequence[bytes], reports: int, connections: int, pace: float | None = None
) -> load.Sent:
    sent = load.send(httpx.URL(stack.api_url).port or 80, requests, connections, pace)
    expect("statuses", {answer.status for answer in sent.answers}, {202})
    expect("reports accepted", sum(msgspec.json.decode(answer.body)["accepted"] for answer in sent.answers), reports)
    return sent


def await_decision(cluster: Cluster, seq: int) -> float:
    """The time at which it was seen in the stream."""
    with cluster.service.redis_client() as client:
        for _ in range(_PATIENCE):
            if client.xread({stream_key(cluster.name, False): f"{seq - 1}-0"}, count=1, block=1000):
                return time.perf_counter()
    raise WrongResult(f"decision {seq} never reached the stream")


def decisions_after(cluster: Cluster, seq: int) -> list[Entry]:
    """From the stream, once nothing more is to come."""
    last = last_seq(cluster)
    with cluster.service.redis_client() as client:
        found: Any = client.xrange(stream_key(cluster.name, False), f"{seq + 1}-0")
    decisions = [msgspec.json.decode(fields["data"]) for _, fields in found]
    expect("the stream has every decision", [each["seq"] for each in decisions] == list(range(seq + 1, last + 1)), True)
    return decisions


def check_storm(cluster: Cluster, seq: int, reports: Sequence[Entry]) -> None:
    """Each faulty device got one `isolate` and each faulty node one `repair`, and nothing else was decided."""
    targets = {(report["node"], report["device"]) for report in reports}
    decisions = decisions_after(cluster, seq)
    wanted = {"isolate": len(targets), "repair": len(targets)}
    expect("decisions", dict(Counter(each["action"] for each in decisions)), wanted)
    isolated = {(each["node"], each["device"]) for each in decisions if each["action"] == "isolate"}
    expect("targets that were not isolated", targets - isolated, set())


def run_storms(
    stack: Stack, storms: Mapping[Cluster, Sequence[Entry]], batch: int = BATCH, connections: int = CONNECTIONS
) -> Outcome:
    """Each storm is on nodes that have no fault yet. The clusters' requests take turns."""
    before = {cluster: last_seq(cluster) for cluster in storms}
    faults = {cluster: len({report["node"] for report in reports}) for cluster, reports in storms.items()}
    turns = zip_longest(*(requests_for(cluster, reports, batch) for cluster, reports in storms.items()))
    requests = [request for turn in turns for request in turn if request]
    count = sum(map(len, storms.values()))

    cpu_before = cpu_seconds(stack)
    sent = send(stack, requests, count, connections)
    decided = max(await_decision(each, before[each] + faults[each] * DECISIONS_PER_FAULT) for each in storms)
    cpu = cpu_seconds(stack)

    for cluster, reports in storms.items():
        check_storm(cluster, before[cluster], reports)
    used = {part: cpu[part] - cpu_before[part] for part in PARTS}
    return Outcome(count, sent.ended - sent.began, decided - sent.began, used)


def storm_on(nodes: int, prefix: str = "gpu") -> list[Entry]:
    return list(storm(one_device_each(node_names(nodes, prefix))))


def warm_up(stack: Stack) -> None:
    """Opens the connections, and has Postgres prepare its statements."""
    run_storms(stack, {new_cluster(stack): storm_on(200)})
