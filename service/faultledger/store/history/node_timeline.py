"""What a node's timeline needs besides its faults and decisions: its orders, outages and placements.

The log has no index by node. So these go by its index on types, and look for the node's name in the stored JSON.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
from sqlalchemy import BigInteger, Text, any_, bindparam, cast, column, func, or_, select, table
from sqlalchemy.dialects.postgresql import ARRAY

from faultledger.model.entries import Entry, decode_entry
from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Expression, Query, among, json_field
from faultledger.store.fold.decisions import StoredDecision
from faultledger.store.ledger.timeline import AsOf
from faultledger_migrations.schema import SCHEMA, incidents, log, notes, outages

SEARCHED = 50_000  # of the newest entries of each type


class Logged(NamedTuple):
    position: int
    at: datetime
    entry: Entry


def field_text(field: str, value: str | int) -> str:
    """As the field stands in a stored entry. Inside a user's text its quotes would be escaped."""
    return msgspec.json.encode({field: value}).decode()[1:-1]


def _has_any(text: Expression) -> Expression:
    wanted = func.unnest(cast(bindparam("texts"), ARRAY(Text))).column_valued("wanted")
    return select(wanted).where(func.strpos(func.lower(text), func.lower(wanted)) > 0).exists()


_of_type = (
    select(*log.c["position", "at", "entry"])
    .where(log.c.cluster == CLUSTER, log.c.type != "report", log.c.type == bindparam("type"))
    .where(log.c.position <= bindparam("last"))
    .order_by(log.c.position.desc())
    .limit(SEARCHED)
    .subquery("of_type")
)
_skipped = select(cast(json_field(log.c.entry, "target"), BigInteger)).where(
    log.c.cluster == CLUSTER, log.c.type == "skip"
)
_newest = (
    select(_of_type)
    .where(_of_type.c.position.not_in(_skipped))
    .order_by(_of_type.c.position.desc())
    .limit(bindparam("limit"))
)
_WITH_TEXT = Query(_newest.where(_has_any(_of_type.c.entry)), prepare=False)
_WITH_TEXT_OR_NO_NODE = Query(
    _newest.where(or_(_has_any(_of_type.c.entry), func.strpos(_of_type.c.entry, '"node":') == 0)), prepare=False
)


def entries_with(
    as_of: AsOf, last: int, kind: str, texts: Sequence[str], limit: int, *, or_no_node: bool = False
) -> list[Logged]:
    """Those of one type up to the position `last` that hold one of the texts, in any case. Newest first."""
    query = _WITH_TEXT_OR_NO_NODE if or_no_node else _WITH_TEXT
    rows = query.run(as_of.connection, cluster=as_of.cluster, type=kind, last=last, texts=list(texts), limit=limit)
    return [Logged(position, at, decode_entry(text)) for position, at, text in rows]


_INCIDENTS = Query(
    select(incidents.c.incident).where(
        incidents.c.cluster == CLUSTER, incidents.c.nodes.overlap(cast(bindparam("names"), ARRAY(Text)))
    )
)


def incidents_of(as_of: AsOf, names: Sequence[str]) -> list[int]:
    return [number for (number,) in _INCIDENTS.run(as_of.connection, cluster=as_of.cluster, names=list(names))]


class OutageSpan(NamedTuple):
    started_seq: int
    started_at: datetime
    ended_seq: int | None
    ended_at: datetime | None


_OUTAGES = Query(
    select(*outages.c[OutageSpan._fields])
    .where(outages.c.cluster == CLUSTER, outages.c.node_key == bindparam("key"))
    .where(outages.c.started_seq <= bindparam("last"))
    .order_by(outages.c.started_seq.desc())
    .limit(bindparam("limit")),
    prepare=False,
)


def outages_of(as_of: AsOf, node_key: str, last_seq: int, limit: int) -> list[OutageSpan]:
    return _OUTAGES.objects(
        as_of.connection, OutageSpan, cluster=as_of.cluster, key=node_key, last=last_seq, limit=limit
    )


_retirements = table("retirements", column("cluster"), column("seq"), schema=SCHEMA)
_RETIREMENTS = Query(
    select(_retirements.c.seq).where(
        _retirements.c.cluster == CLUSTER, _retirements.c.seq == any_(cast(bindparam("seqs"), ARRAY(BigInteger)))
    ),
    prepare=False,
)


