"""The checks before any route: the token, its rate, its role, its cluster, and that the cluster exists."""

import time
from typing import NamedTuple

from faultledger.api.access import require_cluster, require_role
from faultledger.api.limits import RateLimiter
from faultledger.api.problems import Problem
from faultledger.api.single_flight import SingleFlight
from faultledger.store.clusters import log_bounds
from faultledger.store.database import Pool, borrow
from faultledger.store.tokens import SECRET, Token, find_token_async

TRUST_SECONDS = 2  # How long a token is taken on trust, and so how long its revocation can take.


class _Trusted(NamedTuple):
    token: Token
    until: float


class Admission:
    def __init__(self, pool: Pool, rate_limit: int) -> None:
        self.rates = RateLimiter(rate_limit)
        self._pool = pool
        self._trusted: dict[bytes, _Trusted] = {}
        self._clusters: set[str] = set()
        self._lookups = SingleFlight()

    async def admit(
        self, authorization: bytes, roles: tuple[str, ...], cluster: str | None, must_exist: bool = True
    ) -> Token:
        trusted = self._trusted.get(authorization)
        if trusted is not None and trusted.until > time.monotonic():
            token = trusted.token
        else:
            token = await self._lookups.run(authorization, lambda: self._identify(authorization))
        if seconds := self.rates.admit(token.name):
            detail = f"The token {token.name!r} is over its limit of {self.rates.rate:,} entries and requests a second."
            raise Problem(429, detail, retry_after=seconds)
        require_role(token, roles)
        if cluster is not None:
            require_cluster(token, cluster)
            if must_exist and cluster not in self._clusters:
                async with borrow(self._pool) as connection:
                    await log_bounds(connection, cluster)
                self._clusters.add(cluster)
        return token

    def forget_tokens(self) -> None:
        self._trusted.clear()

    async def _identify(self, authorization: bytes) -> Token:
        scheme, _, secret = authorization.decode("latin-1").strip().partition(" ")
        secret = secret.strip()
        if scheme.lower() != "bearer" or not secret:
            raise Problem(401, "Send a token in the header 'Authorization: Bearer'.")
        self._trusted.pop(authorization, None)
        asked = time.monotonic()
        token = None
        if SECRET.fullmatch(secret):
            async with borrow(self._pool) as connection:
                token = await find_token_async(connection, secret)
        if token is None:
            raise Problem(401, "The token is unknown, or has been revoked.")
        if len(authorization) == len(f"Bearer {secret}"):  # Padded spellings have no end, and would fill the cache.
            self._trusted[authorization] = _Trusted(token, asked + TRUST_SECONDS)
        return token
