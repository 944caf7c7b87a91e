"""Reads a pickle of plain data, in bounded time and memory, and runs nothing that it names."""

import io
import pickle
import re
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


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError("it names a class")

    def persistent_load(self, value: Any) -> Any:
        return list(value)


def load_plain(data: bytes) -> Any:
    """Tuples come back as lists, which cannot be keys. Raises ValueError."""
    parts: list[bytes] = []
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
            at += width + int.from_bytes(data[at : at + width], "little")
        elif at + 8 > len(data):
            raise ValueError("it is cut short")
        else:
            raise ValueError("it is a pickle of more than plain data")
    try:
        checked = io.BytesIO(b"".join([*parts, data[start:at]]))
        return _PlainUnpickler(io.BufferedReader(checked)).load()  # with no buffer, it calls `read` for each opcode
    except (pickle.UnpicklingError, EOFError, TypeError, AttributeError, IndexError, OverflowError) as error:
        raise ValueError(f"it is a damaged pickle: {error}") from None
