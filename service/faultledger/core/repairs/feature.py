"""What this feature gives the engine."""

from faultledger.core.kernel.feature import Feature, ListView
from faultledger.core.kernel.signals import (
    CheckWanted,
    FaultExcused,
    NodeListed,
    NodeOverruled,
    PolicyChanged,
    Retired,
    SchedulerReported,
)
from faultledger.core.repairs import (
    answers,
    check_tasks,
    checks,
    escalation,
    power_cycles,
    routine,
    settings,
    stage,
    trust,
    views,
)
from faultledger.model import entries

FEATURE = Feature(
    sections=[settings.REPAIR_TIMEOUT, settings.LADDER, settings.CHECK_SETTINGS, power_cycles.POWER_CYCLE_SETTINGS],
    rows=[routine.OwedCheck, routine.RetiredNode, check_tasks.DueTask],
    handlers={
        entries.RepairResult: answers.answer,
        entries.CheckResult: checks.answer,
        entries.Component: power_cycles.follow_component,
        entries.ResumeChecks: trust.resume,
        CheckWanted: lambda ctx, wanted: routine.ask(ctx, *wanted),
        FaultExcused: answers.excuse_fault,
        NodeListed: routine.after_listing,
        NodeOverruled: stage.after_overruling,
        PolicyChanged: stage.follow_policy,
        Retired: routine.after_retirement,
        SchedulerReported: routine.follow_scheduler,
    },
    prepare=[trust.follow_nodes, escalation.give_up],
    decide=[stage.settle],
    listings=[
        ListView("repairs", "List outstanding repairs", views.repairs),
        ListView("power-cycles", "List outstanding power cycles", power_cycles.outstanding),
        ListView("checks", "List outstanding checks", views.outstanding_checks),
        ListView("escalations", "List each `escalate` and `overdue` that still holds", views.escalations),
    ],
    node_summary=views.node_summary,
    node_details=views.node_details,
    agent_details=views.agent_details,
    fleet_summary=views.fleet_summary,
    problem=trust.suspicion,
)
