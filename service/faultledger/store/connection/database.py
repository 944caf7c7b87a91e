"""Connections to Postgres: in autocommit, with a limit on every wait, and to the server that takes writes."""

import select
import threading
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any, Generic, Self, TypeVar

import psycopg
from psycopg.abc import ConnDict
from psycopg.conninfo import conninfo_attempts, conninfo_attempts_async, conninfo_to_dict, timeout_from_conninfo
from psycopg.rows import TupleRow
from psycopg_pool import AsyncConnectionPool

from faultledger.errors import UserError, redact
from faultledger.store.connection.servers import Servers, Session, address_of, servers_of
from faultledger.store.connection.wire import Wire, WireDumper

T = TypeVar("T")
Connection = psycopg.Connection[TupleRow]
AsyncConnection = psycopg.AsyncConnection[TupleRow]
Pool = AsyncConnectionPool[AsyncConnection]

psycopg.adapters.register_dumper(Wire, WireDumper)

_NETWORK = {
    "application_name": "faultledger",
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
# Set by a statement, since PgBouncer refuses or drops the start-up parameter `options`.
_SETTINGS = {
    # Appends rely on a fresh snapshot after the counter row's lock, whatever the server's default is.
    "default_transaction_isolation": "read committed",
    "jit": "off",
    "TimeZone": "UTC",
    # The only styles that psycopg reads.
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
}
_ACTIVE = psycopg.pq.TransactionStatus.ACTIVE
_SLOW_SECONDS = 1.0  # a longer wait for an answer starts a search for the server's successor
_LONG_SECONDS = 15  # past this it is most likely a long query, and the searches thin out
_SUPERSEDED_SECONDS = 2  # how long an answer is awaited from a server whose place another has taken


class NoAnswer(psycopg.OperationalError):
    pass


class ReadOnlyServer(psycopg.OperationalError):
    """An outage like any other, though psycopg's own class for it would pass for a fault of the statement."""


class _Watched:
    """What both kinds of connection add to psycopg's."""

    pgconn: psycopg.pq.abc.PGconn
    session: Session
    query_timeout: float | None = None
    when_slow: Callable[[], None] | None = None

    def _bounded(self, steps: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        """A frozen server still answers keepalives, and enforces no timeout of its own."""
        if self.query_timeout is None:
            return (yield from steps)
        began, look_after = time.monotonic(), _SLOW_SECONDS
        try:
            wanted = next(steps)
            while True:
                ready = yield wanted
                if not ready:
                    limit = _SUPERSEDED_SECONDS if self.session.is_superseded else self.query_timeout
                    waited = time.monotonic() - began
                    if waited > limit:
                        raise NoAnswer(f"Postgres did not answer within {limit:g} s")
                    # A wait for notifications has no statement under way.
                    if waited > look_after and self.when_slow and self.pgconn.transaction_status == _ACTIVE:
                        self.when_slow()
                        look_after = waited if waited < _LONG_SECONDS else 2 * waited
                wanted = steps.send(ready)
        except StopIteration as done:
            result: T = done.value
            return result

    def _learn_from(self, error: psycopg.Error) -> None:
        if isinstance(error, NoAnswer):
            self.pgconn.finish()
            if not self.session.is_superseded:  # its successor may have the same address
                self.session.servers.give_up_on(self.session.address)
        elif isinstance(error, psycopg.errors.DiskFull):
            self.session.servers.disk_full_at = time.monotonic()
        elif isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            self.session.found_read_only()
            raise ReadOnlyServer(f"Postgres is read-only: {describe(error)}") from error


Watched = TypeVar("Watched", bound=_Watched)


class _Search(Generic[Watched]):
    """Goes through a URL's hosts for one that takes writes. Failing that, a read-only one still serves reads.

    libpq's `target_session_attrs` has no such fallback, and believes what a pooler remembers of the server.
    """

    def __init__(self, url: str, query_timeout: float | None, servers: Servers | None = None) -> None:
        self._url = url
        self.servers = servers or servers_of(url)
        self.arguments = connection_arguments(url)
        self.found: Watched | None = None
        self._query_timeout = query_timeout
        self._failures: list[psycopg.OperationalError] = []
        settings = dict(_SETTINGS)
        if query_timeout is not None:
            # A statement that we gave up on would go on waiting for its lock, and keep one of the server's slots.
            settings["lock_timeout"] = f"{query_timeout + 2:.0f}s"
        changes = ", ".join(f"set_config('{name}', '{value}', false)" for name, value in settings.items())
        started = "extract(epoch FROM pg_postmaster_start_time())::float8"
        self.greeting = f"SELECT current_setting('transaction_read_only') = 'on', {started}, {changes}"

    @contextmanager
    def trying(self, attempt: ConnDict) -> Iterator[None]:
        try:
            yield
        except psycopg.OperationalError as error:
            self._failures.append(error)
            # A server that refuses one more connection may still serve those that it has.
            if isinstance(error, psycopg.errors.ConnectionTimeout):
                self.servers.give_up_on(address_of(attempt))

    def adopt(self, connection: Watched, attempt: ConnDict) -> None:
        connection.session = Session(self.servers, address_of(attempt))
        connection.query_timeout = timeout_from_conninfo(attempt)

    def is_over(self, connection: Watched, greeting: TupleRow | None) -> bool:
        if self.found is not None:
            self.found.pgconn.finish()
        self.found, session = connection, connection.session
        connection.query_timeout = self._query_timeout
        connection.when_slow = partial(_look_for_successor, self._url)
        assert greeting is not None
        session.read_only, session.server_started = greeting[:2]
        if not session.read_only:
            self.servers.follow(session)
        elif self.servers.primary == session.address:
            self.servers.primary = None
        return not session.read_only or "target_session_attrs" in self.arguments

    def result(self) -> Watched:
        if self.found is not None:
            self.found.session.opened = time.monotonic()
            return self.found
        if len(self._failures) == 1:
            raise self._failures[0]
        raise psycopg.OperationalError("; ".join(map(describe, self._failures)))


class _Connection(_Watched, psycopg.Connection[TupleRow]):
    def wait(self, gen: Generator[Any, Any, T], *args: Any, **kwargs: Any) -> T:
        try:
            return super().wait(self._bounded(gen), *args, **kwargs)
        except psycopg.Error as error:
            self._learn_from(error)
            raise


class _AsyncConnection(_Watched, psycopg.AsyncConnection[TupleRow]):
    @classmethod
    async def connect(cls, conninfo: str = "", *, query_timeout: Any = None, **_: Any) -> Self:
        """A pool calls this too."""
        search = _Search[Self](conninfo, query_timeout)
        for attempt in search.servers.in_order(await conninfo_attempts_async(search.arguments)):
            with search.trying(attempt):
                connection = await super().connect(autocommit=True, **dict[str, Any](attempt))
                search.adopt(connection, attempt)
                if search.is_over(connection, await (await connection.execute(search.greeting)).fetchone()):
                    break
        return search.result()

    async def wait(self, gen: Generator[Any, Any, T], *args: Any, **kwargs: Any) -> T:
        try:
            return await super().wait(self._bounded(gen), *args, **kwargs)
        except psycopg.Error as error:
            self._learn_from(error)
            raise


def connection_arguments(url: str) -> dict[str, Any]:
    """What the URL says, laid over our defaults."""
    try:
        given = conninfo_to_dict(url)
    except psycopg.Error:
        # libpq's message would quote the URL, password included.
        raise UserError("the database URL is malformed: expected postgresql://USER:PASSWORD@HOST:PORT/NAME") from None
    return {**_NETWORK, **given, "client_encoding": "UTF8"}


def connect(url: str, *, query_timeout: float | None = None) -> Connection:
    """`query_timeout` is the longest wait for an answer, in seconds, after which the connection is dropped."""
    return _connect(_Search(url, query_timeout))


def _connect(search: _Search[_Connection]) -> Connection:
    for attempt in search.servers.in_order(conninfo_attempts(search.arguments)):
        with search.trying(attempt):
            connection = _Connection.connect(autocommit=True, **dict[str, Any](attempt))
            search.adopt(connection, attempt)
            if search.is_over(connection, connection.execute(search.greeting).fetchone()):
                break
    return search.result()


def _look_for_successor(url: str) -> None:
    """In the background. If another server takes writes by now, the waits for the old one end early."""
    servers = servers_of(url)

    def look() -> None:
        # With servers of its own, so that a time-out here outdates no connection.
        present = servers.primary
        search = _Search[_Connection](url, None, Servers(present))
        try:
            with suppress(psycopg.Error), _connect(search) as connection:
                found = session_of(connection)
                is_another = not found.read_only and found.server_started != servers.primary_started
                # A server that refuses one more connection is busy, not gone.
                if is_another and (present in (None, found.address) or present in search.servers.failed_at):
                    servers.follow(found)
            time.sleep(_SLOW_SECONDS)
        finally:
            servers.looking_for_successor.release()

    if servers.looking_for_successor.acquire(blocking=False):
        try:
            threading.Thread(target=look, name="successor", daemon=True).start()
        except RuntimeError:  # out of threads
            servers.looking_for_successor.release()


def connect_or_explain(url: str) -> Connection:
    """For commands, where a server that is out of reach is the user's to fix."""
    try:
        return connect(url)
    except psycopg.OperationalError as error:
        raise UserError(f"cannot connect to Postgres: {describe(error)}") from None


async def connect_async(url: str, *, query_timeout: float | None = None) -> AsyncConnection:
    return await _AsyncConnection.connect(url, query_timeout=query_timeout)


def async_pool(url: str, *, size: int, query_timeout: float = 10) -> Pool:
    """A pool that is yet to be opened."""
    connection_arguments(url)  # a malformed URL is refused at once
    return AsyncConnectionPool(
        url,
        connection_class=_AsyncConnection,
        kwargs={"query_timeout": query_timeout},
        min_size=1,
        max_size=size,
        timeout=3,
        # The pool's retries back off without bound. Ending them early lets the next request start afresh.
        reconnect_timeout=2,
        open=False,
    )


def session_of(connection: Connection | AsyncConnection) -> Session:
    assert isinstance(connection, _Watched), "not a connection of this module"
    return connection.session


def is_stale(connection: Connection | AsyncConnection) -> bool:
    """Whether an idle connection should be replaced, after a restart or a failover. This costs no round trip."""
    if connection.closed or session_of(connection).is_outdated:
        return True
    # It has nothing to read but the server's goodbye.
    poller = select.poll()
    poller.register(connection.fileno(), select.POLLIN)
    return bool(poller.poll(0))


@asynccontextmanager
async def borrow(pool: Pool) -> AsyncIterator[AsyncConnection]:
    """A connection from the pool, but never a stale one."""
    connection = await pool.getconn()
    for _ in range(pool.max_size):
        if not is_stale(connection):
            break
        await connection.close()
        await pool.putconn(connection)
        connection = await pool.getconn()
    try:
        yield connection
    finally:
        await pool.putconn(connection)


def prefer_indexes(connection: Connection) -> None:
    """A long-lived connection prepares statements while tables are small, and the plans must suit large ones."""
    connection.execute("SET enable_seqscan = off")


def describe(error: BaseException) -> str:
    """One line, with no secret in it."""
    return redact(str(error).strip().partition("\n")[0]) or type(error).__name__
