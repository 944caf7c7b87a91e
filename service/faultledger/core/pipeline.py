"""The order of the rules, and of the stages that follow each entry and each timer."""

from collections.abc import Callable

from faultledger.core import device_counts, faults, scheduler_state, standings
from faultledger.core.context import Context
from faultledger.core.incidents import course as incidents
from faultledger.core.incidents.detection import Incidents
from faultledger.core.recovery import machine, steps
from faultledger.core.repairs import escalation, routine, terms, trust
from faultledger.core.repairs import stage as repairs
from faultledger.core.rule import Rule
from faultledger.core.rules import (
    after_job,
    device_blame,
    duration,
    echo,
    frequency,
    guard,
    job_filter,
    new_part,
    old_event,
    open_faults,
    planned_work,
    probation,
    relation,
    self_heal,
    silence,
    silent_nodes,
    software_window,
)

# Of several that hide a fault, the first is named. A rule that raises a level sees what those before it have added.
RULES: tuple[type[Rule], ...] = (
    open_faults.OpenFaults,
    after_job.AfterJob,
    old_event.OldEvent,
    planned_work.PlannedWork,
    silence.Silences,
    job_filter.JobFilter,
    silent_nodes.SilentNodes,
    echo.Echo,
    duration.Duration,
    relation.Relation,
    self_heal.SelfHeal,
    Incidents,
    software_window.SoftwareWindow,
    frequency.Frequency,
    device_blame.DeviceBlame,
    new_part.NewPart,
    probation.Probation,
    guard.Guard,
    guard.GuardExchange,
    terms.RepairTimeout,
    terms.Ladder,
    terms.Checks,
    terms.AwaitApply,
    routine.RoutineChecks,
    scheduler_state.Absences,
    device_counts.LowCount,
    steps.CrashRefill,
)

# Each takes all that the entry or timer has touched, on any number of nodes, and leaves work only to later stages.
# This is also the order of one entry's decisions.
STAGES: tuple[Callable[[Context], None], ...] = (
    faults.judge_queued,
    incidents.follow_nodes,
    trust.follow_nodes,
    frequency.time_node_waits,
    escalation.give_up,
    standings.settle,
    guard.announce,
    silent_nodes.announce,
    incidents.announce,
    repairs.settle,
    machine.settle,
    standings.forget_idle,
)
