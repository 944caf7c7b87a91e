"""Cordons or taints Kubernetes nodes, and evicts their pods.

Each patch names the version that was read, so none overwrites a later change.
"""

import json
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from msgspec import Raw, Struct

from faultledger.errors import UserError
from faultledger.kubernetes_api import APPLY_PATCH, MERGE_PATCH, KubernetesApi, KubernetesError
from faultledger.schedulers.kubernetes.objects import KubeNode, KubePod, RunningPod
from faultledger.schedulers.scheduler import RACED, ChangeFailure, NodeChange, SchedulerError, SchedulerNode, Work

_MANAGER = "faultledger"
_CLUSTER, _REASON = "faultledger/cluster", "faultledger/reason"
_TAINT = {"key": "faultledger/out-of-service", "effect": "NoSchedule"}
_DO_NOT_REMOVE = ("karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled")
_ADDED = "faultledger/added"  # those of `_DO_NOT_REMOVE` that are ours to take away
_THREADS = 16
_LIST_FROM = 50  # nodes: more are read with one list
_REASON_LENGTH = 500
_NODES = "/api/v1/nodes"
_ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class _LastRead(Struct, frozen=True):
    """What the next patch of a node rests on."""

    uid: str | None
    version: str | None
    tracked: bool  # the API server records who sets its fields
    taints: list[dict[str, Any]]  # all but ours
    cordoned_by_us: bool
    tainted_by_us: bool
    has_accelerators: bool
    protections: list[str]  # those of `_DO_NOT_REMOVE` that it has
    added: list[str]


