"""Puts the routes behind the gate."""

import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import unquote

from litestar import Litestar
from litestar.connection import ASGIConnection
from litestar.di import Provide
from litestar.handlers import BaseRouteHandler

from faultledger.api.front import Front
from faultledger.api.limits import MAX_BODY, Limits
from faultledger.api.openapi import documentation_routes, route_table
from faultledger.api.parameters import AnyRequest
from faultledger.api.problems import answer_with_problem
from faultledger.api.routes import ROUTES
from faultledger.api.service import Service
from faultledger.settings import Settings
from faultledger.store.tokens import Token


def create_app(settings: Settings, limits: Limits) -> Front:
    service = Service(settings, limits)

    async def guard(connection: ASGIConnection[Any, Any, Any, Any], handler: BaseRouteHandler) -> None:
        scope = connection.scope
        if scope.get("method") == "OPTIONS":
            return
        scope["path_params"] = {
            key: unquote(value) if isinstance(value, str) else value for key, value in scope["path_params"].items()
        }
        if roles := handler.opt["roles"]:
            authorization = dict(scope["headers"]).get(b"authorization", b"")
            must_exist = not handler.opt.get("creates_cluster")
            cluster = scope["path_params"].get("cluster")
            scope["auth"] = await service.gate.admit(authorization, roles, cluster, must_exist)

    async def provide_service() -> Service:
        return service

    async def provide_caller(request: AnyRequest) -> Token:
        token: Token = request.auth
        return token

    @asynccontextmanager
    async def lifespan(_: Litestar) -> AsyncIterator[None]:
        _end_long_polls_on_stop(service)
        async with service.running():
            yield

    dependencies = {"service": Provide(provide_service), "caller": Provide(provide_caller)}
    routes = Litestar(
        [*ROUTES, *documentation_routes(ROUTES, dependencies)],
        dependencies=dependencies,
        guards=[guard],
        exception_handlers={Exception: answer_with_problem},
        lifespan=[lifespan],
        request_max_body_size=MAX_BODY,
        openapi_config=None,
        logging_config=None,
    )
    for method, path, handler in route_table(routes):
        if "roles" not in handler.opt:
            raise RuntimeError(f"{method} {path} does not say who may use it: give it an `opt` from api.access")
    return Front(routes, service)


def _end_long_polls_on_stop(service: Service) -> None:
    """The server stops only once every request has been answered."""
    for number in (signal.SIGINT, signal.SIGTERM):
        stop_server = signal.getsignal(number)
        if callable(stop_server):

            def stop(received: int, frame: Any, then: Any = stop_server) -> None:
                service.stopping = True
                then(received, frame)

            signal.signal(number, stop)
