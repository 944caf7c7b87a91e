"""A program that reads the GPUs at the given PCI addresses through NVML, prints a JSON line for each, and exits.

It is a process of its own for three reasons: a call into a sick driver may never return, a process that has NVML open
blocks a GPU's reset, and the library's memory is given back. It judges nothing: `checks.nvidia` does.
"""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from ctypes import CDLL, byref
from typing import Any

import pynvml as nvml

# What this GPU or this driver does not have.
_LACKING = (
    nvml.NVML_ERROR_NOT_SUPPORTED,
    nvml.NVML_ERROR_FUNCTION_NOT_FOUND,
    nvml.NVML_ERROR_INVALID_ARGUMENT,
    nvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH,
    nvml.NVML_ERROR_DEPRECATED,
)


_LINKS = range(nvml.NVML_NVLINK_MAX_LINKS)
_COUNTERS = {
    "ecc_corrected_lifetime": nvml.NVML_FI_DEV_ECC_SBE_AGG_TOTAL,
    "ecc_uncorrected_lifetime": nvml.NVML_FI_DEV_ECC_DBE_AGG_TOTAL,
    "retired_pages_corrected": nvml.NVML_FI_DEV_RETIRED_SBE,
    "retired_pages_uncorrected": nvml.NVML_FI_DEV_RETIRED_DBE,
    "pcie_replays": nvml.NVML_FI_DEV_PCIE_REPLAY_COUNTER,
    # Up to Ampere.
    "nvlink_crc_errors": nvml.NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL,
    "nvlink_replays": nvml.NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL,
    "nvlink_recoveries": nvml.NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL,
}
_COUNTERS_OF_A_LINK = {
    # Hopper.
    "nvlink_crc_errors": nvml.NVML_FI_DEV_NVLINK_ERROR_DL_CRC,
    "nvlink_replays": nvml.NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY,
    "nvlink_recoveries": nvml.NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY,
    # Blackwell.
    "nvlink_receive_errors": nvml.NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS,
    "nvlink_symbol_errors": nvml.NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS,
    "nvlink_failed_recoveries": nvml.NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS,
}


def _if_any(call: Callable[..., Any], *arguments: Any, lacking: tuple[int, ...] = _LACKING) -> Any:
    try:
        return call(*arguments)
    except nvml.NVMLError as error:
        if error.value in lacking:
            return None
        raise


def _ecc(kind: int) -> Callable[[Any], Any]:
    # The volatile counts: the lifetime ones survive every repair.
    return lambda gpu: nvml.nvmlDeviceGetTotalEccErrors(gpu, kind, nvml.NVML_VOLATILE_ECC)


def _sram_worn(gpu: Any) -> bool:
    status = nvml.c_nvmlEccSramErrorStatus_v1_t()
    nvml.nvmlDeviceGetSramEccErrorStatus(gpu, byref(status))
    return bool(status.bThresholdExceeded)


def _fields(gpu: Any, ids: list[Any]) -> list[int | None]:
    """Each is a field's id, or that and a link. None for one that this GPU lacks."""
    return [
        None
        if field.nvmlReturn != nvml.NVML_SUCCESS
        else (field.value.uiVal if field.valueType == nvml.NVML_VALUE_TYPE_UNSIGNED_INT else field.value.ullVal)
        for field in nvml.nvmlDeviceGetFieldValues(gpu, ids)
    ]


def _remapping(gpu: Any) -> dict[str, Any]:
    rows = _if_any(nvml.nvmlDeviceGetRemappedRows, gpu)
    if rows is None:
        if (pending := _if_any(nvml.nvmlDeviceGetRetiredPagesPendingStatus, gpu)) is not None:  # before Ampere
            return {"pending": bool(pending), "failed": False}
        # That call is refused while MIG has instances. Fields that cannot be read say nothing against the GPU.
        with suppress(Exception):
            rows = _fields(gpu, list(range(nvml.NVML_FI_DEV_REMAPPED_COR, nvml.NVML_FI_DEV_REMAPPED_FAILURE + 1)))
        if rows is None or None in rows:
            raise nvml.NVMLError(nvml.NVML_ERROR_NOT_SUPPORTED)
    return {"corrected": rows[0], "uncorrected": rows[1], "pending": bool(rows[2]), "failed": bool(rows[3])}


def _recovery_action(gpu: Any) -> Any:
    (field,) = nvml.nvmlDeviceGetFieldValues(gpu, [nvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION])
    if field.nvmlReturn != nvml.NVML_SUCCESS:
        raise nvml.NVMLError(field.nvmlReturn)
    return field.value.uiVal


def _clock_events(gpu: Any) -> Any:
    events = _if_any(nvml.nvmlDeviceGetCurrentClocksEventReasons, gpu)
    return nvml.nvmlDeviceGetCurrentClocksThrottleReasons(gpu) if events is None else events  # before driver 535


