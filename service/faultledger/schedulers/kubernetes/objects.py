"""Nodes, and what all objects share, with only the fields that `apply` reads. The rest takes no memory."""

import re
import sys
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct, field

ACCELERATOR = re.compile(r"(?:nvidia|amd)\.com/(?:gpu|mig-|[cdqst]px_).*|huawei\.com/(?:Ascend.*|npu)|habana\.ai/gaudi")
GPU_COUNT = "nvidia.com/gpu.count"
OUR_TAINT = {"key": "faultledger/out-of-service", "effect": "NoSchedule"}
OUR_CLUSTER, OUR_REASON, OUR_CONDITION = "faultledger/cluster", "faultledger/reason", "FaultledgerOutOfService"

# The taints of Karpenter, before and from its version 1, and of the Cluster Autoscaler.
_LEAVING = {"karpenter.sh/disruption", "karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"}
_SHUT_DOWN = "node.kubernetes.io/out-of-service"  # whoever sets it vouches that the node is off
_LONGEST_ANNOTATION = 600  # of those whose value is read

JsonObject = dict[str, Any]


class ObjectRef(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str


class _OwnerReference(Struct, rename="camel"):
    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool = False


class ObjectMeta(Struct, rename="camel"):
    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[_OwnerReference, ...] = ()
    finalizers: tuple[str, ...] = ()
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None

    @property
    def controller(self) -> ObjectRef | None:
        """It is in the same namespace, whatever UID the reference gives."""
        for each in self.owner_references:
            if each.controller:
                return ObjectRef(*map(sys.intern, (each.api_version, each.kind, self.namespace, each.name, each.uid)))
        return None


class ObjectCondition(Struct, rename="camel"):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class _FieldSet(Struct):
    unschedulable: JsonObject | None = field(default=None, name="f:unschedulable")


class _FieldSets(Struct):
    spec: _FieldSet = field(default_factory=_FieldSet, name="f:spec")


class _ManagedFields(Struct, rename="camel"):
    manager: str = ""
    time: datetime | None = None
    fields_v1: _FieldSets = field(default_factory=_FieldSets)

    @property
    def has_cordoned(self) -> bool:
        return self.fields_v1.spec.unschedulable is not None


class _NodeMeta(ObjectMeta):
    managed_fields: list[_ManagedFields] = []


class _NodeSpec(Struct):
    unschedulable: bool = False
    taints: list[JsonObject] = []  # whole, since a patch sends them back
    provider_id: str = field(default="", name="providerID")


class _NodeInfo(Struct):
    system_uuid: str = field(default="", name="systemUUID")


class _NodeStatus(Struct, rename="camel"):
    capacity: dict[str, str] = {}
    allocatable: dict[str, str] = {}
    addresses: list[dict[str, str]] = []
    conditions: list[ObjectCondition] = []
    node_info: _NodeInfo = field(default_factory=_NodeInfo)


class KubeNode(Struct):
    metadata: _NodeMeta
    spec: _NodeSpec
    status: _NodeStatus

    @property
    def key(self) -> str:
        return self.metadata.name

    @property
    def version(self) -> str:
        return self.metadata.resource_version

    @property
    def has_accelerators(self) -> bool:
        """A node with a device plugin that has failed offers none, and is an accelerator's node all the same."""
        return GPU_COUNT in self.metadata.labels or any(map(ACCELERATOR.fullmatch, self.status.capacity))

    @property
    def accelerators(self) -> int:
        """How many a pod would ask for to have them all; 0 if that is not known."""
        labelled = self.metadata.labels.get(GPU_COUNT, "")
        return count_accelerators(self.status.capacity) or (int(labelled) if labelled.isdecimal() else 0)

    @property
    def why_not_ready(self) -> str | None:
        ready = self.condition("Ready")
        return ready.reason or ready.status if ready and ready.status != "True" else None

    @property
    def is_leaving(self) -> bool:
        return bool(self.metadata.deletion_timestamp) or any(each["key"] in _LEAVING for each in self.spec.taints)

    @property
    def is_closed(self) -> bool:
        """To new pods."""
        return self.spec.unschedulable or self._has_taint(OUR_TAINT["key"]) or self.why_not_ready is not None

    @property
    def is_shut_down(self) -> bool:
        return self.why_not_ready is not None and self._has_taint(_SHUT_DOWN)

    def condition(self, kind: str) -> ObjectCondition | None:
        return next((each for each in self.status.conditions if each.type == kind), None)

    def _has_taint(self, key: str) -> bool:
        return any(each["key"] == key for each in self.spec.taints)


def count_accelerators(resources: JsonObject) -> int:
    counts = (str(count) for name, count in resources.items() if ACCELERATOR.fullmatch(name))
    return sum(int(count) if count.isdecimal() else 1 for count in counts)


def read_node(data: Raw) -> KubeNode:
    """Discovery gives each node a hundred labels, nearly all the same, so their texts are shared."""
    node = msgspec.json.decode(data, type=KubeNode)
    metadata, status = node.metadata, node.status
    metadata.labels, status.capacity, status.allocatable = map(
        shared_texts, (metadata.labels, status.capacity, status.allocatable)
    )
    metadata.annotations = {sys.intern(key): text[:_LONGEST_ANNOTATION] for key, text in metadata.annotations.items()}
    status.conditions = [each for each in status.conditions if each.type in ("Ready", OUR_CONDITION)]
    return node


def shared_texts(texts: dict[str, str]) -> dict[str, str]:
    return {sys.intern(key): sys.intern(value) for key, value in texts.items()}
