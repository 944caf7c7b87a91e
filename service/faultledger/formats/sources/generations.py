"""Tells apart the files that a followed log's name has stood for, also after a restart.

A line with no id and no time is known by its file and the lines above it. After a rotation the same words at the same
place are news, and after a restart they are not. Only a record of what was read can tell which has happened.
"""

import fcntl
import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from faultledger.data_folder import default_state_dir
from faultledger.files import replacing
from faultledger.formats.fields.entry_ids import digest
from faultledger.formats.sources.files import TAIL_BYTES

_KEPT = 16
# A log this short may well be written again, byte for byte, after it is emptied.
_SHORT_BYTES = 4096
_ROTATED_SUFFIX = re.compile(r"[.-]\d[\d_-]*(?:\.\w+)?")
_FS_IOC_GETVERSION = 0x80087601


class Generation(msgspec.Struct):
    origin: str
    number: int = 0
    inode: tuple[int, int] = (0, 0)
    size: int = 0  # as far as it was read
    tail: str = digest(b"")
    modified: int = 0
    last_copy: int = 0

    @property
    def rotation(self) -> str:
        return self.origin if self.number else ""


class Generations:
    """The first file under a name has the path alone for its origin, as a file that is sent once has."""

    def __init__(self, path: str, note: Callable[[str], None]) -> None:
        self._path = Path(path).absolute()
        self._real_path = path if path == "-" else os.path.realpath(path)
        self._record = default_state_dir() / f"send-{digest(os.fsencode(self._path))}.json"
        self._note = note
        self._known = _load(self._record)
        self._is_saved = True

    def current(self) -> Generation:
        return self._known[-1]

    def resume(self, file: BinaryIO) -> None:
        if not self._known:
            self._known = [Generation(self._real_path, 0, _inode(file))]
            self._save()
        elif not _is_still(self._known[-1], file) or self._was_copied_and_emptied(file):
            self.begin(file)
        elif (now := os.fstat(file.fileno())).st_size == self._known[-1].size > 0 and self._was_written(file):
            self._note(
                f"{self._path} was touched or written anew, and holds what it held, so its lines count as sent. "
                "If they are news, pipe them into `faultledger send -`."
            )
            self._known[-1].modified = now.st_mtime_ns

    def to_send_once(self, file: BinaryIO) -> Generation:
        """A file that was followed, under this name or before a rotation renamed it, keeps the ids that it had then."""
        if self._known:
            self.resume(file)
            size = os.fstat(file.fileno()).st_size
            self.was_read(file, size, _tail(file, size))
            return self.current()
        followed = (known for record in self._record.parent.glob("send-*.json") for known in _load(record))
        return next((known for known in followed if known.size and _is_still(known, file)), Generation(self._real_path))

    def begin(self, file: BinaryIO) -> None:
        """Followers of one log, for several clusters, come to the same origin."""
        number, inode = self._known[-1].number + 1, _inode(file)
        self._known = [*self._known[1 - _KEPT :], Generation(f"{self._path}#{number}#{inode[0]}", number, inode)]
        self._save()

    def was_read(self, file: BinaryIO, size: int, tail: bytes) -> None:
        current = self._known[-1]
        if size >= current.size:
            current.size, current.tail, current.modified = size, digest(tail), os.fstat(file.fileno()).st_mtime_ns
            current.last_copy = self._last_copy() if size <= _SHORT_BYTES else 0
            self._save()

    def _was_written(self, file: BinaryIO) -> bool:
        return os.fstat(file.fileno()).st_mtime_ns != self._known[-1].modified

    def _was_copied_and_emptied(self, file: BinaryIO) -> bool:
        """As logrotate's `copytruncate` does. If the same lines have come again, only the copy shows it."""
        current = self._known[-1]
        return 0 < current.size <= _SHORT_BYTES and self._was_written(file) and self._last_copy() > current.last_copy

    def _last_copy(self) -> int:
        name, latest = self._path.name, 0
        with suppress(OSError), os.scandir(self._path.parent) as siblings:
            for sibling in siblings:
                if sibling.name.startswith(name) and _ROTATED_SUFFIX.fullmatch(sibling.name, len(name)):
                    with suppress(FileNotFoundError):
                        latest = max(latest, sibling.stat().st_mtime_ns)
        return latest

    def _save(self) -> None:
        """Faults must still be sent from a node whose disk is full or has become read-only."""
        try:
            self._record.parent.mkdir(parents=True, exist_ok=True)
            with replacing(self._record, sync=False) as file:  # a busy disk must not hold faults up
                file.write(json.dumps(msgspec.to_builtins(self._known)).encode())
        except OSError as error:
            if self._is_saved:
                self._note(
                    f"Cannot note rotations in {self._record.parent}: {error.strerror}. After a restart, lines with no "
                    "id and no time may be sent twice or not at all. Set XDG_STATE_HOME to a writable folder."
                )
            self._is_saved = False


def _load(record: Path) -> list[Generation]:
    try:
        return msgspec.convert(json.loads(record.read_bytes()), list[Generation])
    except (OSError, ValueError):
        return []


def _is_still(known: Generation, file: BinaryIO) -> bool:
    return known.inode == _inode(file) and known.tail == digest(_tail(file, known.size))


def _tail(file: BinaryIO, size: int) -> bytes:
    return os.pread(file.fileno(), min(size, TAIL_BYTES), max(size - TAIL_BYTES, 0))


def _inode(file: BinaryIO) -> tuple[int, int]:
    """A new file often gets the number of one just deleted. Most file systems count such uses."""
    uses = 0
    with suppress(OSError):
        uses = int.from_bytes(fcntl.ioctl(file.fileno(), _FS_IOC_GETVERSION, bytes(8))[:4], sys.byteorder)
    return os.fstat(file.fileno()).st_ino, uses
