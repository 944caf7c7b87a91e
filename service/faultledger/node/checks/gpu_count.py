"""Every GPU that should be on the PCI bus is there, and answers."""

from collections.abc import Iterator
from pathlib import Path

from faultledger.model.levels import FREE_RESTART, RESTART
from faultledger.node.checks.check import Check, Code, Finding, Look, Unsure
from faultledger.node.host import read_number
from faultledger.node.inventory import count_nvswitches, gpus_on_bus

MISSING = Code("gpu-missing", RESTART, reboot=True)

# A device that has left the bus reads as all ones, which makes its six bits of link width 63.
_SILENT_WIDTH = 63
_SILENT_HEADER = b"\xff" * 4
_HGX_SWITCHES, _HGX_GPUS = 4, 8


def look_at(look: Look) -> Iterator[Finding]:
    if not look.host.pci_devices():
        if look.gpus or look.settings.gpus:
            yield Unsure("no PCI device is listed in /sys")
        return
    present = {gpu.address: gpu.path for gpu in gpus_on_bus(look.host)}
    # When addresses have moved as well, the empty ones do not show which GPU is gone.
    moved = not present.keys() <= set(look.gpus)
    absent = [] if moved else [address for address in look.gpus if address not in present]
    for address in () if moved else look.gpus:
        gpu = look.gpu_id(address)
        if look.settings.ignores(address):
            yield MISSING.sound(gpu)
        elif address in absent:
            yield MISSING.faulty(f"the GPU at {address} is not on the PCI bus", gpu)
        else:
            yield MISSING.judge([f"the GPU at {address} has fallen off the bus"] * _is_silent(present[address]), gpu)
    wanted = _wanted(look, len(present))
    # No running job can be using a GPU that was gone before the agent, or this boot, began.
    too_few = [f"{len(present)} of {wanted} GPUs are on the PCI bus"] * (len(present) + len(absent) < wanted)
    yield MISSING.at(FREE_RESTART, reboot=True).judge(too_few)


def _wanted(look: Look, present: int) -> int:
    if look.settings.gpus is not None:
        return look.settings.gpus
    # A board with NVSwitches is built with eight GPUs. A virtual machine may be given up to half of them.
    on_hgx_board = count_nvswitches(look.host) >= _HGX_SWITCHES and present > _HGX_GPUS // 2
    return max(len(look.gpus), _HGX_GPUS if on_hgx_board else 0)


def _is_silent(device: Path) -> bool:
    try:
        with open(device / "config", "rb", buffering=0) as config:
            header = config.read(len(_SILENT_HEADER))
    except OSError:
        header = b""
    return header == _SILENT_HEADER or read_number(device / "current_link_width") == _SILENT_WIDTH


CHECK = Check("gpu-count", look_at, (MISSING,), every=15)
