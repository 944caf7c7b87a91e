"""What the API counts. The processes of one `serve` share these through files, so any of them can be scraped."""

import os
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Metric
from prometheus_client.multiprocess import MultiProcessCollector

_registry = CollectorRegistry()


def _counter(name: str, meaning: str, label: str) -> Counter:
    return Counter(name, meaning, [label], namespace="faultledger", registry=_registry)


_appended = _counter("appended_entries", "Entries that were appended to the log.", "cluster")
_duplicates = _counter("duplicate_entries", "Entries that were in the log already.", "cluster")
_rejected = _counter("rejected_entries", "Entries that were invalid, forbidden or in conflict.", "cluster")
_refused = _counter("refused_requests", "Requests that were answered with an error.", "status")


class EntryCounters(NamedTuple):
    appended: Counter
    duplicates: Counter
    rejected: Counter


@cache
def entry_counters(cluster: str) -> EntryCounters:
    return EntryCounters(_appended.labels(cluster), _duplicates.labels(cluster), _rejected.labels(cluster))


def count_refusal(status: int) -> None:
    _refused.labels(status).inc()


def collect_counters(clusters: Iterable[str]) -> Iterable[Metric]:
    # A series has to be seen at zero, or Prometheus misses its first rise.
    for cluster in clusters:
        entry_counters(cluster)
    for status in (429, 500, 503):
        _refused.labels(status)
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return _registry.collect()
    summed = CollectorRegistry()
    MultiProcessCollector(summed)  # type: ignore[no-untyped-call]
    return summed.collect()
