"""Whether jobs use a node, by their own registrations and by the scheduler's report."""

from faultledger.core.fleet.state import State
from faultledger.core.scheduler.apply import awaits_apply
from faultledger.model.names import WHOLE_NODE


def has_jobs(state: State, node: str, device: str = WHOLE_NODE, *, cpu_too: bool = True) -> bool:
    said = state.scheduler.get(node)
    if said is not None and said.busy and (cpu_too or not said.cpu_only):
        return True
    jobs = (*state.jobs_on(node, device), *state.standby_for(node)) if state.jobs else ()
    return any(cpu_too or not state.jobs[key].settings.cpu_only for key in jobs) if jobs else False


def is_occupied(state: State, node: str, device: str, *, cpu_too: bool = True) -> bool:
    """Jobs use the target, or may do so for all we know."""
    row = state.nodes.get(node)
    return (row is not None and awaits_apply(state, row)) or has_jobs(state, node, device, cpu_too=cpu_too)
