"""Appending entries. `front` answers most of these requests itself, with the same calls."""

import io
import re
from typing import Annotated, Any

import msgspec
from litestar import post
from litestar.params import PathParameter, QueryParameter

from faultledger.api.auth import scope
from faultledger.api.auth.access import APPEND
from faultledger.api.contract.limits import MAX_BATCH, MAX_BODY, MAX_STORED, MIB
from faultledger.api.contract.parameters import CLUSTER, AnyRequest, Caller, ClusterName, ServiceArg, Wait, raw_headers
from faultledger.api.contract.problems import DATABASE_AWAY, Problem
from faultledger.api.contract.request_schemas import ANY_FILE, ENTRIES, REPORTS
from faultledger.api.ingest.batch import Batch
from faultledger.api.ingest.body import too_many, unpack
from faultledger.api.ingest.intake import Receipt
from faultledger.api.service import Service
from faultledger.formats.options import BadRecord, FormatError, read_options
from faultledger.formats.reading import FORMATS, read
from faultledger.model.answers import Token
from faultledger.model.entries import encode_entry
from faultledger.model.names import nearest
from faultledger.model.times import quoted
from faultledger.store.fold.decisions import decisions_caused
from faultledger.store.fold.folds import folded_position

TAGS = ["Append"]
_FLAG = re.compile(
    r"--(node|timezone|year|date-order|map|encoding|default|time-unit|time-origin)\b(?:( )(?=\S*=|'|[dmy]{3}\b)|( ?))"
)
_INGEST_OPTIONS = (
    *("wait", "node", "timezone", "year", "date_order", "map", "encoding"),
    *("default", "time_unit", "time_origin"),
)


@post(CLUSTER + "/entries", opt={**APPEND, "body": ENTRIES}, status_code=202, tags=TAGS, summary="Append entries")
async def append_entries(
    request: AnyRequest, service: ServiceArg, caller: Caller, cluster: ClusterName, wait: Wait = None
) -> Receipt:
    """Answers after the commit. Valid entries are kept when others are rejected. The role limits the entries' types."""
    receipt = await service.intake.take_json(cluster, caller, request.receive, raw_headers(request), reports_only=False)
    return await with_decisions(service, caller, cluster, receipt, wait)


@post(CLUSTER + "/reports", opt={**APPEND, "body": REPORTS}, status_code=202, tags=TAGS, summary="Append reports")
async def append_reports(
    request: AnyRequest, service: ServiceArg, caller: Caller, cluster: ClusterName, wait: Wait = None
) -> Receipt:
    """As `/entries`, for fault reports alone."""
    receipt = await service.intake.take_json(cluster, caller, request.receive, raw_headers(request), reports_only=True)
    return await with_decisions(service, caller, cluster, receipt, wait)


@post(
    CLUSTER + "/ingest/{format:str}",
    opt={**APPEND, "body": ANY_FILE},
    status_code=202,
    tags=TAGS,
    summary="Append another system's reports",
)
async def ingest(
    request: AnyRequest,
    service: ServiceArg,
    caller: Caller,
    cluster: ClusterName,
    format: Annotated[str, PathParameter(schema_extra={"enum": list(FORMATS)})],
    wait: Wait = None,
    node: Annotated[str | None, QueryParameter(description="The node, where the input names none.")] = None,
    timezone: Annotated[str | None, QueryParameter(description="The zone of times that have none.")] = None,
    year: Annotated[int | None, QueryParameter(description="The year of times that have none.")] = None,
    date_order: Annotated[str | None, QueryParameter(description="`dmy`, `mdy` or `ymd`.")] = None,
    map: Annotated[list[str] | None, QueryParameter(description="`COLUMN=FIELD`, or `FIELD:WORD=WORD`.")] = None,
    encoding: Annotated[str | None, QueryParameter(description="Of the text, if it is not detected.")] = None,
    default: Annotated[list[str] | None, QueryParameter(description="`FIELD=VALUE`, for rows that lack it.")] = None,
    time_unit: Annotated[str | None, QueryParameter(description="What a time that is a number counts.")] = None,
    time_origin: Annotated[str | None, QueryParameter(description="When such a time was 0.")] = None,
) -> Receipt:
    """Input that holds no fault, such as a quiet kernel log, is no error."""
    if format.lower() not in FORMATS:
        hint = nearest(format, FORMATS)
        raise Problem(404, f"There is no format {quoted(format)}{hint}. The formats are {', '.join(FORMATS)}.")
    for key in request.query_params:
        if key not in _INGEST_OPTIONS:  # A misspelt `timezone` would shift every time with no warning.
            hint = nearest(key, _INGEST_OPTIONS)
            raise Problem(400, f"There is no option {quoted(key)}{hint}. The options are {', '.join(_INGEST_OPTIONS)}.")
    options = read_options(node, timezone, year, date_order, map, encoding, default, time_unit, time_origin)
    batch = Batch(cluster, caller)

    def fill(body: bytes) -> None:
        stored = 0  # A row with a host list stands for many entries, each with the row's message.
        for _, item in read(io.BytesIO(unpack(body)), format, options, max_bytes=MAX_BODY):
            if len(batch) == MAX_BATCH:
                raise too_many()
            if isinstance(item, BadRecord):
                batch.reject(item.field, f"{_for_rest(item.reason)} (line {item.line})")
            else:
                batch.add(item)
                if (stored := stored + len(encode_entry(item))) > MAX_STORED:
                    raise Problem(
                        413, f"The body stands for over {MAX_STORED // MIB} MiB of entries. Send it in parts."
                    )

    try:
        await service.intake.read_aside(cluster, request.receive, raw_headers(request), fill)
    except FormatError as error:
        raise type(error)(_for_rest(str(error))) from None
    return await with_decisions(service, caller, cluster, await service.intake.commit(cluster, caller, batch), wait)


def _for_rest(message: str) -> str:
    """The readers name the command line's flags, which are query parameters here."""
    return _FLAG.sub(lambda flag: f"?{flag[1].replace('-', '_')}=" + ("" if flag[2] else flag[3]), message)


ROUTES = [append_entries, append_reports, ingest]


def as_stored(texts: list[bytes]) -> list[Any]:
    """JSON objects that go into an answer byte for byte."""
    return list(map(msgspec.Raw, texts))


async def with_decisions(
    service: Service, caller: Token, cluster: str, receipt: Receipt, seconds: float | None
) -> Receipt:
    if seconds is None:
        return receipt
    first, last = receipt.position - receipt.accepted + 1, receipt.position
    try:
        folded = await service.poll(caller, cluster, seconds, lambda position: position >= last, folded_position)
        caused = await service.read(decisions_caused, cluster, first, last) if first <= min(last, folded) else []
    except (*DATABASE_AWAY, Problem):
        folded, caused = 0, []  # The entries are committed. An error would have the client send them again.
    receipt.folded = folded >= last
    receipt.decisions = as_stored([each for each in caused if not caller.is_bound or scope.concerns(caller, each)])
    return receipt
