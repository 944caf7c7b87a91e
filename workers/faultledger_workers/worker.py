"""What one worker process does for a cluster, whether a Celery task or the sweep asks."""

import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import psycopg
import redis
import structlog
from celery import Celery
from kombu.exceptions import OperationalError as BrokerError

from faultledger.runtime.fold import SLICE_ENTRIES, ClusterFold, SliceResult
from faultledger.runtime.publish import publish
from faultledger.runtime.wakeups import Wakeups
from faultledger.settings import ServiceSettings
from faultledger.store.connection.database import Connection, connect, describe, is_stale, prefer_indexes
from faultledger.store.fold import folds
from faultledger.store.fold.streams import Streams, connect_redis
from faultledger.store.heartbeat import workers

T = TypeVar("T")

_QUERY_TIMEOUT = 10.0
_TURN_SECONDS = 0.25  # a task gives way after this long, if another is waiting
_LONGEST_TURN = 5.0
_PACE = 0.01  # a busy cluster is folded no more often than this, so that slices are worth their commits
_REDIS_RETRY_SECONDS = 1.0
_KEEP_ALIVE_SECONDS = 1.0

log = structlog.get_logger()


class Worker:
    def __init__(self, settings: ServiceSettings, app: Celery) -> None:
        self.name = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(3)}"
        self.stopping = threading.Event()
        self.redis_error: str | None = None
        client = connect_redis(settings.redis_url)
        self.streams = Streams(client)
        self._wakeups = Wakeups(client, app)
        self._redis_retry_at = 0.0
        self._database_url = settings.database_url
        self._local = threading.local()
        self._folds: dict[str, tuple[ClusterFold, threading.Lock]] = {}

    def connection(self) -> Connection:
        """This thread's own."""
        connection: Connection | None = getattr(self._local, "connection", None)
        if connection is not None and is_stale(connection):
            connection.close()
        if connection is None or connection.closed:
            connection = self._local.connection = connect(self._database_url, query_timeout=_QUERY_TIMEOUT)
            prefer_indexes(connection)
        return connection

    def with_redis(self, action: Callable[[], T]) -> T | None:
        """None if Redis fails. It is then left alone for a moment, so that its timeouts do not slow the fold."""
        if time.monotonic() < self._redis_retry_at:
            return None
        try:
            result = action()
        except (redis.RedisError, BrokerError) as error:
            if self.redis_error is None:
                log.warning("Redis fails; folding goes on", error=describe(error))
            self.redis_error = describe(error)
            self._redis_retry_at = time.monotonic() + _REDIS_RETRY_SECONDS
            return None
        self.redis_error = None
        return result

    def publish(self, cluster: str) -> bool | None:
        return self.with_redis(lambda: publish(self.connection(), self.streams, cluster))

    def wake(self, cluster: str) -> None:
        self.with_redis(lambda: self._wakeups.send(cluster))

    def take_turn(self, cluster: str) -> None:
        """The Celery task. It stays with a busy cluster while no other waits, which spares the others loading it."""
        with self._fold_of(cluster) as fold:
            if fold is not None:
                self._fold_while_busy(fold)
        self.with_redis(lambda: self._wakeups.rest(cluster))
        # An append that came just before the rest sent no wake-up.
        if fold is not None and folds.is_behind(self.connection(), cluster):
            self.wake(cluster)

    def keep_alive(self) -> None:
        """Until the worker stops, on a thread of its own: a long step must cost neither the lease nor the heartbeat."""
        while not self.stopping.is_set():
            with suppress(psycopg.Error):  # the sweep reports it
                workers.heartbeat(self.connection(), self.name)
                if at_work := [cluster for cluster, (_, lock) in list(self._folds.items()) if lock.locked()]:
                    folds.renew_leases(self.connection(), self.name, at_work)
            self.stopping.wait(_KEEP_ALIVE_SECONDS)
        with suppress(psycopg.Error):
            workers.sign_off(self.connection(), self.name)

    def fold_once(self, cluster: str) -> bool:
        """One slice, for the sweep. True if it got anywhere."""
        with self._fold_of(cluster) as fold:
            progress = self._fold_and_publish(fold) if fold else None
        return bool(progress and (progress.entries or progress.among_timers))

    def _fold_while_busy(self, fold: ClusterFold) -> None:
        began, has_time = time.monotonic(), False
        while not self.stopping.is_set():
            slice_began = time.monotonic()
            progress = self._fold_and_publish(fold, look_ahead=has_time)
            if progress is None:
                return
            others_wait = self.with_redis(lambda: self._wakeups.stay_awake(fold.cluster))
            now = time.monotonic()
            has_time = not others_wait and now - began <= _LONGEST_TURN
            if fold.is_ahead:
                continue
            if now - began > (_TURN_SECONDS if others_wait else _LONGEST_TURN):
                return
            if progress.entries < SLICE_ENTRIES and now - slice_began < _PACE:
                if others_wait:
                    return
                time.sleep(slice_began + _PACE - now)

    def _fold_and_publish(self, fold: ClusterFold, *, look_ahead: bool = False) -> SliceResult | None:
        progress = fold.fold_slice(self.connection(), look_ahead=look_ahead)
        if progress and progress.decisions:
            self.publish(fold.cluster)
        return progress

    @contextmanager
    def _fold_of(self, cluster: str) -> Iterator[ClusterFold | None]:
        """None if this process's other thread is at that cluster."""
        fold, lock = self._folds.setdefault(cluster, (ClusterFold(cluster, self.name), threading.Lock()))
        if not lock.acquire(blocking=False):
            yield None
            return
        try:
            yield fold
            folds.free_lease(self.connection(), cluster, self.name)
        finally:
            lock.release()
