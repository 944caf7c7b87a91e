"""Which GPUs the node should have, and its `node` entry."""

from typing import Any

from faultledger.node.host import AMD, NVIDIA, Host, PciDevice, is_pci_address, names_in
from faultledger.node.settings import AgentSettings
from faultledger.node.state import ChecksState, Identity

# VGA, 3D, other display, and processing accelerator.
_GPU_KINDS = {NVIDIA: (0x0300, 0x0302), AMD: (0x0300, 0x0302, 0x0380, 0x1200)}
_NVSWITCH_KIND = 0x0680


def gpus_on_bus(host: Host) -> list[PciDevice]:
    return [device for device in host.pci_devices() if device.kind in _GPU_KINDS.get(device.vendor, ())]


def count_nvswitches(host: Host) -> int:
    return sum((device.vendor, device.kind) == (NVIDIA, _NVSWITCH_KIND) for device in host.pci_devices())


def expected_gpus(host: Host, settings: AgentSettings, known: list[str]) -> list[str]:
    """PCI addresses, in the order that gives each GPU its id.

    A missing GPU keeps its place, so that the others keep their ids. Once as many are there as should be, their
    addresses are taken as they are, since a firmware update can move them all.
    """
    present = {gpu.address for gpu in gpus_on_bus(host)}
    if len(present) >= (len(known) if settings.gpus is None else settings.gpus):
        known = []
    # The driver goes on listing a GPU that has left the bus, which shows one that was lost before the first start.
    listed = filter(is_pci_address, names_in(host.proc / "driver/nvidia/gpus"))
    if host.pci_devices() and settings.gpus != len(present):
        present.update(address for address in listed if not (host.sys / "bus/pci/devices" / address).exists())
    return known or sorted(present, key=lambda address: (len(address), address))


def node_entry(node: str, state: ChecksState) -> dict[str, Any]:
    """What it does not know it leaves out, so that what a scheduler has said of the node stays."""
    devices = []
    for index, address in enumerate(state.gpus):
        identity = state.identities.get(address, Identity())
        gpu = {"id": str(index), "aliases": [address, identity.uuid] if identity.uuid else [address]}
        devices.append(gpu | {"serial": identity.serial} if identity.serial else gpu)
        devices += [
            {"id": f"{index}:{instance}", "aliases": [uuid], "parent": str(index)}
            for instance, uuid in sorted(identity.instances.items())
        ]
    known = {"devices": devices, "driver": state.driver}
    return {"type": "node", "node": node, "checks": True} | {key: value for key, value in known.items() if value}
