"""A worker's child process: it runs waiting candidates until none is left, or the worker is gone."""

import gc
import os
import socket
import sys
import time

import msgspec
import psycopg
import structlog

from faultledger.audit.refold import whole_log
from faultledger.audit.stored_cluster import StoredCluster
from faultledger.errors import UserError
from faultledger.logs import configure_logging
from faultledger.offline.backtest.candidates import Variant
from faultledger.offline.backtest.compare import compare
from faultledger.offline.backtest.results import Backtest
from faultledger.progress import watched
from faultledger.settings import load_settings
from faultledger.store.admin import backtests
from faultledger.store.connection.database import Connection, connect, describe

RENEW_SECONDS = 0.5

log = structlog.get_logger()


class _Abandoned(Exception):
    pass


def _run(connection: Connection, task: backtests.Assignment, parent: int) -> Backtest:
    stored = StoredCluster(connection, task.cluster)
    extent = stored.extent()
    if task.attempts > backtests.MAX_ATTEMPTS:
        raise UserError(f"{backtests.MAX_ATTEMPTS} workers died on it; they may lack the memory")
    if extent.archived != task.first_position:
        raise UserError("the log was archived meanwhile: try again")
    extent.position = task.last_position
    renewed = time.monotonic()

    def renew(done: int, _: int) -> None:
        nonlocal renewed
        if time.monotonic() > renewed + RENEW_SECONDS:
            renewed = time.monotonic()
            if os.getppid() != parent or not backtests.renew(connection, task, done):
                raise _Abandoned

    history = watched(whole_log(stored, extent), extent.length, renew)
    result = compare(history, [msgspec.json.decode(task.candidate, type=Variant)])
    return msgspec.structs.replace(result, older_engine=result.older_engine or extent.older_engine)


def run_waiting(connection: Connection, parent: int) -> None:
    worker = f"{socket.gethostname()}:{parent}"
    while os.getppid() == parent and (task := backtests.claim(connection, worker)):
        try:
            backtests.finish(connection, task, result=msgspec.json.encode(_run(connection, task, parent)).decode())
        except _Abandoned:
            backtests.give_back(connection, task)
        except psycopg.OperationalError:
            raise
        except Exception as error:
            if not isinstance(error, UserError):
                log.exception("a backtest failed", cluster=task.cluster)
            backtests.finish(connection, task, problem=f"candidate {task.number}: {describe(error)}")


def main() -> None:
    settings = load_settings(need_redis=False)
    configure_logging(settings.log_level, settings.log_format)
    gc.set_threshold(100_000)  # a fold makes many objects and almost no cycles
    try:
        with connect(settings.database_url, query_timeout=60) as connection:
            run_waiting(connection, int(sys.argv[1]))
    except psycopg.OperationalError as error:
        log.warning("backtest interrupted; it starts again when its lease ends", error=describe(error))


if __name__ == "__main__":
    main()
