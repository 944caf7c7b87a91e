"""The machine as the checks see it. Every file, link and program that a check reads goes through `Host`."""

import math
import os
import re
import shutil
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from faultledger.node.machine.programs import Finished, Programs

NVIDIA, AMD, MELLANOX = 0x10DE, 0x1002, 0x15B3
OWN_ROOT = Path("/")

_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_MOST_LINKS = 40  # as in the kernel
_FIRST_CPU_BYTES = 8192
_HYPERVISORS = re.compile(r"QEMU|KVM|VMware|Xen|Virtual Machine|Google Compute Engine|Amazon EC2|OpenStack")


class PciDevice(NamedTuple):
    address: str
    vendor: int
    kind: int  # class and subclass, such as 0x0302
    path: Path


class Host:
    def __init__(self, root: Path | None = None, *, live: bool | None = None) -> None:
        """Only a `live` host is asked through NVML and IPMI. One under a `root` is not, unless `live` says so."""
        self.root = root.resolve() if root else OWN_ROOT
        self.live = root is None if live is None else live
        self.sys, self.proc = self.root / "sys", self.root / "proc"
        self.programs = Programs()
        self._pci: tuple[list[str], list[PciDevice]] = [], []
        self._switch_managers: set[str] | None = None

    # The readings. The rest of the class is built on them.

    def read_bytes(self, path: Path, most: int = -1) -> bytes | None:
        """None where the file is missing, or its driver refuses to answer."""
        return _read_bytes(path, most)

    def names_in(self, folder: Path) -> list[str]:
        return names_in(folder)

    def exists(self, path: Path) -> bool:
        return os.path.lexists(path)

    def link_at(self, place: Path) -> str | None:
        """The target of a link whose own folder has been resolved."""
        try:
            return os.readlink(place)
        except OSError:
            return None

    def whether(self, question: str, find_out: Callable[[], bool]) -> bool:
        """For what takes more than these readings. A recording keeps the answer alone, under its question."""
        return find_out()

    def ask(
        self, name: str, words: Sequence[str], timeout: float, env: Mapping[str, str] | None = None
    ) -> Finished | None:
        """Runs a program that only reads the hardware. None unless the host is live. Raises OSError."""
        return self.programs.run(name, words, timeout, env) if self.live else None

    def run(self, name: str, words: Sequence[str], timeout: float, env: Mapping[str, str] | None = None) -> Finished:
        """Runs a site's command or a load test. Raises OSError."""
        return self.programs.run(name, words, timeout, env)

    def link_target(self, path: Path) -> str | None:
        return self.link_at(path)

    def has_program(self, name: str) -> bool:
        return self.whether(f"has {name}", lambda: self.live and shutil.which(name) is not None)

    def read(self, path: Path) -> str | None:
        return _text(self.read_bytes(path))

    def read_number(self, path: Path) -> int | None:
        try:
            return int(self.read(path) or "", 0)
        except ValueError:
            return None

    def read_fields(self, path: Path) -> dict[str, str]:
        """A file of `name: value` lines."""
        return _fields(self.read(path))

    def resolve(self, path: Path, root: Path | None = None) -> Path:
        """Follows links as a process whose root is `root` would: an absolute one starts there, and none leads out."""
        root = root or self.root
        done, left, links = root, list(path.relative_to(root).parts), 0
        while left:
            if links == _MOST_LINKS:
                return done / "(too many links)"
            if (part := left.pop(0)) == "..":
                done = done if done == root else done.parent
            elif (target := self.link_at(done / part)) is None:
                done /= part
            else:
                links += 1
                if target.startswith("/"):
                    # A tree that was made by hand may have links that name its own place.
                    done, target = root, target.removeprefix(f"{root}/")
                left[:0] = Path(target.lstrip("/")).parts
        return done

    def link_name(self, link: Path) -> str:
        """The last part of its target, or "" if it is no link."""
        name = os.path.basename(self.link_target(link) or "")
        return self.resolve(link).name if name == ".." else name

    def pci_address(self, device: Path) -> str | None:
        """The address behind a `device` link of /sys/class."""
        name = self.link_name(device)
        return name if is_pci_address(name) else None

    def installed(self, name: str) -> Iterator[Path]:
        """Each copy of a driver's file, such as `usr/lib64/x.so`, that the node has, even from inside a container."""
        # With the host's processes in sight, the first one's root is the host's.
        for root in (self.root, self.proc / "1/root"):
            for base in (self.resolve(root / "run/nvidia/driver", root), root):  # the GPU Operator's, and the node's
                if self.exists(path := self.resolve(base / name, base)):
                    yield path

    def name(self) -> str:
        """Up to the first dot, as Slurm names a node."""
        return (self.read(self.proc / "sys/kernel/hostname") or socket.gethostname()).partition(".")[0]

    def boot_id(self) -> str:
        return self.read(self.proc / "sys/kernel/random/boot_id") or ""

    def uptime(self) -> float:
        found = re.match(r"[0-9]+(\.[0-9]+)?", self.read(self.proc / "uptime") or "")
        return float(found[0]) if found else math.inf

    @cached_property
    def is_virtual(self) -> bool:
        cpu = _text(self.read_bytes(self.proc / "cpuinfo", _FIRST_CPU_BYTES)) or ""
        if flags := re.search(r"^flags\s*:(.*)", cpu, re.MULTILINE):
            return "hypervisor" in flags[1].split()
        # Arm has no such flag.
        maker = " ".join(self.read(self.sys / "class/dmi/id" / name) or "" for name in ("sys_vendor", "product_name"))
        return _HYPERVISORS.search(maker) is not None and "metal" not in maker

    def pci_devices(self) -> list[PciDevice]:
        """In the order of their addresses, without SR-IOV's virtual functions, which come and go."""
        folder = self.sys / "bus/pci/devices"
        addresses = self.names_in(folder)
        if addresses != self._pci[0]:  # a GPU server has hundreds, so they are read only when the list changes
            number = self.read_number
            devices = [
                PciDevice(address, number(path / "vendor") or 0, (number(path / "class") or 0) >> 8, path)
                for address in addresses
                if not self.exists((path := folder / address) / "physfn")
            ]
            self._pci, self._switch_managers = (addresses, devices), None
        return self._pci[1]

    def switch_managers(self) -> set[str]:
        """The ConnectX functions through which a Blackwell board manages its NVSwitches. They are no network cards."""
        cards = [device for device in self.pci_devices() if device.vendor == MELLANOX]
        if (managers := self._switch_managers) is None:  # a read of the VPD is slow
            # Not every function of such a device has the mark.
            slots = {card.address[:-1] for card in cards if b"SW_MNG" in (self.read_bytes(card.path / "vpd") or b"")}
            managers = self._switch_managers = {card.address for card in cards if card.address[:-1] in slots}
        return managers


