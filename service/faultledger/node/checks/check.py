"""What a health check is given, and what it may say.

A check is a function from a `Scan` to findings. For each code and target it says *faulty* or *healthy*, or says
nothing, which leaves the fault as it was. Where it should have been able to tell and was not, it says so with `Unsure`.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from faultledger.model.levels import Level
from faultledger.model.times import DAY, SECOND
from faultledger.node.machine.host import Host
from faultledger.node.machine.npus import NpuList
from faultledger.node.settings import AgentSettings
from faultledger.node.state import CheckMemory, Identity

HOUR_SECONDS = 3600
DAY_SECONDS = DAY // SECOND
_STEPS_A_WINDOW = 24


@dataclass(frozen=True)
class Code:
    name: str
    level: Level
    reboot: bool = False  # a reset of the device will not do
    scans: int = 1  # how many scans in a row must show it before it is reported
    reported_as: Level | None = None  # where the report's level is to be milder than what `verify` goes by

    def at(self, level: Level, *, reboot: bool = False) -> "Code":
        return replace(self, level=level, reboot=reboot)

    def faulty(self, message: str, device: str = "") -> "Faulty":
        return Faulty(self, device, message)

    def healthy(self, device: str = "", *, detail: str = "") -> "Healthy":
        return Healthy(self, device, detail)

    def judge(self, troubles: Sequence[str], device: str = "") -> "Faulty | Healthy":
        return self.faulty("; ".join(troubles), device) if troubles else self.healthy(device)


@dataclass(frozen=True)
class Faulty:
    code: Code
    device: str  # empty for the whole node
    message: str
    counters: Mapping[str, int] = field(default_factory=dict)  # the part's error counters, as evidence


@dataclass(frozen=True)
class Healthy:
    code: Code
    device: str
    detail: str = ""  # what a test covered


@dataclass(frozen=True)
class Unsure:
    reason: str
    starting: bool = False  # the node has only just booted, and a later scan will tell
    needed: bool = True  # if not, such a node never shows this, so `verify` names it and can still pass


Finding = Faulty | Healthy | Unsure


@dataclass
class Scan:
    """One run of one check. It works on copies, so a check that hangs or fails half way changes nothing."""

    host: Host
    settings: AgentSettings
    gpus: dict[str, str]  # the PCI addresses that should hold a GPU, and their ids
    gpu_count: int  # how many there should be, which may be more
    memory: CheckMemory
    now: float
    npus: NpuList = field(default_factory=NpuList)
    open_codes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by device
    since_reset: float = math.inf  # seconds since this agent last reset a device
    # What the check learns for the `node` entry.
    identities: dict[str, Identity] = field(default_factory=dict)
    driver: str | None = None
    counters: dict[str, dict[str, int]] = field(default_factory=dict)  # each GPU's error counters, by its address

    def gpu_id(self, address: str) -> str:
        return self.gpus.get(address, address)

    def unless_starting(self, finding: Finding, *, or_reset: bool = False) -> Finding:
        """For what takes a while to come up after a boot, or a reset: drivers, links and addresses."""
        if isinstance(finding, Faulty) and self.host.uptime() < self.settings.boot_grace:
            return Unsure(f"the node has just booted: {finding.message}", starting=True)
        if isinstance(finding, Faulty) and or_reset and self.since_reset < self.settings.boot_grace:
            return Unsure(f"a device has just been reset: {finding.message}", starting=True)
        return finding

    def best(self, key: str, value: float) -> float:
        """The highest value that this has ever had."""
        highest: float = max(self.memory.lasting.get(key, value), value)
        self.memory.lasting[key] = highest
        return highest

    def rise(self, key: str, count: int, window: float, *, from_boot: bool = False) -> int:
        """How far a counter has risen within the last `window` seconds.

        Its first reading of a boot is the baseline, or with `from_boot` is taken as spread evenly over the uptime.
        """
        share = window / max(self.host.uptime(), window) if from_boot and key not in self.memory.this_boot else 0
        earlier = self.memory.this_boot.get(key, count - int(count * share))
        self.memory.this_boot[key] = count
        steps: list[Any] = [step for step in self.memory.lasting.pop(key, []) if 0 <= self.now - step[0] < window]
        if risen := count - earlier if count >= earlier else count:  # a counter that falls was reset
            if steps and self.now - steps[-1][0] < window / _STEPS_A_WINDOW:
                steps[-1][1] += risen
            else:
                steps.append([self.now, risen])
        if steps:
            self.memory.lasting[key] = steps
        return sum(amount for _, amount in steps)


@dataclass(frozen=True)
class HealthCheck:
    name: str
    scan: Callable[[Scan], Iterable[Finding]]
    codes: tuple[Code, ...]
    every: float = 60
    limit: float = 30  # seconds after which a scan that has not returned counts as "could not tell"
    needed: bool = True  # `verify` cannot pass unless this check can tell


def with_counters(finding: Finding, counters: Mapping[str, int]) -> Finding:
    return replace(finding, counters=counters) if isinstance(finding, Faulty) else finding


def unless_unreadable(finding: Finding, unreadable: Sequence[str]) -> Finding:
    """A code that sums up several parts is healthy only if each of them could be read."""
    return Unsure(f"cannot read {', '.join(unreadable)}") if unreadable and isinstance(finding, Healthy) else finding
