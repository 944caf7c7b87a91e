"""Tables as people and spreadsheets save them: CSV with any usual separator, and a header that names the fields."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice

from faultledger.formats.csv.cells import TEXT_FIELDS, is_blank, listed, value_of
from faultledger.formats.csv.columns import Columns
from faultledger.formats.csv.header import CODE_FIELDS, Header, find_header
from faultledger.formats.csv.inventory import joined_inventory
from faultledger.formats.fields.dates import AmbiguousDate
from faultledger.formats.fields.hostlist import MAX_HOSTS
from faultledger.formats.fields.mapping import (
    DEVICE_FIELDS,
    FIELDS_OF,
    IGNORED,
    TIME_FIELDS,
    WORDS,
    field_key,
    is_foreign,
    word_advice,
)
from faultledger.formats.fields.records import Record, RecordReader, type_of
from faultledger.formats.options import BadRecord, FormatError, Items, ReadOptions
from faultledger.formats.parsing import EntryError
from faultledger.formats.sources.text import TOO_LONG, Source
from faultledger.model.entries import Entry

# How far to look for a date that shows whether the day or the month comes first.
LOOK_AHEAD_ROWS = 10_000

_Column = tuple[str, str | None, Callable[[str], str] | None]  # its name, its field, and what replaces its words
_Row = tuple[int, list[str] | BadRecord]

# That a row has these columns matters even where its cell is empty.
_TELLING_BLANKS = {"assertion", "end", *CODE_FIELDS}
_REPORT_FIELDS = FIELDS_OF["report"] | _TELLING_BLANKS
_STILL_OPEN = {"open", "ongoing", "pending", "tbd"}
_TOTAL = re.compile(r"(?:(?:grand |sub-?)?totals?|sum|summe|gesamt|合计|总计):?", re.IGNORECASE)
_UNDECODED = re.compile("[\udc80-\udcff]")


def read(source: Source, options: ReadOptions) -> Items:
    records = RecordReader(options)
    lines = _Lines(source)
    header = find_header(((lines.number, text) for text in lines), records.mapping, options)
    if header is None:
        return
    rows = _RowQueue(_rows(lines, header))
    first = [] if options.follows else list(rows.later())
    table = _Table(Columns(header, first, records.mapping, options).settled(), records)
    table.learn_dates(first)
    yield from joined_inventory(_items(rows, table), at_once=options.follows)
    yield from records.finish()


def _items(rows: "_RowQueue", table: "_Table") -> Items:
    for line, cells in rows:
        while True:
            try:
                found = [cells] if isinstance(cells, BadRecord) else table.entries(line, cells)
                break
            except AmbiguousDate as error:
                if not any(table.learn_dates([later]) for later in rows.later()):
                    raise FormatError(f"line {line}: {error}") from None
        yield from ((line, item) for item in found)


class _Lines:
    def __init__(self, source: Source) -> None:
        self._lines = source.lines()
        self.number = 0

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        text = next(self._lines)
        self.number += 1
        if text is None:
            raise FormatError(f"line {self.number} {TOO_LONG}")
        return text.decode(errors="surrogateescape").removeprefix("\ufeff")


def _rows(lines: _Lines, header: Header) -> Iterator[_Row]:
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    while True:
        line = lines.number + 1
        try:
            cells = [cell.strip().strip("\u200b") for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            lost = f"lines {line} to {lines.number}" if lines.number > line else "the row"
            yield line, BadRecord(line, None, f"cannot read {lost}: a quote is misplaced or a cell too long ({error})")
            continue
        is_comment = bool(cells) and cells[0].startswith(("# ", "```")) and len(cells) < len(header.names)
        first = next(filter(None, cells), "")
        if first and cells != header.names and not is_comment and cells != ["\x1a"] and not _TOTAL.fullmatch(first):
            yield line, cells


class _RowQueue:
    """Rows that can be looked at before their turn. A flaw in the file waits for its turn too."""

    def __init__(self, rows: Iterator[_Row]) -> None:
        self._rows = rows
        self._ahead: deque[_Row] = deque()
        self._error: FormatError | None = None

    def __iter__(self) -> Iterator[_Row]:
        while row := self._ahead.popleft() if self._ahead else next(self._rows, None):
            yield row
        if self._error:
            raise self._error

    def later(self) -> Iterator[list[str]]:
        yield from [cells for _, cells in self._ahead if isinstance(cells, list)]
        try:
            for row in islice(self._rows, max(LOOK_AHEAD_ROWS - len(self._ahead), 0)):
                self._ahead.append(row)
                if isinstance(row[1], list):
                    yield row[1]
        except FormatError as error:
            self._error = error


class _Table:
    def __init__(self, header: Header, records: RecordReader) -> None:
        self._header = header
        self._records = records
        self._width = max(index for index, name in enumerate(header.names, 1) if name)
        self._columns = [
            (name, field, records.mapping.translator(name, field))
            for name, field in zip(header.names, header.fields, strict=True)
        ]
        self._blanks = dict.fromkeys(field for field in header.fields if field and field in _TELLING_BLANKS)

    def learn_dates(self, rows: list[list[str]]) -> bool:
        """Whether they told of an order that was not known."""
        times = [index for index, field in enumerate(self._header.fields) if field in TIME_FIELDS]
        return sum(self._records.dates.learn_from(row[i]) for row in rows for i in times if i < len(row)) > 0

    def entries(self, line: int, cells: list[str]) -> list[Entry] | list[BadRecord]:
        try:
            records = _one_for_each_target(self._record(cells))
            return [entry for record in records for entry in self._records.entries(line, record, in_sheet=True)]
        except EntryError as error:
            return [BadRecord(line, error.field, error.reason + self._advice(error.field, cells))]

    def _advice(self, field: str | None, cells: list[str]) -> str:
        for (name, taken, translate), cell in zip(self._columns, cells, strict=False):
            if field == taken and field in WORDS and is_foreign(field, (translate or str)(cell)):
                return f". If the column is another system's, {word_advice(name, field, cell)}"
        return ""

    def _columns_of(self, cells: list[str]) -> list[_Column]:
        """Where a column gives each row's type, the type says which of the others are fields."""
        if "type" not in self._header.fields:
            return self._columns
        mapping, index = self._records.mapping, self._header.fields.index("type")
        word = (self._columns[index][2] or str)(cells[index]) if index < len(cells) else ""
        kind = type_of(mapping.defaults if is_blank(word) else {"type": word})
        return [(name, None if mapping.is_spare(name, kind) else field, words) for name, field, words in self._columns]

    def _record(self, cells: list[str]) -> Record:
        if any(cells[self._width :]):
            reason = f"the row has more cells than the header's {self._width}: quote a cell that holds a separator"
            raise EntryError(None, reason)
        if _UNDECODED.search("".join(cells)):
            reason = "the row is not in the encoding of the file's start: name the right one with --encoding"
            raise EntryError(None, reason)
        mapping = self._records.mapping
        record: Record = {"type": "node"} if self._header.is_inventory else {}
        labels, code_parts = {}, {}
        for (name, field, translate), written in zip(self._columns_of(cells), cells, strict=False):
            cell = translate(written) if translate else written
            if field == IGNORED or not name or not cell:
                continue
            if field is None or (field == "labels" and field_key(name) != "labels"):
                labels[name.removeprefix("labels.")] = cell
            elif (is_blank(cell) and field not in TEXT_FIELDS) or (field == "end" and cell.lower() in _STILL_OPEN):
                continue
            elif field == "code" and len(mapping.code_parts) > 1:
                code_parts[field_key(name)] = cell
            elif field in ("time", "end") and record.get(field):
                record[field] = " ".join(sorted([record[field], cell], key=lambda part: ":" in part))
            elif field == "aliases" and isinstance(more := value_of(field, cell, self._header.separator), list):
                record[field] = [*record.get(field, ()), *more]
            else:
                record[field] = value_of(field, cell, self._header.separator)
        if code_parts:
            record["code"] = mapping.joined_code(code_parts)
        kind = type_of(record if "type" in record else mapping.defaults)
        of_device = {field: record.pop(field) for field in DEVICE_FIELDS if field in record and kind == "node"}
        if kind == "node" and "device" in record and "devices" not in record:
            parent = [{"id": of_device["parent"]}] if "parent" in of_device else []  # which its own row describes
            record["devices"] = [
                *parent,
                {"id": record.pop("device"), "aliases": record.pop("aliases", []), **of_device},
            ]
        elif kind == "node" and "device" in self._header.fields and self._header.is_inventory and "aliases" in record:
            raise EntryError("device", "is required beside its aliases")
        if kind != "report":
            return record
        labels |= {field: str(record.pop(field)) for field in list(record) if field not in _REPORT_FIELDS}
        if labels and isinstance(record.setdefault("labels", {}), dict):
            record["labels"] |= labels
        return self._blanks | record


def _one_for_each_target(record: Record) -> list[Record]:
    records = [record]
    for field in ("node", "device"):
        if names := listed(field, record.get(field)):
            if record.get("aliases"):
                raise EntryError("aliases", "cannot belong to a list of nodes: give each node a row")
            if len(records) * len(names) > MAX_HOSTS:
                raise EntryError(field, f"the row's lists stand for over {MAX_HOSTS:,} entries")
            records = [
                each | {field: name} | ({"id": f"{each['id']}/{name}"} if each.get("id") else {})
                for each in records
                for name in names
            ]
    return records
