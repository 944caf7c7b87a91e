"""No local filesystem has gone read-only. One that was mounted so on purpose is no fault."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from faultledger.model.levels import PRE_SEPARATE
from faultledger.node.checks.check import Check, Code, Finding, Look
from faultledger.node.host import Host, read

READ_ONLY = Code("filesystem-read-only", PRE_SEPARATE, looks=2)

_ON_DISK = ("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs")
_HALTED = {"emergency_ro", "shutdown"}  # newer kernels leave a failed ext4 `rw`, and add one of these


class Mount(NamedTuple):
    device: str
    point: str
    kind: str
    asked_writable: bool
    options: list[str]  # the filesystem's own, which no read-only bind mount or sandbox changes


def look_at(look: Look) -> Iterator[Finding]:
    mounts = _mounts(look.host)
    on_disk = [mount for mount in mounts if mount.kind in _ON_DISK and not mount.device.startswith("/dev/loop")]
    writable = {mount.device for mount in on_disk if "rw" in mount.options and _HALTED.isdisjoint(mount.options)}
    stuck: dict[str, str] = {}
    for mount in on_disk:
        should_write = (
            mount.asked_writable
            or mount.point in look.settings.writable
            or "errors=remount-ro" in mount.options
            or not _HALTED.isdisjoint(mount.options)
        )
        if should_write and mount.device not in writable:
            stuck.setdefault(mount.device, mount.point)
    if mounts:
        troubles = [
            f"{point} ({device}) is read-only"
            for device, point in stuck.items()
            if not look.settings.ignores(point, device)
        ]
        yield READ_ONLY.judge(troubles)


def _mounts(host: Host) -> list[Mount]:
    """After an error the kernel makes the filesystem read-only and leaves its mounts `rw`. `mountinfo` shows both."""
    mounts = []
    for line in (read(host.proc / "1/mountinfo") or read(host.proc / "self/mountinfo") or "").splitlines():
        mount, _, filesystem = (part.split() for part in line.partition(" - "))
        if len(mount) >= 6 and len(filesystem) == 3:
            kind, device, options = filesystem
            mounts.append(Mount(device, _unescape(mount[4]), kind, "rw" in mount[5].split(","), options.split(",")))
    # A copy of /proc may have only this older list, which does not say what was asked for.
    for line in () if mounts else (read(host.proc / "mounts") or read(host.proc / "self/mounts") or "").splitlines():
        if len(fields := line.split()) >= 4:
            mounts.append(Mount(fields[0], _unescape(fields[1]), fields[2], fields[1] == "/", fields[3].split(",")))
    return mounts


def _unescape(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), path)


CHECK = Check("filesystems", look_at, (READ_ONLY,), every=30)
