"""Records how many GPUs a recovery makes idle, since inventories and placements change."""

from collections import Counter
from collections.abc import Iterable

from faultledger.core.fleet.job_rows import Job, Pod
from faultledger.core.fleet.node_rows import InventoryRow
from faultledger.core.fleet.state import State
from faultledger.core.kernel.context import Context
from faultledger.model.output import GpuCount


def of_recovery(ctx: Context, job: Job, seq: int) -> None:
    """Pods are counted once for as long as they and their nodes stay the same, so a large job's retry stays cheap."""
    same_as = None if job.dropped else job.gpus_counted
    if not (same_as or job.dropped):
        job.gpus_counted = seq
    if ctx.keep_audit:
        dropped = set(job.dropped)
        pods = (pod for pod in ctx.state.placements[job.key].pods if pod.node not in dropped)
        gpus = {} if same_as else of_pods(ctx.state, pods)
        ctx.record(seq, GpuCount(seq=seq, at=ctx.now, gpus=gpus, same_as=same_as))


def forget(ctx: Context, jobs: Iterable[str]) -> None:
    """For jobs whose pods have changed, or the inventory of one of their nodes."""
    for key in jobs:
        if (job := ctx.state.jobs[key]).gpus_counted:
            job.gpus_counted = None
            ctx.state.save(job)


def of_pods(state: State, pods: Iterable[Pod]) -> dict[str, float | None]:
    gpus: dict[str, float | None] = {}
    for pod in pods:
        share = _of_pod(pod, state.inventory.get(pod.node))
        gpus[pod.node] = None if share is None else share + (gpus.get(pod.node) or 0.0)
    return gpus


def _of_pod(pod: Pod, listed: InventoryRow | None) -> float | None:
    """A GPU's instances are equal parts of it."""
    if pod.whole:
        return listed.gpus if listed else None
    parents = {key: device.parent for key, device in listed.devices.items() if device.parent} if listed else {}
    if pod.count or not parents:
        return pod.count or len(pod.devices)
    instances = Counter(parents.values())
    return sum(1 / instances[parents[key]] if key in parents else 1 for key in pod.devices)
