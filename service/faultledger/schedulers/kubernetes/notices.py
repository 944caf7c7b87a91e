"""Tells Kubernetes' users what happened and why: a condition on each node that was out, and Events."""

import hashlib
from collections.abc import Callable
from datetime import UTC, datetime

from msgspec import Raw

from faultledger.consumers.retrying import WarnOnce
from faultledger.kubernetes_api import STRATEGIC_PATCH, KubernetesError
from faultledger.schedulers.kubernetes.mirror import ChangedKeys
from faultledger.schedulers.kubernetes.objects import OUR_CLUSTER, OUR_CONDITION, OUR_REASON, KubeNode, ObjectRef
from faultledger.schedulers.kubernetes.scheduler import NODES, Kubernetes

_GOOD_NEWS = ("InService", "Recovered")
_BACK = "it is back in service"
_NODES_A_TURN = 50  # so that in a storm they hold up no job's restart


class Notices:
    """Nothing depends on them, so a refusal is only warned of."""

    def __init__(self, kubernetes: Kubernetes, warn: Callable[[str], None], *, dry_run: bool) -> None:
        self._kubernetes, self._dry_run, self._trouble = kubernetes, dry_run, WarnOnce(warn)
        self._changed = ChangedKeys[str]()
        kubernetes.nodes.listeners.append(self._follow)

    def set_conditions(self) -> bool:
        """True if more are due."""
        names = self._changed.take()
        for name in names[_NODES_A_TURN:]:
            self._changed.add(name)
        for name in names[:_NODES_A_TURN]:
            if (node := self._kubernetes.nodes.get(name)) and (wanted := self._due(node)):
                self._set_condition(node, *wanted)
        return len(names) > _NODES_A_TURN

    def record(self, about: ObjectRef, reason: str, message: str, occasion: object) -> None:
        """The same Event for the same `occasion` is recorded once, after a restart too."""
        digest = hashlib.sha256(f"{about.uid} {occasion} {message}".encode()).hexdigest()[:16]
        fields = ("apiVersion", "kind", "namespace", "name", "uid")
        event = {
            "metadata": {"name": f"{about.name[:200].rstrip('.-')}.{digest}"},
            "involvedObject": dict(zip(fields, about, strict=True)),
            "type": "Normal" if reason in _GOOD_NEWS else "Warning",
            "reason": reason,
            "message": message[:1000],
            "source": {"component": "faultledger"},
            "count": 1,
            **dict.fromkeys(("firstTimestamp", "lastTimestamp"), _now()),
        }
        self._send("POST", f"/api/v1/namespaces/{about.namespace or 'default'}/events", event, "application/json")

    def _follow(self, _: KubeNode | None, node: KubeNode | None) -> None:
        if node and self._due(node):
            self._changed.add(node.key)

    def _due(self, node: KubeNode) -> tuple[str, str] | None:
        """The condition's reason and message, if it has others."""
        annotations, has = node.metadata.annotations, node.condition(OUR_CONDITION)
        owner = annotations.get(OUR_CLUSTER)
        if owner == self._kubernetes.cluster:
            action, _, why = annotations.get(OUR_REASON, "").partition(", ")
            wanted = ("Isolated" if action == "isolate" else "Cordoned", why)
        elif has and owner is None:
            wanted = ("InService", _BACK)
        else:
            return None
        return None if has and (has.reason, has.message) == wanted else wanted

    def _set_condition(self, node: KubeNode, reason: str, message: str) -> None:
        has, status = node.condition(OUR_CONDITION), str(reason != "InService")
        condition = {"type": OUR_CONDITION, "status": status, "reason": reason, "message": message}
        if has is None or has.status != status:
            condition["lastTransitionTime"] = _now()
        # The Event first, since only the condition shows whether this is still to do. `kubectl describe` finds a
        # node's Events by its name as the UID, which is how the kubelet writes them.
        self.record(ObjectRef("v1", "Node", "", node.key, node.key), reason, message, node.version)
        patch = {"status": {"conditions": [{**condition, "lastHeartbeatTime": _now()}]}}
        if answer := self._send("PATCH", f"{NODES}/{node.key}/status", patch, STRATEGIC_PATCH):
            self._kubernetes.nodes.update(answer)

    def _send(self, method: str, path: str, body: object, content_type: str) -> Raw | None:
        try:
            return (
                None
                if self._dry_run
                else self._kubernetes.api.request(method, path, Raw, body, content_type=content_type)
            )
        except KubernetesError as error:
            if error.status in (401, 403):
                self._trouble.update("the account may not patch nodes/status or create events, so some are missing")
            return None


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
