"""Appending to a cluster's log, and reading it."""

from collections.abc import Generator, Iterator, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple
from zlib import crc32

import msgspec

from faultledger.model.entries import Entry, PolicyChange, Report, Skip, Void, decode_entry, encode_entry, type_of
from faultledger.store import clock
from faultledger.store.clusters import ImportedCluster, UnknownCluster
from faultledger.store.database import AsyncConnection, Connection

ACCEPTED, DUPLICATE, CONFLICT = "a", "d", "c"
# The answer has a byte an entry. It must fit the socket's buffer, or a frozen client would hold up the commit.
MAX_APPEND = 20_000

_NO_KEY = "NULL"
_encode_sorted = msgspec.json.Encoder(order="deterministic").encode
_APPEND = "SELECT * FROM ledger.append(%s, %s, %s, %s, %s, %s, %s, %s::bigint, %s::bigint, %s::bigint)"
# Bounded by position and not by LIMIT, so that no plan sorts the whole backlog.
_READ = """
    SELECT position, ledger.to_micros(at), convert_to(entry, 'UTF8'), position = ANY (ARRAY(
        SELECT (entry::json ->> 'target')::bigint FROM ledger.log
        WHERE cluster = %(cluster)s AND type = 'skip' AND position > %(after)s))
    FROM ledger.log WHERE cluster = %(cluster)s AND position > %(after)s AND position < %(limit)s + (
        SELECT position FROM ledger.log WHERE cluster = %(cluster)s AND position > %(after)s ORDER BY position LIMIT 1)
    ORDER BY position
"""


class Prepared(NamedTuple):
    type: str
    text: bytes
    key: str
    digest: str


class Appended(NamedTuple):
    position: int  # the end of the log; the accepted entries are the last ones before it, in order
    outcomes: str  # a letter for each entry: ACCEPTED, DUPLICATE or CONFLICT


class LogRow(NamedTuple):
    position: int
    at: int
    text: bytes  # the entry's JSON, without `at` and `position`; that of a `void` if the entry was skipped


def prepare(cluster: str, entry: Entry) -> Prepared:
    """The stored form. A request can do this work before it joins a group commit."""
    text = encode_entry(entry)
    if entry.id is None:
        return Prepared(type_of(entry), text, _NO_KEY, "0")
    if type(entry) is Report and not entry.labels:
        content = text
    elif type(entry) is PolicyChange:
        content = _encode_sorted(msgspec.structs.replace(entry, defaults=None))  # defaults change with the release
    else:
        content = _encode_sorted(msgspec.to_builtins(entry, str_keys=True))
    name = f"{cluster}\0{entry.source or ''}\0{entry.id}".encode()
    # Ids that count up share the key's first bytes, and so a page of the index, however large that grows.
    key = f"{crc32(name[:-3]):08x}{blake2b(name, digest_size=12).hexdigest()}"
    digest = int.from_bytes(blake2b(content, digest_size=8).digest(), signed=True)
    return Prepared(type_of(entry), text, key, str(digest))


def _append_steps(
    watch: clock.ClockWatch, cluster: str, entries: Sequence[Prepared], resume: bool
) -> Generator[tuple[str, Any], Any, Appended]:
    """Yields statements and is sent their first rows, so that blocking and async callers share the logic."""
    if len(entries) > MAX_APPEND:
        raise ValueError(f"one append takes at most {MAX_APPEND} entries")
    types, texts, keys, digests = zip(*entries, strict=True) if entries else ((), (), (), ())
    repeats = len(set(keys) - {_NO_KEY}) < len(keys) - keys.count(_NO_KEY)
    batch = (cluster, _array(types), b"\n".join(texts).decode(), _array(keys), _array(digests), repeats, resume)
    delay = 0
    while True:
        asked = clock.steady()
        refusal, position, outcomes, epoch, now = yield _APPEND, (*batch, *watch.expectation(asked, asked + delay))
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
            yield f"{clock.CORRECT} RETURNING epoch", jump


def _array(words: Sequence[str]) -> str:
    return "{" + ",".join(words) + "}"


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


def log_skip(connection: Connection, cluster: str, entry: Skip) -> int | None:
    """Its position, or None if its target is already folded."""
    wanted = cluster, entry.target, encode_entry(entry).decode()
    [(position,)] = connection.execute("SELECT ledger.skip(%s, %s, %s)", wanted).fetchall()
    return None if position is None else int(position)


def type_at(connection: Connection, cluster: str, position: int) -> str | None:
    query = "SELECT type FROM ledger.log WHERE cluster = %s AND position = %s"
    row = connection.execute(query, (cluster, position)).fetchone()
    return str(row[0]) if row else None


def _void(text: bytes) -> bytes:
    try:
        return encode_entry(Void(entry=msgspec.json.decode(text)))
    except msgspec.DecodeError:
        return encode_entry(Void(entry=text.decode()))


def _rows(found: list[Any]) -> list[LogRow]:
    return [LogRow(position, at, _void(text) if skipped else text) for position, at, text, skipped in found]


def read_log(connection: Connection, cluster: str, after: int, limit: int) -> list[LogRow]:
    wanted = {"cluster": cluster, "after": after, "limit": limit}
    return _rows(connection.execute(_READ, wanted, binary=True).fetchall())


async def read_log_async(connection: AsyncConnection, cluster: str, after: int, limit: int) -> list[LogRow]:
    cursor = await connection.execute(_READ, {"cluster": cluster, "after": after, "limit": limit}, binary=True)
    return _rows(await cursor.fetchall())


def iter_log(
    connection: Connection, cluster: str, after: int = 0, until: int | None = None
) -> Iterator[tuple[int, int, Entry]]:
    """(position, at, entry), as `Engine.apply` takes them, up to and including `until`."""
    while rows := read_log(connection, cluster, after, 5000):
        for position, at, text in rows:
            if until is not None and position > until:
                return
            yield position, at, decode_entry(text)
        after = rows[-1].position
