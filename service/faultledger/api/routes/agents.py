"""What a node's agent calls: its heartbeat, and its orders."""

import sys
from pathlib import Path

from litestar import get, post
from litestar.response import File

from faultledger.api.auth.access import HEARTBEAT, INSTALL, READ_ORDERS
from faultledger.api.auth.admission import secret_in
from faultledger.api.auth.pods import AGENT_PREFIX
from faultledger.api.auth.scope import require_own_node
from faultledger.api.auth.token_reviews import CannotReview
from faultledger.api.contract.parameters import CLUSTER, AnyRequest, Can, ClusterName, Name, ServiceArg, raw_headers
from faultledger.api.contract.problems import Problem
from faultledger.api.service import Service
from faultledger.core import views
from faultledger.model import values
from faultledger.model.view_types import OrdersView

TAGS = ["Node agents"]
NODE = CLUSTER + "/nodes/{node:str}"
_ARTIFACT, _GZIP = Path(sys.prefix, "share", "faultledger-agent.tar.gz"), "application/gzip"


@get(NODE + "/orders", opt=READ_ORDERS, tags=TAGS, summary="Show a node's orders")
async def get_orders(service: ServiceArg, cluster: ClusterName, node: Name) -> OrdersView:
    """The live repairs and the check that are outstanding, as folded by now. An unknown node has none."""
    orders = await service.view(cluster, lambda state: views.agent_tasks(state, node, service.listener.interval))
    orders.now = await service.clock.now()
    return orders


@post(NODE + "/heartbeat", opt=HEARTBEAT, status_code=200, tags=TAGS, summary="Say that a node is alive")
async def heartbeat(
    request: AnyRequest, service: ServiceArg, cluster: ClusterName, node: Name, can: Can = None
) -> OrdersView:
    """It has no body, and is not logged. The answer is that of `/orders`, and may be a second old."""
    return await take_heartbeat(service, raw_headers(request).get(b"authorization", b""), cluster, node, can)


async def take_heartbeat(
    service: Service, authorization: bytes, cluster: str, given: str, can: str | None
) -> OrdersView:
    try:
        node = values.name(given)
    except ValueError as error:
        await service.admission.admit(authorization, HEARTBEAT, cluster)
        raise Problem(422, f"The node's name is refused: {error}.") from None
    try:
        token = await service.admission.admit(authorization, HEARTBEAT, cluster)
    except Problem as problem:
        if problem.status == 401:
            service.listener.receive_refused(cluster, node, secret_in(authorization))
        elif isinstance(problem, CannotReview):  # An outage of Kubernetes must not make the fleet silent.
            service.listener.receive_refused(cluster, node, secret_in(authorization), AGENT_PREFIX + node)
        raise
    await require_own_node(service.states, token, cluster, node)
    service.listener.receive(cluster, node, token, secret_in(authorization), can)
    orders = views.agent_tasks((await service.states.recent(cluster)).state, node, service.listener.interval)
    orders.now = await service.clock.now()
    return orders


@get(CLUSTER + "/agent-artifact", opt=INSTALL, media_type=_GZIP, tags=TAGS, summary="Download the agent")
async def get_artifact(cluster: ClusterName) -> File:
    """For the script of `faultledger agent-installer`. A service has it only if `make install` has installed it."""
    if not _ARTIFACT.is_file():
        raise Problem(404, f"The service has no {_ARTIFACT}, which `make install` builds.")
    return File(_ARTIFACT, filename=_ARTIFACT.name, media_type=_GZIP)


ROUTES = [get_orders, heartbeat, get_artifact]
