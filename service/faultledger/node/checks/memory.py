"""The host's memory: all there, and without errors."""

import re
from collections.abc import Iterator
from pathlib import Path

from faultledger.model.levels import FREE_RESTART, PRE_SEPARATE, SUB_HEALTH
from faultledger.node.checks.check import (
    DAY_SECONDS,
    Code,
    Finding,
    HealthCheck,
    Scan,
    Unsure,
    unless_unreadable,
    with_counters,
)
from faultledger.node.machine.host import Host

SHRUNK = Code("host-memory-missing", PRE_SEPARATE)
UNCORRECTABLE = Code("host-memory-uncorrectable", FREE_RESTART, reboot=True)
CORRECTED = Code("host-memory-corrected", SUB_HEALTH)

CORRECTED_A_DAY = 1000
# The kernel keeps a few percent of what is installed to itself. One of 32 modules is 3.1%.
_SHARE_OF_INSTALLED, _SHARE_OF_SEEN = 0.95, 0.98
_BESIDE_CPUS = "size beside CPUs"


def inspect(scan: Scan) -> Iterator[Finding]:
    yield from _size(scan)
    folder = scan.host.sys / "devices/system/edac/mc"
    controllers = [name for name in scan.host.names_in(folder) if re.fullmatch("mc[0-9]+", name)]
    uncorrectable, corrected, unreadable = [], [], []
    counters: dict[str, int] = {}
    for name in controllers:
        if scan.settings.ignores(name):
            continue
        counts = {kind: scan.host.read_number(folder / name / f"{kind}_count") for kind in ("ue", "ce")}
        counters |= {f"{name}.{kind}_count": count for kind, count in counts.items() if count}
        bad, fixed = counts["ue"], counts["ce"]
        if bad is None:
            unreadable.append(f"the error counts of {name}")
        elif bad:
            uncorrectable.append(f"memory controller {name} has had {bad:,} uncorrectable errors since the boot")
        if fixed is not None and (risen := scan.rise(name, fixed, DAY_SECONDS, from_boot=True)) >= CORRECTED_A_DAY:
            corrected.append(f"memory controller {name} corrected {risen:,} errors in a day")
    if controllers:
        yield unless_unreadable(with_counters(UNCORRECTABLE.judge(uncorrectable), counters), unreadable)
        yield unless_unreadable(with_counters(CORRECTED.judge(corrected), counters), unreadable)


def _size(scan: Scan) -> Iterator[Finding]:
    host = scan.host
    if (total := _gib(host, host.proc / "meminfo")) is None:
        return
    # On Grace, the GPUs' memory is NUMA nodes with no CPU, which come and go with the driver and its mode.
    folder = host.sys / "devices/system/node"
    nodes = [folder / name for name in host.names_in(folder) if re.fullmatch("node[0-9]+", name)]
    beside_cpus = [_gib(host, node / "meminfo") for node in nodes if host.read(node / "cpulist") != ""]
    size, key = total, "size"
    if 0 < len(beside_cpus) < len(nodes):
        if None in beside_cpus:
            yield Unsure("cannot read the memory of every NUMA node", needed=False)
            return
        size, key = round(sum(filter(None, beside_cpus)), 1), _BESIDE_CPUS
    wanted, share = max(scan.best(key, size), scan.memory.lasting.get(_BESIDE_CPUS, 0)), _SHARE_OF_SEEN
    if scan.settings.memory_gib:
        wanted, share = scan.settings.memory_gib, _SHARE_OF_INSTALLED
        size = total if total * share <= wanted else size  # the setting counts the other nodes too
    message = f"the node has {size:,.0f} GiB of memory, not {wanted:,.0f}"
    yield scan.unless_starting(SHRUNK.judge([message] * (size < wanted * share)))


def _gib(host: Host, meminfo: Path) -> float | None:
    found = re.search(r"MemTotal:\s+([0-9]+) kB", host.read(meminfo) or "")
    return round(int(found[1]) / 2**20, 1) if found else None


CHECK = HealthCheck("memory", inspect, (SHRUNK, UNCORRECTABLE, CORRECTED))
