"""`ledger.log` and `ledger.entry_keys`: appending to a cluster's log, and reading it."""

from collections.abc import Generator, Iterator, Sequence
from datetime import datetime
from hashlib import blake2b
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar
from uuid import UUID
from zlib import crc32

import msgspec
from sqlalchemy import (
    BigInteger,
    Interval,
    Select,
    any_,
    bindparam,
    case,
    cast,
    column,
    delete,
    func,
    or_,
    select,
    union_all,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSON, JSONB

from faultledger.model.entries import Entry, PolicyChange, Report, Skip, Void, decode_entry, encode_entry, type_of
from faultledger.model.names import device_key, name_key
from faultledger.model.times import iso
from faultledger.store.admin.clusters import ImportedCluster, UnknownCluster
from faultledger.store.connection import wire
from faultledger.store.connection.database import AsyncConnection, Connection
from faultledger.store.connection.sql import CLUSTER, Query, among, json_field, seconds
from faultledger.store.ledger import clock
from faultledger.store.ledger.timeline import UNTIL, AsOf, Timeline
from faultledger_migrations.current.tables import Time, archives, entry_keys, folds, log

E = TypeVar("E", bound=msgspec.Struct)

ACCEPTED, DUPLICATE, CONFLICT = "a", "d", "c"
# The answer has a byte an entry. It must fit the socket's buffer, or a frozen client would hold up the commit.
MAX_APPEND = 20_000
PAGE_BYTES = 8 * 1024 * 1024
KEEP_KEYS = "8 days"
TIMELINE = Timeline(log, "position", "at")

_PAGE_CHUNK = 250
# The API copies a page several times, and serves nobody else meanwhile. Ordinary entries may still fill their `limit`.
_SHORT_PAGE_BYTES = 2 * 1024 * 1024
_ORDINARY_ENTRY_BYTES = 800
_PRUNE_BATCH = 10_000
_KEY_HASH, _CONTENT_HASH = blake2b(digest_size=12), blake2b(digest_size=8)  # a copy costs less than a new one
_encode_sorted = msgspec.json.Encoder(order="deterministic").encode
_APPEND = "SELECT * FROM ledger.append(%s, %s, %s, %s, %s, %s, %s, %s::bigint, %s::bigint, %s::bigint, %s)"
# Bounded in bytes, and by position and not by LIMIT, so that no plan sorts the whole backlog. An entry's length is
# known without reading it. The time and the text come as they are stored: converting them is 40% of a read.
# `migrate --dry-run` reads tables that have no `sent_by` yet.
_READ_AS = """
    SELECT position, timestamptz_send(at), textsend({text}), position = ANY (ARRAY(
        SELECT (entry::json ->> 'target')::bigint FROM ledger.log
        WHERE cluster = %(cluster)s AND type = 'skip' AND position > %(after)s))
    FROM (
        SELECT *,
            sum(octet_length(entry)) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) - octet_length(entry) AS before
        FROM ledger.log WHERE cluster = %(cluster)s AND position > %(after)s AND position < %(limit)s + (
            SELECT position FROM ledger.log WHERE cluster = %(cluster)s AND position > %(after)s
            ORDER BY position LIMIT 1)
    ) page WHERE before < %(most_bytes)s
    ORDER BY position
"""
_READ = _READ_AS.format(text="entry")
# Engine version 1 refuses the field, and must be able to prove the part of an export that it folded.
_READ_WITH_SENDERS = _READ_AS.format(
    text="""CASE WHEN sent_by IS NOT NULL AND (SELECT engine <> 1 FROM ledger.folds WHERE cluster = %(cluster)s)
        AND position > (SELECT coalesce(max(position), 0) FROM ledger.seals WHERE cluster = %(cluster)s AND engine = 1)
        THEN left(entry, -1) || ',"sent_by":' || to_json(sent_by) || '}' ELSE entry END"""
)


class Prepared(msgspec.Struct, gc=False):
    type: str
    text: bytes
    key: bytes | None = None  # a uuid, for an entry with an id
    digest: bytes | None = None  # a bigint, of that entry's content
    sent_by: str = ""  # a token's name has no space


class Appended(NamedTuple):
    position: int  # the end of the log; the accepted entries are the last ones before it, in order
    outcomes: str  # a letter for each entry: ACCEPTED, DUPLICATE or CONFLICT


class LogRow(msgspec.Struct, gc=False):
    position: int
    at: int
    text: bytes  # the entry's JSON, without `at` and `position`; that of a `void` if the entry was skipped


class LogPage(NamedTuple):
    items: list[bytes]  # JSON
    next: int  # all up to here is covered


class Unfolded(NamedTuple):
    """What is logged and not yet in the state, of all that bounds a token. Names are given by their keys."""

    holds: set[tuple[str, str]]  # (node, device)
    jobs: set[str]  # that a scheduler has placed


def prepare(cluster: str, entry: Entry, sent_by: str = "", as_sent: Entry | None = None, ids: str = "") -> Prepared:
    """The stored form. A request can do this work before it joins a group commit.

    A duplicate is told by the entry `as_sent`, where the service has changed it. `ids` names a set of ids apart.
    """
    text = encode_entry(entry)
    if entry.id is None:
        return Prepared(type_of(entry), text, sent_by=sent_by)
    if type(entry) is Report and not entry.labels:
        content = text
    elif type(entry) is PolicyChange:
        content = _encode_sorted(msgspec.structs.replace(entry, defaults=None))  # defaults change with the version
    else:
        content = _encode_sorted(msgspec.to_builtins(as_sent or entry, str_keys=True))
    name = f"{ids}{cluster}\0{entry.source or ''}\0{entry.id}".encode()
    of_name, of_content = _KEY_HASH.copy(), _CONTENT_HASH.copy()
    of_name.update(name)
    of_content.update(content)
    # Ids that count up share the key's first bytes, and so a page of the index, however large that grows.
    key = crc32(name[:-3]).to_bytes(4) + of_name.digest()
    return Prepared(type_of(entry), text, key, of_content.digest(), sent_by)


def _append_steps(
    watch: clock.ClockWatch, cluster: str, entries: Sequence[Prepared], resume: bool
) -> Generator[tuple[str, Any], Any, Appended]:
    """Yields statements and is sent their first rows, so that blocking and async callers share the logic."""
    if len(entries) > MAX_APPEND:
        raise ValueError(f"one append takes at most {MAX_APPEND} entries")
    keys = [entry.key for entry in entries]
    batch = (
        cluster,
        "{" + ",".join([entry.type for entry in entries]) + "}",
        wire.Wire(b"\n".join([entry.text for entry in entries])),
        wire.array("uuid", 16, keys),
        wire.array("bigint", 8, [entry.digest for entry in entries]),
        len(set(keys) - {None}) < len(keys) - keys.count(None),  # some key comes twice
        resume,
    )
    senders = " ".join([entry.sent_by for entry in entries])
    delay = 0
    while True:
        asked = clock.steady()
        expected = watch.expectation(asked, asked + delay)
        refusal, position, outcomes, epoch, now = yield _APPEND, (*batch, *expected, senders)
        if refusal == "unknown":
            raise UnknownCluster(cluster)
        if refusal == "imported":
            raise ImportedCluster(cluster)
        jump = watch.observe(clock.Reading(epoch, now, asked, clock.steady()))
        if refusal is None:
            return Appended(position, outcomes or ACCEPTED * len(entries))
        if jump is None:
            delay = 2 * (clock.steady() - asked)  # the statement was only slow to arrive
        else:
            yield clock.CORRECT.sql, jump


def append(connection: Connection, cluster: str, entries: Sequence[Prepared], *, resume: bool = False) -> Appended:
    """One statement, committed when it returns. It first logs any stall or clock jump; `resume` ends a stall."""
    steps, row = _append_steps(clock.watch_of(connection), cluster, entries, resume), None
    try:
        while True:
            row = connection.execute(*steps.send(row)).fetchone()
    except StopIteration as done:
        return Appended(*done.value)


async def append_async(connection: AsyncConnection, cluster: str, entries: Sequence[Prepared]) -> Appended:
    steps, row = _append_steps(clock.watch_of(connection), cluster, entries, False), None
    try:
        while True:
            row = await (await connection.execute(*steps.send(row))).fetchone()
    except StopIteration as done:
        return Appended(*done.value)


def append_entries(connection: Connection, cluster: str, *entries: Entry) -> Appended:
    return append(connection, cluster, [prepare(cluster, entry) for entry in entries])


_KEY = Query(select(entry_keys.c.at).where(entry_keys.c.key == bindparam("key")))


async def is_key_taken(connection: AsyncConnection, key: bytes) -> bool:
    """Whether an entry with this key would be a duplicate or a conflict."""
    return bool(await _KEY.rows_async(connection, key=UUID(bytes=key)))


_SKIP = Query(select(func.ledger.skip(CLUSTER, bindparam("target"), bindparam("entry"))))


def log_skip(connection: Connection, cluster: str, entry: Skip) -> int | None:
    """Its position, or None if its target is already folded."""
    position: int | None = _SKIP.value(
        connection, cluster=cluster, target=entry.target, entry=encode_entry(entry).decode()
    )
    return position


_expired_keys: Select[Any] = (
    select(column("ctid"))
    .where(entry_keys.c.at < select(func.ledger.now() - cast(bindparam("keep"), Interval)).scalar_subquery())
    .limit(_PRUNE_BATCH)
    .with_for_update(skip_locked=True)
    .correlate(None)
)
_PRUNE_KEYS = Query(delete(entry_keys).where(among(column("ctid"), _expired_keys)), prepare=False)


def prune_entry_keys(connection: Connection) -> bool:
    """Deletes a batch of those that are too old to matter. True if there may be more."""
    return _PRUNE_KEYS.run(connection, keep=KEEP_KEYS).rowcount == _PRUNE_BATCH


def _void(text: bytes) -> bytes:
    try:
        return encode_entry(Void(entry=msgspec.json.decode(text)))
    except msgspec.DecodeError:
        return encode_entry(Void(entry=text.decode()))


def _rows(found: list[Any]) -> list[LogRow]:
    times = {at: wire.micros(at) for at in set(map(itemgetter(1), found))}  # one for each append
    return [LogRow(position, times[at], _void(text) if skipped else text) for position, at, text, skipped in found]


def read_log(connection: Connection, cluster: str, after: int, limit: int, *, senders: bool = False) -> list[LogRow]:
    wanted = {"cluster": cluster, "after": after, "limit": limit, "most_bytes": PAGE_BYTES}
    return _rows(connection.execute(_READ_WITH_SENDERS if senders else _READ, wanted, binary=True).fetchall())


async def _read_chunk(connection: AsyncConnection, cluster: str, after: int, limit: int, room: int) -> list[LogRow]:
    wanted = {"cluster": cluster, "after": after, "limit": min(limit, _PAGE_CHUNK), "most_bytes": room}
    cursor = await connection.execute(_READ_WITH_SENDERS, wanted, binary=True)
    return _rows(await cursor.fetchall())


def iter_log(
    connection: Connection, cluster: str, after: int = 0, until: int | None = None
) -> Iterator[tuple[int, int, Entry]]:
    """(position, at, entry), as `Engine.apply` takes them, up to and including `until`."""
    while rows := read_log(connection, cluster, after, 5000):
        for row in rows:
            if until is not None and row.position > until:
                return
            yield row.position, row.at, decode_entry(row.text)
        after = rows[-1].position


def _exported(row: LogRow) -> bytes:
    return b'{"position":%d,"at":"%b",%b' % (row.position, iso(row.at).encode(), row.text[1:])


async def entries_after(connection: AsyncConnection, cluster: str, after: int, limit: int) -> LogPage:
    """In the form of an export. A page of large entries ends early."""
    items: list[bytes] = []
    size = 0
    while len(items) < limit and (room := max(_SHORT_PAGE_BYTES, len(items) * _ORDINARY_ENTRY_BYTES) - size) > 0:
        rows = await _read_chunk(connection, cluster, after, limit - len(items), room)
        if not rows:
            break
        items += map(_exported, rows)
        size += sum(len(row.text) for row in rows)
        after = rows[-1].position
    return LogPage(items, after)


_of_cluster = log.c.cluster == CLUSTER
_TYPE_AT = Query(select(log.c.type).where(_of_cluster, log.c.position == bindparam("position")))
_ENTRIES_AT = Query(
    select(log.c.position, log.c.at, log.c.sent_by, cast(log.c.entry, JSON))
    .where(_of_cluster, log.c.position == any_(cast(bindparam("positions"), ARRAY(BigInteger))))
    .order_by(log.c.position)
)


def type_at(connection: Connection, cluster: str, position: int) -> str | None:
    found: str | None = _TYPE_AT.value(connection, cluster=cluster, position=position)
    return found


def entries_at(connection: Connection, cluster: str, positions: Sequence[int]) -> list[dict[str, Any]]:
    rows = _ENTRIES_AT.run(connection, cluster=cluster, positions=positions)
    return [
        {"position": position, "at": msgspec.to_builtins(at), **({"sent_by": sent_by} if sent_by else {}), **entry}
        for position, at, sent_by, entry in rows
    ]


_OF_TYPE = Query(
    select(log.c.at, log.c.entry)
    .where(_of_cluster, log.c.type != "report", log.c.type == bindparam("type"))
    .order_by(log.c.position)
)
_NOW = Query(select(func.ledger.now()))


def entries_of_type(connection: Connection, cluster: str, kind: type[E]) -> list[tuple[datetime, E]]:
    """For any type but reports, which have no index."""
    rows = _OF_TYPE.run(connection, cluster=cluster, type=kind.__struct_config__.tag)
    return [(at, msgspec.json.decode(text, type=kind)) for at, text in rows]


def log_time(connection: Connection) -> datetime:
    now: datetime = _NOW.value(connection)
    return now


def _last_policy() -> Query:
    skips = log.alias("skips")
    skipped = select(cast(json_field(skips.c.entry, "target"), BigInteger)).where(
        skips.c.cluster == CLUSTER, skips.c.type == "skip"
    )
    latest = (
        select(log)
        .where(_of_cluster, log.c.type == "policy", log.c.position <= bindparam("position"), log.c.at <= UNTIL)
        .where(log.c.position.not_in(skipped))
        .order_by(log.c.position.desc())
        .limit(1)
        .subquery("latest")
    )
    place = func.jsonb_build_object("position", latest.c.position, "at", latest.c.at)
    policy = func.jsonb_array_elements(cast(archives.c.policies, JSONB)).column_valued("policy")
    position = cast(json_field(policy, "position"), BigInteger)
    archived = (
        select(policy)
        .select_from(archives)
        .where(
            archives.c.cluster == CLUSTER,
            position <= bindparam("position"),
            cast(json_field(policy, "at"), Time) <= UNTIL,
        )
        .order_by(position.desc())
    )
    return Query(union_all(select(cast(latest.c.entry, JSONB).op("||")(place)), archived).limit(1))


_LAST_POLICY = _last_policy()


def policy_at(as_of: AsOf, position: int) -> PolicyChange | None:
    """The last one logged up to `position` and the moment, archived or not."""
    found = _LAST_POLICY.value(as_of.connection, cluster=as_of.cluster, position=position, at=as_of.at)
    return msgspec.convert(found, PolicyChange) if found else None


# The regular expression is slow, and needed only for the entries that Postgres wrote itself, with spaces.
_wrong_type = case(
    (
        ~func.starts_with(log.c.entry, func.concat('{"type":"', log.c.type, '"')),
        log.c.type != func.substring(log.c.entry, '"type" ?: ?"([a-z_]+)"'),
    )
)
_wrong_checksum = log.c.checksum != func.ledger.checksum(log.c.position, log.c.at, log.c.entry)
_FIRST_ALTERED = Query(
    select(func.min(log.c.position)).where(
        _of_cluster, log.c.position.between(bindparam("first"), bindparam("last")), or_(_wrong_checksum, _wrong_type)
    )
)


def first_altered_entry(connection: Connection, cluster: str, first: int, last: int) -> int | None:
    position: int | None = _FIRST_ALTERED.value(connection, cluster=cluster, first=first, last=last)
    return position


_archived = (
    select(func.coalesce(func.max(archives.c.position), 0)).where(archives.c.cluster == CLUSTER).scalar_subquery()
)
_MISSING = Query(
    select(func.greatest(0, bindparam("last") - _archived - func.count())).where(
        _of_cluster, log.c.position > _archived, log.c.position <= bindparam("last")
    )
)


def count_missing_entries(connection: Connection, cluster: str, last: int) -> int:
    return int(_MISSING.value(connection, cluster=cluster, last=last))


_OLDEST_UNFOLDED = Query(
    select(folds.c.cluster, seconds(func.ledger.now() - log.c.at)).join_from(
        folds, log, (log.c.cluster == folds.c.cluster) & (log.c.position == folds.c.position + 1)
    )
)


async def oldest_unfolded(connection: AsyncConnection) -> dict[str, float]:
    """For each cluster that has an entry to fold, the seconds since it was logged."""
    return dict(await _OLDEST_UNFOLDED.rows_async(connection))


_UNFOLDED = Query(
    select(*(json_field(log.c.entry, name) for name in ("node", "device", "job", "by_owner"))).where(
        _of_cluster,
        log.c.type != "report",
        or_(log.c.type == "hold", log.c.type == "job"),
        log.c.position > select(folds.c.position).where(folds.c.cluster == CLUSTER).scalar_subquery(),
    )
)


async def unfolded(connection: AsyncConnection, cluster: str) -> Unfolded:
    rows = await _UNFOLDED.rows_async(connection, cluster=cluster)
    return Unfolded(
        holds={(name_key(node), device_key(device)) for node, device, _, _ in rows if node},
        jobs={name_key(job) for _, _, job, by_owner in rows if job and not by_owner},
    )
