"""Changes the objects of a job that has opted in. Each step follows from what they show, so any may be repeated.

A gang is restarted by suspending it. Its controller then counts no failure and has no back-off, and makes no new pod
until we resume it, which is when every old one is known to have stopped.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from msgspec import Raw

from faultledger.kubernetes_api import MERGE_PATCH, STRATEGIC_PATCH, KubernetesError
from faultledger.schedulers.kubernetes import pods as pod_records
from faultledger.schedulers.kubernetes.jobs.finder import JobFinder, KubeJob
from faultledger.schedulers.kubernetes.jobs.ledger import JobLedger
from faultledger.schedulers.kubernetes.kinds.kind import OWN_LIMIT, SUSPENDED_FOR, JobObject
from faultledger.schedulers.kubernetes.objects import JsonObject
from faultledger.schedulers.kubernetes.pods import JOB_TRACKING, PodRecord
from faultledger.schedulers.kubernetes.scheduler import THREADS, Kubernetes

_HEADROOM = 16  # failures for each pod, which outlasts the wait for a dead node's fault
_NO_LIMIT = 2**31 - 1
_PROOFS = "a power cycle, the node's return, or the taint node.kubernetes.io/out-of-service"


class Restarts:
    """`say` is told what was done to a job, with an Event's reason."""

    def __init__(
        self,
        kubernetes: Kubernetes,
        finder: JobFinder,
        ledger: JobLedger,
        *,
        dry_run: bool,
        say: Callable[[KubeJob, str, str], None],
    ) -> None:
        self._kubernetes, self._finder, self._ledger = kubernetes, finder, ledger
        self._dry_run, self._say = dry_run, say

    def restart(self, job: KubeJob, pods: list[PodRecord], decision: int, *, whole: bool) -> None:
        """`pods` are those that the decision was for, and that are still there."""
        head, running = job.head, [pod for pod in pods if not (pod.has_ended or pod.is_leaving)]
        if head is None or head.shape.is_suspended:
            return
        # If it is marked and runs all the same, its controller is too old to suspend it.
        if whole and head.kind.suspend and not head.is_queued and head.suspended_for is None:
            if running:
                self._set_suspended(head, str(decision))
                self._say(job, "Restarting", "suspended it, to stop all its pods")
            return
        # A Job's pod is replaced as soon as its deletion begins, so one that may still be running has to wait.
        doomed = [pod for pod in running if not self._kubernetes.is_down(pod.node) or self._is_dead(pod)]
        if whole and doomed:
            doomed += [pod for pod in job.pods if not (pod.accelerators or pod.has_ended or pod.is_leaving)]
        failed = [pod for pod in pods if pod.phase == "Failed" and job.kind.reuses_names]
        self.delete(job, [*doomed, *failed])
        self.say_wait(job, [pod for pod in running if pod not in doomed])

    def delete(self, job: KubeJob, pods: list[PodRecord]) -> None:
        if pods := [pod for pod in pods if not pod.is_leaving]:
            self._delete_all(pods, at_once=False)
            self._say(job, "Restarting", f"deleted {_named(pods)}")

    def free(self, job: KubeJob) -> None:
        """Removes the pods whose kubelet will never report that they have stopped, once they are known not to run."""
        leaving = [pod for pod in job.pods if pod.is_leaving and not pod.has_ended]
        dead = [pod for pod in leaving if self._is_dead(pod)]
        stuck = [pod for pod in leaving if self._is_unkillable(pod)]
        for pods, why in ((dead, "its node is off"), (stuck, "it cannot be killed")):
            if pods:
                self._delete_all(pods, at_once=True)
                self._say(job, "Restarting", f"freed {_named(pods)}, since {why}")

    def resume(self, job: KubeJob, *, is_awaited: bool) -> None:
        """Ends a suspension of ours. `is_awaited`: its decision may still be open."""
        if job.head is None or job.head.suspended_for is None:
            return
        left = [pod for pod in job.pods if not pod.has_ended]
        if not job.head.shape.is_suspended:
            if not is_awaited:
                self._set_suspended(job.head, None)
        elif left:
            self.say_wait(job, left)
        else:
            self._set_suspended(job.head, None)
            self._say(job, "Restarting", "resumed it, since all its pods have stopped")

    def raise_limits(self, job: KubeJob) -> None:
        """A rank's peers fail with it, and would use up the Job's `backoffLimit` before any fault is known."""
        for each in job.batch_jobs:
            shape, limit = each.shape, each.shape.failure_limit
            if limit is None or shape.is_over:
                continue
            own, room = limit if each.own_limit is None else each.own_limit, _HEADROOM * sum(shape.groups.values())
            if limit < min(own + shape.failures + room // 2, _NO_LIMIT):
                self._set_limit(each, own + shape.failures + room, own)

    def restore_limits(self, job: KubeJob, *, forgive: bool) -> None:
        """With `forgive`, the failures so far do not count."""
        for each in job.batch_jobs:
            if each.own_limit is not None and not each.shape.is_over:
                self._set_limit(each, each.own_limit + each.shape.failures * forgive, None)

    def say_wait(self, job: KubeJob, pods: list[PodRecord]) -> None:
        for node in sorted({pod.node for pod in pods if pod.node and self._kubernetes.is_down(pod.node)}):
            why = f"its pod may still be running on {node}, which is not ready"
            self._say(job, "WaitingForNode", f"{why}: it waits for {_PROOFS}")

    def _is_dead(self, pod: PodRecord) -> bool:
        """After a boot or a break in the network, the kubelet itself stops and removes it."""
        node = self._kubernetes.nodes.get(pod.node)
        return bool(
            node and node.why_not_ready and (node.is_shut_down or self._ledger.is_off(pod.node, pod.created_at))
        )

    def _is_unkillable(self, pod: PodRecord) -> bool:
        """Its kubelet has long been there to kill it, so it is stuck in the kernel and runs no more of its program."""
        node = self._kubernetes.nodes.get(pod.node)
        if not pod.is_stuck or node is None or node.why_not_ready:
            return False
        since = (ready := node.condition("Ready")) and ready.last_transition_time
        return not since or time.time() > since.timestamp() + pod_records.STUCK_SECONDS

    def _set_suspended(self, head: JobObject, decision: str | None) -> None:
        spec: object = decision is not None
        for name in reversed(head.kind.suspend or ()):
            spec = {name: spec}
        # Only as it was read: since then a person may have suspended it, or taken the mark off to keep it so.
        metadata = {"resourceVersion": head.version, "annotations": {SUSPENDED_FOR: decision}}
        self._patch(head, {"metadata": metadata, "spec": spec if head.kind.suspend else {}})

    def _set_limit(self, each: JobObject, limit: int, own: int | None) -> None:
        metadata = {"uid": each.key.uid, "annotations": {OWN_LIMIT: None if own is None else str(own)}}
        self._patch(each, {"metadata": metadata, "spec": {"backoffLimit": min(limit, _NO_LIMIT)}})

    def _patch(self, each: JobObject, patch: JsonObject) -> None:
        if not self._dry_run:
            answer = self._kubernetes.api.request("PATCH", each.path, Raw, patch, content_type=MERGE_PATCH)
            self._finder.mirrors[each.kind].update(answer)

    def _delete_all(self, pods: list[PodRecord], *, at_once: bool) -> None:
        if not self._dry_run:
            with ThreadPoolExecutor(THREADS) as pool:
                list(pool.map(partial(self._delete, at_once=at_once), pods))

    def _delete(self, pod: PodRecord, *, at_once: bool) -> None:
        api = self._kubernetes.api
        with _unless_replaced():
            if pod.is_tracked:  # as the Job controller does with a pod that is not to count as failed
                patch = {"metadata": {"uid": pod.uid, "$deleteFromPrimitiveList/finalizers": [JOB_TRACKING]}}
                api.request("PATCH", pod.path, Raw, patch, content_type=STRATEGIC_PATCH)
            options = {"preconditions": {"uid": pod.uid}, "gracePeriodSeconds": 0 if at_once else None}
            self._kubernetes.pods.update(api.request("DELETE", pod.path, Raw, options))


@contextmanager
def _unless_replaced() -> Iterator[None]:
    """The pod has gone, or another has its name."""
    try:
        yield
    except KubernetesError as error:
        if error.status not in (404, 409) and "metadata.uid" not in str(error):
            raise


def _named(pods: list[PodRecord]) -> str:
    names = sorted(pod.name for pod in pods)
    return f"pod {names[0]}" + (f" and {len(names) - 1} more" if names[1:] else "")
