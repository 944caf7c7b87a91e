"""What `nvml_probe` prints."""

from enum import IntEnum

from msgspec import Struct


class NvmlError(IntEnum):
    """The return codes of nvml.h that say something."""

    NO_PERMISSION = 4
    NOT_FOUND = 6
    INSUFFICIENT_POWER = 8
    DRIVER_NOT_LOADED = 9
    IRQ_ISSUE = 11
    LIBRARY_NOT_FOUND = 12
    CORRUPTED_INFOROM = 14
    GPU_IS_LOST = 15
    RESET_REQUIRED = 16
    OPERATING_SYSTEM = 17
    LIB_RM_VERSION_MISMATCH = 18
    GPU_NOT_FOUND = 28
    UNKNOWN = 999


def error_name(number: int) -> str:
    return next((error.name for error in NvmlError if error == number), f"error {number}")


class DriverReading(Struct):
    version: str | None = None
    error: int | None = None


class Remapping(Struct):
    pending: bool
    failed: bool
    corrected: int | None = None  # rows
    uncorrected: int | None = None


class Fabric(Struct):
    state: int
    status: int
    health: int
    summary: int = 0


class Gpu(Struct):
    """A value is None where the GPU has no such thing, or where its call is among `errors`."""

    address: str
    errors: dict[str, int]
    uuid: str | None = None
    serial: str | None = None
    model: str | None = None
    instances: dict[int, str] | None = None
    uncorrected: int | None = None
    corrected: int | None = None
    sram_worn: bool | None = None
    remapping: Remapping | None = None
    recovery_action: int | None = None
    clock_events: int | None = None
    links: dict[int, bool] | None = None
    links_asleep: int | None = None
    fabric: Fabric | None = None
    counters: dict[str, int] | None = None

    @property
    def links_up(self) -> int | None:
        return None if self.links is None else sum(self.links.values()) + (self.links_asleep or 0)

    @property
    def has_mig_on(self) -> bool:
        return self.instances is not None

    @property
    def error_counters(self) -> dict[str, int]:
        counts = {"ecc_corrected": self.corrected, "ecc_uncorrected": self.uncorrected}
        if rows := self.remapping:
            counts |= {"remapped_rows_corrected": rows.corrected, "remapped_rows_uncorrected": rows.uncorrected}
        return {name: count for name, count in counts.items() if count is not None} | (self.counters or {})
