"""The decisions table, read as the outbox of the streams."""

from typing import NamedTuple

from faultledger.store.database import Connection


class Outbox(NamedTuple):
    imported: bool
    decided: int
    last_live: int
    last_shadow: int


def _of_stream(shadow: bool) -> str:
    # Spelled out, not a parameter, so that the planner can use the partial index.
    return "cluster = %(cluster)s AND " + ("shadow" if shadow else "NOT shadow")


def read_outbox(connection: Connection, cluster: str) -> Outbox | None:
    row = connection.execute(
        """SELECT c.imported, f.decided, f.last_live, f.last_shadow
           FROM ledger.clusters c JOIN ledger.folds f ON f.cluster = c.name WHERE c.name = %s""",
        (cluster,),
    ).fetchone()
    return Outbox(*row) if row else None


def decisions_from(
    connection: Connection, cluster: str, shadow: bool, first: int, last: int, limit: int
) -> list[tuple[int, bytes]]:
    return connection.execute(
        f"""SELECT seq, convert_to(decision, 'UTF8') FROM ledger.decisions
            WHERE {_of_stream(shadow)} AND seq BETWEEN %(first)s AND %(last)s ORDER BY seq LIMIT %(limit)s""",
        {"cluster": cluster, "first": first, "last": last, "limit": limit},
        binary=True,
    ).fetchall()


def start_of_newest(connection: Connection, cluster: str, shadow: bool, count: int) -> int:
    row = connection.execute(
        f"SELECT seq FROM ledger.decisions WHERE {_of_stream(shadow)} ORDER BY seq DESC OFFSET %(skip)s LIMIT 1",
        {"cluster": cluster, "skip": count - 1},
    ).fetchone()
    return int(row[0]) if row else 1


def resync_after(connection: Connection, cluster: str, seq: int) -> int | None:
    [(found,)] = connection.execute(
        "SELECT min(seq) FROM ledger.decisions WHERE cluster = %s AND action = 'resync' AND seq > %s", (cluster, seq)
    ).fetchall()
    return None if found is None else int(found)


def record_published(connection: Connection, cluster: str, seq: int) -> None:
    # Not flushed: if a crash loses this, the next sweep reads it off the stream again.
    connection.execute(
        """UPDATE ledger.folds SET published = least(decided, greatest(published, %s)), publish_problem = NULL
           FROM set_config('synchronous_commit', 'off', true) WHERE cluster = %s""",
        (seq, cluster),
    )


def record_publish_problem(connection: Connection, cluster: str, problem: str) -> None:
    connection.execute(
        """UPDATE ledger.folds SET publish_problem = %(problem)s
           WHERE cluster = %(cluster)s AND publish_problem IS DISTINCT FROM %(problem)s""",
        {"cluster": cluster, "problem": problem},
    )
