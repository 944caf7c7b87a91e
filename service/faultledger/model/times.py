"""Times and durations. The core counts in whole microseconds, so that a window's end is exact."""

import math
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache

SECOND = 1_000_000
DAY = 86_400 * SECOND
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(3000, 1, 1, tzinfo=UTC)
LONGEST_SECONDS = 36_500 * 86_400

_MICROSECOND = timedelta(microseconds=1)
_FIRST_IN_MILLISECONDS = 10**11  # as seconds, this would be the year 5138
_ROUNDS_UP = re.compile(r"[.,]\d{6}[5-9]")
_NUMBER = re.compile(r"[+-]?(\d{1,30}(\.\d{0,30})?|\.\d{1,30})([eE][+-]?\d{1,3})?", re.ASCII)
_AMOUNT = re.compile(r"(\d{1,15}(?:\.\d{1,15})?)\s*([a-z]+)\s*", re.ASCII)
_UNITS = {
    spelling: seconds
    for seconds, spellings in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86_400: "d day days",
        604_800: "w week weeks",
    }.items()
    for spelling in spellings.split()
}


def to_micros(moment: datetime) -> int:
    return (moment - EPOCH) // _MICROSECOND


def optional_datetime(micros: int | None) -> datetime | None:
    return None if micros is None else to_datetime(micros)


def to_datetime(micros: int) -> datetime:
    return EPOCH + _MICROSECOND * micros


def iso(micros: int) -> str:
    return f"{_iso_second(micros // SECOND)}.{micros % SECOND:06}Z"


@lru_cache(maxsize=16)
def _iso_second(seconds: int) -> str:
    return to_datetime(seconds * SECOND).isoformat()[:19]


def span(seconds: float) -> int:
    return round(seconds * SECOND)


@lru_cache(maxsize=256)
def spell_span(micros: int) -> str:
    """A duration as a policy would write it."""
    for unit, size in (("d", DAY), ("h", 3600 * SECOND), ("m", 60 * SECOND)):
        if micros >= 2 * size and micros % size == 0:
            return f"{micros // size}{unit}"
    return f"{micros / SECOND:.6f}".rstrip("0").rstrip(".") + "s"


def as_number(value: object) -> Decimal | None:
    """A finite number, also one given as text; None for anything else."""
    if isinstance(value, str):
        return Decimal(text) if _NUMBER.fullmatch(text := value.strip()) else None
    if isinstance(value, bool):
        return None
    if isinstance(value, int):
        return Decimal(value)
    if isinstance(value, float):
        return Decimal(repr(value)) if math.isfinite(value) else None
    return None


def parse_time(value: object) -> datetime:
    """ISO 8601 (UTC where it has no zone), or Unix seconds or milliseconds."""
    try:
        if type(value) is datetime and value.tzinfo is UTC:
            moment = value
        elif (number := as_number(value)) is not None:
            moment = to_datetime(round(number * (1000 if number >= _FIRST_IN_MILLISECONDS else SECOND)))
        else:
            moment = value if isinstance(value, datetime) else _from_iso(value)
            moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError:
        moment = LATEST
    if not EPOCH <= moment < LATEST:
        raise ValueError(f"{quoted(value)} is out of range: a time lies in the years 1970 to 2999")
    return moment


def _from_iso(value: object) -> datetime:
    if isinstance(value, str) and value.isascii() and value.isprintable():
        try:
            # Rounded, as msgspec does for an entry that it decodes straight away.
            return datetime.fromisoformat(value.strip().upper()) + timedelta(
                microseconds=bool(_ROUNDS_UP.search(value))
            )
        except ValueError:
            pass
    raise ValueError(
        f"{quoted(value)} is not a time: use ISO 8601 (2026-03-14T09:30:00Z), Unix seconds or milliseconds"
    )


def parse_duration(value: object) -> float:
    """Seconds, from a number or from text such as `90s`, `24h` or `1h30m`."""
    number = value if type(value) is int and value.bit_length() < 64 else as_number(value)
    seconds = float(number) if number is not None else _from_units(value)
    if not 0 <= seconds <= LONGEST_SECONDS:
        raise ValueError(f"{quoted(value)} is out of range: a duration lies between 0 and 100 years")
    return seconds


def _from_units(value: object) -> float:
    text = value.strip().lower() if isinstance(value, str) and len(value) <= 64 else ""
    amounts = _AMOUNT.findall(text)
    if not amounts or _AMOUNT.sub("", text) or any(unit not in _UNITS for _, unit in amounts):
        raise ValueError(f"{quoted(value)} is not a duration: use seconds, or text such as 90s, 5m, 24h or 7d")
    return sum(float(amount) * _UNITS[unit] for amount, unit in amounts)


def quoted(value: object) -> str:
    """A bad value, short and safe enough for an error message."""
    if isinstance(value, dict | list | tuple):
        return "an object" if isinstance(value, dict) else "a list"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, int) and value.bit_length() > 200:
        return "a huge number"
    text = repr(value[:80]) if isinstance(value, str) else str(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _is_unix_time(text: str) -> bool:
    """In seconds or milliseconds, from 2001 on. Any other number is likelier days, a year, or a date with no dashes."""
    return bool(re.fullmatch(r"\s*(\d{10}|\d{13})(\.\d*)?\s*", text))


def parse_time_or_ago(text: str, now: datetime) -> datetime:
    """A time, or with a unit at its end a duration back from now."""
    if as_number(text) is not None and not _is_unix_time(text):
        raise ValueError(f"{quoted(text)} has no unit: give a duration such as 7d or 12h, or a time such as 2026-03-09")
    if not re.fullmatch(r"\s*([\d.]+\s*[a-z]+\s*)+", text, re.IGNORECASE) or re.match(r"\s*\d{8}T", text):
        return parse_time(text)
    return max(EPOCH, now - timedelta(seconds=parse_duration(text)))
