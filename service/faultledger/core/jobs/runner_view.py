"""A job as its runners see it."""

from msgspec.structs import replace

from faultledger.core.fleet.demands import demands_on
from faultledger.core.fleet.job_rows import Job, Pod
from faultledger.core.fleet.state import State
from faultledger.core.jobs.recovery.steps import Phase
from faultledger.core.jobs.roster import Roster, roster_of
from faultledger.core.jobs.rows import impacts_of
from faultledger.core.jobs.spares import choose_from_standby
from faultledger.model.decisions import JobDecision
from faultledger.model.levels import ISOLATE
from faultledger.model.names import name_key
from faultledger.model.view_types import ListedPod, PlacementView, Restart


def placement_view(state: State, name: str) -> PlacementView:
    job = state.jobs.get(name_key(name))
    if job is None:
        return PlacementView()
    placement = state.placements[job.key]
    standby = placement.standby or {}
    view = PlacementView(
        attempt=job.attempt,
        nodes=[pod.name for pod in placement.pods],
        ranks=[len(pod.ranks) for pod in placement.pods],
        standby=list(standby.values()),
        faulty_standby=[spelled for node, spelled in standby.items() if must_leave(state, job, node)],
        degraded=[pod.name for pod in placement.pods if _is_degraded(state, job, pod)],
        rendezvous=job.settings.rendezvous,
        recoveries=job.recoveries,
        restart=_restart(state, job),
        failed=job.state == Phase.FAILED and not state.policy.shadow,
        shadow=state.policy.shadow,
    )
    roster = roster_of(state, job.key)
    return _by_pods(state, job, roster, view) if roster else view


def _by_pods(state: State, job: Job, roster: Roster, view: PlacementView) -> PlacementView:
    """The same with pods for nodes. A pod that is given back is not among the standby ones."""
    pods = [ListedPod(name=name, index=pod.index, address=pod.address) for name, pod in roster.pods.items()]
    if not roster.placed:
        is_observed = job.settings.reschedule == "observe"
        return PlacementView(pods=pods, size=roster.size, observed=is_observed, shadow=view.shadow)
    spares, restart, degraded = _ready_spares(state, job, roster), view.restart, set(view.degraded)
    if restart:
        # Spares are chosen now and not with the decision, so that a job with none goes on when one comes.
        unfit, free = unfit_pods(job, roster), iter(() if roster.may_still_train() else spares)
        lost = [name for name in unfit if name in roster.leaving or name not in roster.pods]
        restart = replace(restart, replace={name: next(free, None) for name in unfit}, lost=lost)
    return replace(
        view,
        nodes=roster.placed,
        standby=spares,
        faulty_standby=[],
        degraded=[name for name, node in zip(roster.placed, view.nodes, strict=True) if node in degraded],
        restart=restart,
        pods=pods,
        size=roster.size,
        exit_code=roster.exit_code,
    )


def _ready_spares(state: State, job: Job, roster: Roster) -> list[str]:
    """The best first. One on a node that is only cordoned or accused comes last: nothing would replace it."""
    order = {name: place for place, name in enumerate(choose_from_standby(state, job))}
    ready = {name: pod for name, pod in roster.spares().items() if pod.address}
    return sorted(ready, key=lambda name: order.get(ready[name].node, len(order)))


def unfit_pods(job: Job, roster: Roster) -> list[str]:
    """Those that have ranks, and that the restart which is due must replace."""
    if job.recovery is None or _awaited_restart(job) is None:
        return []
    faulty, leaving = job.recovery.pods, set(roster.leaving)
    return [
        name
        for index, name in enumerate(roster.placed)
        if name not in roster.pods or name in leaving or (index in faulty and faulty[index].unfit)
    ]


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


def must_leave(state: State, job: Job, key: str) -> bool:
    """One that the job has accused stays until it is taken out, since it may yet be cleared."""
    is_out = key in job.no_spares and key in state.nodes and state.nodes[key].out and not state.policy.shadow
    return is_out or _is_faulty(state, key)


def _awaited_restart(job: Job) -> JobDecision | None:
    awaited = job.recovery.awaiting if job.recovery and job.state == Phase.PLACING else ()
    return next((each for each in awaited if each.action == "reschedule" and not each.shadow), None)


def _restart(state: State, job: Job) -> Restart | None:
    if (decision := _awaited_restart(job)) is None:
        return None
    spares = zip(decision.nodes, decision.spares or (), strict=False)
    leaving = {state.resolve_node(node): spare for node, spare in spares if spare != node}
    moves = {pod.name: leaving[pod.node] for pod in state.placements[job.key].pods if pod.node in leaving}
    keys = {name: state.resolve_node(name) for name in moves}
    lost = [name for name, key in keys.items() if not (key in job.no_spares or _is_faulty(state, key))]
    return Restart(recovery=decision.recovery, reason=decision.reason, replace=moves, lost=lost)
