"""A job's health, from what troubles it now."""

from typing import NamedTuple

from faultledger.core.job_rows import Job
from faultledger.core.state import State
from faultledger.model.output import JobRecord


class Health(NamedTuple):
    name: str
    ranks: list[int]
    nodes: list[str]


def health_of(state: State, job: Job) -> Health:
    dropped = set(job.dropped)
    impacts = [impact for node, impact in state.impacts.get(job.key, {}).items() if node not in dropped]
    troubles = [trouble for impact in impacts for trouble in impact.troubles]
    ranks = {rank for trouble in troubles for rank in trouble.ranks}
    pods = state.placements[job.key].pods
    faulty = {trouble.pod for trouble in troubles if trouble.pod is not None}
    is_broken = any(trouble.interrupts for trouble in troubles)
    recovery = job.recovery
    if recovery and recovery.kind == "fault" and not recovery.placed:
        is_broken = True
        ranks.update(rank for pod in recovery.pods.values() for rank in pod.ranks)
        faulty.update(recovery.pods)
    name = "UnHealthy" if is_broken else "SubHealthy" if troubles else "Healthy"
    return Health(name, sorted(ranks), [state.node_name(pods[i].node, pods[i].name) for i in sorted(faulty)])


def public_state(job: Job) -> str:
    if job.recovery:
        return "recovering"
    return "downgraded" if job.downgraded and job.state == "running" else job.state


def job_record(state: State, job: Job) -> JobRecord:
    health, pods = health_of(state, job), state.placements[job.key].pods
    return JobRecord(
        position=job.position,
        job=job.name,
        started_at=job.started_at,
        ended_at=None,
        state=public_state(job),
        health=health.name,
        pods=len(pods),
        ranks=pods[-1].ranks.stop,
        faulty_ranks=health.ranks,
        faulty_nodes=health.nodes,
        recoveries=job.recoveries,
    )
