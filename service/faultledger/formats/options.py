"""What a reader may be told about its input, and the ways in which it can fail."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from datetime import timezone as fixed_zone
from typing import NamedTuple
from zoneinfo import ZoneInfo

from faultledger.errors import UserError
from faultledger.model import values
from faultledger.model.entries import Entry
from faultledger.model.times import quoted

DATE_ORDERS = ("dmy", "mdy", "ymd")


class FormatError(UserError):
    """The input cannot be read any further."""


class TooLarge(FormatError):
    """The input passed a limit on its size."""


class Rejection(NamedTuple):
    """One record that gave no entry. The records around it are still read."""

    line: int
    field: str | None
    reason: str

    def __str__(self) -> str:
        return f"line {self.line}: " + (f"{self.field}: " if self.field else "") + self.reason


# What every format yields: a line number, and what was found there.
Items = Iterator[tuple[int, Entry | Rejection]]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    node: str | None = None
    timezone: tzinfo | None = None
    year: int | None = None
    date_order: str | None = None
    mapping: tuple[tuple[str, str], ...] = ()  # (column or label, field)
    encoding: str | None = None
    # On the command line, a kernel log that names no host or zone is taken for this machine's.
    local_node: str | None = None
    local_timezone: tzinfo = UTC
    # For replay and import: the service's own entries are admitted, and a reader may set `at`.
    history: bool = False
    note: Callable[[str], None] = lambda _: None
    now: Callable[[], datetime] = field(default=lambda: datetime.now(UTC))


def read_options(
    node: str | None = None,
    timezone: str | None = None,
    year: int | str | None = None,
    date_order: str | None = None,
    mapping: Iterable[str] | None = None,
    encoding: str | None = None,
) -> ReadOptions:
    """Checks options as they were typed."""
    try:
        return ReadOptions(
            node=values.read_at("node", values.name, node) if node else None,
            timezone=_zone(timezone) if timezone else None,
            year=None if year in (None, "") else values.read_at("year", values.integer(1970, 2999), year),
            date_order=values.read_at("date order", values.one_of(*DATE_ORDERS), date_order) if date_order else None,
            mapping=tuple(_pair(text) for text in mapping or ()),
            encoding=_codec(encoding) if encoding else None,
        )
    except ValueError as error:
        raise FormatError(str(error)) from None


def _zone(name: str) -> tzinfo:
    if name.upper() in ("UTC", "Z", "GMT"):
        return UTC
    # In a URL's query, an unescaped plus sign arrives as a space.
    if offset := re.fullmatch(r"(?:UTC|GMT)?([-+ ])([01]?\d)(?::?([0-5]\d))?", name):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return fixed_zone(-size if offset[1] == "-" else size)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"timezone: {quoted(name)} is unknown: use a name such as Europe/Berlin, or +08:00") from None


def _pair(text: str) -> tuple[str, str]:
    column, _, target = text.rpartition("=")
    if not column.strip():
        raise ValueError(f"map: {quoted(text)} is not COLUMN=FIELD, such as Host=node")
    return column.strip(), target.strip().lower()


def _codec(name: str) -> str:
    try:
        b"\0\0\0\0".decode(name, "replace")
    except (LookupError, ValueError):
        raise ValueError(f"encoding: {quoted(name)} is unknown: use a name such as utf-8, cp1252 or gb18030") from None
    return codecs.lookup(name).name
