"""Opens what the user named: a file, or `-` for standard input."""

import io
import os
import stat
import time
from pathlib import Path
from typing import BinaryIO, Protocol

from faultledger.formats.options import FormatError

_POLL_SECONDS = 0.2
TAIL_BYTES = 256  # compared at every read, to notice a file that was emptied and has grown again


def open_input(path: str | Path) -> BinaryIO:
    """Unbuffered, so that a read returns what a pipe has, and holds no lock while it waits."""
    try:
        return open(0 if str(path) == "-" else path, "rb", buffering=0, closefd=str(path) != "-")
    except OSError as error:
        raise FormatError(f"cannot read {path}: {error.strerror}") from None


def is_regular(stream: BinaryIO) -> bool:
    return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)


class Watcher(Protocol):
    def begin(self, file: BinaryIO) -> None:
        """The log was rotated. Every line of the old file has been asked for, and none of the new one."""

    def was_read(self, file: BinaryIO, size: int, tail: bytes) -> None: ...


class GrowingFile(io.RawIOBase):
    """A log as one stream that never ends: it waits for more, and goes on after the file is renamed or truncated."""

    def __init__(self, path: str | Path, opened: BinaryIO, watcher: Watcher) -> None:
        self._watcher = watcher
        self._is_new = False
        self._path = path
        self._file = opened
        self._offset = 0
        self._tail = b""

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1, /) -> bytes:
        while True:
            if self._is_new:
                self._is_new = False
                self._watcher.begin(self._file)
            # Looked for first, so that all that was written to the old file before the switch is still read.
            is_replaced = self._is_replaced()
            kept = len(self._tail)
            found = os.pread(self._file.fileno(), kept + max(size, 1), self._offset - kept)
            is_truncated = not found.startswith(self._tail)
            if not is_truncated and len(found) > kept:
                self._offset += len(found) - kept
                self._tail = found[-TAIL_BYTES:]
                self._watcher.was_read(self._file, self._offset, self._tail)
                return found[kept:]
            if not (is_truncated or (is_replaced and self._reopen())):
                time.sleep(_POLL_SECONDS)
                continue
            ends_in_line = not self._tail.endswith(b"\n") and kept
            self._offset, self._tail, self._is_new = 0, b"", True
            if ends_in_line:
                return b"\n"

    def _is_replaced(self) -> bool:
        """While the new file is empty, the logger may still be writing to the old one."""
        try:
            named = os.stat(self._path)
        except OSError:
            return False
        return named.st_size > 0 and not os.path.samestat(named, os.fstat(self._file.fileno()))

    def _reopen(self) -> bool:
        try:
            opened = open(self._path, "rb")  # noqa: SIM115
        except FileNotFoundError:
            return False
        self._file.close()
        self._file = opened
        return True
