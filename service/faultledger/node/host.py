"""The machine as the checks see it: its /sys and /proc, or a copy of them."""

import math
import os
import re
import socket
from pathlib import Path
from typing import NamedTuple

from faultledger.node.programs import Programs

NVIDIA, AMD = 0x10DE, 0x1002

_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")


class PciDevice(NamedTuple):
    address: str
    vendor: int
    kind: int  # class and subclass, such as 0x0302
    path: Path


class Host:
    def __init__(self, root: Path | None = None, *, live: bool | None = None) -> None:
        """Only a `live` host is asked through NVML and IPMI. One under a `root` is not, unless `live` says so."""
        self.root = root or Path("/")
        self.live = root is None if live is None else live
        self.sys, self.proc = self.root / "sys", self.root / "proc"
        self.programs = Programs()
        self._pci: tuple[list[str], list[PciDevice]] = [], []

    def name(self) -> str:
        """Up to the first dot, as Slurm names a node."""
        return (read(self.proc / "sys/kernel/hostname") or socket.gethostname()).partition(".")[0]

    def boot_id(self) -> str:
        return read(self.proc / "sys/kernel/random/boot_id") or ""

    def uptime(self) -> float:
        found = re.match(r"[0-9]+(\.[0-9]+)?", read(self.proc / "uptime") or "")
        return float(found[0]) if found else math.inf

    def pci_devices(self) -> list[PciDevice]:
        """In the order of their addresses, without SR-IOV's virtual functions, which come and go."""
        folder = self.sys / "bus/pci/devices"
        addresses = names_in(folder)
        if addresses != self._pci[0]:  # a GPU server has hundreds, so they are read only when the list changes
            devices = [
                PciDevice(address, read_number(path / "vendor") or 0, (read_number(path / "class") or 0) >> 8, path)
                for address in addresses
                if not os.path.lexists((path := folder / address) / "physfn")
            ]
            self._pci = addresses, devices
        return self._pci[1]


def read(path: Path) -> str | None:
    """None where the file is missing, or its driver refuses to answer."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall().decode(errors="replace").replace("\0", "").strip()
    except OSError:
        return None


def read_number(path: Path) -> int | None:
    try:
        return int(read(path) or "", 0)
    except ValueError:
        return None


def read_fields(path: Path) -> dict[str, str]:
    """A file of `name: value` lines."""
    pairs = (line.partition(":") for line in (read(path) or "").splitlines())
    return {name.strip(): value.strip() for name, colon, value in pairs if colon}


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def link_name(link: Path) -> str:
    return os.path.basename(os.path.realpath(link))


def is_pci_address(name: str) -> bool:
    return _ADDRESS.fullmatch(name) is not None


def pci_address(device: Path) -> str | None:
    """The address behind a `device` link of /sys/class."""
    name = link_name(device)
    return name if is_pci_address(name) else None
