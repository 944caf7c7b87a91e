"""Entries as JSON: one a line, an array, or objects one after another. With `--map`, also another system's objects."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from faultledger.formats.fields.dates import AmbiguousDate
from faultledger.formats.fields.mapping import (
    FIELDS,
    IGNORED,
    WORDS,
    XID_FIELDS,
    Mapping,
    field_key,
    is_foreign,
    map_flag,
    word_advice,
)
from faultledger.formats.fields.records import Record, RecordReader, type_of
from faultledger.formats.options import BadRecord, FormatError, Items, ReadOptions
from faultledger.formats.parsing import EntryError, loads, parse_json
from faultledger.formats.sources.json_splitter import documents, is_blank
from faultledger.formats.sources.text import TOO_LONG, Source
from faultledger.formats.usual_jobs import with_usual_jobs
from faultledger.model import values
from faultledger.model.entries import BaseEntry, Entry
from faultledger.model.times import quoted

_Leaf = tuple[str, str | None, Any]  # a key's name, its field and its value


def read(source: Source, options: ReadOptions) -> Items:
    records = RecordReader(options)
    as_written = not (options.mapping or options.defaults or options.timezone or options.counts_time)
    trusted = options.history
    for line, text in with_usual_jobs(documents(source)) if trusted and as_written else documents(source):
        if isinstance(text, BaseEntry):
            if records.unended is not None:
                records.count(text, says_how=False)
            yield line, text
            continue
        if text is None:
            yield line, BadRecord(line, None, f"the line {TOO_LONG}")
            continue
        if as_written:
            try:
                entry = parse_json(text, trusted=trusted)
            except EntryError:
                pass
            else:
                if records.unended is not None:
                    records.count(entry, says_how=b'"assertion"' in text)
                yield line, entry
                continue
        if not is_blank(text):
            yield from ((line, item) for item in _loosely(text, line, records))
    yield from records.finish()


def _loosely(text: bytes, line: int, records: RecordReader) -> Iterator[Entry | BadRecord]:
    try:
        value = loads(text.removeprefix(b"\xef\xbb\xbf").rstrip().removesuffix(b","))
    except EntryError as error:
        yield BadRecord(line, error.field, error.reason)
        return
    listed = _listed(value, records.mapping)
    for number, given in enumerate([value] if listed is None else listed, 1):
        try:
            if not isinstance(given, dict):
                raise EntryError(None, "expected a JSON object")
            yield from records.entries(line, _record(given, records.mapping))
        except EntryError as error:
            reason = error.reason + _advice(error, given, records.mapping)
            yield BadRecord(line, error.field, reason + ("" if listed is None else f" (in item {number})"))
        except AmbiguousDate as error:
            raise FormatError(f"line {line}: {error}") from None


def _listed(value: object, mapping: Mapping) -> list[Any] | None:
    """The entries of a list, or of an object that only wraps one, as a page of GET /entries does."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    if any((mapping.field_for(name) and not mapping.is_spare(name)) or _is_opened(name, mapping) for name in value):
        return None
    lists = [item for item in value.values() if isinstance(item, list)]
    return lists[0] if len(lists) == 1 else None


def _is_opened(name: str, mapping: Mapping) -> bool:
    inside = f"{field_key(name)}."
    return any(key.startswith(inside) for key in mapping.columns)


def _leaves(name: str, value: object, mapping: Mapping, field: str | None, depth: int = 0) -> Iterator[_Leaf]:
    """A value, or if `--map` reaches into it, its parts under names such as `fault.code`. Spare parts are labels."""
    field = mapping.field_for(name) if not depth or field_key(name) in mapping.columns else field
    is_note = field == "labels" and field_key(name) != "labels"
    if isinstance(value, dict | list) and depth < values.MAX_DEPTH and (is_note or _is_opened(name, mapping)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{name}.{key}", item, mapping, IGNORED if field == IGNORED else "labels", depth + 1)
    else:
        yield name, field, value


def _record(given: dict[str, Any], mapping: Mapping) -> Record:
    record: Record = {}
    code_parts: dict[str, str] = {}
    leaves = [leaf for name, value in given.items() for leaf in _leaves(name, value, mapping, None)]
    has_code = any(field == "code" for _, field, _ in leaves)
    for name, field, value in leaves:
        if field is None and not has_code and field_key(name) in XID_FIELDS:
            field = field_key(name)
        if isinstance(value, str | int) and (translate := mapping.translator(name, field)):
            word = str(value).lower() if isinstance(value, bool) else str(value)
            value = value if (meaning := translate(word)) == word else meaning
        if field == IGNORED or (value == "" and field not in ("code", "end", *XID_FIELDS)):
            continue
        if field == "labels" and field_key(name) != "labels":
            record["labels"] = {**_object(record.get("labels")), name.removeprefix("labels."): value}
        elif field == "labels" and "labels" in record:
            record["labels"] = {**_object(record["labels"]), **_object(value)}
        elif field == "code" and len(mapping.code_parts) > 1 and field_key(name) in mapping.code_parts:
            code_parts[field_key(name)] = "" if value is None else _text(name, value)
        elif field in record:
            raise EntryError(field, "is given twice")
        else:
            record[field or name] = None if value == "" else value
    if code_parts:
        if "code" in record:
            raise EntryError("code", "is given twice")
        record["code"] = mapping.joined_code(code_parts)
    return record


def _text(name: str, value: object) -> str:
    try:
        return values.text(value)
    except ValueError as error:
        raise EntryError(name[:64], str(error)) from None


def _object(value: object) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise EntryError("labels", f"expected an object, got {quoted(value)}")
    return value or {}


def _advice(error: EntryError, given: object, mapping: Mapping) -> str:
    """Only where `--map` is the cure. A mistyped key or word has its own hint."""
    for name, value in given.items() if isinstance(given, dict) else ():
        field = mapping.field_for(name)
        if error.field != (field or name):
            continue
        if isinstance(value, dict) and value and (field is None or error.reason.endswith("got an object")):
            inner = map_flag(f"{name}.{next(iter(value))}", field or "FIELD")
            return f". To read a key inside it, use a flag such as {inner}"
        is_spare = isinstance(given, dict) and mapping.is_spare(name, type_of(given))
        if is_spare or (field is None and not get_close_matches(field_key(name), FIELDS, n=1, cutoff=0.8)):
            return f". Read it with {map_flag(name, 'FIELD')}, or keep it as a note with {map_flag(name, 'labels')}"
        if field in WORDS and isinstance(value, str) and is_foreign(field, value):
            return f". If it is another system's, {word_advice(name, field, value)}"
    return ""
