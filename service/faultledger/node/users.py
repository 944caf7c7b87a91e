"""The node's own processes that a reset or a reboot would harm, whether or not the service knows of their jobs."""

import os
import re
import signal
from pathlib import Path

from faultledger.model.names import matches
from faultledger.node.host import Host, names_in, read, read_fields

_ACCELERATOR = re.compile(r"/dev/(nvidia\d+|dri/renderD\d+|kfd|davinci\d+|vfio/\d+)(?: \(deleted\))?")
_SLURM_STEP = re.compile(r"slurmstepd: \[\d")
_KILLED = 1 << signal.SIGKILL - 1


def users_of(host: Host, address: str | None, daemons: list[str]) -> list[str]:
    """Of the GPU at this PCI address. With none, of any accelerator, and the steps of Slurm's jobs as well."""
    files = _device_files(host, address) if address else set()
    users = []
    for pid in filter(str.isdigit, names_in(host.proc)):
        folder = host.proc / pid
        name = read(folder / "comm") or ""
        if any(matches(pattern, name) for pattern in daemons):
            continue
        try:
            held = _accelerators_held(folder)
        except PermissionError:
            return [f"process {pid}, whose open files this agent may not see: run it as root"]
        is_step = not address and name == "slurmstepd" and _SLURM_STEP.match(read(folder / "cmdline") or "")
        if (is_step or (held & files if files else held)) and not _is_dying(folder):
            users.append(f"{name} ({pid})")
    return users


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
