"""The policy's sections on repairs and checks, and what blocks either."""

from typing import Annotated

from faultledger.core.fleet.node_rows import Node, Task
from faultledger.core.fleet.policy import CHECKS
from faultledger.core.fleet.state import State
from faultledger.core.kernel.sections import Section, figures, for_rules
from faultledger.core.standings.explanations import ROUTINE_CHECK
from faultledger.model.fields import Micros, Name, whole_number
from faultledger.model.forms import PolicyObject, Written
from faultledger.model.names import WHOLE_NODE
from faultledger.model.times import SECOND

REPAIR_RULE = "repair"


class LadderSettings(PolicyObject, kw_only=True, frozen=True):
    """A failed reset leads to a reboot, and a target that needs a person is escalated."""

    repairs: Annotated[int, whole_number(1, 100)] = 2
    within: Micros = Written("3d")


class CheckSettings(PolicyObject, kw_only=True, frozen=True):
    """Checks, for the nodes whose inventory says that something answers `verify`, and how long any node may wait."""

    timeout: Micros = Written("60m")
    repair_timeout: Micros = Written("30m")
    close_within: Micros = Written("10m")
    overdue_after: Micros = Written("1h")
    drain_within: Micros = Written("1d")
    routine_within: Micros = Written("14d")
    suspect_after: Annotated[int, whole_number(1, 10_000)] = 10
    suspect_within: Micros = Written("1d")
    try_every: Micros = Written("1h")
    at_a_time: Annotated[int, whole_number(1, 10_000)] = 3
    new_task: Name | None = None
    accused_task: Name | None = None
    task_timeout: Micros = Written("4h")  # in the place of `timeout`, for a check with one of those

    @property
    def turn(self) -> int:
        """The time between trials. At zero, their timer would fire for ever."""
        return max(self.try_every, SECOND)


REPAIR_TIMEOUT: Section[int] = Section("repair_timeout", Micros | None, None, for_rules(REPAIR_RULE))
LADDER = figures("ladder", LadderSettings)
CHECK_SETTINGS = figures(CHECKS, CheckSettings, for_rules(CHECKS, ROUTINE_CHECK, "overdue"))


def checks_of(state: State, node: str) -> CheckSettings | None:
    listed = state.inventory.get(node)
    return CHECK_SETTINGS.of(state) if listed and listed.checks else None


def timeout_of(state: State, node: str, repair: Task) -> int | None:
    """Where nothing has said that it repairs the node, a reboot by hand must still be able to return it."""
    if (timeout := REPAIR_TIMEOUT.of(state)) is not None:
        return timeout
    checks = CHECK_SETTINGS.of(state) if repair.claimed_by else checks_of(state, node)
    return checks.repair_timeout if checks else None


def obstacle(state: State, key: str) -> str | None:
    """What, other than jobs and faults, keeps a test of any kind from starting on the node, in a word or two."""
    if said := state.scheduler.get(key):
        flags = {"drained": said.drained, "down": said.down, "powered down": said.off, "rebooting": said.rebooting}
        if found := next((word for word, is_set in flags.items() if is_set), None):
            return found
    node = state.nodes.get(key)
    return "held" if node and any(target.holds for target in node.targets.values()) else None


def blocker(state: State, node: Node, device: str, *, is_planned: bool = False) -> str | None:
    """Why a reset, or with no device a reboot or a check, must wait: someone may have hands on the machine."""
    if (said := state.scheduler.get(node.key)) and said.drained:
        return "someone has drained the node in the scheduler"
    reached = state.reach(node.key, device)
    for key, target in node.targets.items():
        if target.holds and (not device or key == WHOLE_NODE or key in reached):
            names = [hold.name for hold in target.holds.values() if not (is_planned and hold.allows_planned_reboot)]
            if names:
                return f"the hold '{min(names)}' bars it"
    return None
