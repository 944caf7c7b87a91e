"""How far each cluster has got, and what stands in its way."""

from typing import Any

from msgspec import Struct
from psycopg.rows import dict_row

from faultledger.store.clusters import UnknownCluster
from faultledger.store.database import AsyncConnection

_WORRYING_LAG = 60
_STATUS = """
    SELECT c.name AS cluster, c.position, f.position AS folded, f.decided, f.published, c.imported, c.stalled,
           greatest(0, extract(epoch FROM now() + k.skew - least(
               (SELECT l.at FROM ledger.log l
                WHERE l.cluster = c.name AND l.position = f.position + 1 AND NOT c.imported),
               (SELECT greatest(d.at, l.at) FROM ledger.decisions d
                LEFT JOIN ledger.log l ON l.cluster = d.cluster AND l.position = d.position
                WHERE d.cluster = c.name AND d.seq > f.published AND f.published < f.decided AND NOT c.imported
                ORDER BY d.seq LIMIT 1))))::float AS lag_seconds,
           w.workers, extract(epoch FROM k.skew)::float AS clock_skew_seconds,
           f.fold_problem, f.publish_problem, f.engine, w.engine AS newest_engine
    FROM ledger.clusters c JOIN ledger.folds f ON f.cluster = c.name, ledger.clock k,
         (SELECT count(*) AS workers, max(engine) AS engine FROM ledger.workers
          WHERE seen_at BETWEEN now() - interval '10 seconds' AND now() + interval '10 seconds') w
"""


class Status(Struct, kw_only=True):
    cluster: str
    position: int
    folded: int
    decided: int
    published: int
    lag_seconds: float  # the age of the oldest entry that is not yet both folded and published
    problem: str | None
    workers: int
    imported: bool
    stalled: bool
    clock_skew_seconds: float  # log time less the database's clock


def _problems(row: dict[str, Any]) -> list[str]:
    problems = [row["fold_problem"], row["publish_problem"]]
    if row["imported"]:
        return [problem for problem in problems if problem]
    if not row["workers"]:
        problems.append("no worker is running")
    elif row["newest_engine"] < row["engine"]:
        problems.append(f"the log is at engine version {row['engine']}, and every worker is older: upgrade them")
    elif row["lag_seconds"] > _WORRYING_LAG and not any(problems):
        problems.append(f"decisions are {row['lag_seconds']:.0f} s behind the log: see the workers' logs")
    if skew := row["clock_skew_seconds"]:
        problems.append(
            f"the database's clock jumped, and is {abs(skew):.0f} s {'ahead of' if skew < 0 else 'behind'} log time: "
            + ("set it right, or if it is right run `faultledger resync --clock`" if skew < 0 else "set it right")
        )
    return [problem for problem in problems if problem]


def _status(row: dict[str, Any]) -> Status:
    row = {**row, "problem": "; ".join(_problems(row)) or None, "lag_seconds": round(row["lag_seconds"], 3)}
    return Status(**{field: row[field] for field in Status.__struct_fields__})


async def read_status(connection: AsyncConnection, cluster: str) -> Status:
    cursor = await connection.cursor(row_factory=dict_row).execute(f"{_STATUS} WHERE c.name = %s", (cluster,))
    row = await cursor.fetchone()
    if row is None:
        raise UnknownCluster(cluster)
    return _status(row)


async def read_statuses(connection: AsyncConnection) -> list[Status]:
    cursor = await connection.cursor(row_factory=dict_row).execute(f"{_STATUS} ORDER BY c.name")
    return [_status(row) for row in await cursor.fetchall()]
