"""Caches of the folded state, against commits by others."""

import asyncio
import time

import pytest

from faultledger.api.reads import state_cache
from faultledger.api.reads.fold_watch import FoldWatch
from faultledger.api.reads.state_cache import StateCache
from faultledger.core.maintenance import views as maintenance_views
from faultledger.core.standings import views as standing_views
from faultledger.model.entries import Hold, Report, Silence, Unsilence
from faultledger.runtime.fold import ClusterFold, fold_to_end
from faultledger.store.admin.clusters import UnknownCluster
from faultledger.store.connection.database import async_pool, connect
from faultledger.store.fold import folds, state
from faultledger.store.fold.state import FoldPoint, load_engine
from faultledger.store.ledger.log import append_entries, iter_log


@pytest.fixture
def connection(database_url):
    with connect(database_url, query_timeout=60) as opened:
        yield opened


def fold(connection, *entries):
    append_entries(connection, "default", *entries)
    fold_to_end(connection, "default")


def silences(loaded):
    return sorted(silence.name for silence in maintenance_views.silences(loaded.engine.state))


def test_a_cache_loads_changes_and_deletions_in_place(connection):
    fold(connection, Silence(name="old", node="a", duration=999))
    cached = load_engine(connection, "default")
    fold(connection, Unsilence(name="old"), Silence(name="new", node="a", duration=999))
    refreshed = load_engine(connection, "default", cached)
    assert refreshed.engine is cached.engine
    assert silences(refreshed) == ["new"]


def test_a_cache_catches_up_on_rows_that_came_and_went_over_several_slices(connection):
    fold(connection, Silence(name="back", node="a", duration=999), Silence(name="gone", node="a", duration=999))
    cached = load_engine(connection, "default")
    fold(connection, Unsilence(name="back"), Silence(name="brief", node="a", duration=999))
    fold(connection, Unsilence(name="brief"), Unsilence(name="gone"))
    fold(connection, Silence(name="back", node="b", duration=999))
    refreshed = load_engine(connection, "default", cached)
    assert refreshed.engine is cached.engine
    assert refreshed.engine.state.tables == load_engine(connection, "default").engine.state.tables
    assert silences(refreshed) == ["back"]


def test_a_cache_that_missed_a_pruned_deletion_reloads_in_full(connection, monkeypatch):
    fold(connection, Silence(name="old", node="a", duration=999))
    cached = load_engine(connection, "default")
    fold(connection, Unsilence(name="old"))
    fold(connection, *[Report(node="a", code="x")] * 10)
    monkeypatch.setattr(state, "KEEP_CHANGES", 3)
    state.prune_state_changes(connection)
    assert connection.execute("SELECT count(*) FROM ledger.state_changes").fetchone() == (1,)
    assert silences(load_engine(connection, "default", cached)) == []


def test_a_cache_from_another_history_is_not_used(connection):
    fold(connection, Silence(name="kept", node="a", duration=999))
    cached = load_engine(connection, "default")
    lost = cached._replace(point=cached.point._replace(at=cached.point.at - 1))
    assert load_engine(connection, "default", lost).engine is not cached.engine


def test_a_slice_is_refused_once_the_checkpoint_has_moved(connection):
    append_entries(connection, "default", Hold(node="a", name="mine"))
    engine, start = load_engine(connection, "default")
    for step in iter_log(connection, "default"):
        engine.apply(*step)
    late = folds.Slice(start, FoldPoint(start.epoch, engine.position, engine.clock), None, engine.drain())
    fold_to_end(connection, "default")
    assert not folds.commit(connection, folds.encode("default", late))
    assert connection.execute("SELECT count(*) FROM ledger.decisions").fetchone() == (1,)


def test_a_lease_keeps_others_out_until_it_expires(connection):
    assert folds.claim(connection, "default", "frozen")
    connection.execute("UPDATE ledger.folds SET leased_until = now() + interval '5 seconds'")
    assert ClusterFold("default", "other").fold_slice(connection) is None
    connection.execute("UPDATE ledger.folds SET leased_until = now()")
    assert ClusterFold("default", "other").fold_slice(connection).entries == 2


def test_an_api_process_hears_of_a_commit_and_mirrors_it(database_url, connection):
    async def watch_and_mirror():
        watch = FoldWatch(database_url)
        await watch.start()
        async with async_pool(database_url, size=1) as pool, asyncio.timeout(60):
            states = StateCache(pool)
            assert standing_views.holds((await states.get("default")).state) == []
            changed = watch.subscribe("default")
            while not changed.is_set():  # the first commit may come before the watch listens
                fold(connection, Hold(node="a", name="mine"))
                await watch.wait(changed, 1)
            assert [hold.name for hold in standing_views.holds((await states.get("default")).state)] == ["mine"]
            with pytest.raises(UnknownCluster):
                await states.get("nowhere")
        await watch.close()

    asyncio.run(watch_and_mirror())


def test_no_reader_sees_a_large_change_half_loaded(database_url, connection, monkeypatch):
    apply_changes, half_loaded = state.apply_changes, set()

    def slowly(cluster, cached, changes):
        half_loaded.add(cluster)
        time.sleep(0.02)
        loaded = apply_changes(cluster, cached, changes)
        half_loaded.clear()
        return loaded

    monkeypatch.setattr(state_cache, "apply_changes", slowly)
    monkeypatch.setattr(state_cache, "_ROWS_ON_THE_LOOP", -1)
    monkeypatch.setattr(state_cache, "RECENT_SECONDS", 0)

    async def read(look, number):
        fold(connection, Hold(node=f"n{number}", name="mine"))
        engine = await look("default")
        assert not half_loaded
        return len(standing_views.holds(engine.state))

    async def read_at_once():
        async with async_pool(database_url, size=2) as pool, asyncio.timeout(60):
            states = StateCache(pool)
            return await asyncio.gather(*map(read, [states.recent, states.get] * 5, range(10)))

    assert asyncio.run(read_at_once()) == [10] * 10
