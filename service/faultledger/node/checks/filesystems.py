"""None of the node's own filesystems has gone read-only. One that was mounted so on purpose is no fault."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from faultledger.model.levels import PRE_SEPARATE
from faultledger.node.checks.check import Code, Finding, HealthCheck, Scan
from faultledger.node.machine.host import Host

READ_ONLY = Code("filesystem-read-only", PRE_SEPARATE, scans=2)

_ON_DISK = ("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs")
_HALTED = {"emergency_ro", "shutdown"}  # newer kernels leave a failed ext4 `rw`, and add one of these
# Wherever the kubelet's folder is. The volume is the pod's, and goes with it.
_POD_VOLUME = re.compile(r"/pods/[^/]+/volume(s|-subpaths|Devices)/|/plugins/kubernetes\.io/")
_NETWORK_DEVICE = re.compile(r"/(rbd|nbd|drbd|etherd|scini)[^/]*$")
_EXTERNAL_PATH = re.compile(r"/session[0-9]+/|/rport-|/nvme-fabrics/|/usb[0-9]+/")  # iSCSI, FC and SRP, NVMe-oF, USB
_MOST_LAYERS = 6


class Mount(NamedTuple):
    device: str
    point: str
    kind: str
    asked_writable: bool
    options: list[str]  # the filesystem's own, which no read-only bind mount or sandbox changes
    number: str = ""  # the device's major:minor


def inspect(scan: Scan) -> Iterator[Finding]:
    mounts = _mounts(scan.host)
    on_disk = [mount for mount in mounts if mount.kind in _ON_DISK and not mount.device.startswith("/dev/loop")]
    writable = {mount.device for mount in on_disk if "rw" in mount.options and _HALTED.isdisjoint(mount.options)}
    stuck: dict[str, str] = {}
    for mount in on_disk:
        should_write = (
            mount.asked_writable
            or mount.point in scan.settings.writable
            or "errors=remount-ro" in mount.options
            or not _HALTED.isdisjoint(mount.options)
        )
        if should_write and mount.device not in writable and _is_the_nodes(scan, mount):
            stuck.setdefault(mount.device, mount.point)
    if mounts:
        troubles = [
            f"{point} ({device}) is read-only"
            for device, point in stuck.items()
            if not scan.settings.ignores(point, device)
        ]
        yield READ_ONLY.judge(troubles)


def _is_the_nodes(scan: Scan, mount: Mount) -> bool:
    """A network volume fails with its server or its path, which says nothing of the node."""
    if mount.point == "/" or mount.point in scan.settings.writable:
        return True
    if _POD_VOLUME.search(mount.point) or _NETWORK_DEVICE.search(mount.device):
        return False
    disks = (scan.host.sys / "dev/block" / mount.number, scan.host.sys / "class/block" / mount.device.split("/")[-1])
    return not any(_is_remote(scan.host, disk, _MOST_LAYERS) for disk in disks)


def _is_remote(host: Host, link: Path, layers: int) -> bool:
    """Whether this disk, or one under it (multipath, LVM, RAID), is reached over a network."""
    disk = host.resolve(link)
    place = f"/{disk.relative_to(host.sys)}" if disk.is_relative_to(host.sys) else ""
    if _EXTERNAL_PATH.search(place) or _NETWORK_DEVICE.search(place):
        return True
    lower = [disk / kind / name for kind in ("slaves", "multipath") for name in host.names_in(disk / kind)]
    if "/nvme-subsystem/" in place:  # its controllers are beside it
        lower += [disk.parent / name for name in host.names_in(disk.parent) if re.fullmatch("nvme[0-9]+", name)]
    return layers > 0 and any(_is_remote(host, each, layers - 1) for each in lower)


def _mounts(host: Host) -> list[Mount]:
    """After an error the kernel makes the filesystem read-only and leaves its mounts `rw`. `mountinfo` shows both."""
    mounts = []
    for line in (host.read(host.proc / "1/mountinfo") or host.read(host.proc / "self/mountinfo") or "").splitlines():
        mount, _, filesystem = (part.split() for part in line.partition(" - "))
        if len(mount) >= 6 and len(filesystem) == 3:
            kind, device, options = filesystem
            mounts.append(
                Mount(device, _unescape(mount[4]), kind, "rw" in mount[5].split(","), options.split(","), mount[2])
            )
    # A copy of /proc may have only this older list, which does not say what was asked for.
    for line in (
        () if mounts else (host.read(host.proc / "mounts") or host.read(host.proc / "self/mounts") or "").splitlines()
    ):
        if len(fields := line.split()) >= 4:
            mounts.append(Mount(fields[0], _unescape(fields[1]), fields[2], fields[1] == "/", fields[3].split(",")))
    return mounts


def _unescape(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), path)


CHECK = HealthCheck("filesystems", inspect, (READ_ONLY,), every=30)
