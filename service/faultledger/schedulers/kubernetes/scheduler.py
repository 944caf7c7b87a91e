"""Cordons or taints Kubernetes nodes, and evicts their pods.

Each patch names the version that was read, so none overwrites a later change.
"""

import json
import re
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx2
from lightkube import ApiError, ConfigError, operators
from lightkube.models.authorization_v1 import ResourceAttributes, SelfSubjectAccessReviewSpec
from lightkube.models.core_v1 import Container, NodeCondition, PodSpec
from lightkube.models.meta_v1 import DeleteOptions, ObjectMeta, Preconditions
from lightkube.resources.authorization_v1 import SelfSubjectAccessReview
from lightkube.resources.core_v1 import Node as NodeResource
from lightkube.resources.core_v1 import Pod as PodResource
from lightkube.types import PatchType
from msgspec import Struct

from faultledger.errors import UserError
from faultledger.schedulers.kubernetes.kubeconfig import Access
from faultledger.schedulers.scheduler import RACED, Change, Failure, SchedulerError, SchedulerNode, Work

_MANAGER = "faultledger"
_CLUSTER, _REASON = "faultledger/cluster", "faultledger/reason"
_TAINT = {"key": "faultledger/out-of-service", "effect": "NoSchedule"}
_MIRROR = "kubernetes.io/config.mirror"
# The taints of Karpenter, before and from its version 1, and of the Cluster Autoscaler.
_LEAVING = {"karpenter.sh/disruption", "karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"}
_DO_NOT_REMOVE = ("karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled")
_ADDED = "faultledger/added"  # those of `_DO_NOT_REMOVE` that are ours to take away
_ACCELERATOR = re.compile(
    r"(?:nvidia|amd)\.com/(?:gpu|mig-|[cdqst]px_).*|huawei\.com/(?:Ascend.*|npu)|habana\.ai/gaudi"
)
_VISIBLE_DEVICES = re.compile(r"[A-Z]+_VISIBLE_DEVICES")
_STUCK_SECONDS = 300  # past its grace period
_THREADS = 16
_LIST_FROM = 50  # nodes: more are read with one list
_PAGE = 500
_REASON_LENGTH = 500
_TROUBLE = (httpx2.HTTPError, ConfigError, OSError, ValueError)


class _Seen(Struct, frozen=True):
    uid: str | None
    version: str | None
    tracked: bool  # the API server records who sets its fields
    taints: list[dict[str, Any]]  # all but ours
    cordoned_by_us: bool
    tainted_by_us: bool
    has_accelerators: bool
    protections: list[str]  # those of `_DO_NOT_REMOVE` that it has
    added: list[str]


class Pod(Struct, frozen=True):
    """One that a reboot would interrupt."""

    namespace: str
    name: str
    uid: str | None
    node: str
    has_devices: bool
    may_reach_devices: bool  # without having asked for any
    is_leaving: bool

    def __str__(self) -> str:
        return f"pod {self.namespace}/{self.name}"


