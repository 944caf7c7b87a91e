"""Copies stored decisions to their streams. A stream's last entry says where to go on, so Redis may lose anything."""

from faultledger.store.connection.database import Connection
from faultledger.store.fold import decisions, folds
from faultledger.store.fold.streams import STREAM_LENGTH, Streams, StreamTail, stream_key

_BATCH = 2000
_BATCHES = 5  # in one call, so that a refill takes turns with other work
_MAX_SEQ = 2**63 - 1


class Diverged(Exception):
    """The stream holds what Postgres does not."""


def publish(connection: Connection, streams: Streams, cluster: str) -> bool | None:
    """True once both streams are up to date, False if there is more to do, None if publishing has stopped."""
    # Redis is read first: whatever another worker has published by then is already in Postgres.
    [(live, shadow)] = streams.tails([cluster])
    stored = folds.read_outbox(connection, cluster)
    if stored is None or stored.imported:
        return True
    try:
        backlogs = [
            _StreamBacklog(connection, cluster, False, live, stored.last_live),
            _StreamBacklog(connection, cluster, True, shadow, stored.last_shadow),
        ]
    except Diverged as problem:
        folds.record_publish_problem(connection, cluster, f"publishing has stopped: {problem}")
        return None
    short = [backlog.next - 1 for backlog in backlogs if not backlog.send(streams)]
    folds.record_published(connection, cluster, min(short, default=stored.decided))
    return not short


class _StreamBacklog:
    """One stream, and the decisions that it lacks."""

    def __init__(self, connection: Connection, cluster: str, shadow: bool, tail: StreamTail, last: int) -> None:
        self._connection, self._cluster, self._shadow, self._tail, self._last = connection, cluster, shadow, tail, last
        self._key = stream_key(cluster, shadow)
        self.next = self._find_start()

    def _find_start(self) -> int:
        seq = self._tail.seq
        if seq is None:
            raise Diverged(f"the Redis key {self._key} is a {self._tail.id}, not a stream: delete it")
        if self._tail.id == "0-0":
            if self._last <= STREAM_LENGTH:
                return 1
            return decisions.start_of_newest(self._connection, self._cluster, self._shadow, STREAM_LENGTH)
        seq = min(seq, _MAX_SEQ)
        stored = decisions.decisions_from(self._connection, self._cluster, self._shadow, seq, seq, 1)
        if stored and self._tail.id == f"{seq}-0" and self._tail.data in (stored[0][1], b""):
            return seq + 1
        if resync := decisions.resync_after(self._connection, self._cluster, seq):
            return resync
        how = "is ahead of Postgres" if seq > self._last else "differs from Postgres"
        raise Diverged(f"the stream {self._key} {how} at seq {seq}. If Postgres was restored, run `faultledger resync`")

    def send(self, streams: Streams) -> bool:
        """True if it is now up to date."""
        for _ in range(_BATCHES):
            if self.next > self._last:
                break
            batch = decisions.decisions_from(
                self._connection, self._cluster, self._shadow, self.next, self._last, _BATCH
            )
            if not batch or not streams.extend(self._key, self._tail, batch):
                break
            seq, data = batch[-1]
            self._tail, self.next = StreamTail(f"{seq}-0", data), seq + 1
        return self.next > self._last
