"""Bounds a node's open faults and devices: each slows the next, and a broken reporter invents them without end."""

from typing import Annotated

from msgspec.structs import replace

from faultledger.core.fleet.state import State
from faultledger.core.kernel.sections import Section
from faultledger.model.entries import Report
from faultledger.model.fields import whole_number
from faultledger.model.levels import LEVEL
from faultledger.model.names import WHOLE_NODE, code_key

OVERFLOW = "too-many-faults"
_LASTS = 3600  # seconds

MAX_OPEN_FAULTS: Section[int] = Section("max_open_faults", Annotated[int, whole_number(16, 100_000)] | None, 256)


def overflow(state: State, node: str, report: Report) -> Report | None:
    """What to fold in the place of a report that would open one fault too many. Known codes have as much room again."""
    limit, code = MAX_OPEN_FAULTS.of(state), code_key(report.code)
    if limit is None or code == OVERFLOW or len(state.active[node]) < limit * (1 + (code in state.policy.codes)):
        return None
    return _instead(state, node, report, f"over {limit} faults are open")


def device_overflow(state: State, node: str, device: str, report: Report) -> Report | None:
    """The same for a report that names one device too many, since a device is remembered for as long as its faults."""
    limit, listed = MAX_OPEN_FAULTS.of(state), state.inventory.get(node)
    if limit is None or device == WHOLE_NODE or (listed and device in listed.devices):
        return None
    most = 2 * limit * (1 + (code_key(report.code) in state.policy.codes))
    if len(state.faults[node]) < most:
        return None
    return _instead(state, node, report, f"the limit of {most} devices with faults on record is reached")


def _instead(state: State, node: str, report: Report, why: str) -> Report:
    levels = [state.policy.level_of(code_key(report.code), report.level)]
    if (earlier := state.fault(node, WHOLE_NODE, OVERFLOW)) and earlier.episode:
        levels.append(earlier.episode.levels[0][0])
    message = f"{why}, so further ones, such as {report.code}, are counted here"
    level = max(levels, key=lambda level: (LEVEL[level].standing, LEVEL[level].severity))
    return replace(
        report, code=OVERFLOW, device=None, assertion="once", level=level, ttl=_LASTS, time=None, message=message
    )
