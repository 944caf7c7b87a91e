"""Readers of single values and of objects, shared by entries and policies. Scalars may all arrive as text."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from faultledger.model.names import nearest
from faultledger.model.times import as_number, parse_duration, quoted, span

T = TypeVar("T")
Reader = Callable[[object], T]
Path = tuple[str | int, ...]

MAX_NAME_BYTES = 256
MAX_TEXT_BYTES = 65_536
MAX_DEPTH = 8

_WHOLE_NUMBER = re.compile(r"\d+\.0+", re.ASCII)
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


class Number(str):
    """A JSON number with a point or an exponent, as typed: the code 80E01801 is no float."""

    __slots__ = ()


class BadValue(ValueError):
    def __init__(self, reason: str, path: Path = ()) -> None:
        super().__init__(reason, path)
        self.reason = reason
        self.path = path

    @property
    def place(self) -> str:
        return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path).removeprefix(".")

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}" if self.path else self.reason


def read_at(step: str | int, read: Reader[T], value: object) -> T:
    """Reads a part, so that an error says where the part is."""
    try:
        return read(value)
    except ValueError as error:
        raise placed(step, error) from None


def placed(step: str | int, error: ValueError) -> BadValue:
    return BadValue(error.reason, (step, *error.path)) if isinstance(error, BadValue) else BadValue(str(error), (step,))


def unknown_field(key: object, known: Collection[str]) -> BadValue:
    hint = nearest(str(key), known) or f": use {', '.join(known)}"
    return BadValue(f"unknown field {quoted(key)}{hint}", (_step(key),))


def text(value: object, limit: int = MAX_TEXT_BYTES) -> str:
    if type(value) is str and len(value) <= limit and value.isascii() and "\0" not in value:
        return value
    if isinstance(value, int | float) and as_number(value) is not None:
        value = repr(value)
    if not isinstance(value, str):
        raise ValueError(f"expected text, got {quoted(value)}")
    if "\0" in value:
        raise ValueError("contains a NUL character")
    try:
        size = len(value.encode())
    except UnicodeEncodeError:
        raise ValueError("contains a lone surrogate, which is not valid Unicode") from None
    if size > limit:
        raise ValueError(f"is {size} bytes long; the limit is {limit}")
    return str(value)


def name_or_none(value: object) -> str | None:
    if type(value) is str and len(value) <= MAX_NAME_BYTES and value.isascii() and "\0" not in value:
        return value.strip() or None
    if type(value) is not str and isinstance(value, Number | float) and _WHOLE_NUMBER.fullmatch(str(value)):
        value = str(value).partition(".")[0]
    return text(value.strip() if isinstance(value, str) else value, MAX_NAME_BYTES) or None


def name(value: object) -> str:
    if found := name_or_none(value):
        return found
    raise ValueError("is empty")


def micros(value: object) -> int:
    """A duration, as the core counts it."""
    return span(parse_duration(value))


def boolean(value: object) -> bool:
    if isinstance(value, str | int) and (found := _BOOLEANS.get(str(value).strip().lower())) is not None:
        return found
    raise ValueError(f"expected true or false, got {quoted(value)}")


def integer(least: int, most: int = 2**53) -> Reader[int]:
    def read(value: object) -> int:
        if type(value) is int and least <= value <= most:
            return value
        found = as_number(value)
        if found is None or found != found.to_integral_value():
            raise ValueError(f"expected a whole number, got {quoted(value)}")
        if not least <= found <= most:
            raise ValueError(f"{quoted(value)} is out of range: {least} to {most}")
        return int(found)

    return read


def number(least: float, most: float) -> Reader[float]:
    def read(value: object) -> float:
        found = as_number(value)
        if found is None or not least <= float(found) <= most:
            raise ValueError(f"expected a number from {least:g} to {most:g}, got {quoted(value)}")
        return float(found)

    return read


def one_of(*choices: str) -> Reader[str]:
    by_key = {choice.lower(): choice for choice in choices}

    def read(value: object) -> str:
        word = value.strip() if isinstance(value, str) else ""
        if found := by_key.get(word.lower()):
            return found
        raise ValueError(f"{quoted(value)} is not one of {', '.join(choices)}{nearest(word, choices)}")

    return read


def optional(read: Reader[T]) -> Reader[T | None]:
    return lambda value: None if value is None else read(value)


def list_of(read: Reader[T], most: int, least: int = 0) -> Reader[tuple[T, ...]]:
    """A lone scalar counts as a list of one."""

    def read_list(value: object) -> tuple[T, ...]:
        if type(value) is not list and isinstance(value, Mapping):
            raise ValueError("expected a list, got an object")
        items = value if isinstance(value, list | tuple) else () if value is None else (value,)
        if len(items) > most:
            raise ValueError(f"has {len(items)} items; the limit is {most}")
        if len(items) < least:
            raise ValueError("is empty")
        found: list[T] = []
        try:
            for item in items:
                found.append(read(item))
        except ValueError as error:
            raise placed(len(found), error) from None
        return tuple(found)

    return read_list


def mapping(value: object) -> Mapping[Any, Any]:
    if type(value) is not dict and not isinstance(value, Mapping):
        raise ValueError(f"expected an object, got {quoted(value)}")
    return value


def map_of(read_key: Reader[Any], read: Reader[T], most: int) -> Reader[dict[Any, T]]:
    def read_map(value: object) -> dict[Any, T]:
        items = mapping(value)
        if len(items) > most:
            raise ValueError(f"has {len(items)} items; the limit is {most}")
        return {read_at(_step(key), read_key, key): read_at(_step(key), read, item) for key, item in items.items()}

    return read_map


def fields(readers: Mapping[str, Reader[Any]], required: Collection[str] = ()) -> Reader[dict[str, Any]]:
    def read_fields(value: object) -> dict[str, Any]:
        found = {}
        for key, item in mapping(value).items():
            if key not in readers:
                raise unknown_field(key, readers)
            found[key] = read_at(key, readers[key], item)
        for key in required:
            if found.get(key) is None:
                raise BadValue("is required", (key,))
        return found

    return read_fields


def plain(value: object, depth: int = MAX_DEPTH) -> Any:
    """Free-form data as JSON can store it. A number that would not be written back as typed stays text."""
    if depth < 0:
        raise ValueError(f"is nested over {MAX_DEPTH} deep")
    if isinstance(value, Mapping):
        return map_of(name, lambda item: plain(item, depth - 1), 100_000)(value)
    if isinstance(value, list | tuple):
        return list(list_of(lambda item: plain(item, depth - 1), 100_000)(value))
    if isinstance(value, Number) and repr(float(value)) == value:
        return float(value)
    if value is None or (isinstance(value, int) and abs(value) < 2**53):
        return value
    return value if isinstance(value, float) and as_number(value) is not None else text(value)


def _step(key: object) -> str:
    """A key as an error may repeat it."""
    word = str(key)[:64]
    return word if word.isprintable() else ascii(word)[1:-1]
