"""From bytes to UTF-8 text: the one gunzip and the one decoder, for files, pipes and request bodies."""

import codecs
import io
import json
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

from faultledger.formats.options import FormatError, TooLarge

MAX_RECORD_BYTES = 16 * 2**20
# Logs pack about 20 to 1, and one line repeated about 300 to 1. Only filler comes near deflate's best of 1,032.
MAX_EXPANSION = 600
TOO_LONG = f"is longer than {MAX_RECORD_BYTES // 2**20} MiB"

# An archive opens with a cluster's whole state, on one line.
CHECKPOINT_START = '{"type":"checkpoint"'
GZIP_MAGIC = b"\x1f\x8b"

_MAX_CHECKPOINT_BYTES = 512 * 2**20
_CHUNK_BYTES = 2**16
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "gb18030")
_OTHER_FILES = {
    GZIP_MAGIC: "packed with gzip twice",
    b"PK\x03\x04": "a zip archive or an Excel workbook: unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save the sheet as CSV",
    b"\x28\xb5\x2f\xfd": "packed with zstd: pipe it through zstdcat",
    b"\xfd7zXZ": "packed with xz: pipe it through xzcat",
    b"BZh9": "packed with bzip2: pipe it through bzcat",
    b"LPKSHHRH": "a binary journal: pipe it through journalctl -k -o json --file",
}


def unpacked(data: bytes, max_bytes: int) -> bytes:
    """Undoes gzip, for input that is held whole. Anything else is returned as it is."""
    if not data.startswith(GZIP_MAGIC):
        return data
    data = b"".join(_limited(_gunzipped(_chunks(io.BytesIO(data))), max_bytes))
    _refuse_other_files(data)
    return data


def as_utf8(document: bytes) -> bytes:
    """For JSON and YAML that is held whole. Their standards allow only Unicode, so no code page is guessed.

    Every request passes here, and the detector for files would add 0.1 ms to each.
    """
    encoding = json.detect_encoding(document)
    return document if encoding == "utf-8" else b"".join(_recoded([document], encoding, "save it as UTF-8"))


class Source:
    """Never waits for more input than it needs, so that it can follow a pipe. It can be read once."""

    def __init__(self, stream: BinaryIO, encoding: str | None = None, max_bytes: int | None = None) -> None:
        start, chunks = _peek(_chunks(stream), len(GZIP_MAGIC))
        if start.startswith(GZIP_MAGIC):
            chunks = _gunzipped(chunks)
        if max_bytes is not None:
            chunks = _limited(chunks, max_bytes)
        start, chunks = _peek(chunks, 4)
        _refuse_other_files(start)
        encoding = encoding or _encoding_of(start)
        if encoding != "utf-8":
            chunks = _recoded(chunks, encoding, "name its encoding with --encoding")
        start, chunks = _peek(chunks, len(codecs.BOM_UTF8))
        self.chunks: Iterator[bytes] = chain([next(chunks).removeprefix(codecs.BOM_UTF8)], chunks)

    def first_text(self) -> str:
        """The start of the input: one whole line that is not blank, and whatever else has arrived with it."""
        seen = b""
        for chunk in self.chunks:
            seen += chunk
            if len(seen) >= _CHUNK_BYTES or b"\n" in seen.lstrip():
                break
        self.chunks = chain([seen], self.chunks)
        return seen.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")

    def lines(self) -> Iterator[bytes | None]:
        """Each line with its ending. None stands for a line over the limit, which is not kept in memory."""
        pieces: list[bytes] = []
        size = 0
        after_return = False
        for chunk in self.chunks:
            whole = chunk.splitlines(keepends=True)
            if after_return and chunk.startswith(b"\n"):
                del whole[0]
            if chunk:
                after_return = chunk.endswith(b"\r")
            rest = whole.pop() if whole and not chunk.endswith((b"\n", b"\r")) else b""
            if whole and size:
                yield b"".join([*pieces, whole[0]]) if size + len(whole[0]) <= _limit(pieces) else None
                pieces, size, whole = [], 0, whole[1:]
            yield from whole
            size += len(rest)
            if rest and size <= _limit(pieces):
                pieces.append(rest)
        if size:
            yield b"".join(pieces) if size <= _limit(pieces) else None


def _limit(pieces: list[bytes]) -> int:
    return _MAX_CHECKPOINT_BYTES if b"".join(pieces[:2]).startswith(CHECKPOINT_START.encode()) else MAX_RECORD_BYTES


def _chunks(stream: BinaryIO) -> Iterator[bytes]:
    return iter(partial(getattr(stream, "read1", stream.read), _CHUNK_BYTES), b"")


def _refuse_other_files(start: bytes) -> None:
    for magic, advice in _OTHER_FILES.items():
        if start.startswith(magic):
            raise FormatError(f"the input is {advice}")


def _peek(chunks: Iterator[bytes], least: int) -> tuple[bytes, Iterator[bytes]]:
    start = b""
    for chunk in chunks:
        start += chunk
        if len(start) >= least:
            break
    return start, chain([start], chunks)


def _gunzipped(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Unlike GzipFile, this yields what it has without waiting for a full buffer."""
    member = zlib.decompressobj(wbits=31)
    packed = size = 0
    try:
        for chunk in chunks:
            packed += len(chunk)
            while True:
                if member.eof:
                    if not (chunk := chunk.lstrip(b"\0")):
                        break
                    member = zlib.decompressobj(wbits=31)
                text = member.decompress(chunk, _CHUNK_BYTES)
                chunk = member.unused_data if member.eof else member.unconsumed_tail
                size += len(text)
                if size > MAX_RECORD_BYTES + MAX_EXPANSION * packed:
                    raise TooLarge(f"the gzip data expands over {MAX_EXPANSION} times: if that is right, use zcat")
                yield text
                if not chunk and len(text) < _CHUNK_BYTES:
                    break
    except zlib.error as error:
        raise FormatError(f"the gzip data is damaged: {str(error).rpartition(': ')[2]}") from None
    if not member.eof:
        raise FormatError("the gzip data is cut short")


def _limited(chunks: Iterator[bytes], max_bytes: int) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > max_bytes:
            raise TooLarge(f"the input is larger than {max_bytes:,} bytes after unpacking")
        yield chunk


def _encoding_of(start: bytes) -> str:
    import chardet  # The agent's artifact has this module, and reads no files with it.

    # One byte past `max_bytes` says that the input goes on, so the sample may end inside a character.
    sample, size = start + b" ", len(start) or 1
    found = chardet.detect(sample, max_bytes=size, include_encodings=_ENCODINGS, no_match_encoding=None)["encoding"]
    return "utf-8" if not found or found.lower() in ("ascii", "utf-8-sig") else found.lower()


def _recoded(chunks: Iterable[bytes], encoding: str, advice: str) -> Iterator[bytes]:
    """A byte that cannot be decoded stays invalid in the result, so that only its own record is refused."""
    try:
        for text in codecs.iterdecode(chunks, encoding, "surrogateescape"):
            yield text.encode(errors="surrogatepass")
    except UnicodeError as error:
        raise FormatError(f"the text is not valid {encoding} ({error}): {advice}") from None
