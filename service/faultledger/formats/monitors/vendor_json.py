"""What the readers of other systems' JSON share: checked access to parts, and one bad part failing alone."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from faultledger.formats.options import BadRecord, Items
from faultledger.formats.parsing import EntryError, loads
from faultledger.formats.sources.json_splitter import documents, is_blank
from faultledger.formats.sources.text import TOO_LONG, Source
from faultledger.model.entries import Entry
from faultledger.model.times import quoted

Object = dict[str, Any]
Results = Iterator[Entry | EntryError]

MAX_NOTE_CHARACTERS = 1000

_PAST_MICROS = re.compile(r"(?<=\.\d{6})\d+")


def read_objects(source: Source, convert: Callable[[Object], Results]) -> Items:
    for line, text in documents(source):
        if text is None:
            yield line, BadRecord(line, None, f"the line {TOO_LONG}")
        elif not is_blank(text):
            yield from numbered(line, _converted(text, convert))


def _converted(text: bytes, convert: Callable[[Object], Results]) -> Results:
    yield from convert(as_object(loads(text), None))


def numbered(line: int, results: Results) -> Items:
    for result in part(None, results):
        yield line, BadRecord(line, result.field, result.reason) if isinstance(result, EntryError) else result


def part(place: str | None, results: Iterable[Entry | EntryError]) -> Results:
    """Runs a generator. An error that ends it becomes its last result, and each error is told where it lies."""
    try:
        for result in results:
            yield _placed(place, result) if isinstance(result, EntryError) else result
    except EntryError as error:
        yield _placed(place, error)
    except RecursionError:
        yield EntryError(place, "is nested too deeply")


def _placed(place: str | None, error: EntryError) -> EntryError:
    return EntryError(".".join(filter(None, (place, error.field))) or None, error.reason)


def as_object(value: object, field: str | None) -> Object:
    if not isinstance(value, dict):
        raise EntryError(field, f"expected an object, got {quoted(value)}")
    return value


def as_list(value: object, field: str) -> list[Any]:
    """Go writes an empty list as null."""
    if not isinstance(value, list | None):
        raise EntryError(field, f"expected a list, got {quoted(value)}")
    return value or []


def required(given: Object, key: str) -> Any:
    if given.get(key) in (None, "", []):
        raise EntryError(key, "is required")
    return given[key]


def whole_micros(time: object) -> object:
    """Go writes nanoseconds. They are cut, not rounded, so that an event keeps the id that it was given."""
    return _PAST_MICROS.sub("", time) if isinstance(time, str) and ":" in time else time


def note(value: object) -> str | None:
    """Free text, made safe and short: a flaw in it is no reason to lose the fault that it describes."""
    if value is None or isinstance(value, dict | list):
        return None
    return str(value)[:MAX_NOTE_CHARACTERS].replace("\0", "").encode(errors="replace").decode() or None


def notes(given: Object) -> dict[str, str] | None:
    kept = {(note(key) or "").strip()[:64]: note(value) for key, value in list(given.items())[:200]}
    return {key: value for key, value in sorted(kept.items()) if key and value} or None
