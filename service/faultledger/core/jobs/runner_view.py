"""A job as its runners see it."""

from faultledger.core.fleet.demands import demands_on
from faultledger.core.fleet.job_rows import Job
from faultledger.core.fleet.state import State
from faultledger.core.jobs.recovery.steps import Phase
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
        faulty_standby=[spelled for node, spelled in standby.items() if _is_faulty(state, node)],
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


def _restart(state: State, job: Job) -> Restart | None:
    awaited = job.recovery.awaiting if job.recovery and job.state == Phase.PLACING else ()
    order = next((each for each in awaited if each.action == "reschedule" and not each.shadow), None)
    if order is None:
        return None
    spares = zip(order.nodes, order.spares or (), strict=False)
    leaving = {state.resolve_node(node): spare for node, spare in spares if spare != node}
    replace = {pod.name: leaving[pod.node] for pod in state.placements[job.key].pods if pod.node in leaving}
    lost = [name for name in replace if not _is_faulty(state, state.resolve_node(name))]
    return Restart(recovery=order.recovery, reason=order.reason, replace=replace, lost=lost)
