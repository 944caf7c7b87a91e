"""Every GPU that should be on the PCI bus is there, and answers."""

from collections.abc import Iterator
from pathlib import Path

from faultledger.model.levels import FREE_RESTART, RESTART
from faultledger.node.checks.check import Code, Finding, HealthCheck, Scan, Unsure
from faultledger.node.machine.host import Host
from faultledger.node.machine.inventory import gpus_found, gpus_on_bus

MISSING = Code("gpu-missing", RESTART, reboot=True)
# No running job can be using a GPU that was gone before the agent, or this boot, began.
_NOT_SEEN = MISSING.at(FREE_RESTART, reboot=True)

# A device that has left the bus reads as all ones, which makes its six bits of link width 63.
_SILENT_WIDTH = 63
_SILENT_HEADER = b"\xff" * 4


def inspect(scan: Scan) -> Iterator[Finding]:
    if not scan.host.pci_devices():
        if scan.gpu_count:
            yield Unsure("no PCI device is listed in /sys")
        return
    present = {gpu.address: gpu.path for gpu in gpus_on_bus(scan.host)}
    seen = scan.memory.this_boot["seen"] = sorted({*scan.memory.this_boot.get("seen", ()), *gpus_found(scan.host)})
    # When addresses have moved as well, the empty ones do not show which GPU is gone.
    moved = not present.keys() <= scan.gpus.keys()
    absent = [] if moved else [address for address in scan.gpus if address not in present]
    for address, gpu in () if moved else scan.gpus.items():
        if scan.settings.ignores(address):
            yield MISSING.healthy(gpu)
        elif address in absent:
            code = MISSING if address in seen else _NOT_SEEN
            yield code.faulty(f"the GPU at {address} is not on the PCI bus", gpu)
        else:
            has_fallen = is_silent(scan.host, present[address])
            yield MISSING.judge([f"the GPU at {address} has fallen off the bus"] * has_fallen, gpu)
    too_few = len(present) + len(absent) < scan.gpu_count
    yield _NOT_SEEN.judge([f"{len(present)} of {scan.gpu_count} GPUs are on the PCI bus"] * too_few)


def is_silent(host: Host, device: Path) -> bool:
    header = host.read_bytes(device / "config", len(_SILENT_HEADER))
    return header == _SILENT_HEADER or host.read_number(device / "current_link_width") == _SILENT_WIDTH


CHECK = HealthCheck("gpu-count", inspect, (MISSING,), every=15)
