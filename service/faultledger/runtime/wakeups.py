"""Wake-ups: a Celery message that says "look at this cluster". Any of them may be lost, since workers also sweep."""

import ssl
import threading
from typing import Any
from urllib.parse import parse_qs, urlsplit

import redis
import structlog
from celery import Celery

from faultledger.store.connection.database import describe
from faultledger.store.connection.redis_master import master_of
from faultledger.store.fold.streams import connect_redis

FOLD_TASK = "faultledger.fold"
FOLD_QUEUE = "folds"
BACKTEST_TASK = "faultledger.backtest"
BACKTEST_QUEUE = "backtests"
_KEY_PREFIX = "faultledger-celery:"
_AWAKE_MS = 1000

log = structlog.get_logger()


def celery_app(redis_url: str) -> Celery:
    app = Celery("faultledger", set_as_current=False)
    master = master_of(redis_url)
    app.conf.update(
        # Celery lets CELERY_BROKER_URL override `broker_url`, but not these two.
        broker_read_url=master.url,
        broker_write_url=master.url,
        broker_use_ssl=_tls_options(master.url),
        broker_transport="faultledger.runtime.broker:Transport",
        broker_transport_options={
            "connection_class": master.connection_class,
            "connection_class_ssl": master.connection_class,
            "global_keyprefix": _KEY_PREFIX,
            # No message needs redelivery, and a worker whose acknowledgement fails would take no further task.
            "ack_emulation": False,
            "socket_timeout": 3,
            "socket_connect_timeout": 2,
            "socket_keepalive": True,
            "max_retries": 0,
        },
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        task_default_queue=FOLD_QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    return app


def _tls_options(redis_url: str) -> dict[str, Any] | None:
    """Left to itself, Celery checks no certificate unless the URL says so."""
    url = urlsplit(redis_url)
    if url.scheme != "rediss":
        return None
    given = {name: values[-1] for name, values in parse_qs(url.query).items() if name.startswith("ssl_")}
    checks = {"none": ssl.CERT_NONE, "optional": ssl.CERT_OPTIONAL}
    return {**given, "ssl_cert_reqs": checks.get(given.get("ssl_cert_reqs", ""), ssl.CERT_REQUIRED)}


class Wakeups:
    """A short-lived key says that a cluster's task is queued or running. While it is there, no other is sent."""

    def __init__(self, client: redis.Redis, app: Celery) -> None:
        self._client, self._app = client, app

    def send(self, cluster: str) -> None:
        if self._client.set(_awake_key(cluster), 1, nx=True, px=_AWAKE_MS):
            self._app.send_task(FOLD_TASK, (cluster,), queue=FOLD_QUEUE, ignore_result=True)
            # With no worker running, the queue would grow for ever.
            self._client.ltrim(_KEY_PREFIX + FOLD_QUEUE, 0, 999)

    def stay_awake(self, cluster: str) -> bool:
        """Holds further wake-ups off, and says whether other tasks are waiting for a worker."""
        pipeline = self._client.pipeline(transaction=False)
        pipeline.set(_awake_key(cluster), 1, px=_AWAKE_MS)
        pipeline.llen(_KEY_PREFIX + FOLD_QUEUE)
        return bool(pipeline.execute()[1])

    def rest(self, cluster: str) -> None:
        self._client.delete(_awake_key(cluster))


def _awake_key(cluster: str) -> str:
    return f"{_KEY_PREFIX}awake:{cluster}"


class Waker:
    """Sends wake-ups from a thread of its own, so that no request waits for Redis."""

    _PAUSE = 0.003  # lets the wake-ups of a busy cluster gather

    def __init__(self, redis_url: str) -> None:
        self._wakeups = Wakeups(connect_redis(redis_url), celery_app(redis_url))
        self._pending: set[str] = set()
        self._work = threading.Event()
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="waker", daemon=True).start()

    def wake(self, cluster: str) -> None:
        if cluster not in self._pending:
            self._pending.add(cluster)
            self._work.set()

    def close(self) -> None:
        self._closed.set()
        self._work.set()

    def _run(self) -> None:
        failing = False
        while self._work.wait() and not self._closed.is_set():
            self._work.clear()
            try:
                for _ in range(len(self._pending)):
                    self._wakeups.send(self._pending.pop())
                failing = False
            except Exception as error:
                if not failing:
                    log.warning("cannot wake the workers; their sweep will find the work", error=describe(error))
                failing = True
                self._pending.clear()
            self._closed.wait(1 if failing else self._PAUSE)
