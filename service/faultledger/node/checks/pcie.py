"""Each PCIe link between a CPU and a GPU or an RDMA card is as wide, and a card's as fast, as it should be.

What a device could do says little of that. A cloud's GPU may be wired narrow, its port hidden or emulated, and an idle
GPU may lower both speed and width. So a link is also held against its own best, and against its peers.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile, zip_longest
from pathlib import Path
from typing import Literal

from faultledger.model.levels import PRE_SEPARATE, SUB_HEALTH
from faultledger.node.checks.check import Code, Finding, HealthCheck, Scan, Unsure
from faultledger.node.checks.ports import Port, find_ports
from faultledger.node.machine.host import Host, is_pci_address
from faultledger.node.machine.inventory import gpus_on_bus

GPU_NARROW = Code("gpu-pcie-width", PRE_SEPARATE, scans=2)
NIC_NARROW = Code("nic-pcie-width", PRE_SEPARATE, scans=2)
NIC_SLOW = Code("nic-pcie-speed", PRE_SEPARATE, scans=2)

_WIDTHS = (1, 2, 4, 8, 12, 16, 32)  # a virtual machine shows 0 or 255, and a lost device 63
_RESTING_SPEED = 2.5  # GT/s
_SPEEDS = (_RESTING_SPEED, 5, 8, 16, 32, 64)
_INFINIBAND_KIND = 0x0207

Measure = Literal["width", "speed"]


@dataclass(frozen=True)
class Link:
    address: str  # of its lower end
    measure: Measure
    value: float
    most: float  # that the ends in sight allow
    has_both_ends: bool
    idles_at: float  # GT/s, or infinity for a link that is not saving power
    kind: tuple[object, ...]  # links of one kind should be alike

    @property
    def is_idle(self) -> bool:
        return self.idles_at < math.inf

    def falls_short_of(self, wanted: float) -> str:
        shape = "x{:g}" if self.measure == "width" else "{:g} GT/s"
        return f"the PCIe link of {self.address} is {shape.format(self.value)}, not {shape.format(wanted)}"


def inspect(scan: Scan) -> Iterator[Finding]:
    yield from _gpus(scan)
    yield from _cards(scan)


def _gpus(scan: Scan) -> Iterator[Finding]:
    gpus = {gpu.address: _links(scan, gpu.path, "width", may_idle=True) for gpu in gpus_on_bus(scan.host)}
    peers = {link for links in gpus.values() for link in links or ()}
    for address, links in gpus.items():
        if links is None:
            continue
        wanted = {link: _wanted(scan, link, peers) for link in links}
        if narrow := [link.falls_short_of(width) for link, width in wanted.items() if link.value < width]:
            yield GPU_NARROW.judge(narrow, scan.gpu_id(address))
        elif any(link.has_both_ends and link.value < link.most for link in links):
            yield Unsure("an idle GPU's PCIe link is narrow, which may only save power", needed=False)
        else:
            yield GPU_NARROW.healthy(scan.gpu_id(address))


def _cards(scan: Scan) -> Iterator[Finding]:
    host, ports = scan.host, list(find_ports(scan))
    cards = {device.address: device.path for device in host.pci_devices() if device.kind == _INFINIBAND_KIND}
    cards = {address: path for address, path in cards.items() if address not in host.switch_managers()}
    cards |= {port.place: port.card / "device" for port in ports}
    names = {port.place: port.card.name for port in ports}
    left_out = names.keys() - {port.place for port in ports if _counts(scan, port)}
    measures: dict[Measure, Code] = {"width": NIC_NARROW, "speed": NIC_SLOW}
    for measure, code in measures.items():
        links = {place: [] if place in left_out else _links(scan, path, measure) for place, path in cards.items()}
        peers = {link for each in links.values() for link in each or ()}
        troubles, doubts, bad = [], [], []
        for place, each in links.items():
            for link in each or ():
                if link.value < (wanted := _wanted(scan, link, peers)):
                    troubles.append(f"{names.get(place, place)}: {link.falls_short_of(wanted)}")
                    bad.append(place)
                elif link.has_both_ends and _RESTING_SPEED < link.value < link.most:  # the firmware may hold it there
                    doubts.append(f"{names.get(place, place)}: {link.falls_short_of(link.most)}")
        key = f"cards short of {measure}"
        unread = [place for place in scan.memory.lasting.get(key, ()) if links.get(place, ()) is None]
        scan.memory.lasting[key] = bad + unread
        if troubles or (links and not unread):
            yield code.judge(troubles) if troubles or not doubts else code.at(SUB_HEALTH).judge(doubts)


def _counts(scan: Scan, port: Port) -> bool:
    return not port.is_ignored and (not scan.settings.ports or any(map(port.is_named, scan.settings.ports)))


def _wanted(scan: Scan, link: Link, links: set[Link]) -> float:
    """What there is good reason to expect of it."""
    # The deeper a GPU idles, the narrower its link may be. So only a width at this speed or a lower one counts.
    key = f"{link.measure} {link.address} {link.most:g}"
    best = scan.best(f"{key} at {link.idles_at:g}" if link.is_idle else key, link.value)
    best = max(
        [best, *(scan.memory.lasting.get(f"{key} at {speed:g}", 0) for speed in _SPEEDS if speed < link.idles_at)]
    )
    if link.measure == "width" and link.has_both_ends and not link.is_idle:
        return link.most
    peers = [peer.value for peer in links - {link} if peer.kind == link.kind and peer.idles_at <= link.idles_at]
    better = [value for value in peers if value > link.value]
    # Where the wiring is hidden, two kinds of slot may explain a difference, unless most of the others agree.
    agree = bool(better) if link.has_both_ends and link.measure == "width" else len(better) > (len(peers) + 1) / 2
    return max(best, min(better) if agree else 0)


def _links(scan: Scan, path: Path, measure: Measure, *, may_idle: bool = False) -> list[Link] | None:
    """From a device up to its CPU. None for one that shows no width: it is virtual, asleep or gone."""
    host, device = scan.host, scan.host.resolve(path)
    if scan.settings.ignores(device.name):
        return []
    if host.read(device / "power/runtime_status") == "suspended" or _read(host, device, "current", "width") is None:
        return None
    # Above a device come its port, then a switch's uplink and that one's port, and so on. Each pair is one link.
    above = [] if host.is_virtual else takewhile(lambda parent: is_pci_address(parent.name), device.parents)
    chain, links = [device, *above], []
    for lower, upper in zip_longest(chain[::2], chain[1::2]):
        if upper is None and lower != device:
            break
        value, most = _read(host, lower, "current", measure), _read(host, lower, "max", measure)
        if value and most and not scan.settings.ignores(lower.name):
            far_end = _read(host, upper, "max", measure) if upper else None
            most = min(most, far_end or most)
            idles_at = _idle_speed(host, device, upper) if may_idle and lower == device else math.inf
            kind = host.read(lower / "vendor"), host.read(lower / "device"), most
            links.append(Link(lower.name, measure, value, most, far_end is not None, idles_at, kind))
    return links


def _idle_speed(host: Host, gpu: Path, port: Path | None) -> float:
    speed = _read(host, gpu, "current", "speed")
    limits = [_read(host, end, "max", "speed") for end in (gpu, port) if end]
    return speed if speed is not None and speed < min(filter(None, limits), default=0) else math.inf


def _read(host: Host, device: Path, which: str, measure: Measure) -> float | None:
    found = re.match(r"[0-9]+(\.[0-9]+)?", host.read(device / f"{which}_link_{measure}") or "")
    return float(found[0]) if found and (measure == "speed" or float(found[0]) in _WIDTHS) else None


CHECK = HealthCheck("pcie", inspect, (GPU_NARROW, NIC_NARROW, NIC_SLOW))
