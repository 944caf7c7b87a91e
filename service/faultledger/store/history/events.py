"""`ledger.events`: what happened to each node and job. A fold's commit writes it.

A look-up by node is never prepared: a prepared plan knows no node, and might walk the primary key in search of one.
"""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

import msgspec
from sqlalchemy import BigInteger, Text, any_, bindparam, case, cast, delete, func, literal, or_, select
from sqlalchemy.dialects.postgresql import ARRAY, aggregate_order_by

from faultledger.errors import UserError
from faultledger.model.events import NAMINGS, TABULATED, AnswerReceived, Diagnosed, EventData, EventRecord, OrderGiven
from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Expression, Query, micros
from faultledger.store.history.results import PastJob, TimelineEvent
from faultledger.store.ledger.timeline import UNTIL, AsOf
from faultledger_migrations.current.tables import backfills, events, log

D = TypeVar("D", bound=EventData)

SENT = (OrderGiven.kind, AnswerReceived.kind)  # the kinds that each stand for an entry


class StoredEvent(NamedTuple):
    number: int
    at: datetime
    position: int
    kind: str
    text: str
    node_key: str | None
    device: str | None
    code: str | None
    job: str | None
    data: dict[str, Any] | None

    def read(self, kind: type[D]) -> D:
        return msgspec.convert(self.data, kind)

    def in_timeline(self) -> TimelineEvent:
        about = {name: getattr(self, name) for name in ("kind", "text", "device", "code", "job", "position")}
        return TimelineEvent(time=self.at, **about)


def is_among(column: Expression, kinds: Collection[str]) -> Expression:
    return column.in_([literal(kind) for kind in kinds])


_of_cluster = events.c.cluster == CLUSTER
_keys = cast(bindparam("keys"), ARRAY(Text))
# The log keeps an answer's sender beside the entry, where the fold does not see it.
_sender = select(log.c.sent_by).where(log.c.cluster == events.c.cluster, log.c.position == events.c.position)
_is_result = (events.c.kind == AnswerReceived.kind) & (events.c.data.op("->>")(literal("type")) != "claim")
_reporter = case((_is_result, _sender.scalar_subquery() + " reported that "))
_stored = select(
    *(
        func.concat(_reporter, events.c.text).label(name) if name == "text" else events.c[name]
        for name in StoredEvent._fields
    )
).where(_of_cluster, events.c.at <= UNTIL)

_kinds, _positions = cast(bindparam("kinds"), ARRAY(Text)), cast(bindparam("positions"), ARRAY(BigInteger))
_OF_NODES = Query(
    _stored.where(
        events.c.node_key == any_(_keys),
        or_(_kinds.is_(None), events.c.kind == any_(_kinds)),
        or_(_positions.is_(None), events.c.position == any_(_positions)),
    ).order_by(events.c.at, events.c.number),
    prepare=False,
)


def events_of(
    as_of: AsOf, keys: Collection[str], *, kinds: list[str] | None = None, positions: list[int] | None = None
) -> list[StoredEvent]:
    """All under these node keys, oldest first."""
    wanted = {"keys": list(keys), "kinds": kinds, "positions": positions}
    return _OF_NODES.objects(as_of.connection, StoredEvent, cluster=as_of.cluster, at=as_of.at, **wanted)


_newest = (
    _stored.where(~is_among(events.c.kind, TABULATED))
    .order_by(events.c.at.desc(), is_among(events.c.kind, SENT), events.c.number.desc())
    .limit(bindparam("limit"))
)
_NEWEST_OF_NODE = Query(_newest.where(events.c.node_key == bindparam("key")), prepare=False)
_NEWEST_OF_JOB = Query(
    _newest.where(func.lower(events.c.job) == func.lower(bindparam("job")), events.c.at >= bindparam("since")),
    prepare=False,
)


def newest_of_node(as_of: AsOf, key: str, limit: int) -> list[StoredEvent]:
    """Those that a timeline shows, in its order."""
    connection, cluster, at = as_of
    return _NEWEST_OF_NODE.objects(connection, StoredEvent, cluster=cluster, at=at, key=key, limit=limit)


def newest_of_job(as_of: AsOf, job: PastJob, limit: int) -> list[StoredEvent]:
    """Those under its id, from its start to the moment."""
    wanted = {"cluster": as_of.cluster, "at": as_of.at, "job": job.job, "since": job.started_at, "limit": limit}
    return _NEWEST_OF_JOB.objects(as_of.connection, StoredEvent, **wanted)


_DIAGNOSES = Query(
    _stored.where(func.lower(events.c.job) == func.lower(bindparam("job")), events.c.kind == Diagnosed.kind)
    .order_by(events.c.at.desc(), events.c.number.desc())
    .limit(bindparam("limit")),
    prepare=False,
)


def diagnoses_of_job(as_of: AsOf, job: str, limit: int) -> list[StoredEvent]:
    return _DIAGNOSES.objects(as_of.connection, StoredEvent, cluster=as_of.cluster, at=as_of.at, job=job, limit=limit)


def namings(in_period: Expression) -> Query:
    """The rows of `NamedNode`, the most often named first."""
    counts = [func.count().filter(events.c.kind == kind).label(kind) for kind in NAMINGS]
    latest_first = aggregate_order_by(events.c.text, events.c.number.desc())
    return Query(
        select(
            events.c.node_key.label("node"),
            *counts,
            func.count(func.lower(events.c.job).distinct()).label("jobs"),
            func.max(events.c.at).label("last_at"),
            func.array_agg(latest_first)[1].label("last"),
        )
        .where(_of_cluster, is_among(events.c.kind, NAMINGS), events.c.node_key.is_not(None), in_period)
        .group_by(events.c.node_key)
        .order_by(counts[0].desc(), func.count().desc(), events.c.node_key),
        prepare=False,
    )


_PAGE = Query(
    select(*(micros(each).label("at") if each.name == "at" else each for each in events.c[StoredEvent._fields]))
    .where(_of_cluster, events.c.number > bindparam("after"))
    .order_by(events.c.number)
    .limit(bindparam("limit"))
)
_CLEAR = Query(delete(events).where(_of_cluster, events.c.number > bindparam("after")))


def events_after(connection: Connection, cluster: str, after: int, limit: int) -> list[EventRecord]:
    return _PAGE.objects(connection, EventRecord, cluster=cluster, after=after, limit=limit)


def clear_events(connection: Connection, cluster: str, after: int) -> None:
    _CLEAR.run(connection, cluster=cluster, after=after)


class HistoryIncomplete(UserError):
    pass


_IS_FILLING_IN = Query(select(backfills.c.cluster).where(backfills.c.cluster == CLUSTER))


def is_filling_in(connection: Connection, cluster: str) -> bool:
    return _IS_FILLING_IN.value(connection, cluster=cluster) is not None


def require_whole_history(connection: Connection, cluster: str) -> None:
    if is_filling_in(connection, cluster):
        raise HistoryIncomplete(
            f"the history of {cluster!r} from before the upgrade is not filled in yet: "
            "wait for `faultledger migrate` to end, or run it again"
        )
