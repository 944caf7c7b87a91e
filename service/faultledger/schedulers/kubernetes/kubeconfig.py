"""Reaches the Kubernetes API as kubectl would: by the given file, KUBECONFIG, ~/.kube/config, or the pod's account.

What kubectl honours is honoured or refused by name.
"""

import base64
import os
import ssl
from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any
from urllib.parse import quote

import httpx
import msgspec
import yaml
from msgspec import Struct, field

from faultledger.client.urls import http_url, is_loopback
from faultledger.errors import UserError
from faultledger.kubernetes_api import KubernetesApi, KubernetesError, as_service_account, bearer, is_in_pod
from faultledger.model.names import nearest
from faultledger.schedulers.kubernetes.credential_plugin import CredentialPlugin, PluginAuth

_KINDS = ("cluster", "context", "user")
_CERTIFICATE_FILES = ("certificate-authority", "client-certificate", "client-key")
_FILE_FIELDS = (*_CERTIFICATE_FILES, "tokenFile")
_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"


class _KubeCluster(Struct, rename="kebab"):
    server: str
    certificate_authority_data: bytes | None = None
    insecure_skip_tls_verify: bool = False
    proxy_url: str | None = None
    tls_server_name: str | None = None
    extensions: list[dict[str, Any]] = []

    def for_plugin(self) -> dict[str, Any]:
        settings: dict[str, Any] = msgspec.to_builtins(self)
        configs = (
            each.get("extension") for each in settings.pop("extensions") if each.get("name") == _PLUGIN_EXTENSION
        )
        return settings | {"config": next(configs, None)}


class _KubeUser(Struct, rename="kebab"):
    token: str | None = None
    token_file: str | None = field(default=None, name="tokenFile")
    plugin: CredentialPlugin | None = field(default=None, name="exec")
    auth_provider: Any = None
    username: str | None = None
    password: str | None = None
    client_certificate_data: bytes | None = None
    client_key_data: bytes | None = None
    as_name: str | None = field(default=None, name="as")
    as_uid: str | None = None
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}

    def impersonation(self) -> list[tuple[str, str]]:
        headers = [("User", self.as_name), ("Uid", self.as_uid), *(("Group", each) for each in self.as_groups)]
        for key, values in self.as_user_extra.items():
            headers += [(f"Extra-{quote(key, safe='')}", value) for value in values]
        return [(f"Impersonate-{name}", value) for name, value in headers if value]

    def flaws(self) -> Iterator[str]:
        if self.client_certificate_data and not self.client_key_data:
            yield "has a client-certificate and no client-key"
        if self.auth_provider and not (self.token or self.token_file):
            yield "has an auth-provider, which cannot be used: use exec, as kubelogin does"
        if self.plugin and self.plugin.interactive_mode == "Always":
            yield "has a plugin with interactiveMode: Always, and nobody is here to answer it"
        if self.impersonation() and not self.as_name:
            yield "has as-uid, as-groups or as-user-extra, which need `as` too"


def open_api(file: Path | None, context: str | None) -> KubernetesApi:
    try:
        if files := [file] if file else _usual_files():
            return _open_files(files, context)
        if is_in_pod() and context in (None, "default"):
            return as_service_account()
    except KubernetesError as error:
        raise UserError(str(error)) from None
    except ImportError:
        raise UserError("a socks5 proxy, in proxy-url or HTTPS_PROXY, needs a package: pip install socksio") from None
    raise UserError("found no kubeconfig: give --kubeconfig, set KUBECONFIG, or run in a pod with no --context")


def _open_files(files: list[Path], context: str | None) -> KubernetesApi:
    where = ", ".join(map(str, files))
    try:
        return _open_context(_merged(files), context)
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
    if (plugin := settings.get("exec")) and os.sep in (plugin.get("command") or ""):  # a bare name is found on PATH
        plugin["command"] = str(folder / plugin["command"])
    return settings


