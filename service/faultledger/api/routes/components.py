"""What `apply` and the pager call to say that they are working."""

from typing import get_args

from litestar import post
from msgspec import Struct

from faultledger.api.auth.access import READ, SCHEDULE, binding, require_access
from faultledger.api.contract.parameters import CLUSTER, Caller, Can, ClusterName, Name, ServiceArg
from faultledger.api.contract.problems import Problem
from faultledger.model.entries import ComponentKind
from faultledger.model.times import quoted

_KINDS: dict[str, ComponentKind] = {kind: kind for kind in get_args(ComponentKind)}


class ComponentAnswer(Struct):
    interval: float  # seconds until the next heartbeat is due


@post(
    CLUSTER + "/components/{kind:str}/heartbeat",
    opt={**READ, "unmetered": True},  # a flood of entries under the same token must not make it silent
    status_code=200,
    tags=["Monitoring"],
    summary="Say that an apply or a pager is working",
)
async def component_heartbeat(
    service: ServiceArg, caller: Caller, cluster: ClusterName, kind: Name, can: Can = None
) -> ComponentAnswer:
    """`kind` is `page`, or with a scheduler's token `apply` or `power_cycle`. The first logs a `component` entry."""
    if caller.is_bound:
        raise Problem(403, f"The {binding(caller)}, and cannot speak for a component of the cluster.")
    if kind not in _KINDS:
        raise Problem(404, f"There is no component {quoted(kind)}: the kinds are {', '.join(_KINDS)}.")
    if kind != "page":
        require_access(caller, SCHEDULE)
    await service.listener.receive_component(cluster, _KINDS[kind], caller, can)
    return ComponentAnswer(service.listener.interval)


ROUTES = [component_heartbeat]
