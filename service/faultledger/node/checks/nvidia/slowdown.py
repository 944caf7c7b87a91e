"""A GPU that heat or its power supply holds back. Idling and the power cap are normal."""

from collections.abc import Iterator

from faultledger.model.levels import SUB_HEALTH
from faultledger.node.checks.check import Code, Finding, Scan
from faultledger.node.checks.nvidia.reading import Gpu

SLOWED = Code("gpu-slowdown", SUB_HEALTH, scans=3)

_IDLE, _SOFTWARE_THERMAL = 0x1, 0x20
_CAUSES = {
    0x8: "hardware slowdown",
    _SOFTWARE_THERMAL: "over its operating temperature",
    0x40: "thermal slowdown",
    0x80: "power brake",
}


def judge(_: Scan, gpu: Gpu, device: str, __: list[Gpu]) -> Iterator[Finding]:
    if (events := gpu.clock_events) is not None:
        if events & _IDLE:
            events &= ~_SOFTWARE_THERMAL
        yield SLOWED.judge([cause for bit, cause in _CAUSES.items() if events & bit], device)
