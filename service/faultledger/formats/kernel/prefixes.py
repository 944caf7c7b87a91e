"""Takes apart what dmesg, syslog and journalctl put in front of a kernel message."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from faultledger.formats.options import ReadOptions
from faultledger.formats.parsing import loads
from faultledger.model.times import parse_time, quoted, to_datetime

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_ISO = rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d|\ UTC)?"
_UPTIME = r"\ {0,9}\d{1,10}\.\d{1,9}"
_HOST = r"[\w.-]{1,253}"
_LEVEL = r"(?:kern|syslog|user|daemon)\ *:\ *(?:emerg|alert|crit|err|warn|warning|notice|info|debug)\ *:\ *"
_PREFIX = re.compile(
    rf"""
    (?: (?!kernel:|NVRM:|nvidia|kern:|user:|syslog:|daemon:)  # a node's name, as pdsh and clush print it
        (?P<relayed>{_HOST}):\ +(?=\[|<|\d{{4}}-|\w{{3}}\ [ \d]\d\ |kern|NVRM:|nvidia-nvswitch)
    )?
    (?: <\d{{1,3}}>(?:1\ )? | {_LEVEL} )?
    (?: \d{{1,4}},\d+,(?P<micros>\d{{1,16}}),[^;]{{0,80}};  # /dev/kmsg
      | \[? (?: (?:[A-Z][a-z]{{2}}\ )? (?P<iso>{_ISO})
              | (?:[A-Z][a-z]{{2}}\ )? (?P<date>[A-Za-z]{{3}}\ +\d\d?\ {_CLOCK}(?:\ \d{{4}}(?=\]))?)
              | (?P<unix>\d{{10}}\.\d{{6}})
              | (?<=\[)(?P<first_uptime>{_UPTIME})
            ) \]?:?(?:\ +|$)
    )?
    (?: (?:(?P<host>{_HOST})\ )?kernel(?::|\ -\ -\ -)(?:\ +|$) )?
    (?: \[(?P<uptime>{_UPTIME})\]\ ? )?
    (?: \[\ *[TC]\d+\]\ ? )?  # the caller's id
    """,
    re.VERBOSE | re.ASCII,
)
_OTHER_PROGRAM = re.compile(rf"{_HOST} [\w./@()-]{{1,100}}(?:\[\d+\])?: ", re.ASCII)
_DATE = re.compile(r"(\w{3}) +(\d+) (\d\d):(\d\d):(\d\d)(?:[.,](\d{1,6})\d*)?(?: (\d{4}))?")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


@dataclass(slots=True)
class KernelLine:
    message: str
    host: str | None = None
    stamp: str | None = None  # the wall clock as written, which may lack a year and a zone
    uptime: float | None = None
    boot_id: str | None = None
    from_kernel: bool = True


def split_line(text: str) -> KernelLine:
    if text.startswith("{") and text.endswith("}"):
        return _from_journal(loads(text))
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    found = _PREFIX.match(text)
    assert found, "every part of the prefix is optional"
    message = text[found.end() :]
    stamp = found["iso"] or found["date"] or found["unix"]
    seconds = found["uptime"] or found["first_uptime"]
    uptime = float(seconds) if seconds else int(found["micros"]) / 1e6 if found["micros"] else None
    is_syslog = stamp is not None and found["host"] is None and not found[0].rstrip(": ").endswith(("]", "kernel"))
    from_kernel = not (is_syslog and _OTHER_PROGRAM.match(message))
    return KernelLine(message, found["host"] or found["relayed"], stamp, uptime, None, from_kernel)


def _from_journal(record: dict[str, Any]) -> KernelLine:
    message = record.get("MESSAGE")
    if isinstance(message, list) and all(isinstance(byte, int) for byte in message):
        message = bytes(message).decode(errors="replace")  # journalctl's form for text that is not printable
    micros = str(record.get("__REALTIME_TIMESTAMP", ""))
    origin = record.get("_TRANSPORT", record.get("SYSLOG_IDENTIFIER", "kernel"))
    return KernelLine(
        message if isinstance(message, str) else "",
        host=str(record.get("_HOSTNAME", "")) or None,
        stamp=to_datetime(int(micros)).isoformat() if re.fullmatch(r"[0-9]{1,16}", micros) else None,
        boot_id=str(record.get("_BOOT_ID", "")) or None,
        from_kernel=origin == "kernel",
    )


class WallClock:
    """Supplies the zone and the year that a stamp leaves out."""

    def __init__(self, options: ReadOptions) -> None:
        self._zone = options.timezone or options.local_timezone
        self._now = options.now
        self._year = options.year
        self._month: int | None = None
        self._exact = lru_cache(maxsize=16)(self._read)

    def see(self, stamp: str) -> None:
        """Follows a log that starts in a given year over New Year, by the months of all its lines."""
        if self._year is not None and (name := stamp[:3].lower()) in _MONTHS:
            month = _MONTHS.index(name)
            if self._month is not None:
                self._year += (self._month - month > 6) - (month - self._month == 11)
            self._month = month

    def read(self, stamp: str) -> datetime:
        try:
            return self._exact(stamp, self._year)
        except ValueError:
            raise ValueError(f"{quoted(stamp)} is not a valid time") from None

    def _read(self, stamp: str, year: int | None) -> datetime:
        if not (found := _DATE.fullmatch(stamp)):
            if ":" not in stamp:
                return parse_time(stamp)
            moment = datetime.fromisoformat(stamp.replace(" UTC", "Z"))
            return parse_time(moment if moment.tzinfo else moment.replace(tzinfo=self._zone))
        month = _MONTHS.index(found[1].lower()) + 1
        day, hour, minute, second = map(int, found.group(2, 3, 4, 5))
        micros = int((found[6] or "").ljust(6, "0"))
        if known := int(found[7] or 0) or year:
            return parse_time(datetime(known, month, day, hour, minute, second, micros, self._zone))
        # A day's grace, since the log's zone may be ahead of the one assumed.
        latest = self._now() + timedelta(days=1)
        for candidate in range(latest.year, latest.year - 9, -1):
            try:
                moment = datetime(candidate, month, day, hour, minute, second, micros, self._zone)
            except ValueError:
                continue  # 29 February
            if moment <= latest:
                return parse_time(moment)
        raise ValueError(stamp)
