"""faultledger's own entries as JSON: one a line, an array, or objects one after another."""

from collections.abc import Iterator
from typing import Any

from faultledger.formats.dates import AmbiguousDate
from faultledger.formats.json_splitter import documents, is_blank
from faultledger.formats.options import FormatError, Items, ReadOptions, Rejection
from faultledger.formats.parsing import EntryError, loads, parse_json
from faultledger.formats.records import FIELDS, RecordReader
from faultledger.formats.text import TOO_LONG, Source
from faultledger.model.entries import Entry


def read(source: Source, options: ReadOptions) -> Items:
    records = RecordReader(options)
    as_written = not options.mapping and options.timezone is None
    trusted = options.history
    for line, text in documents(source):
        if text is None:
            yield line, Rejection(line, None, f"the line {TOO_LONG}")
            continue
        if as_written:
            try:
                entry = parse_json(text, trusted=trusted)
            except EntryError:
                pass
            else:
                yield line, entry
                continue
        if not is_blank(text):
            yield from ((line, item) for item in _loosely(text, line, records))


def _loosely(text: bytes, line: int, records: RecordReader) -> Iterator[Entry | Rejection]:
    try:
        value = loads(text.removeprefix(b"\xef\xbb\xbf").rstrip().removesuffix(b","))
    except EntryError as error:
        yield Rejection(line, error.field, error.reason)
        return
    listed = _listed(value)
    for number, given in enumerate([value] if listed is None else listed, 1):
        try:
            if not isinstance(given, dict):
                raise EntryError(None, "expected a JSON object")
            yield records.from_object(given)
        except EntryError as error:
            yield Rejection(line, error.field, error.reason + ("" if listed is None else f" (in item {number})"))
        except AmbiguousDate as error:
            raise FormatError(f"line {line}: {error}") from None


def _listed(value: object) -> list[Any] | None:
    """The entries of a list, or of an object that only wraps one, as a page of GET /entries does."""
    if isinstance(value, dict) and not FIELDS.intersection(map(str.lower, value)):
        lists = [item for item in value.values() if isinstance(item, list)]
        return lists[0] if len(lists) == 1 else None
    return value if isinstance(value, list) else None
