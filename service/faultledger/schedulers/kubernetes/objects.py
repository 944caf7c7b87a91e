"""Nodes and pods, with only the fields that `apply` reads. The rest of an answer is skipped, and takes no memory."""

import re
import time
from datetime import datetime
from typing import Any

from msgspec import Struct, field

_MIRROR = "kubernetes.io/config.mirror"
# The taints of Karpenter, before and from its version 1, and of the Cluster Autoscaler.
_LEAVING = {"karpenter.sh/disruption", "karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"}
_ACCELERATOR = re.compile(
    r"(?:nvidia|amd)\.com/(?:gpu|mig-|[cdqst]px_).*|huawei\.com/(?:Ascend.*|npu)|habana\.ai/gaudi"
)
_VISIBLE_DEVICES = re.compile(r"[A-Z]+_VISIBLE_DEVICES")
_STUCK_SECONDS = 300  # past its grace period

_Object = dict[str, Any]


class _FieldSet(Struct):
    spec: _Object = field(default_factory=dict, name="f:spec")


class _ManagedFields(Struct, rename="camel"):
    manager: str = ""
    time: datetime | None = None
    fields_v1: _FieldSet = field(default_factory=_FieldSet)


class _ObjectMeta(Struct, rename="camel"):
    name: str
    uid: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    deletion_timestamp: datetime | None = None


class _NodeMeta(_ObjectMeta):
    resource_version: str | None = None
    managed_fields: list[_ManagedFields] = []


class _NodeSpec(Struct):
    unschedulable: bool = False
    taints: list[_Object] = []  # whole, since a patch sends them back
    provider_id: str = field(default="", name="providerID")


class _NodeCondition(Struct):
    type: str
    status: str
    reason: str = ""


class _NodeStatus(Struct):
    capacity: dict[str, str] = {}
    allocatable: dict[str, str] = {}
    addresses: list[dict[str, str]] = []
    conditions: list[_NodeCondition] = []


class KubeNode(Struct):
    metadata: _NodeMeta
    spec: _NodeSpec
    status: _NodeStatus

    @property
    def has_accelerators(self) -> bool:
        """A node with a device plugin that has failed offers none, and is an accelerator's node all the same."""
        return "nvidia.com/gpu.count" in self.metadata.labels or any(map(_ACCELERATOR.fullmatch, self.status.capacity))

    @property
    def why_not_ready(self) -> str | None:
        ready = (each for each in self.status.conditions if each.type == "Ready")
        return next((each.reason or each.status for each in ready if each.status != "True"), None)

    @property
    def is_leaving(self) -> bool:
        return bool(self.metadata.deletion_timestamp) or any(each["key"] in _LEAVING for each in self.spec.taints)


class _PodMeta(_ObjectMeta):
    namespace: str = ""
    owner_references: list[_Object] = []


class _Container(Struct, rename="camel"):
    resources: _Object = {}
    security_context: _Object = {}
    env: list[_Object] = []


class _Volume(Struct, rename="camel"):
    host_path: dict[str, str] = {}


class _PodSpec(Struct, rename="camel"):
    containers: list[_Container]
    init_containers: list[_Container] = []
    node_name: str = ""
    runtime_class_name: str = ""
    resource_claims: list[_Object] = []
    volumes: list[_Volume] = []


class RunningPod(Struct, frozen=True):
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


class KubePod(Struct):
    metadata: _PodMeta
    spec: _PodSpec

    def as_work(self) -> RunningPod | None:
        """None for a DaemonSet's pod or a static one: those belong to the node, and an eviction would not move them."""
        metadata, spec, deadline = self.metadata, self.spec, self.metadata.deletion_timestamp
        is_daemon = any(each.get("controller") and each["kind"] == "DaemonSet" for each in metadata.owner_references)
        if is_daemon or _MIRROR in metadata.annotations or not spec.node_name:
            return None
        # A process that is stuck in a driver never ends, and only the reboot that it would hold up frees it.
        if deadline and time.time() > deadline.timestamp() + _STUCK_SECONDS:
            return None
        containers = [*spec.containers, *spec.init_containers]
        limits = (limit for each in containers for limit in each.resources.get("limits", {}).items())
        variables = (variable for each in containers for variable in each.env)
        return RunningPod(
            namespace=metadata.namespace,
            name=metadata.name,
            uid=metadata.uid,
            node=spec.node_name,
            # Devices are the resources with a vendor's prefix, such as nvidia.com/gpu.
            has_devices=bool(spec.resource_claims) or any("/" in name and count != "0" for name, count in limits),
            may_reach_devices=spec.runtime_class_name == "nvidia"
            or any(each.security_context.get("privileged") for each in containers)
            or any(each.host_path.get("path", "").startswith("/dev") for each in spec.volumes)
            or any(map(_shows_devices, variables)),
            is_leaving=deadline is not None,
        )


def _shows_devices(variable: _Object) -> bool:
    return bool(_VISIBLE_DEVICES.fullmatch(variable["name"])) and variable.get("value") not in ("none", "void")
