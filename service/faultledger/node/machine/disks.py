"""Whether a disk is the node's own, by /sys and the mounts. The kernel's log may no longer hold its arrival."""

import os
import re

from faultledger.node.machine.host import Host, names_in, read

_REMOTE_PATH = re.compile(r"/(?:session\d+|rport-[\d:-]+|nvme-fabrics|(?:rbd|nbd|drbd)\d+)(?:/|$)")
_REMOTE_OR_USB_PATH = re.compile(rf"{_REMOTE_PATH.pattern}|/usb\d+/")
_SYSTEM = re.compile(r"/|/(?:usr|var|tmp|scratch)(?:/.*)?")
_PODS_VOLUME = re.compile(r"/kubelet/(?:pods|plugins)/")
_MOST_LAYERS = 8


def is_remote(host: Host, disk: str) -> bool | None:
    """Whether it is reached over a network or USB, or is attached only for a pod. None where it is gone."""
    points = _mount_points(host, disk)
    # A cloud's volume looks like a local disk. The node's own, such as a local volume's, is mounted elsewhere too.
    if points and all(map(_PODS_VOLUME.search, points)):
        return True
    has_system = any(map(_SYSTEM.fullmatch, points))  # some servers boot from a card on an internal USB port
    return _is_reached_by(host, disk, _REMOTE_PATH if has_system else _REMOTE_OR_USB_PATH, _MOST_LAYERS)


def _is_reached_by(host: Host, disk: str, route: re.Pattern[str], layers: int) -> bool | None:
    if re.fullmatch(r"nvme\d+", disk):
        transport = read(host.sys / "class/nvme" / disk / "transport")
        return transport != "pcie" if transport else None
    folder = host.sys / "class/block" / disk
    if not (layers and os.path.isdir(folder)):
        return None
    folder = folder.resolve()
    if os.path.exists(folder / "partition"):
        folder = folder.parent
    beneath = names_in(folder / "slaves")
    if folder.name.startswith("nvme"):  # its `device` is a subsystem, which lists its controllers, or a controller
        beneath = [name for name in names_in(folder / "device") if re.fullmatch(r"nvme\d+", name)]
    if beneath:
        answers = {_is_reached_by(host, name, route, layers - 1) for name in beneath}
        return True if True in answers else None if None in answers else False
    path = str(folder.relative_to(host.sys.resolve())) if folder.is_relative_to(host.sys.resolve()) else ""
    if route.search(path):
        return True
    return None if "virtual/" in path else False  # a mapping that has lost its disks


def _mount_points(host: Host, disk: str) -> list[str]:
    number = read(host.sys / "class/block" / disk / "dev")
    mounts = (line.split() for line in (read(host.proc / "1/mountinfo") or "").splitlines())
    return [mount[4] for mount in mounts if len(mount) > 4 and mount[2] == number]
