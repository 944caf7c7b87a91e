"""A real kube-apiserver and etcd on loopback. `kubernetes_cluster` adds the controllers, the scheduler and kubelets."""

import json
import secrets
import ssl
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import httpx
import trustme
import yaml

from tests.schedulers.chart import account
from tests.schedulers.kubelet import Kubelet
from tests.support import Part, clean_environment, free_port, need_program

_PODS = "/api/v1/namespaces/default/pods"
_CONTROLLERS = ("job", "garbage-collector", "pod-garbage-collector", "taint-eviction", "disruption")


class KubernetesSite:
    command = "kubernetes"
    name = "Kubernetes"

    def __init__(self, folder: Path, nodes: list[str]) -> None:
        etcd, apiserver, self._kubectl = map(need_program, ("etcd", "kube-apiserver", "kubectl"))
        self.folder = folder
        self.nodes = nodes
        store, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
        self.url = f"https://127.0.0.1:{port}"
        authority = self.authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        authority.issue_cert("127.0.0.1", "api.test").private_key_and_cert_chain_pem.write_to_path(
            folder / "server.pem"
        )
        authority.private_key_pem.write_to_path(folder / "accounts.key")
        self.tokens = {user: secrets.token_hex(16) for user in ("admin", "nobody", "viewer")}
        (folder / "tokens.csv").write_text(
            "".join(
                f"{token},{user},{user},{'system:masters' if user == 'admin' else 'people'}\n"
                for user, token in self.tokens.items()
            )
        )
        self.admin_config = self.kubeconfig("admin", {"token": self.tokens["admin"]})
        self.env = {"KUBECONFIG": str(folder / "faultledger.kubeconfig")}
        self.http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self.tokens['admin']}"},
            verify=ssl.create_default_context(cafile=folder / "ca.pem"),
            trust_env=False,
            timeout=60,
        )
        etcd_options = {
            "data-dir": folder / "etcd",
            "listen-client-urls": store,
            "advertise-client-urls": store,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
            "unsafe-no-fsync": "true",
        }
        server_options = {
            "etcd-servers": store,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": port,
            "endpoint-reconciler-type": "none",
            "tls-cert-file": folder / "server.pem",
            "tls-private-key-file": folder / "server.pem",
            "client-ca-file": folder / "ca.pem",
            "token-auth-file": folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "allow-privileged": "true",
            "service-account-key-file": folder / "accounts.key",
            "service-account-signing-key-file": folder / "accounts.key",
            "service-account-issuer": self.url,
            "service-cluster-ip-range": "192.0.2.0/24",  # never contacted
        }
        self.server = Part(
            "kube-apiserver",
            [apiserver, *_flags(server_options)],
            folder,
            ready=lambda: self.http.get("/readyz").is_success,
        )
        self.parts = [Part("etcd", [etcd, *_flags(etcd_options)], folder), self.server]

    def populate(self) -> None:
        """Makes the nodes, and the account that the chart gives `apply`."""
        self._add_nodes(self.nodes, {})
        self.kubectl("create", "namespace", "faultledger")
        self.kubectl("apply", "--validate=false", "-f", account(self, "apply", "apply.evict=true"))
        self.kubectl("create", "serviceaccount", "default")
        token = self.kubectl("create", "token", "faultledger-apply", "--namespace=faultledger", "--duration=2h")
        self.kubeconfig("faultledger", {"token": token.strip()})

    @contextmanager
    def also(self, names: list[str]) -> Iterator[None]:
        """More nodes, for a while."""
        self._add_nodes([name for name in names if name not in self.nodes], {"extra": "yes"})
        try:
            yield
        finally:
            self.http.delete("/api/v1/nodes", params={"labelSelector": "extra"}, timeout=300).raise_for_status()

    def _add_nodes(self, names: list[str], labels: dict[str, str]) -> None:
        def add(name: str) -> None:
            self.http.post("/api/v1/nodes", json={"metadata": {"name": name, "labels": labels}}).raise_for_status()

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(add, names))

    def kubeconfig(self, name: str, user: dict[str, Any], cluster: dict[str, Any] | None = None) -> Path:
        path = self.folder / f"{name}.kubeconfig"
        cluster = {"server": self.url, "certificate-authority": "ca.pem", **(cluster or {})}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": "test", "user": name}}],
            "current-context": name,
        }
        path.write_text(yaml.safe_dump(config))
        return path

    def kubectl(self, *arguments: str) -> str:
        own = [f"--kubeconfig={self.admin_config}", f"--cache-dir={self.folder / 'cache'}"]
        done = subprocess.run(
            [self._kubectl, *own, *arguments], env=clean_environment(), capture_output=True, text=True, timeout=60
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def node(self, name: str) -> dict[str, Any]:
        return self.http.get(f"/api/v1/nodes/{name}").raise_for_status().json()

    def patch(self, name: str, patch: dict[str, Any]) -> None:
        self.merge(f"/api/v1/nodes/{name}", patch)

    def merge(self, path: str, patch: dict[str, Any]) -> None:
        headers = {"Content-Type": "application/merge-patch+json"}
        self.http.patch(path, content=json.dumps(patch), headers=headers).raise_for_status()

    def record_changes(self, name: str) -> None:
        """Starts the record of who set each field and when, which a node that a kubelet has registered has."""
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"registered": "yes"}}}
        headers, params = {"Content-Type": "application/apply-patch+yaml"}, {"fieldManager": "kubelet"}
        self.http.patch(f"/api/v1/nodes/{name}", json=node, headers=headers, params=params).raise_for_status()

    def set_ready(self, node: str, ready: bool) -> None:
        condition = {"type": "Ready", "status": "True" if ready else "Unknown"}
        condition["lastTransitionTime"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        headers = {"Content-Type": "application/strategic-merge-patch+json"}
        patch = {"status": {"conditions": [condition]}}
        self.http.patch(f"/api/v1/nodes/{node}/status", json=patch, headers=headers).raise_for_status()

    def start_work(self, node: str, name: str = "", *, gpus: int = 1, phase: str = "Running", **metadata: Any) -> str:
        """A pod, as if its kubelet had started it."""
        name = name or f"train-{node}"
        container = {"name": "main", "image": "none", "resources": {"limits": {"nvidia.com/gpu": gpus}}}
        pod = {"metadata": {"name": name, **metadata}, "spec": {"nodeName": node, "containers": [container]}}
        self.http.post(_PODS, json=pod).raise_for_status()
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]}
        self.merge(f"{_PODS}/{name}/status", {"status": status})
        return name

    def end_work(self, name: str) -> None:
        self.http.delete(f"{_PODS}/{name}", params={"gracePeriodSeconds": 0}).raise_for_status()

    def evicted(self) -> set[str]:
        """With no kubelet, they stay until `end_work`."""
        pods = (pod["metadata"] for pod in self.http.get(_PODS).raise_for_status().json()["items"])
        return {pod["name"] for pod in pods if "deletionTimestamp" in pod}

    def out(self) -> dict[str, str]:
        """Our reason, if any, for each node that is cordoned."""
        return {
            node["metadata"]["name"]: node["metadata"].get("annotations", {}).get("faultledger/reason", "")
            for node in self._all()
            if node["spec"].get("unschedulable")
        }

    def person_takes_out(self, node: str) -> None:
        self.kubectl("cordon", node)

    def person_takes_over(self, node: str) -> None:
        """On a cordoned node, `kubectl cordon` alone sends nothing."""
        self.kubectl("uncordon", node)
        self.kubectl("cordon", node)

    def person_puts_back(self, node: str) -> None:
        self.kubectl("uncordon", node)

    def is_the_persons(self, node: str) -> bool:
        return self.out().get(node) == ""

    def stop_server(self) -> None:
        self.server.kill()

    def reset(self) -> None:
        def clear(node: dict[str, Any]) -> None:
            if node["metadata"].get("annotations") or node["spec"].get("unschedulable"):
                self.patch(node["metadata"]["name"], {"metadata": {"annotations": None}, "spec": None})
            if node["status"].get("conditions"):
                self.set_ready(node["metadata"]["name"], True)

        self.http.request("DELETE", _PODS, json={"gracePeriodSeconds": 0}).raise_for_status()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(clear, self._all()))

    def _all(self) -> list[dict[str, Any]]:
        return self.http.get("/api/v1/nodes").raise_for_status().json()["items"]


