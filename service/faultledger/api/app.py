"""The ASGI application: the routes behind the admission checks, and a fast path for appends and heartbeats."""

import asyncio
import re
import signal
from collections.abc import AsyncIterator, Awaitable
from contextlib import ExitStack, asynccontextmanager
from typing import Any
from urllib.parse import parse_qsl, unquote

import msgspec
from litestar import Litestar
from litestar.connection import ASGIConnection
from litestar.di import Provide
from litestar.handlers import BaseRouteHandler

from faultledger.api.auth.access import APPEND
from faultledger.api.auth.scope import require_own_job, require_own_node
from faultledger.api.contract.limits import MAX_BODY, Limits
from faultledger.api.contract.openapi import documentation_routes, route_table
from faultledger.api.contract.parameters import UNTIL_ANSWERED, AnyRequest
from faultledger.api.contract.problems import MEDIA_TYPE, Problem, answer_with_problem, as_problem, headers_for
from faultledger.api.doctor.steps import Deployment
from faultledger.api.ingest.uploads import drop_slow_bodies
from faultledger.api.routes import ROUTES
from faultledger.api.routes.agents import take_heartbeat
from faultledger.api.service import Service
from faultledger.model.answers import Token
from faultledger.settings import ServiceSettings

_APPEND_PATH = re.compile(rb"/v1/clusters/([\w.-]+)/(?:entries|(reports))")
_HEARTBEAT_PATH = re.compile(rb"/v1/clusters/([\w.-]{1,63})/nodes/([^/]+)/heartbeat")
_JSON = (b"content-type", b"application/json")
_encode = msgspec.json.Encoder().encode


class FastPath:
    """The outermost ASGI layer. It answers plain appends and heartbeats itself, sparing them the framework's cost."""

    def __init__(self, routes: Litestar, service: Service) -> None:
        self.routes = routes
        self._service = service

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            return await self.routes(scope, receive, send)
        raw_path = scope["raw_path"]
        try:
            if scope["method"] == "POST" and not scope["query_string"] and (path := _APPEND_PATH.fullmatch(raw_path)):
                cluster, headers = path[1].decode(), dict(scope["headers"])
                token = await self._service.admission.admit(headers.get(b"authorization", b""), APPEND, cluster)
                receipt = await self._service.intake.take_json(cluster, token, receive, headers, bool(path[2]))
                status, answer, body = 202, [_JSON], _encode(receipt)
            elif b"%00" in raw_path or b"%00" in scope["query_string"]:
                raise Problem(400, "The URL contains a NUL character.")
            elif scope["method"] == "POST" and (path := _HEARTBEAT_PATH.fullmatch(raw_path)):
                authorization = dict(scope["headers"]).get(b"authorization", b"")
                can = dict(parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True)).get("can")
                orders = await take_heartbeat(self._service, authorization, path[1].decode(), unquote(path[2]), can)
                status, answer, body = 200, [_JSON], _encode(orders)
            else:
                status = 0
        except Exception as error:
            problem = as_problem(error, scope["path"])
            status, body = problem.status, problem.body()
            named = {"content-type": MEDIA_TYPE, **headers_for(problem, scope["method"])}
            answer = [(name.encode(), value.encode()) for name, value in named.items()]
        if not status:
            scope["path"] = _keeping_slashes(raw_path)
            with ExitStack() as scope[UNTIL_ANSWERED]:
                answering = self.routes(scope, receive, send)
                return await (_while_caller_stays(answering, receive) if scope["method"] == "GET" else answering)
        await send({"type": "http.response.start", "status": status, "headers": answer})
        await send({"type": "http.response.body", "body": body})
        return None


async def _while_caller_stays(answering: Awaitable[None], receive: Any) -> None:
    """A read changes nothing, so it is dropped once nobody waits for it."""

    async def departure() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    work, leaving = asyncio.ensure_future(answering), asyncio.ensure_future(departure())
    try:
        await asyncio.wait((work, leaving), return_when=asyncio.FIRST_COMPLETED)
        if work.done():
            work.result()
    finally:
        work.cancel()
        leaving.cancel()


def _keeping_slashes(raw_path: bytes) -> str:
    """A job may be named `team/llm`. Its slash stays escaped for the router, and `app` decodes the parameter."""
    return "/".join(unquote(part).replace("%", "%25").replace("/", "%2F") for part in raw_path.split(b"/"))


def create_app(settings: ServiceSettings, limits: Limits, deployment: Deployment | None = None) -> FastPath:
    service = Service(settings, limits, deployment or Deployment())

    async def guard(connection: ASGIConnection[Any, Any, Any, Any], handler: BaseRouteHandler) -> None:
        scope = connection.scope
        if scope.get("method") == "OPTIONS":
            return
        scope["path_params"] = {
            key: unquote(value) if isinstance(value, str) else value for key, value in scope["path_params"].items()
        }
        if handler.opt["roles"]:
            authorization, named = dict(scope["headers"]).get(b"authorization", b""), scope["path_params"]
            token = scope["auth"] = await service.admission.admit(authorization, handler.opt, named.get("cluster"))
            if "node" in named:
                await require_own_node(service.states, token, named["cluster"], named["node"])
            if "job" in named:
                require_own_job(token, named["job"])

    async def provide_service() -> Service:
        return service

    async def provide_caller(request: AnyRequest) -> Token:
        token: Token = request.auth
        return token

    @asynccontextmanager
    async def lifespan(_: Litestar) -> AsyncIterator[None]:
        _end_long_polls_on_stop(service)
        dropping = asyncio.create_task(drop_slow_bodies())
        try:
            async with service.running():
                yield
        finally:
            dropping.cancel()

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
    return FastPath(routes, service)


def _end_long_polls_on_stop(service: Service) -> None:
    """The server stops only once every request has been answered."""
    for number in (signal.SIGINT, signal.SIGTERM):
        stop_server = signal.getsignal(number)
        if callable(stop_server):

            def stop(received: int, frame: Any, then: Any = stop_server) -> None:
                service.stopping = service.listener.stopping = True
                then(received, frame)

            signal.signal(number, stop)
