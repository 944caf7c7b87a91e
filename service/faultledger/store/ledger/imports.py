"""Stores a whole history as a new cluster's log."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import msgspec
from msgspec.structs import replace
from sqlalchemy import BigInteger, Text, bindparam, cast, func, insert, select, update
from sqlalchemy.dialects.postgresql import ARRAY, JSON

from faultledger.model.entries import Entry, encode_entry, type_of
from faultledger.store.admin.clusters import create_for_import
from faultledger.store.connection import wire
from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Expression, Query
from faultledger.store.history.records import RECORD_TABLES
from faultledger_migrations.current.tables import SCHEMA, clusters, decisions, log

_BATCH_BYTES = 2**20


def _lines(name: str) -> Expression:
    return func.unnest(func.string_to_array(cast(bindparam(name), Text), "\n")).label(name)


_given = select(
    func.generate_series(cast(bindparam("first"), BigInteger), cast(bindparam("last"), BigInteger)).label("position"),
    func.ledger.from_micros(func.unnest(cast(bindparam("times"), ARRAY(BigInteger)))).label("at"),
    *map(_lines, ("type", "entry")),
    func.json_array_elements_text(cast(bindparam("senders"), JSON)).label("sent_by"),
).subquery("given")
_STORE = Query(
    insert(log).from_select(
        ["cluster", *_given.c.keys(), "checksum"],
        select(CLUSTER, *_given.c, func.ledger.checksum(*_given.c["position", "at", "entry"])),
    )
)
_SET_END = Query(
    update(clusters)
    .where(clusters.c.name == CLUSTER)
    .values(position=bindparam("last"), at=func.ledger.from_micros(bindparam("micros")))
)


def store_history(connection: Connection, cluster: str, history: Iterable[tuple[int, Entry]]) -> None:
    """Makes an imported cluster of (at, entry) pairs, all or nothing. Postgres stores one batch as the next is made."""
    with connection.transaction(), ThreadPoolExecutor(1) as thread:
        storing: Future[object] = thread.submit(create_for_import, connection, cluster)
        last = at = 0
        for batch in _batches(history):
            times, types, texts, senders = zip(*batch, strict=True)
            first, last, at = last + 1, last + len(batch), times[-1]
            columns = {
                "times": wire.array("bigint", 8, [each.to_bytes(8) for each in times]),
                "type": "\n".join(types),
                "entry": wire.Wire(b"\n".join(texts)),
                "senders": wire.Wire(msgspec.json.encode(senders)),
            }
            storing.result()
            storing = thread.submit(_STORE.run, connection, cluster=cluster, first=first, last=last, **columns)
        storing.result()
        _SET_END.run(connection, cluster=cluster, last=last, micros=at)


def _batches(history: Iterable[tuple[int, Entry]]) -> Iterator[list[tuple[int, str, bytes, str | None]]]:
    batch, size = [], 0
    for at, entry in history:
        text = encode_entry(replace(entry, at=None, position=None, sent_by=None))
        batch.append((at, type_of(entry), text, entry.sent_by))
        if (size := size + len(text)) >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def update_statistics(connection: Connection) -> None:
    """Queries on the new rows need them at once, and autovacuum may be minutes away."""
    tables = ", ".join(f"{SCHEMA}.{name}" for name in (log.name, decisions.name, *RECORD_TABLES))
    connection.execute(f"ANALYZE (SKIP_LOCKED) {tables}")