def _open_context(merged: dict[str, Any], context: str | None) -> KubernetesApi:
    """Only this context's entries must be valid. Those of other clusters are often left half made."""
    context = context or merged["current-context"]
    if not context:
        raise UserError("the kubeconfig has no current-context: give --context")
    if context not in merged["context"]:
        raise UserError(f"the kubeconfig has no context '{context}'{nearest(context, merged['context'])}")
    names = merged["context"][context]
    settings = merged["cluster"][names["cluster"]]
    if "user" not in names:
        raise UserError(f"the kubeconfig's context '{context}' names no user")
    its_cluster, its_user = (f"the kubeconfig's {kind} '{names[kind]}'" for kind in ("cluster", "user"))
    if "server" not in settings:
        raise UserError(f"{its_cluster} names no server")
    cluster = msgspec.convert(_with_certificates(settings, its_cluster), _KubeCluster)
    if (url := http_url(cluster.server)) is None:
        raise UserError(f"{its_cluster} has a server that does not start with https:// or http://, or names no host")
    user = msgspec.convert(_with_certificates(merged["user"][names["user"]], its_user), _KubeUser)
    for flaw in user.flaws():
        raise UserError(f"{its_user} {flaw}")
    try:
        return KubernetesApi(
            cluster.server,
            auth=_auth(cluster, user),
            verify=_tls(cluster, user),
            headers=httpx.Headers(user.impersonation(), encoding="utf-8"),
            proxy=cluster.proxy_url,
            trust_env=not is_loopback(url.host),
        )
    except (httpx.InvalidURL, OSError, ValueError) as error:
        raise UserError(f"cannot use the kubeconfig's context '{context}': {error}") from None


def _with_certificates(settings: dict[str, Any], owner: str) -> dict[str, Any]:
    """With the content of each, whether it is given as data or as a file."""
    found = {}
    for name in _CERTIFICATE_FILES:
        try:
            if (key := f"{name}-data") in settings:
                found[key] = base64.b64decode(settings[key])  # unlike msgspec, it takes wrapped lines
            elif name in settings:
                found[key] = Path(settings[name]).read_bytes()
        except OSError:
            raise UserError(f"{owner} has a {name} that cannot be read: {settings[name]}") from None
    return settings | found


def _auth(cluster: _KubeCluster, user: _KubeUser) -> object:
    if (file := user.token_file) and (os.path.exists(file) or not user.token):  # kubectl falls back on the token
        return bearer(lambda: Path(file).read_text().strip())
    if token := user.token:
        return bearer(lambda: token)
    if user.plugin:
        return PluginAuth(user.plugin, cluster.for_plugin())
    return (user.username, user.password) if user.username and user.password else None


class _TlsContext(ssl.SSLContext):
    """Honours `tls-server-name`. Behind an HTTP proxy, httpx ignores its own setting for that."""

    server_name: str | None = None

    def wrap_socket(self, *args: Any, **options: Any) -> ssl.SSLSocket:
        return super().wrap_socket(*args, **self._named(options))

    def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
        return super().wrap_bio(*args, **self._named(options))

    def _named(self, options: dict[str, Any]) -> dict[str, Any]:
        return options | {"server_hostname": self.server_name} if self.server_name else options


def _tls(cluster: _KubeCluster, user: _KubeUser) -> ssl.SSLContext:
    context = _TlsContext(ssl.PROTOCOL_TLS_CLIENT)
    context.server_name = cluster.tls_server_name
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the authority may be an intermediate one
    if authority := cluster.certificate_authority_data:
        context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
    elif cluster.insecure_skip_tls_verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    else:
        context.load_default_certs()
    if user.client_certificate_data and user.client_key_data:
        with NamedTemporaryFile(buffering=0) as pair:  # ssl takes a key only from a file
            pair.write(user.client_certificate_data + b"\n" + user.client_key_data)
            context.load_cert_chain(pair.name, password="")  # an encrypted key fails, and asks nobody
    return context
