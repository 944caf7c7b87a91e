"""From a request's bytes to one piece of JSON for each entry, in bounded memory."""

import io
from collections.abc import Sequence
from itertools import islice
from typing import cast

import msgspec
from litestar.types import Receive

from faultledger.api.contract.limits import MAX_BATCH, MAX_BODY, MAX_BRACKETS, MIB, SMALL_BODY
from faultledger.api.contract.problems import Problem
from faultledger.api.ingest.uploads import Arrival, Upload, no_room
from faultledger.formats.options import FormatError, TooLarge
from faultledger.formats.sources import text
from faultledger.formats.sources.json_splitter import documents

Piece = bytes | msgspec.Raw

_decode_value = msgspec.json.Decoder(msgspec.Raw).decode
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
# Takes an array only if it is too long, and skips the rest. A list would first make an object of every item.
_decode_overlong_array = msgspec.json.Decoder(
    msgspec.defstruct("Overlong", [(f"item{index}", msgspec.Raw) for index in range(MAX_BATCH + 1)], array_like=True)
).decode


def too_large(limit: int) -> Problem:
    return Problem(413, f"The body is over {limit // MIB} MiB, counted after unpacking. Send it in smaller parts.")


def too_many() -> Problem:
    return Problem(413, f"The batch has over {MAX_BATCH:,} entries. Send it in smaller parts.")


async def read_body(receive: Receive, headers: dict[bytes, bytes], upload: Upload, limit: int = MAX_BODY) -> bytes:
    """The body as sent. A small one that comes in one piece needs no room, so no flood can keep it out."""
    encoding = headers.get(b"content-encoding")
    if encoding and encoding.lower() not in (b"gzip", b"x-gzip", b"identity"):
        raise Problem(415, "The only Content-Encoding that is understood is gzip.")
    expected = int(headers.get(b"content-length", -1))
    chunks: list[bytes] = []
    size = 0
    has_room, is_complete = expected <= limit, False
    # A refused body is read on for a while and dropped: a client that is cut off never sees the answer.
    async with Arrival(upload) as arrival:
        while not is_complete and size <= 4 * MAX_BODY:
            event = await receive()
            if event["type"] != "http.request":
                raise Problem(400, "The connection closed before the body was complete.")
            arrival.idle_seconds = 0
            size += len(event["body"])
            is_complete = size == expected or not event["more_body"]
            has_room = has_room and size <= limit and ((is_complete and size <= SMALL_BODY) or upload.grow_to(size))
            if has_room:
                chunks.append(event["body"])
    if max(size, expected) > limit:
        raise too_large(limit)
    if not has_room:
        raise no_room()
    if size < expected:
        raise Problem(400, "The connection closed before the body was complete.")
    body = b"".join(chunks)
    if encoding and b"gzip" in encoding.lower() and not body.startswith(text.GZIP_MAGIC):
        raise Problem(400, "Content-Encoding says gzip, but the body is not gzip.")
    return body


def unpack(body: bytes, limit: int = MAX_BODY) -> bytes:
    """Undoes gzip, which is known by its first bytes, so that a .gz file can be posted as it is."""
    try:
        return text.unpacked(body, limit)
    except TooLarge:
        raise too_large(limit) from None
    except FormatError as error:
        raise _unreadable(error) from None


def as_utf8(body: bytes) -> bytes:
    try:
        return text.as_utf8(body)
    except FormatError as error:
        raise _unreadable(error) from None


def _unreadable(error: FormatError) -> Problem:
    return Problem(413 if isinstance(error, TooLarge) else 400, f"The body cannot be read: {error}.")


def split_entries(body: bytes) -> Sequence[Piece]:
    """An array, or values one after another: one object, JSON Lines, or what `jq` prints. A piece may be bad JSON."""
    body = as_utf8(body).strip()
    if not body:
        raise Problem(400, "The body is empty. Send one JSON object, an array of them, or JSON Lines.")
    if body.startswith(b"["):
        return _split_array(body)
    try:
        _decode_value(body)
    except (ValueError, RecursionError):
        return _split(body)
    return [body]


def _split(body: bytes) -> list[bytes]:
    try:
        found = documents(text.Source(io.BytesIO(body), "utf-8"), MAX_BRACKETS)
        pieces = list(islice((piece for _, piece in found if not (piece and piece.isspace())), MAX_BATCH + 1))
    except FormatError as error:
        raise _unreadable(error) from None
    if len(pieces) > MAX_BATCH:
        raise too_many()
    if None in pieces:
        raise too_large(MAX_BODY)  # UTF-16 can grow as it becomes UTF-8.
    return cast(list[bytes], pieces)


def _split_array(body: bytes) -> Sequence[Piece]:
    """Unlike an array in a file, a malformed one is refused whole."""
    try:
        try:
            return _array_items(body)
        except msgspec.DecodeError:
            # A lone surrogate fails the whole array, yet only its own entry is to be rejected.
            _array_items(body.replace(rb"\ud", rb"\u0").replace(rb"\uD", rb"\u0"))
            return _split(body)
    except msgspec.DecodeError as error:
        raise Problem(400, f"The body is not a JSON array: {error}.") from None
    except RecursionError:
        raise Problem(400, "The body is nested too deeply.") from None


def _array_items(body: bytes) -> list[msgspec.Raw]:
    if body.count(b",") >= MAX_BATCH:
        try:
            _decode_overlong_array(body)
        except msgspec.ValidationError:
            pass
        else:
            raise too_many()
    return _decode_array(body)
