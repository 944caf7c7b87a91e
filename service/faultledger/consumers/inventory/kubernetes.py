"""Machines from Kubernetes' nodes: their capacity, their addresses and their labels."""

import re
from collections.abc import Mapping

from lightkube.resources.core_v1 import Node

from faultledger.consumers.inventory.changes import Fleet, Machine
from faultledger.consumers.kubernetes import Kubernetes
from faultledger.model.names import matches

_DOMAIN_LABELS = {"nvlink": "nvidia.com/gpu.clique"}
_WHOLE_DEVICES = re.compile(r"(?:nvidia|amd)\.com/gpu|huawei\.com/(?:Ascend[0-9]+[A-Z]?|npu)|habana\.ai/gaudi")
_SHARES = re.compile(r"nvidia\.com/(?:mig-|gpu\.shared).*")
_GPU_COUNT, _GPU_REPLICAS, _GPU_PRODUCT = (f"nvidia.com/gpu.{what}" for what in ("count", "replicas", "product"))
_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


def read_machines(kubernetes: Kubernetes, domain_labels: Mapping[str, str], label_patterns: list[str]) -> Fleet:
    found = (_machine(node, _DOMAIN_LABELS | dict(domain_labels), label_patterns) for node in kubernetes.resources())
    return Fleet(list(filter(None, found)), label_patterns)


def _machine(node: Node, domain_labels: dict[str, str], label_patterns: list[str]) -> Machine | None:
    assert node.metadata and node.metadata.name
    labels, status = node.metadata.labels or {}, node.status
    capacity: dict[str, str] = (status.capacity if status else None) or {}
    whole = [count for name, count in capacity.items() if _WHOLE_DEVICES.fullmatch(name)]
    # A node with a device plugin that has failed offers none, and is an accelerator's node all the same.
    has_accelerators = bool(whole) or _GPU_COUNT in labels or any(map(_SHARES.fullmatch, capacity))
    if _CONTROL_PLANE in labels and not has_accelerators:
        return None
    # Under time-slicing the capacity counts shares, and under MIG's single strategy the label counts instances too.
    counts = [labels[_GPU_COUNT]] if _GPU_COUNT in labels else whole if labels.get(_GPU_REPLICAS, "1") == "1" else []
    is_split = "-MIG-" in labels.get(_GPU_PRODUCT, "")
    addresses = (status.addresses if status else None) or ()
    return Machine(
        name=node.metadata.name,
        aliases=[each.address for each in addresses if each.type in ("InternalIP", "Hostname")],
        has_accelerators=has_accelerators,
        device_count=0 if is_split else sum(int(count) for count in counts if count.isdecimal()),
        # A label that has gone removes no domain: discovery drops the clique's just when its fabric fails.
        domains={kind: labels[label] for kind, label in domain_labels.items() if labels.get(label)},
        labels={key: value for key, value in labels.items() if any(matches(each, key) for each in label_patterns)},
    )
