import asyncio
from contextlib import asynccontextmanager

import psycopg
import pytest

from faultledger.api.ingest.append import Appender, QueueFull
from faultledger.model.entries import Report
from faultledger.store.connection.database import async_pool, connect
from faultledger.store.ledger.log import prepare
from tests.support import eventually


def _reports(*ids):
    return [prepare("default", Report(id=id, node="a", code="x")) for id in ids]


@asynccontextmanager
async def _appender(database_url, queue_limit=1000):
    async with async_pool(database_url, size=1, query_timeout=120) as pool:
        await pool.wait()
        appender = Appender(pool, queue_limit, on_commit=lambda _: None)
        yield appender
        await appender.close()


def _log(database_url):
    """(id, position, transaction)"""
    query = "SELECT entry::json ->> 'id', position, xmin::text FROM ledger.log WHERE type = 'report' ORDER BY position"
    with connect(database_url) as connection:
        return connection.execute(query).fetchall()


def _append_together(database_url, *requests):
    async def run():
        async with _appender(database_url) as appender:
            return await asyncio.gather(
                *(appender.append("default", each) for each in requests), return_exceptions=True
            )

    return asyncio.run(run())


def test_concurrent_requests_share_a_commit_and_each_hears_of_its_own_entries(database_url):
    answers = _append_together(database_url, _reports("1", "2"), _reports("2"), _reports("3", "1", "4"))
    log = _log(database_url)
    positions = {id: position for id, position, _ in log}
    assert answers == [(positions["2"], "aa"), (positions["2"], "d"), (positions["4"], "ada")]
    assert list(positions) == ["1", "2", "3", "4"] and len({transaction for *_, transaction in log}) == 1


def test_a_request_that_postgres_refuses_fails_alone(database_url):
    with connect(database_url) as connection:
        connection.execute("ALTER TABLE ledger.log ADD CHECK (entry NOT LIKE '%poison%')")
    first, second, third = _append_together(database_url, _reports("1"), _reports("2", "poison"), _reports("3"))
    assert (first.outcomes, third.outcomes) == ("a", "a") and isinstance(second, psycopg.errors.CheckViolation)
    assert [id for id, *_ in _log(database_url)] == ["1", "3"]


def test_a_group_is_not_sent_again_after_its_connection_is_lost(database_url):
    """It may have been committed, and entries without an id would then be logged twice."""
    cut = """SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
             WHERE datname = current_database() AND wait_event_type = 'Lock'"""

    async def run():
        async with _appender(database_url) as appender:
            with connect(database_url) as holder, connect(database_url) as other, holder.transaction():
                holder.execute("SELECT FROM ledger.clusters FOR UPDATE")
                lost = [appender.append("default", _reports(None)) for _ in range(2)]
                await asyncio.to_thread(eventually, lambda: other.execute(cut).fetchall())
            errors = await asyncio.gather(*lost, return_exceptions=True)
            assert all(isinstance(error, psycopg.OperationalError) for error in errors)
            await appender.append("default", _reports("after"))

    asyncio.run(run())
    assert [id for id, *_ in _log(database_url)] == ["after"]


def test_the_queue_is_bounded_and_empties_again(database_url):
    async def run():
        async with _appender(database_url, queue_limit=2) as appender:
            larger_than_the_limit = appender.append("default", _reports("1", "2", "3"))
            with pytest.raises(QueueFull):
                appender.append("default", _reports("refused"))
            await larger_than_the_limit
            await appender.append("default", _reports("4"))

    asyncio.run(run())
    assert [id for id, *_ in _log(database_url)] == ["1", "2", "3", "4"]
