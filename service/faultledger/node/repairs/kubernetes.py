"""What an agent in a pod asks of Kubernetes, with its service account: its node's DaemonSet pods, and its labels."""

import os
import re
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from faultledger.node.machine.host import Host, read

_ACCOUNT = "var/run/secrets/kubernetes.io/serviceaccount"
_POD_UID = re.compile(r"pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})")


class KubernetesError(Exception):
    pass


def pod_of(process: Path) -> str | None:
    """The UID of the pod of the process with this folder in /proc."""
    found = _POD_UID.search(read(process / "cgroup") or "")
    return found[1].replace("_", "-") if found else None


class KubernetesNode:
    def __init__(self, host: Host) -> None:
        self._account = host.root / _ACCOUNT
        self._name = os.environ.get("NODE_NAME", "")
        self._server = os.environ.get("KUBERNETES_SERVICE_HOST", "")
        self.is_available = bool(self._name and self._server and read(self._account / "token"))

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
        kind = {"content-type": "application/merge-patch+json"}
        self._ask("PATCH", f"nodes/{quote(self._name)}", headers=kind, json={"metadata": {"labels": labels}})

    def _ask(self, method: str, path: str, **request: Any) -> Any:
        try:
            port = int(os.environ.get("KUBERNETES_SERVICE_PORT", "443"))
            with httpx.Client(
                base_url=httpx.URL(scheme="https", host=self._server, port=port, path="/api/v1/"),
                headers={"authorization": f"Bearer {read(self._account / 'token')}"},  # the kubelet renews it
                verify=ssl.create_default_context(cafile=self._account / "ca.crt"),
                trust_env=False,
                timeout=10,
            ) as client:
                answer = client.request(method, path, **request)
            if answer.is_error:
                raise KubernetesError(f"Kubernetes refused {method} {path} with {answer.status_code}")
            return answer.json()
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            raise KubernetesError(f"Kubernetes did not answer {method} {path}: {error}") from None
