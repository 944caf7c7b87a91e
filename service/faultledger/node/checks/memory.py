"""The host's memory: all there, and without errors."""

import re
from collections.abc import Iterator

from faultledger.model.levels import FREE_RESTART, PRE_SEPARATE, SUB_HEALTH
from faultledger.node.checks.check import DAY_SECONDS, Check, Code, Finding, Look, all_told
from faultledger.node.host import names_in, read_fields, read_number

SHRUNK = Code("host-memory-missing", PRE_SEPARATE)
UNCORRECTABLE = Code("host-memory-uncorrectable", FREE_RESTART, reboot=True)
CORRECTED = Code("host-memory-corrected", SUB_HEALTH)

CORRECTED_A_DAY = 1000
# The kernel keeps a few percent of what is installed to itself. One of 32 modules is 3.1%.
_SHARE_OF_INSTALLED, _SHARE_OF_SEEN = 0.95, 0.98


def look_at(look: Look) -> Iterator[Finding]:
    yield from _size(look)
    folder = look.host.sys / "devices/system/edac/mc"
    controllers = [name for name in names_in(folder) if re.fullmatch("mc[0-9]+", name)]
    uncorrectable, corrected, unreadable = [], [], []
    for name in controllers:
        if look.settings.ignores(name):
            continue
        bad, mended = read_number(folder / name / "ue_count"), read_number(folder / name / "ce_count")
        if bad is None:
            unreadable.append(f"the error counts of {name}")
        elif bad:
            uncorrectable.append(f"memory controller {name} has had {bad:,} uncorrectable errors since the boot")
        if mended is not None and (risen := look.rise(name, mended, DAY_SECONDS, from_boot=True)) >= CORRECTED_A_DAY:
            corrected.append(f"memory controller {name} corrected {risen:,} errors in a day")
    if controllers:
        yield all_told(UNCORRECTABLE.judge(uncorrectable), unreadable)
        yield all_told(CORRECTED.judge(corrected), unreadable)


def _size(look: Look) -> Iterator[Finding]:
    if found := re.fullmatch("([0-9]+) kB", read_fields(look.host.proc / "meminfo").get("MemTotal", "")):
        size = round(int(found[1]) / 2**20, 1)
        wanted, share = look.best("size", size), _SHARE_OF_SEEN
        if look.settings.memory_gib:
            wanted, share = look.settings.memory_gib, _SHARE_OF_INSTALLED
        message = f"the node has {size:,.0f} GiB of memory, not {wanted:,.0f}"
        # On Grace, the GPUs' memory joins the total only when their driver loads.
        yield look.unless_starting(SHRUNK.judge([message] * (size < wanted * share)))


CHECK = Check("memory", look_at, (SHRUNK, UNCORRECTABLE, CORRECTED))
