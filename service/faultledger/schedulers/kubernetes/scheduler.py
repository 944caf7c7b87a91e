"""Cordons or taints Kubernetes nodes, and evicts their pods.

Each patch names the version that was read, so none overwrites a later change. Reads come from mirrors while their
watches run, and otherwise from the server.
"""

import json
import time
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from msgspec import Raw, Struct

from faultledger.errors import UserError
from faultledger.kubernetes_api import APPLY_PATCH, MERGE_PATCH, KubernetesApi, KubernetesError
from faultledger.schedulers.kubernetes.mirror import Mirror
from faultledger.schedulers.kubernetes.objects import OUR_CLUSTER, OUR_REASON, OUR_TAINT, KubeNode, read_node
from faultledger.schedulers.kubernetes.pods import PODS, PodRecord, read_pod
from faultledger.schedulers.scheduler import RACED, ChangeFailure, NodeChange, SchedulerError, SchedulerNode, Work

NODES = "/api/v1/nodes"
THREADS = 16

_MANAGER = "faultledger"
_DO_NOT_REMOVE = ("karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled")
_ADDED = "faultledger/added"  # those of `_DO_NOT_REMOVE` that are ours to take away
_LIST_FROM = 50  # nodes: more are read with one list
_REASON_LENGTH = 500
_ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class _LastRead(Struct, frozen=True):
    """What the next patch of a node rests on."""

    uid: str
    version: str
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
        self.cluster = cluster
        self._taint = taint
        self._last_read: dict[str, _LastRead] = {}
        self._pods: dict[str, list[PodRecord]] = {}  # of the nodes last asked about
        self._may_not_list_pods = False
        self._warn = warn
        self._has_answered = False
        self._outage: ChangeFailure | None = None
        self._confirmed: dict[str, Work | None] = {}  # what the server said of a node's pods since our last patch of it
        self._has_changed = False
        self.api = api
        self.nodes = Mirror(api, NODES, read_node, warn)
        self.pods = Mirror(api, PODS, read_pod, warn, _groups)
        self.nodes.listeners.append(self._follow)

    def watch(self) -> None:
        self.nodes.start()
        self.pods.start()
        self.nodes.wait()

    def has_changed(self) -> bool:
        """Whether a node has come, gone, failed or come back since this was last asked."""
        if has_changed := self._has_changed:
            self._has_changed = False
        return has_changed

    def is_down(self, name: str) -> bool:
        node = self.nodes.get(name)
        return node is None or node.why_not_ready is not None

    def _follow(self, old: KubeNode | None, new: KubeNode | None) -> None:
        before, now = (node and (node.metadata.uid, node.why_not_ready, node.is_leaving) for node in (old, new))
        if before != now:
            self._has_changed = True

    def label(self, action: str, reason: str) -> str:
        return "".join(c if c.isprintable() else " " for c in f"{action}, {reason}"[:_REASON_LENGTH])

    def read(self, names: Collection[str] | None = None) -> dict[str, SchedulerNode]:
        nodes = {node.name: node for node in map(self._node, self.resources(names))}
        for name in self._last_read.keys() - nodes.keys() if names is None else ():
            del self._last_read[name]
            self._confirmed.pop(name, None)
        return nodes

    def resources(self, names: Collection[str] | None = None) -> Iterator[KubeNode]:
        try:
            if self.nodes.is_current:
                yield from self.nodes.all() if names is None else filter(None, map(self.nodes.get, names))
            elif names is None or len(names) >= _LIST_FROM:
                yield from self.api.list(NODES, KubeNode)
            else:
                with ThreadPoolExecutor(THREADS) as pool:
                    yield from filter(None, pool.map(self._get, names))
        except KubernetesError as error:
            message = f"cannot read the nodes of Kubernetes at {self.api.server}: {error}"
            if error.status in (401, 403) and not self._has_answered:
                raise UserError(f"{message}. The account needs get, list, watch and patch on nodes") from None
            raise SchedulerError(message) from None
        self._has_answered = True

    def write(self, changes: Sequence[NodeChange]) -> dict[str, ChangeFailure]:
        self._outage = None
        with ThreadPoolExecutor(THREADS) as pool:
            results = zip(changes, pool.map(self._patch, changes), strict=True)
            return {change.node.name: failure for change, failure in results if failure}

    def now(self) -> float:
        return time.time()

    def work(self, names: Collection[str]) -> dict[str, Work]:
        self._pods = {name: [pod for pod in self.pods.group(name) if pod.is_work] for name in names}
        # The mirror may lack a pod that was bound just before the cordon, so only the server says that a node is free.
        unsure = [
            name
            for name in names
            if not self.pods.is_current or self._work_on(name) not in ("any", self._confirmed.get(name, "any"))
        ]
        self._ask_for_pods(unsure)
        self._confirmed |= {name: self._work_on(name) for name in unsure}
        return {name: work for name in names if (work := self._work_on(name))}

    def _ask_for_pods(self, names: list[str]) -> None:
        found: dict[str, list[PodRecord]] = {name: [] for name in names}
        self._pods |= found
        try:
            with ThreadPoolExecutor(THREADS) as pool:
                for pods in pool.map(self._list_pods, names if len(names) < _LIST_FROM else [None]):
                    for pod in pods:
                        found.get(pod.node, []).append(pod)
        except KubernetesError as error:
            if error.status != 403:
                raise SchedulerError(f"cannot read the pods of Kubernetes at {self.api.server}: {error}") from None
            if not self._may_not_list_pods:
                self._warn("the account may not list pods, so repairs and checks will not wait for them to leave")
            self._may_not_list_pods = True
        else:
            self._may_not_list_pods &= not names

    def _work_on(self, name: str) -> Work | None:
        """Where Kubernetes knows of no accelerator, it cannot say which pod has one."""
        if not self._pods[name]:
            return None
        may_use = any(pod.has_devices or pod.may_reach_devices for pod in self._pods[name])
        return "cpu" if self._last_read[name].has_accelerators and not may_use else "any"

    def pods_on(self, name: str) -> list[PodRecord]:
        """As `work` last found them."""
        return self._pods[name]

    def may(self, verb: str, resource: str) -> bool:
        kind, _, part = resource.partition("/")
        review = {"spec": {"resourceAttributes": {"verb": verb, "resource": kind, "subresource": part}}}
        try:
            return bool(self.api.request("POST", _ACCESS_REVIEWS, dict[str, Any], review)["status"]["allowed"])
        except KubernetesError as error:
            raise SchedulerError(f"cannot ask Kubernetes at {self.api.server} about rights: {error}") from None

    def evict(self, pods: Sequence[PodRecord]) -> list[ChangeFailure | None]:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(self._evict, pods))

    def _evict(self, pod: PodRecord) -> ChangeFailure | None:
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            # A StatefulSet's next pod has the same name, on another node.
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        try:
            self.api.request("POST", f"{pod.path}/eviction", Raw, eviction)
        except KubernetesError as error:
            return None if error.status in (404, 409) else ChangeFailure(str(error))
        return None

    def _list_pods(self, node: str | None) -> list[PodRecord]:
        fields = "status.phase!=Succeeded,status.phase!=Failed" + (f",spec.nodeName={node}" if node else "")
        return [pod for pod in map(read_pod, self.api.list(PODS, Raw, fieldSelector=fields)) if pod.is_work]

    def _get(self, name: str) -> KubeNode | None:
        try:
            return self.api.request("GET", f"{NODES}/{name}", KubeNode)
        except KubernetesError as error:
            if error.status == 404:
                return None
            raise

    def _node(self, found: KubeNode) -> SchedulerNode:
        metadata, spec, annotations = found.metadata, found.spec, found.metadata.annotations
        owner = annotations.get(OUR_CLUSTER)
        other_taints = [taint for taint in spec.taints if taint["key"] != OUR_TAINT["key"]]
        # The API server records who last set each field, which shows a person's cordon after their uncordon of ours.
        cordons = [each for each in metadata.managed_fields if each.manager != _MANAGER and each.has_cordoned]
        others = sorted(each.manager for each in cordons)
        cordoned_at = min((int(each.time.timestamp()) for each in cordons if each.time), default=None)
        marked, tainted = owner == self.cluster, spec.taints != other_taints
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
        if owner not in (None, self.cluster):
            theirs = f"marked for the faultledger cluster {json.dumps(owner)}"
        elif spec.unschedulable and not seen.cordoned_by_us:
            theirs = f"cordoned by {', '.join(others) or 'someone else'}"
        readiness = f"not ready ({unready})" if unready else "ready"
        return SchedulerNode(
            name=metadata.name,
            ours=annotations.get(OUR_REASON, "") if in_force else None,
            # Our taint and their cordon do not meet.
            theirs=None if self._taint and owner in (None, self.cluster) else theirs,
            drained=theirs is not None and not leaving,  # an autoscaler may cordon what it removes
            drained_at=cordoned_at if spec.unschedulable else None,
            down=unready is not None,
            off=leaving,
            runs_pods=True,
            kept=_ADDED in annotations,
            # Elsewhere a new id is only a new mainboard, under the same GPUs.
            machine=(found.status.node_info.system_uuid or None) if spec.provider_id else None,
            added_at=int(metadata.creation_timestamp.timestamp()) if metadata.creation_timestamp else None,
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
            spec["taints"] = (
                seen.taints if seen.tainted_by_us else [*seen.taints, OUR_TAINT]
            )  # a patch replaces the list
        annotations = {OUR_CLUSTER: self.cluster if out else None, OUR_REASON: change.label} | _protection(seen, change)
        name = change.node.name
        metadata = {"name": name, "uid": seen.uid, "resourceVersion": seen.version, "annotations": annotations}
        patch = {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec}
        # Only a server-side apply starts the record of who set each field, on a node that has none.
        starts_record = out and not (seen.tracked or seen.cordoned_by_us)
        kind, params = (APPLY_PATCH, {"force": "true"}) if starts_record else (MERGE_PATCH, {})
        params["fieldManager"] = _MANAGER
        path = f"{NODES}/{name}"
        self._confirmed.pop(name, None)
        try:
            self.nodes.update(self.api.request("PATCH", path, Raw, patch, content_type=kind, params=params))
        except KubernetesError as error:
            if error.status == 409 and self.nodes.is_current:
                with suppress(KubernetesError):
                    self.nodes.update(self.api.request("GET", path, Raw))
            if error.status is None:
                self._outage = ChangeFailure(str(error))
            return RACED if error.status in (404, 409) else ChangeFailure(str(error))
        return None


def _groups(pod: PodRecord) -> list[Hashable]:
    """A pod is found by its node's name, and by its controller."""
    return [] if pod.belongs_to_node else [each for each in (pod.node, pod.owner) if each]


def _protection(seen: _LastRead, change: NodeChange) -> dict[str, str | None]:
    """A drained node is empty, so an autoscaler would remove it in the middle of its repair."""
    if change.keep:
        added = [key for key in _DO_NOT_REMOVE if key in seen.added or key not in seen.protections]
        return {**dict.fromkeys(added, "true"), _ADDED: " ".join(added)}
    return dict.fromkeys((*seen.added, _ADDED)) if change.node.kept else {}
