"""Reaches the Kubernetes API as kubectl would: by the given file, KUBECONFIG, ~/.kube/config, or the pod's account.

What kubectl honours is honoured or refused by name. lightkube passes over the settings that it does not know, so
those are applied here.
"""

import base64
import os
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx2
import msgspec
import yaml
from lightkube import Client, ConfigError, KubeConfig, SingleConfig
from msgspec import Struct, field

from faultledger.consumers.credential_plugin import Plugin, PluginAuth
from faultledger.errors import UserError
from faultledger.model.names import nearest

_SECTIONS = {"clusters": "cluster", "contexts": "context", "users": "user"}
_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"


class _Cluster(Struct, rename="kebab"):
    proxy_url: str | None = None
    tls_server_name: str | None = None
    extensions: list[dict[str, Any]] | None = None


class _User(Struct, rename="kebab"):
    as_name: str | None = field(default=None, name="as")
    as_uid: str | None = None
    as_groups: list[str] | None = None
    as_user_extra: dict[str, list[str]] | None = None
    plugin: Plugin | None = field(default=None, name="exec")
    auth_provider: Any = None

    def impersonation(self) -> list[tuple[str, str]]:
        headers = [("User", self.as_name), ("Uid", self.as_uid), *(("Group", each) for each in self.as_groups or ())]
        for key, values in (self.as_user_extra or {}).items():
            headers += [(f"Extra-{quote(key, safe='')}", value) for value in values]
        return [(f"Impersonate-{name}", value) for name, value in headers if value]


class Access(NamedTuple):
    config: SingleConfig
    cluster: _Cluster = _Cluster()
    user: _User = _User()

    def connect(self, field_manager: str) -> Client:
        try:
            client = Client(
                self.config,
                timeout=httpx2.Timeout(60, connect=10),
                field_manager=field_manager,
                # A site's HTTPS_PROXY cannot reach this machine's loopback.
                trust_env=httpx2.URL(self.config.cluster.server).host not in ("127.0.0.1", "localhost", "::1"),
                proxy=self.cluster.proxy_url or None,
            )
            http = client._client._client  # lightkube offers no way to add to its requests
            http.headers = httpx2.Headers([*http.headers.multi_items(), *self.user.impersonation()], encoding="utf-8")
            if self.user.plugin and self.config.user and not (self.config.user.token or self.config.user.token_file):
                http.auth = PluginAuth(self.user.plugin, self._for_plugin())
        except (httpx2.HTTPError, httpx2.InvalidURL, ConfigError, OSError, ValueError) as error:
            raise UserError(f"cannot use the kubeconfig's context '{self.config.context_name}': {error}") from None
        if name := self.cluster.tls_server_name:
            http.event_hooks["request"].append(lambda request: request.extensions.update(sni_hostname=name))
        return client

    def _for_plugin(self) -> dict[str, Any]:
        cluster, extensions = self.config.cluster, self.cluster.extensions or ()
        authority = base64.b64encode(Path(file).read_bytes()).decode() if (file := cluster.certificate_auth) else None
        return {
            "server": cluster.server,
            "tls-server-name": self.cluster.tls_server_name,
            "insecure-skip-tls-verify": cluster.insecure,
            "certificate-authority-data": authority or cluster.certificate_auth_data,
            "proxy-url": self.cluster.proxy_url,
            "config": next(
                (each.get("extension") for each in extensions if each.get("name") == _PLUGIN_EXTENSION), None
            ),
        }


def load_kubeconfig(file: Path | None, context: str | None) -> Access:
    files = [file] if file else _usual_files()
    if not files:
        try:
            return Access(_chosen(KubeConfig.from_service_account(), context))
        except (ConfigError, KeyError):
            raise UserError("found no kubeconfig: give --kubeconfig, set KUBECONFIG, or run in a pod") from None
    merged: dict[str, Any] = {section: [] for section in _SECTIONS}
    where = ", ".join(map(str, files))
    try:
        for path in reversed(files):  # the first file to define a name wins
            _merge(merged, path)
        return _access(_chosen(KubeConfig.from_dict(merged), context), merged)
    except OSError as error:
        raise UserError(f"cannot read the kubeconfig {error.filename}: {error.strerror}") from None
    except KeyError as error:
        raise UserError(f"the kubeconfig {where} lacks {error}") from None
    except (yaml.YAMLError, msgspec.ValidationError, ValueError, TypeError, AttributeError):
        # Their messages may quote a line that holds a secret.
        raise UserError(f"{where} is not a valid kubeconfig") from None


def _usual_files() -> list[Path]:
    listed = [Path(name).expanduser() for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]
    present = [path for path in listed or [Path.home() / ".kube" / "config"] if path.exists()]
    return present or listed[:1]


def _merge(merged: dict[str, Any], path: Path) -> None:
    document, folder = yaml.safe_load(path.read_bytes()) or {}, path.absolute().parent
    merged["current-context"] = document.get("current-context") or merged.get("current-context")
    for section, kind in _SECTIONS.items():
        for item in document.get(section) or ():
            settings = item[kind]
            for name in _FILE_FIELDS:
                if settings.get(name):
                    settings[name] = str(folder / settings[name])
            if plugin := settings.get("exec"):
                plugin.setdefault("apiVersion", "client.authentication.k8s.io/v1beta1")
                if os.sep in plugin["command"]:  # a bare name is looked for on PATH
                    plugin["command"] = str(folder / plugin["command"])
            merged[section].append(item)


def _chosen(config: KubeConfig, context: str | None) -> SingleConfig:
    context = context or config.current_context
    if not context:
        raise UserError("the kubeconfig has no current-context: give --context")
    if context not in config.contexts:
        raise UserError(f"the kubeconfig has no context '{context}'{nearest(context, config.contexts)}")
    chosen = config.get(context)
    if chosen is None or chosen.user is None:
        raise UserError(f"the kubeconfig's context '{context}' names no user")
    return chosen


def _access(config: SingleConfig, merged: dict[str, Any]) -> Access:
    cluster = {item["name"]: item["cluster"] for item in merged["clusters"]}[config.context.cluster]
    user = msgspec.convert({item["name"]: item["user"] for item in merged["users"]}[config.context.user], _User)
    whose = f"the kubeconfig's user '{config.context.user}'"
    if not cluster.get("server"):
        raise UserError(f"the kubeconfig's cluster '{config.context.cluster}' names no server")
    if user.auth_provider and not (config.user and (config.user.token or config.user.token_file)):
        raise UserError(f"{whose} has an auth-provider, which cannot be used: use exec, as kubelogin does")
    if user.plugin and user.plugin.interactive_mode == "Always":
        raise UserError(f"{whose} has a plugin with interactiveMode: Always, and nobody is here to answer it")
    if user.impersonation() and not user.as_name:
        raise UserError(f"{whose} has as-uid, as-groups or as-user-extra, which need `as` too")
    return Access(config, msgspec.convert(cluster, _Cluster), user)
