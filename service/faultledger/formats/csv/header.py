"""Finds a table's header below any title, and says which field each column holds."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice

from faultledger.formats.options import FormatError, ReadOptions
from faultledger.formats.records import IGNORED, RecordReader, field_key
from faultledger.model.times import quoted

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 100
MAX_HEADER_CHARACTERS = 8192
INVENTORY_FIELDS = {"devices", "aliases", "rack"}

# A column of one of these names, kept as a mere label while its field is missing, would change the decisions.
_LIKELY_NAMES = {
    "node": {"host", "hostname", "host_name", "node_name", "nodename", "node_id", "server", "machine"},
    "code": {"error_code", "fault_code", "error", "fault", "xid"},
    "device": {"gpu", "npu", "gpu_id", "npu_id", "gpu_index", "device_id", "card", "chip", "dev", "devices"},
    "time": {"timestamp", "date", "datetime", "date_time", "when", "ts", "event_time", "fault_time"},
    "assertion": {"status", "state", "event", "event_type"},
    "level": {"fault_level"},
}


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    fields: list[str | None]  # None: no field, so the column becomes a label

    @property
    def is_inventory(self) -> bool:
        return "code" not in self.fields and "type" not in self.fields


def find_header(lines: Iterator[tuple[int, str]], records: RecordReader, options: ReadOptions) -> Header | None:
    """Takes lines up to the header and no more. None when the input is blank."""
    nearest_miss: tuple[int, Header] | None = None
    for line, text in islice((row for row in lines if row[1].strip(f"{SEPARATORS} \r\n")), MAX_TITLE_LINES):
        header = max(
            (_as_header(text[:MAX_HEADER_CHARACTERS], separator, records) for separator in SEPARATORS), key=_likeness
        )
        if not _missing(header, options):
            if len(text) > MAX_HEADER_CHARACTERS:
                raise FormatError(f"line {line}: the header is longer than {MAX_HEADER_CHARACTERS:,} characters")
            _check(header, line, records)
            return header
        if nearest_miss is None or _likeness(header) > _likeness(nearest_miss[1]):
            nearest_miss = line, header
    if nearest_miss is None:
        return None
    line, header = nearest_miss
    missing = _missing(header, options)
    fixes = " ".join(f"--map {_for_shell(_lookalike(header, field) or 'COLUMN')}={field}" for field in missing)
    names = ", ".join(quoted(name) for name in header.names[:12])
    raise FormatError(f"found no header with a {' and a '.join(missing)} column; line {line} has {names}. Use {fixes}")


def _as_header(text: str, separator: str, records: RecordReader) -> Header:
    try:
        names = [name.strip() for name in next(csv.reader([text], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        names = []
    fields = [records.field_for(name.removeprefix("#")) for name in names]
    for index, name in enumerate(names):
        if fields[index] is None and field_key(name) == "date" and "time" in fields:
            fields[index] = "time"
    return Header(separator, names, fields)


def _likeness(header: Header) -> tuple[int, int]:
    return sum(map(bool, header.fields)), len(header.names)


def _missing(header: Header, options: ReadOptions) -> list[str]:
    fields = set(header.fields)
    if "type" in fields and fields & {"node", "job"}:
        return []
    is_inventory = fields & INVENTORY_FIELDS and not fields & {"device", "time", "assertion", "level"}
    needed = [] if options.node else ["node"]
    return [field for field in (*needed, *(() if is_inventory else ("code",))) if field not in fields]


def _lookalike(header: Header, field: str) -> str | None:
    for name, taken in zip(header.names, header.fields, strict=True):
        key = field_key(re.sub(r"[(\[].*", "", name))
        if taken is None and (key in _LIKELY_NAMES[field] or get_close_matches(key, [field], cutoff=0.78)):
            return name
    return None


def _check(header: Header, line: int, records: RecordReader) -> None:
    for field in sorted({field for field in header.fields if field} - {IGNORED, "labels"}):
        names = [name for name, taken in zip(header.names, header.fields, strict=True) if taken == field]
        if len(names) > 1 and not (field == "time" and len({field_key(name) for name in names}) == len(names) == 2):
            raise FormatError(
                f"line {line}: the columns {' and '.join(map(quoted, names[:2]))} both give the {field}: "
                f"rename one, or leave it out with --map {_for_shell(names[0])}="
            )
    if absent := records.mapped.keys() - set(map(field_key, header.names)):
        raise FormatError(f"line {line}: --map names {quoted(min(absent))}, but the header has no such column")
    for field in () if header.is_inventory else _LIKELY_NAMES:
        if field not in header.fields and (name := _lookalike(header, field)):
            raise FormatError(
                f"line {line}: the column {quoted(name)} may be the {field}: "
                f"settle it with --map {_for_shell(name)}={field}, "
                f"or keep it as a note with --map {_for_shell(name)}=labels"
            )


def _for_shell(name: str) -> str:
    return name if name.isidentifier() else quoted(name)
