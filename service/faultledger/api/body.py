"""From a request's bytes to one piece of JSON for each entry, in bounded memory."""

import asyncio
import codecs
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import msgspec
from litestar.types import Receive

from faultledger.api.limits import BODY_SECONDS, MAX_BATCH, MAX_BODY, MIB
from faultledger.api.problems import Problem

Piece = bytes | msgspec.Raw

GZIP_MAGIC = b"\x1f\x8b"
_LINE = re.compile(rb"\S[^\n]*")
_OBJECTS_MEET = re.compile(rb"}\s*{")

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


async def read_body(
    receive: Receive,
    headers: dict[bytes, bytes],
    limit: int = MAX_BODY,
    reserve: Callable[[int], bool] | None = None,
) -> bytes:
    """The body as sent. `reserve` is asked for room for each chunk."""
    encoding = headers.get(b"content-encoding")
    if encoding and encoding.lower() not in (b"gzip", b"x-gzip", b"identity"):
        raise Problem(415, "The only Content-Encoding that is understood is gzip.")
    expected = int(headers.get(b"content-length", -1))
    chunks: list[bytes] = []
    size = 0
    deadline = 0.0
    has_room = True
    while True:
        if deadline:
            try:
                async with asyncio.timeout_at(deadline):
                    event = await receive()
            except TimeoutError:
                raise Problem(408, f"The body did not arrive within {BODY_SECONDS} s.") from None
        else:
            event = await receive()  # Most bodies come in one chunk, and are spared the cost of a timer.
        if event["type"] != "http.request":
            raise Problem(400, "The connection closed before the body was complete.")
        chunk = event["body"]
        size += len(chunk)
        # A refused body is read on for a while and dropped: a client that is cut off never sees the answer.
        has_room = has_room and size <= limit and expected <= limit and (reserve is None or reserve(len(chunk)))
        if has_room:
            chunks.append(chunk)
        if size == expected or not event["more_body"] or size > 4 * MAX_BODY:
            break
        deadline = deadline or asyncio.get_running_loop().time() + BODY_SECONDS
    if max(size, expected) > limit:
        raise too_large(limit)
    if not has_room:
        raise Problem(429, "Too many large requests are under way. Nothing was stored; try again shortly.")
    if size < expected:
        raise Problem(400, "The connection closed before the body was complete.")
    body = b"".join(chunks)
    if encoding and b"gzip" in encoding.lower() and not body.startswith(GZIP_MAGIC):
        raise Problem(400, "Content-Encoding says gzip, but the body is not gzip.")
    return body


def unpack(body: bytes, limit: int = MAX_BODY) -> bytes:
    """Undoes gzip, which is known by its first bytes, so that a .gz file can be posted as it is."""
    if not body.startswith(GZIP_MAGIC):
        return body
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as stream:
            unpacked = stream.read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise Problem(400, f"The gzip body is damaged: {error}.") from None
    if len(unpacked) > limit:
        raise too_large(limit)
    if unpacked.startswith(GZIP_MAGIC):
        raise Problem(400, "The body was packed with gzip twice.")
    return unpacked


def as_utf8(body: bytes) -> bytes:
    """Drops a byte order mark, and converts the UTF-16 that Windows tools write."""
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        try:
            return body.decode("utf-16").encode()
        except UnicodeError as error:
            raise Problem(400, f"The body starts as UTF-16, but is not: {error}.") from None
    return body.removeprefix(codecs.BOM_UTF8)


def split_entries(body: bytes) -> Sequence[Piece]:
    """An array, or values one after another: one object, JSON Lines, or what `jq` prints. A piece may be bad JSON."""
    body = as_utf8(body).strip()
    if not body:
        raise Problem(400, "The body is empty. Send one JSON object, an array of them, or JSON Lines.")
    if body.startswith(b"["):
        return _split_array(body)
    if _is_one_value(body):
        return [body]
    if b"\n" in body and _is_json_lines(body):
        return _at_most_a_batch(match.group() for match in _LINE.finditer(body))
    # `curl -d @file` drops the line ends of JSON Lines.
    return _at_most_a_batch(_adjacent_objects(body))


def _at_most_a_batch(pieces: Iterable[bytes]) -> list[bytes]:
    batch = list(islice(pieces, MAX_BATCH + 1))
    if len(batch) > MAX_BATCH:
        raise too_many()
    return batch


def _is_one_value(body: bytes) -> bool:
    try:
        _decode_value(body)
    except (ValueError, RecursionError):
        return False
    return True


def _is_json_lines(body: bytes) -> bool:
    """False for an object that spans lines, whose inner lines must not be taken for entries."""
    first, second = (match.group().rstrip() for match in islice(_LINE.finditer(body), 2))
    if not first.startswith(b"{") or first.endswith(b"}"):
        return True
    return not first.endswith(b"[") and second.startswith(b"{")


def _adjacent_objects(body: bytes) -> Iterator[bytes]:
    """Cuts where a `}` meets a `{` outside any string, which no single JSON value has."""
    unescaped = body.replace(rb"\\", b"__").replace(rb"\"", b"__")
    start = counted = quotes = 0
    for meeting in _OBJECTS_MEET.finditer(unescaped):
        cut = meeting.end() - 1
        quotes += unescaped.count(b'"', counted, cut)
        counted = cut
        if quotes % 2 == 0:
            yield body[start:cut]
            start = cut
    yield body[start:]


def _split_array(body: bytes) -> Sequence[Piece]:
    try:
        try:
            return _array_items(body)
        except msgspec.DecodeError:
            # A lone surrogate fails the whole array, yet only its own entry is to be rejected.
            masked = body.replace(rb"\ud", rb"\u0").replace(rb"\uD", rb"\u0")
            pieces, end = [], 1
            for item in _array_items(masked):
                start = masked.index(bytes(item), end)
                end = start + len(item)
                pieces.append(body[start:end])
            return pieces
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