class Kubernetes:
    name = "Kubernetes"
    hides_nodes = False

    def __init__(
        self, cluster: str, access: Access, *, taint: bool = False, warn: Callable[[str], None] = lambda _: None
    ) -> None:
        self.taken_out, self.put_back = ("tainted", "untainted") if taint else ("cordoned", "uncordoned")
        self._cluster = cluster
        self._taint = taint
        self._server = access.config.cluster.server
        self._seen: dict[str, _Seen] = {}
        self._pods: dict[str, list[Pod]] = {}  # of the nodes last asked about
        self._may_not_list_pods = False
        self._warn = warn
        self._has_answered = False
        self._outage: Failure | None = None
        self._api = access.connect(_MANAGER)

    def label(self, action: str, reason: str) -> str:
        return "".join(c if c.isprintable() else " " for c in f"{action}, {reason}"[:_REASON_LENGTH])

    def read(self, names: Collection[str] | None = None) -> dict[str, SchedulerNode]:
        return {node.name: node for node in map(self._node, self.resources(names))}

    def resources(self, names: Collection[str] | None = None) -> Iterator[NodeResource]:
        try:
            if names is None or len(names) >= _LIST_FROM:
                yield from self._api.list(NodeResource, chunk_size=_PAGE)
            else:
                with ThreadPoolExecutor(_THREADS) as pool:
                    yield from filter(None, pool.map(self._get, names))
        except _TROUBLE as error:
            message = f"cannot read the nodes of Kubernetes at {self._server}: {_why(error)}"
            if _code(error) in (401, 403) and not self._has_answered:
                raise UserError(f"{message}. The account needs get, list and patch on nodes") from None
            raise SchedulerError(message) from None
        self._has_answered = True

    def write(self, changes: Sequence[Change]) -> dict[str, Failure]:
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
        except _TROUBLE as error:
            if _code(error) != 403:
                raise SchedulerError(f"cannot read the pods of Kubernetes at {self._server}: {_why(error)}") from None
            if not self._may_not_list_pods:
                self._warn("the account may not list pods, so repairs and checks will not wait for them to leave")
            self._may_not_list_pods = True
        else:
            self._may_not_list_pods &= not names
        return {name: "cpu" if self._is_cpu_only(name) else "any" for name, pods in self._pods.items() if pods}

    def _is_cpu_only(self, name: str) -> bool:
        """Where Kubernetes knows of no accelerator, it cannot say which pod has one."""
        may_use = any(pod.has_devices or pod.may_reach_devices for pod in self._pods[name])
        return self._seen[name].has_accelerators and not may_use

    def pods_on(self, name: str) -> list[Pod]:
        """As `work` last found them."""
        return self._pods[name]

    def may(self, verb: str, resource: str) -> bool:
        kind, _, part = resource.partition("/")
        asked = ResourceAttributes(verb=verb, resource=kind, subresource=part)
        try:
            review = self._api.create(
                SelfSubjectAccessReview(spec=SelfSubjectAccessReviewSpec(resourceAttributes=asked))
            )
        except _TROUBLE as error:
            raise SchedulerError(f"cannot ask Kubernetes at {self._server} about rights: {_why(error)}") from None
        return bool(review.status and review.status.allowed)

    def evict(self, pods: Sequence[Pod]) -> list[Failure | None]:
        with ThreadPoolExecutor(_THREADS) as pool:
            return list(pool.map(self._evict, pods))

    def _evict(self, pod: Pod) -> Failure | None:
        eviction = PodResource.Eviction(
            metadata=ObjectMeta(name=pod.name, namespace=pod.namespace),
            # A StatefulSet's next pod has the same name, on another node.
            deleteOptions=DeleteOptions(preconditions=Preconditions(uid=pod.uid)),
        )
        try:
            self._api.create(eviction, pod.name, namespace=pod.namespace)
        except _TROUBLE as error:
            return None if _code(error) in (404, 409) else Failure(_why(error))
        return None

    def _list_pods(self, node: str | None) -> list[Pod]:
        fields: dict[str, Any] = {"status.phase": operators.not_in(["Succeeded", "Failed"])}
        fields |= {"spec.nodeName": node} if node else {}
        found = self._api.list(PodResource, namespace="*", fields=fields, chunk_size=_PAGE)
        return list(filter(None, map(_pod, found)))

    def _get(self, name: str) -> NodeResource | None:
        try:
            return self._api.get(NodeResource, name)
        except ApiError as error:
            if error.status.code == 404:
                return None
            raise

    def _node(self, found: NodeResource) -> SchedulerNode:
        metadata, spec = found.metadata, found.spec
        assert metadata and metadata.name and spec
        annotations = metadata.annotations or {}
        owner = annotations.get(_CLUSTER)
        taints = [taint.to_dict() for taint in spec.taints or ()]
        other_taints = [taint for taint in taints if taint["key"] != _TAINT["key"]]
        # The API server records who last set each field, which shows a person's cordon after their uncordon of ours.
        cordons = [
            fields
            for fields in metadata.managedFields or ()
            if fields.manager != _MANAGER and "f:unschedulable" in (fields.fieldsV1 or {}).get("f:spec", {})
        ]
        others = sorted(str(fields.manager) for fields in cordons)
        cordoned_at = min((int(fields.time.timestamp()) for fields in cordons if fields.time), default=None)
        marked, tainted = owner == self._cluster, taints != other_taints
        seen = self._seen[metadata.name] = _Seen(
            metadata.uid,
            metadata.resourceVersion,
            bool(metadata.managedFields),
            other_taints,
            cordoned_by_us=marked and bool(spec.unschedulable) and not others and not tainted,
            tainted_by_us=marked and tainted,
            has_accelerators=has_accelerators(found),
            protections=[key for key in _DO_NOT_REMOVE if key in annotations],
            added=[key for key in annotations.get(_ADDED, "").split() if key in _DO_NOT_REMOVE],
        )
        in_force, other_kind = (
            (seen.tainted_by_us, seen.cordoned_by_us) if self._taint else (seen.cordoned_by_us, seen.tainted_by_us)
        )
        unready, leaving = not_ready(found), is_leaving(found)
        theirs = None
        if owner not in (None, self._cluster):
            theirs = f"marked for the faultledger cluster {json.dumps(owner)}"
        elif spec.unschedulable and not seen.cordoned_by_us:
            theirs = f"cordoned by {', '.join(others) or 'someone else'}"
        readiness = f"not ready ({unready.reason or unready.status})" if unready else "ready"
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

    def _patch(self, change: Change) -> Failure | None:
        if self._outage:  # rather than wait for the time-out of each
            return self._outage
        seen, out = self._seen[change.node.name], change.label is not None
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
        kind = PatchType.APPLY if starts_record else PatchType.MERGE
        try:
            self._api.patch(NodeResource, name, patch, patch_type=kind, force=True)
        except httpx2.TransportError as error:
            self._outage = Failure(_why(error))
            return self._outage
        except _TROUBLE as error:
            return RACED if _code(error) in (404, 409) else Failure(_why(error))
        return None


