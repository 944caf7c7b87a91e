"""The Job of docs/run-in-pods.md on a real Kubernetes, beside a real service and `apply`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.schedulers.kubernetes_site import KubernetesCluster, kubernetes_cluster
from tests.schedulers.pod_tokens import api_env
from tests.support import ROOT, Cluster, Stack, eventually

_JOBS = "/apis/batch/v1/namespaces/default/jobs"
_PATIENCE = 120


@contextmanager
def pod_site(folder: Path, nodes: int) -> Iterator[tuple[KubernetesCluster, Cluster]]:
    """Each node has eight GPUs."""
    for name in ("kubernetes", "service"):
        (folder / name).mkdir()
    with (
        kubernetes_cluster(folder / "kubernetes", [f"n{number:02}" for number in range(nodes)], gpus=8) as site,
        Stack(folder / "service", env=api_env(site, "pods")) as stack,
    ):
        cluster = stack.cluster("pods", policy={"guard": None})
        site.kubelet.env["FAULTLEDGER_URL"] = stack.api_url
        state = {"FAULTLEDGER_CLUSTER": cluster.name, "XDG_STATE_HOME": str(folder / "state")}
        stack.spawn("apply", "kubernetes", env={**site.env, **state})
        yield site, cluster


def recipe(name: str, pods: int, args: list[object], env: dict[str, str]) -> dict:
    """The manifest, at another size and with another program."""
    (text,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "run-in-pods.md").read_text(), re.DOTALL)
    manifest = yaml.safe_load(text)
    manifest["metadata"]["name"] = name
    manifest["spec"] |= {"completions": pods, "parallelism": pods}
    container = container_of(manifest)
    container["args"] = list(map(str, args))
    container["env"] += [{"name": key, "value": value} for key, value in env.items()]
    return manifest


def container_of(manifest: dict) -> dict:
    return manifest["spec"]["template"]["spec"]["containers"][0]


class JobInPods:
    def __init__(self, site: KubernetesCluster, cluster: Cluster, manifest: dict) -> None:
        self.site, self.cluster, self._name = site, cluster, manifest["metadata"]["name"]
        answer = site.http.post(_JOBS, json=manifest)
        assert answer.is_success, answer.text
        self.object = answer.json()

    def delete(self) -> None:
        self.site.http.request("DELETE", f"{_JOBS}/{self._name}", json={"propagationPolicy": "Background"})

    @property
    def containers(self) -> dict:
        """Those that have ended too, by the names that the runners use."""
        every = dict(self.site.kubelet.containers).items()
        return {f"{each.name}.{uid[:8]}": each for uid, each in every if each.name.startswith(f"{self._name}-")}

    def output(self) -> str:
        return "".join(each.output for each in self.containers.values())

    def wait_for(self, check):
        def checked():
            found = check()
            assert found, self.output().replace("step\n", "")
            return found

        return eventually(checked, _PATIENCE)

    def placement(self) -> dict:
        return self.cluster.get(f"/jobs/default.{self._name}.{self.object['metadata']['uid'][:8]}/placement")

    def round(self, number: int, spares: int = 0) -> tuple[list, list]:
        """The containers with ranks and those that stand by, once that round is placed and has so many spares."""

        def placed():
            view = self.placement()
            is_placed = view["rendezvous"] and view["rendezvous"]["round"] == number and not view["restart"]
            return is_placed and len(view["standby"]) >= spares and view

        view = self.wait_for(placed)
        return [self.containers[name] for name in view["nodes"]], [self.containers[name] for name in view["standby"]]

    def failures(self) -> int:
        """As the Job controller counts."""
        return self.site.http.get(f"{_JOBS}/{self._name}").raise_for_status().json()["status"].get("failed", 0)

    def outcome(self) -> str:
        return self.wait_for(lambda: self.site.outcome(self.object))
