"""Hands a backtest to the workers. As with folds, a Celery message only says "look", and any may be lost."""

from collections.abc import Sequence
from functools import cache
from uuid import UUID

import msgspec
import structlog

from faultledger.errors import UserError
from faultledger.offline.backtest.candidates import MAX_CANDIDATES, Variant, check
from faultledger.offline.backtest.results import Backtest, BacktestStatus
from faultledger.runtime.wakeups import BACKTEST_QUEUE, BACKTEST_TASK, celery_app
from faultledger.store.admin import backtests
from faultledger.store.connection.database import Connection, describe

MAX_UNFINISHED = 4 * MAX_CANDIDATES

log = structlog.get_logger()
_app = cache(celery_app)


class Busy(UserError):
    pass


def submit(connection: Connection, cluster: str, candidates: Sequence[Variant]) -> UUID:
    check(candidates)
    if backtests.count_unfinished(connection, cluster) + len(candidates) > MAX_UNFINISHED:
        raise Busy(f"a cluster can have {MAX_UNFINISHED} candidates under way: wait for the other backtests")
    return backtests.add(connection, cluster, [msgspec.json.encode(candidate).decode() for candidate in candidates])


def poll(connection: Connection, cluster: str, id: UUID, redis_url: str) -> BacktestStatus | None:
    """Also wakes a worker for a candidate that none has taken, or whose worker died."""
    runs = backtests.ask(connection, cluster, id)
    if not runs:
        return None
    waiting = sum(run.waiting for run in runs)
    if waiting:
        _wake(redis_url)
    results = [run.result for run in runs if run.result]
    return BacktestStatus(
        id=id,
        done=sum(run.done for run in runs),
        total=sum(run.total for run in runs),
        waiting=waiting,
        fleet_idle=not backtests.any_running(connection),
        workers=len({run.worker for run in runs} - {None}),
        problem=next((run.problem for run in runs if run.problem), None),
        result=_joined(results) if len(results) == len(runs) else None,
    )


def _joined(results: list[str]) -> Backtest:
    parts = [msgspec.json.decode(result, type=Backtest) for result in results]
    return msgspec.structs.replace(parts[0], candidates=[part.candidates[0] for part in parts])


def _wake(redis_url: str) -> None:
    try:
        _app(redis_url).send_task(BACKTEST_TASK, queue=BACKTEST_QUEUE, ignore_result=True)
    except Exception as error:
        log.warning("cannot wake a worker for a backtest; the next poll tries again", error=describe(error))
