"""Repairs, checks and escalations, for the API and for a node's agent."""

from typing import Any

from faultledger.core.fleet.node_rows import Node, Task
from faultledger.core.fleet.state import State
from faultledger.core.inventory.views import devices_of
from faultledger.core.repairs import check_tasks, overdue, power_cycles, trust
from faultledger.core.repairs.answers import REPAIR, method
from faultledger.core.repairs.checks import CHECK
from faultledger.core.repairs.escalation import ESCALATION
from faultledger.core.repairs.overdue import OVERDUE, Awaited
from faultledger.core.repairs.settings import LADDER
from faultledger.core.scheduler.apply import awaits_apply
from faultledger.core.scheduler.occupancy import is_occupied
from faultledger.core.silent_nodes import doubt
from faultledger.model.names import WHOLE_NODE
from faultledger.model.times import optional_datetime, to_datetime
from faultledger.model.view_types import CheckView, EscalationView, RepairView


def node_summary(state: State, row: Node) -> dict[str, Any]:
    listed = state.inventory.get(row.key)
    return {
        "checks": state.has_checks(row.key),
        "awaits_check": row.is_unchecked,
        "cleared_at": optional_datetime(listed.cleared_at if listed else None),
        "needs_person": ESCALATION.name in row.tasks or OVERDUE.name in row.tasks,
        **power_cycles.node_summary(row),
    }


def node_details(state: State, row: Node) -> dict[str, Any]:
    return {
        "repairs": _repairs(state, row),
        "check": _check(row),
        "power_cycle": power_cycles.view(row),
        "waits_for_jobs": overdue.waits_for_jobs(state, row),
        "waits_for": waits_for(state, row),
        "escalations": _escalations(state, row),
    }


def waits_for(state: State, row: Node) -> str | None:
    """See `NodeView.waits_for`."""
    if row.out_since is None and row.outage is None:
        return None
    if holds := [hold for target in row.targets.values() for hold in target.holds.values()]:
        return "planned" if any(hold.window for hold in holds) else "hold"
    if ESCALATION.all_on(row):
        return "person"
    if power_cycles.POWER_CYCLE.on(row):
        return "repair"
    if any(each.claimed_by or REPAIR.deadline_of(row, each) for each in REPAIR.all_on(row).values()):
        return "repair"
    if CHECK.on(row):
        return "check"
    match awaited := overdue.awaited_now(state, row):
        case None:
            episodes = (fault.episode for fault in state.active_on(row.key))
            return "incident" if any(each and each.incident is not None for each in episodes) else "scheduler"
        case Awaited.JOBS_NO_HURRY:
            return "planned" if row.planned and not is_occupied(state, row.key, WHOLE_NODE) else "jobs"
    return awaited.value


def fleet_summary(state: State) -> dict[str, Any]:
    return {
        "escalated": sum(ESCALATION.name in row.tasks for row in state.nodes.values()),
        "overdue": sum(OVERDUE.name in row.tasks for row in state.nodes.values()),
    }


def _repairs(state: State, row: Node) -> list[RepairView]:
    return [
        RepairView(
            node=row.name,
            device=row.targets[device].name,
            method=method(device),
            decision=repair.seq,
            since=to_datetime(repair.since),
            shadow=repair.shadow,
            reason=repair.reason,
            claimed_by=repair.claimed_by,
            waits_for_jobs=is_occupied(state, row.key, device),
            jobs=_jobs_using(state, row, device),
            waits_for_apply=awaits_apply(state, row),
            deadline=optional_datetime(REPAIR.deadline_of(row, repair)),
        )
        for device, repair in sorted(REPAIR.all_on(row).items())
    ]


def _check(row: Node) -> CheckView | None:
    if (check := CHECK.on(row)) is None:
        return None
    return CheckView(
        node=row.name,
        decision=check.seq,
        since=to_datetime(check.since),
        shadow=check.shadow,
        task=check_tasks.task_of(check),
        claimed_by=check.claimed_by,
        deadline=optional_datetime(CHECK.deadline_of(row, check)),
    )


def _jobs_using(state: State, row: Node, device: str) -> list[str]:
    return [state.jobs[job].name for job in sorted({*state.jobs_on(row.key, device), *state.standby_for(row.key)})]


def _began_at(row: Node, task: Task) -> int:
    given_up = any(LADDER.key in target.quarantines for target in row.targets.values())
    repairs = [at for target in row.targets.values() for at in target.carried_out] if given_up else []
    return min(task.since, row.out_since or task.since, row.outage.since if row.outage else task.since, *repairs)


def _problem_behind(state: State, row: Node) -> str | None:
    """The kind of the cluster's problem that keeps it waiting, should there be one."""
    if trust.suspicion(state) and (trust.Parked.of(row) or CHECK.on(row)):
        return "checks"
    if doubt.suspicion(state) and state.silent_fault(row.key):
        return "silence"
    return "apply" if awaits_apply(state, row) else None


def _escalations(state: State, row: Node) -> list[EscalationView]:
    asked = [("escalate", row.targets[device].name, task) for device, task in sorted(ESCALATION.all_on(row).items())]
    return [
        EscalationView(
            node=row.name,
            device=device,
            action=action,
            decision=task.seq,
            since=to_datetime(task.since),
            codes=task.codes,
            reason=task.reason,
            shadow=task.shadow,
            explained_by=_problem_behind(state, row) if action == "overdue" else None,
            began_at=to_datetime(_began_at(row, task)),
        )
        for action, device, task in (*asked, ("overdue", None, OVERDUE.on(row)))
        if task
    ]


def agent_details(state: State, row: Node) -> dict[str, Any]:
    listed, check = state.inventory.get(row.key), _check(row)
    return {
        "repairs": [repair for repair in _repairs(state, row) if not repair.shadow],
        "check": None if check and check.shadow else check,
        "jobs": _jobs_using(state, row, WHOLE_NODE),
        "registered": bool(listed and listed.checks),
        "devices": devices_of(listed),
        "held": [target.name for target in row.targets.values() if target.holds and target.name],
    }


def repairs(state: State) -> list[RepairView]:
    return [view for key in sorted(state.nodes) for view in _repairs(state, state.nodes[key])]


def outstanding_checks(state: State) -> list[CheckView]:
    return [view for key in sorted(state.nodes) if (view := _check(state.nodes[key]))]


def escalations(state: State) -> list[EscalationView]:
    return [view for key in sorted(state.nodes) for view in _escalations(state, state.nodes[key])]