def _link_states(gpu: Any) -> dict[int, bool]:
    states = {link: _if_any(nvml.nvmlDeviceGetNvLinkState, gpu, link) for link in _LINKS}
    return {link: bool(state) for link, state in states.items() if state is not None}


def _links_asleep(gpu: Any, links: dict[int, bool]) -> int:
    """In a mode of reduced bandwidth, which the call above cannot report."""
    asked = [(nvml.NVML_FI_DEV_NVLINK_GET_STATE, link) for link, is_up in links.items() if not is_up]
    return _fields(gpu, asked).count(nvml.NVML_NVLINK_STATE_SLEEP) if asked else 0


def _counters(gpu: Any, links: dict[int, bool]) -> dict[str, int]:
    counts = zip(_COUNTERS, _fields(gpu, list(_COUNTERS.values())), strict=True)
    counters = {name: count for name, count in counts if count is not None}
    for name, field in _COUNTERS_OF_A_LINK.items() if links else ():
        if known := [count for count in _fields(gpu, [(field, link) for link in links]) if count is not None]:
            counters[name] = sum(known)
    return counters


def _fabric(gpu: Any) -> dict[str, int]:
    """The newest form that the driver knows: the second has a health mask, and the third a summary of that."""
    for info in (nvml.c_nvmlGpuFabricInfo_v3_t(), nvml.c_nvmlGpuFabricInfo_v2_t()):
        if _if_any(nvml.nvmlDeviceGetGpuFabricInfoV, gpu, byref(info)) is not None:
            break
    else:
        info = nvml.c_nvmlGpuFabricInfo_t()
        nvml.nvmlDeviceGetGpuFabricInfo(gpu, byref(info))
    health = {"health": getattr(info, "healthMask", 0), "summary": getattr(info, "healthSummary", 0)}
    return {"state": info.state, "status": info.status} | health


def _instances(gpu: Any) -> dict[int, str] | None:
    """None unless MIG is on."""
    if nvml.nvmlDeviceGetMigMode(gpu)[0] != nvml.NVML_DEVICE_MIG_ENABLE:
        return None
    handles = {
        index: _if_any(nvml.nvmlDeviceGetMigDeviceHandleByIndex, gpu, index, lacking=(nvml.NVML_ERROR_NOT_FOUND,))
        for index in range(nvml.nvmlDeviceGetMaxMigDeviceCount(gpu))
    }
    return {index: nvml.nvmlDeviceGetUUID(handle) for index, handle in handles.items() if handle is not None}


_READINGS: dict[str, Callable[[Any], Any]] = {
    "uuid": nvml.nvmlDeviceGetUUID,
    "serial": nvml.nvmlDeviceGetSerial,
    "model": nvml.nvmlDeviceGetName,
    "instances": _instances,
    "uncorrected": _ecc(nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED),
    "corrected": _ecc(nvml.NVML_MEMORY_ERROR_TYPE_CORRECTED),
    "sram_worn": _sram_worn,
    "remapping": _remapping,
    "recovery_action": _recovery_action,
    "clock_events": _clock_events,
    "links": _link_states,
    "fabric": _fabric,
}


def _read(address: str) -> dict[str, Any]:
    try:
        gpu = nvml.nvmlDeviceGetHandleByPciBusId(address)
    except nvml.NVMLError as error:
        return {"errors": {"handle": error.value}}
    reading: dict[str, Any] = {"errors": {}}

    def take(name: str, call: Callable[..., Any], *arguments: Any) -> None:
        try:
            reading[name] = _if_any(call, gpu, *arguments)
        except nvml.NVMLError as error:
            reading["errors"][name] = error.value
        except Exception:  # a reading that the binding cannot decode must not cost the others
            reading["errors"][name] = nvml.NVML_ERROR_UNKNOWN

    for name, call in _READINGS.items():
        take(name, call)
    take("links_asleep", _links_asleep, reading.get("links") or {})
    take("counters", _counters, reading.get("links") or {})
    return reading


def _load_library() -> None:
    """The first of the paths that the agent gives that loads. If none does, `nvmlInit` looks by itself."""
    for path in filter(None, os.environ.get("FAULTLEDGER_NVML", "").split(os.pathsep)):
        with suppress(OSError):
            nvml.nvmlLib = CDLL(path) if nvml.nvmlLib is None else nvml.nvmlLib


def main(addresses: list[str]) -> None:
    _load_library()
    try:
        nvml.nvmlInit()
        print(json.dumps({"version": nvml.nvmlSystemGetDriverVersion()}), flush=True)
    except nvml.NVMLError as error:
        print(json.dumps({"error": error.value}))
        return
    for address in addresses:
        print(json.dumps({"address": address} | _read(address)), flush=True)
    nvml.nvmlShutdown()


if __name__ == "__main__":
    main(sys.argv[1:])
