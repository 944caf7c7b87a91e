"""From a row or an object whose names, words and dates are spelled loosely, to entries."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from faultledger.formats.fields.dates import DateReader
from faultledger.formats.fields.mapping import FIELDS_OF, TIME_FIELDS, XID_FIELDS, Mapping
from faultledger.formats.fields.outages import Outages
from faultledger.formats.fields.xid_codes import respelled
from faultledger.formats.options import Items, ReadOptions
from faultledger.formats.parsing import EntryError, parse_entry
from faultledger.model import values
from faultledger.model.entries import Entry, Inventory, JobPlaced, Report
from faultledger.model.times import iso, to_micros

# A field whose column is there, but whose cell is empty, is None.
Record = dict[str, Any]

_NEEDS_NODE = {"report", "snapshot", "repair"}
_MAY_BE_BLANK = ("code", "assertion", *XID_FIELDS)
_LINES_NAMED = 5


def type_of(record: Record) -> str:
    return str(record.get("type") or "report").lower()


class RecordReader:
    def __init__(self, options: ReadOptions) -> None:
        self.dates = DateReader(options)
        self.mapping = Mapping(options)
        self._options = options
        self._outages = Outages(options)
        self._eventless = 0
        self._eventless_lines: list[int] = []
        # The faults so far, and the rows that repeated one, for as long as nothing in the file could end a fault.
        self.unended: set[tuple[str, str | None, str]] | None = set() if options.summarises else None
        self._repeats = 0

    def entries(self, line: int, record: Record, *, in_sheet: bool = False) -> list[Entry]:
        """All or none. `record` is used up."""
        self._fill_in(record)
        if type_of(record) != "report":
            if record.pop("end", None) is not None:
                raise EntryError("end", "only a report has one: an order's length is its `for`")
            entry = self._parse(record, in_sheet)
            self.count(entry, says_how=False)
            return [entry]
        has_ends, says_how = "end" in record, "end" in record or "assertion" in record
        codes = self._codes(line, record)
        end = self._time("end", record.pop("end", None), in_sheet)
        found: list[Entry] = []
        for code in codes:
            report = self._parse(record | {"code": code}, in_sheet)
            assert isinstance(report, Report)
            if len(codes) > 1 and report.id:
                report = replace(report, id=f"{report.id}/{report.code}")
            self.count(report, says_how=says_how)
            if report.assertion != "recover" and has_ends:
                _check_end(report, end)
                found += self._outages.add(line, report, end)
            else:
                found.append(report)
        return found

    def _fill_in(self, record: Record) -> None:
        if defaults := self.mapping.defaults:
            fields = FIELDS_OF.get(type_of(record if record.get("type") else defaults), set())
            has_xid = any(record.get(field) for field in XID_FIELDS)
            for field, value in defaults.items():
                is_ours = field in fields or (field == "end" and "code" in fields)
                if is_ours and record.get(field) is None and not (field == "code" and has_xid):
                    record[field] = value
        if self._options.node and record.get("node") is None and type_of(record) in _NEEDS_NODE:
            record["node"] = self._options.node

    def _codes(self, line: int, record: Record) -> list[object]:
        """A row may have several Xids, or no event at all."""
        has_column = not record.keys().isdisjoint(("code", *XID_FIELDS))
        codes = [] if record.get("code") is None else [record["code"]]
        for field in filter(record.__contains__, XID_FIELDS):
            try:
                given = values.list_of(values.name, 64)(record.pop(field))
            except ValueError as error:
                raise EntryError(field, str(error)) from None
            # Exporters write 0 where there was no Xid.
            codes += [respelled(text, field) for text in given if text.strip("0")]
        if codes or not (has_column and self._options.summarises):
            return codes or [None]
        self._eventless += 1
        if len(self._eventless_lines) < _LINES_NAMED:
            self._eventless_lines.append(line)
        return []

    def _parse(self, record: Record, in_sheet: bool) -> Entry:
        given = {field: value for field, value in record.items() if value is not None or field not in _MAY_BE_BLANK}
        for field in TIME_FIELDS:
            if given.get(field) is not None:
                given[field] = self._time(field, given[field], in_sheet)
        return parse_entry(given, trusted=self._options.history)

    def _time(self, field: str, value: object, in_sheet: bool) -> datetime | None:
        try:
            return None if value is None else self.dates.read(value, in_sheet=in_sheet)
        except ValueError as error:
            raise EntryError(field, str(error)) from None

    def count(self, entry: Entry, *, says_how: bool) -> None:
        """`says_how`: the row has an assertion or an end, so its author knows how faults end."""
        if self.unended is None or isinstance(entry, Inventory | JobPlaced):
            return
        if says_how or not isinstance(entry, Report):
            self.unended, self._repeats = None, 0
        elif entry.ttl is None:
            fault = entry.node, entry.device, entry.code
            self._repeats += fault in self.unended
            self.unended.add(fault)

    def finish(self) -> Items:
        yield from self._outages.ends()
        for text in self._notes():
            self._options.note(text)

    def _notes(self) -> Iterator[str]:
        if count := self._eventless:
            lines = ", ".join(map(str, self._eventless_lines)) + (", ..." if count > _LINES_NAMED else "")
            yield f"Passed over {_rows(count)} with no code, and so no event: line{'s' * (count > 1)} {lines}."
        if self._repeats:
            yield (
                f"No row ends a fault, so unless its code expires, a repeat is merged into the fault that is open: "
                f"{_rows(self._repeats)} here. If each row is an event of its own, add --default assertion=once. "
                "To say when each ended, add an `end` column."
            )
        if self.dates.met_small_numbers:
            yield (
                "Small numbers were read as seconds since 1970. "
                "If they count something else, say so with --time-unit and --time-origin."
            )


def _check_end(report: Report, end: datetime | None) -> None:
    start = report.time or report.at
    if end and start is None:
        raise EntryError("end", "needs a start: the row has no time")
    if end and start and end < start:
        raise EntryError("end", f"{iso(to_micros(end))[:19]}Z is before the start, {iso(to_micros(start))[:19]}Z")


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
