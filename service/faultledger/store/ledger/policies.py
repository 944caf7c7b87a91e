"""The last policy that a cluster has logged, which is the one in force once the fold has caught up."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import BigInteger, Text, cast, func, literal, select, union_all

from faultledger.store.connection.database import AsyncConnection, Connection
from faultledger.store.connection.sql import CLUSTER, Query, json_field
from faultledger_migrations.current.tables import folds, log, state


class LoggedPolicy(Struct):
    user: dict[str, Any]
    defaults: dict[str, Any] | None


def _last_policy() -> Query:
    """One statement, so that no fold in between hides an entry. It also runs on every earlier version's tables."""
    folded = select(folds.c.position).where(folds.c.cluster == CLUSTER).scalar_subquery()
    skips = log.alias("skips")
    skipped = select(cast(json_field(skips.c.entry, "target"), BigInteger)).where(
        skips.c.cluster == CLUSTER, skips.c.type == "skip", skips.c.position > folded
    )
    unfolded = select(log.c.position, log.c.entry).where(
        log.c.cluster == CLUSTER, log.c.type == "policy", log.c.position > folded, log.c.position.not_in(skipped)
    )
    # The entry of the policy in force may have been archived.
    in_force = select(literal(0), state.c.value).where(state.c.cluster == CLUSTER, state.c.kind == "policy")
    both = union_all(unfolded, in_force).subquery("both")
    return Query(select(both.c.position, both.c.entry).order_by(both.c.position.desc()).limit(1))


_LAST_POLICY = _last_policy()


def _decoded(rows: list[tuple[int, str]]) -> LoggedPolicy:
    if not rows:
        return LoggedPolicy({}, None)
    [(position, text)] = rows
    stored = msgspec.json.decode(text)
    return LoggedPolicy(stored["policy" if position else "user"], stored.get("defaults"))


def last_policy(connection: Connection, cluster: str) -> LoggedPolicy:
    return _decoded(_LAST_POLICY.run(connection, cluster=cluster).fetchall())


async def last_policy_async(connection: AsyncConnection, cluster: str) -> LoggedPolicy:
    return _decoded(await _LAST_POLICY.rows_async(connection, cluster=cluster))


_LOCK = Query(
    select(
        func.set_config("idle_in_transaction_session_timeout", "30s", True),  # a frozen process must not keep it
        func.pg_advisory_xact_lock(func.hashtextextended(cast(CLUSTER, Text) + " policy", 0)),
    )
)


@asynccontextmanager
async def policy_lock(connection: AsyncConnection, cluster: str) -> AsyncIterator[None]:
    """Held from reading the last policy until the next is logged. Other appends do not wait for it."""
    async with connection.transaction():
        await _LOCK.run_async(connection, cluster=cluster)
        yield
