"""An API that takes pods' tokens, without the Helm chart, and what a job's pod needs to have one."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import httpx

IN_POD = {"PYTHONPATH": str(Path(__file__).with_name("in_pod"))}
_TOKEN = {"serviceAccountToken": {"audience": "faultledger", "path": "token"}}
RUNNER = SimpleNamespace(
    env={"FAULTLEDGER_TOKEN_FILE": "/run/faultledger/token"},
    container={"volumeMounts": [{"name": "faultledger", "mountPath": "/run/faultledger"}]},
    pod_spec={"volumes": [{"name": "faultledger", "projected": {"sources": [_TOKEN]}}]},
)


def api_env(site, cluster="default"):
    """For `serve`. The agents' account is `agent`, in the namespace `default`."""
    root, server = site.folder / "api-pod", httpx.URL(site.url)
    account = root / "var/run/secrets/kubernetes.io/serviceaccount"
    account.mkdir(parents=True, exist_ok=True)
    (account / "token").write_text(site.tokens["admin"])
    shutil.copy(site.folder / "ca.pem", account / "ca.crt")
    return {
        **IN_POD,
        "POD_ROOT": str(root),
        "KUBERNETES_SERVICE_HOST": server.host,
        "KUBERNETES_SERVICE_PORT": str(server.port),
        "FAULTLEDGER_POD_ACCOUNTS": "agent=default/agent",
        "FAULTLEDGER_POD_CLUSTER": cluster,
    }


def token_of(site, pod, namespace="default", audience="faultledger"):
    """As the kubelet asks for it."""
    path = f"/api/v1/namespaces/{namespace}"
    account = site.http.get(f"{path}/pods/{pod}").raise_for_status().json()["spec"]["serviceAccountName"]
    spec = {"audiences": [audience], "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod}}
    answer = site.http.post(f"{path}/serviceaccounts/{account}/token", json={"spec": spec})
    return answer.raise_for_status().json()["status"]["token"]
