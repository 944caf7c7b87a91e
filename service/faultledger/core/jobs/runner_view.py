"""A job as its runners see it."""

from faultledger.core.fleet.demands import demands_on
from faultledger.core.fleet.job_rows import Job, Pod
from faultledger.core.fleet.state import State
from faultledger.core.jobs.recovery.steps import Phase
from faultledger.core.jobs.rows import impacts_of
from faultledger.model.levels import ISOLATE
from faultledger.model.names import name_key
from faultledger.model.view_types import PlacementView, Restart


def placement_view(state: State, name: str) -> PlacementView:
    job = state.jobs.get(name_key(name))
    if job is None:
        return PlacementView()
    placement = state.placements[job.key]
    standby = placement.standby or {}
    return PlacementView(
        attempt=job.attempt,
        nodes=[pod.name for pod in placement.pods],
        ranks=[len(pod.ranks) for pod in placement.pods],
        standby=list(standby.values()),
        faulty_standby=[spelled for node, spelled in standby.items() if _must_leave(state, job, node)],
        degraded=[pod.name for pod in placement.pods if _is_degraded(state, job, pod)],
        rendezvous=job.settings.rendezvous,
        recoveries=job.recoveries,
        restart=_restart(state, job),
        failed=job.state == Phase.FAILED and not state.policy.shadow,
        shadow=state.policy.shadow,
    )


def _is_faulty(state: State, key: str) -> bool:
    node = state.nodes.get(key)
    if node is None or state.policy.shadow:
        return False
    is_isolated = any(target.standing == ISOLATE for target in node.targets.values())
    return is_isolated or any(demand.repairs is not None for demand in demands_on(state, node))


def _is_degraded(state: State, job: Job, pod: Pod) -> bool:
    """By a fault that reaches the job's devices, and that does not interrupt it."""
    impact = None if state.policy.shadow else impacts_of(state, job.key).get(pod.node)
    return impact is not None and any(not fault.interrupts for fault in impact.faults)


def _must_leave(state: State, job: Job, key: str) -> bool:
    """One that the job has accused stays until it is taken out, since it may yet be cleared."""
    is_out = key in job.no_spares and key in state.nodes and state.nodes[key].out and not state.policy.shadow
    return is_out or _is_faulty(state, key)


def _restart(state: State, job: Job) -> Restart | None:
    awaited = job.recovery.awaiting if job.recovery and job.state == Phase.PLACING else ()
    decision = next((each for each in awaited if each.action == "reschedule" and not each.shadow), None)
    if decision is None:
        return None
    spares = zip(decision.nodes, decision.spares or (), strict=False)
    leaving = {state.resolve_node(node): spare for node, spare in spares if spare != node}
    replace = {pod.name: leaving[pod.node] for pod in state.placements[job.key].pods if pod.node in leaving}
    keys = {name: state.resolve_node(name) for name in replace}
    lost = [name for name, key in keys.items() if not (key in job.no_spares or _is_faulty(state, key))]
    return Restart(recovery=decision.recovery, reason=decision.reason, replace=replace, lost=lost)
