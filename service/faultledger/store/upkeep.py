"""What the sweep reads and writes: heartbeats, the survey of all clusters, health marks and pruning."""

from collections.abc import Mapping
from typing import NamedTuple

from faultledger.core.engine import ENGINE_VERSION
from faultledger.store.database import Connection

KEEP_KEYS = "8 days"
KEEP_CHANGES = 100_000  # positions; a cache that is further behind reloads in full
_PRUNE_BATCH = 10_000


class Survey(NamedTuple):
    cluster: str
    now: int  # log time
    imported: bool
    waiting_since: int | None  # when the oldest entry that is not folded was logged
    leased: bool
    engine: int
    next_due: int | None
    unrecorded: bool  # a stall or a clock jump is yet to be logged
    stalled: bool
    fold_problem: bool
    unpublished: bool  # as far as Postgres knows
    publish_problem: bool
    last_live: bytes
    last_shadow: bytes


_SURVEY = """
    SELECT c.name, ledger.to_micros(now() + k.skew), c.imported,
           (SELECT ledger.to_micros(l.at) FROM ledger.log l WHERE l.cluster = c.name AND l.position = f.position + 1),
           f.leased_to IS NOT NULL AND f.leased_until BETWEEN now() AND now() + interval '1 minute',
           f.engine, ledger.to_micros(f.next_due),
           c.skew <> k.skew OR coalesce(
               NOT c.stalled AND now() + k.skew - greatest(f.healthy_at, c.watched_from) > ledger.stall_after(), false),
           c.stalled, f.fold_problem IS NOT NULL, f.published < f.decided, f.publish_problem IS NOT NULL,
           coalesce((SELECT convert_to(decision, 'UTF8') FROM ledger.decisions
                     WHERE cluster = c.name AND seq = f.last_live), ''),
           coalesce((SELECT convert_to(decision, 'UTF8') FROM ledger.decisions
                     WHERE cluster = c.name AND seq = f.last_shadow), '')
    FROM ledger.clusters c JOIN ledger.folds f ON f.cluster = c.name, ledger.clock k
    WHERE NOT c.imported OR f.position < c.position
"""


def survey(connection: Connection) -> list[Survey]:
    return [Survey(*row) for row in connection.execute(_SURVEY, binary=True)]


def heartbeat(connection: Connection, worker: str) -> None:
    connection.execute(
        """INSERT INTO ledger.workers SELECT %s, %s, now() FROM set_config('synchronous_commit', 'off', true)
           ON CONFLICT (name) DO UPDATE SET seen_at = excluded.seen_at""",
        (worker, ENGINE_VERSION),
    )


def sign_off(connection: Connection, worker: str) -> None:
    connection.execute("DELETE FROM ledger.workers WHERE name = %s", (worker,))


def mark_healthy(connection: Connection, moments: Mapping[str, int]) -> None:
    """Never marks across a stall that the log has yet to record. A row that is busy is left for the next sweep."""
    connection.execute(
        """UPDATE ledger.folds f SET healthy_at = due.at
           FROM set_config('synchronous_commit', 'off', true), (
               SELECT f.cluster, m.at
               FROM (SELECT unnest(%s::text[]) AS cluster, ledger.from_micros(unnest(%s::bigint[])) AS at) m
               JOIN ledger.folds f USING (cluster) JOIN ledger.clusters c ON c.name = f.cluster
               WHERE coalesce(m.at > f.healthy_at + interval '0.5 seconds', true) AND NOT c.stalled
                 AND coalesce(m.at - greatest(f.healthy_at, c.watched_from) <= ledger.stall_after(), true)
               FOR NO KEY UPDATE OF f SKIP LOCKED) due
           WHERE f.cluster = due.cluster""",
        (list(moments), list(moments.values())),
    )


def prune(connection: Connection) -> bool:
    """Deletes a batch of what is no longer needed. True if there may be more."""
    connection.execute("DELETE FROM ledger.workers WHERE seen_at < now() - interval '1 hour'")
    keys = connection.execute(
        """DELETE FROM ledger.entry_keys WHERE ctid = ANY (ARRAY(
               SELECT ctid FROM ledger.entry_keys WHERE at < (SELECT ledger.now() - %s::interval)
               LIMIT %s FOR UPDATE SKIP LOCKED))""",
        (KEEP_KEYS, _PRUNE_BATCH),
        prepare=False,
    ).rowcount
    [(clusters,)] = connection.execute(
        """WITH due AS (
               SELECT cluster, pruned AS after, least(position - %(keep)s, pruned + 10 * %(keep)s) AS until
               FROM ledger.folds WHERE position - pruned > 2 * %(keep)s LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
           ), marked AS (
               UPDATE ledger.folds f SET pruned = due.until FROM due WHERE f.cluster = due.cluster
           ), deleted AS (
               DELETE FROM ledger.state_changes s USING due
               WHERE s.cluster = due.cluster AND s.position > due.after AND s.position <= due.until
           )
           SELECT count(*) FROM due""",
        {"keep": KEEP_CHANGES},
        prepare=False,
    ).fetchall()
    return keys == _PRUNE_BATCH or bool(clusters)
