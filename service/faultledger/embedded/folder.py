"""The data folder: its lock, its secrets and options, and the file by which clients find the service."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import msgspec

from faultledger import files
from faultledger.data_folder import CONNECTION_FILE
from faultledger.embedded.leftovers import end_leftover
from faultledger.embedded.options import UpOptions
from faultledger.errors import UserError

_SECRETS_FILE, _OPTIONS_FILE, _LOCK_FILE = "secrets.json", "options.json", "up.lock"


class Secrets(msgspec.Struct):
    """What stays the same from one start to the next. A port changes only if something else took it."""

    postgres_password: str
    redis_password: str
    postgres_port: int | None = None
    redis_port: int | None = None
    token: str | None = None
    tokens: dict[str, str] = {}  # of `apply` and `page`


class ConnectionFile(msgspec.Struct, omit_defaults=True):
    api_url: str
    token: str
    database_url: str
    redis_url: str
    ca_file: str | None = None
    public_url: str | None = None


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.connection_file = self.path / CONNECTION_FILE

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Takes the folder for this process alone, and ends whatever a killed predecessor left running."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.path / _LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise UserError(f"cannot keep data in {self.path}: {cause}. Choose a folder with --data-dir.") from None
        with open(descriptor, "r+") as lock:
            if not _locked_soon(lock):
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

    def is_claimed(self) -> bool:
        with suppress(OSError), (self.path / _LOCK_FILE).open() as lock:
            return not files.lock(lock, shared=True)
        return False

    def load_options(self) -> UpOptions:
        file = self.path / _OPTIONS_FILE
        try:
            return msgspec.json.decode(file.read_bytes(), type=UpOptions)
        except (FileNotFoundError, NotADirectoryError):
            return UpOptions()
        except (OSError, msgspec.DecodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise UserError(f"cannot read {file}: {cause}. Fix it, or remove it and give the flags again") from None

    def save_options(self, options: UpOptions) -> None:
        if options.is_trial:
            (self.path / _OPTIONS_FILE).unlink(missing_ok=True)
        else:
            write_privately(self.path / _OPTIONS_FILE, options)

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
        write_privately(self.path / _SECRETS_FILE, saved)

    def announce(self, connection: ConnectionFile) -> None:
        write_privately(self.connection_file, connection)


def _locked_soon(lock: IO[str]) -> bool:
    """`is_claimed` holds it for a moment."""
    for _ in range(5):
        if files.lock(lock):
            return True
        time.sleep(0.02)
    return False


def write_privately(path: Path, value: msgspec.Struct) -> None:
    with files.replacing(path, mode=0o600, sole_writer=True) as file:
        if os.geteuid() == 0:  # root may write to the folder of an `up` that another account runs
            os.fchown(file.fileno(), path.parent.stat().st_uid, -1)
        file.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
