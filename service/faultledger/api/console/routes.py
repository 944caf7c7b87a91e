"""Serves the console's files. They hold no data, so they need no token."""

from pathlib import Path

import msgspec
from litestar import Response, get
from litestar.response import Redirect

from faultledger.api.auth.access import PUBLIC
from faultledger.api.contract.problems import Problem
from faultledger.model.levels import LEVEL, STANDINGS

_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".json": "application/json",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy allowed, the browser refuses to turn any string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_FOLDER = Path(__file__).with_name("static")
_FILES = {
    file.relative_to(_FOLDER).as_posix(): file.read_bytes()
    for file in _FOLDER.rglob("*")
    if file.suffix in _MEDIA_TYPES
}
# The standing that each level calls for, so that the console keeps no copy of that rule.
_FILES["levels.json"] = msgspec.json.encode({name: STANDINGS[level.standing] for name, level in LEVEL.items()})


def _serve(name: str) -> Response[bytes]:
    if name not in _FILES:
        raise Problem(404, "The console has no such file.")
    return Response(_FILES[name], media_type=_MEDIA_TYPES[Path(name).suffix], headers=_HEADERS)


@get("/", opt=PUBLIC, include_in_schema=False)
async def to_console() -> Redirect:
    return Redirect("/console")


@get("/console", opt=PUBLIC, include_in_schema=False)
async def console_page() -> Response[bytes]:
    return _serve("index.html")


@get("/console/{file:path}", opt=PUBLIC, include_in_schema=False)
async def console_file(file: str) -> Response[bytes]:
    return _serve(file.removeprefix("/"))


ROUTES = [to_console, console_page, console_file]
