"""The arguments that routes share."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Annotated, Any, TypeVar, cast

import msgspec
from litestar import Request
from litestar.di import NamedDependency
from litestar.params import PathParameter, QueryParameter, SkipValidation

from faultledger.api.contract.limits import MAX_PAGE, MAX_SMALL_BODY, MAX_WAIT, SMALL_BODY
from faultledger.api.contract.problems import Problem
from faultledger.api.ingest.body import as_utf8, read_body, unpack
from faultledger.api.ingest.uploads import Upload, no_room
from faultledger.api.service import Service
from faultledger.formats.parsing import EntryError, loads
from faultledger.model import values
from faultledger.model.answers import Token

S = TypeVar("S", bound=msgspec.Struct)

CLUSTER = "/v1/clusters/{cluster:str}"
LARGEST = 2**63 - 1
UNTIL_ANSWERED = "faultledger.until_answered"  # in a request's scope: an ExitStack
_GROWTH = 8  # from JSON to objects, which stay until the request is answered
_parser = ThreadPoolExecutor(1, "object-parser")

AnyRequest = Request[Any, Any, Any]
ServiceArg = NamedDependency[SkipValidation[Service]]
Caller = NamedDependency[SkipValidation[Token]]
ClusterName = Annotated[str, PathParameter(description="The cluster's name. `default` always exists.")]
Name = Annotated[str, PathParameter(description="Percent-encoded.")]
Position = Annotated[int, PathParameter(ge=0, le=LARGEST)]
After = Annotated[int, QueryParameter(ge=0, le=LARGEST, description="The `next` of the page before.")]
Limit = Annotated[int, QueryParameter(ge=1, description=f"The most items in a page; capped at {MAX_PAGE:,}.")]
Can = Annotated[
    str | None, QueryParameter(description="What the sender can do, with commas: reset, reboot, load-test, evict.")
]
Wait = Annotated[float | None, QueryParameter(ge=0, description=f"Seconds to wait for the fold; capped at {MAX_WAIT}.")]


def raw_headers(request: AnyRequest) -> dict[bytes, bytes]:
    return dict(request.scope["headers"])


async def read_object(request: AnyRequest, kind: type[S]) -> S:
    """A small JSON body, whatever its Content-Type. An empty one is an empty object."""
    headers = raw_headers(request)
    until_answered: ExitStack = cast(dict[str, Any], request.scope)[UNTIL_ANSWERED]
    upload = until_answered.enter_context(Upload(headers, request.path_params.get("cluster")))
    body = unpack(await read_body(request.receive, headers, upload, MAX_SMALL_BODY), MAX_SMALL_BODY)
    if len(body) <= SMALL_BODY:
        return _as_object(body, kind)
    if not upload.grow_to(len(body) * _GROWTH):
        raise no_room()
    return await asyncio.get_running_loop().run_in_executor(_parser, _as_object, body, kind)


def _as_object(body: bytes, kind: type[S]) -> S:
    try:
        given = loads(as_utf8(body).strip() or b"{}")
    except EntryError as error:
        raise Problem(400, f"The body is refused: {error}.") from None
    try:
        known_fields = values.fields(dict.fromkeys(kind.__struct_encode_fields__, values.plain))
        return msgspec.convert(known_fields(given), kind)
    except ValueError as error:
        raise Problem(422, f"The body is refused: {error}.") from None
