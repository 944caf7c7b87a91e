"""`ledger.decisions`, read as the outbox of the streams, page by page, and for `explain`. A fold's commit writes it."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
import psycopg
from sqlalchemy import (
    BigInteger,
    Boolean,
    Text,
    and_,
    any_,
    bindparam,
    cast,
    column,
    false,
    func,
    insert,
    select,
    true,
    tuple_,
)
from sqlalchemy.dialects.postgresql import JSON

from faultledger.model.decisions import DecisionJson
from faultledger.model.output import Issued
from faultledger.store.connection.database import AsyncConnection, Connection
from faultledger.store.connection.sql import CLUSTER, Expression, Query, json_field, seconds, utf8
from faultledger.store.fold.folds import last_decided
from faultledger.store.ledger.log import PAGE_BYTES, LogPage
from faultledger.store.ledger.timeline import AsOf, Timeline
from faultledger_migrations.current.tables import Time, clusters, decisions, folds, log

_NODE_PAGE = 100
_TIMELINE = Timeline(decisions, "seq", "at")

_seq = decisions.c.seq
_of_cluster = decisions.c.cluster == CLUSTER
# A statement for each stream, not a parameter, so that the planner can use the partial index. None is both streams.
_IN_STREAM = {None: true(), True: decisions.c.shadow, False: ~decisions.c.shadow}
_texts = select(_seq, utf8(decisions.c.decision)).where(_of_cluster)
_range = _texts.where(_seq.between(bindparam("first"), bindparam("last"))).order_by(_seq).limit(bindparam("limit"))
_RANGE = {shadow: Query(_range.where(condition), binary=True) for shadow, condition in _IN_STREAM.items()}


def _page(in_stream: Expression) -> Query:
    size = func.octet_length(decisions.c.decision)
    before = func.sum(size).over(order_by=_seq, rows=(None, 0)) - size
    rows = (
        _range.with_only_columns(_seq, decisions.c.decision, before.label("before")).where(in_stream).subquery("page")
    )
    return Query(
        select(rows.c.seq, utf8(rows.c.decision)).where(rows.c.before < PAGE_BYTES).order_by(rows.c.seq), binary=True
    )


_PAGE = {shadow: _page(condition) for shadow, condition in _IN_STREAM.items()}


def decisions_from(
    connection: Connection, cluster: str, shadow: bool | None, first: int, last: int, limit: int
) -> list[tuple[int, bytes]]:
    return _RANGE[shadow].run(connection, cluster=cluster, first=first, last=last, limit=limit).fetchall()


async def decisions_after(
    connection: AsyncConnection, cluster: str, after: int, limit: int, shadow: bool | None
) -> LogPage:
    """`next` is below `after` only if the cursor is past the end. After a resync, `seq` has a gap."""
    decided = await last_decided(connection, cluster)
    if decided <= after:
        return LogPage([], decided)
    rows = await _PAGE[shadow].rows_async(connection, cluster=cluster, first=after + 1, last=decided, limit=limit)
    is_cut_short = len(rows) == limit or sum(len(text) for _, text in rows) >= PAGE_BYTES
    return LogPage([text for _, text in rows], rows[-1][0] if is_cut_short else decided)


_CAUSED = Query(
    _texts.where(decisions.c.position.between(bindparam("first"), bindparam("last")), ~decisions.c.by_timer),
    binary=True,
)


async def decisions_caused(connection: AsyncConnection, cluster: str, first: int, last: int) -> list[bytes]:
    """Those of the entries at these positions, without the timers that merely fell due before them."""
    return [text for _, text in sorted(await _CAUSED.rows_async(connection, cluster=cluster, first=first, last=last))]


_LAST_SEQ_AT = Query(
    select(_seq)
    .where(_of_cluster, decisions.c.position <= bindparam("position"))
    .order_by(decisions.c.position.desc(), _seq.desc())
    .limit(1)
)


def last_seq_at(connection: Connection, cluster: str, position: int) -> int:
    return int(_LAST_SEQ_AT.value(connection, cluster=cluster, position=position) or 0)


_nth_newest = select(_seq).where(_of_cluster).order_by(_seq.desc()).offset(bindparam("skip")).limit(1)
_NTH_NEWEST = {shadow: Query(_nth_newest.where(condition)) for shadow, condition in _IN_STREAM.items()}
_RESYNC_AFTER = Query(
    select(func.min(_seq)).where(_of_cluster, decisions.c.action == "resync", _seq > bindparam("seq"))
)


def start_of_newest(connection: Connection, cluster: str, shadow: bool, count: int) -> int:
    return int(_NTH_NEWEST[shadow].value(connection, cluster=cluster, skip=count - 1) or 1)


def resync_after(connection: Connection, cluster: str, seq: int) -> int | None:
    found: int | None = _RESYNC_AFTER.value(connection, cluster=cluster, seq=seq)
    return found


_next = (
    select(decisions.c.at, decisions.c.position)
    .where(decisions.c.cluster == folds.c.cluster, _seq > folds.c.published)
    .order_by(_seq)
    .limit(1)
    .lateral("unpublished")
)
_OLDEST_UNPUBLISHED = Query(
    select(folds.c.cluster, seconds(func.ledger.now() - func.greatest(_next.c.at, log.c.at)))
    .join_from(folds, clusters, and_(clusters.c.name == folds.c.cluster, ~clusters.c.imported))
    .join(_next, true())
    .outerjoin(log, and_(log.c.cluster == folds.c.cluster, log.c.position == _next.c.position))
)


async def oldest_unpublished(connection: AsyncConnection) -> dict[str, float]:
    """For each live cluster that has a decision to publish, the seconds since the entry that led to it was logged."""
    return dict(await _OLDEST_UNPUBLISHED.rows_async(connection))


class StoredDecision(NamedTuple):
    seq: int
    at: datetime
    position: int
    by_timer: bool
    node_key: str | None
    decision: DecisionJson


_stored = select(
    *decisions.c["seq", "at", "position", "by_timer", "node_key"], cast(decisions.c.decision, JSON).label("decision")
).where(_of_cluster)
_ONE = Query(_stored.where(_seq == bindparam("seq")))
# A prepared plan knows no node, and might walk the primary key in search of one.
_OF_NODE = Query(
    _stored.where(decisions.c.node_key == bindparam("key"), _seq <= bindparam("last"))
    .order_by(_seq.desc())
    .limit(_NODE_PAGE),
    prepare=False,
)


def find_decision(connection: Connection, cluster: str, seq: int) -> StoredDecision | None:
    row = _ONE.run(connection, cluster=cluster, seq=seq).fetchone()
    return StoredDecision(*row) if row else None


_IN_SHADOW = Query(_stored.where(decisions.c.shadow, decisions.c.action == any_(bindparam("actions"))).order_by(_seq))


def shadow_decisions(connection: Connection, cluster: str, actions: Sequence[str]) -> list[StoredDecision]:
    return _IN_SHADOW.objects(connection, StoredDecision, cluster=cluster, actions=list(actions))


_REASONS = Query(
    select(_seq, json_field(decisions.c.decision, "reason")).where(_of_cluster, _seq == any_(bindparam("seqs")))
)


def reasons_of(connection: Connection, cluster: str, seqs: list[int]) -> dict[int, str | None]:
    return dict(_REASONS.run(connection, cluster=cluster, seqs=seqs).fetchall())


def decisions_of(as_of: AsOf, node_key: str) -> Iterator[StoredDecision]:
    """Newest first."""
    last = _TIMELINE.last_key(as_of)
    while page := _OF_NODE.objects(as_of.connection, StoredDecision, cluster=as_of.cluster, key=node_key, last=last):
        yield from page
        last = page[-1].seq - 1


_fields = (
    func.json_to_record(cast(decisions.c.decision, JSON))
    .table_valued(column("seq", BigInteger), column("time", Time), column("action", Text), column("shadow", Boolean))
    .render_derived("fields", with_types=True)
)
_columns_disagree = tuple_(*decisions.c["seq", "at", "action", "shadow"]).is_distinct_from(
    tuple_(*_fields.c["seq", "time", "action"], func.coalesce(_fields.c.shadow, false()))
)
_to_prove = and_(_of_cluster, decisions.c.position > bindparam("after"), _seq <= bindparam("last"))
_FIRST_ALTERED = Query(select(func.min(_seq)).join_from(decisions, _fields, true()).where(_to_prove, _columns_disagree))
_COUNT = Query(select(func.count()).where(_to_prove))


def count_decisions(connection: Connection, cluster: str, after: int, last: int) -> int:
    """Those of the entries after the position `after`, up to the seq `last`."""
    return int(_COUNT.value(connection, cluster=cluster, after=after, last=last))


def first_altered_decision(connection: Connection, cluster: str, after: int, last: int) -> int | None:
    """The first of the same ones whose columns disagree with its JSON."""
    try:
        seq: int | None = _FIRST_ALTERED.value(connection, cluster=cluster, after=after, last=last)
    except psycopg.DataError:
        return None  # not JSON at all, which the comparison with the log will meet and name
    return seq


_numbered = (
    select(
        *decisions.c["seq", "action", "position"],
        (func.coalesce(func.lag(_seq).over(order_by=_seq), 0) + 1).label("due"),
    )
    .where(_of_cluster)
    .subquery()
)
_FIRST_GAP = Query(
    select(func.min(_numbered.c.due)).where(
        _numbered.c.seq > _numbered.c.due,
        _numbered.c.action != "resync",
        _numbered.c.position > select(func.ledger.dropped_until(CLUSTER)).scalar_subquery(),
    )
)


def first_gap_in_decisions(connection: Connection, cluster: str) -> int | None:
    """Only a `resync` leaves numbers out, and `archive --drop-records`."""
    seq: int | None = _FIRST_GAP.value(connection, cluster=cluster)
    return seq


_RESTORE = Query(
    insert(decisions)
    .values({each.name: bindparam(each.name) for each in decisions.c})
    .values(at=func.ledger.from_micros(bindparam("micros")))
)


def restore_decisions(connection: Connection, cluster: str, missing: Sequence[Issued]) -> None:
    rows = (
        {
            "cluster": cluster,
            "seq": issued.seq,
            "micros": issued.at,
            "position": issued.position,
            "by_timer": issued.by_timer,
            "node_key": issued.node_key,
            "shadow": issued.decision.shadow,
            "action": issued.decision.action,
            "decision": msgspec.json.encode(issued.decision).decode(),
        }
        for issued in missing
    )
    connection.cursor().executemany(_RESTORE.sql, rows)
