"""Polling, in place of sleeps."""

import time
from collections.abc import Callable
from typing import TypeVar

import httpx
import psycopg
import redis

T = TypeVar("T")
_NOT_YET = (
    AssertionError,
    ConnectionError,
    httpx.TransportError,
    psycopg.OperationalError,
    redis.ConnectionError,
    redis.TimeoutError,
)


def eventually(check: Callable[[], T], timeout: float = 60) -> T:
    """The first true value of `check()`. A failed assertion or connection means "not yet"."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.02
    while True:
        try:
            if value := check():
                return value
            last, cause = f"last value: {value!r}", None
        except _NOT_YET as error:
            last, cause = f"last error: {error!r}", error
        if time.monotonic() > deadline:
            raise AssertionError(f"still not so after {timeout:g} s; {last}") from cause
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
