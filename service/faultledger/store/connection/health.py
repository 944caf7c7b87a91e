"""Why a Postgres that answers takes no writes. The causes name no host or path, since `/readyz` needs no token."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import psycopg

from faultledger.model.view_types import ClusterProblem
from faultledger.store.connection.database import AsyncConnection, ReadOnlyServer, session_of
from faultledger.store.connection.servers import Servers

DISK_FULL = "Postgres's disk is full: free some space, or enlarge it"
IN_RECOVERY = "Postgres is a read-only standby, and no primary answers: start the primary, or promote a standby"
READ_ONLY = "Postgres is read-only: default_transaction_read_only is on"
NO_STANDBY = "Postgres's commits wait for a synchronous standby: start one, or change synchronous_standby_names"

_STATE_SECONDS = 1.0
_DISK_SECONDS = 5.0  # how often the disk is tried, and for how long one failed write counts

_STATE = """
    SELECT pg_is_in_recovery(), current_setting('transaction_read_only') = 'on', EXISTS (
        SELECT FROM pg_stat_activity
        WHERE wait_event = 'SyncRep' AND datname = current_database() AND query_start < now() - interval '3 seconds')
"""
# An update may fit into a page that exists, and so proves nothing. This needs new space, for a temporary file of about
# 140 kB beside the tables, and needs no privilege and leaves nothing behind.
_SPILL = "SET LOCAL work_mem = 64; SET LOCAL temp_tablespaces = ''; SELECT count(*) FROM generate_series(1, 10000)"


@dataclass
class _LastProbe:
    state: str | None = None
    state_at: float = -math.inf
    disk_at: float = -math.inf


@cache
def _last_probe(servers: Servers) -> _LastProbe:
    return _LastProbe()


async def write_problem(connection: AsyncConnection) -> ClusterProblem | None:
    """However often it is asked, it asks Postgres once a second."""
    servers, now = session_of(connection).servers, time.monotonic()
    found = _last_probe(servers)
    if now > found.state_at + _STATE_SECONDS:
        found.state, found.state_at = await _state(connection), now
    if found.state is None and now > found.disk_at + _DISK_SECONDS:
        found.disk_at = now
        # The connection notes a full disk. A site's temp_file_limit says nothing of the disk.
        with suppress(psycopg.errors.DiskFull, psycopg.errors.ConfigurationLimitExceeded):
            async with connection.transaction():
                await connection.execute(_SPILL)
    cause = found.state or (DISK_FULL if now <= servers.disk_full_at + _DISK_SECONDS else None)
    return ClusterProblem("postgres", cause) if cause else None


async def _state(connection: AsyncConnection) -> str | None:
    [(in_recovery, read_only, waiting)] = await (await connection.execute(_STATE)).fetchall()
    if read_only:
        session_of(connection).found_read_only()
        return IN_RECOVERY if in_recovery else READ_ONLY
    return NO_STANDBY if waiting else None


def outage_cause(error: Exception) -> str:
    if isinstance(error, psycopg.errors.DiskFull):
        return DISK_FULL
    return "Postgres is read-only" if isinstance(error, ReadOnlyServer) else "Postgres is not available"
