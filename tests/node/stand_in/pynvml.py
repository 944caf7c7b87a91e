"""The real `pynvml`, over a stand-in for NVIDIA's C library that answers from the JSON file in NVML_STAND_IN.

A GPU is a dict of readings. One that is left out is not supported, `{"error": N}` fails with that code, and "hang"
never returns.
"""

import json
import os
import sys
import time
from importlib import import_module

del sys.modules["pynvml"]
sys.path.remove(os.path.dirname(__file__))
real = import_module("pynvml")

with open(os.environ["NVML_STAND_IN"]) as file:
    SCENE = json.load(file)
HANDLES = []


class Failure(Exception):
    pass


def answer(source, key):
    value = source.get(key, {"error": real.NVML_ERROR_NOT_SUPPORTED})
    if value == "hang":
        time.sleep(120)
    if isinstance(value, dict) and "error" in value:
        raise Failure(value["error"])
    return value


def reading(handle, key):
    return answer(next(gpu for known, gpu in HANDLES if known is handle), key)


def put(reference, value):
    getattr(reference, "_obj", reference).value = value.encode() if isinstance(value, str) else value


def simple(key):
    return lambda handle, out, *_: put(out, reading(handle, key))


def handle_by_address(address, out):
    gpu = SCENE["gpus"].get(address.value.decode())
    if gpu is None:
        raise Failure(real.NVML_ERROR_NOT_FOUND)
    answer({"handle": 0} | gpu, "handle")
    HANDLES.append((out._obj, gpu))


def mig_handle(handle, index, out):
    if (uuid := reading(handle, "mig").get(str(index.value))) is None:
        raise Failure(real.NVML_ERROR_NOT_FOUND)
    HANDLES.append((out._obj, {"uuid": uuid}))


def ecc(handle, kind, counter, out):
    put(out, reading(handle, "lifetime" if counter.value else ("corrected", "uncorrected")[kind.value]))


def remapped_rows(handle, *outs):
    for out, value in zip(outs, reading(handle, "rows"), strict=True):
        put(out, value)


def field_values(handle, _, out):
    """`fields` is by id, and has a list for a field of each link."""
    if len(out._obj) > 1:
        answer({"several_fields": 0} | SCENE, "several_fields")
    for field in out._obj:
        try:
            if field.fieldId == real.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION:
                field.valueType, field.value.uiVal = real.NVML_VALUE_TYPE_UNSIGNED_INT, reading(handle, "recovery")
            else:
                value = answer(reading(handle, "fields"), str(field.fieldId))
                field.valueType = real.NVML_VALUE_TYPE_UNSIGNED_LONG_LONG
                field.value.ullVal = value[field.scopeId] if isinstance(value, list) else value
        except Failure as failure:
            field.nvmlReturn = failure.args[0]


def link_state(handle, link, out):
    links = reading(handle, "links")
    if link >= len(links):
        raise Failure(real.NVML_ERROR_INVALID_ARGUMENT)
    put(out, links[link])


def fill(key):
    def call(handle, out):
        for name, value in reading(handle, key).items():
            assert hasattr(out._obj, name)
            setattr(out._obj, name, value)

    return call


def fabric(handle, out):
    if out._obj.version >> 24 > SCENE.get("fabric_version", 3):
        raise Failure(real.NVML_ERROR_ARGUMENT_VERSION_MISMATCH)
    fill("fabric")(handle, out)


CALLS = {
    "nvmlInitWithFlags": lambda _: answer({"init": 0} | SCENE, "init"),
    "nvmlShutdown": lambda: None,
    "nvmlSystemGetDriverVersion": lambda out, _: put(out, SCENE["driver"]),
    "nvmlDeviceGetHandleByPciBusId_v2": handle_by_address,
    "nvmlDeviceGetUUID": simple("uuid"),
    "nvmlDeviceGetSerial": simple("serial"),
    "nvmlDeviceGetName": simple("name"),
    "nvmlDeviceGetMigMode": lambda handle, out, _: put(out, int(reading(handle, "mig") is not None)),
    "nvmlDeviceGetMaxMigDeviceCount": lambda _, out: put(out, 7),
    "nvmlDeviceGetMigDeviceHandleByIndex": mig_handle,
    "nvmlDeviceGetTotalEccErrors": ecc,
    "nvmlDeviceGetSramEccErrorStatus": fill("sram"),
    "nvmlDeviceGetRemappedRows": remapped_rows,
    "nvmlDeviceGetRetiredPagesPendingStatus": simple("pages_pending"),
    "nvmlDeviceGetFieldValues": field_values,
    "nvmlDeviceGetCurrentClocksEventReasons": simple("events"),
    "nvmlDeviceGetCurrentClocksThrottleReasons": simple("events"),
    "nvmlDeviceGetNvLinkState": link_state,
    "nvmlDeviceGetGpuFabricInfoV": fabric,
    "nvmlDeviceGetGpuFabricInfo": fill("old_fabric"),
}


class Library:
    def __getattr__(self, name):
        if name not in CALLS or name in SCENE.get("without", ()):
            raise AttributeError(name)

        def call(*arguments):
            try:
                CALLS[name](*arguments)
            except Failure as failure:
                return failure.args[0]
            return real.NVML_SUCCESS

        return call


real.nvmlLib = Library()
