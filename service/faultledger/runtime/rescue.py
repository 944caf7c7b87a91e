"""An operator's two ways out: `resync` after a restore, and `skip` for an entry that breaks the fold."""

import redis

from faultledger.errors import UserError
from faultledger.model.entries import Resync, Skip
from faultledger.store.admin.clusters import ImportedCluster, UnknownCluster
from faultledger.store.connection.database import connect, describe
from faultledger.store.fold import folds
from faultledger.store.fold.streams import Streams, connect_redis
from faultledger.store.ledger.log import append_entries, log_skip, type_at

# Decisions that a restore lost may have been read over REST and never published, so the stream is no upper bound.
RESYNC_MARGIN = 1_000_000
_MAX_SEQ = 2**53  # what every JSON reader holds exactly
_QUERY_TIMEOUT = 10


def resync(database_url: str, redis_url: str, cluster: str, actor: str | None = None, past: int | None = None) -> int:
    """Gives the new entry's position. `past` is the highest `seq` that any consumer has seen, if that is known."""
    seen = [past or 0]
    if past is None and not redis_url:
        raise UserError("resync needs Redis, or `past`: the highest seq that any consumer has seen")
    try:
        if redis_url:
            with connect_redis(redis_url) as client:
                seen += [tail.seq or 0 for tail in Streams(client).tails([cluster])[0]]
    except redis.RedisError as error:
        if past is None:
            raise UserError(
                f"cannot read the stream ({describe(error)}): start Redis, or give `past`, the highest seq ever seen"
            ) from None
    with connect(database_url, query_timeout=_QUERY_TIMEOUT) as connection:
        stored = folds.read_outbox(connection, cluster)
        if stored is None:
            raise UnknownCluster(cluster)
        beyond = max(stored.decided, *seen) + RESYNC_MARGIN
        if min(seen) < 0 or beyond >= _MAX_SEQ:
            raise UserError(f"seq must stay between 0 and {_MAX_SEQ}")
        return append_entries(connection, cluster, Resync(past=beyond, actor=actor)).position


def skip(database_url: str, cluster: str, position: int, actor: str | None = None, reason: str | None = None) -> int:
    """Gives the new entry's position."""
    with connect(database_url, query_timeout=_QUERY_TIMEOUT) as connection:
        stored = folds.read_outbox(connection, cluster)
        if stored is not None and stored.imported:
            raise ImportedCluster(cluster)
        end = folds.positions(connection, cluster).logged
        if not 1 <= position <= end:
            raise UserError(f"there is no position {position}: the log ends at {end}")
        if (kind := type_at(connection, cluster, position)) in ("engine", "skip"):
            raise UserError(f"position {position} is of type {kind!r}, which cannot be skipped")
        logged = log_skip(connection, cluster, Skip(target=position, actor=actor, reason=reason))
        if logged is None:
            raise UserError(f"position {position} is already folded, and its decisions are never rewritten")
        return logged
