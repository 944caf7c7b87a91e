"""Connections that follow Redis's master: they leave a server that has become a replica, and can ask Sentinel."""

import re
import socket
import time
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError, Sentinel

from faultledger.errors import UserError

Address = tuple[str, int]

_FORM = "redis://:PASSWORD@HOST:PORT/NUMBER"
_SENTINEL_FORM = "redis+sentinel://:PASSWORD@HOST:PORT,HOST:PORT/MASTER/NUMBER"
_SENTINEL_URL = re.compile(r"(rediss?)\+sentinel://([^/?]*@)?([^/?@;]+)/([^/?]+)(/\d*)?(?:\?(.*))?")
_SENTINEL_PORT = 26379
_ASK_SECONDS = 1.0
_ASK_AFTER_FAILURE_SECONDS = 10.0  # silent Sentinels cost a timeout each
_HINTS = {
    "AuthenticationError": "check sentinel_password",
    "CERTIFICATE_VERIFY_FAILED": "a Sentinel's certificate is not trusted, so check ssl_ca_certs",
}


def retry_once() -> Retry:
    return Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,))


class _Sentinels:
    def __init__(self, addresses: list[Address], name: str, options: dict[str, Any]) -> None:
        options = {"socket_timeout": 1, "socket_connect_timeout": 1, "retry": retry_once(), **options}
        self._sentinel = Sentinel(addresses, sentinel_kwargs=options)  # type: ignore[no-untyped-call]
        self._name = name
        self._master: Address | None = None
        self._ask_at = 0.0

    def find_master(self) -> Address:
        """While no Sentinel names one, the last that any named: Redis may be well though they are not."""
        self._ask_at = time.monotonic() + _ASK_AFTER_FAILURE_SECONDS
        try:
            self._master = self._sentinel.discover_master(self._name)  # type: ignore[no-untyped-call]
            self._ask_at = time.monotonic() + _ASK_SECONDS
        except MasterNotFoundError as error:
            if self._master is None:
                # The library's text lists each Sentinel's options, its password among them.
                hint = next((f": {hint}" for sign, hint in _HINTS.items() if sign in str(error)), "")
                raise redis.ConnectionError(f"no Sentinel names a working master for {self._name!r}{hint}") from None
        assert self._master
        return self._master

    def has_moved_from(self, address: Address) -> bool:
        """A master that Sentinel has replaced goes on taking writes until it is told, which may be never."""
        if time.monotonic() > self._ask_at:
            with suppress(redis.RedisError):
                self.find_master()
        return self._master != address


class _Following(redis.Connection):
    """Its errors are ConnectionErrors, on which both redis-py and Celery connect again."""

    sentinels: _Sentinels | None = None

    def _connect(self) -> socket.socket:
        if self.sentinels:
            self.host, self.port = self.sentinels.find_master()
        connected: socket.socket = super()._connect()  # type: ignore[no-untyped-call]
        return connected

    def check_health(self) -> None:
        """Called before each command."""
        if self.sentinels and self.sentinels.has_moved_from((self.host, self.port)):
            raise self._leave("is no longer the master that Sentinel names")
        super().check_health()  # type: ignore[no-untyped-call]

    def read_response(self, *args: Any, **options: Any) -> Any:
        try:
            return super().read_response(*args, **options)  # type: ignore[no-untyped-call]
        except redis.ResponseError as error:
            # Before Redis 7, a script's error has no code of its own.
            if isinstance(error, redis.ReadOnlyError | redis.exceptions.MasterDownError) or "-READONLY" in str(error):
                raise self._leave("is a read-only replica") from None
            raise

    def _leave(self, reason: str) -> redis.ConnectionError:
        self.disconnect()  # type: ignore[no-untyped-call]
        return redis.ConnectionError(f"the Redis at {self.host}:{self.port} {reason}")


class Master(NamedTuple):
    url: str  # as redis-py and Celery read it. With Sentinel, its host is never used.
    connection_class: type[redis.Connection]


@cache
def master_of(url: str) -> Master:
    has_sentinels = "+sentinel" in url.partition(":")[0]
    try:
        url, sentinels = _read_sentinel_url(url) if has_sentinels else (url, None)
        base = parse_url(url).get("connection_class", redis.Connection)  # type: ignore[no-untyped-call]
    except ValueError:
        raise UserError(f"the Redis URL is malformed: expected {_SENTINEL_FORM if has_sentinels else _FORM}") from None
    return Master(url, type("Connection", (_Following, base), {"sentinels": sentinels}))


def _read_sentinel_url(url: str) -> tuple[str, _Sentinels]:
    parts = _SENTINEL_URL.fullmatch(url)
    if parts is None:
        raise ValueError
    scheme, login, hosts, name, number, query = parts.groups("")
    places = [urlsplit(f"//{host.strip()}") for host in hosts.split(",")]
    addresses = [(place.hostname or "", place.port or _SENTINEL_PORT) for place in places]
    if not all(host for host, _ in addresses):
        raise ValueError
    given = dict(parse_qsl(query))
    options: dict[str, Any] = {key: given.pop(f"sentinel_{key}", None) for key in ("username", "password")}
    plain = f"{scheme}://{login}master{number}?{urlencode(given)}".rstrip("?")
    if scheme == "rediss":
        parsed = parse_url(plain)  # type: ignore[no-untyped-call]
        options |= {"ssl": True, **{key: value for key, value in parsed.items() if key.startswith("ssl_")}}
    return plain, _Sentinels(addresses, unquote(name), options)
