"""NVIDIA GPUs. One run of the NVML probe gives the readings that the modules beside this one judge."""

import os
import re
import sys
from collections.abc import Iterator

import msgspec

from faultledger.model.levels import PRE_SEPARATE, RESTART
from faultledger.node.checks.check import Check, Code, Finding, Look, Unsure
from faultledger.node.checks.nvidia import ecc, fabric, nvlink, recovery, slowdown
from faultledger.node.checks.nvidia.reading import Driver, Error, Gpu, error_name
from faultledger.node.host import NVIDIA, link_name, read, read_fields
from faultledger.node.inventory import gpus_on_bus
from faultledger.node.settings import AgentSettings
from faultledger.node.state import Identity

# No reboot is ordered, since someone may be in the middle of an upgrade.
NO_DRIVER = Code("gpu-driver", PRE_SEPARATE, looks=2)
HUNG = Code("gpu-hung", RESTART, reboot=True, looks=2)
LOST = Code("gpu-lost", RESTART, reboot=True, looks=2)

_JUDGES = (ecc.judge, recovery.judge, slowdown.judge, nvlink.judge, fabric.judge)
_GPU_CODES = (LOST, *ecc.CODES, recovery.NEEDED, slowdown.SLOWED, nvlink.DOWN, fabric.UNHEALTHY)
_ABOUT_THE_AGENT = (Error.LIBRARY_NOT_FOUND, Error.NO_PERMISSION, Error.OPERATING_SYSTEM)
_DISPENSABLE = ("serial", "model", "instances", "sram_worn")  # `verify` can pass without these readings
_NO_HANDLE = (Error.NOT_FOUND, Error.GPU_NOT_FOUND, Error.INSUFFICIENT_POWER, Error.IRQ_ISSUE, Error.UNKNOWN)


def check(settings: AgentSettings) -> Check:
    return Check("nvidia", look_at, (NO_DRIVER, HUNG, *_GPU_CODES), limit=settings.nvml_timeout + 10)


def look_at(look: Look) -> Iterator[Finding]:
    addresses = []
    for gpu in gpus_on_bus(look.host):
        if gpu.vendor != NVIDIA or link_name(gpu.path / "driver") == "vfio-pci":  # given to a virtual machine
            continue
        if look.settings.ignores(gpu.address):
            yield from (code.sound(look.gpu_id(gpu.address)) for code in _GPU_CODES)
        else:
            addresses.append(gpu.address)
    if not addresses:
        return
    look.driver = read(look.host.sys / "module/nvidia/version")
    if look.host.live:
        yield from _ask_nvml(look, addresses)
    else:
        _identify_from_proc(look, addresses)
        yield Unsure("NVML is not asked under --root")


def _identify_from_proc(look: Look, addresses: list[str]) -> None:
    folder = look.host.proc / "driver/nvidia"
    if version := re.search(r"NVRM version:.*?\s([0-9]+(\.[0-9]+)+)\s", read(folder / "version") or ""):
        look.driver = version[1]
    for address in addresses:
        uuid = read_fields(folder / "gpus" / address / "information").get("GPU UUID", "")
        if uuid and "?" not in uuid:  # the driver prints question marks for a GPU that it has not started
            look.identities[address] = Identity(uuid)


def _ask_nvml(look: Look, addresses: list[str]) -> Iterator[Finding]:
    timeout = look.settings.nvml_timeout
    probe = [sys.executable, "-S", "-P", "-m", "faultledger.node.nvml_probe", *addresses]
    done = look.host.programs.run("nvidia", probe, timeout, {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))})
    lines = [line for line in done.output.splitlines() if line.startswith("{") and line.endswith("}")]
    driver = msgspec.json.decode(lines[0], type=Driver) if lines else None
    gpus = [msgspec.json.decode(line, type=Gpu) for line in lines[1:]]
    if done.status is None:
        place = f" for the GPU at {addresses[len(gpus)]}" if driver and len(gpus) < len(addresses) else ""
        yield look.unless_starting(HUNG.faulty(f"NVML gave no answer{place} in {timeout:g} s"))
    elif done.status or driver is None:
        yield Unsure(f"the NVML probe ended with status {done.status}: {done.errors.strip()[-200:]}")
    elif driver.error in _ABOUT_THE_AGENT:
        yield Unsure(f"NVML cannot be used: {error_name(driver.error)}")
    elif driver.error is not None:
        yield look.unless_starting(NO_DRIVER.faulty(f"NVML does not start: {error_name(driver.error)}"))
    elif all(gpu.errors.get("handle") == Error.NOT_FOUND for gpu in gpus):
        yield look.unless_starting(NO_DRIVER.faulty("NVML finds none of the GPUs that are on the PCI bus"))
        return
    else:
        look.driver = driver.version
        yield from (NO_DRIVER.sound(), HUNG.sound())
    for gpu in gpus:
        yield from _judge(look, gpu, gpus)


def _judge(look: Look, gpu: Gpu, peers: list[Gpu]) -> Iterator[Finding]:
    device = look.gpu_id(gpu.address)
    # UNKNOWN from a single call says little of the GPU. For its handle, it is nvidia-smi's "Unknown Error".
    lost = Error.GPU_IS_LOST if Error.GPU_IS_LOST in gpu.errors.values() else gpu.errors.get("handle")
    if lost is not None and lost in (Error.GPU_IS_LOST, *_NO_HANDLE):
        message = f"NVML cannot reach the GPU at {gpu.address}: {error_name(lost)}"
        yield look.unless_starting(LOST.faulty(message, device))
        return
    if gpu.uuid:
        yield LOST.sound(device)
        if not {"serial", "instances"} & gpu.errors.keys() or gpu.errors.get("instances") == Error.NO_PERMISSION:
            look.identities[gpu.address] = Identity(gpu.uuid, gpu.serial or None, gpu.instances or {}, gpu.model)
    for name, error in gpu.errors.items():
        if error != Error.RESET_REQUIRED and name not in _DISPENSABLE:
            yield Unsure(f"NVML gives {error_name(error)} for `{name}` of the GPU at {gpu.address}")
    for judge in _JUDGES:
        yield from judge(look, gpu, device, peers)
