"""What the log is told of a job: where its pods are, and that one has crashed."""

import time
from itertools import accumulate, count

import msgspec

from faultledger.model.entries import MAX_DEVICES, AgentAnswer, JobNode, JobPlaced, JobPod
from faultledger.model.view_types import JobView
from faultledger.schedulers.kubernetes.jobs.finder import KubeJob
from faultledger.schedulers.kubernetes.pods import PodRecord
from faultledger.schedulers.kubernetes.scheduler import Kubernetes

# A pod also fails when its GPU or a peer's node does. These seconds let that fault come first, which spends no retry.
FAULT_WAIT = 10
DEAD_NODE_WAIT = 120


def placement(job: KubeJob, kubernetes: Kubernetes, recovery: int | None = None) -> JobPlaced:
    """Of its active pods, of which it must have one."""
    pods = _in_order(job)
    counts: dict[str, int] = {}
    for _, pod in pods:
        counts[pod.node] = counts.get(pod.node, 0) + pod.accelerators

    shared = {node for node, has in counts.items() if _is_shared(job, node, has, kubernetes)}
    return msgspec.convert(
        {
            "job": job.id,
            "name": job.ref.name,
            "account": job.ref.namespace,
            "recovery": recovery,
            "nodes": [
                JobNode(node=node, device_count=min(has, MAX_DEVICES) if node in shared else None)
                for node, has in counts.items()
            ],
            "size": max(sum(job.shape.groups.values()), len(pods)),
            "pods": [
                JobPod(
                    node=pod.node,
                    device_count=min(pod.accelerators, MAX_DEVICES) if pod.node in shared else None,
                    name=pod.name,
                    uid=pod.uid,
                    index=index,
                    address=pod.address if job.has_opted_in and pod.phase == "Running" else None,  # for runners
                )
                for index, pod in pods
            ],
            "stopping": sorted(pod.uid for pod in job.stopping),
            **job.settings[0],
        },
        JobPlaced,
    )


def _is_shared(job: KubeJob, node: str, has: int, kubernetes: Kubernetes) -> bool:
    if (found := kubernetes.nodes.get(node)) and found.accelerators:
        return has < found.accelerators
    others = {pod.uid for pod in kubernetes.pods.group(node) if pod.accelerators and pod.is_work}
    return bool(others.difference(pod.uid for pod in job.pods))


def _in_order(job: KubeJob) -> list[tuple[int, PodRecord]]:
    """Each with its index in the whole job. One whose marks give none, or another's, comes after the rest."""
    groups = job.shape.groups
    starts = dict(zip(groups, accumulate(groups.values(), initial=0), strict=False))
    placed: dict[int, PodRecord] = {}
    others = []
    for pod in sorted(job.active, key=lambda pod: (pod.created_at, pod.name)):
        group, index = job.kind.place(pod.marks, job.shape)
        if index is None or index >= groups.get(group, 0) or placed.setdefault(starts[group] + index, pod) is not pod:
            others.append(pod)
    placed.update(zip((index for index in count() if index not in placed), others, strict=False))
    return sorted(placed.items())


def is_registered(entry: JobPlaced, view: JobView) -> bool:
    listed = [(pod["uid"], pod.get("address")) for pod in view.listed_pods]
    if listed != [(pod.uid, pod.address) for pod in entry.pods or ()]:
        return False
    if view.settings["runner"]:
        return view.stopping == list(entry.stopping)
    settings = ("reschedule", "sub_health", "crash_retries", "wait_reschedule")
    is_same = all(view.settings[name] == getattr(entry, name) for name in settings)
    return is_same and view.settings["strategies"] == list(entry.strategies)


def crash(job: KubeJob, failed: list[PodRecord], listed: set[str], kubernetes: Kubernetes) -> AgentAnswer | None:
    """None while a fault may yet explain it. A pod that has not ended may be on a node that is dead."""
    first = min(failed, key=lambda pod: (pod.failed_at, pod.name))
    others = [pod for pod in job.pods if pod.uid in listed and not pod.has_ended]
    if time.time() < first.failed_at + (DEAD_NODE_WAIT if others else FAULT_WAIT):
        return None
    lost = sorted({pod.node for pod in others if kubernetes.is_down(pod.node)})
    code = first.exit_code if first.exit_code is not None and abs(first.exit_code) <= 255 else None
    return AgentAnswer(job=job.id, message="fault", exit_code=code, error=f"{first} failed", lost=tuple(lost))
