"""Which Ascend NPUs the node should have, and the id of each.

An id is the driver's physical id, as in MindCluster. It does not follow PCI order, and two chips may share an address,
so a chip that no driver has numbered goes by its address.
"""

from dataclasses import dataclass, field
from typing import Any

from faultledger.node.machine.host import Host, PciDevice
from faultledger.node.state import ListedGpu, Npu

_HUAWEI, _ACCELERATOR = 0x19E5, 0x1200
_ASCEND_DEVICES = range(0xD000, 0xE000)  # a Kunpeng CPU's compression engine has the same vendor and class
_MAY_HOLD_TWO = 0xD500  # the 310P, whose Duo card has one address
_MOST_CHIPS = 16  # of a server whose chips a scheduler might count in slices


def npus_on_bus(host: Host) -> list[PciDevice]:
    found = (device for device in host.pci_devices() if (device.vendor, device.kind) == (_HUAWEI, _ACCELERATOR))
    return [each for each in found if (host.read_number(each.path / "device") or 0xD000) in _ASCEND_DEVICES]


def may_hold_two(host: Host, device: PciDevice) -> bool:
    return host.read_number(device.path / "device") == _MAY_HOLD_TWO


@dataclass
class NpuList:
    known: dict[str, Npu] = field(default_factory=dict)  # by id; the missing ones too
    listed: list[ListedGpu] = field(default_factory=list)  # by the service
    lowered: bool = False  # an operator has shortened that list
    is_main: bool = True  # if not, the node's GPUs have the numbers and the inventory
    # What a scan finds out.
    count: int = 0  # how many there should be
    is_short: bool = False
    has_library: bool = False
    places: dict[str, tuple[int, int]] = field(default_factory=dict)  # the card and chip of each, as of this scan

    def device(self, id: str) -> str:
        """Its name in a report."""
        return id if self.is_main else self._address_name(id)

    def update(self, numbered: dict[str, Npu], addresses: list[str], wanted: int | None) -> None:
        """Takes the chips that the driver lists, the addresses on the bus, and `gpus` of the settings."""
        known = {each.id: Npu(each.address) for each in self.listed if each.address} | self.known
        found = {id: self._completed(npu, known.get(id), addresses) for id, npu in numbered.items()}
        taken = {npu.address for npu in found.values()}
        # A chip that the driver has stopped listing keeps its id.
        found |= {id: npu for id, npu in known.items() if id not in found and npu.address in {*addresses} - taken}
        if None not in taken:
            taken = {npu.address for npu in found.values()}
            found |= {address: Npu(address) for address in addresses if address not in taken}
        absent = {id: npu for id, npu in known.items() if id not in found and not (numbered and id in addresses)}
        if len(found) >= len(known) and len(addresses) >= len({npu.address for npu in known.values()}):
            absent = {}  # as many as ever: a firmware update can move them all
        elif self.lowered or wanted == len(found):
            absent = {id: npu for id, npu in absent.items() if any(each.id == id for each in self.listed)}
        self.known = dict(sorted((absent | found).items(), key=lambda item: (len(item[0]), item[0])))
        listed = len(self.listed)
        counts_slices = listed > _MOST_CHIPS and listed >= 2 * len(self.known)
        self.count = max(len(self.known), wanted or 0, 0 if counts_slices else listed)

    def described(self) -> dict[str, Any]:
        """The fields of the node's entry."""
        models = [npu.model for npu in self.known.values() if npu.model]
        fields: dict[str, Any] = {"model": max(models, key=models.count, default=None)}
        if self.is_short:
            return fields | {"device_count": self.count if self.count > len(self.listed) else None}
        # Jobs and MindCluster use the numbers, so addresses never take their place.
        awaits_numbers = self.has_library or any(each.id.isdecimal() for each in self.listed)
        if awaits_numbers and not all(map(str.isdecimal, self.known)):
            return fields
        return fields | {"devices": [self._entry(id, npu) for id, npu in self.known.items()]}

    def _entry(self, id: str, npu: Npu) -> dict[str, Any]:
        name = self._address_name(id)
        return {"id": id, "aliases": [name] * (name != id)} | ({"serial": npu.serial} if npu.serial else {})

    def _address_name(self, id: str) -> str:
        """A second chip at one address is `ADDRESS-1`."""
        if not (address := self.known[id].address):
            return id
        place = [other for other, npu in self.known.items() if npu.address == address].index(id)
        return f"{address}-{place}" if place else address

    @staticmethod
    def _completed(npu: Npu, before: Npu | None, addresses: list[str]) -> Npu:
        """A lost chip tells little of itself, and a virtual machine's may give the address that it has on the host."""
        before = before or Npu()
        address = npu.address if npu.address in addresses else before.address
        return Npu(address, npu.model or before.model, npu.serial or before.serial)
