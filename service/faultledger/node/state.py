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
    model: str | None = None
    switched: bool = False  # its NVLinks go to NVSwitches


class Npu(Struct, omit_defaults=True):
    """An Ascend chip, as it was last seen."""

    address: str | None = None
    model: str | None = None
    serial: str | None = None


class ListedGpu(Struct, omit_defaults=True):
    """A whole device, as the service's inventory has it."""

    id: str
    address: str | None = None
    uuid: str | None = None


class CheckMemory(Struct, omit_defaults=True):
    """One check's own. Values are plain JSON."""

    boot_id: str = ""
    lasting: dict[str, Any] = {}
    this_boot: dict[str, Any] = {}


class ChecksState(Struct, omit_defaults=True):
    gpus: list[str] = []  # PCI addresses; a GPU's id is its place in this list, unless `other_ids` has it
    other_ids: dict[str, str] = {}  # by PCI address; the address itself where the id cannot be known
    listed: list[ListedGpu] = []
    lowered: bool = False  # the last change to the length of `listed` was an operator's
    identities: dict[str, Identity] = {}  # by PCI address
    npus: dict[str, Npu] = {}  # by id
    driver: str | None = None
    open_faults: list[tuple[str, str]] = []  # (device or "", code)
    last_report: int = 0  # Unix microseconds
    checks: dict[str, CheckMemory] = {}

    @property
    def gpu_ids(self) -> dict[str, str]:
        """By PCI address."""
        return {address: self.other_ids.get(address, str(place)) for place, address in enumerate(self.gpus)}

    def set_gpus(self, ids: dict[str, str]) -> None:
        self.gpus = list(ids)
        self.other_ids = {address: id for place, (address, id) in enumerate(ids.items()) if id != str(place)}


class StateFile(SavedFile[ChecksState]):
    def __init__(self, path: Path | None, *, read_only: bool = False) -> None:
        super().__init__(path, ChecksState, "the checks learn this node afresh", read_only=read_only)
