"""The node's own processes that a reset or a reboot would harm, whether or not the service knows of their jobs."""

import logging
import os
import re
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from faultledger.kubernetes_api import KubernetesError
from faultledger.model.names import matches
from faultledger.node.machine.host import Host, names_in, read, read_fields
from faultledger.node.repairs.kubernetes import KubernetesNode, pod_of

_ACCELERATOR = re.compile(
    r"/dev/(nvidia\d+|dri/renderD\d+|kfd|v?davinci\d+|davinci_manager|devmm_svm|vfio/\d+)(?: \(deleted\))?"
)
_SLURM_STEP = re.compile(r"slurmstepd: \[\d")
_KILLED = 1 << signal.SIGKILL - 1
_GENERATIONS = 8

log = logging.getLogger(__name__)


class NodeProcess(NamedTuple):
    name: str
    folder: Path
    is_hidden: bool = False  # the agent may not see its open files

    def __str__(self) -> str:
        if self.is_hidden:
            return f"process {self.folder.name}, whose open files this agent may not see: run it as root"
        return f"{self.name} ({self.folder.name})"

    def is_named(self, patterns: Sequence[str]) -> bool:
        return any(matches(pattern, self.name) for pattern in patterns)


def users_of(host: Host, address: str | None, daemons: list[str]) -> list[str]:
    """Of the GPU at this PCI address. With none, of any accelerator, and the steps of Slurm's jobs as well."""
    return _without_daemons(host, list(holders(host, address, slurm_steps=not address)), daemons)


def gpu_users(host: Host, daemons: list[str]) -> list[str]:
    """Of any accelerator."""
    return _without_daemons(host, list(holders(host, None)), daemons)


def holders(host: Host, address: str | None, *, slurm_steps: bool = False) -> Iterator[NodeProcess]:
    """The processes that have this GPU open, or any accelerator: daemons too, but not the agent's own checks."""
    files = _device_files(host, address) if address else set()
    for pid in filter(str.isdigit, names_in(host.proc)):
        folder = host.proc / pid
        name = read(folder / "comm") or ""
        try:
            held = _accelerators_held(folder)
        except PermissionError:
            yield NodeProcess(name, folder, is_hidden=True)
            continue
        is_step = slurm_steps and name == "slurmstepd" and _SLURM_STEP.match(read(folder / "cmdline") or "")
        if (is_step or (held & files if files else held)) and not (_is_dying(folder) or _is_ours(folder)):
            yield NodeProcess(name, folder)


def _without_daemons(host: Host, processes: list[NodeProcess], daemons: list[str]) -> list[str]:
    """No drain removes a DaemonSet's pod, so it is a daemon whatever its name, unless Slurm runs a job in it."""
    users = [process for process in processes if not process.is_named(daemons)]
    if any(pod_of(user.folder) for user in users) and (node := KubernetesNode(host)).is_available:
        try:
            pods = node.daemon_pods()
            users = [user for user in users if user.name == "slurmstepd" or pod_of(user.folder) not in pods]
        except KubernetesError as error:
            log.warning("every pod counts as work, since DaemonSets cannot be told apart: %s", error)
    return [str(user) for user in [user for user in users if user.is_hidden][:1] or users]


def _is_ours(process: Path) -> bool:
    own = str(os.getpid())
    for _ in range(_GENERATIONS):
        if process.name == own:
            return own != "1"  # every process descends from the first
        process = process.with_name(read_fields(process / "status").get("PPid") or "0")
    return False


def _device_files(host: Host, address: str) -> set[str]:
    """Empty where the driver does not say, and then the user of any GPU may be this one's."""
    if (
        minor := read_fields(host.proc / "driver/nvidia/gpus" / address / "information").get("Device Minor")
    ) is not None:
        return {f"nvidia{minor}"}
    nodes = names_in(host.sys / "bus/pci/devices" / address / "drm")
    return {f"dri/{name}" for name in nodes if name.startswith("renderD")}


def _accelerators_held(process: Path) -> set[str]:
    held = set()
    try:
        numbers = os.listdir(process / "fd")
    except (FileNotFoundError, ProcessLookupError):
        return set()
    for number in numbers:
        try:
            if found := _ACCELERATOR.fullmatch(os.readlink(f"{process}/fd/{number}")):
                held.add(found[1])
        except (FileNotFoundError, ProcessLookupError):
            continue
    return held


def _is_dying(process: Path) -> bool:
    """One that was killed and is stuck in the driver has no work to lose, and only the repair will free it."""
    status = read_fields(process / "status")
    return any(int(status.get(key, "0"), 16) & _KILLED for key in ("SigPnd", "ShdPnd"))
