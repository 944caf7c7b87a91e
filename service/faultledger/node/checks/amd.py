"""AMD GPUs, by the RAS counters and the list of bad pages that amdgpu keeps in /sys."""

import re
from collections.abc import Iterator
from pathlib import Path

from faultledger.model.levels import FREE_RESTART, MANUALLY_SEPARATE, PRE_SEPARATE, SUB_HEALTH
from faultledger.node.checks.check import DAY_SECONDS, Code, Finding, HealthCheck, Scan, Unsure, unless_unreadable
from faultledger.node.machine.host import AMD
from faultledger.node.machine.inventory import gpus_on_bus
from faultledger.node.state import Identity

NO_DRIVER = Code("amd-driver", PRE_SEPARATE, scans=3)
# The driver resets the GPU by itself, but the counts stand until it is loaded again.
UNCORRECTABLE = Code("amd-ras-uncorrectable", FREE_RESTART, reboot=True)
CORRECTED = Code("amd-ras-corrected", SUB_HEALTH)
# Found before anything read the bad data. The driver retires the page, and the two codes below tell if it cannot.
DEFERRED = Code("amd-ras-deferred", SUB_HEALTH)
PAGE_PENDING = Code("amd-page-pending", FREE_RESTART, reboot=True, scans=2)
PAGE_FAILED = Code("amd-page-failed", MANUALLY_SEPARATE, scans=2)

CORRECTED_A_DAY = 10_000
_VGA = 0x0300
_NAMES = ("unique_id", "serial_number", "product_name")
_COUNTS = re.compile(r"aca_(.+)|(.+)_err_count")  # some drivers use the first for MI300 and later


def inspect(scan: Scan) -> Iterator[Finding]:
    host = scan.host
    devices = {gpu.address: gpu.path for gpu in gpus_on_bus(host) if gpu.vendor == AMD}
    drm = host.sys / "class/drm"
    for card in host.names_in(drm):
        if re.fullmatch("card[0-9]+", card) and host.exists(drm / card / "device/ras"):
            devices[host.pci_address(drm / card / "device") or card] = drm / card / "device"
    if devices:
        scan.driver = host.read(host.sys / "module/amdgpu/version")
    cards = {gpu.address: (gpu.kind, host.read(gpu.path / "device")) for gpu in gpus_on_bus(host) if gpu.vendor == AMD}
    working = {cards.get(address) for address, path in devices.items() if host.link_name(path / "driver") == "amdgpu"}
    for address, device in devices.items():
        gpu, driver = scan.gpu_id(address), host.link_name(device / "driver")
        if scan.settings.ignores(address) or driver not in ("", "amdgpu"):  # such as one given to a virtual machine
            yield from (code.healthy(gpu) for code in CHECK.codes)
            continue
        has_ras = host.exists(device / "ras")
        driven = driver == "amdgpu" or has_ras
        # One that the driver failed to start at the boot shows only beside others of its model.
        lost = driven < scan.best(f"driven {address}", driven) or (not driven and cards.get(address) in working)
        yield scan.unless_starting(NO_DRIVER.judge([f"amdgpu does not drive the GPU at {address}"] * lost, gpu))
        unique_id, serial, model = (host.read(device / name) or None for name in _NAMES)
        if unique_id or model:
            scan.identities[address] = Identity(unique_id and f"GPU-{unique_id}", serial, model=model)
        if has_ras:
            yield from _counts(scan, address, device / "ras")
        elif not driven:  # a chip for the screen needs no driver
            yield Unsure(f"no driver has the GPU at {address}", needed=cards[address][0] != _VGA)
        else:
            yield Unsure("amdgpu keeps no error counts for a GPU", needed=False)
        if (pages := host.read(device / "ras/gpu_vram_bad_pages")) is not None:
            flags = [line.rpartition(":")[2].strip() for line in pages.splitlines()]
            failed, pending = flags.count("F"), flags.count("P")
            scan.counters.setdefault(address, {})["bad_pages"] = len(flags)
            yield PAGE_FAILED.judge([f"{failed} bad pages of {address} cannot be retired"] * bool(failed), gpu)
            yield PAGE_PENDING.judge([f"{pending} bad pages of {address} wait to be retired"] * bool(pending), gpu)


def _counts(scan: Scan, address: str, folder: Path) -> Iterator[Finding]:
    host = scan.host
    blocks = {found[1] or found[2]: name for name in host.names_in(folder) if (found := _COUNTS.fullmatch(name))}
    if not blocks:  # a virtual machine's host may keep them to itself
        yield Unsure(f"the `ras` folder of {address} has no error counts", needed=not host.is_virtual)
        return
    uncorrectable, unreadable, corrected, deferred = [], [], 0, 0
    for block, name in blocks.items():
        fields = host.read_fields(folder / name)  # during a reset: "Query currently inaccessible"
        counts = {kind: int(fields[kind]) for kind in ("ue", "ce", "de") if fields.get(kind, "").isdecimal()}
        if not counts.keys() >= {"ue", "ce"}:
            unreadable.append(f"the {block} counts of {address}")
            continue
        scan.counters.setdefault(address, {}).update({f"{block}.{kind}": count for kind, count in counts.items()})
        if counts["ue"]:
            uncorrectable.append(f"{counts['ue']:,} uncorrectable errors in the {block} block of {address}")
        corrected += scan.rise(f"{address} {block}", counts["ce"], DAY_SECONDS, from_boot=True)
        deferred += counts.get("de", 0)
    gpu = scan.gpu_id(address)
    too_many = [f"{address} corrected {corrected:,} errors in a day"] * (corrected >= CORRECTED_A_DAY)
    yield unless_unreadable(UNCORRECTABLE.judge(uncorrectable, gpu), unreadable)
    yield unless_unreadable(CORRECTED.judge(too_many, gpu), unreadable)
    yield unless_unreadable(
        DEFERRED.judge([f"{address} has had {deferred:,} deferred errors"] * bool(deferred), gpu), unreadable
    )


CHECK = HealthCheck("amd", inspect, (NO_DRIVER, UNCORRECTABLE, CORRECTED, DEFERRED, PAGE_PENDING, PAGE_FAILED))
