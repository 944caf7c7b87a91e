"""Times as people and spreadsheets write them. What could mean two things is refused, never guessed."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal

from faultledger.formats.options import FormatError, ReadOptions
from faultledger.model.times import EPOCH, SECOND, as_number, parse_time, quoted, to_datetime

_SHORT_DATE = re.compile(r"(?<![\d:./-])(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?![\d:])", re.ASCII)
_YEAR_FIRST = re.compile(r"(\d{4}) ?[年./-] ?(\d{1,2}) ?[月./-] ?(\d{1,2})(?:日|\.(?!\d))?")
_PACKED_DATE = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:[0-2]\d[0-5]\d[0-5]\d)?")
_GROUPED_DIGITS = re.compile(r"\d{1,3}([,. '\u00a0\u202f])\d{3}(?:\1\d{3}){2,}")
_NAMED_OFFSET = re.compile(r"\b(?:UTC|GMT) ?(?=[+-]\d)", re.IGNORECASE)
_SHEET_DAYS = range(36_526, 73_051)  # the years 2000 to 2099
_SHEET_DAY_ZERO = datetime(1899, 12, 30)
_HINT = "use a form such as 2026-03-14 09:30:00"


class AmbiguousDate(FormatError):
    """Both day-first and month-first fit, and nothing so far says which."""


class DateReader:
    """Reads the times of one file. A date that fits only one order settles the order for the rest.

    Dates with dots have an order of their own, which is day first unless one of them has shown otherwise.
    """

    def __init__(self, options: ReadOptions) -> None:
        self.met_small_numbers = False
        self._orders: dict[bool, str] = {}  # by whether the date has dots
        self._options = options
        self._counts_days: bool | None = None

    def read(self, value: object, *, in_sheet: bool = False) -> datetime:
        text = value if isinstance(value, str) else ""
        number = None if ":" in text else as_number(text.replace(",", ".") if in_sheet and text else value)
        if number is not None and self._options.counts_time:
            return self._counted(number, value)
        moment = self._moment(value.strip(), in_sheet) if isinstance(value, str) else _unix_time(value)
        self.met_small_numbers |= number is not None and moment.year == EPOCH.year
        return parse_time(moment if moment.tzinfo else moment.replace(tzinfo=self._options.timezone or UTC))

    def learn_from(self, text: str) -> bool:
        """Whether the text showed an order that was not known."""
        if (found := _SHORT_DATE.search(text)) and (found[2] == ".") not in self._orders:
            first, second = int(found[1]), int(found[3])
            if min(first, second) <= 12 < max(first, second) <= 31:
                self._orders[found[2] == "."] = "dmy" if first > 12 else "mdy"
                return True
        return False

    def _counted(self, number: Decimal, value: object) -> datetime:
        origin = (self._options.time_origin or EPOCH).astimezone(UTC)
        try:
            return parse_time(origin + timedelta(microseconds=round(number * (self._options.time_unit or 1) * SECOND)))
        except (OverflowError, ValueError):
            raise ValueError(f"{quoted(value)} is out of range under this --time-unit and --time-origin") from None

    def _moment(self, text: str, in_sheet: bool) -> datetime:
        if len(text) > 100 or not text.replace("\u00a0", " ").replace("\u202f", " ").isprintable():
            raise ValueError(f"{quoted(text)} is not a time: {_HINT}")
        if in_sheet and (moment := self._sheet_number(text)):
            return moment
        if as_number(text) is not None:
            return _unix_time(text)
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            return self._spelled_out(text)
        # JSON's nanoseconds are rounded here as in a plain entry. A table's are cut, which its rows' ids rest on.
        return moment if in_sheet else parse_time(text).astimezone(moment.tzinfo or UTC).replace(tzinfo=moment.tzinfo)

    def _sheet_number(self, text: str) -> datetime | None:
        if _PACKED_DATE.fullmatch(text):
            return datetime.strptime(text.ljust(14, "0"), "%Y%m%d%H%M%S")
        digits = re.sub(r"\D", "", text) if _GROUPED_DIGITS.fullmatch(text) else text.replace(",", ".")
        if (number := as_number(digits)) is None:
            return None
        if "e" in digits.lower() and len(number.as_tuple().digits) < 10:
            raise ValueError(f"{quoted(text)} was rounded by a spreadsheet: format the column as text")
        if self._counts_days is None:
            self._counts_days = int(number) in _SHEET_DAYS
        if self._counts_days and int(number) in _SHEET_DAYS:
            return _SHEET_DAY_ZERO + timedelta(seconds=round(number * 86_400))
        return _unix_time(digits)

    def _spelled_out(self, text: str) -> datetime:
        from dateutil import parser  # slow to import, and seldom needed

        # dateutil would read "UTC+8" the POSIX way, as eight hours behind.
        plain = _NAMED_OFFSET.sub("", " ".join(text.split()))
        if found := _YEAR_FIRST.match(plain):
            plain = f"{found[1]}-{found[2]:0>2}-{found[3]:0>2} {plain[found.end() :].removeprefix('T')}"
        elif found := _SHORT_DATE.search(plain):
            plain = f"{self._iso_date(found, text)} {plain[: found.start()]} {plain[found.end() :].lstrip('T,')}"
        elif not re.search(r"[A-Za-z]{3}", plain):
            raise ValueError(f"{quoted(text)} is not a date and time: {_HINT}")
        try:
            # Whatever differs between the two readings came from the default, so the text lacks it.
            first, second = (
                parser.parse(plain, default=datetime(self._options.year or year, month, month), tzinfos=self._zone)
                for year, month in ((2000, 1), (2004, 3))
            )
            first.utcoffset()
        except _UnknownZone as error:
            raise ValueError(f"{quoted(text)}: the zone {error} is ambiguous: name it with --timezone") from None
        except (ValueError, ArithmeticError):
            raise ValueError(f"{quoted(text)} is not a time: {_HINT}") from None
        if (first.month, first.day) != (second.month, second.day):
            raise ValueError(f"{quoted(text)} has no whole date: {_HINT}")
        if first.year != second.year:
            raise ValueError(f"{quoted(text)} has no year: give it with --year")
        return first

    def _iso_date(self, found: re.Match[str], text: str) -> str:
        self.learn_from(found[0])
        first, second, last = int(found[1]), int(found[3]), int(found[4])
        has_dots, fits_alike = found[2] == ".", first == second or min(first, second) > 12
        if has_dots and not fits_alike:
            self._orders.setdefault(True, "dmy")  # so that no later date is read the other way
        known = self._options.date_order or self._orders.get(has_dots) or self._orders.get(True)
        order = known or ("dmy" if fits_alike else None)
        if order is None:
            raise AmbiguousDate(
                f"{quoted(text)} is ambiguous: the day or the month could come first. "
                "Settle it with --date-order dmy or --date-order mdy"
            )
        parts = dict(zip(order, (first, second, last), strict=True))
        year = parts["y"] + (2000 if parts["y"] < 100 else 0)
        try:
            return datetime(year, parts["m"], parts["d"]).date().isoformat()
        except ValueError:
            raise ValueError(f"{quoted(text)} is not a date in this file's order, {order} (see --date-order)") from None

    def _zone(self, name: str | None, offset: int | None) -> tzinfo | int | None:
        if offset is None and name is not None and self._options.timezone is None:
            raise _UnknownZone(name)
        return offset


def _unix_time(value: object) -> datetime:
    """Journals count microseconds, and log stores nanoseconds. As milliseconds, either would be out of range."""
    number = as_number(value)
    if number is not None and 10**15 <= number < 10**19 and not 10**16 <= number < 10**18:
        return to_datetime(int(number) // (1000 if number >= 10**18 else 1))
    return parse_time(value)


class _UnknownZone(Exception):
    pass
