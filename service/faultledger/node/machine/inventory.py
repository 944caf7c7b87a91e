"""Which GPUs the node should have, the id of each, and the node's entry."""

import re
from collections.abc import Iterable
from typing import Any

from faultledger.model.names import device_key
from faultledger.model.shares import is_count_of_shares
from faultledger.model.view_types import DeviceView
from faultledger.node.machine.host import AMD, NVIDIA, Host, PciDevice, is_pci_address
from faultledger.node.machine.npus import NpuList, npus_on_bus
from faultledger.node.settings import AgentSettings
from faultledger.node.state import ChecksState, Identity, ListedGpu

_VGA, _3D, _OTHER_DISPLAY, _ACCELERATOR, _NVSWITCH = 0x0300, 0x0302, 0x0380, 0x1200, 0x0680
_GPU_KINDS = {NVIDIA: (_VGA, _3D), AMD: (_VGA, _3D, _OTHER_DISPLAY, _ACCELERATOR)}
# Accelerators whose class does not say what they are: AWS Neuron and Google's TPU.
_UNMARKED_ACCELERATORS = ((0x1D0F, 0x0880), (0x1AE0, 0xFF00))
# Matrox, ASPEED, Huawei's iBMC, and the screens of Cirrus, QEMU, virtio, QXL, VMware, Hyper-V and EC2.
_CONSOLE_VENDORS = (0x102B, 0x1A03, 0x19E5, 0x1013, 0x1234, 0x1AF4, 0x1B36, 0x15AD, 0x1414, 0x1D0F)
_HGX_SWITCHES, _HGX_GPUS, _TRAY_GPUS = 4, 8, 4
_TRAY_MODEL = re.compile(r"\bG[BH][0-9]{3}\b")


def gpus_on_bus(host: Host) -> list[PciDevice]:
    return [device for device in host.pci_devices() if device.kind in _GPU_KINDS.get(device.vendor, ())]


def gpus_found(host: Host) -> list[str]:
    """The addresses of the GPUs on the bus, and of those that have left it but that their driver still lists."""
    listed = filter(is_pci_address, host.names_in(host.proc / "driver/nvidia/gpus")) if host.pci_devices() else ()
    on_bus = {device.address for device in host.pci_devices()}
    gone = (address for address in listed if address not in on_bus)
    return _in_order({*(gpu.address for gpu in gpus_on_bus(host)), *gone})


def count_nvswitches(host: Host) -> int:
    return sum((device.vendor, device.kind) == (NVIDIA, _NVSWITCH) for device in host.pci_devices())


def has_nvswitches(host: Host) -> bool:
    """Ones that this node manages. Those of a rack, or of a virtual machine's host, show only through NVML."""
    return bool(count_nvswitches(host) or host.switch_managers())


def has_other_accelerators(host: Host) -> bool:
    """Of a vendor that no check knows, or NPUs that are not on the PCI bus."""
    return host.exists(host.root / "dev/davinci_manager") or any(
        device.kind == _ACCELERATOR
        or (device.kind in (_VGA, _3D, _OTHER_DISPLAY) and device.vendor not in _CONSOLE_VENDORS)
        or (device.vendor, device.kind) in _UNMARKED_ACCELERATORS
        for device in host.pci_devices()
        if device.vendor not in _GPU_KINDS
    )


