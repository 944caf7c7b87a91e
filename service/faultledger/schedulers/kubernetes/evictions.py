"""Evicts the pods that a repair or a check waits for. The API server holds each eviction to its disruption budget."""

from collections.abc import Callable, Iterator, Sequence

from faultledger.errors import UserError
from faultledger.schedulers.apply.context import ApplyContext, NodePair
from faultledger.schedulers.kubernetes.pods import PodRecord
from faultledger.schedulers.kubernetes.scheduler import Kubernetes
from faultledger.schedulers.scheduler import NodeUpdate


class Evictions:
    """`will_move` tells the pods that are left to their job's recovery."""

    def __init__(self, ctx: ApplyContext, kubernetes: Kubernetes, will_move: Callable[[PodRecord], bool]) -> None:
        self._ctx, self._kubernetes, self._will_move = ctx, kubernetes, will_move
        self._has_checked = False

    def act(self, pairs: Sequence[NodePair]) -> Iterator[NodeUpdate]:
        if not (self._has_checked or self._ctx.dry_run):
            self._check_rights()
        due = []
        for pair in pairs:
            node, standing, work = pair
            is_ours = not (node.drained or node.theirs) and (node.ours is not None or self._ctx.dry_run)
            if work and is_ours and (standing.repairs or self._blocks_check(pair)):
                pods = self._kubernetes.pods_on(node.name)
                # A cordon lets the work on the node finish.
                if standing.action == "isolate" or not any(pod.has_devices for pod in pods):
                    due += [(standing.node, pod) for pod in pods if not (pod.is_leaving or self._will_move(pod))]
        if self._ctx.dry_run:
            yield from (NodeUpdate(name, "evict", True, f"{pod} would be evicted") for name, pod in due)
            return
        for (name, pod), failure in zip(due, self._kubernetes.evict([pod for _, pod in due]), strict=True):
            message = f"{pod} not evicted: {failure.reason}" if failure else f"{pod} evicted"
            yield NodeUpdate(name, "evict", not failure, message)

    def _blocks_check(self, pair: NodePair) -> bool:
        if not pair.standing.only_awaits_check:
            return False
        if pair.work != "cpu":
            return True
        # Only the check after a fault waits for such pods. The service says which, once it knows what they are.
        view = self._ctx.client.node(pair.standing.node)
        return view.waits_for_jobs and view.scheduler is not None and view.scheduler.cpu_only

    def _check_rights(self) -> None:
        for verb, resource in (("list", "pods"), ("create", "pods/eviction")):
            if not self._kubernetes.may(verb, resource):
                raise UserError(f"--evict needs the right to {verb} {resource}: set apply.evict in the Helm chart")
        self._has_checked = True
