"""Takes entries from a reader to the service, in batches."""

import tempfile
import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from faultledger.formats.entry_ids import StableIds
from faultledger.formats.options import Items, Rejection
from faultledger.model.entries import encode_entry

BATCH_ENTRIES = 2000
BATCH_BYTES = 4 * 2**20


class Parcel(NamedTuple):
    line: int
    body: bytes


def parcels(items: Items, origin: str) -> Iterator[Parcel | Rejection]:
    ids = StableIds(origin)
    for line, item in items:
        yield item if isinstance(item, Rejection) else Parcel(line, encode_entry(ids.give(item)))


def batches(source: Iterable[Parcel]) -> Iterator[list[Parcel]]:
    """If the source fails, what it gave before is still yielded."""
    batch: list[Parcel] = []
    size = 0
    try:
        for parcel in source:
            if batch and (len(batch) == BATCH_ENTRIES or size + len(parcel.body) > BATCH_BYTES):
                yield batch
                batch, size = [], 0
            batch.append(parcel)
            size += len(parcel.body)
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


class Backlog:
    """Reads on while the service is away, so that no pipe fills and no rotation is missed. What waits is on disk."""

    def __init__(self, source: Iterable[Parcel]) -> None:
        self._file = tempfile.TemporaryFile(prefix="faultledger-")  # noqa: SIM115
        self._changed = threading.Condition()
        self._sent = self._written = 0
        self._ended = False
        self._error: Exception | None = None
        threading.Thread(target=self._fill, args=[source], daemon=True).start()

    def _fill(self, source: Iterable[Parcel]) -> None:
        try:
            for parcel in source:
                with self._changed:
                    self._file.seek(self._written)
                    self._written += self._file.write(b"%d %s\n" % parcel)
                    self._changed.notify()
        except Exception as error:
            self._error = error
        with self._changed:
            self._ended = True
            self._changed.notify()

    def batches(self, *, wait: bool = True) -> Iterator[list[Parcel]]:
        """A batch counts as sent once the next is asked for."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._ended or self._sent < self._written or not wait)
                self._file.seek(self._sent)
                records = (record[:-1].partition(b" ") for record in self._file)
                batch = next(batches(Parcel(int(line), body) for line, _, body in records), None)
            if batch is None:
                break
            yield batch
            with self._changed:
                self._sent += sum(len(b"%d \n" % parcel.line) + len(parcel.body) for parcel in batch)
                if self._sent == self._written:
                    self._sent = self._written = self._file.truncate(0)
        if self._error and wait:
            raise self._error
