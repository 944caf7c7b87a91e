"""What the checks remember between runs, restarts and reboots: one small file."""

import logging
import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

DEFAULT_FILE = Path("/var/lib/faultledger-agent/checks.json")

log = logging.getLogger(__name__)


class Identity(Struct, omit_defaults=True):
    """What a driver last said of a GPU. It is kept while the GPU is lost, so that its names still resolve."""

    uuid: str | None = None
    serial: str | None = None
    instances: dict[int, str] = {}  # MIG index -> UUID


class Memory(Struct, omit_defaults=True):
    """One check's own. Values are plain JSON."""

    boot_id: str = ""
    lasting: dict[str, Any] = {}
    this_boot: dict[str, Any] = {}


class State(Struct, omit_defaults=True):
    gpus: list[str] = []  # PCI addresses; a GPU's id is its place in this list
    identities: dict[str, Identity] = {}  # by PCI address
    driver: str | None = None
    open_faults: list[tuple[str, str]] = []  # (device or "", code)
    last_report: int = 0  # Unix microseconds
    checks: dict[str, Memory] = {}


class StateFile:
    """Trouble with the file never stops the checks: a disk that has gone read-only is one of their findings."""

    def __init__(self, path: Path | None, *, read_only: bool = False) -> None:
        self._path, self._read_only = path, read_only
        self._saved = b""
        self._failing = False

    def load(self) -> State:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=State) if self._path else State()
        except FileNotFoundError:
            return State()
        except (OSError, ValueError, msgspec.DecodeError) as error:
            log.warning("%s cannot be read, so the checks learn this node afresh: %s", self._path, error)
            return State()

    def save(self, state: State) -> None:
        if self._path is None or self._read_only or (data := msgspec.json.encode(state)) == self._saved:
            return
        draft = self._path.with_name(self._path.name + ".new")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path)
        except OSError as error:
            if not self._failing:
                log.warning("%s cannot be written: %s", self._path, error)
            self._failing = True
        else:
            self._saved, self._failing = data, False