class NodeInventory:
    """Joins what is on the bus, what has been there, the settings and the service's inventory."""

    def __init__(self, host: Host, settings: AgentSettings, state: ChecksState) -> None:
        self._host, self._settings, self._state = host, settings, state
        self._count = 0
        self._is_short = False
        self._npus: NpuList | None = None  # as of the last scan at them
        self._has_npus = False

    def expect(self, devices: list[DeviceView]) -> bool:
        """Returns whether the service's list has changed."""
        state, listed = self._state, [_listed(device) for device in devices if not device.parent]
        if listed == state.listed:
            return False
        if len(listed) != len(state.listed):
            state.lowered = len(listed) < len(state.listed)  # which only an operator can do
        state.listed = listed
        return True

    def count(self) -> int:
        """How many GPUs there should be, as of the last `place_gpus`."""
        return self._count

    def place_gpus(self) -> set[str]:
        """Gives each GPU its id, and returns the ids that are no longer in use.

        A missing GPU keeps its id, and so do the others. Once as many are there as should be, new addresses are taken
        as they are, since a firmware update can move them all.
        """
        state, before = self._state, self._state.gpu_ids
        npus = {npu.address for npu in state.npus.values()} | {npu.address for npu in npus_on_bus(self._host)}
        self._has_npus = len(npus) >= max(len(gpus_found(self._host)), 1)
        if self._has_npus:  # a GPU beside them, as for a screen, goes by its address
            self._count = 0
            state.set_gpus({})
            return set(before.values()) - state.npus.keys()
        present = _in_order(gpu.address for gpu in gpus_on_bus(self._host))
        found = present if self._settings.gpus == len(present) else gpus_found(self._host)
        listed = self._listed_gpus(found)
        known = dict(before)
        if state.lowered:
            kept = {gpu.address for gpu in listed}
            found = [address for address in found if address in present or address in kept]
            if len(known) > len(listed):
                known = {address: id for address, id in known.items() if address in present or address in kept}
        named = {gpu.address: gpu.id for gpu in listed if gpu.address}
        known = {address: id for address, id in known.items() if id not in named.values()} | named

        own = self._settings.gpus
        if own is None:
            own = max(len(before.keys() & known.keys()), len(found), self._board_size(present, listed))
        self._count = max(own, len(listed))
        if len(found) < self._count or (len(present) < self._count and not known.keys() <= set(found)):
            ids = self._while_short(found, present, known, listed)
        elif all(known.get(address, address) != address for address in found):
            ids = {address: known[address] for address in found}
        else:
            ids = dict(zip(found, _ids_for(len(found), listed), strict=True))
        state.set_gpus({address: ids[address] for address in _in_order(ids)})
        accounted = {*present, *filter(self._settings.ignores, ids)}
        is_new = not state.listed and len(ids) == self._count  # the service has no ids yet that could change
        self._is_short = len(accounted) < max(self._count, len(state.listed)) and not is_new
        return set(before.values()) - set(ids.values())

    def npus(self) -> NpuList:
        """For a scan to work on, as of the last `place_gpus`."""
        state = self._state
        return NpuList(dict(state.npus), state.listed if self._has_npus else [], state.lowered, self._has_npus)

    def take_npus(self, npus: NpuList) -> set[str]:
        """Takes what a scan has found, and returns the ids that are no longer in use."""
        before = self.npus()
        self._npus, self._state.npus = npus, npus.known
        return set(map(before.device, before.known)) - set(map(npus.device, npus.known))

    def npu(self, device: str) -> dict[str, str] | None:
        """As `Checker.gpu`. Cards are numbered anew at a boot, so only the driver's last answer counts."""
        npus = self._npus or NpuList()
        for id, (card, chip) in npus.places.items():
            if device_key(device) == device_key(npus.device(id)) and (address := npus.known[id].address):
                return {"index": str(card), "chip": str(chip), "address": address, "uuid": ""}
        return None

    def driver_index(self, address: str) -> int | None:
        """The number that the vendor's tools have for a GPU. Unlike its id, it shifts when a boot loses another."""
        drivers = {gpu.address: self._host.link_name(gpu.path / "driver") for gpu in gpus_on_bus(self._host)}
        others = [other for other in gpus_found(self._host) if drivers.get(other) in (None, drivers.get(address))]
        return others.index(address) if address in others else None

    def node_entry(self, node: str, *, awaits_driver: bool) -> dict[str, Any]:
        """What it does not know it leaves out, so that what a scheduler has said of the node stays."""
        state = self._state
        models = [model for identity in state.identities.values() if (model := identity.model)]
        known: dict[str, Any] = {"driver": state.driver, "model": max(models, key=models.count, default=None)}
        if self._has_npus:
            known |= self._npus.described() if self._npus else {}
        elif self._is_short:  # a list would give the ids of the missing GPUs to others
            known["device_count"] = self._count if self._count > len(state.listed) else None
        elif not (awaits_driver and self._may_be_part_of_a_board()):
            known["devices"] = [each for address, id in state.gpu_ids.items() for each in self._devices(address, id)]
        return {"type": "node", "node": node, "checks": True} | {key: value for key, value in known.items() if value}

    def _devices(self, address: str, id: str) -> list[dict[str, Any]]:
        identity = self._state.identities.get(address, Identity())
        gpu = {"id": id, "aliases": [address, identity.uuid] if identity.uuid else [address]}
        instances = sorted(identity.instances.items())
        return [
            gpu | {"serial": identity.serial} if identity.serial else gpu,
            *({"id": f"{id}:{instance}", "aliases": [uuid], "parent": id} for instance, uuid in instances),
        ]

    def _listed_gpus(self, found: list[str]) -> list[ListedGpu]:
        """The service's list, unless it is of things that are not whole GPUs that the checks know."""
        state = self._state
        if not (found or state.gpus) and has_other_accelerators(self._host):
            return []
        is_a_count = not any(gpu.address for gpu in state.listed)
        return [] if is_a_count and len(state.listed) > len(found) > 0 and self._counts_slices(found) else state.listed

    def _counts_slices(self, found: list[str]) -> bool:
        """A scheduler may count MIG instances, AMD's partitions or shares of a GPU's time."""
        host, count = self._host, len(self._state.listed)
        instances = sum(len(self._state.identities.get(address, Identity()).instances) or 1 for address in found)
        modes = {host.read(gpu.path / "current_compute_partition") for gpu in gpus_on_bus(host)}
        is_too_many = is_count_of_shares(count, len(found))
        return is_too_many or count == instances or (count % len(found) == 0 and bool(modes - {None, "SPX"}))

    def _board_size(self, present: list[str], listed: list[ListedGpu]) -> int:
        """A board with NVSwitches is built full. A virtual machine may be given up to half of it."""
        if listed and (self._state.lowered or any(gpu.address for gpu in listed)):
            return 0  # an operator has said how many there are, or the board was full when it was described
        switched = [identity for identity in self._state.identities.values() if identity.switched]
        if any(_TRAY_MODEL.search(identity.model or "") for identity in switched):
            size = _TRAY_GPUS
        else:
            is_hgx = switched or count_nvswitches(self._host) >= _HGX_SWITCHES or self._host.switch_managers()
            size = _HGX_GPUS if is_hgx else 0
        return size if len(present) > size // 2 else 0

    def _may_be_part_of_a_board(self) -> bool:
        count = len(self._state.gpus)
        return not self._state.identities and (count == _TRAY_GPUS - 1 or _HGX_GPUS // 2 < count < _HGX_GPUS)

    def _while_short(
        self, found: list[str], present: list[str], known: dict[str, str], listed: list[ListedGpu]
    ) -> dict[str, str]:
        # A loss can move the addresses of the GPUs after it, so a UUID counts for more than an address.
        by_uuid = {gpu.uuid: gpu.id for gpu in listed if gpu.uuid}
        uuids = {address: device_key(self._state.identities.get(address, Identity()).uuid) for address in present}
        sure = {address: by_uuid[uuid] for address, uuid in uuids.items() if uuid in by_uuid}
        ids = {address: id for address, id in known.items() if id not in sure.values()} | sure
        if listed and not any(gpu.address for gpu in listed) and len(known) < len(listed):
            ids = sure  # numbered before the service had answered, when a GPU was missing already
        if ids.keys() - set(present) and set(present) - ids.keys():
            return ids  # the addresses have moved, and the empty ones keep the count
        return {address: address for address in found} | ids


def _listed(device: DeviceView) -> ListedGpu:
    names = [device_key(name) for name in (device.id, *device.aliases)]
    addresses = (name.partition("-")[0] if "." in name else f"{name}.0" for name in names)  # a second chip has "-1"
    uuid = next((name for name in names if re.fullmatch("gpu-[0-9a-f-]{16,}", name)), None)
    return ListedGpu(device.id, next(filter(is_pci_address, addresses), None), uuid)


def _ids_for(count: int, listed: list[ListedGpu]) -> list[str]:
    """In PCI order. A list from which an operator has taken a GPU has a gap."""
    numbers = [gpu.id for gpu in listed if gpu.id.isdecimal()]
    has_addresses = any(gpu.address for gpu in listed)
    return sorted(numbers, key=int) if len(numbers) == count and has_addresses else list(map(str, range(count)))


def _in_order(addresses: Iterable[str]) -> list[str]:
    return sorted(addresses, key=lambda address: (len(address), address))
