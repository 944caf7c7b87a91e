"""The checks before any route: the token, its rate, its role, its cluster, and that the cluster exists."""

import time
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import UUID

from faultledger.api.auth.access import Access, require_access, require_cluster
from faultledger.api.auth.pods import PodToken, PodTokens
from faultledger.api.auth.scope import require_same_job
from faultledger.api.contract.limits import RateLimiter
from faultledger.api.contract.problems import Problem
from faultledger.api.reads.single_flight import SingleFlight
from faultledger.api.reads.state_cache import StateCache
from faultledger.model.answers import Token
from faultledger.store.admin import tokens
from faultledger.store.admin.clusters import log_bounds
from faultledger.store.admin.tokens import POD_SECRET, SECRET
from faultledger.store.connection.database import Pool, borrow

TRUST_SECONDS = 2  # How long tokens are taken on trust, and so how long a revocation can take.
_MOST_TRUSTED = 100_000  # Each job brings a token of its own, and no revocation clears those away.
_REVOKED = "The token is unknown, or has been revoked."


class _Trusted(NamedTuple):
    token: Token
    revision: UUID | None  # as it was before the token was looked up


def secret_in(authorization: bytes) -> str:
    scheme, _, secret = authorization.decode("latin-1").strip().partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


class Admission:
    """One look at the tokens' revision vouches for all that are known here: each of 10,000 nodes may have its own."""

    def __init__(self, pool: Pool, states: StateCache, rate_limit: int, pods: PodTokens | None) -> None:
        self.rates = RateLimiter(rate_limit)
        self._pool, self._states, self._pods = pool, states, pods
        self._trusted: dict[bytes, _Trusted] = {}
        self._confirmed: dict[Token, UUID | None] = {}
        self._revision: UUID | None = None
        self._revision_until = 0.0
        self._clusters: set[str] = set()
        self._lookups = SingleFlight()

    async def admit(self, authorization: bytes, access: Access, cluster: str | None) -> Token:
        if self._revision_until <= time.monotonic() and SECRET.fullmatch(secret_in(authorization)):
            await self._lookups.run(None, self._read_revision)
        trusted = self._trusted.get(authorization)
        if trusted is not None and trusted.revision == self._revision:
            token = trusted.token
        elif POD_SECRET.fullmatch(secret := secret_in(authorization)):
            if self._pods is None:
                raise Problem(401, "This service takes no pod's token: it was not installed by the Helm chart.")
            token = await self._pods.identify(secret)
        else:
            token = await self._lookups.run(authorization, lambda: self._identify(authorization))
        if token.expires is not None:
            _require_unexpired(token)
        if "unmetered" not in access and (seconds := self.rates.admit(token.name)):
            detail = f"The token {token.name!r} is over its limit of {self.rates.rate:,} entries and requests a second."
            raise Problem(429, detail, retry_after=seconds)
        require_access(token, access)
        if cluster is not None:
            require_cluster(token, cluster)
            if cluster not in self._clusters and "creates_cluster" not in access:
                async with borrow(self._pool) as connection:
                    await log_bounds(connection, cluster)
                self._clusters.add(cluster)
            if token.job is not None:
                await require_same_job(self._states, token, cluster)
        return token

    async def confirm(self, token: Token) -> None:
        """Raises if a token that was admitted has since expired or been revoked."""
        _require_unexpired(token)
        if self._revision_until <= time.monotonic():
            await self._lookups.run(None, self._read_revision)
        if not isinstance(token, PodToken) and (
            token not in self._confirmed or self._confirmed[token] != self._revision
        ):
            await self._lookups.run(token, lambda: self._look_again(token))

    def forget_tokens(self) -> None:
        self._trusted.clear()
        self._confirmed.clear()

    async def _read_revision(self) -> None:
        asked = time.monotonic()
        async with borrow(self._pool) as connection:
            revision = await tokens.read_revision(connection)
        if revision != self._revision:
            self.forget_tokens()
        self._revision, self._revision_until = revision, asked + TRUST_SECONDS

    async def _identify(self, authorization: bytes) -> Token:
        secret, revision = secret_in(authorization), self._revision
        if not secret:
            raise Problem(401, "Send a token in the header 'Authorization: Bearer'.")
        token = None
        if SECRET.fullmatch(secret):
            async with borrow(self._pool) as connection:
                token = await tokens.find_token_async(connection, secret)
        if token is None:
            raise Problem(401, _REVOKED)
        if len(self._confirmed) >= _MOST_TRUSTED:
            self.forget_tokens()
        self._confirmed[token] = revision
        if len(authorization) == len(f"Bearer {secret}"):  # Padded spellings have no end, and would fill the cache.
            self._trusted[authorization] = _Trusted(token, revision)
        return token

    async def _look_again(self, token: Token) -> None:
        revision = self._revision
        async with borrow(self._pool) as connection:
            if not await tokens.is_unrevoked(connection, token):
                raise Problem(401, _REVOKED)
        self._confirmed[token] = revision


def _require_unexpired(token: Token) -> None:
    if token.expires is not None and token.expires <= datetime.now(UTC):
        raise Problem(401, f"The token {token.name!r} expired at {token.expires:%Y-%m-%d %H:%M:%S} UTC.")
