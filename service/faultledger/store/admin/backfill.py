"""Fills in the events of what releases 0.1.0 and 0.2.0 folded, which cannot be folded again.

This is the one place that works history out afterwards, with the SQL that revision 0009 leaves for it. Each piece is a
short transaction that notes how far it got, so the service can run meanwhile, and a run that is cut short can go on.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from msgspec.structs import replace
from psycopg import sql

from faultledger.core.engine import Engine, opening_entries
from faultledger.core.incidents.course import spell_order
from faultledger.core.kernel.context import order_text
from faultledger.core.kernel.tasks import KEPT_OF_MESSAGE
from faultledger.core.policy import compile_policy
from faultledger.model import entries
from faultledger.model.events import AliasDeclared, EventRecord, InventoryChanged, LevelChanged, OrderGiven
from faultledger.model.levels import LEVEL
from faultledger.model.names import name_key
from faultledger.model.output import Output
from faultledger.model.times import to_micros
from faultledger.store.connection.database import Connection
from faultledger.store.fold.state import store_derived
from faultledger.store.history.events import SENT
from faultledger.store.history.incidents import find_incident
from faultledger.store.ledger import log
from faultledger.store.ledger.archives import read_extent
from faultledger.store.ledger.timeline import AsOf

OUTAGES, ROWS, POSITIONS = 200, 2000, 50_000  # in a piece

_KINDS = (*SENT, InventoryChanged.kind, AliasDeclared.kind)
_TYPES = [
    *("node", "repair", "check", "claim", "hold", "unhold", "release", "retire"),
    *("silence", "unsilence", "window", "end_window", "stress_test", "incident"),
]
_ENTRIES = """
    SELECT position, ledger.to_micros(at), entry FROM ledger.log
    WHERE cluster = %(cluster)s AND type <> 'report' AND type = ANY (%(types)s)
      AND position > %(after)s AND position <= %(until)s AND position NOT IN (
        SELECT (entry::jsonb ->> 'target')::bigint FROM ledger.log WHERE cluster = %(cluster)s AND type = 'skip')
    ORDER BY position
"""
_LEVELS = """
    SELECT number, position, text, code, level_before, level_after, message, (
        SELECT p.text FROM ledger.events p
        WHERE (p.cluster, p.node_key, p.position, p.kind) = (e.cluster, e.node_key, e.position, e.kind)
          AND e.level_after IS NULL AND p.number BETWEEN 1 AND e.number - 1 ORDER BY p.number DESC LIMIT 1)
    FROM ledger.events e WHERE cluster = %s AND number > %s AND kind = 'level' AND data IS NULL ORDER BY number LIMIT %s
