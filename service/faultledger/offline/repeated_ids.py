"""Finds the entries of a file that repeat a (source, id), in bounded memory."""

import tempfile
from array import array
from bisect import bisect_left
from collections import Counter, OrderedDict
from itertools import pairwise
from typing import Literal

from msgspec.structs import replace

from faultledger.formats.fields.entry_ids import digest
from faultledger.model.entries import Entry

MAX_REMEMBERED = 100_000
HASHES_AT_ONCE = 50_000

_SLICES = 256
_SLICE_STARTS = range(-(2**63), 2**63, 2**64 // _SLICES)
_HASH_BYTES = 8


class IdCensus:
    """Notes a hash of every id on disk. A slice of the hashes at a time then shows which occur more than once."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="faultledger-")  # noqa: SIM115
        self._slice_bounds: list[array[int]] = []
        self._count = 0

    def add(self, entries: list[Entry]) -> None:
        hashes = sorted([hash((entry.source, entry.id)) for entry in entries if entry.id is not None])
        bounds = [*(bisect_left(hashes, start) for start in _SLICE_STARTS), len(hashes)]
        self._slice_bounds.append(array("q", [self._count + bound for bound in bounds]))
        self._file.write(array("q", hashes))
        self._count += len(hashes)

    def repeated(self) -> set[int] | None:
        """None when there are too many to keep."""
        repeated: set[int] = set()
        # A small file is done in a few wide slices.
        step = max(1, min(_SLICES, _SLICES * HASHES_AT_ONCE // max(self._count, 1)))
        for first, last in pairwise([*range(0, _SLICES, step), _SLICES]):
            hashes = array("q")
            for bounds in self._slice_bounds:
                self._file.seek(bounds[first] * _HASH_BYTES)
                hashes.frombytes(self._file.read((bounds[last] - bounds[first]) * _HASH_BYTES))
            if len(set(hashes)) < len(hashes):
                repeated.update(key for key, count in Counter(hashes).items() if count > 1)
            if len(repeated) > MAX_REMEMBERED:
                return None
        return repeated

    def close(self) -> None:
        self._file.close()


class RepeatedIds:
    """Remembers only the ids that the census saw twice, or failing that the most recent ones."""

    def __init__(self, suspects: set[int] | None) -> None:
        self._suspects = suspects
        self._contents: OrderedDict[tuple[str | None, str, str | None], str] = OrderedDict()

    def judge(self, entry: Entry) -> Literal["new", "duplicate", "conflict"]:
        if entry.id is None:
            return "new"
        key = entry.source, entry.id, entry.sent_by  # in an export, a bound token's ids are its own
        if self._suspects is not None and hash(key[:2]) not in self._suspects:
            return "new"
        content = digest(replace(entry, at=None, position=None, sent_by=None))
        if (earlier := self._contents.get(key)) is not None:
            return "duplicate" if earlier == content else "conflict"
        self._contents[key] = content
        if len(self._contents) > MAX_REMEMBERED:
            self._contents.popitem(last=False)
        return "new"
