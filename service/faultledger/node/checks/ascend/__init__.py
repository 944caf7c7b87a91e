"""Ascend NPUs: that each is on the bus and in the driver's list, and what the driver says of it.

The bus, the driver's codes and the links are one check, since each of them can show a fault that another does.
"""

from collections.abc import Iterator
from dataclasses import replace

from faultledger.model.levels import FREE_RESTART, PRE_SEPARATE, RESTART
from faultledger.node.checks.ascend import codes, ports
from faultledger.node.checks.ascend.codes import DROPPED
from faultledger.node.checks.ascend.driver import AscendDriver, Chip, ChipsReading, DcmiError, error_name
from faultledger.node.checks.check import Code, Faulty, Finding, HealthCheck, Scan, Unsure, with_counters
from faultledger.node.checks.gpu_count import is_silent
from faultledger.node.machine.host import PciDevice
from faultledger.node.machine.npus import may_hold_two, npus_on_bus
from faultledger.node.settings import AgentSettings
from faultledger.node.state import Npu

NAME = "ascend"
# No running job can be using a chip that was gone before the agent, or this boot, began.
MISSING = Code("npu-missing", FREE_RESTART, reboot=True)
NO_DRIVER = Code("npu-driver", PRE_SEPARATE, scans=2)
HUNG = Code("npu-hung", RESTART, reboot=True, scans=2)

_CHIP_CODES = (DROPPED, MISSING, codes.UNHEALTHY, codes.UNCORRECTABLE, codes.CORRECTED, codes.LINK_DOWN)
_ABOUT_THE_AGENT = (DcmiError.NOT_PERMITTED, DcmiError.NOT_IN_A_CONTAINER, DcmiError.OCCUPIED)
_NO_USABLE_LIBRARY = (DcmiError.NO_LIBRARY, DcmiError.NOT_SUPPORTED)
_ABSENT = 0xFFFFFFFF
_SECONDS_FOR_PORTS = 90


def check(settings: AgentSettings) -> HealthCheck:
    return HealthCheck(NAME, inspect, (*_CHIP_CODES, NO_DRIVER, HUNG), limit=settings.nvml_timeout + _SECONDS_FOR_PORTS)


def inspect(scan: Scan) -> Iterator[Finding]:
    host, npus = scan.host, scan.npus
    bus = {device.address: device for device in npus_on_bus(host)}
    if not (bus or npus.known):
        return
    if not host.pci_devices():
        yield Unsure("no PCI device is listed in /sys")
        return
    driver = AscendDriver(host)
    # The library knows nothing of a chip that is given to a virtual machine.
    lent = {address for address, device in bus.items() if "vfio" in host.link_name(device.path / "driver")}
    asks = any(address not in lent and not scan.settings.ignores(address) for address in bus)
    answer = driver.probe(scan.settings.nvml_timeout) if asks else ChipsReading(None, None, [])
    has_worked = scan.best("answered", bool(answer.chips))
    npus.has_library = bool(has_worked or (answer.done and answer.error not in _NO_USABLE_LIBRARY))
    scan.driver = driver.version() if npus.is_main else None
    if asks:
        yield from _judge_driver(scan, driver, answer)
    else:
        yield from (NO_DRIVER.healthy(), HUNG.healthy())
        yield Unsure("no NPU is left for the driver to be asked of", needed=False)

    chips = {str(chip.physical_id): chip for chip in answer.chips if chip.physical_id is not None}
    numbered = {id: Npu(chip.address, chip.model, chip.serial) for id, chip in chips.items()}
    npus.update(numbered, list(bus), scan.settings.gpus if npus.is_main else None)
    npus.places = {id: (chip.card, chip.chip) for id, chip in chips.items()}
    is_listing = (
        answer.is_whole and bool(chips) and all(_loss(each) for each in answer.chips if each.physical_id is None)
    )
    for id, npu in npus.known.items():
        device, chip = npus.device(id), chips.get(id)
        if scan.settings.ignores(npu.address or id) or (npu.address in lent):
            yield from (*(code.healthy(device) for code in _CHIP_CODES), *codes.gone(scan, id, device, []))
            continue
        if chip and chip.counters:
            scan.memory.lasting[f"counters {id}"] = chip.counters
        counters = scan.memory.lasting.get(f"counters {id}", {})
        if npu.address:
            scan.counters.setdefault(npu.address, counters)
        findings = list(_judge_presence(scan, id, bus, chip, is_listing=is_listing))
        if chip and not _loss(chip):
            findings += codes.judge_codes(scan, chip, id, device)
            findings += codes.judge_memory(scan, chip, id, device)
            findings += ports.judge_link(scan, driver, chip, id, device)
        yield from (
            with_counters(each, {**counters, **each.counters}) if isinstance(each, Faulty) else each
            for each in findings
        )
    yield from _judge_count(scan, bus)


