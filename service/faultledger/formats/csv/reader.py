"""Tables as people and spreadsheets save them: CSV with any usual separator, and a header that names the fields."""

import csv
import re
import unicodedata
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from faultledger.formats.csv.header import Header, find_header
from faultledger.formats.dates import AmbiguousDate
from faultledger.formats.options import FormatError, Items, ReadOptions, Rejection
from faultledger.formats.parsing import EntryError, Number, loads
from faultledger.formats.records import FIELDS_OF, IGNORED, TIME_FIELDS, RecordReader, field_key
from faultledger.formats.text import TOO_LONG, Source
from faultledger.model.entries import Entry
from faultledger.model.times import quoted

# How far to look for a date that shows whether the day or the month comes first.
LOOK_AHEAD_ROWS = 10_000

_Row = tuple[int, list[str] | Rejection]

_BLANKS = {"", "-", "--", "\u2013", "\u2014", "n/a", "#n/a", "na", "<na>", "nan", "nat", "null", "none", "\\n"}
_LIST_FIELDS = {"devices", "aliases", "nodes", "strategies", "ranks", "exclude", "operations"}
_OBJECT_FIELDS = {"labels", "filters", "policy", "results", "present"}
_KEPT_AS_TEXT = re.compile(r"=\"(.*)\"|'(\d\w*)")
_WHOLE_NUMBER = re.compile(r"\d+[.,]0{1,2}|\d+\.0+", re.ASCII)
_GROUPED_NUMBER = re.compile(r"\d{1,3}([,. '\u00a0\u202f])\d{3}(?:\1\d{3})+", re.ASCII)
_EXPONENT = re.compile(r"(\d)(?:[.,](\d+))?E\+(\d\d?)", re.IGNORECASE)
_SHEET_DAMAGE = re.compile(r"\d(?:[.,]\d+)?E\+\d+|#(?:REF!|VALUE!|NAME\?|NUM!|DIV/0!|#+)", re.IGNORECASE)
_UNDECODED = re.compile("[\udc80-\udcff]")


def read(source: Source, options: ReadOptions) -> Items:
    records = RecordReader(options)
    lines = _Lines(source)
    header = find_header(((lines.number, text) for text in lines), records, options)
    if header is None:
        return
    if others := [name for name, field in zip(header.names, header.fields, strict=True) if name and field is None]:
        fate = "left out" if header.is_inventory else "kept as labels of the reports"
        options.note(f"These columns are no fields, and are {fate}: {', '.join(map(quoted, others[:20]))}.")
    rows = _rows(lines, header)
    ahead: deque[_Row] = deque()
    while row := ahead.popleft() if ahead else next(rows, None):
        try:
            yield row[0], _entry(row, header, records)
        except AmbiguousDate as error:
            _look_ahead(rows, ahead, header, records)
            if records.dates.order is None:
                raise FormatError(f"line {row[0]}: {error}") from None
            ahead.appendleft(row)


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
            yield line, Rejection(line, None, f"cannot read {lost}: a quote is misplaced or a cell too long ({error})")
            continue
        is_comment = bool(cells) and cells[0].startswith(("# ", "```")) and len(cells) < len(header.names)
        if any(cells) and cells != header.names and not is_comment and cells != ["\x1a"]:
            yield line, cells


def _look_ahead(rows: Iterator[_Row], ahead: deque[_Row], header: Header, records: RecordReader) -> None:
    for row in islice(rows, LOOK_AHEAD_ROWS):
        ahead.append(row)
        for field, cell in zip(header.fields, () if isinstance(row[1], Rejection) else row[1], strict=False):
            if field in TIME_FIELDS:
                records.dates.learn_from(cell)
        if records.dates.order:
            return


def _entry(row: _Row, header: Header, records: RecordReader) -> Entry | Rejection:
    line, cells = row
    if isinstance(cells, Rejection):
        return cells
    try:
        return records.entry(_record(cells, header), in_sheet=True)
    except EntryError as error:
        return Rejection(line, error.field, error.reason)


def _record(cells: list[str], header: Header) -> dict[str, Any]:
    width = max(index for index, name in enumerate(header.names, 1) if name)
    if any(cells[width:]):
        raise EntryError(None, f"the row has more cells than the header's {width}: quote a cell that holds a separator")
    if _UNDECODED.search("".join(cells)):
        raise EntryError(None, "the row is not in the encoding of the file's start: name the right one with --encoding")
    record: dict[str, Any] = {"type": "node"} if header.is_inventory else {}
    labels = {}
    for name, field, cell in zip(header.names, header.fields, cells, strict=False):
        if field == IGNORED or not name or not cell:
            continue
        if field is None or (field == "labels" and field_key(name) != "labels"):
            labels[name.removeprefix("labels.")] = cell
        elif field == "time" and "time" in record:
            record[field] = " ".join(sorted([record[field], cell], key=lambda part: ":" in part))
        elif cell.lower() not in _BLANKS or field in ("message", "reason"):
            record[field] = _value(field, cell)
    if str(record.get("type", "report")).lower() == "report":
        labels |= {field: str(record.pop(field)) for field in list(record) if field not in FIELDS_OF["report"]}
        if labels and isinstance(record.setdefault("labels", {}), dict):
            record["labels"] |= labels
    return record


def _value(field: str, cell: str) -> object:
    if field in _LIST_FIELDS or field in _OBJECT_FIELDS:
        return _structure(field, cell)
    if field in ("message", "reason"):
        return cell
    cell = unicodedata.normalize("NFKC", cell)  # full-width digits, no-break spaces
    if found := _KEPT_AS_TEXT.fullmatch(cell):
        return found[1] or found[2] or None
    if field in TIME_FIELDS:
        return cell
    if (found := _EXPONENT.fullmatch(cell)) and len(decimals := found[2] or "") >= (places := int(found[3])):
        return Number(f"{found[1]}{decimals[:places]}.{decimals[places:] or 0}")  # no digit was lost
    if _SHEET_DAMAGE.fullmatch(cell):
        raise EntryError(field, f"a spreadsheet turned the value into {quoted(cell)}: format the column as text")
    if field == "code" and _GROUPED_NUMBER.fullmatch(cell):
        return re.sub(r"\D", "", cell)
    return Number(cell.replace(",", ".")) if _WHOLE_NUMBER.fullmatch(cell) else cell


def _structure(field: str, cell: str) -> object:
    if not cell.startswith(("[", "{")):
        return [item for item in re.split(r"[\s,;|]+", cell) if item]
    try:
        return loads(cell if '"' in cell else cell.replace("'", '"'))  # Python's spelling, as pandas saves a list
    except EntryError as error:
        raise EntryError(field, error.reason) from None
