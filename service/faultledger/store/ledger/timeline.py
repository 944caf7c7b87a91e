"""Finds a moment in a table that has no index on time, by bisecting a key that already rises with time."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import BigInteger, Table, bindparam, case, cast, func, literal, select, true

from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Query
from faultledger_migrations.current.tables import Time

NO_BOUND = 2**63 - 1
# The parameter `at` as an upper bound, where None is no bound.
UNTIL = func.coalesce(cast(bindparam("at"), Time), literal("infinity"))


class AsOf(NamedTuple):
    """One cluster's records up to a moment, or with `at` None all of them."""

    connection: Connection
    cluster: str
    at: datetime | None = None


class Timeline:
    def __init__(self, table: Table, key: str, time: str) -> None:
        keys, of_cluster = table.c[key], table.c.cluster == CLUSTER
        whole = select(cast(0, BigInteger).label("low"), func.coalesce(func.max(keys), 0).label("high"))
        halves = whole.where(of_cluster).cte("halves", recursive=True)
        low, high = halves.c.low, halves.c.high
        middle = high - (high - low) // 2
        probe = (
            select((table.c[time] <= bindparam("at")).label("early"))
            .where(of_cluster, keys >= middle)
            .order_by(keys)
            .limit(1)
            .correlate(halves)
            .lateral("probe")
        )
        half = select(case((probe.c.early, middle), else_=low), case((probe.c.early, high), else_=middle - 1))
        halves = halves.union_all(half.select_from(halves.join(probe, true())).where(low < high))
        self._query = Query(select(func.max(halves.c.low)))

    def last_key(self, as_of: AsOf) -> int:
        """A key that no row up to the moment exceeds, and that every later row does."""
        if as_of.at is None:
            return NO_BOUND
        return int(self._query.value(as_of.connection, cluster=as_of.cluster, at=as_of.at))
