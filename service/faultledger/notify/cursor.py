"""The last `seq` that a follower has dealt with, kept in a file."""

import hashlib
from pathlib import Path

import msgspec

from faultledger.consumers.state_file import LockedStateFile
from faultledger.data_folder import default_state_dir
from faultledger.errors import UserError


class _Saved(msgspec.Struct):
    cluster: str
    seq: int


def default_cursor_file(*identity: object) -> Path:
    """One file for each distinct follower, so that the same command line carries on where it stopped."""
    return default_state_dir() / f"follow-{hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]}.json"


class Cursor:
    """Held by one process at a time, since two would each deliver every decision."""

    def __init__(self, path: Path, cluster: str) -> None:
        self.path = path
        self._cluster = cluster
        self._file = LockedStateFile(path, _Saved, holder="follower", noun="cursor")

    def load(self) -> int | None:
        saved = self._file.load()
        if saved and saved.cluster != self._cluster:
            raise UserError(f"{self.path} is a cursor of cluster '{saved.cluster}', not of '{self._cluster}'")
        return saved.seq if saved else None

    def save(self, seq: int) -> None:
        self._file.save(_Saved(self._cluster, seq))
