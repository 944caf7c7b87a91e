"""The command to type for each gap, which depends on how the service is run."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from faultledger.formats.fields.hostlist import compress
from faultledger.store.admin.clusters import DEFAULT_CLUSTER

_HELM = "helm upgrade faultledger deploy/helm/faultledger -n faultledger --reset-then-reuse-values"
_MOST_NAMED = 100  # kubectl takes no ranges


@dataclass(frozen=True)
class Deployment:
    """What `serve` knows of itself."""

    is_on_loopback: bool = True
    certificate_expires: datetime | None = None  # None with no TLS
    up_folder: str | None = None  # under `faultledger up`
    is_in_pod: bool = False  # and so, it is assumed, installed by the chart


class NextSteps:
    def __init__(self, deployment: Deployment, cluster: str) -> None:
        self._folder, self._is_in_pod = deployment.up_folder, deployment.is_in_pod
        self._cluster = "" if cluster == DEFAULT_CLUSTER else f" --cluster {cluster}"
        self._up_runs_it = self._folder is not None and cluster == DEFAULT_CLUSTER

    def own(self, words: str) -> str:
        return f"faultledger {words}{self._cluster}"

    def problem(self, kind: str) -> str:
        if self._folder and (part := self._log_of(kind)):
            return f"tail {shlex.quote(f'{self._folder}/logs/{part}.log')}"
        if self._is_in_pod and kind in ("apply", "page"):
            return f"kubectl -n faultledger logs deploy/faultledger-{kind}"
        if kind in ("tokens", "enrolment"):
            return "faultledger token list"
        return self.own("nodes" if kind == "silence" else "status")

    def _log_of(self, kind: str) -> str | None:
        if kind in ("apply", "page"):
            return kind if self._up_runs_it else None
        return {"postgres": "postgres", "workers": "worker-1", "fold": "worker-1", "lag": "worker-1"}.get(kind)

    def listen(self) -> str:
        return "faultledger up --host 0.0.0.0" if self._folder else self.certificate()

    def certificate(self) -> str:
        if self._is_in_pod:
            return f"{_HELM} --set tls.secret=SECRET"
        return f"faultledger {'up' if self._folder else 'serve --host 0.0.0.0'} --tls-cert CERT --tls-key KEY"

    def apply(self) -> str:
        if self._is_in_pod:
            return self.problem("apply")
        return f"{'faultledger up --apply slurm' if self._up_runs_it else self.own('apply slurm')}  # or kubernetes"

    def inventory(self) -> str:
        scheduler = "kubernetes" if self._is_in_pod else "slurm"
        return self.own(f"apply {scheduler} --inventory-only --once")

    def page(self) -> str:
        if self._is_in_pod:
            return f"{_HELM} --set-file page.to=TARGETS"
        return "faultledger up --page URL" if self._up_runs_it else self.own("page --to URL")

    def agents(self, nodes: Iterable[str], flags: str = "") -> str:
        if self._is_in_pod:
            named = shlex.join(sorted(nodes)[:_MOST_NAMED]) or "--selector nvidia.com/gpu.present=true"
            return f"kubectl label nodes {named} faultledger/agent=true"
        return f"{self.own('agent-installer' + flags)} | {_on(nodes)} sh"

    def stopped_agents(self, nodes: Iterable[str]) -> str:
        if self._is_in_pod:
            return "kubectl -n faultledger-agent get pods -o wide"
        return f"{_on(nodes)} journalctl -n 5 -u faultledger-agent"

    def reboot(self, nodes: Iterable[str]) -> str:
        return (
            f"{_HELM} --set agent.reboot=true,agent.reset=true" if self._is_in_pod else self.agents(nodes, " --repairs")
        )

    def backup(self) -> str:
        if self._is_in_pod:  # the image has no pg_dump
            record = "kubectl -n faultledger exec deploy/faultledger-api -- faultledger backup --done NAME"
            return f"{record}  # after your own backup of Postgres"
        return "faultledger backup FOLDER"

    def load_test(self, nodes: Iterable[str]) -> str:
        if self._is_in_pod:
            return f"{_HELM} --set-file agent.settings=agent.toml"
        return self.agents(nodes, " --config agent.toml")


def _on(nodes: Iterable[str]) -> str:
    return f"clush -b -w {shlex.quote(compress(nodes) or 'NODES')}"
