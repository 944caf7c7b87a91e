"""Gets a token from a kubeconfig's `exec` plugin, as kubectl does."""

import os
import subprocess
import threading
from collections.abc import Generator
from typing import Any

import httpx
import msgspec
from msgspec import Struct

from faultledger.errors import UserError
from faultledger.kubernetes_api import KubernetesError

_TIMEOUT = 120


class _EnvVar(Struct):
    name: str
    value: str


class CredentialPlugin(Struct, rename="camel"):
    command: str
    api_version: str = "client.authentication.k8s.io/v1beta1"
    args: list[str] | None = None
    env: list[_EnvVar] | None = None
    interactive_mode: str | None = None
    provide_cluster_info: bool = False


class _CredentialStatus(Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None


class _Credential(Struct):
    status: _CredentialStatus


class PluginAuth(httpx.Auth):
    """Keeps a token until the server refuses it."""

    def __init__(self, plugin: CredentialPlugin, cluster: dict[str, Any]) -> None:
        self._plugin = plugin
        spec = {"interactive": False} | ({"cluster": cluster} if plugin.provide_cluster_info else {})
        self._request = msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
        self._token: str | None = None
        self._lock = threading.Lock()

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        token = self._other_than(None)
        request.headers["Authorization"] = f"Bearer {token}"
        if (yield request).status_code == 401:
            request.headers["Authorization"] = f"Bearer {self._other_than(token)}"
            yield request

    def _other_than(self, refused: str | None) -> str:
        with self._lock:
            if self._token is None or self._token == refused:
                self._token = self._run()
            return self._token

    def _run(self) -> str:
        """A KubernetesError may pass, and is tried again. No message quotes the output, which holds the secret."""
        plugin, name = self._plugin, f"the kubeconfig's credential plugin {self._plugin.command}"
        env = {each.name: each.value for each in plugin.env or ()} | {"KUBERNETES_EXEC_INFO": self._request.decode()}
        command = [plugin.command, *(plugin.args or ())]
        try:
            done = subprocess.run(command, env=os.environ | env, input=b"", capture_output=True, timeout=_TIMEOUT)
        except OSError as error:
            raise UserError(f"cannot run {name}: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise KubernetesError(f"{name} gave no answer in {_TIMEOUT} s") from None
        if done.returncode:
            raise KubernetesError(
                f"{name} exited with {done.returncode}: {done.stderr.decode(errors='replace').strip()}"
            )
        try:
            status = msgspec.json.decode(done.stdout, type=_Credential).status
        except msgspec.DecodeError:
            raise KubernetesError(f"{name} did not print an ExecCredential") from None
        if status.client_certificate_data and not status.token:
            raise UserError(
                f"{name} returns a client certificate (clientCertificateData), and only a token can be used. "
                "Give the user a token, or a client-certificate and client-key"
            )
        if not status.token:
            raise KubernetesError(f"{name} returned no token")
        return status.token
