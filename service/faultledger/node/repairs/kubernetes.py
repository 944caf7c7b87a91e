"""What an agent in a pod asks of Kubernetes, with its service account: its node's DaemonSet pods, and its labels."""

import os
import re
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote

from faultledger.kubernetes_api import MERGE_PATCH, KubernetesError, as_service_account, is_in_pod
from faultledger.node.machine.host import Host, read

_POD_UID = re.compile(r"pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})")


def pod_of(process: Path) -> str | None:
    """The UID of the pod of the process with this folder in /proc."""
    found = _POD_UID.search(read(process / "cgroup") or "")
    return found[1].replace("_", "-") if found else None


class KubernetesNode:
    def __init__(self, host: Host) -> None:
        self._root = host.root
        self._name = os.environ.get("NODE_NAME", "")
        self.is_available = bool(self._name) and is_in_pod(host.root)

    def daemon_pods(self) -> dict[str, dict[str, str]]:
        """The node selector of each pod that a DaemonSet has put here, by the pod's UID."""
        pods = self._ask("GET", "pods", params={"fieldSelector": f"spec.nodeName={self._name}", "resourceVersion": "0"})
        return {
            pod["metadata"]["uid"]: pod["spec"].get("nodeSelector", {})
            for pod in pods.get("items") or ()
            if any(owner["kind"] == "DaemonSet" for owner in pod["metadata"].get("ownerReferences", ()))
        }

    def labels(self) -> dict[str, str]:
        return dict(self._ask("GET", f"nodes/{quote(self._name)}")["metadata"].get("labels", {}))

    def label(self, labels: dict[str, str]) -> None:
        self._ask(
            "PATCH", f"nodes/{quote(self._name)}", body={"metadata": {"labels": labels}}, content_type=MERGE_PATCH
        )

    def _ask(self, method: str, path: str, **request: Any) -> dict[str, Any]:
        try:
            with closing(as_service_account(self._root, timeout=10, trust_env=False)) as api:
                return api.request(method, f"/api/v1/{path}", dict[str, Any], **request)
        except KubernetesError as error:
            outcome = f"refused {method} {path} with {error.status}" if error.status else f"did not answer: {error}"
            raise KubernetesError(f"Kubernetes {outcome}") from None