def _judge_driver(scan: Scan, driver: AscendDriver, answer: ChipsReading) -> Iterator[Finding]:
    done, error = answer.done, answer.error
    if done is None:
        yield Unsure("DCMI is not asked under --root", needed=bool(driver.libraries))
    elif done.status is None:
        fault = HUNG.faulty(f"DCMI gave no answer in {scan.settings.nvml_timeout:g} s")
        yield scan.unless_starting(fault, or_reset=True)
    elif done.status:
        yield Unsure(f"the DCMI probe ended with status {done.status}: {done.errors.strip()[-200:]}")
    elif error in _NO_USABLE_LIBRARY:
        reason = "no libdcmi.so that knows these chips can be loaded, so the NPUs are only counted"
        yield Unsure(reason, needed=scan.npus.has_library)
    elif error in _ABOUT_THE_AGENT:
        yield Unsure(f"DCMI cannot be used: {error_name(error)}")
    elif error is not None:
        yield scan.unless_starting(NO_DRIVER.faulty(f"DCMI does not start: {error_name(error)}"), or_reset=True)
    elif not answer.chips:
        yield scan.unless_starting(NO_DRIVER.faulty("DCMI finds none of the NPUs on the PCI bus"), or_reset=True)
    else:
        yield from (NO_DRIVER.healthy(), HUNG.healthy())
        for chip in answer.chips:
            if status := chip.errors.get("physical_id"):
                yield Unsure(f"DCMI gives {error_name(status)} for the id of card {chip.card}, chip {chip.chip}")


def _loss(chip: Chip) -> str:
    if (status := chip.errors.get("health")) in (DcmiError.NOT_READY, DcmiError.NO_SUCH_DEVICE):
        return f"gives {error_name(status)}"
    return "is lost, says the driver" if chip.health == _ABSENT or DROPPED.name in (chip.codes or ()) else ""


def _judge_presence(
    scan: Scan, id: str, bus: dict[str, PciDevice], chip: Chip | None, *, is_listing: bool
) -> Iterator[Finding]:
    npus, this_boot = scan.npus, scan.memory.this_boot
    address, device = npus.known[id].address, npus.device(id)
    name = f"the NPU at {id}" if id == address else f"NPU {id}" + (f" at {address}" if address else "")
    if address and (address not in bus or is_silent(scan.host, bus[address].path)):
        # No reset can reach it.
        was_there = f"on the bus {id}" in this_boot
        code = replace(DROPPED, reboot=True, scans=1) if was_there else MISSING
        fault = code.faulty(f"{name} is not on the PCI bus", device)
        yield scan.unless_starting(fault, or_reset=True) if scan.since_reset < scan.host.uptime() else fault
    else:
        this_boot[f"on the bus {id}"] = True
        if chip and not _loss(chip):
            this_boot[f"driven {id}"] = True
        if chip and _loss(chip):
            fault = DROPPED.faulty(f"{name} {_loss(chip)}", device)
        elif is_listing and not chip:
            code = replace(DROPPED, reboot=True) if f"driven {id}" in this_boot else replace(MISSING, scans=2)
            fault = code.faulty(f"the driver does not list {name}", device)
        else:
            if chip or not npus.has_library:  # a driver that does not answer has not withdrawn its report
                yield from (DROPPED.healthy(device), MISSING.healthy(device))
            return
        yield scan.unless_starting(fault, or_reset=True)
    npus.is_short = True
    if fault.code.name == MISSING.name:
        yield DROPPED.healthy(device)


def _judge_count(scan: Scan, bus: dict[str, PciDevice]) -> Iterator[Finding]:
    npus = scan.npus
    unseen = sum(id in bus and may_hold_two(scan.host, bus[id]) for id in npus.known)
    if len(npus.known) >= npus.count:
        yield MISSING.healthy()
        return
    npus.is_short = True
    if len(npus.known) + unseen < npus.count:
        found = f"{len(bus)} cards are there for" if unseen else f"the node has {len(npus.known)} of"
        yield MISSING.faulty(f"{found} {npus.count} NPUs")
    else:
        yield MISSING.healthy()
        yield Unsure("only the driver can tell how many chips each card has", needed=False)
