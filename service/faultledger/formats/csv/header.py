"""Finds a table's header below any title, and says which field each column holds, as far as its name tells."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice

from faultledger.formats.fields.mapping import DEVICE_FIELDS, IGNORED, XID_FIELDS, Mapping, field_key, map_flag
from faultledger.formats.options import FormatError, ReadOptions
from faultledger.model.times import quoted

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 100
MAX_HEADER_CHARACTERS = 8192
CODE_FIELDS = {"code", *XID_FIELDS}

_INVENTORY_FIELDS = {"devices", "aliases", "rack", "domains", *DEVICE_FIELDS}
_XID_COLUMN = re.compile(r"(?:gpu_?|dcgm_fi_dev_)?(s?xid)(?:_?(?:code|errors?|id|no|number))?")
_DATA = re.compile(r"\d:\d\d|\d[./-]\d+[./-]\d|^\d{9}")

# What people call each field, without spaces, dashes and underscores.
_LIKELY_NAMES = {
    "node": "host hostname nodename nodeid server machine",
    "code": "errorcode faultcode error fault xid eventid eventcode errcode",
    "device": "gpu npu gpuid npuid gpuindex deviceid card chip dev devices",
    "time": "timestamp date datetime when ts eventtime faulttime",
    "assertion": "status state event eventtype",
    "level": "faultlevel",
    "aliases": "pci pcibusid pciaddress busid uuid gpuuuid",
}


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]
    fields: list[str | None]  # None: no field, so the column becomes a label
    is_inventory: bool

    def lookalikes(self, field: str) -> Iterator[tuple[int, bool]]:
        """The columns that are no field, but are named like this one, and whether by a usual name for it."""
        for index, name in enumerate(self.names):
            key = field_key(re.sub(r"[(\[].*", "", name))
            is_usual = key.replace("_", "") in _LIKELY_NAMES[field].split()
            if self.fields[index] is None and (is_usual or get_close_matches(key, [field], cutoff=0.78)):
                yield index, is_usual


def find_header(lines: Iterator[tuple[int, str]], mapping: Mapping, options: ReadOptions) -> Header | None:
    """Takes lines up to the header and no more. None when the input is blank."""
    given = {*mapping.defaults, *(["node"] if options.node else [])}
    nearest_miss: Header | None = None
    for line, text in islice((row for row in lines if row[1].strip(f"{SEPARATORS} \r\n")), MAX_TITLE_LINES):
        start = text[:MAX_HEADER_CHARACTERS]
        header = max((_as_header(line, start, separator, mapping) for separator in SEPARATORS), key=_likeness)
        if any(header.fields) and not _missing(header, given):
            if len(text) > MAX_HEADER_CHARACTERS:
                raise FormatError(f"line {line}: the header is longer than {MAX_HEADER_CHARACTERS:,} characters")
            _check_mapped(header, mapping)
            _check_twins(header, mapping)
            return header
        if nearest_miss is None or _likeness(header) > _likeness(nearest_miss):
            nearest_miss = header
    if nearest_miss is None:
        return None
    if any(nearest_miss.fields):
        _check_mapped(nearest_miss, mapping)
    raise FormatError(_no_header(nearest_miss, _missing(nearest_miss, given) or ["time"]))


def _as_header(line: int, text: str, separator: str, mapping: Mapping) -> Header:
    try:
        names = [name.strip() for name in next(csv.reader([text], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        names = []
    fields = [mapping.field_for(name.removeprefix("#")) for name in names]
    has_code = not CODE_FIELDS.isdisjoint(fields) or "code" in mapping.defaults
    for index, key in enumerate(map(field_key, names)):
        if fields[index] is None and key == "date" and "time" in fields:
            fields[index] = "time"
        elif fields[index] is None and not has_code and (xid := _XID_COLUMN.fullmatch(key)):
            fields[index] = xid[1]
    is_inventory = {"type", *CODE_FIELDS}.isdisjoint([*fields, *mapping.defaults])
    if "type" not in fields:
        kind = mapping.defaults.get("type", "node" if is_inventory else "report").lower()
        fields = [
            None if mapping.is_spare(name, kind) or (field in DEVICE_FIELDS and "device" not in fields) else field
            for name, field in zip(names, fields, strict=True)
        ]
    return Header(line, separator, names, fields, is_inventory)


def _likeness(header: Header) -> tuple[int, int]:
    return sum(map(bool, header.fields)), len(header.names)


def _missing(header: Header, given: set[str]) -> list[str]:
    fields = {"code" if field in CODE_FIELDS else field for field in header.fields}
    if "type" in fields | given and fields & {"node", "job"}:
        return []
    of_faults = {"time", "assertion", "level", *(() if fields & {"aliases", *DEVICE_FIELDS} else ["device"])}
    is_inventory = fields & _INVENTORY_FIELDS and not fields & of_faults
    return [field for field in ("node", *(() if is_inventory else ("code",))) if field not in fields | given]


def _no_header(miss: Header, missing: list[str]) -> str:
    names = ", ".join(quoted(name) for name in miss.names[:12])
    problem = f"found no header with a {' and a '.join(missing)} column; line {miss.line} has {names}"
    if len(miss.names) < 2:
        return f"{problem}. If this is no table, name its format with --format"
    if not any(miss.fields) and any(_DATA.search(name) for name in miss.names):
        return f"{problem}. If that is a row, put a line above it that names the columns, such as time,node,code"

    def likely(*fields: str) -> list[tuple[str, str]]:
        return [(miss.names[index], field) for field in fields for index, _ in miss.lookalikes(field)]

    fixes = []
    for field in missing:
        if found := likely(field):
            fixes.append(map_flag(*found[0]))
        elif field == "code" and likely("aliases") and "time" not in miss.fields and not likely("time"):
            flags = [map_flag(*pair) for pair in [*likely("device")[:1], *likely("aliases")]]
            fixes.append(f"{' '.join(flags)} (if it is an inventory)")
        else:
            fixes.append(f"--map COLUMN={field} (or --default {field}=VALUE, if all rows have the same)")
    return f"{problem}. Use {' '.join(fixes)}"


def _check_mapped(header: Header, mapping: Mapping) -> None:
    keys = {field_key(name.removeprefix("#")) for name in header.names}
    if absent := mapping.columns.keys() - keys - mapping.optional:
        raise FormatError(f"line {header.line}: --map names {quoted(min(absent))}, but the header has no such column")


def _check_twins(header: Header, mapping: Mapping) -> None:
    """A date may be apart from its time, a code in parts, and a device may have several aliases."""
    by_field: dict[str, list[str]] = {}
    for name, field in zip(header.names, header.fields, strict=True):
        if field not in (None, IGNORED, "labels", "aliases"):
            is_code = field in XID_FIELDS and "code" in header.fields
            by_field.setdefault("code" if is_code else str(field), []).append(name)
    for field, names in by_field.items():
        keys = list(map(field_key, names))
        if len(set(keys)) < len(keys):
            fix = "rename one"  # --map cannot tell them apart
        elif len(keys) == 1 or (field in ("time", "end") and len(keys) == 2) or {*keys} == {*mapping.code_parts}:
            continue
        else:
            spare = min(names, key=lambda name: field_key(name) in mapping.columns)
            fix = f"keep one as a note, as with {map_flag(spare, 'labels')}"
        both = " and ".join(map(quoted, names[:2]))
        raise FormatError(f"line {header.line}: the columns {both} both give the {field}: {fix}")
