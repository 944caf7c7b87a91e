"""A cluster's folded state: reading it into an engine, and storing what a fold changed."""

from typing import Any, NamedTuple
from uuid import UUID

import msgspec

from faultledger.core.engine import ENGINE_VERSION, Engine, NewerEngine
from faultledger.model.output import Output, StateRow
from faultledger.store.clusters import UnknownCluster
from faultledger.store.database import AsyncConnection, Connection

SEPARATOR = b"\x1e"  # never unescaped in JSON
_RECORDS = ("faults", "outages", "jobs", "recoveries", "notes")

# One statement, and so one snapshot: a head row, then the state rows. A cache is of use only if the stored state
# descends from it (a restore reuses positions, but not their times) and no change that it needs was pruned.
_CHANGES = """
    WITH head AS MATERIALIZED (
        SELECT f.epoch, f.position, ledger.to_micros(f.at) AS at, f.engine, CASE
            WHEN f.epoch = %(epoch)s AND %(position)s BETWEEN f.pruned AND f.position AND %(at)s = (
                SELECT ledger.to_micros(l.at) FROM ledger.log l
                WHERE l.cluster = f.cluster AND l.position = %(position)s)
            THEN %(position)s::bigint ELSE -1 END AS since
        FROM ledger.folds f WHERE f.cluster = %(cluster)s
    )
    SELECT NULL, json_build_array(epoch, position, coalesce(at, 0), engine, since)::text, NULL FROM head
    UNION ALL
    SELECT kind, key, convert_to(value, 'UTF8') FROM ledger.state
    WHERE cluster = %(cluster)s AND (SELECT since FROM head) < 0
    UNION ALL
    SELECT kind, key, convert_to(value, 'UTF8') FROM ledger.state_since(%(cluster)s, (SELECT since FROM head))
    WHERE (SELECT since FROM head) BETWEEN 0 AND (SELECT position - 1 FROM head)
"""


class Checkpoint(NamedTuple):
    epoch: UUID
    position: int
    at: int


class Loaded(NamedTuple):
    engine: Engine
    checkpoint: Checkpoint


class Changes(NamedTuple):
    checkpoint: Checkpoint
    whole: bool  # all of the state, because the caller's cache is of no use
    rows: list[StateRow]


def _wanted(cluster: str, cached: Loaded | None) -> dict[str, Any]:
    known = cached.checkpoint if cached else Checkpoint(UUID(int=0), 0, 0)
    return {"cluster": cluster, **known._asdict()}


def _changes(cluster: str, found: list[Any]) -> Changes:
    if not found:
        raise UnknownCluster(cluster)
    head = next(key for kind, key, _ in found if kind is None)
    epoch, position, at, engine, since = msgspec.json.decode(head, type=tuple[UUID, int, int, int, int])
    if engine > ENGINE_VERSION:
        raise NewerEngine(engine)
    return Changes(Checkpoint(epoch, position, at), since < 0, [StateRow(*row) for row in found if row[0] is not None])


async def read_changes(connection: AsyncConnection, cluster: str, cached: Loaded | None) -> Changes:
    cursor = await connection.execute(_CHANGES, _wanted(cluster, cached), binary=True)
    return _changes(cluster, await cursor.fetchall())


def apply_changes(cluster: str, cached: Loaded | None, changes: Changes) -> Loaded:
    """Changes the cached engine in place. If this raises, drop that engine."""
    engine = Engine(cluster) if cached is None or changes.whole else cached.engine
    if changes.rows:
        engine.load(changes.rows)
    return Loaded(engine, changes.checkpoint)


def load_engine(connection: Connection, cluster: str, cached: Loaded | None = None) -> Loaded:
    found = connection.execute(_CHANGES, _wanted(cluster, cached), binary=True).fetchall()
    return apply_changes(cluster, cached, _changes(cluster, found))


def derived_parameters(output: Output) -> tuple[str, str, str, str]:
    """The kinds, keys and values of `ledger.store_state`, then the records of `ledger.store_records`."""
    kinds, keys, values = zip(*output.state, strict=True) if output.state else ((), (), ())
    records = {name: records for name in _RECORDS if (records := getattr(output, name))}
    return (
        SEPARATOR.decode().join(kinds),
        msgspec.json.encode(keys).decode(),
        SEPARATOR.join([value or b"" for value in values]).decode(),
        msgspec.json.encode(records).decode(),
    )


def store_derived(connection: Connection, cluster: str, output: Output) -> None:
    """Stores state rows and audit records, but neither decisions nor the checkpoint. Only a new epoch tells caches."""
    kinds, keys, values, records = derived_parameters(output)
    connection.execute(
        "SELECT ledger.store_state(%s, %s, %s, %s), ledger.store_records(%s, %s)",
        (cluster, kinds, keys, values, cluster, records),
    )
