"""`ledger.jobs`: every job, running or ended. A fold's commit writes it."""

from sqlalchemy import BigInteger, Text, any_, bindparam, cast, func, or_, select
from sqlalchemy.dialects.postgresql import ARRAY

from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Query
from faultledger.store.history.results import PastJob, PastJobs
from faultledger_migrations.current.tables import jobs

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
_AT = Query(_newest.where(jobs.c.position == any_(cast(bindparam("positions"), ARRAY(BigInteger)))), prepare=False)


def _page(query: Query, connection: Connection, cluster: str, before: int, limit: int, **wanted: object) -> PastJobs:
    found = query.objects(connection, PastJob, cluster=cluster, before=before, limit=limit + 1, **wanted)
    return PastJobs(found[:limit], found[limit - 1].position if len(found) > limit else None)


def ended_jobs(connection: Connection, cluster: str, text: str, before: int, limit: int) -> PastJobs:
    """Those whose id, name, user or account holds the text."""
    return _page(_ENDED, connection, cluster, before, limit, text=text)


def jobs_named(connection: Connection, cluster: str, name: str, before: int, limit: int) -> PastJobs:
    """A name that was used again has several."""
    return _page(_NAMED, connection, cluster, before, limit, text=name)


def jobs_at(connection: Connection, cluster: str, positions: list[int], before: int, limit: int) -> PastJobs:
    return _page(_AT, connection, cluster, before, limit, positions=positions)