def retirements_among(as_of: AsOf, decisions: Iterable[StoredDecision]) -> set[int]:
    """The `seq` of those with which the whole node was retired."""
    seqs = [each.seq for each in decisions if each.decision.get("rule") == "retire"]
    return {seq for (seq,) in _RETIREMENTS.run(as_of.connection, cluster=as_of.cluster, seqs=seqs)} if seqs else set()


def _notes_of(kind: str) -> Expression:
    return (notes.c.cluster == CLUSTER) & (notes.c.node_key == any_(bindparam("keys"))) & (notes.c.kind == kind)


_by_alias = select(notes.c.position).where(_notes_of("by_alias"), notes.c.position <= bindparam("last"))
_ORDERS_BY_ALIAS = Query(
    select(*log.c["position", "at", "entry"]).where(
        log.c.cluster == CLUSTER,
        among(log.c.position, _by_alias.order_by(notes.c.number.desc()).limit(bindparam("limit"))),
    ),
    prepare=False,
)


def orders_by_alias(as_of: AsOf, last: int, keys: Iterable[str], limit: int) -> list[Logged]:
    """The newest up to the position `last` that named the node by an alias that it had then."""
    rows = _ORDERS_BY_ALIAS.run(as_of.connection, cluster=as_of.cluster, keys=list(keys), last=last, limit=limit)
    return [Logged(position, at, decode_entry(text)) for position, at, text in rows]


_spells = table("fault_spells", *map(column, ("cluster", "node_key", "position", "code", "during")), schema=SCHEMA)
_SPELLS = Query(
    select(_spells.c.code, func.lower(_spells.c.during), func.upper(_spells.c.during))
    .where(_spells.c.cluster == CLUSTER, _spells.c.node_key == bindparam("key"), ~func.isempty(_spells.c.during))
    .order_by(_spells.c.position),
    prepare=False,
)


def fault_spells(as_of: AsOf, node_key: str) -> list[tuple[str, datetime, datetime | None]]:
    """The code, start and end of each time in which a fault showed at a level that keeps its node out."""
    return _SPELLS.run(as_of.connection, cluster=as_of.cluster, key=node_key).fetchall()


class LevelNote(NamedTuple):
    position: int  # the fault's
    at: datetime
    before: str | None  # both are None where release 0.1.0 stored the note
    after: str | None
    text: str
    message: str | None


_LEVEL_NOTES = Query(
    select(*notes.c["position", "at", "level_before", "level_after", "text", "message"])
    .where(_notes_of("level"), notes.c.position == any_(cast(bindparam("positions"), ARRAY(BigInteger))))
    .order_by(notes.c.number),
    prepare=False,
)


def level_notes(as_of: AsOf, keys: list[str], positions: list[int]) -> list[LevelNote]:
    """Every change of these faults' levels, oldest first."""
    rows = _LEVEL_NOTES.run(as_of.connection, cluster=as_of.cluster, keys=keys, positions=positions)
    return [LevelNote(*row) for row in rows]


_reports = select(
    log.c.position,
    *(json_field(log.c.entry, name).label(name) for name in ("device", "code")),
    func.coalesce(cast(json_field(log.c.entry, "count"), BigInteger), 1).label("count"),
).where(
    log.c.cluster == CLUSTER,
    log.c.position.between(bindparam("first"), bindparam("last")),
    log.c.type == "report",
    _has_any(log.c.entry),
    func.strpos(log.c.entry, field_text("assertion", "recover")) == 0,
    ~among(log.c.position, select(notes.c.position).where(_notes_of("late"))),
)
_counted = _reports.subquery("reports")
_REPORTS = Query(
    select(_counted.c.device, _counted.c.code, cast(func.sum(_counted.c["count"]), BigInteger)).group_by(
        _counted.c.device, _counted.c.code
    ),
    prepare=False,
)


def count_reports(
    connection: Connection, cluster: str, names: list[str], keys: list[str], first: int, last: int
) -> list[tuple[str | None, str, int]]:
    """For each device and code, the node's reports between two positions that were neither late nor a `recover`."""
    texts = [field_text("node", name) for name in names]
    return _REPORTS.run(connection, cluster=cluster, texts=texts, keys=keys, first=first, last=last).fetchall()
