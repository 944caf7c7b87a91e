"""The order of the rules, and of the stages that follow each entry and each timer."""

from collections.abc import Callable

from faultledger.core import faults, repairs, standings
from faultledger.core.context import Context
from faultledger.core.recovery import machine
from faultledger.core.rule import Rule
from faultledger.core.rules import (
    duration,
    echo,
    frequency,
    guard,
    job_filter,
    probation,
    relation,
    self_heal,
    silence,
    software_window,
)

# Of several that hide a fault, the first is named. A rule that raises a level sees what those before it have added.
RULES: tuple[type[Rule], ...] = (
    silence.Silences,
    job_filter.JobFilter,
    echo.Echo,
    duration.Duration,
    relation.Relation,
    self_heal.SelfHeal,
    software_window.SoftwareWindow,
    frequency.Frequency,
    probation.Probation,
    guard.Guard,
    repairs.RepairTimeout,
)

# Each takes all that the entry or timer has touched, on any number of nodes, and leaves work only to later stages.
# This is also the order of one entry's decisions.
STAGES: tuple[Callable[[Context], None], ...] = (
    faults.judge_queued,
    standings.settle,
    guard.announce,
    repairs.settle,
    machine.settle,
    standings.forget_idle,
)