def has_accelerators(node: NodeResource) -> bool:
    """A node with a device plugin that has failed offers none, and is an accelerator's node all the same."""
    labels = (node.metadata.labels if node.metadata else None) or {}
    capacity = (node.status.capacity if node.status else None) or {}
    return "nvidia.com/gpu.count" in labels or any(map(_ACCELERATOR.fullmatch, capacity))


def not_ready(node: NodeResource) -> NodeCondition | None:
    conditions = (node.status.conditions if node.status else None) or ()
    return next((each for each in conditions if each.type == "Ready" and each.status != "True"), None)


def is_leaving(node: NodeResource) -> bool:
    taints = (node.spec.taints if node.spec else None) or ()
    return bool(node.metadata and node.metadata.deletionTimestamp) or any(each.key in _LEAVING for each in taints)


def _protection(seen: _Seen, change: Change) -> dict[str, str | None]:
    """A drained node is empty, so an autoscaler would remove it in the middle of its repair."""
    if change.keep:
        added = [key for key in _DO_NOT_REMOVE if key in seen.added or key not in seen.protections]
        return {**dict.fromkeys(added, "true"), _ADDED: " ".join(added)}
    return dict.fromkeys((*seen.added, _ADDED)) if change.node.kept else {}


def _pod(found: PodResource) -> Pod | None:
    """None for a DaemonSet's pod or a static one: those belong to the node, and an eviction would not move them."""
    metadata, spec = found.metadata, found.spec
    assert metadata and metadata.name and metadata.namespace and spec
    is_daemon = any(owner.controller and owner.kind == "DaemonSet" for owner in metadata.ownerReferences or ())
    if is_daemon or _MIRROR in (metadata.annotations or {}) or not spec.nodeName:
        return None
    # A process that is stuck in a driver never ends, and only the reboot that it would hold up frees it.
    if metadata.deletionTimestamp and time.time() > metadata.deletionTimestamp.timestamp() + _STUCK_SECONDS:
        return None
    containers = [*spec.containers, *(spec.initContainers or ())]
    # Devices are the resources with a vendor's prefix, such as nvidia.com/gpu.
    limits = (each.resources.limits or {} for each in containers if each.resources)
    has_devices = bool(spec.resourceClaims) or any(
        "/" in name and count != "0" for each in limits for name, count in each.items()
    )
    return Pod(
        namespace=metadata.namespace,
        name=metadata.name,
        uid=metadata.uid,
        node=spec.nodeName,
        has_devices=has_devices,
        may_reach_devices=_may_reach_devices(spec, containers),
        is_leaving=bool(metadata.deletionTimestamp),
    )


def _may_reach_devices(spec: PodSpec, containers: list[Container]) -> bool:
    variables = (variable for each in containers for variable in each.env or ())
    return (
        spec.runtimeClassName == "nvidia"
        or any(each.securityContext and each.securityContext.privileged for each in containers)
        or any(each.hostPath and each.hostPath.path.startswith("/dev") for each in spec.volumes or ())
        or any(_VISIBLE_DEVICES.fullmatch(each.name) and each.value not in ("none", "void") for each in variables)
    )


def _code(error: Exception) -> int | None:
    return error.status.code if isinstance(error, ApiError) else None


def _why(error: Exception) -> str:
    if "Illegal header value" in str(error):  # which it quotes, and which may be the token
        return "the kubeconfig's token or `as` holds a line break, or another character that cannot be sent"
    return str(error) or type(error).__name__
