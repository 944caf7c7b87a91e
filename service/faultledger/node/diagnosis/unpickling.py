"""Reads a pickle of plain data, in bounded time and memory, and runs nothing that it names."""

import io
import pickle
import re
from functools import lru_cache
from typing import Any

# Refusing classes is not enough: five bytes make the unpickler allocate gigabytes for its memo or for a string, and
# nested tuples as a key take for ever to hash. So the opcodes are checked first, by a regular expression, since
# `pickletools` would take minutes over a large job's dumps.
_SHORT = b"|".join(re.escape(bytes([size])) + b"%%s.{%d}" % size for size in range(64))
_PLAIN_OPCODES = re.compile(
    rb"(?:[hqK\x80].|[]}()Naesu\x88\x89\x94]|M..|J....|[rj]..[\0-\x3f]\0|G.{8}"
    + b"|X(?:%s)|[\x8a\x8c](?:%s))*+" % (_SHORT.replace(b"%s", rb"\0\0\0"), _SHORT.replace(b"%s", b"")),
    re.DOTALL,
)
_LENGTH_BYTES = {pickle.BINUNICODE: 4, pickle.SHORT_BINUNICODE: 1}
_TUPLES = (pickle.TUPLE, pickle.TUPLE1, pickle.TUPLE2, pickle.TUPLE3)
_MAX_PARTS = 10**6
_LONG_TEXT = range(2**12, 2**21)  # bytes


class _PlainUnpickler(pickle.Unpickler):
    texts: list[str]

    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError("it names a class")

    def persistent_load(self, value: Any) -> Any:
        return self.texts[value] if isinstance(value, int) else list(value)


@lru_cache(maxsize=64)
def _last_text(beginning: bytes) -> list[tuple[bytes, str]]:
    """A slot for the last text that began so, as bytes and decoded."""
    return [(b"", "")]


def _long_text(data: bytes, start: int, end: int) -> str:
    """Every rank's dump lists the whole job. To copy, decode and hash that anew would slow a large job's reading."""
    slot = _last_text(data[start : start + 64])
    encoded, text = slot[0]
    if len(encoded) != end - start or not data.startswith(encoded, start):
        text = data[start:end].decode(errors="replace")
        slot[0] = (data[start:end], text)
    return text


def load_plain(data: bytes) -> Any:
    """Tuples come back as lists, which cannot be keys. Raises ValueError."""
    parts: list[bytes] = []
    texts: list[str] = []
    start = at = 0
    while True:
        plain = _PLAIN_OPCODES.match(data, at)
        at = plain.end() if plain else at
        opcode = data[at : at + 1]
        at += 1
        if opcode == pickle.STOP:
            break
        if opcode in _TUPLES and len(parts) < _MAX_PARTS:
            parts.append(data[start:at] + pickle.BINPERSID)
            start = at
        elif opcode == pickle.FRAME and len(parts) < _MAX_PARTS:  # only a hint, whose size would be allocated
            parts.append(data[start : at - 1])
            start = at = at + 8
        elif width := _LENGTH_BYTES.get(opcode):
            size = int.from_bytes(data[at : at + width], "little")
            if size in _LONG_TEXT:
                parts.append(data[start : at - 1] + pickle.BININT + len(texts).to_bytes(4, "little") + pickle.BINPERSID)
                start = at + width + size
                texts.append(_long_text(data, at + width, start))
            at += width + size
        elif at + 8 > len(data):
            raise ValueError("it is cut short")
        else:
            raise ValueError("it is a pickle of more than plain data")
    # With no buffer, the unpickler would call `read` for each opcode.
    unpickler = _PlainUnpickler(io.BufferedReader(io.BytesIO(b"".join([*parts, data[start:at]]))))
    unpickler.texts = texts
    try:
        return unpickler.load()
    except (pickle.UnpicklingError, EOFError, TypeError, AttributeError, IndexError, OverflowError) as error:
        raise ValueError(f"it is a damaged pickle: {error}") from None
