"""The node's own RDMA ports, as /sys lists them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from faultledger.model.names import device_key, matches
from faultledger.node.checks.check import Scan
from faultledger.node.machine.host import Host

_AZURE_NAMES = ("mlx5_an", "mlx4_an", "mana_")


@dataclass(frozen=True)
class Port:
    card: Path
    number: str
    place: str  # the card's PCI address where it has one, since the names shift when a card is lost
    is_ignored: bool
    state: str | None
    roce: bool
    interfaces: tuple[str, ...]  # none if a container has taken them

    @property
    def name(self) -> str:
        """Such as mlx5_0:1."""
        return f"{self.card.name}:{self.number}"

    @property
    def key(self) -> str:
        return f"{self.place}:{self.number}"

    @property
    def path(self) -> Path:
        return self.card / "ports" / self.number

    @property
    def active(self) -> bool:
        return (self.state or "").startswith("ACTIVE")

    @property
    def interface(self) -> Path | None:
        """The network interface of a RoCE port."""
        return self.card / "device/net" / self.interfaces[0] if self.roce and len(self.interfaces) == 1 else None

    def is_named(self, pattern: str) -> bool:
        names = (self.name, self.card.name, self.place, *self.interfaces)
        return any(matches(device_key(pattern), device_key(name)) for name in names)


def find_ports(scan: Scan) -> Iterator[Port]:
    host, folder = scan.host, scan.host.sys / "class/infiniband"
    for name in host.names_in(folder):
        card = folder / name
        place = host.pci_address(card / "device") or name
        if host.exists(card / "device/physfn") or place in host.switch_managers():
            continue
        interfaces = tuple(host.names_in(card / "device/net"))
        for number in host.names_in(card / "ports"):
            path = card / "ports" / number
            # Even reading some restricted functions floods the kernel log, so an ignored port is left alone.
            ignored = scan.settings.ignores(name, f"{name}:{number}", place, *interfaces)
            ignored = ignored or _is_azure_accelerator(host, card, interfaces)
            state = None if ignored else word(host, path / "state")
            roce = not ignored and host.read(path / "link_layer") == "Ethernet"
            yield Port(card, number, place, ignored, state, roce, interfaces)


def word(host: Host, path: Path) -> str | None:
    """From a line such as `4: ACTIVE`."""
    return (host.read(path) or "").rpartition(":")[2].strip() or None


def _is_azure_accelerator(host: Host, card: Path, interfaces: tuple[str, ...]) -> bool:
    """The host takes such a function away while it is serviced, and traffic goes on through the synthetic card."""
    masters = (card / "device/net" / name / "master/device/driver" for name in interfaces)
    return card.name.startswith(_AZURE_NAMES) or any(host.link_name(driver) == "hv_netvsc" for driver in masters)
