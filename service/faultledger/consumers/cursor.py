"""The last `seq` that a follower has dealt with, kept in a file."""

import fcntl
import hashlib
import os
from pathlib import Path

import msgspec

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
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._lock = Path(f"{path}.lock").open("w")  # noqa: SIM115
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another follower is using the cursor {path}") from None
        except OSError as error:
            raise UserError(f"cannot keep a cursor in {path}: {error.strerror}") from None

    def load(self) -> int | None:
        try:
            content = self.path.read_bytes()
            if not content.strip():
                return None
            saved = msgspec.json.decode(content, type=_Saved)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise UserError(f"cannot read the cursor {self.path}: {error.strerror}") from None
        except msgspec.DecodeError:
            raise UserError(f"{self.path} is not a cursor; name another file, or delete it to start anew") from None
        if saved.cluster != self._cluster:
            raise UserError(f"{self.path} is a cursor of cluster '{saved.cluster}', not of '{self._cluster}'")
        return saved.seq

    def save(self, seq: int) -> None:
        draft = Path(f"{self.path}.new")
        try:
            with draft.open("wb") as file:
                file.write(msgspec.json.encode(_Saved(self._cluster, seq)) + b"\n")
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path)
        except OSError as error:
            raise UserError(f"cannot save the cursor {self.path}: {error.strerror}") from None
