"""Each PCIe link between a CPU and a GPU or an RDMA card is as wide as its two ends allow.

Speed is not judged, since an idle GPU lowers it.
"""

import os
from collections.abc import Iterator
from itertools import takewhile, zip_longest
from pathlib import Path

from faultledger.model.levels import PRE_SEPARATE
from faultledger.node.checks.check import Check, Code, Finding, Look
from faultledger.node.host import is_pci_address, names_in, read, read_number
from faultledger.node.inventory import gpus_on_bus

GPU_NARROW = Code("gpu-pcie-width", PRE_SEPARATE, looks=2)
NIC_NARROW = Code("nic-pcie-width", PRE_SEPARATE, looks=2)

_WIDTHS = (1, 2, 4, 8, 12, 16, 32)  # a virtual machine shows 0 or 255, and a lost device 63
_INFINIBAND_KIND = 0x0207


def look_at(look: Look) -> Iterator[Finding]:
    for gpu in gpus_on_bus(look.host):
        if (narrow := _narrow_links(look, gpu.path.resolve())) is not None:
            yield GPU_NARROW.judge(narrow, look.gpu_id(gpu.address))

    folder = look.host.sys / "class/infiniband"
    cards = {device.path.resolve(): "" for device in look.host.pci_devices() if device.kind == _INFINIBAND_KIND}
    cards |= {(folder / name / "device").resolve(): name for name in names_in(folder)}
    links = {
        card: [] if name and look.settings.ignores(name) else _narrow_links(look, card)
        for card, name in cards.items()
        if not os.path.lexists(card / "physfn")
    }
    troubles = [f"{cards[card] or card.name}: {link}" for card, narrow in links.items() for link in narrow or ()]
    was_narrow = look.memory.lasting.get("narrow", [])
    unread = [str(card) for card, narrow in links.items() if narrow is None and str(card) in was_narrow]
    look.memory.lasting["narrow"] = [str(card) for card, narrow in links.items() if narrow] + unread
    if troubles or (links and not unread):
        yield NIC_NARROW.judge(troubles)


def _narrow_links(look: Look, device: Path) -> list[str] | None:
    """None for a device that shows no width: it is virtual, asleep or gone."""
    if look.settings.ignores(device.name):
        return []
    if read(device / "power/runtime_status") == "suspended" or _width(device, "current") is None:
        return None
    # Above a device come its port, then a switch's uplink and that one's port, and so on. Each pair is one link.
    chain = [device, *takewhile(lambda parent: is_pci_address(parent.name), device.parents)]
    narrow = []
    for lower, upper in zip_longest(chain[::2], chain[1::2]):
        if upper is None and lower != device:
            break
        width, most = _width(lower, "current"), _width(lower, "max")
        if width and most and not look.settings.ignores(lower.name):
            most = min(most, (_width(upper, "max") if upper else None) or most)
            if width < most:
                narrow.append(f"the PCIe link of {lower.name} is x{width}, not x{most}")
    return narrow


def _width(device: Path, which: str) -> int | None:
    width = read_number(device / f"{which}_link_width")
    return width if width in _WIDTHS else None


CHECK = Check("pcie", look_at, (GPU_NARROW, NIC_NARROW))
