"""A small JSON file that is replaced whole, so that a crash or a reboot leaves the old one or the new."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from faultledger.files import replacing

T = TypeVar("T")

_MAX_BYTES = 2**26

log = logging.getLogger(__name__)


class SavedFile(Generic[T]):
    """Trouble with the file never stops the agent: a disk that has gone read-only is one of its findings."""

    def __init__(
        self, path: Path | None, kind: type[T], if_lost: str, *, read_only: bool = False, mode: int = 0o666
    ) -> None:
        self._path, self._kind, self._if_lost, self._read_only = path, kind, if_lost, read_only
        self._mode, self._saved = mode, b""
        self._failing = False

    def load(self, salvage: Callable[[dict[str, Any]], T] | None = None) -> T:
        """`salvage` makes the value from the file's object. Without it, any bad value loses the whole file."""
        if self._path is None or not os.path.lexists(self._path):
            return self._kind()
        try:
            if not self._path.is_file() or self._path.stat().st_size > _MAX_BYTES:  # to open a pipe would block
                raise ValueError("it is not a plain file of a likely size")
            data = self._path.read_bytes()
            if salvage:
                return salvage(msgspec.json.decode(data, type=dict[str, Any]))
            return msgspec.json.decode(data, type=self._kind)
        except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
            log.warning("%s cannot be read, so %s: %s", self._path, self._if_lost, error)
        if os.path.isdir(self._path) and not self._read_only:  # no file can replace a folder
            with suppress(OSError):
                self._path.rename(self._path.with_name(f"{self._path.name}.damaged-{os.urandom(4).hex()}"))
        return self._kind()

    def save(self, value: T) -> bool:
        """Whether the value is on the disk."""
        if self._path is None or self._read_only:
            return False
        if (data := msgspec.json.encode(value)) == self._saved:
            return True
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(self._path, mode=self._mode, sole_writer=True) as file:
                file.write(data)
        except OSError as error:
            if not self._failing:
                log.warning("%s cannot be written: %s", self._path, error)
            self._saved, self._failing = b"", True
        else:
            self._saved, self._failing = data, False
        return not self._failing
