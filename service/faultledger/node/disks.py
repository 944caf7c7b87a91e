"""Whether a disk is the node's own, by /sys and the mounts. The kernel's log may no longer hold its arrival."""

import os
import re

from faultledger.node.host import Host, names_in, read

_REMOTE_PATH = re.compile(r"/(?:session\d+|rport-[\d:-]+|nvme-fabrics|(?:rbd|nbd|drbd)\d+)(?:/|$)")
_PODS_VOLUME = re.compile(r"/kubelet/(?:pods|plugins)/")
_MOST_LAYERS = 8


def is_remote(host: Host, disk: str) -> bool | None:
    """Whether it is reached over a network, or is attached only for a pod. None where it is gone."""
    return _is_only_for_pods(host, disk) or _is_over_network(host, disk, _MOST_LAYERS)


def _is_over_network(host: Host, disk: str, layers: int) -> bool | None:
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
        answers = {_is_over_network(host, name, layers - 1) for name in beneath}
        return True if True in answers else None if None in answers else False
    path = str(folder.relative_to(host.sys.resolve())) if folder.is_relative_to(host.sys.resolve()) else ""
    if _REMOTE_PATH.search(path):
        return True
    return None if "virtual/" in path else False  # a mapping that has lost its disks


def _is_only_for_pods(host: Host, disk: str) -> bool:
    """A cloud's volume looks like a local disk. The node's own, such as a local volume's, is mounted elsewhere too."""
    number = read(host.sys / "class/block" / disk / "dev")
    mounts = (line.split() for line in (read(host.proc / "1/mountinfo") or "").splitlines())
    points = [mount[4] for mount in mounts if len(mount) > 4 and mount[2] == number]
    return bool(points) and all(map(_PODS_VOLUME.search, points))
