"""The load generator. It shares the machine with what it measures, so requests are encoded before the clock starts."""

import asyncio
import re
from collections.abc import Sequence
from time import perf_counter
from typing import NamedTuple

import msgspec
import uvloop

from faultledger.embedded.ports import LOOPBACK

_PATIENCE = 300
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


class Answer(NamedTuple):
    status: int
    body: bytes


class Sent(NamedTuple):
    began: float
    ended: float
    answers: list[Answer]


def post(path: str, body: object, token: str | None = None) -> bytes:
    content = b"" if body is None else msgspec.json.encode(body)
    lines = [f"POST {path} HTTP/1.1", f"Host: {LOOPBACK}", "Content-Type: application/json"]
    lines += [f"Content-Length: {len(content)}", *([f"Authorization: Bearer {token}"] if token else [])]
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + content


def send(port: int, requests: Sequence[bytes], connections: int, per_second: float | None = None) -> Sent:
    """Each connection has one request under way. With `per_second`, request N is due N / per_second after `began`."""
    return uvloop.run(_send(port, requests, connections, per_second))


async def _send(port: int, requests: Sequence[bytes], connections: int, per_second: float | None) -> Sent:
    streams = [await asyncio.open_connection(LOOPBACK, port) for _ in range(connections)]
    waiting = enumerate(requests)
    answers: list[Answer] = []

    async def work(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        for number, request in waiting:
            if per_second and (early := began + number / per_second - perf_counter()) > 0:
                await asyncio.sleep(early)
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            length = _LENGTH.search(head)
            if length is None:
                raise ConnectionError(f"an answer without a length: {head!r}")
            answers.append(Answer(int(head[9:12]), await reader.readexactly(int(length[1]))))

    try:
        async with asyncio.timeout(_PATIENCE):
            began = perf_counter()
            await asyncio.gather(*(work(*stream) for stream in streams))
            return Sent(began, perf_counter(), answers)
    finally:
        for _, writer in streams:
            writer.close()
