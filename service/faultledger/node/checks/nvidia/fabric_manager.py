"""The fabric manager runs, on a node that has NVSwitches of its own.

NVML cannot tell: it has no fabric state before Hopper, and a later GPU's stays good after the manager has died.
"""

from collections.abc import Iterator

from faultledger.node.checks.check import Finding, Scan, Unsure
from faultledger.node.checks.nvidia.fabric import NO_FABRIC, UNHEALTHY, links_are_off, waits_for_partition
from faultledger.node.checks.nvidia.reading import Gpu
from faultledger.node.machine.inventory import has_nvswitches

_NAME = "nv-fabricmanage"  # the kernel cuts a process's name at 15 characters


def judge(scan: Scan, gpus: list[Gpu]) -> Iterator[Finding]:
    host = scan.host
    if not has_nvswitches(host):
        return
    if links_are_off(scan) or all(gpu.has_mig_on for gpu in gpus) or waits_for_partition(scan):
        yield UNHEALTHY.healthy()
        return
    runs = _runs(scan)
    has_run = scan.best("fabric manager", runs)
    has_state = any(gpu.fabric and gpu.fabric.state != NO_FABRIC for gpu in gpus)
    # A container that does not share the host's processes sees no kernel thread.
    sees_processes = host.read(host.proc / "2/comm") == "kthreadd"
    if not has_state and all(gpu.links and not gpu.links_up for gpu in gpus):
        trouble = "no GPU has an NVLink up; is the fabric manager running?"
    elif runs or (has_state and not has_run):
        trouble = ""
    elif has_run or sees_processes:
        trouble = "the fabric manager is not running"
    else:
        yield Unsure("no process shows whether the fabric manager runs", needed=False)
        return
    yield scan.unless_starting(UNHEALTHY.judge([trouble] if trouble else []))


def _runs(scan: Scan) -> bool:
    host, memory = scan.host, scan.memory.this_boot

    def is_it(pid: str) -> bool:
        return pid.isdecimal() and host.read(host.proc / pid / "comm") == _NAME

    if not is_it(memory.get("fabric manager", "")):  # a search reads every process
        memory["fabric manager"] = next(filter(is_it, host.names_in(host.proc)), "")
    return bool(memory["fabric manager"])