"""


def backfill(connection: Connection) -> None:
    """Only one process may run it at a time."""
    if connection.execute("SELECT to_regproc('ledger.end_backfill')").fetchone() == (None,):
        return
    for cluster, until, outages, levels, placements, logged in connection.execute("TABLE ledger.backfills").fetchall():
        run = _Backfill(connection, cluster, until)
        run.orders(logged)
        run.levels(levels)
        run.outages(outages)
        run.placements(placements)
        connection.execute("DELETE FROM ledger.backfills WHERE cluster = %s", [cluster])
    connection.execute("SELECT ledger.end_backfill()")


class _Backfill:
    def __init__(self, connection: Connection, cluster: str, until: int) -> None:
        self._connection, self._cluster, self._until = connection, cluster, until

    @contextmanager
    def _piece(self, column: str, done: int) -> Iterator[None]:
        with self._connection.transaction():
            yield
            update = sql.SQL("UPDATE ledger.backfills SET {} = %s WHERE cluster = %s").format(sql.Identifier(column))
            self._connection.execute(update, [done, self._cluster])

    def _stretches(self, after: int) -> Iterator[tuple[int, int]]:
        return ((start, min(start + POSITIONS, self._until)) for start in range(after, self._until, POSITIONS))

    def placements(self, done: int) -> None:
        for after, until in self._stretches(done):
            with self._piece("placements_done", until):
                self._connection.execute("SELECT ledger.backfill_placements(%s, %s, %s)", [self._cluster, after, until])

    def outages(self, done: int) -> None:
        query = """SELECT started_seq FROM ledger.outages
                   WHERE cluster = %s AND started_seq > %s AND cause IS NULL ORDER BY started_seq LIMIT %s"""
        while seqs := [seq for (seq,) in self._connection.execute(query, [self._cluster, done, OUTAGES])]:
            with self._piece("outages_done", done := seqs[-1]):
                self._connection.execute("SELECT ledger.backfill_outages(%s, %s::bigint[])", [self._cluster, seqs])

    def levels(self, done: int) -> None:
        while rows := self._connection.execute(_LEVELS, [self._cluster, done, ROWS]).fetchall():
            changes = []
            for number, position, text, code, before, after, message, earlier in rows:
                change = (
                    LevelChanged(before, after, message) if after else self._level_of_1(position, code, text, earlier)
                )
                changes.append((msgspec.json.encode(change).decode(), self._cluster, number))
            with self._piece("levels_done", done := rows[-1][0]):
                update = "UPDATE ledger.events SET data = %s::jsonb WHERE cluster = %s AND number = %s"
                self._connection.cursor().executemany(update, changes)

    def _level_of_1(self, position: int, code: str, text: str, earlier: str | None) -> LevelChanged:
        """Release 0.1.0 kept only the new levels, in words. So the fault keeps the message of its opening."""
        [opening] = log.entries_at(self._connection, self._cluster, [position]) or [{}]
        policy = log.policy_at(AsOf(self._connection, self._cluster), position)
        before = _worst_in(earlier or text)
        if policy and opening and not earlier:
            before = compile_policy(policy.policy, policy.defaults).level_of(code, opening.get("level"))
        message = opening.get("message")
        return LevelChanged(before, _worst_in(text), message and message[:KEPT_OF_MESSAGE])

    def orders(self, done: int) -> None:
        """Today's handlers are given the listings, orders and answers alone, and say whom each was about."""
        engine, archived, found = self._start()
        for after, until in self._stretches(archived):
            wanted = {"cluster": self._cluster, "types": _TYPES, "after": after, "until": until}
            for position, at, text in self._connection.execute(_ENTRIES, wanted, prepare=False).fetchall():
                entry = entries.decode_entry(text)
                engine.apply(position, at, entry)
                found += engine.drain().events
                if isinstance(entry, entries.IncidentOrder):
                    found += self._on_incident(position, at, entry)
            if until > done:
                with self._piece("entries_done", until):
                    self._store([each for each in found if each.kind in _KINDS and each.position > done])
            found = []

    def _start(self) -> tuple[Engine, int, list[EventRecord]]:
        """What is archived is gone, but for the inventory at the archive's end."""
        engine = Engine(self._cluster, keep_state=False)
        checkpoint = read_extent(self._connection, self._cluster).checkpoint
        archived, at = (checkpoint.position or 0, to_micros(checkpoint.at)) if checkpoint and checkpoint.at else (0, 0)
        for entry in [checkpoint] if checkpoint else opening_entries(self._cluster):
            engine.apply(archived, at, entry)
        for row in list(engine.state.inventory.values()):
            devices = tuple(entries.Device(id=each.name) for each in row.devices.values())
            engine.apply(archived, at, entries.Inventory(node=row.name, devices=devices))
        listings = engine.drain().events
        # A silence's pattern is held against the nodes that are known, and this engine sees no report.
        query = "SELECT DISTINCT node FROM ledger.faults WHERE cluster = %s"
        for (name,) in self._connection.execute(query, [self._cluster]):
            engine.apply(archived, at, entries.SchedulerState(node=name, busy=True))
        engine.drain()
        return engine, archived, listings

    def _on_incident(self, position: int, at: int, order: entries.IncidentOrder) -> list[EventRecord]:
        incident = find_incident(self._connection, self._cluster, order.incident)
        data = OrderGiven(entries.type_of(order), order.on_behalf_of or order.actor)
        text = order_text(order, spell_order(order), order.reason)
        event = EventRecord(number=0, at=at, position=position, kind=data.kind, text=text, data=data)
        return [replace(event, node_key=name_key(node)) for node in (incident.nodes if incident else ())]

    def _store(self, events: list[EventRecord]) -> None:
        query = "SELECT nextval('ledger.backfill_numbers') FROM generate_series(1, %s)"
        for start in range(0, len(events), ROWS):
            some = events[start : start + ROWS]
            numbers = self._connection.execute(query, [len(some)])
            numbered = [replace(each, number=number) for each, (number,) in zip(some, numbers, strict=True)]
            store_derived(self._connection, self._cluster, Output(events=numbered))


def _worst_in(text: str) -> str:
    """Release 0.1.0's words are frozen: "it is now A, B by RULE"."""
    levels = (part.split()[0] for part in text.removeprefix("it is now ").split(", "))
    return max((name for name in levels if name in LEVEL), key=lambda name: LEVEL[name].severity)
