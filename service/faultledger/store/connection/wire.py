"""Values in Postgres's binary form, for the paths of a storm: neither side converts them again."""

from collections.abc import Sequence
from struct import pack

import psycopg
from msgspec import Struct
from psycopg.adapt import Dumper
from psycopg.postgres import types

_YEAR_2000 = 946_684_800_000_000  # from which Postgres counts its microseconds


class Wire(Struct):
    """The statement says what its type is. The binary form of `text` is its UTF-8."""

    data: bytes


class WireDumper(Dumper):
    format = psycopg.pq.Format.BINARY

    def dump(self, obj: Wire) -> bytes:
        return obj.data


def jsonb(text: bytes) -> Wire:
    return Wire(b"\x01" + text)  # the format's version


def micros(timestamptz: bytes) -> int:
    """Since 1970."""
    return int.from_bytes(timestamptz, signed=True) + _YEAR_2000


def array(element_type: str, size: int, elements: Sequence[bytes | None]) -> Wire:
    """Of a type whose values all have that size."""
    header = pack("!5i", 1, None in elements, types[element_type].oid, len(elements), 1)
    length, null = pack("!i", size), pack("!i", -1)
    return Wire(header + b"".join([null if each is None else length + each for each in elements]))
