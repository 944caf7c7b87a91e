"""`/metrics`. The gauges are read from Postgres at each scrape, so every API process gives the same."""

from collections.abc import Iterable, Iterator

from litestar import get
from prometheus_client import Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily

from faultledger.api.auth.access import READ, reaches
from faultledger.api.contract.parameters import Caller, ServiceArg
from faultledger.api.counters import collect_counters
from faultledger.api.reads.status import whole_status
from faultledger.model.answers import ClusterStatus, FoldStatus
from faultledger.model.levels import STANDINGS
from faultledger.store.admin.clusters import read_statuses
from faultledger.store.admin.enrolment import contested_nodes
from faultledger.store.fold.decisions import oldest_unpublished
from faultledger.store.heartbeat.heartbeats import refused_agents
from faultledger.store.heartbeat.workers import heartbeat_ages
from faultledger.store.ledger.log import oldest_unfolded

Ages = dict[str, float]

_CLUSTER_GAUGES = {
    "log_position": "The position of the log's last entry.",
    "fold_backlog_entries": "Entries that are logged and not yet folded.",
    "fold_lag_seconds": "How long the oldest entry that is not yet folded has waited.",
    "unpublished_decision_age_seconds": "How long the oldest decision that is not yet in Redis has waited.",
    "problem": "1 while /status names a problem.",
    "guard_tripped": "1 while the guard keeps faulty nodes in service.",
    "guard_out_nodes": "Nodes that faults and quarantines have taken out of service.",
    "guard_waiting_nodes": "Nodes that would be out of service but for the guard.",
    "guard_cap_nodes": "The most nodes that may be out of service. Absent with the guard off.",
    "shadow": "1 while the policy is in shadow mode.",
    "jobs": "Registered jobs.",
    "escalated_nodes": "Nodes on which automation has given up, and that wait for a release or a retire.",
    "overdue_nodes": "Nodes that have been out for long with nothing that would bring them back.",
    "refused_agents": "Nodes whose heartbeats come with a token that has expired or was revoked.",
    "open_incidents": "Incidents that are open.",
}


def _readings(status: ClusterStatus, unfolded: Ages, unpublished: Ages) -> dict[str, float | None]:
    progress: dict[str, float | None] = {
        "log_position": status.position,
        "fold_backlog_entries": status.position - status.folded,
        "fold_lag_seconds": max(unfolded.get(status.cluster, 0), 0),
        "unpublished_decision_age_seconds": max(unpublished.get(status.cluster, 0), 0),
        "problem": bool(status.problems),
        "refused_agents": status.refused_agents,
    }
    if (fleet := status.fleet) is None:
        return progress
    return progress | {
        "guard_tripped": fleet.guard.tripped,
        "guard_out_nodes": fleet.guard.out,
        "guard_waiting_nodes": fleet.guard.waiting,
        "guard_cap_nodes": fleet.guard.cap,
        "shadow": fleet.shadow,
        "jobs": fleet.jobs,
        "escalated_nodes": fleet.escalated,
        "overdue_nodes": fleet.overdue,
        "open_incidents": fleet.incidents,
    }


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"faultledger_{name}", meaning, labels=labels)


def _cluster_gauges(clusters: list[ClusterStatus], unfolded: Ages, unpublished: Ages) -> list[Metric]:
    gauges = {name: _gauge(name, meaning, "cluster") for name, meaning in _CLUSTER_GAUGES.items()}
    nodes = _gauge("nodes", "Known nodes, by the worst standing on each.", "cluster", "standing")
    problems = _gauge("problems", "1 for each kind of problem that /status names.", "cluster", "kind")
    for status in clusters:
        for problem in status.problems:
            problems.add_metric([status.cluster, problem.kind], 1)
        for name, value in _readings(status, unfolded, unpublished).items():
            if value is not None:
                gauges[name].add_metric([status.cluster], value)
        if (fleet := status.fleet) is not None:
            for standing in STANDINGS:
                nodes.add_metric([status.cluster, standing], fleet.nodes.get(standing, 0))
    return [*gauges.values(), nodes, problems]


def _service_gauges(statuses: list[FoldStatus], heartbeats: Ages) -> Iterator[Metric]:
    ages = _gauge("worker_heartbeat_age_seconds", "How long ago each worker was last seen.", "worker")
    for worker, age in heartbeats.items():
        ages.add_metric([worker], max(age, 0))
    yield ages
    for status in statuses[:1]:  # These two are the same for every cluster.
        yield GaugeMetricFamily("faultledger_workers", "Workers with a recent heartbeat.", status.workers)
        meaning = "What is added to the database's clock to cancel its jumps."
        yield GaugeMetricFamily("faultledger_clock_skew_seconds", meaning, status.clock_skew_seconds)


def _only(clusters: set[str], families: Iterable[Metric]) -> Iterator[Metric]:
    for family in families:
        family.samples = [s for s in family.samples if "cluster" not in s.labels or s.labels["cluster"] in clusters]
        yield family


class _Scrape:
    def __init__(self, *families: Metric) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


@get("/metrics", opt=READ, media_type="text/plain; version=0.0.4", tags=["Monitoring"], summary="Prometheus metrics")
async def metrics(service: ServiceArg, caller: Caller) -> str:
    """Of the live clusters that this token reaches."""
    statuses = await service.read(read_statuses)
    live = [status for status in statuses if not status.imported and reaches(caller, status.cluster)]
    names = {status.cluster for status in live}
    refused, contested = await service.read(refused_agents), await service.read(contested_nodes)
    fleets = [
        whole_status(each, await service.fleet(each.cluster), refused.get(each.cluster), contested.get(each.cluster))
        for each in live
    ]
    scrape = _Scrape(
        *_only(names, collect_counters(names)),
        *_cluster_gauges(fleets, await service.read(oldest_unfolded), await service.read(oldest_unpublished)),
        *_service_gauges(statuses, await service.read(heartbeat_ages)),
    )
    return generate_latest(scrape).decode()


ROUTES = [metrics]
