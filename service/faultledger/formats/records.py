"""From a row or an object whose names and dates are spelled loosely, to an entry."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from faultledger.formats.dates import DateReader
from faultledger.formats.options import FormatError, ReadOptions
from faultledger.formats.parsing import EntryError, parse_entry
from faultledger.model.entries import ENTRY_TYPES, Entry
from faultledger.model.names import nearest
from faultledger.model.times import quoted

FIELDS_OF = {
    tag: {"type", *(field.encode_name for field in msgspec.structs.fields(kind))} for tag, kind in ENTRY_TYPES.items()
}
FIELDS = frozenset().union(*FIELDS_OF.values())
TIME_FIELDS = ("time", "at", "from")
IGNORED = ""

_NEEDS_NODE = {"report", "snapshot", "repair"}


def field_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip("\ufeff\u200b \t\u00a0").lower())


class RecordReader:
    def __init__(self, options: ReadOptions) -> None:
        self.dates = DateReader(options)
        self.mapped = {field_key(column): field for column, field in options.mapping}
        self._options = options
        for field in self.mapped.values():
            if field != IGNORED and field not in FIELDS:
                raise FormatError(f"map: {quoted(field)} is not a field{nearest(field, sorted(FIELDS))}")

    def field_for(self, name: str) -> str | None:
        key = field_key(name)
        return self.mapped.get(key, key if key in FIELDS else None)

    def from_object(self, given: Mapping[str, Any]) -> Entry:
        record: dict[str, Any] = {}
        for name, value in given.items():
            field = self.field_for(name)
            if field == IGNORED or value == "":
                continue
            if field == "labels" and field_key(name) != "labels":
                record["labels"] = {**_object(record.get("labels")), name: value}
            elif field == "labels" and "labels" in record:
                record["labels"] |= _object(value)
            elif field in record:
                raise EntryError(field, "is given twice")
            else:
                record[field or name] = value
        return self.entry(record)

    def entry(self, record: dict[str, Any], *, in_sheet: bool = False) -> Entry:
        for field in TIME_FIELDS:
            if record.get(field) is not None:
                try:
                    record[field] = self.dates.read(record[field], in_sheet=in_sheet)
                except ValueError as error:
                    raise EntryError(field, str(error)) from None
        if self._options.node and record.get("node") is None and str(record.get("type", "report")) in _NEEDS_NODE:
            record["node"] = self._options.node
        return parse_entry(record, trusted=self._options.history)


def _object(value: object) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise EntryError("labels", f"expected an object, got {quoted(value)}")
    return value or {}
