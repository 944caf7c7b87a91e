"""What the checks remember between runs, restarts and reboots: one small file."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from faultledger.node.saved import SavedFile

DEFAULT_FILE = Path("/var/lib/faultledger-agent/checks.json")


class Identity(Struct, omit_defaults=True):
    """What a driver last said of a GPU. It is kept while the GPU is lost, so that its names still resolve."""

    uuid: str | None = None
    serial: str | None = None
    instances: dict[int, str] = {}  # MIG index -> UUID


class CheckMemory(Struct, omit_defaults=True):
    """One check's own. Values are plain JSON."""

    boot_id: str = ""
    lasting: dict[str, Any] = {}
    this_boot: dict[str, Any] = {}


class ChecksState(Struct, omit_defaults=True):
    gpus: list[str] = []  # PCI addresses; a GPU's id is its place in this list
    identities: dict[str, Identity] = {}  # by PCI address
    driver: str | None = None
    open_faults: list[tuple[str, str]] = []  # (device or "", code)
    last_report: int = 0  # Unix microseconds
    checks: dict[str, CheckMemory] = {}


class StateFile(SavedFile[ChecksState]):
    def __init__(self, path: Path | None, *, read_only: bool = False) -> None:
        super().__init__(path, ChecksState, "the checks learn this node afresh", read_only=read_only)
