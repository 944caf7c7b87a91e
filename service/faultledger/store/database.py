"""Connections to Postgres: in autocommit, and with a limit on every wait."""

import select
import time
from collections.abc import AsyncIterator, Generator
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import TupleRow
from psycopg_pool import AsyncConnectionPool

from faultledger.errors import UserError
from faultledger.logs import redact

T = TypeVar("T")
Connection = psycopg.Connection[TupleRow]
AsyncConnection = psycopg.AsyncConnection[TupleRow]
Pool = AsyncConnectionPool[AsyncConnection]

_NETWORK = {
    "application_name": "faultledger",
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
# Appends rely on a fresh snapshot after the counter row's lock, whatever the server's default is.
_OPTIONS = r"-c timezone=UTC -c jit=off -c default_transaction_isolation=read\ committed"


class _NoAnswer(psycopg.OperationalError):
    pass


def _within(seconds: float | None, steps: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
    """Bounds one of psycopg's waits. A frozen server still answers keepalives, and enforces no timeout of its own."""
    if seconds is None:
        return (yield from steps)
    deadline = time.monotonic() + seconds
    try:
        wanted = next(steps)
        while True:
            ready = yield wanted
            if not ready and time.monotonic() > deadline:
                raise _NoAnswer(f"Postgres did not answer within {seconds:g} s")
            wanted = steps.send(ready)
    except StopIteration as done:
        result: T = done.value
        return result


class _Connection(psycopg.Connection[TupleRow]):
    query_timeout: float | None = None

    def wait(self, gen: Generator[Any, Any, T], *args: Any, **kwargs: Any) -> T:
        try:
            return super().wait(_within(self.query_timeout, gen), *args, **kwargs)
        except _NoAnswer:
            self.pgconn.finish()
            raise


class _AsyncConnection(psycopg.AsyncConnection[TupleRow]):
    query_timeout: float | None = None

    async def wait(self, gen: Generator[Any, Any, T], *args: Any, **kwargs: Any) -> T:
        try:
            return await super().wait(_within(self.query_timeout, gen), *args, **kwargs)
        except _NoAnswer:
            self.pgconn.finish()
            raise


def connection_arguments(url: str) -> dict[str, Any]:
    """What the URL says, laid over our defaults."""
    try:
        given = conninfo_to_dict(url)
    except psycopg.Error:
        # libpq's message would quote the URL, password included.
        raise UserError("the database URL is malformed: expected postgresql://USER:PASSWORD@HOST:PORT/NAME") from None
    return {**_NETWORK, **given, "client_encoding": "UTF8", "options": f"{given.get('options', '')} {_OPTIONS}"}


def connect(url: str, *, query_timeout: float | None = None) -> Connection:
    """`query_timeout` is the longest wait for an answer, in seconds, after which the connection is dropped."""
    connection = _Connection.connect(autocommit=True, **connection_arguments(url))
    connection.query_timeout = query_timeout
    return connection


def connect_or_explain(url: str) -> Connection:
    """For commands, where a server that is out of reach is the user's to mend."""
    try:
        return connect(url)
    except psycopg.OperationalError as error:
        raise UserError(f"cannot connect to Postgres: {describe(error)}") from None


async def connect_async(url: str, *, query_timeout: float | None = None) -> AsyncConnection:
    connection = await _AsyncConnection.connect(autocommit=True, **connection_arguments(url))
    connection.query_timeout = query_timeout
    return connection


def async_pool(url: str, *, size: int, query_timeout: float = 10) -> Pool:
    """A pool that is yet to be opened."""

    async def configure(connection: Any) -> None:
        connection.query_timeout = query_timeout

    return AsyncConnectionPool(
        connection_class=_AsyncConnection,
        kwargs={"autocommit": True, **connection_arguments(url)},
        configure=configure,
        min_size=1,
        max_size=size,
        timeout=3,
        # The pool's retries back off without bound. Ending them early lets the next request start afresh.
        reconnect_timeout=2,
        open=False,
    )


def was_closed_by_server(connection: Connection | AsyncConnection) -> bool:
    """An idle connection has nothing to read but the server's goodbye. This costs no round trip."""
    poller = select.poll()
    poller.register(connection.fileno(), select.POLLIN)
    return bool(poller.poll(0))


@asynccontextmanager
async def borrow(pool: Pool) -> AsyncIterator[AsyncConnection]:
    """A connection from the pool, but never one that a restart of Postgres has closed."""
    connection = await pool.getconn()
    if was_closed_by_server(connection):
        await connection.close()
        await pool.putconn(connection)
        await pool.check()  # The others will have gone the same way.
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
