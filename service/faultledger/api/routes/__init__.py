"""Every route of the API. A module lists its own in `ROUTES`."""

from litestar.types import ControllerRouterHandler

from faultledger.api.console import routes as console
from faultledger.api.routes import (
    agents,
    appends,
    audit,
    clusters,
    components,
    doctor,
    health,
    metrics,
    on_call,
    pages,
    policy,
    review,
    runners,
    state,
    tokens,
)

_MODULES = (
    console,
    appends,
    pages,
    state,
    on_call,
    agents,
    components,
    runners,
    policy,
    audit,
    review,
    clusters,
    tokens,
    doctor,
    health,
    metrics,
)

ROUTES: list[ControllerRouterHandler] = [route for module in _MODULES for route in module.ROUTES]
