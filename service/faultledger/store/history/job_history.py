"""`ledger.jobs` and `placements`: every job, running or ended, and its nodes. A fold's commit writes them."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Text, bindparam, cast, func, or_, select
from sqlalchemy.dialects.postgresql import ARRAY

from faultledger.store.connection.database import AsyncConnection, Connection
from faultledger.store.connection.sql import CLUSTER, Query, among
from faultledger.store.history.results import PastJob, PastJobs
from faultledger.store.ledger.timeline import NO_BOUND, UNTIL, AsOf
from faultledger_migrations.current.tables import jobs, placements

_newest = (
    select(*(jobs.c[name] for name in PastJob.__struct_fields__ if name != "user"), jobs.c.owner.label("user"))
    .where(jobs.c.cluster == CLUSTER, jobs.c.position < bindparam("before"))
    .order_by(jobs.c.position.desc())
    .limit(bindparam("limit"))
)
_text = func.lower(cast(bindparam("text"), Text))
_holds_text = or_(*(func.strpos(func.lower(each), _text) > 0 for each in jobs.c["job", "name", "owner", "account"]))
_ENDED = Query(_newest.where(jobs.c.ended_at.is_not(None), _holds_text), prepare=False)
_NAMED = Query(_newest.where(func.lower(jobs.c.job) == _text), prepare=False)
_ENDED_SINCE = Query(
    select(jobs.c.position)
    .where(jobs.c.cluster == CLUSTER, func.lower(jobs.c.job) == _text, jobs.c.ended_at >= bindparam("since"))
    .limit(1),
    prepare=False,
)
_last_on_nodes = (
    select(placements.c.job_position)
    .distinct()
    .where(placements.c.nodes.overlap(cast(bindparam("keys"), ARRAY(Text))))
    .where(placements.c.cluster == CLUSTER, placements.c.at <= UNTIL, placements.c.job_position < bindparam("before"))
    .order_by(placements.c.job_position.desc())
    .limit(bindparam("limit"))
)
_PLACED_ON = Query(_newest.where(among(jobs.c.position, _last_on_nodes)), prepare=False)


def _page(query: Query, connection: Connection, cluster: str, before: int, limit: int, **wanted: object) -> PastJobs:
    found = query.objects(connection, PastJob, cluster=cluster, before=before, limit=limit + 1, **wanted)
    return PastJobs(found[:limit], found[limit - 1].position if len(found) > limit else None)


def ended_jobs(connection: Connection, cluster: str, text: str, before: int, limit: int) -> PastJobs:
    """Those whose id, name, user or account holds the text."""
    return _page(_ENDED, connection, cluster, before, limit, text=text)


def jobs_named(connection: Connection, cluster: str, name: str, before: int, limit: int) -> PastJobs:
    """A name that was used again has several."""
    return _page(_NAMED, connection, cluster, before, limit, text=name)


async def all_named(connection: AsyncConnection, cluster: str, name: str) -> list[PastJob]:
    """Newest first."""
    rows = await _NAMED.rows_async(connection, cluster=cluster, text=name, before=NO_BOUND, limit=None)
    return [PastJob(**dict(zip(_newest.selected_columns.keys(), row, strict=True))) for row in rows]


def job_named(
    connection: Connection, cluster: str, name: str, position: int | None, at: datetime | None
) -> tuple[PastJob | None, PastJob | None, PastJob | None]:
    """The one at that position, or the one that had the id then, or the latest. Also those before and after it."""
    found = _NAMED.objects(connection, PastJob, cluster=cluster, text=name, before=NO_BOUND, limit=None)
    for later, job, earlier in zip([None, *found], found, [*found[1:], None], strict=False):
        if job.position == position if position is not None else not (at and earlier and job.started_at > at):
            return earlier, job, later
    return None, None, None


async def has_ended(connection: AsyncConnection, cluster: str, name: str, since: datetime) -> bool:
    return bool(await _ENDED_SINCE.rows_async(connection, cluster=cluster, text=name, since=since))


def jobs_placed_on(as_of: AsOf, keys: Collection[str], before: int, limit: int) -> PastJobs:
    return _page(_PLACED_ON, as_of.connection, as_of.cluster, before, limit, keys=list(keys), at=as_of.at)
