"""The OpenAPI document, and a Swagger UI for it that loads nothing from elsewhere."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from litestar import Litestar, MediaType, get
from litestar.di import Provide
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.response import File
from litestar.routes import HTTPRoute
from litestar.types import ControllerRouterHandler

from faultledger.api.auth.access import PUBLIC
from faultledger.api.contract.parameters import Name
from faultledger.api.contract.problems import MEDIA_TYPE, Problem
from faultledger.api.contract.request_schemas import ANSWER_SCHEMAS, decision_schemas, entry_schemas
from faultledger.model.forms import REFERENCE, Schema, reference

# Generated clients name their types after the components, so those keep the names that they were first published under.
_PUBLISHED_NAMES = {"DecisionExplanation": "Why", "ExplainedFault": "Fault", "TimelineEvent": "Event"}
_ERRORS = {
    400: "The URL or the body cannot be read.",
    401: "The token is missing, unknown, revoked or expired.",
    403: "The token's role, cluster, node or job does not allow this.",
    404: "There is no such cluster, or no such thing in it.",
    408: "The body did not arrive in time.",
    409: "The request does not fit the current state, as with a cursor past the end.",
    410: "That part of the log is archived.",
    413: "The body or the batch is too large.",
    415: "The Content-Encoding is not gzip.",
    422: "The request was read, and is not valid.",
    429: "Too much at once. Nothing was stored: try again after Retry-After.",
    503: "Postgres is not available. Try again after Retry-After.",
}
_ASSETS = {"swagger-ui-bundle.js": "text/javascript", "swagger-ui.css": "text/css"}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>faultledger API</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="/docs/swagger-ui.css">
<div id="docs"></div>
<script src="/docs/swagger-ui-bundle.js"></script>
<script>SwaggerUIBundle({url: "/openapi.json", dom_id: "#docs", validatorUrl: null, deepLinking: true})</script>
</html>
"""


def route_table(routes: Litestar) -> Iterator[tuple[str, str, HTTPRouteHandler]]:
    """(method, path, handler)"""
    for route in routes.routes:
        if isinstance(route, HTTPRoute):
            for handler in route.route_handlers:
                for method in sorted(handler.http_methods - {"OPTIONS"}):
                    yield method, route.path_format, handler


def _describe(routes: list[ControllerRouterHandler], dependencies: Mapping[str, Provide]) -> Schema:
    config = OpenAPIConfig(
        title="faultledger",
        version=version("faultledger"),
        description="Agents report faults; schedulers and jobs follow the decisions. Press Authorize to give a token.",
        use_handler_docstrings=True,
        operation_id_creator=lambda handler, *_: handler.handler_name,
        render_plugins=[],
    )
    # An app of its own, so that the routes which Litestar adds for its documentation are never served.
    app = Litestar(routes, dependencies=dependencies, openapi_config=config, logging_config=None)
    spec: Schema = app.openapi_schema.to_schema()
    components = spec["components"]
    schemas = components["schemas"]
    for method, path, handler in route_table(app):
        if operation := spec["paths"].get(path, {}).get(method.lower()):
            _add_access(operation, handler.opt["roles"])
            if body := handler.opt.get("body"):
                operation["requestBody"] = body if isinstance(body, dict) else _json_body(body, schemas)
            _add_errors(operation, method, path, handler.opt["roles"])
    assert schemas.keys().isdisjoint(ANSWER_SCHEMAS), "a route answers with a type whose name is taken"
    schemas.update(entry_schemas() | decision_schemas() | ANSWER_SCHEMAS)
    schemas["Receipt"]["properties"]["folded"] = {"type": "boolean"}
    schemas["Receipt"]["properties"]["decisions"] = {"type": "array", "items": reference("Decision")}
    schemas["DecisionPage"]["properties"]["items"]["items"] = reference("Decision")
    schemas["EntryPage"]["properties"]["items"]["items"] = reference("LoggedEntry")
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    _simplify_tuples(spec)
    return spec


def _simplify_tuples(schema: Any) -> None:
    """A tuple of like items becomes an array of that length, as not every tool reads `prefixItems`."""
    if isinstance(schema, dict):
        if (items := schema.get("prefixItems")) and items.count(items[0]) == len(items):
            del schema["prefixItems"]
            schema.update(items=items[0], minItems=len(items), maxItems=len(items))
        schema = list(schema.values())
    if isinstance(schema, list):
        for part in schema:
            _simplify_tuples(part)


def _json_body(kind: type, schemas: dict[str, Schema]) -> Schema:
    (schema,), parts = msgspec.json.schema_components([kind], ref_template=REFERENCE)
    schemas.update(parts)
    return {"required": bool(parts[kind.__name__].get("required")), "content": {"application/json": {"schema": schema}}}


def _add_access(operation: Schema, roles: tuple[str, ...]) -> None:
    if roles:
        operation["security"] = [{"token": []}]
        operation["description"] = f"{operation.get('description', '')}\n\nRoles: {', '.join(roles)}.".strip()
    for parameter in operation.get("parameters", ()):
        if parameter["name"] == "cluster":
            parameter["example"] = "default"
        # Litestar writes an optional parameter as one that may be null, which a URL cannot say.
        schema = parameter["schema"]
        if {"type": "null"} in (choices := schema.get("oneOf", [])) and len(choices) == 2:
            schema.update(next(choice for choice in schema.pop("oneOf") if choice != {"type": "null"}))


def _add_errors(operation: Schema, method: str, path: str, roles: tuple[str, ...]) -> None:
    statuses = {401, 403, 429, 503} if roles else {503} if path == "/readyz" else set()
    if operation.get("parameters"):
        statuses |= {400, 404, 409, 422}
    if "requestBody" in operation:
        statuses |= {400, 408, 409, 413, 415, 422}
    if method == "GET" and path.endswith("/entries"):
        statuses.add(410)
    for status in sorted(statuses):
        answer: Schema = {"description": _ERRORS[status], "content": {MEDIA_TYPE: {"schema": reference("Problem")}}}
        if status in (429, 503):
            answer["headers"] = {"Retry-After": {"required": True, "schema": {"type": "integer"}}}
        operation["responses"][str(status)] = answer


def documentation_routes(
    routes: list[ControllerRouterHandler], dependencies: Mapping[str, Provide]
) -> list[HTTPRouteHandler]:
    @cache
    def document() -> bytes:
        text = msgspec.json.encode(_describe(routes, dependencies)).decode()
        text = re.sub(r"Listing[_\[][\w.]+\.(\w+)[_\]]", r"\1List", text)  # Litestar names generics by module.
        return re.sub(rf'(?<=["/])({"|".join(_PUBLISHED_NAMES)})(?=")', lambda m: _PUBLISHED_NAMES[m[1]], text).encode()

    @get("/openapi.json", opt=PUBLIC, media_type=MediaType.JSON, sync_to_thread=True)
    def specification() -> bytes:
        return document()

    @get("/docs", opt=PUBLIC, media_type=MediaType.HTML)
    async def page() -> str:
        return _PAGE

    @get("/docs/{name:str}", opt=PUBLIC)
    async def asset(name: Name) -> File:
        if name not in _ASSETS:
            raise Problem(404, "There is no such file.")
        path = Path(__file__).with_name("swagger-ui") / f"{name}.gz"
        headers = {"content-encoding": "gzip"}
        return File(path, filename=name, media_type=_ASSETS[name], content_disposition_type="inline", headers=headers)

    return [specification, page, asset]
