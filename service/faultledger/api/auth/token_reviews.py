"""Asks Kubernetes whose a service-account token is, and remembers the answer."""

import asyncio
import random
import time
from base64 import urlsafe_b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, NamedTuple

import structlog
from msgspec import DecodeError, Meta, Struct, json

from faultledger.api.contract.limits import LogThrottle
from faultledger.api.contract.problems import Problem
from faultledger.api.reads.single_flight import SingleFlight
from faultledger.kubernetes_api import KubernetesApi, KubernetesError
from faultledger.store.admin.tokens import digest_of

AUDIENCE = "faultledger"  # A token for it is worth nothing at the Kubernetes API server, and the other way round.
RECHECK_SECONDS = 300  # how long a deleted pod's token may go on working
_REFUSAL_SECONDS = 10
_PAUSE_SECONDS = 1  # after a failure, in which nobody waits for another
_THREADS = 8
_MOST_WAITING = 2000
_MOST_KEPT = 200_000
_PATH = "/apis/authentication.k8s.io/v1/tokenreviews"
_ACCOUNT_PREFIX = "system:serviceaccount:"

log = structlog.get_logger(__name__)

_UnixTime = Annotated[int, Meta(ge=0, lt=2**35)]


class PodIdentity(NamedTuple):
    namespace: str
    account: str
    uid: str
    node: str | None  # Kubernetes names it from version 1.30
    issued: datetime
    expires: datetime


class CannotReview(Problem):
    def __init__(self, cause: str) -> None:
        super().__init__(503, f"Kubernetes cannot be asked whose this token is: {cause}.")


class _Claims(Struct):
    aud: list[str] | str
    iat: _UnixTime
    exp: _UnixTime


class _ReviewedUser(Struct):
    username: str = ""
    extra: dict[str, list[str]] = {}


class _ReviewStatus(Struct):
    authenticated: bool = False
    audiences: list[str] = []
    user: _ReviewedUser | None = None
    error: str = ""


class _TokenReview(Struct):
    status: _ReviewStatus


class _Reviewed(Struct):
    outcome: PodIdentity | str  # or why it is refused
    due: float  # when to ask again


class TokenReviews:
    """A token that has passed waits for no later review, and so outlasts an outage of Kubernetes until it expires."""

    def __init__(self, api: KubernetesApi, recheck_seconds: float = RECHECK_SECONDS) -> None:
        self._api, self._recheck_seconds = api, recheck_seconds
        self._known: dict[bytes, _Reviewed] = {}
        self._threads = ThreadPoolExecutor(_THREADS, "token-review")
        self._reviews = SingleFlight()
        self._rechecks: set[asyncio.Task[None]] = set()
        self._waiting = 0
        self._failure, self._paused_until = "", 0.0
        self._sweep_at = 0.0
        self._failure_lines = LogThrottle()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._api.close()

    async def identify(self, secret: str) -> PodIdentity:
        digest, now = digest_of(secret), time.monotonic()
        known = self._known.get(digest)
        if known is None or (known.due <= now and isinstance(known.outcome, str)):
            known = await self._reviews.run(digest, lambda: self._review(digest, secret))
        elif known.due <= now:
            known.due = now + _REFUSAL_SECONDS  # should this fail
            task = asyncio.create_task(self._recheck(digest, secret))
            self._rechecks.add(task)
            task.add_done_callback(self._rechecks.discard)
        if isinstance(known.outcome, str):
            raise Problem(401, known.outcome)
        _require_unexpired(known.outcome.expires)
        return known.outcome

    async def _recheck(self, digest: bytes, secret: str) -> None:
        with suppress(Problem):
            await self._review(digest, secret)

    async def _review(self, digest: bytes, secret: str) -> _Reviewed:
        claims = _claims_of(secret)
        if self._waiting >= _MOST_WAITING:
            raise CannotReview("too many tokens await their review")
        self._waiting += 1
        try:
            status = await asyncio.get_running_loop().run_in_executor(self._threads, self._ask, secret)
        finally:
            self._waiting -= 1
        outcome, now = _outcome(status, claims), time.monotonic()
        # Spread out, or a fleet that came at once would be reviewed at once for ever.
        trusted = _REFUSAL_SECONDS if isinstance(outcome, str) else self._recheck_seconds * random.uniform(0.5, 1)
        if now >= self._sweep_at or len(self._known) >= _MOST_KEPT:
            self._sweep(now)
        known = self._known[digest] = _Reviewed(outcome, now + trusted)
        return known

    def _ask(self, secret: str) -> _ReviewStatus:
        if time.monotonic() >= self._paused_until:
            spec = {"token": secret, "audiences": [AUDIENCE]}
            try:
                return self._api.request("POST", _PATH, _TokenReview, {"spec": spec}).status
            except KubernetesError as error:
                self._failure, self._paused_until = str(error), time.monotonic() + _PAUSE_SECONDS
                if self._failure_lines.allows("review"):
                    log.warning("pods' new tokens cannot be checked", cause=self._failure)
        raise CannotReview(self._failure)

    def _sweep(self, now: float) -> None:
        """A token that is in use is never long past its time. Beyond the limit, those that came last go."""
        recent = [each for each in self._known.items() if each[1].due > now - self._recheck_seconds]
        self._known, self._sweep_at = dict(recent[: _MOST_KEPT // 2]), now + RECHECK_SECONDS


def _claims_of(secret: str) -> _Claims:
    """What the token says of itself. This spares Kubernetes the reviews that must fail."""
    try:
        claims = json.decode(urlsafe_b64decode(secret.split(".")[1] + "=="), type=_Claims)
    except (ValueError, DecodeError, RecursionError):
        raise Problem(401, "The token is not a pod's projected service-account token.") from None
    if claims.aud not in (AUDIENCE, [AUDIENCE]):
        raise Problem(401, f"The pod's token is for another audience. Project one with `audience: {AUDIENCE}`.")
    _require_unexpired(datetime.fromtimestamp(claims.exp, UTC))
    return claims


def _require_unexpired(expires: datetime) -> None:
    if expires <= datetime.now(UTC):
        raise Problem(401, f"The pod's token expired at {expires:%Y-%m-%d %H:%M:%S} UTC.")


def _outcome(status: _ReviewStatus, claims: _Claims) -> PodIdentity | str:
    user = status.user
    if not (status.authenticated and user and AUDIENCE in status.audiences):
        return f"Kubernetes refuses the pod's token: {status.error or 'it gives no cause'}."
    uid, node = (user.extra.get(f"authentication.kubernetes.io/{key}") for key in ("pod-uid", "node-name"))
    if not (uid and user.username.startswith(_ACCOUNT_PREFIX)):
        return "The token is not bound to a pod. Use one that the kubelet projects into the pod."
    namespace, _, account = user.username.removeprefix(_ACCOUNT_PREFIX).partition(":")
    issued, expires = (datetime.fromtimestamp(each, UTC) for each in (claims.iat, claims.exp))
    return PodIdentity(namespace, account, uid[0], node[0] if node else None, issued, expires)
