"""What a node's agent calls: its heartbeat, and its orders."""

from litestar import get, post

from faultledger.api.access import ANY_TOKEN, APPEND
from faultledger.api.parameters import CLUSTER, ClusterName, Name, ServiceArg
from faultledger.core import views
from faultledger.model.view_types import OrdersView

TAGS = ["Node agents"]
NODE = CLUSTER + "/nodes/{node:str}"
INTERVAL = 15.0


@get(NODE + "/orders", opt=ANY_TOKEN, tags=TAGS, summary="Show a node's orders")
async def get_orders(service: ServiceArg, cluster: ClusterName, node: Name) -> OrdersView:
    """The live repairs and the check that are outstanding, as folded by now. An unknown node has none."""
    return await service.view(cluster, lambda state: views.orders(state, node, INTERVAL))


@post(NODE + "/heartbeat", opt=APPEND, status_code=200, tags=TAGS, summary="Say that a node is alive")
async def heartbeat(service: ServiceArg, cluster: ClusterName, node: Name) -> OrdersView:
    """It has no body, and is not logged. The answer is that of `/orders`, and may be a second old."""
    return await service.view(cluster, lambda state: views.orders(state, node, INTERVAL))


ROUTES = [get_orders, heartbeat]
