"""NVIDIA GPUs. One run of the NVML probe gives the readings that the modules beside this one judge."""

import os
import re
import sys
from collections.abc import Iterator

import msgspec

from faultledger.model.levels import PRE_SEPARATE, RESTART
from faultledger.node.checks.check import Code, Finding, HealthCheck, Scan, Unsure
from faultledger.node.checks.nvidia import ecc, fabric, fabric_manager, nvlink, recovery, slowdown
from faultledger.node.checks.nvidia.reading import DriverReading, Gpu, NvmlError, error_name
from faultledger.node.machine.host import NVIDIA, Host, PciDevice
from faultledger.node.machine.inventory import gpus_on_bus
from faultledger.node.machine.programs import Finished
from faultledger.node.settings import AgentSettings
from faultledger.node.state import Identity

# No reboot is ordered, since someone may be in the middle of an upgrade.
NO_DRIVER = Code("gpu-driver", PRE_SEPARATE, scans=2)
HUNG = Code("gpu-hung", RESTART, reboot=True, scans=2)
LOST = Code("gpu-lost", RESTART, reboot=True, scans=2)

_JUDGES = (ecc.judge, recovery.judge, slowdown.judge, nvlink.judge, fabric.judge)
_GPU_CODES = (LOST, *ecc.CODES, recovery.NEEDED, slowdown.SLOWED, nvlink.DOWN, fabric.UNHEALTHY)
_ABOUT_THE_AGENT = (NvmlError.LIBRARY_NOT_FOUND, NvmlError.NO_PERMISSION, NvmlError.OPERATING_SYSTEM)
_DISPENSABLE = (
    "serial",
    "model",
    "instances",
    "sram_worn",
    "links_asleep",
    "counters",
)  # `verify` can pass without them
_JUDGED = (NvmlError.RESET_REQUIRED, NvmlError.CORRUPTED_INFOROM)
_3D_CONTROLLER = 0x0302
_LIBRARY = "libnvidia-ml.so.1"
_MULTIARCH = f"usr/lib/{os.uname().machine}-linux-gnu"
_LIBRARY_FOLDERS = (_MULTIARCH, "usr/lib64", "home/kubernetes/bin/nvidia/lib64", "usr/local/nvidia/lib64", "usr/lib")
_NO_HANDLE = (
    NvmlError.NOT_FOUND,
    NvmlError.GPU_NOT_FOUND,
    NvmlError.INSUFFICIENT_POWER,
    NvmlError.IRQ_ISSUE,
    NvmlError.UNKNOWN,
)


def check(settings: AgentSettings) -> HealthCheck:
    return HealthCheck("nvidia", inspect, (NO_DRIVER, HUNG, *_GPU_CODES), limit=settings.nvml_timeout + 10)


def inspect(scan: Scan) -> Iterator[Finding]:
    host, addresses = scan.host, []
    gpus = [gpu for gpu in gpus_on_bus(host) if gpu.vendor == NVIDIA]
    for gpu in gpus:
        # NVML knows nothing of a GPU that another driver has, as when it is given to a virtual machine.
        if scan.settings.ignores(gpu.address) or host.link_name(gpu.path / "driver") not in ("", "nvidia"):
            yield from (code.healthy(scan.gpu_id(gpu.address)) for code in _GPU_CODES)
        else:
            addresses.append(gpu.address)
    if not addresses:
        yield from _none_to_ask(scan, gpus)
        return
    scan.driver = host.read(host.sys / "module/nvidia/version")
    probe = [sys.executable, "-S", "-P", "-m", "faultledger.node.machine.nvml_probe", *addresses]
    libraries = [scan.settings.nvml_library] if scan.settings.nvml_library else find_libraries(host, scan.driver)
    env = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "FAULTLEDGER_NVML": os.pathsep.join(libraries)}
    if done := host.ask("nvidia", probe, scan.settings.nvml_timeout, env):
        yield from _read_probe(scan, addresses, done)
    else:
        _identify_from_proc(scan, addresses)
        yield Unsure("NVML is not asked under --root")


def find_libraries(host: Host, driver: str | None) -> list[str]:
    """NVML wherever drivers install it, and first the copies that are of the loaded driver's version."""
    paths = (str(path) for folder in _LIBRARY_FOLDERS for path in host.installed(f"{folder}/{_LIBRARY}"))
    found = sorted(dict.fromkeys(paths), key=lambda path: not path.endswith(f".{driver}"))
    # With no such copy, the loader's own search goes first, so that LD_LIBRARY_PATH counts.
    return found if found and found[0].endswith(f".{driver}") else [_LIBRARY, *found]


