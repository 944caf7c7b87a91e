"""Requests to a Kubernetes API server, for `apply` and the node agent. Only the fields that a caller names are decoded.

The official client and kr8s are not used. Both ignore a kubeconfig's `as`, and wait for a credential plugin for ever.
The first goes on without credentials if the plugin fails, and the second leaves private keys in temporary files.
"""

import os
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

import httpx
import msgspec
from msgspec import Struct, field

T = TypeVar("T")

MERGE_PATCH, APPLY_PATCH = "application/merge-patch+json", "application/apply-patch+yaml"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

_ACCOUNT = "var/run/secrets/kubernetes.io/serviceaccount"
_PAGE = 500


class KubernetesError(Exception):
    """`status` is None if the server gave no answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class _ErrorBody(Struct):
    message: str
    code: int | None = None


class _ListMeta(Struct):
    token: str = field(default="", name="continue")
    version: str = field(default="", name="resourceVersion")


class ObjectList(Struct, Generic[T]):
    items: list[T] | None
    metadata: _ListMeta


class WatchEvent(Struct):
    type: str
    object: msgspec.Raw


class KubernetesApi:
    """Safe to share between threads. `options` are those of `httpx.Client`."""

    def __init__(self, server: str, *, timeout: float = 60, **options: Any) -> None:
        self.server = server
        self._http = httpx.Client(base_url=server, timeout=httpx.Timeout(timeout, connect=10), **options)

    def close(self) -> None:
        self._http.close()

    def request(
        self,
        method: str,
        path: str,
        kind: type[T],
        body: object = None,
        *,
        content_type: str = "application/json",
        params: Mapping[str, str | int] | None = None,
    ) -> T:
        with _sending():
            answer = self._http.request(method, path, params=params, json=body, headers={"Content-Type": content_type})
        return _decode(answer, kind)

    def list(self, path: str, kind: type[T], **params: str) -> Iterator[T]:
        return (item for page in self.pages(path, kind, **params) for item in page.items or ())

    def pages(self, path: str, kind: type[T], **params: str) -> Iterator[ObjectList[T]]:
        """So that a large cluster's answer is never in memory whole."""
        query: dict[str, str | int] = {**params, "limit": _PAGE}
        while True:
            page = self.request("GET", path, ObjectList[kind], params=query)  # type: ignore[valid-type]
            yield page
            if not page.metadata.token:
                return
            query["continue"] = page.metadata.token

    @contextmanager
    def watch(self, path: str, version: str, seconds: int) -> Iterator[Iterator[WatchEvent]]:
        """The changes after `version`. The server ends it after `seconds`, so a longer silence is a lost connection."""
        params = {"watch": "1", "resourceVersion": version, "allowWatchBookmarks": "1", "timeoutSeconds": str(seconds)}
        timeout = httpx.Timeout(1.5 * seconds, connect=10)
        with _sending(), self._http.stream("GET", path, params=params, timeout=timeout) as answer:
            if not answer.is_success:
                answer.read()
                _decode(answer, msgspec.Raw)
            yield _events(answer)


@contextmanager
def _sending() -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, OSError, UnicodeError) as error:
        if "Illegal header value" in str(error):  # which it quotes, and which may be the token
            cause = "the token or `as` holds a line break, or another character that cannot be sent"
            raise KubernetesError(cause) from None
        raise KubernetesError(str(error) or type(error).__name__) from None


def _decode(answer: httpx.Response, kind: type[T]) -> T:
    try:
        if answer.is_success:
            return msgspec.json.decode(answer.content, type=kind)
        cause = msgspec.json.decode(answer.content, type=_ErrorBody).message
    except (msgspec.DecodeError, UnicodeError) as error:
        cause = f"an answer that cannot be read: {error}" if answer.is_success else f"HTTP {answer.status_code}"
    raise KubernetesError(cause, answer.status_code)


def _events(answer: httpx.Response) -> Iterator[WatchEvent]:
    rest = b""
    for chunk in answer.iter_bytes():  # `iter_lines` would also split at Unicode's line breaks within a string
        *lines, rest = (rest + chunk).split(b"\n")
        for line in filter(None, lines):
            try:
                event = msgspec.json.decode(line, type=WatchEvent)
                failure = msgspec.json.decode(event.object, type=_ErrorBody) if event.type == "ERROR" else None
            except msgspec.DecodeError as error:
                raise KubernetesError(f"an event that cannot be read: {error}") from None
            if failure:
                raise KubernetesError(failure.message, failure.code)
            yield event


def bearer(token: Callable[[], str]) -> Callable[[httpx.Request], httpx.Request]:
    """The token is fetched for each request, since the kubelet rotates the one in a file."""

    def authorize(request: httpx.Request) -> httpx.Request:
        request.headers["Authorization"] = f"Bearer {token()}"
        return request

    return authorize


def is_in_pod(root: Path = Path("/")) -> bool:
    """Whether this process has a service account."""
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST")) and os.path.exists(root / _ACCOUNT / "token")


def as_service_account(root: Path = Path("/"), **options: Any) -> KubernetesApi:
    account = root / _ACCOUNT
    try:
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ.get("KUBERNETES_SERVICE_PORT", "443"))
        return KubernetesApi(
            str(httpx.URL(scheme="https", host=host, port=port)),
            auth=bearer(lambda: (account / "token").read_text().strip()),
            verify=ssl.create_default_context(cafile=account / "ca.crt"),
            **options,
        )
    except (httpx.InvalidURL, OSError, ValueError) as error:
        raise KubernetesError(f"cannot use the pod's service account in {account}: {error}") from None
