"""Machines from Kubernetes' nodes: their capacity, their addresses and their labels."""

import re
from collections.abc import Mapping

from faultledger.model.names import matches
from faultledger.schedulers.inventory.changes import Fleet, SchedulerMachine
from faultledger.schedulers.kubernetes.objects import GPU_COUNT, KubeNode
from faultledger.schedulers.kubernetes.scheduler import Kubernetes
from faultledger.schedulers.scheduler import ELASTIC_LABEL

_DOMAIN_LABELS = {"nvlink": "nvidia.com/gpu.clique"}
_WHOLE_DEVICES = re.compile(r"(?:nvidia|amd)\.com/gpu|huawei\.com/(?:Ascend[0-9]+[A-Z]?|npu)|habana\.ai/gaudi")
_PARTS = re.compile(r"nvidia\.com/mig-.*|amd\.com/[cdqt]px_.*")
_SHARES = re.compile(r"nvidia\.com/gpu\.shared|amd\.com/spx_.*|huawei\.com/Ascend.*-.*")
# Labels, each with the values that say so. Once GPUs are split, even the label of their count is of the parts.
_SPLIT = {
    "nvidia.com/gpu.product": ".*-MIG-.*",
    "nvidia.com/mig.config": "(?!all-disabled$).+",
    "cloud.google.com/gke-gpu-partition-size": ".+",
    "amd.com/compute-memory-partition": "(?!spx).+",
    "amd.com/gpu.compute-memory-partition": "(?!spx).+",
}
_SHARED = {
    "nvidia.com/gpu.product": ".*-SHARED",
    "nvidia.com/gpu.replicas": "(?![01]$).+",
    "nvidia.com/gpu.sharing-strategy": "(?!none$).+",
    "nvidia.com/gpu.workload.config": "vm-.+",
    "cloud.google.com/gke-gpu-sharing-strategy": ".+",
}
# The kubelet keeps its resource at 0, as when a DRA driver takes over.
_PLUGIN_OFF = {"nvidia.com/gpu.deploy.device-plugin": "false", "nvidia.com/gpu.deploy.operands": "false"}
_DISCOVERY = "nvidia.com/gpu.deploy.gpu-feature-discovery"
_PLUGIN_CONFIG = "nvidia.com/device-plugin.config"
_HAMI = "hami.io/node-nvidia-register"
_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


def read_machines(kubernetes: Kubernetes, domain_labels: Mapping[str, str], label_patterns: list[str]) -> Fleet:
    found = (_machine(node, _DOMAIN_LABELS | dict(domain_labels), label_patterns) for node in kubernetes.resources())
    return Fleet(list(filter(None, found)), label_patterns)


def _machine(node: KubeNode, domain_labels: dict[str, str], label_patterns: list[str]) -> SchedulerMachine | None:
    labels = node.metadata.labels
    if _CONTROL_PLANE in labels and not node.has_accelerators:
        return None
    installed, usable = _counts(node, labels)
    copied = {key: value for key, value in labels.items() if any(matches(each, key) for each in label_patterns)}
    return SchedulerMachine(
        name=node.metadata.name,
        aliases=[each["address"] for each in node.status.addresses if each["type"] in ("InternalIP", "Hostname")],
        has_accelerators=node.has_accelerators,
        device_count=installed,
        usable_count=usable,
        share_count=_whole(node.status.capacity) if _says(labels, _SHARED) else None,
        instance_type=labels.get("node.kubernetes.io/instance-type", ""),
        is_away=node.why_not_ready is not None or node.is_leaving,
        # A label that has gone removes no domain: discovery drops the clique's just when its fabric fails.
        domains={kind: labels[label] for kind, label in domain_labels.items() if labels.get(label)},
        labels=copied | ({ELASTIC_LABEL: Kubernetes.name} if node.spec.provider_id else {}),
    )


def _counts(node: KubeNode, labels: dict[str, str]) -> tuple[int | None, int | None]:
    """How many whole devices it has, and how many of them are healthy. None where that cannot be told."""
    capacity, allocatable = node.status.capacity, node.status.allocatable
    offered = [name for name, count in capacity.items() if count != "0"]  # the kubelet keeps a withdrawn one at 0
    if _says(labels, _SPLIT) or any(map(_PARTS.fullmatch, offered)):
        return None, None
    labelled = int(labels[GPU_COUNT]) if labels.get(GPU_COUNT, "").isdecimal() else None
    if _says(labels, _SHARED) or _HAMI in node.metadata.annotations or (_PLUGIN_CONFIG in labels and labelled is None):
        return labelled, labelled
    total = _whole(capacity)
    # While discovery starts, its labels are away, and nothing tells shares from whole GPUs.
    installed = total if labelled is None and labels.get(_DISCOVERY, "false") == "false" else labelled
    if total is None or _says(labels, _PLUGIN_OFF) or any(map(_SHARES.fullmatch, offered)):
        return installed, labelled
    # A device that its plugin finds unhealthy stays in the capacity. Of several models, the label counts only one.
    healthy = _whole(capacity | allocatable)
    return installed, total if healthy is None else min(total, healthy)


def _says(labels: dict[str, str], signs: dict[str, str]) -> bool:
    return any(re.fullmatch(pattern, labels.get(label, "")) for label, pattern in signs.items())


def _whole(resources: dict[str, str]) -> int | None:
    counts = [count for name, count in resources.items() if _WHOLE_DEVICES.fullmatch(name)]
    return sum(map(int, counts)) if counts and all(map(str.isdecimal, counts)) else None
