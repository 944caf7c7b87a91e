"""`ledger.jobs`: every job, running or ended. A fold's commit writes it."""

from collections.abc import Sequence

from sqlalchemy import Text, any_, bindparam, cast, func, or_, select
from sqlalchemy.dialects.postgresql import ARRAY

from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Query
from faultledger.store.history.results import PastJob
from faultledger_migrations.schema import jobs

_newest = (
    select(*(jobs.c[name] for name in PastJob.__struct_fields__ if name != "user"), jobs.c.owner.label("user"))
    .where(jobs.c.cluster == CLUSTER)
    .order_by(jobs.c.position.desc())
    .limit(bindparam("limit"))
)
_text = func.lower(cast(bindparam("text"), Text))
_searched = jobs.c["job", "name", "owner", "account"]
_ENDED = Query(
    _newest.where(jobs.c.ended_at.is_not(None), or_(*(func.strpos(func.lower(each), _text) > 0 for each in _searched))),
    prepare=False,
)
_names = select(func.lower(func.unnest(cast(bindparam("names"), ARRAY(Text))))).scalar_subquery()
_NAMED = Query(_newest.where(func.lower(jobs.c.job) == any_(func.array(_names))), prepare=False)


def ended_jobs(connection: Connection, cluster: str, text: str, limit: int) -> list[PastJob]:
    """Those whose id, name, user or account holds the text. Newest first."""
    return _ENDED.objects(connection, PastJob, cluster=cluster, text=text, limit=limit)


def jobs_named(connection: Connection, cluster: str, names: Sequence[str], limit: int | None) -> list[PastJob]:
    """Newest first. A name that was used again has several."""
    return _NAMED.objects(connection, PastJob, cluster=cluster, names=list(names), limit=limit)
