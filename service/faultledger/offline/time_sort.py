"""A stable sort by time that keeps its rows in a temporary file, so that memory does not grow with their number."""

import heapq
import os
import tempfile
from collections.abc import Iterator
from itertools import chain, pairwise, starmap
from operator import itemgetter

import msgspec

from faultledger.model.entries import Entry

Row = tuple[int, int, Entry]  # time, line, entry

_BLOCK_ROWS = 128
_SIZE_BYTES = 8
_time = itemgetter(0)
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(list[Row]).decode


class TimeSort:
    """Each batch is sorted and written out. Batches that follow in time form one run, and runs are merged."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="faultledger-")  # noqa: SIM115
        self._run_starts: list[int] = []
        self.size = 0
        self._latest = 0

    def add(self, batch: list[Row]) -> None:
        if not batch:
            return
        batch.sort(key=_time)
        if not self._run_starts or batch[0][0] < self._latest:
            self._run_starts.append(self.size)
        self._latest = batch[-1][0]
        for start in range(0, len(batch), _BLOCK_ROWS):
            block = _encode(batch[start : start + _BLOCK_ROWS])
            self.size += self._file.write(len(block).to_bytes(_SIZE_BYTES) + block)
        self._file.flush()

    @property
    def is_one_run(self) -> bool:
        return len(self._run_starts) == 1

    @property
    def layout(self) -> tuple[list[int], int]:
        """All that a fork, which shares the file, must hand over for this one to read what it has added."""
        return self._run_starts, self.size

    @layout.setter
    def layout(self, layout: tuple[list[int], int]) -> None:
        self._run_starts, self.size = layout

    def __iter__(self) -> Iterator[Row]:
        runs = list(starmap(self.between, pairwise([*self._run_starts, self.size])))
        return runs[0] if len(runs) == 1 else iter(heapq.merge(*runs, key=_time))

    def between(self, start: int, end: int) -> Iterator[Row]:
        """The rows that were added while `size` went from the one to the other."""
        return chain.from_iterable(self._blocks(start, end))

    def _blocks(self, place: int, end: int) -> Iterator[list[Row]]:
        while place < end:
            size = int.from_bytes(os.pread(self._file.fileno(), _SIZE_BYTES, place))
            yield _decode(os.pread(self._file.fileno(), size, place + _SIZE_BYTES))
            place += _SIZE_BYTES + size

    def close(self) -> None:
        self._file.close()