class KubernetesCluster(KubernetesSite):
    """One that runs jobs."""

    def __init__(self, folder: Path, nodes: list[str]) -> None:
        super().__init__(folder, nodes)
        self.kubelet = Kubelet(self)
        common = _flags({"kubeconfig": self.admin_config, "leader-elect": "false", "secure-port": 0})
        controllers = "--controllers=" + ",".join(f"{name}-controller" for name in _CONTROLLERS)
        self.controllers = [
            Part("kube-controller-manager", [need_program("kube-controller-manager"), *common, controllers], folder),
            Part("kube-scheduler", [need_program("kube-scheduler"), *common], folder),
        ]

    def submit(
        self,
        name: str,
        command: list[Any],
        *,
        pods: int = 2,
        gpus: int = 1,
        namespace: str = "default",
        labels: dict[str, str] | None = None,
        env: dict[str, Any] | None = None,
        container: dict[str, Any] | None = None,
        pod_spec: dict[str, Any] | None = None,
        **spec: Any,
    ) -> dict[str, Any]:
        """Makes an Indexed Job, and returns it. `labels` go on its pods. A value in `env` may be a `valueFrom`."""
        if self.http.post("/api/v1/namespaces", json={"metadata": {"name": namespace}}).is_success:
            self.http.post(f"/api/v1/namespaces/{namespace}/serviceaccounts", json={"metadata": {"name": "default"}})
        variables = [
            {"name": key, **({"valueFrom": value} if isinstance(value, dict) else {"value": str(value)})}
            for key, value in (env or {}).items()
        ]
        main = {"name": "main", "image": "none", "command": list(map(str, command)), "env": variables}
        main |= {"resources": {"limits": {"nvidia.com/gpu": gpus}}, **(container or {})}
        template = {
            "metadata": {"labels": labels or {}},
            "spec": {"restartPolicy": "Never", "containers": [main], **(pod_spec or {})},
        }
        spec = {"completionMode": "Indexed", "completions": pods, "parallelism": pods, "template": template, **spec}
        answer = self.http.post(
            f"/apis/batch/v1/namespaces/{namespace}/jobs", json={"metadata": {"name": name}, "spec": spec}
        )
        assert answer.is_success, answer.text
        return answer.json()

    def outcome(self, job: dict[str, Any]) -> str | None:
        """The Job's final condition, Complete or Failed, once it has one."""
        path = "/apis/batch/v1/namespaces/{namespace}/jobs/{name}".format(**job["metadata"])
        conditions = self.http.get(path).raise_for_status().json()["status"].get("conditions", [])
        return next((each["type"] for each in conditions if each["type"] in ("Complete", "Failed")), None)


@contextmanager
def kubernetes_cluster(folder: Path, nodes: list[str], gpus: int = 1) -> Iterator[KubernetesCluster]:
    """`gpus` is how many each node has."""
    cluster = KubernetesCluster(folder, nodes)
    with cluster.http, ExitStack() as running:
        for part in [*cluster.parts, *cluster.controllers]:
            running.enter_context(part)
            running.callback(part.kill)
        cluster.populate()
        for node in nodes:
            cluster.kubelet.register(node, gpus)
        with cluster.kubelet:
            yield cluster


def _flags(options: dict[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in options.items()]
