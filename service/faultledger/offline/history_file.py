"""A file of entries as a log: in time order, numbered, and without duplicates."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from faultledger.core.upgrades import older_version
from faultledger.errors import UserError
from faultledger.formats.options import BadRecord, Items, ReadOptions
from faultledger.formats.reading import read
from faultledger.formats.sources.files import is_regular, open_input
from faultledger.model.entries import Checkpoint, EngineVersion, Entry, PolicyChange
from faultledger.model.times import quoted, to_micros
from faultledger.offline.repeated_ids import IdCensus, RepeatedIds
from faultledger.offline.time_sort import Row, TimeSort
from faultledger.progress import Progress, unwatched, watched

BATCH_ROWS = 10_000
_BEFORE_ALL = -1  # the time of the lines above the first that has one


class HistoryFile:
    """Entering reads the whole file, since its last line may be its earliest. `entries` can then be run many times."""

    def __init__(
        self,
        path: str | Path,
        format: str | None = None,
        options: ReadOptions | None = None,
        on_rejection: Callable[[BadRecord], None] = lambda _: None,
        progress: Progress = unwatched,
    ) -> None:
        self._path = path
        self._format = format
        self._options = dataclasses.replace(options or ReadOptions(), history=True)
        self._on_rejection = on_rejection
        self._progress = progress
        self._suspects: set[int] | None = set()
        self._judged = 0  # rows whose repeats have been counted, in this or an earlier pass
        self.is_export = False
        self.has_seal = False
        self.older_engine: int | None = None  # the first earlier version that an export shows
        self.cluster: str | None = None
        self.count = 0
        self.timed = False
        self.first_at = 0
        self.last_at = 0
        self.rejected = 0
        self.duplicates = 0

    def __enter__(self) -> Self:
        self._rows = TimeSort()
        try:
            self._read()
        except BaseException:
            self._rows.close()
            raise
        return self

    def _read(self) -> None:
        try:
            with closing(IdCensus()) as census, open_input(self._path) as stream:
                size = os.fstat(stream.fileno()).st_size if is_regular(stream) else 0
                for batch in self._batches(read(stream, self._format, self._options)):
                    self._store(batch, census)
                    self._progress(stream.tell() if size else self.count, size)
                if not self.is_export:
                    self._suspects = census.repeated()
        except OSError as error:
            raise UserError(f"cannot read and sort {self._path} (TMPDIR holds a copy): {error.strerror}") from None

    def __exit__(self, *_: object) -> None:
        self._rows.close()

    def _reject(self, rejection: BadRecord) -> None:
        self.rejected += 1
        self._on_rejection(rejection)

    def _batches(self, items: Items) -> Iterator[list[Row]]:
        batch: list[Row] = []
        at = _BEFORE_ALL
        for line, item in items:
            if isinstance(item, BadRecord):
                self._reject(item)
                continue
            if moment := item.at or item.time:
                at = to_micros(moment)
            batch.append((at, line, item))
            if len(batch) == BATCH_ROWS:
                yield batch
                batch = []
        if batch:
            yield batch

    def _store(self, batch: list[Row], census: IdCensus) -> None:
        if not self.count:
            opening = batch[0][2]
            self.is_export = isinstance(opening, EngineVersion | Checkpoint)
            self.cluster = opening.cluster if isinstance(opening, EngineVersion) else None
        for _, _, entry in batch if self.is_export else ():
            self.older_engine = self.older_engine or older_version(entry)
            self.has_seal = self.has_seal or (isinstance(entry, Checkpoint) and entry.seal is not None)
        self.count += len(batch)
        census.add([row[2] for row in batch])
        self._rows.add(batch)
        if (earliest := next((at for at, _, _ in batch if at != _BEFORE_ALL), None)) is not None:
            self.first_at = min(self.first_at, earliest) if self.timed else earliest
            self.last_at = max(self.last_at, batch[-1][0])
            self.timed = True

    def entries(
        self,
        first_position: int = 1,
        policy: dict[str, Any] | None = None,
        until: int | None = None,
        *,
        with_seals: bool = False,
        progress: Progress = unwatched,
    ) -> Iterator[tuple[int, int, Entry]]:
        """(position, at, entry). An export keeps its positions, and `policy` takes the place of each that it logged."""
        is_export, first_at = self.is_export, self.first_at
        position = 0 if is_export else first_position - 1
        rows = self._new_rows()
        for at, _, entry in rows if progress is unwatched else watched(rows, self.count, progress):
            if at == _BEFORE_ALL:
                at = first_at
            if until is not None and at > until:
                return
            if is_export and position and isinstance(entry, Checkpoint):
                # Any other opens the next of several archives, and only restates what the fold has reached.
                if entry.seal and with_seals:
                    yield position, at, entry
                continue
            position += 1
            if is_export:
                position = max(position, entry.position or 0)
                if policy is not None and isinstance(entry, PolicyChange):
                    entry = replace(entry, policy=policy)
            yield position, at, entry

    def _new_rows(self) -> Iterable[Row]:
        return self._rows if self._suspects == set() else self._without_repeats()

    def _without_repeats(self) -> Iterator[Row]:
        repeats = RepeatedIds(self._suspects)
        for number, row in enumerate(self._rows, 1):
            _, line, entry = row
            verdict = repeats.judge(entry)
            if verdict == "new":
                yield row
            elif number > self._judged:
                self._judged = number
                if verdict == "duplicate":
                    self.duplicates += 1
                else:
                    reason = f"conflict: another entry has the id {quoted(entry.id)}, the same source and other content"
                    self._reject(BadRecord(line, "id", reason))
