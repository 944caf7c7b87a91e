"""A small JSON file that is replaced whole, so that a crash or a reboot leaves the old one or the new."""

import logging
import os
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

T = TypeVar("T")

log = logging.getLogger(__name__)


class SavedFile(Generic[T]):
    """Trouble with the file never stops the agent: a disk that has gone read-only is one of its findings."""

    def __init__(self, path: Path | None, kind: type[T], if_lost: str, *, read_only: bool = False) -> None:
        self._path, self._kind, self._if_lost, self._read_only = path, kind, if_lost, read_only
        self._saved = b""
        self._failing = False

    def load(self) -> T:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=self._kind) if self._path else self._kind()
        except FileNotFoundError:
            return self._kind()
        except (OSError, ValueError, msgspec.DecodeError) as error:
            log.warning("%s cannot be read, so %s: %s", self._path, self._if_lost, error)
            return self._kind()

    def save(self, value: T) -> bool:
        """Whether the value is on the disk."""
        if self._path is None or self._read_only:
            return False
        if (data := msgspec.json.encode(value)) == self._saved:
            return True
        try:
            _replace(self._path, data)
        except OSError as error:
            if not self._failing:
                log.warning("%s cannot be written: %s", self._path, error)
            self._saved, self._failing = b"", True
        else:
            self._saved, self._failing = data, False
        return not self._failing


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(path.name + ".new")
    path.parent.mkdir(parents=True, exist_ok=True)
    with draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
