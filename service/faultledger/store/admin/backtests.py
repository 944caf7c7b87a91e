"""`ledger.backtests`: a row for each candidate that waits for the workers, which lease them one at a time."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID, uuid4

from sqlalchemy import Text, and_, bindparam, cast, delete, func, insert, null, or_, select, true, tuple_, update
from sqlalchemy.dialects.postgresql import ARRAY

from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Query, interval
from faultledger_migrations.current.tables import archives, backtests, folds

MAX_ATTEMPTS = 3

_row = backtests.c
_lease_end = func.now() + interval("20 seconds")
_unfinished = and_(_row.result.is_(None), _row.problem.is_(None))
_awaited = _row.asked_at > func.now() - interval("2 minutes")
_free = or_(_row.leased_until.is_(None), _row.leased_until < func.now())
_entries = _row.last_position - _row.first_position


class Assignment(NamedTuple):
    id: UUID
    number: int
    worker: str
    cluster: str
    first_position: int
    last_position: int
    candidate: str
    attempts: int


class CandidateProgress(NamedTuple):
    done: int
    total: int
    waiting: bool
    worker: str | None
    result: str | None
    problem: str | None


_UNFINISHED = Query(select(func.count()).where(_row.cluster == CLUSTER, _unfinished, _awaited))
_RUNNING = Query(select(func.count()).where(_unfinished, ~_free))


def count_unfinished(connection: Connection, cluster: str) -> int:
    return int(_UNFINISHED.value(connection, cluster=cluster))


def any_running(connection: Connection) -> bool:
    return bool(_RUNNING.value(connection))


_FORGET = Query(delete(backtests).where(_row.asked_at < func.now() - interval("1 day")))
_given = (
    func.unnest(cast(bindparam("candidates"), ARRAY(Text)))
    .table_valued("candidate", with_ordinality="number")
    .render_derived("given")
)
_archived = select(func.coalesce(func.max(archives.c.position), 0)).where(archives.c.cluster == CLUSTER)
_ADD = Query(
    insert(backtests).from_select(
        ["id", "number", "cluster", "first_position", "last_position", "candidate"],
        select(
            bindparam("backtest"),
            _given.c.number,
            folds.c.cluster,
            _archived.scalar_subquery(),
            folds.c.position,
            _given.c.candidate,
        )
        .join_from(folds, _given, true())
        .where(folds.c.cluster == CLUSTER),
    )
)


def add(connection: Connection, cluster: str, candidates: Sequence[str]) -> UUID:
    """All the candidates get the same history: what is folded by now."""
    _FORGET.run(connection)
    id = uuid4()
    _ADD.run(connection, backtest=id, cluster=cluster, candidates=candidates)
    return id


_asked = (
    update(backtests)
    .where(_row.id == bindparam("backtest"), _row.cluster == CLUSTER)
    .values(asked_at=func.now())
    .returning(
        _row.number,
        _row.done,
        _entries.label("total"),
        and_(_unfinished, _free).label("waiting"),
        *_row["worker", "result", "problem"],
    )
    .cte("asked")
)
_ASK = Query(select(*_asked.c[CandidateProgress._fields]).order_by(_asked.c.number))


def ask(connection: Connection, cluster: str, id: UUID) -> list[CandidateProgress]:
    return _ASK.objects(connection, CandidateProgress, backtest=id, cluster=cluster)


_next = (
    select(_row.id, _row.number)
    .where(_unfinished, _awaited, _free)
    .order_by(_row.number, _row.created_at)
    .limit(1)
    .with_for_update(skip_locked=True)
    .correlate(None)
)
_CLAIM = Query(
    update(backtests)
    .where(tuple_(_row.id, _row.number) == _next.scalar_subquery())
    .values(worker=bindparam("worker"), leased_until=_lease_end, attempts=_row.attempts + 1, done=0)
    .returning(*_row[Assignment._fields])
)


def claim(connection: Connection, worker: str) -> Assignment | None:
    row = _CLAIM.run(connection, worker=worker).fetchone()
    return Assignment(*row) if row else None


_mine = update(backtests).where(
    _row.id == bindparam("id"), _row.number == bindparam("number"), _row.worker == bindparam("worker")
)
_RENEW = Query(_mine.where(_awaited).values(done=bindparam("done"), leased_until=_lease_end))
_GIVE_BACK = Query(_mine.values(leased_until=null(), attempts=_row.attempts - 1))
_FINISH = Query(_mine.values(result=bindparam("result"), problem=bindparam("problem"), done=_entries))


def renew(connection: Connection, task: Assignment, done: int) -> bool:
    """False if another worker has taken the task over, or nobody awaits it any more."""
    return bool(_RENEW.run(connection, **task._asdict(), done=done).rowcount)


def give_back(connection: Connection, task: Assignment) -> None:
    _GIVE_BACK.run(connection, **task._asdict())


def finish(connection: Connection, task: Assignment, *, result: str | None = None, problem: str | None = None) -> None:
    _FINISH.run(connection, **task._asdict(), result=result, problem=problem)
