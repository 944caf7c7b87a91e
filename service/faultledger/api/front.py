"""The outermost ASGI layer. It answers plain appends itself, which spares the busiest route the framework's cost."""

import re
from typing import Any
from urllib.parse import unquote

import msgspec
from litestar import Litestar

from faultledger.api.access import APPEND
from faultledger.api.problems import MEDIA_TYPE, Problem, as_problem
from faultledger.api.service import Service

_APPEND_PATH = re.compile(rb"/v1/clusters/([\w.-]+)/(?:entries|(reports))")
_APPEND_ROLES = APPEND["roles"]
_JSON = (b"content-type", b"application/json")
_encode = msgspec.json.Encoder().encode


class Front:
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
                token = await self._service.gate.admit(headers.get(b"authorization", b""), _APPEND_ROLES, cluster)
                receipt = await self._service.intake.take_json(cluster, token, receive, headers, bool(path[2]))
                status, answer, body = 202, [_JSON], _encode(receipt)
            elif b"%00" in raw_path or b"%00" in scope["query_string"]:
                raise Problem(400, "The URL contains a NUL character.")
            else:
                status = 0
        except Exception as error:
            problem = as_problem(error, scope["path"])
            status, body = problem.status, problem.body()
            named = {"content-type": MEDIA_TYPE, **problem.headers}
            answer = [(name.encode(), value.encode()) for name, value in named.items()]
        if not status:
            scope["path"] = _keeping_slashes(raw_path)
            return await self.routes(scope, receive, send)
        await send({"type": "http.response.start", "status": status, "headers": answer})
        await send({"type": "http.response.body", "body": body})
        return None


def _keeping_slashes(raw_path: bytes) -> str:
    """A job may be named `team/llm`. Its slash stays escaped for the router, and `app` decodes the parameter."""
    return "/".join(unquote(part).replace("%", "%25").replace("/", "%2F") for part in raw_path.split(b"/"))
