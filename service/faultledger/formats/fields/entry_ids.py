"""Ids for entries whose senders give none."""

from collections.abc import Callable
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec.structs import replace

from faultledger.formats.parsing import parse_entry
from faultledger.model.entries import Entry

_encode = msgspec.json.Encoder(order="deterministic").encode
_MAX_COUNTED = 100_000


def digest(*parts: object) -> str:
    return blake2b(_encode(msgspec.to_builtins(parts, str_keys=True)), digest_size=16).hexdigest()


def identified(fields: dict[str, Any], *context: object) -> Entry:
    """The id covers all of the content, so reading the same thing again is a duplicate and never a conflict."""
    entry = parse_entry(fields)
    return replace(entry, id=digest(replace(entry, at=None), *context))


class Occurrences:
    """Numbers things that are identical, so that each gets an id of its own. Only recent ones are remembered."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def count(self, key: str) -> int:
        if len(self._counts) >= _MAX_COUNTED:
            self._counts.clear()
        self._counts[key] = self._counts.get(key, 0) + 1
        return self._counts[key]


class StableIds:
    """Gives the entries of a file the same ids each time it is read, also after it has grown.

    An entry with a time is known by its content. One with none is known by `origin` and by all such entries above it,
    since the same words may well be news in another file or further down. The origin changes when a log is rotated.
    """

    def __init__(self, origin: Callable[[], str]) -> None:
        self._ask_origin = origin
        self._origin = self._trail = ""
        self._occurrences = Occurrences()

    def give(self, entry: Entry) -> Entry:
        if entry.id is not None:
            return entry
        if entry.time is None and entry.at is None:
            if self._origin != (origin := self._ask_origin()):
                self._origin, self._trail = origin, ascii(origin)
            self._trail = digest(self._trail, entry)
            return replace(entry, id=self._trail)
        content = digest(entry)
        return replace(entry, id=f"{content}-{self._occurrences.count(content)}")