class Kubernetes:
    name = "Kubernetes"
    hides_nodes = False

    def __init__(
        self, cluster: str, api: KubernetesApi, *, taint: bool = False, warn: Callable[[str], None] = lambda _: None
    ) -> None:
        self.taken_out, self.put_back = ("tainted", "untainted") if taint else ("cordoned", "uncordoned")
        self._cluster = cluster
        self._taint = taint
        self._last_read: dict[str, _LastRead] = {}
        self._pods: dict[str, list[RunningPod]] = {}  # of the nodes last asked about
        self._may_not_list_pods = False
        self._warn = warn
        self._has_answered = False
        self._outage: ChangeFailure | None = None
        self._api = api

    def label(self, action: str, reason: str) -> str:
        return "".join(c if c.isprintable() else " " for c in f"{action}, {reason}"[:_REASON_LENGTH])

    def read(self, names: Collection[str] | None = None) -> dict[str, SchedulerNode]:
        return {node.name: node for node in map(self._node, self.resources(names))}

    def resources(self, names: Collection[str] | None = None) -> Iterator[KubeNode]:
        try:
            if names is None or len(names) >= _LIST_FROM:
                yield from self._api.list(_NODES, KubeNode)
            else:
                with ThreadPoolExecutor(_THREADS) as pool:
                    yield from filter(None, pool.map(self._get, names))
        except KubernetesError as error:
            message = f"cannot read the nodes of Kubernetes at {self._api.server}: {error}"
            if error.status in (401, 403) and not self._has_answered:
                raise UserError(f"{message}. The account needs get, list and patch on nodes") from None
            raise SchedulerError(message) from None
        self._has_answered = True

    def write(self, changes: Sequence[NodeChange]) -> dict[str, ChangeFailure]:
        self._outage = None
        with ThreadPoolExecutor(_THREADS) as pool:
            results = zip(changes, pool.map(self._patch, changes), strict=True)
            return {change.node.name: failure for change, failure in results if failure}

    def now(self) -> float:
        return time.time()

    def work(self, names: Collection[str]) -> dict[str, Work]:
        self._pods = {name: [] for name in names}
        try:
            with ThreadPoolExecutor(_THREADS) as pool:
                for pods in pool.map(self._list_pods, names if len(names) < _LIST_FROM else [None]):
                    for pod in pods:
                        self._pods.get(pod.node, []).append(pod)
        except KubernetesError as error:
            if error.status != 403:
                raise SchedulerError(f"cannot read the pods of Kubernetes at {self._api.server}: {error}") from None
            if not self._may_not_list_pods:
                self._warn("the account may not list pods, so repairs and checks will not wait for them to leave")
            self._may_not_list_pods = True
        else:
            self._may_not_list_pods &= not names
        return {name: "cpu" if self._is_cpu_only(name) else "any" for name, pods in self._pods.items() if pods}

    def _is_cpu_only(self, name: str) -> bool:
        """Where Kubernetes knows of no accelerator, it cannot say which pod has one."""
        may_use = any(pod.has_devices or pod.may_reach_devices for pod in self._pods[name])
        return self._last_read[name].has_accelerators and not may_use

    def pods_on(self, name: str) -> list[RunningPod]:
        """As `work` last found them."""
        return self._pods[name]

    def may(self, verb: str, resource: str) -> bool:
        kind, _, part = resource.partition("/")
        review = {"spec": {"resourceAttributes": {"verb": verb, "resource": kind, "subresource": part}}}
        try:
            return bool(self._api.request("POST", _ACCESS_REVIEWS, dict[str, Any], review)["status"]["allowed"])
        except KubernetesError as error:
            raise SchedulerError(f"cannot ask Kubernetes at {self._api.server} about rights: {error}") from None

    def evict(self, pods: Sequence[RunningPod]) -> list[ChangeFailure | None]:
        with ThreadPoolExecutor(_THREADS) as pool:
            return list(pool.map(self._evict, pods))

    def _evict(self, pod: RunningPod) -> ChangeFailure | None:
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            # A StatefulSet's next pod has the same name, on another node.
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        try:
            self._api.request("POST", f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/eviction", Raw, eviction)
        except KubernetesError as error:
            return None if error.status in (404, 409) else ChangeFailure(str(error))
        return None

    def _list_pods(self, node: str | None) -> list[RunningPod]:
        fields = "status.phase!=Succeeded,status.phase!=Failed" + (f",spec.nodeName={node}" if node else "")
        return list(filter(None, map(KubePod.as_work, self._api.list("/api/v1/pods", KubePod, fieldSelector=fields))))

    def _get(self, name: str) -> KubeNode | None:
        try:
            return self._api.request("GET", f"{_NODES}/{name}", KubeNode)
        except KubernetesError as error:
            if error.status == 404:
                return None
            raise

    def _node(self, found: KubeNode) -> SchedulerNode:
        metadata, spec, annotations = found.metadata, found.spec, found.metadata.annotations
        owner = annotations.get(_CLUSTER)
        other_taints = [taint for taint in spec.taints if taint["key"] != _TAINT["key"]]
        # The API server records who last set each field, which shows a person's cordon after their uncordon of ours.
        cordons = [
            each
            for each in metadata.managed_fields
            if each.manager != _MANAGER and "f:unschedulable" in each.fields_v1.spec
        ]
        others = sorted(each.manager for each in cordons)
        cordoned_at = min((int(each.time.timestamp()) for each in cordons if each.time), default=None)
        marked, tainted = owner == self._cluster, spec.taints != other_taints
        seen = self._last_read[metadata.name] = _LastRead(
            metadata.uid,
            metadata.resource_version,
            bool(metadata.managed_fields),
            other_taints,
            cordoned_by_us=marked and spec.unschedulable and not others and not tainted,
            tainted_by_us=marked and tainted,
            has_accelerators=found.has_accelerators,
            protections=[key for key in _DO_NOT_REMOVE if key in annotations],
            added=[key for key in annotations.get(_ADDED, "").split() if key in _DO_NOT_REMOVE],
        )
        in_force, other_kind = (
            (seen.tainted_by_us, seen.cordoned_by_us) if self._taint else (seen.cordoned_by_us, seen.tainted_by_us)
        )
        unready, leaving = found.why_not_ready, found.is_leaving
        theirs = None
        if owner not in (None, self._cluster):
            theirs = f"marked for the faultledger cluster {json.dumps(owner)}"
        elif spec.unschedulable and not seen.cordoned_by_us:
            theirs = f"cordoned by {', '.join(others) or 'someone else'}"
        readiness = f"not ready ({unready})" if unready else "ready"
        return SchedulerNode(
            name=metadata.name,
            ours=annotations.get(_REASON, "") if in_force else None,
            # Our taint and their cordon do not meet.
            theirs=None if self._taint and owner in (None, self._cluster) else theirs,
            drained=theirs is not None and not leaving,  # an autoscaler may cordon what it removes
            drained_at=cordoned_at if spec.unschedulable else None,
            down=unready is not None,
            off=leaving,
            kept=_ADDED in annotations,
            state=", ".join(filter(None, (readiness, theirs, "being removed" if leaving else None))),
            stale=marked and (other_kind or not in_force),
        )

    def _patch(self, change: NodeChange) -> ChangeFailure | None:
        if self._outage:  # rather than wait for the time-out of each
            return self._outage
        seen, out = self._last_read[change.node.name], change.label is not None
        spec: dict[str, Any] = {}
        if (out and not self._taint) != seen.cordoned_by_us:
            spec["unschedulable"] = None if seen.cordoned_by_us else True
        if (out and self._taint) != seen.tainted_by_us:
            spec["taints"] = seen.taints if seen.tainted_by_us else [*seen.taints, _TAINT]  # a patch replaces the list
        annotations = {_CLUSTER: self._cluster if out else None, _REASON: change.label} | _protection(seen, change)
        name = change.node.name
        metadata = {"name": name, "uid": seen.uid, "resourceVersion": seen.version, "annotations": annotations}
        patch = {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec}
        # Only a server-side apply starts the record of who set each field, on a node that has none.
        starts_record = out and not (seen.tracked or seen.cordoned_by_us)
        kind, params = (APPLY_PATCH, {"force": "true"}) if starts_record else (MERGE_PATCH, {})
        params["fieldManager"] = _MANAGER
        try:
            self._api.request("PATCH", f"{_NODES}/{name}", Raw, patch, content_type=kind, params=params)
        except KubernetesError as error:
            if error.status is None:
                self._outage = ChangeFailure(str(error))
            return RACED if error.status in (404, 409) else ChangeFailure(str(error))
        return None


def _protection(seen: _LastRead, change: NodeChange) -> dict[str, str | None]:
    """A drained node is empty, so an autoscaler would remove it in the middle of its repair."""
    if change.keep:
        added = [key for key in _DO_NOT_REMOVE if key in seen.added or key not in seen.protections]
        return {**dict.fromkeys(added, "true"), _ADDED: " ".join(added)}
    return dict.fromkeys((*seen.added, _ADDED)) if change.node.kept else {}
