"""The stamps in a log as moments: they may lack a year and a zone, or be in another language."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache

from faultledger.formats.options import ReadOptions
from faultledger.model.times import parse_time, quoted

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# How each month's short name starts in the C library's locales for the larger European languages.
_MONTH_STARTS = (
    "jan jän ene gen sty oca янв",
    "feb fév fev lut şub фев",
    "mar mär mrz mrt maa мар",
    "apr avr abr kwi nis апр",
    "may mai mag mei maj мая май",
    "jun juin giu cze haz июн",
    "jul juil lug lip tem июл",
    "aug aoû ago sie ağu авг",
    "sep set wrz eyl сен",
    "oct okt ott out paź eki окт",
    "nov lis kas ноя",
    "dec dez déc dic des gru ara дек",
)
# Hours east of UTC. Names that several zones share, such as CST and IST, are left out.
_ZONE_NAMES = {
    "GMT": 0,
    "WET": 0,
    "WEST": 1,
    "BST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "MSK": 3,
    "HKT": 8,
    "AWST": 8,
    "JST": 9,
    "KST": 9,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
    "EDT": -4,
    "EST": -5,
    "CDT": -5,
    "MDT": -6,
    "MST": -7,
    "PDT": -7,
    "PST": -8,
}
_DATE = re.compile(r"(\w{3}) +(\d+) (\d\d):(\d\d):(\d\d)(?:[.,](\d{1,6})\d*)?(?: (\d{4}))?")
_NAMED_ZONE = re.compile(r"(.+) ([A-Z]{3,5})")


@lru_cache(maxsize=256)
def english_month(name: str) -> str | None:
    """For `Mär`, `juil.` or `3月`."""
    if numbered := re.fullmatch(r"(1[0-2]|0?[1-9])[月월]", name):
        return _MONTHS[int(numbered[1]) - 1].title()
    for month, starts in zip(_MONTHS, _MONTH_STARTS, strict=True):
        if len(name) <= 5 and name.lower().startswith(tuple(starts.split())):  # Finnish marras is November
            return month.title()
    return None


class _UnknownZoneName(ValueError):
    pass


class WallClock:
    """Supplies the zone and the year that a stamp leaves out."""

    def __init__(self, options: ReadOptions) -> None:
        self._zone = options.timezone or options.local_timezone
        self._zone_was_given = options.timezone is not None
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
        except _UnknownZoneName:
            raise
        except ValueError:
            raise ValueError(f"{quoted(stamp)} is not a valid time") from None

    def _read(self, stamp: str, year: int | None) -> datetime:
        if not (found := _DATE.fullmatch(stamp)):
            return self._read_iso(stamp) if ":" in stamp else parse_time(stamp)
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

    def _read_iso(self, stamp: str) -> datetime:
        stamp = stamp.replace(" UTC", "Z")
        named = _NAMED_ZONE.fullmatch(stamp)
        moment = datetime.fromisoformat(named[1] if named else stamp)
        if not moment.tzinfo:
            moment = moment.replace(tzinfo=self._zone_named(named[2], moment) if named else self._zone)
        return parse_time(moment)

    def _zone_named(self, name: str, moment: datetime) -> tzinfo:
        # The name also tells the two apart where the clocks go back and an hour comes twice.
        for fold in (0, 1):
            local = moment.replace(tzinfo=self._zone, fold=fold)
            if local.tzname() == name:
                return timezone(local.utcoffset() or timedelta())
        if name in _ZONE_NAMES:
            return timezone(timedelta(hours=_ZONE_NAMES[name]))
        if self._zone_was_given:
            return self._zone
        raise _UnknownZoneName(f"cannot tell which zone {quoted(name)} stands for: name it with --timezone")
