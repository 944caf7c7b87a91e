"""The current state, as folded so far."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal, TypeVar, get_args, get_type_hints

from litestar import get, post
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter
from msgspec import Meta, Raw, Struct, json

from faultledger.api.auth.access import READ, READ_JOB, READ_NODE
from faultledger.api.contract.parameters import CLUSTER, AnyRequest, Caller, ClusterName, Name, ServiceArg, read_object
from faultledger.api.contract.problems import Problem
from faultledger.api.reads.status import whole_status
from faultledger.api.service import Service
from faultledger.core import views
from faultledger.core.fleet.state import State
from faultledger.core.jobs import views as job_views
from faultledger.core.kernel.feature import ListView
from faultledger.model.answers import ClusterStatus, Listing
from faultledger.model.entries import MAX_DEVICES
from faultledger.model.times import quoted
from faultledger.model.view_types import (
    JobSummary,
    JobView,
    NodeSummary,
    NodeView,
    Ranking,
)
from faultledger.store.admin.clusters import read_status
from faultledger.store.admin.enrolment import contested_nodes
from faultledger.store.heartbeat.heartbeats import refused_agents

T = TypeVar("T")
TAGS = ["State"]
_ITEMS_AT_ONCE = 100
Standing = Literal["release", "degrade", "cordon", "isolate"]


class PlacementRequest(Struct, forbid_unknown_fields=True):
    devices: Annotated[int, Meta(ge=1, le=MAX_DEVICES, description="Left out: a whole node.")] | None = None
    rack: str | None = None
    exclude: list[str] = []


async def listing(service: Service, cluster: str, select: Callable[[State], list[T]]) -> Listing[T]:
    return await service.survey(cluster, lambda state: Listing(select(state), state.meta.seq))


async def _long_listing(
    service: Service, cluster: str, select: Callable[[State], Iterable[T]], keep: Callable[[T], bool] = bool
) -> Listing[T]:
    """For the costliest lists. It gives way after each few items, and stops there if its caller has left."""
    items: list[Any] = []
    async with service.states.still(cluster) as engine:
        for number, item in enumerate(select(engine.state), 1):
            if keep(item):
                items.append(Raw(json.encode(item)))
            if not number % _ITEMS_AT_ONCE:
                await asyncio.sleep(0.001)  # with no real pause, the threads that serve sockets never get to run
        return Listing(items, engine.seq)


@get(CLUSTER + "/status", opt=READ_JOB, tags=TAGS, summary="How far the service has come")
async def get_status(service: ServiceArg, caller: Caller, cluster: ClusterName) -> ClusterStatus:
    """`problem` is null when all is well. `fleet` is null if a newer version folds it, and for a job's token."""
    status = await service.read(read_status, cluster)
    if caller.is_bound:
        return whole_status(status, None, None, None)
    refused, contested = await service.read(refused_agents), await service.read(contested_nodes)
    return whole_status(status, await service.fleet(cluster), refused.get(cluster), contested.get(cluster))


@get(CLUSTER + "/nodes", opt=READ, tags=TAGS, summary="List nodes")
async def list_nodes(
    service: ServiceArg,
    cluster: ClusterName,
    action: Annotated[list[Standing] | None, QueryParameter(description="Only nodes with this `node_action`.")] = None,
) -> Listing[NodeSummary]:
    return await _long_listing(service, cluster, views.each_node, lambda node: not action or node.node_action in action)


@get(CLUSTER + "/nodes/{node:str}", opt=READ_NODE, tags=TAGS, summary="Show a node")
async def get_node(service: ServiceArg, cluster: ClusterName, node: Name) -> NodeView:
    """By its name or an alias."""
    found = await service.node(cluster, node)
    if found is None:
        raise Problem(404, f"Nothing is known of a node {quoted(node)} in the cluster {cluster!r}.")
    return found


def _route_of(view: ListView) -> HTTPRouteHandler:
    async def list_items(service: ServiceArg, cluster: ClusterName) -> Any:
        return await listing(service, cluster, view.items)

    [item] = get_args(get_type_hints(view.items)["return"])
    name = f"list_{view.name.replace('-', '_')}"
    list_items.__name__, list_items.__annotations__["return"] = name, Listing[item]  # type: ignore[valid-type]
    return get(f"{CLUSTER}/{view.name}", opt=READ, tags=TAGS, summary=view.summary)(list_items)


@get(CLUSTER + "/jobs", opt=READ, tags=TAGS, summary="List jobs")
async def list_jobs(service: ServiceArg, cluster: ClusterName) -> Listing[JobSummary]:
    return await _long_listing(service, cluster, job_views.each_job)


@get(CLUSTER + "/jobs/{job:str}", opt=READ_JOB, tags=TAGS, summary="Show a job")
async def get_job(service: ServiceArg, cluster: ClusterName, job: Name) -> JobView:
    found = await service.view(cluster, lambda state: job_views.job(state, job))
    if found is None:
        raise Problem(404, f"No job {quoted(job)} is registered in the cluster {cluster!r}.")
    return found


@post(CLUSTER + "/placements", opt={**READ, "body": PlacementRequest}, status_code=200, tags=TAGS, summary="Rank nodes")
async def rank_placements(request: AnyRequest, service: ServiceArg, cluster: ClusterName) -> Ranking:
    """The ranking that spares are chosen by, with the reason for each node that is left out. Reserves nothing."""
    wanted = await read_object(request, PlacementRequest)
    return await service.survey(
        cluster,
        lambda state: job_views.placements(state, devices=wanted.devices, rack=wanted.rack, exclude=wanted.exclude),
    )


ROUTES = [
    get_status,
    list_nodes,
    get_node,
    list_jobs,
    get_job,
    rank_placements,
    *map(_route_of, views.LISTINGS.values()),
]
