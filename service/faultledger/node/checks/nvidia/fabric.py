"""A GPU behind NVSwitches has joined their fabric, without which CUDA does not start, and the fabric is well."""

import re
from collections.abc import Iterator

from faultledger.model.levels import PRE_SEPARATE, SUB_HEALTH
from faultledger.node.checks.check import Code, Finding, Scan, Unsure
from faultledger.node.checks.nvidia.reading import Fabric, Gpu, error_name
from faultledger.node.machine.inventory import gpus_on_bus, has_nvswitches

UNHEALTHY = Code("gpu-fabric", PRE_SEPARATE, scans=2)

NO_FABRIC, _NOT_STARTED, _COMPLETED = 0, 1, 3
_SWITCHED_LINKS = 18
_SWITCHED_MODEL = re.compile(r"\bG?B[1-3]00\b")
_CARD_MODEL = re.compile(r"\b[AH][0-9]{2,3}\b.*\b(PCIe|NVL)\b", re.IGNORECASE)
_MOST_WITHOUT_A_SWITCH = 4
_SETTINGS = "usr/share/nvidia/nvswitch/fabricmanager.cfg"
# Two-bit fields of the health mask, by their shift and the value that tells of trouble. They are graded as the driver
# grades them for its summary, which older drivers do not give.
_UNHEALTHY = {
    (4, 1): "a route is unhealthy",
    (6, 1): "it is recovering from an access time-out",
    (12, 2): "the GPU has no partition",
}
_LIMITED = {
    (0, 1): "bandwidth is degraded",
    (2, 1): "a route is being updated",
    (14, 2): "the fabric manager is disconnected",
}
_MISCONFIGURED, _CONFIGURED_WELL = 8, 1  # four bits; the values above name a mistake
_SUMMARY_HEALTHY, _SUMMARY_UNHEALTHY, _SUMMARY_LIMITED = 1, 2, 3


def is_switched(scan: Scan, gpus: list[Gpu]) -> bool:
    """Since Blackwell no switch is on the PCI bus, nor is one in a virtual machine that shares its board."""
    is_hgx = sum(map(is_blackwell_module, gpus)) > _MOST_WITHOUT_A_SWITCH
    # On bare metal, Hopper's switches are on the bus, and its board of four has none.
    may_hide_them = scan.host.is_virtual or len(gpus) > _MOST_WITHOUT_A_SWITCH
    return is_hgx or has_nvswitches(scan.host) or any(_has_a_fabric(gpu, may_hide_them) for gpu in gpus)


def is_blackwell_module(gpu: Gpu) -> bool:
    return _SWITCHED_MODEL.search(gpu.model or "") is not None


def _is_a_card(gpu: Gpu) -> bool:
    """Its links go to a bridge, whatever NVML says of a fabric."""
    return _CARD_MODEL.search(gpu.model or "") is not None


def _has_a_fabric(gpu: Gpu, may_hide_switches: bool) -> bool:
    state = gpu.fabric.state if gpu.fabric and not _is_a_card(gpu) else NO_FABRIC
    if state == _NOT_STARTED:  # which a card with no switch to join may say too
        return (may_hide_switches and (gpu.links_up or 0) >= _SWITCHED_LINKS) or is_blackwell_module(gpu)
    return state != NO_FABRIC


def has_joined_now(gpu: Gpu) -> bool:
    return gpu.fabric is not None and gpu.fabric.state == _COMPLETED and not gpu.fabric.status


def links_are_off(scan: Scan) -> bool:
    """On purpose, as is usual in a virtual machine that has one GPU of a board."""
    return scan.host.read_fields(scan.host.proc / "driver/nvidia/params").get("NvLinkDisable", "0") != "0"


def waits_for_partition(scan: Scan) -> bool:
    """Where virtual machines share the switches, a GPU joins the fabric only when its partition is activated."""
    host = scan.host
    settings = (host.read(path) or "" for path in host.installed(_SETTINGS))
    return any("vfio" in host.link_name(gpu.path / "driver") for gpu in gpus_on_bus(host)) or any(
        re.search(r"^\s*FABRIC_MODE\s*=\s*[1-9]", text, re.MULTILINE) for text in settings
    )


def judge(scan: Scan, gpu: Gpu, device: str, peers: list[Gpu]) -> Iterator[Finding]:
    if (fabric := gpu.fabric) is None:
        return
    if _is_a_card(gpu):
        yield UNHEALTHY.healthy(device)
        return
    has_joined = scan.best(f"fabric {gpu.address}", fabric.state) > _NOT_STARTED
    if fabric.state == _COMPLETED:
        yield scan.unless_starting(_health(fabric, device))
    elif gpu.has_mig_on or links_are_off(scan):  # the driver does not register such a GPU
        yield UNHEALTHY.healthy(device)
    elif fabric.state == NO_FABRIC:
        twins = [peer.fabric for peer in peers if peer.model == gpu.model]
        if has_joined or any(twin and twin.state == _COMPLETED for twin in twins):
            yield scan.unless_starting(UNHEALTHY.faulty("the GPU no longer sees the NVLink fabric", device))
        elif len(twins) > 1 and is_blackwell_module(gpu):  # a few Blackwell systems have no switch
            yield Unsure("NVML shows no NVLink fabric, which most systems with this GPU have", needed=False)
    elif waits_for_partition(scan):
        yield UNHEALTHY.healthy(device)
        yield Unsure("the NVSwitches are shared, and a GPU's partition is not active", needed=False)
    elif has_joined or is_switched(scan, peers):
        message = "the GPU has not joined the NVLink fabric; is the fabric manager running?"
        yield scan.unless_starting(UNHEALTHY.faulty(message, device))


def _health(fabric: Fabric, device: str) -> Finding:
    if fabric.status:
        return UNHEALTHY.faulty(f"the GPU failed to join the NVLink fabric: {error_name(fabric.status)}", device)
    unhealthy, limited = (
        [text for (shift, value), text in fields.items() if fabric.health >> shift & 3 == value]
        for fields in (_UNHEALTHY, _LIMITED)
    )
    if (mistake := fabric.health >> _MISCONFIGURED & 0xF) > _CONFIGURED_WELL:
        unhealthy.append(f"incorrect configuration {mistake}")
    summary = fabric.summary or (_SUMMARY_UNHEALTHY if unhealthy else _SUMMARY_LIMITED if limited else _SUMMARY_HEALTHY)
    if summary not in (_SUMMARY_UNHEALTHY, _SUMMARY_LIMITED):
        return UNHEALTHY.healthy(device)
    code, word = (UNHEALTHY, "unhealthy") if summary == _SUMMARY_UNHEALTHY else (UNHEALTHY.at(SUB_HEALTH), "limited")
    return code.faulty(f"NVLink fabric: {'; '.join(unhealthy + limited) or f'the driver calls it {word}'}", device)
