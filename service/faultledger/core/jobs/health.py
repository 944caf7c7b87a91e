"""A job's health, from what is wrong with it now."""

from faultledger.core.fleet.job_rows import Job
from faultledger.core.fleet.state import State
from faultledger.core.jobs.rows import impacts_of
from faultledger.model.output import JobRecord


def health_of(state: State, job: Job) -> tuple[str, list[int], list[str]]:
    """Its health, and its faulty ranks and nodes."""
    if not (job.recovery or impacts_of(state, job.key) or job.state == "failed"):
        return "Healthy", [], []
    dropped = set(job.dropped)
    impacts = [impact for node, impact in impacts_of(state, job.key).items() if node not in dropped]
    faults = [fault for impact in impacts for fault in impact.faults]
    ranks = {rank for fault in faults for rank in fault.ranks}
    pods = state.placements[job.key].pods
    faulty = {fault.pod for fault in faults if fault.pod is not None}
    is_broken = job.state == "failed" or any(fault.interrupts for fault in faults)
    recovery = job.recovery
    if recovery and recovery.kind == "fault" and not recovery.placed:
        is_broken = True
        ranks.update(rank for pod in recovery.pods.values() for rank in pod.ranks)
        faulty.update(index for index in recovery.pods if index < len(pods))
    name = "UnHealthy" if is_broken else "SubHealthy" if faults else "Healthy"
    return name, sorted(ranks), [state.node_name(pods[i].node, pods[i].name) for i in sorted(faulty)]


def public_state(job: Job) -> str:
    if job.recovery:
        return "recovering"
    return "downgraded" if job.downgraded and job.state == "running" else job.state


def job_record(state: State, job: Job) -> JobRecord:
    health, faulty_ranks, faulty_nodes = health_of(state, job)
    pods = state.placements[job.key].pods
    return JobRecord(
        position=job.position,
        job=job.name,
        started_at=job.started_at,
        ended_at=None,
        state=public_state(job),
        health=health,
        pods=len(pods),
        ranks=pods[-1].ranks.stop,
        faulty_ranks=faulty_ranks,
        faulty_nodes=faulty_nodes,
        recoveries=job.recoveries,
        user=job.user,
        account=job.account,
        name=job.title,
    )
