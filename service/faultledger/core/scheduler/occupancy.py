"""Whether jobs use a node, by their own registrations and by the scheduler's report."""

from faultledger.core.fleet.state import State
from faultledger.core.scheduler.apply import awaits_apply
from faultledger.model.names import WHOLE_NODE


def has_jobs(state: State, node: str, device: str = WHOLE_NODE, *, cpu_too: bool = True) -> bool:
    said = state.scheduler.get(node)
    if said is not None and said.busy and (cpu_too or not said.cpu_only):
        return True
    jobs = (*state.jobs_on(node, device), *state.standby_for(node)) if state.jobs else ()
    if not jobs:
        return False
    # A job keeps its place here until its new pods run, which may need this very node. `busy` tells of the old ones.
    row = state.nodes.get(node)
    is_reported = row is not None and row.out and row.outage is not None and not row.outage.unapplied
    settings = (state.jobs[key].settings for key in jobs)
    return any((cpu_too or not each.cpu_only) and not (each.in_pods and is_reported) for each in settings)


def is_occupied(state: State, node: str, device: str, *, cpu_too: bool = True) -> bool:
    """Jobs use the target, or may do so for all we know."""
    row = state.nodes.get(node)
    return (row is not None and awaits_apply(state, row)) or has_jobs(state, node, device, cpu_too=cpu_too)


def keeps_task_waiting(state: State, node: str) -> bool:
    """An agent runs no task beside a job, even one with no accelerators. A pod that has none is no job."""
    said = state.scheduler.get(node)
    if said and said.cpu_only and said.in_pods:
        return bool(state.jobs_on(node, WHOLE_NODE) or state.standby_for(node))
    return has_jobs(state, node)