def _none_to_ask(scan: Scan, gpus: list[PciDevice]) -> Iterator[Finding]:
    """The kernel's own driver takes the GPUs when NVIDIA's fails to install. A card for a screen may well have it."""
    drivers = {
        scan.host.link_name(gpu.path / "driver")
        for gpu in gpus
        if gpu.kind == _3D_CONTROLLER and not scan.settings.ignores(gpu.address)
    }
    if wrong := sorted(driver for driver in drivers if driver.lower().startswith(("nouveau", "nova"))):
        yield scan.unless_starting(NO_DRIVER.faulty(f"{wrong[0]} has the GPUs, and NVIDIA's driver has none"))
    elif gpus:
        yield NO_DRIVER.healthy()
        yield Unsure("every NVIDIA GPU is ignored or belongs to another driver", needed=False)


def _identify_from_proc(scan: Scan, addresses: list[str]) -> None:
    host, folder = scan.host, scan.host.proc / "driver/nvidia"
    if version := re.search(r"NVRM version:.*?\s([0-9]+(\.[0-9]+)+)\s", host.read(folder / "version") or ""):
        scan.driver = version[1]
    for address in addresses:
        fields = host.read_fields(folder / "gpus" / address / "information")
        uuid = fields.get("GPU UUID", "")
        if uuid and "?" not in uuid:  # the driver prints question marks for a GPU that it has not started
            scan.identities[address] = Identity(uuid, model=fields.get("Model") or None)


def _read_probe(scan: Scan, addresses: list[str], done: Finished) -> Iterator[Finding]:
    timeout = scan.settings.nvml_timeout
    lines = [line for line in done.output.splitlines() if line.startswith("{") and line.endswith("}")]
    driver = msgspec.json.decode(lines[0], type=DriverReading) if lines else None
    gpus = [msgspec.json.decode(line, type=Gpu) for line in lines[1:]]
    if done.status is None:
        place = f" for the GPU at {addresses[len(gpus)]}" if driver and len(gpus) < len(addresses) else ""
        yield scan.unless_starting(HUNG.faulty(f"NVML gave no answer{place} in {timeout:g} s"))
    elif done.status or driver is None:
        yield Unsure(f"the NVML probe ended with status {done.status}: {done.errors.strip()[-200:]}")
    elif driver.error in _ABOUT_THE_AGENT:
        yield Unsure(f"NVML cannot be used: {error_name(driver.error)}")
    elif driver.error is not None:
        yield scan.unless_starting(NO_DRIVER.faulty(f"NVML does not start: {error_name(driver.error)}"))
    elif all(gpu.errors.get("handle") == NvmlError.NOT_FOUND for gpu in gpus):
        yield scan.unless_starting(NO_DRIVER.faulty("NVML finds none of the GPUs that are on the PCI bus"))
        return
    else:
        scan.driver = driver.version
        yield from (NO_DRIVER.healthy(), HUNG.healthy())
        yield from fabric_manager.judge(scan, gpus)
    for gpu in gpus:
        yield from _judge(scan, gpu, gpus)


def _judge(scan: Scan, gpu: Gpu, peers: list[Gpu]) -> Iterator[Finding]:
    device = scan.gpu_id(gpu.address)
    # UNKNOWN from a single call says little of the GPU. For its handle, it is nvidia-smi's "Unknown Error".
    lost = NvmlError.GPU_IS_LOST if NvmlError.GPU_IS_LOST in gpu.errors.values() else gpu.errors.get("handle")
    if lost is not None and lost in (NvmlError.GPU_IS_LOST, *_NO_HANDLE):
        message = f"NVML cannot reach the GPU at {gpu.address}: {error_name(lost)}"
        yield scan.unless_starting(LOST.faulty(message, device))
        return
    if gpu.uuid:
        yield LOST.healthy(device)
        scan.counters[gpu.address] = gpu.error_counters
        switched = fabric.is_switched(scan, peers)
        if not {"serial", "instances"} & gpu.errors.keys() or gpu.errors.get("instances") == NvmlError.NO_PERMISSION:
            scan.identities[gpu.address] = Identity(
                gpu.uuid, gpu.serial or None, gpu.instances or {}, gpu.model, switched
            )
    for name, error in gpu.errors.items():
        if error not in _JUDGED and name not in _DISPENSABLE:
            yield Unsure(f"NVML gives {error_name(error)} for `{name}` of the GPU at {gpu.address}")
    for judge in _JUDGES:
        yield from judge(scan, gpu, device, peers)
