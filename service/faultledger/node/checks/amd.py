"""AMD GPUs, by the RAS counters and the list of bad pages that amdgpu keeps in /sys."""

import re
from collections.abc import Iterator
from pathlib import Path

from faultledger.model.levels import FREE_RESTART, MANUALLY_SEPARATE, PRE_SEPARATE, SUB_HEALTH
from faultledger.node.checks.check import DAY_SECONDS, Check, Code, Finding, Look, all_told
from faultledger.node.host import AMD, link_name, names_in, pci_address, read, read_fields
from faultledger.node.inventory import gpus_on_bus
from faultledger.node.state import Identity

NO_DRIVER = Code("amd-driver", PRE_SEPARATE, looks=3)
# The driver resets the GPU by itself, but the counts stand until it is loaded again.
UNCORRECTABLE = Code("amd-ras-uncorrectable", FREE_RESTART, reboot=True)
CORRECTED = Code("amd-ras-corrected", SUB_HEALTH)
PAGE_PENDING = Code("amd-page-pending", FREE_RESTART, reboot=True, looks=2)
PAGE_FAILED = Code("amd-page-failed", MANUALLY_SEPARATE, looks=2)

CORRECTED_A_DAY = 10_000
_COUNTS = "_err_count"


def look_at(look: Look) -> Iterator[Finding]:
    devices = {gpu.address: gpu.path for gpu in gpus_on_bus(look.host) if gpu.vendor == AMD}
    drm = look.host.sys / "class/drm"
    for card in names_in(drm):
        if re.fullmatch("card[0-9]+", card) and (drm / card / "device/ras").is_dir():
            devices[pci_address(drm / card / "device") or card] = drm / card / "device"
    if devices:
        look.driver = read(look.host.sys / "module/amdgpu/version")
    for address, device in devices.items():
        gpu = look.gpu_id(address)
        if look.settings.ignores(address):
            yield from (code.sound(gpu) for code in CHECK.codes)
            continue
        driven = link_name(device / "driver") == "amdgpu" or (device / "ras").is_dir()
        if link_name(device / "driver") != "vfio-pci":  # which has given it to a virtual machine
            lost = driven < look.best(f"driven {address}", driven)
            yield look.unless_starting(NO_DRIVER.judge([f"amdgpu does not drive the GPU at {address}"] * lost, gpu))
        if unique_id := read(device / "unique_id"):
            look.identities[address] = Identity(f"GPU-{unique_id}", read(device / "serial_number") or None)
        yield from _counts(look, address, device / "ras")
        if (pages := read(device / "ras/gpu_vram_bad_pages")) is not None:
            flags = [line.rpartition(":")[2].strip() for line in pages.splitlines()]
            failed, pending = flags.count("F"), flags.count("P")
            yield PAGE_FAILED.judge([f"{failed} bad pages of {address} cannot be retired"] * bool(failed), gpu)
            yield PAGE_PENDING.judge([f"{pending} bad pages of {address} wait to be retired"] * bool(pending), gpu)


def _counts(look: Look, address: str, folder: Path) -> Iterator[Finding]:
    blocks = [name.removesuffix(_COUNTS) for name in names_in(folder) if name.endswith(_COUNTS)]
    uncorrectable, unreadable, corrected = [], [], 0
    for block in blocks:
        counts = read_fields(folder / f"{block}{_COUNTS}")  # during a reset: "Query currently inaccessible"
        if not (counts.get("ue", "").isdecimal() and counts.get("ce", "").isdecimal()):
            unreadable.append(f"the {block} counts of {address}")
            continue
        if errors := int(counts["ue"]):
            uncorrectable.append(f"{errors:,} uncorrectable errors in the {block} block of {address}")
        corrected += look.rise(f"{address} {block}", int(counts["ce"]), DAY_SECONDS, from_boot=True)
    if blocks:
        gpu = look.gpu_id(address)
        too_many = [f"{address} corrected {corrected:,} errors in a day"] * (corrected >= CORRECTED_A_DAY)
        yield all_told(UNCORRECTABLE.judge(uncorrectable, gpu), unreadable)
        yield all_told(CORRECTED.judge(too_many, gpu), unreadable)


CHECK = Check("amd", look_at, (NO_DRIVER, UNCORRECTABLE, CORRECTED, PAGE_PENDING, PAGE_FAILED))
