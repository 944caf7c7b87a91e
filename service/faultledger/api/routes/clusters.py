"""Creating clusters, and getting one going again."""

import asyncio
from typing import Annotated

import structlog
from litestar import Response, get, post, put
from litestar.openapi import ResponseSpec
from msgspec import Meta, Struct

from faultledger.api.auth.access import ADMIN, READ, reaches
from faultledger.api.contract.parameters import CLUSTER, AnyRequest, Caller, ClusterName, ServiceArg, read_object
from faultledger.model.answers import Cluster, ClusterList, Logged
from faultledger.runtime import rescue
from faultledger.store.admin import clusters
from faultledger.store.admin.clusters import create_cluster_async

TAGS = ["Clusters"]
LARGEST_SEQ = 2**52

log = structlog.get_logger(__name__)


class ResyncRequest(Struct, forbid_unknown_fields=True):
    past: Annotated[int, Meta(ge=0, le=LARGEST_SEQ, description="The highest `seq` that a consumer saw.")] | None = None


class SkipRequest(Struct, forbid_unknown_fields=True):
    position: Annotated[int, Meta(ge=1, le=LARGEST_SEQ)]
    reason: str | None = None


@get("/v1/clusters", opt=READ, tags=TAGS, summary="List the clusters that this token reaches")
async def list_clusters(service: ServiceArg, caller: Caller) -> ClusterList:
    return ClusterList([each for each in await service.read(clusters.list_clusters) if reaches(caller, each.name)])


@put(
    CLUSTER,
    opt={**ADMIN, "creates_cluster": True},
    status_code=201,
    responses={200: ResponseSpec(Cluster, description="It exists already.", generate_examples=False)},
    tags=TAGS,
    summary="Create a cluster",
)
async def put_cluster(service: ServiceArg, caller: Caller, cluster: ClusterName) -> Response[Cluster]:
    if await service.read(create_cluster_async, cluster):
        log.info("cluster created", cluster=cluster, actor=caller.name)
        service.waker.wake(cluster)
        return Response(Cluster(cluster, imported=False), status_code=201)
    imported = Cluster(cluster, True) in await service.read(clusters.list_clusters)
    return Response(Cluster(cluster, imported), status_code=200)


@post(CLUSTER + "/resync", opt={**ADMIN, "body": ResyncRequest}, status_code=202, tags=TAGS, summary="Resync consumers")
async def resync(request: AnyRequest, service: ServiceArg, caller: Caller, cluster: ClusterName) -> Logged:
    """After a restore of Postgres: moves `seq` past all that was issued, and tells consumers to reload the state."""
    asked = await read_object(request, ResyncRequest)
    urls = service.settings.database_url, service.settings.redis_url
    position = await asyncio.to_thread(rescue.resync, *urls, cluster, actor=caller.name, past=asked.past)
    log.info("resync logged", cluster=cluster, position=position, actor=caller.name)
    service.waker.wake(cluster)
    return Logged(position)


@post(CLUSTER + "/skip", opt={**ADMIN, "body": SkipRequest}, status_code=202, tags=TAGS, summary="Skip an entry")
async def skip(request: AnyRequest, service: ServiceArg, caller: Caller, cluster: ClusterName) -> Logged:
    """Voids an entry on which the fold fails, for replays too."""
    asked = await read_object(request, SkipRequest)
    url = service.settings.database_url
    position = await asyncio.to_thread(
        rescue.skip, url, cluster, asked.position, actor=caller.name, reason=asked.reason
    )
    log.info("skip logged", cluster=cluster, target=asked.position, actor=caller.name)
    service.waker.wake(cluster)
    return Logged(position)


ROUTES = [list_clusters, put_cluster, resync, skip]