class Confined(Host):
    """Follows each link itself, so that none leads out of the root. A subclass says what is at a resolved place."""

    def bytes_at(self, place: Path, most: int) -> bytes | None:
        return _read_bytes(place, most)

    def names_at(self, place: Path) -> list[str]:
        return names_in(place)

    def exists_at(self, place: Path) -> bool:
        return os.path.lexists(place)

    def link_at(self, place: Path) -> str | None:
        # These may stand for mounts. A process's root is one, though it reads as a link to `/`.
        is_a_mount = place in (self.sys, self.proc) or (place.name == "root" and place.parent.parent == self.proc)
        return None if is_a_mount else super().link_at(place)

    def read_bytes(self, path: Path, most: int = -1) -> bytes | None:
        return self.bytes_at(self.resolve(path), most)

    def names_in(self, folder: Path) -> list[str]:
        return self.names_at(self.resolve(folder))

    def exists(self, path: Path) -> bool:
        return self.exists_at(self._unfollowed(path))

    def link_target(self, path: Path) -> str | None:
        return self.link_at(self._unfollowed(path))

    def _unfollowed(self, path: Path) -> Path:
        return self.resolve(path) if path == self.root or path.name == ".." else self.resolve(path.parent) / path.name


# These are for the agent's reading of processes, which is no check.


def read(path: Path) -> str | None:
    return _text(_read_bytes(path))


def read_fields(path: Path) -> dict[str, str]:
    return _fields(read(path))


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def is_pci_address(name: str) -> bool:
    return _ADDRESS.fullmatch(name) is not None


def _read_bytes(path: Path, most: int = -1) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(most)
    except OSError:
        return None


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="replace").replace("\0", "").strip()


def _fields(text: str | None) -> dict[str, str]:
    pairs = (line.partition(":") for line in (text or "").splitlines())
    return {name.strip(): value.strip() for name, colon, value in pairs if colon}
