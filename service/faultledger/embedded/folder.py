"""The data folder: its lock, its secrets, and the file by which clients find the service."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from faultledger import files
from faultledger.data_folder import CONNECTION_FILE
from faultledger.embedded.leftovers import end_leftover
from faultledger.errors import UserError

_SECRETS_FILE = "secrets.json"


class Secrets(msgspec.Struct):
    """What stays the same from one start to the next. A port changes only if something else took it."""

    postgres_password: str
    redis_password: str
    postgres_port: int | None = None
    redis_port: int | None = None
    token: str | None = None


class ConnectionFile(msgspec.Struct):
    api_url: str
    token: str
    database_url: str
    redis_url: str


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.connection_file = self.path / CONNECTION_FILE

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Takes the folder for this process alone, and ends whatever a killed predecessor left running."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.path / "up.lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise UserError(f"cannot keep data in {self.path}: {cause}. Choose a folder with --data-dir.") from None
        with open(descriptor, "r+") as lock:
            if not files.lock(lock):
                raise UserError(
                    f"another `faultledger up` (pid {lock.read().strip()}) is already running on {self.path}. "
                    "Stop it, or choose another folder with --data-dir."
                )
            lock.truncate()
            print(os.getpid(), file=lock, flush=True)
            self.connection_file.unlink(missing_ok=True)
            for pid_file in sorted(self.path.glob("run/*.pid"), key=lambda file: file.stem in ("postgres", "redis")):
                end_leftover(pid_file)
                pid_file.unlink()
            yield

    def load_secrets(self) -> Secrets:
        file = self.path / _SECRETS_FILE
        if not file.exists() and not (self.path / "postgres").exists():
            return Secrets(postgres_password=secrets.token_hex(24), redis_password=secrets.token_hex(24))
        try:
            return msgspec.json.decode(file.read_bytes(), type=Secrets)
        except (OSError, msgspec.DecodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise UserError(f"cannot read {file}, which holds the password of the database: {cause}") from None

    def save_secrets(self, saved: Secrets) -> None:
        _write_privately(self.path / _SECRETS_FILE, saved)

    def announce(self, connection: ConnectionFile) -> None:
        _write_privately(self.connection_file, connection)


def _write_privately(path: Path, value: msgspec.Struct) -> None:
    with files.replacing(path, mode=0o600, sole_writer=True) as file:
        file.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
