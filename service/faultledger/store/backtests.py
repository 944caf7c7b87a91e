"""Backtests that wait for the fleet, a row for each candidate. Workers lease the rows, one at a time."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID, uuid4

from faultledger.store.database import Connection

MAX_ATTEMPTS = 3
_LEASE = "now() + interval '20 seconds'"
_UNFINISHED = "result IS NULL AND problem IS NULL"
_AWAITED = "asked_at > now() - interval '2 minutes'"
_FREE = "(leased_until IS NULL OR leased_until < now())"
_MINE = "id = %(id)s AND number = %(number)s AND worker = %(worker)s"


class Task(NamedTuple):
    id: UUID
    number: int
    worker: str
    cluster: str
    first_position: int
    last_position: int
    candidate: str
    attempts: int


class Run(NamedTuple):
    done: int
    total: int
    waiting: bool
    worker: str | None
    result: str | None
    problem: str | None


def count_unfinished(connection: Connection, cluster: str) -> int:
    query = f"SELECT FROM ledger.backtests WHERE cluster = %s AND {_UNFINISHED} AND {_AWAITED}"
    return connection.execute(query, [cluster]).rowcount


def any_running(connection: Connection) -> bool:
    return bool(connection.execute(f"SELECT FROM ledger.backtests WHERE {_UNFINISHED} AND NOT {_FREE}").rowcount)


def add(connection: Connection, cluster: str, candidates: Sequence[str]) -> UUID:
    """All the candidates get the same history: what is folded by now."""
    connection.execute("DELETE FROM ledger.backtests WHERE asked_at < now() - interval '1 day'")
    id = uuid4()
    connection.execute(
        """INSERT INTO ledger.backtests (id, number, cluster, first_position, last_position, candidate)
           SELECT %s, number, cluster,
                  (SELECT coalesce(max(position), 0) FROM ledger.archives WHERE cluster = f.cluster),
                  f.position, candidate
           FROM ledger.folds f, unnest(%s::text[]) WITH ORDINALITY AS given (candidate, number)
           WHERE cluster = %s""",
        [id, candidates, cluster],
    )
    return id


def ask(connection: Connection, cluster: str, id: UUID) -> list[Run]:
    rows = connection.execute(
        f"""WITH asked AS (UPDATE ledger.backtests SET asked_at = now() WHERE id = %s AND cluster = %s RETURNING *)
            SELECT done, last_position - first_position, {_UNFINISHED} AND {_FREE}, worker, result, problem
            FROM asked ORDER BY number""",
        [id, cluster],
    )
    return [Run(*row) for row in rows]


def claim(connection: Connection, worker: str) -> Task | None:
    row = connection.execute(
        f"""UPDATE ledger.backtests SET worker = %s, leased_until = {_LEASE}, attempts = attempts + 1, done = 0
            WHERE (id, number) = (SELECT id, number FROM ledger.backtests WHERE {_UNFINISHED} AND {_AWAITED} AND {_FREE}
                                  ORDER BY number, created_at LIMIT 1 FOR UPDATE SKIP LOCKED)
            RETURNING {", ".join(Task._fields)}""",
        [worker],
    ).fetchone()
    return Task(*row) if row else None


def renew(connection: Connection, task: Task, done: int) -> bool:
    """False if another worker has taken the task over, or nobody awaits it any more."""
    query = f"UPDATE ledger.backtests SET done = %(done)s, leased_until = {_LEASE} WHERE {_MINE} AND {_AWAITED}"
    return bool(connection.execute(query, task._asdict() | {"done": done}).rowcount)


def give_back(connection: Connection, task: Task) -> None:
    query = f"UPDATE ledger.backtests SET leased_until = NULL, attempts = attempts - 1 WHERE {_MINE}"
    connection.execute(query, task._asdict())


def finish(connection: Connection, task: Task, *, result: str | None = None, problem: str | None = None) -> None:
    connection.execute(
        f"""UPDATE ledger.backtests SET result = %(result)s, problem = %(problem)s,
            done = last_position - first_position WHERE {_MINE}""",
        task._asdict() | {"result": result, "problem": problem},
    )
