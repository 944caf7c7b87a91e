"""Reaches the Kubernetes API as kubectl would: by the given file, KUBECONFIG, ~/.kube/config, or the pod's account.

What kubectl honours is honoured or refused by name. lightkube passes over the settings that it does not know, so
those are applied here.
"""

import base64
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx2
import msgspec
import yaml
from lightkube import Client, ConfigError, KubeConfig, SingleConfig
from lightkube.config.models import Cluster, Context, User
from msgspec import Struct, field

from faultledger.errors import UserError
from faultledger.model.names import nearest
from faultledger.schedulers.kubernetes.credential_plugin import Plugin, PluginAuth

_KINDS = ("cluster", "context", "user")
_CERTIFICATE_FILES = ("certificate-authority", "client-certificate", "client-key")
_FILE_FIELDS = (*_CERTIFICATE_FILES, "tokenFile")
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
        except ImportError:
            raise UserError(
                "a socks5 proxy, in proxy-url or HTTPS_PROXY, needs a package: pip install socksio"
            ) from None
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
            config = KubeConfig.from_service_account().get()
        except (ConfigError, KeyError):
            config = None
        if config is None or context not in (None, config.context_name):
            raise UserError("found no kubeconfig: give --kubeconfig, set KUBECONFIG, or run in a pod with no --context")
        return Access(config)
    where = ", ".join(map(str, files))
    try:
        return _access(_merged(files), context)
    except OSError as error:
        raise UserError(f"cannot read the kubeconfig {error.filename}: {error.strerror}") from None
    except KeyError as error:
        raise UserError(f"the kubeconfig {where} lacks {error}") from None
    except msgspec.ValidationError as error:  # it names types and a field, and no value
        raise UserError(f"{where} is not a valid kubeconfig: {error}") from None
    except (yaml.YAMLError, ValueError, TypeError, AttributeError):
        # Their messages may quote a line that holds a secret.
        raise UserError(f"{where} is not a valid kubeconfig") from None


def _usual_files() -> list[Path]:
    listed = [Path(name).expanduser() for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]
    present = [path for path in listed or [Path.home() / ".kube" / "config"] if path.exists()]
    return present or listed[:1]


def _merged(files: list[Path]) -> dict[str, Any]:
    """For each kind, the settings by name."""
    merged: dict[str, Any] = {kind: {} for kind in _KINDS}
    for path in reversed(files):  # the first file to define a name wins
        document, folder = yaml.safe_load(path.read_bytes()) or {}, path.absolute().parent
        merged["current-context"] = document.get("current-context") or merged.get("current-context")
        for kind in _KINDS:
            for item in document.get(f"{kind}s") or ():
                merged[kind][item["name"]] = _settings(item.get(kind) or {}, folder)
    return merged


def _settings(given: dict[str, Any], folder: Path) -> dict[str, Any]:
    """To kubectl, an empty setting is none."""
    settings = {name: value for name, value in given.items() if value not in (None, "")}
    settings |= {name: str(folder / settings[name]) for name in _FILE_FIELDS if name in settings}
    if plugin := settings.get("exec"):
        plugin.setdefault("apiVersion", "client.authentication.k8s.io/v1beta1")
        if os.sep in (plugin.get("command") or ""):  # a bare name is looked for on PATH
            plugin["command"] = str(folder / plugin["command"])
    return settings


def _access(merged: dict[str, Any], context: str | None) -> Access:
    """Only this context's entries must be sound. Those of other clusters are often left half made."""
    context = context or merged["current-context"]
    if not context:
        raise UserError("the kubeconfig has no current-context: give --context")
    if context not in merged["context"]:
        raise UserError(f"the kubeconfig has no context '{context}'{nearest(context, merged['context'])}")
    names = merged["context"][context]
    cluster = merged["cluster"][names["cluster"]]
    if "user" not in names:
        raise UserError(f"the kubeconfig's context '{context}' names no user")
    user = merged["user"][names["user"]]
    if "token" in user and not os.path.exists(user.get("tokenFile", "")):
        user.pop("tokenFile", None)  # kubectl falls back on the token
    for kind, settings, flaws in (("cluster", cluster, _cluster_flaws), ("user", user, _user_flaws)):
        for flaw in (*_unreadable(settings), *flaws(settings)):
            raise UserError(f"the kubeconfig's {kind} '{names[kind]}' {flaw}")
    parts = msgspec.convert(names, Context), msgspec.convert(cluster, Cluster), msgspec.convert(user, User)
    return Access(SingleConfig(context, *parts), msgspec.convert(cluster, _Cluster), msgspec.convert(user, _User))


def _unreadable(settings: dict[str, Any]) -> Iterator[str]:
    for name in _CERTIFICATE_FILES:
        if name in settings and f"{name}-data" not in settings and not os.access(settings[name], os.R_OK):
            yield f"has a {name} that cannot be read: {settings[name]}"


def _cluster_flaws(cluster: dict[str, Any]) -> Iterator[str]:
    if "server" not in cluster:
        yield "names no server"
    elif not cluster["server"].lower().startswith(("http://", "https://")):
        yield "has a server that does not start with https:// or http://"


def _user_flaws(settings: dict[str, Any]) -> Iterator[str]:
    user = msgspec.convert(settings, _User)
    has_certificate, has_key = (
        {name, f"{name}-data"} & settings.keys() for name in ("client-certificate", "client-key")
    )
    if has_certificate and not has_key:
        yield "has a client-certificate and no client-key"
    if user.auth_provider and not {"token", "tokenFile"} & settings.keys():
        yield "has an auth-provider, which cannot be used: use exec, as kubelogin does"
    if user.plugin and user.plugin.interactive_mode == "Always":
        yield "has a plugin with interactiveMode: Always, and nobody is here to answer it"
    if user.impersonation() and not user.as_name:
        yield "has as-uid, as-groups or as-user-extra, which need `as` too"
