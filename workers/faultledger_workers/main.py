"""One worker process: Celery runs the fold task on the main thread, and the sweep and the heartbeat have their own."""

import gc
import threading
import warnings
from collections.abc import Callable
from typing import Any

import psycopg
import structlog
from celery import Celery, signals
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning
from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown
from kombu import Connection

from faultledger.logs import configure_logging
from faultledger.runtime.wakeups import BACKTEST_QUEUE, FOLD_QUEUE, FOLD_TASK, celery_app
from faultledger.settings import ServiceSettings
from faultledger.store.connection.database import connection_arguments, describe
from faultledger_workers.sweeper import Sweeper
from faultledger_workers.worker import Worker

log = structlog.get_logger()


class _PromptConsumer(Consumer):
    def ensure_connected(self, conn: Connection) -> Connection:
        """Tries the broker every second. Celery's own pause grows to 30 s."""
        conn.ensure_connection(interval_start=1, interval_step=0, callback=maybe_shutdown)
        self.first_connection_attempt = False
        return conn


def _fold_task(worker: Worker) -> Callable[[str], None]:
    def fold(cluster: str) -> None:
        try:
            worker.take_turn(cluster)
        except psycopg.Error as error:
            log.warning("fold interrupted; the sweep will take it up", cluster=cluster, error=describe(error))

    return fold


def _serve_queues(app: Celery, worker: Worker) -> None:
    app.Worker(
        hostname=f"faultledger@{worker.name}",
        # The engines live in this process's memory. To use more cores, run more workers.
        pool_cls="solo",
        concurrency=1,
        consumer_cls=_PromptConsumer,
        queues=[FOLD_QUEUE, BACKTEST_QUEUE],
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
        quiet=True,
    ).start()


def run_worker(settings: ServiceSettings) -> None:
    """Runs until SIGINT or SIGTERM. It waits for servers that are down, and for the migration."""
    configure_logging(settings.log_level, settings.log_format)
    connection_arguments(settings.database_url)  # a malformed URL is not worth waiting for
    warnings.filterwarnings("ignore", category=SecurityWarning)  # about running as root; only JSON tasks are accepted
    app = celery_app(settings.redis_url)
    app.conf.imports = ["faultledger_workers.backtests"]
    app.set_default()
    worker = Worker(settings, app)
    app.task(name=FOLD_TASK, shared=False)(_fold_task(worker))

    def keep_our_logging(**_: Any) -> None:
        """Celery sets up its own unless this signal has a receiver."""

    def hide_deprecations(**_: Any) -> None:
        """Celery turns these on as it starts, and would log one at each loss of Redis."""
        warnings.filterwarnings("ignore", category=CPendingDeprecationWarning)

    signals.setup_logging.connect(keep_our_logging)
    signals.worker_ready.connect(hide_deprecations)
    signals.worker_shutting_down.connect(lambda **_: worker.stopping.set(), weak=False)

    # The state is many long-lived objects. Each is walked once, in a short pause, and after that only rarely.
    # That rare pause is 60 to 90 ms for each 16,000 nodes.
    gc.freeze()
    gc.set_threshold(40_000, 100, 100)
    threads = [threading.Thread(target=work, daemon=True) for work in (worker.keep_alive, Sweeper(worker).run)]
    for thread in threads:
        thread.start()
    log.info("worker started", name=worker.name)
    try:
        _serve_queues(app, worker)
    finally:
        worker.stopping.set()
        for thread in threads:
            thread.join(timeout=3)
