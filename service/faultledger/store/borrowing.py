"""Taking a connection from a pool without meeting one that a restart of Postgres has closed."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from psycopg_pool import AsyncConnectionPool

from faultledger.store.database import AsyncConnection, was_closed_by_server

Pool = AsyncConnectionPool[AsyncConnection]


@asynccontextmanager
async def borrow(pool: Pool) -> AsyncIterator[AsyncConnection]:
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
