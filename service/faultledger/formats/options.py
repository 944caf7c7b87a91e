"""What a reader may be told about its input, and the ways in which it can fail."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from datetime import timezone as fixed_zone
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from faultledger.errors import UserError
from faultledger.model import values
from faultledger.model.entries import Entry
from faultledger.model.times import parse_duration, quoted

DATE_ORDERS = ("dmy", "mdy", "ymd")

_SMALL_UNITS = {"ns": Decimal("1e-9"), "us": Decimal("1e-6")}


class FormatError(UserError):
    """The input cannot be read any further."""


class TooLarge(FormatError):
    """The input passed a limit on its size."""


class BadRecord(NamedTuple):
    """One record that gave no entry. The records around it are still read."""

    line: int
    field: str | None
    reason: str

    def __str__(self) -> str:
        return f"line {self.line}: " + (f"{self.field}: " if self.field else "") + self.reason


# What every format yields: a line number, and what was found there.
Items = Iterator[tuple[int, Entry | BadRecord]]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    node: str | None = None
    timezone: tzinfo | None = None
    year: int | None = None
    date_order: str | None = None
    mapping: tuple[tuple[str, str], ...] = ()  # (column or label, field), or (field:word, word)
    defaults: tuple[tuple[str, str], ...] = ()  # (field, value)
    # A time that is a number counts this many seconds each, from there.
    time_unit: Decimal | None = None
    time_origin: datetime | None = None
    encoding: str | None = None
    patterns: Path | None = None  # a site's own kernel patterns
    # On the command line, a kernel log that names no host or zone is taken for this machine's.
    local_node: str | None = None
    local_timezone: tzinfo = UTC
    # For replay and import: the service's own entries are admitted, and a reader may set `at`.
    history: bool = False
    # The input may never end, so a reader must not wait for more of it.
    follows: bool = False
    # Someone reads the notes when the input ends, so rows with no event can be counted there, and not each rejected.
    summarises: bool = False
    # Changes when a followed log is rotated, for ids that rest on a line's place in its file. Empty for the first file.
    rotation: Callable[[], str] = lambda: ""
    note: Callable[[str], None] = lambda _: None
    now: Callable[[], datetime] = field(default=lambda: datetime.now(UTC))

    @property
    def counts_time(self) -> bool:
        return bool(self.time_unit or self.time_origin)


def read_options(
    node: str | None = None,
    timezone: str | None = None,
    year: int | str | None = None,
    date_order: str | None = None,
    mapping: Iterable[str] | None = None,
    encoding: str | None = None,
    defaults: Iterable[str] | None = None,
    time_unit: str | None = None,
    time_origin: str | None = None,
    patterns: str | None = None,
) -> ReadOptions:
    """Checks options as they were typed."""
    try:
        zone = _zone(timezone) if timezone else None
        return ReadOptions(
            node=values.read_at("node", values.name, node) if node else None,
            timezone=zone,
            year=None if year in (None, "") else values.read_at("year", values.integer(1970, 2999), year),
            date_order=values.read_at("date order", values.one_of(*DATE_ORDERS), date_order) if date_order else None,
            mapping=tuple(_pair(text) for text in mapping or ()),
            defaults=tuple(_default(text) for text in defaults or ()),
            time_unit=_unit(time_unit) if time_unit else None,
            time_origin=_origin(time_origin, zone) if time_origin else None,
            encoding=_codec(encoding) if encoding else None,
            patterns=Path(patterns) if patterns else None,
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
    return column.strip(), target.strip()


def _default(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not value.strip():
        raise ValueError(f"default: {quoted(text)} is not FIELD=VALUE, such as assertion=once")
    return name.strip().lower(), value.strip()


def _unit(name: str) -> Decimal:
    try:
        return _SMALL_UNITS.get(name.lower()) or Decimal(str(parse_duration(f"1 {name}")))
    except ValueError:
        raise ValueError(f"time unit: {quoted(name)} is not one of ns, us, ms, s, m, h, d, w") from None


def _origin(text: str, zone: tzinfo | None) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise ValueError(f"time origin: {quoted(text)} is not a time such as 2024-03-30 or 2024-03-30T08:00Z") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=zone or UTC)


def _codec(name: str) -> str:
    try:
        b"\0\0\0\0".decode(name, "replace")
    except (LookupError, ValueError):
        raise ValueError(f"encoding: {quoted(name)} is unknown: use a name such as utf-8, cp1252 or gb18030") from None
    return codecs.lookup(name).name
