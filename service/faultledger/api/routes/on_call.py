"""What an operator on call asks before giving an order. The console is built on these."""

from litestar import get, post

from faultledger.api.auth.access import READ
from faultledger.api.contract.parameters import CLUSTER, AnyRequest, Caller, ClusterName, ServiceArg, read_object
from faultledger.api.orders.draft import OrderDraft
from faultledger.api.orders.preview import preview
from faultledger.api.reads.dry_runs import has_time
from faultledger.api.routes.state import TAGS, listing
from faultledger.core import attention
from faultledger.core.maintenance import views as maintenance_views
from faultledger.model.answers import Listing
from faultledger.model.previews import OrderPreview
from faultledger.model.view_types import AttentionView, HiddenFault
from faultledger.store.admin.clusters import live_time_async


@get(CLUSTER + "/attention", opt=READ, tags=TAGS, summary="What needs a person, and what is under way")
async def get_attention(service: ServiceArg, cluster: ClusterName) -> AttentionView:
    now = await service.read(live_time_async, cluster)
    return await service.survey(cluster, lambda state: attention.attention(state, now))


@get(CLUSTER + "/hidden-faults", opt=READ, tags=TAGS, summary="List the faults that a silence, window or filter hides")
async def list_hidden_faults(service: ServiceArg, cluster: ClusterName) -> Listing[HiddenFault]:
    return await listing(service, cluster, maintenance_views.hidden_faults)


@get(CLUSTER + "/aliases", opt=READ, tags=TAGS, summary="The aliases of each node that has any")
async def get_aliases(service: ServiceArg, cluster: ClusterName) -> dict[str, list[str]]:
    inventory = (await service.states.get(cluster)).state.inventory
    return {row.name: row.aliases for row in inventory.values() if row.aliases}


@post(
    CLUSTER + "/orders/preview",
    opt={**READ, "body": OrderDraft},
    status_code=200,
    tags=TAGS,
    summary="Preview an order",
)
async def preview_order(request: AnyRequest, service: ServiceArg, caller: Caller, cluster: ClusterName) -> OrderPreview:
    """The entries that its words mean, and the decisions that those would cause at once. Nothing is logged."""
    draft = await read_object(request, OrderDraft)
    return await service.dry_runs.answer(cluster, caller.name, lambda run: preview(run, draft, caller.name, has_time))


ROUTES = [get_attention, list_hidden_faults, get_aliases, preview_order]
