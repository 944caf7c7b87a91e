"""Bounds a node's open faults, since each makes the next dearer, and a sick reporter can invent them without end."""

from msgspec.structs import replace

from faultledger.core.rule import Rule, Section
from faultledger.core.state import State
from faultledger.model.entries import Report
from faultledger.model.levels import LEVEL
from faultledger.model.names import WHOLE_NODE, code_key
from faultledger.model.values import integer, optional

OVERFLOW = "too-many-faults"
_LASTS = 3600  # seconds


class OpenFaults(Rule):
    name = "max_open_faults"
    section = Section(name, optional(integer(16, 100_000)), 256)


def overflow(state: State, node: str, report: Report) -> Report | None:
    """What to fold in the place of a report that would open one fault too many. Known codes have as much room again."""
    rule, code = state.policy.rule(OpenFaults), code_key(report.code)
    if rule is None or code == OVERFLOW or len(state.active[node]) < rule.setting * (1 + (code in state.policy.codes)):
        return None
    levels = [state.policy.level_of(code, report.level)]
    if (earlier := state.faults[node].get(WHOLE_NODE, {}).get(OVERFLOW)) and earlier.episode:
        levels.append(earlier.episode.levels[0][0])
    message = f"over {rule.setting} faults are open, so further ones, such as {report.code}, are counted here"
    level = max(levels, key=lambda level: (LEVEL[level].standing, LEVEL[level].severity))
    return replace(
        report, code=OVERFLOW, device=None, assertion="once", level=level, ttl=_LASTS, time=None, message=message
    )
