"""The writes of `import`, `rebuild` and `archive`."""

from collections.abc import Iterable, Sequence
from datetime import datetime

import msgspec
from msgspec import Struct

from faultledger.errors import UserError
from faultledger.model.entries import Entry, encode_entry, type_of
from faultledger.model.output import Issued
from faultledger.model.times import to_datetime
from faultledger.store.clusters import check_cluster_name
from faultledger.store.database import Connection

DELETE_BATCH = 50_000
# Each table of audit records, and the column that says when a row began.
_RECORDS = {
    "faults": "opened_at",
    "outages": "started_at",
    "jobs": "started_at",
    "recoveries": "opened_at",
    "notes": "at",
}


class Archive(Struct, kw_only=True):
    cluster: str
    file: str
    first_position: int
    position: int
    first_at: datetime
    at: datetime
    seq: int


def check_cluster_is_new(connection: Connection, cluster: str) -> None:
    check_cluster_name(cluster)
    if connection.execute("SELECT FROM ledger.clusters WHERE name = %s", [cluster]).rowcount:
        raise _taken(cluster)


def _taken(cluster: str) -> UserError:
    return UserError(f"the cluster {cluster!r} exists already, and import makes a new one: choose another --cluster")


def store_history(connection: Connection, cluster: str, log: Iterable[tuple[int, Entry]]) -> int:
    """Makes an imported cluster of (at, entry) pairs, all or nothing, and gives their number."""
    with connection.transaction():
        opened = connection.execute("SELECT ledger.create_cluster(%s, true, now(), '{}', '{}')", [cluster])
        if opened.fetchone() != (True,):
            raise _taken(cluster)
        connection.execute(
            "CREATE TEMPORARY TABLE history (position bigint, at timestamptz, type text, entry text) ON COMMIT DROP"
        )
        position = at = 0
        with connection.cursor().copy("COPY history FROM STDIN") as copy:
            for position, (at, entry) in enumerate(log, 1):
                copy.write_row((position, to_datetime(at), type_of(entry), encode_entry(entry).decode()))
        connection.execute(
            """INSERT INTO ledger.log (cluster, position, at, type, entry, checksum)
               SELECT %s, position, at, type, entry, ledger.checksum(position, at, entry) FROM history""",
            [cluster],
        )
        connection.execute(
            "UPDATE ledger.clusters SET position = %s, at = %s WHERE name = %s", [position, to_datetime(at), cluster]
        )
    return position


def folded_position(connection: Connection, cluster: str, *, lock: bool = False) -> int:
    """With `lock`, no fold of this cluster commits until the transaction ends."""
    if lock:
        connection.execute("SET LOCAL idle_in_transaction_session_timeout = '30s'")
    query = "SELECT position FROM ledger.folds WHERE cluster = %s" + " FOR UPDATE" * lock
    [(position,)] = connection.execute(query, [cluster]).fetchall()
    return int(position)


def clear_derived(connection: Connection, cluster: str, after: datetime | None, next_due: int | None) -> None:
    """Keeps the records that began up to `after`, whose entries are archived. The new epoch voids every cache."""
    connection.execute(
        """UPDATE ledger.folds SET epoch = gen_random_uuid(), next_due = ledger.from_micros(%s), fold_problem = NULL
           WHERE cluster = %s""",
        [next_due, cluster],
    )
    connection.execute("DELETE FROM ledger.state WHERE cluster = %s", [cluster])
    for table, began in _RECORDS.items():
        query = f"DELETE FROM ledger.{table} WHERE cluster = %s AND {began} > coalesce(%s::timestamptz, '-infinity')"
        connection.execute(query, [cluster, after])


def restore_decisions(connection: Connection, cluster: str, missing: Sequence[Issued]) -> None:
    connection.cursor().executemany(
        """INSERT INTO ledger.decisions (cluster, seq, at, position, by_timer, node_key, shadow, action, decision)
           VALUES (%s, %s, ledger.from_micros(%s), %s, %s, %s, %s, %s, %s)""",
        (
            (cluster, *columns, bool(body.get("shadow")), body["action"], msgspec.json.encode(body).decode())
            for *columns, body in missing
        ),
    )


def store_archive(
    connection: Connection, archive: Archive, policies: Sequence[Entry], state: dict[tuple[str, str], bytes]
) -> None:
    with connection.transaction():
        connection.execute(
            """INSERT INTO ledger.archives (cluster, position, first_at, at, seq, file, policies)
               VALUES (%(cluster)s, %(position)s, %(first_at)s, %(at)s, %(seq)s, %(file)s, %(policies)s)""",
            msgspec.structs.asdict(archive) | {"policies": encode_entry(policies).decode()},
        )
        connection.execute("DELETE FROM ledger.archived_state WHERE cluster = %s", [archive.cluster])
        with connection.cursor().copy("COPY ledger.archived_state (cluster, kind, key, value) FROM STDIN") as copy:
            for (kind, key), value in state.items():
                copy.write_row((archive.cluster, kind, key, value.decode()))


def delete_archived(connection: Connection, cluster: str) -> None:
    """Deletes the entries that a stored archive covers, oldest first. It can be cut short and run again."""
    [(first, last)] = connection.execute(
        """SELECT (SELECT min(position) FROM ledger.log WHERE cluster = %(cluster)s), max(position)
           FROM ledger.archives WHERE cluster = %(cluster)s""",
        {"cluster": cluster},
    ).fetchall()
    if first is None or last is None or first > last:
        return
    connection.execute("UPDATE ledger.clusters SET archived = %s WHERE name = %s", [last, cluster])
    for start in range(first, last + 1, DELETE_BATCH):
        with connection.transaction():
            connection.execute("SET LOCAL faultledger.archiving = on")
            connection.execute(
                "DELETE FROM ledger.log WHERE cluster = %s AND position BETWEEN %s AND %s",
                [cluster, start, min(last, start + DELETE_BATCH - 1)],
            )
