"""What the runners of a job call."""

import time
from typing import Annotated, cast

from litestar import MediaType, Response, get
from litestar.params import QueryParameter

from faultledger.api.auth.access import READ_JOB
from faultledger.api.contract.limits import MAX_WAIT
from faultledger.api.contract.parameters import CLUSTER, Caller, ClusterName, Name, ServiceArg, Wait
from faultledger.model.view_types import PlacementView

Version = Annotated[str | None, QueryParameter(max_length=64, description="The `version` of the answer before.")]


@get(CLUSTER + "/jobs/{job:str}/placement", opt=READ_JOB, tags=["Follow"], summary="Read or await a job's placement")
async def get_placement(
    service: ServiceArg, caller: Caller, cluster: ClusterName, job: Name, after: Version = None, wait: Wait = None
) -> Response[PlacementView]:
    """With `wait`, an answer whose `version` is `after` is held back. An unknown job has no `nodes`."""
    deadline = time.monotonic() + min(wait or 0, MAX_WAIT)
    while True:
        version, body = await service.placements.current(cluster, job, after if wait else None)
        await service.admission.confirm(caller)
        if version != after or service.stopping or time.monotonic() >= deadline:
            return Response(cast(PlacementView, body), media_type=MediaType.JSON)


ROUTES = [get_placement]
