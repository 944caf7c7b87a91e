"""A program that reads the GPUs at the given PCI addresses through NVML, prints a JSON line for each, and exits.

It is a process of its own for three reasons: a call into a sick driver may never return, a process that has NVML open
blocks a GPU's reset, and the library's memory is given back. It judges nothing: `checks.nvidia` does.
"""

import json
import sys
from collections.abc import Callable
from ctypes import byref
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


def _remapping(gpu: Any) -> dict[str, bool]:
    if rows := _if_any(nvml.nvmlDeviceGetRemappedRows, gpu):
        return {"pending": bool(rows[2]), "failed": bool(rows[3])}
    return {"pending": bool(nvml.nvmlDeviceGetRetiredPagesPendingStatus(gpu)), "failed": False}  # before Ampere


def _recovery_action(gpu: Any) -> Any:
    (field,) = nvml.nvmlDeviceGetFieldValues(gpu, [nvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION])
    if field.nvmlReturn != nvml.NVML_SUCCESS:
        raise nvml.NVMLError(field.nvmlReturn)
    return field.value.uiVal


def _clock_events(gpu: Any) -> Any:
    events = _if_any(nvml.nvmlDeviceGetCurrentClocksEventReasons, gpu)
    return nvml.nvmlDeviceGetCurrentClocksThrottleReasons(gpu) if events is None else events  # before driver 535


def _links_up(gpu: Any) -> int:
    return sum(bool(_if_any(nvml.nvmlDeviceGetNvLinkState, gpu, link)) for link in range(nvml.NVML_NVLINK_MAX_LINKS))


def _fabric(gpu: Any) -> dict[str, int]:
    info = nvml.c_nvmlGpuFabricInfo_v2_t()
    if _if_any(nvml.nvmlDeviceGetGpuFabricInfoV, gpu, byref(info)) is None:
        info = nvml.c_nvmlGpuFabricInfo_t()  # older drivers have no health mask
        nvml.nvmlDeviceGetGpuFabricInfo(gpu, byref(info))
    return {"state": info.state, "status": info.status, "health": getattr(info, "healthMask", 0)}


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
    "links_up": _links_up,
    "fabric": _fabric,
}


def _read(address: str) -> dict[str, Any]:
    try:
        gpu = nvml.nvmlDeviceGetHandleByPciBusId(address)
    except nvml.NVMLError as error:
        return {"errors": {"handle": error.value}}
    reading: dict[str, Any] = {"errors": {}}
    for name, call in _READINGS.items():
        try:
            reading[name] = _if_any(call, gpu)
        except nvml.NVMLError as error:
            reading["errors"][name] = error.value
    return reading


def main(addresses: list[str]) -> None:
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
