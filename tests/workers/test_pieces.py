"""No step, slice or page is larger than a commit or a process can bear."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import count, product
from threading import Event

import pytest
from celery import Celery

from faultledger.audit.rebuild import rebuild
from faultledger.audit.stored_cluster import StoredCluster
from faultledger.audit.verify import verify
from faultledger.core.engine import Engine
from faultledger.core.maintenance import silences as silence
from faultledger.core.maintenance import windows as planned_work
from faultledger.model.entries import Report, Skip, Tick, decode_entry
from faultledger.runtime import fold
from faultledger.settings import ServiceSettings
from faultledger.store.connection.database import connect
from faultledger.store.fold import folds, state
from faultledger.store.ledger import log, seals
from faultledger_workers.worker import Worker
from tests.core.timeline import Timeline
from tests.support import eventually


@pytest.fixture
def twelve_timers_due(database_url, monkeypatch):
    """Each slice fires one of them, which releases a node."""
    with connect(database_url) as connection:
        faults = [Report(node=f"n{number}", code="E1", ttl=0.001) for number in range(12)]
        end = log.append_entries(connection, "default", *faults).position
        fold.fold_to_end(connection, "default")
        last_at = log.read_log(connection, "default", end - 1, 1)[0].at
        eventually(lambda: log.log_time(connection).timestamp() > last_at / 1e6 + 0.01)
        log.append_entries(connection, "default", Tick())
        monkeypatch.setattr(fold, "SLICE_SECONDS", 0)
        yield connection


def take_a_turn(connection, worker):
    progress = worker.fold_slice(connection)
    folds.free_lease(connection, "default", worker.worker)
    return progress


def test_timers_that_fall_due_together_are_committed_in_pieces_by_any_worker(twelve_timers_due):
    connection = twelve_timers_due
    stored, workers = StoredCluster(connection, "default"), [fold.ClusterFold("default", name) for name in "ab"]
    for number in count():
        progress = take_a_turn(connection, workers[number // 2 % 2])
        assert progress.decisions == 1 and verify(stored).differences == []
        if number == 5:
            rebuild(stored)
        if not progress.among_timers:
            break
    decisions = stored.decisions(12)
    assert [(each["action"], each["node"]) for each in decisions] == [("release", f"n{n}") for n in range(12)]
    logged, folded = folds.positions(connection, "default")
    assert folded == logged


def test_a_cache_loads_only_what_each_piece_changed(twelve_timers_due, monkeypatch):
    connection, worker = twelve_timers_due, fold.ClusterFold("default", "a")
    cached, loads, apply_changes = state.load_engine(connection, "default"), [], state.apply_changes
    take_a_turn(connection, worker)
    monkeypatch.setattr(state, "apply_changes", lambda *given: loads.append(given[-1]) or apply_changes(*given))
    for pieces in (0, 1, 3, 0, 7):
        for _ in range(pieces):
            take_a_turn(connection, worker)
        cached = state.load_engine(connection, "default", cached)
    assert not any(changes.whole for changes in loads)
    assert [sum(row.kind == "fault" for row in changes.rows) for changes in loads] == [1, 1, 3, 0, 7]
    assert cached.engine.state.tables == state.load_engine(connection, "default").engine.state.tables


def test_a_cache_with_a_piece_that_a_restore_lost_is_not_used(twelve_timers_due):
    connection = twelve_timers_due
    with connection.transaction(force_rollback=True):
        take_a_turn(connection, fold.ClusterFold("default", "a"))
        lost = state.load_engine(connection, "default")
    assert state.load_engine(connection, "default", lost).engine.seq == 12


@pytest.mark.parametrize("seconds", [0, 60], ids=["a piece", "all of the timers"])
def test_a_slice_is_refused_once_another_worker_has_stored_a_piece(twelve_timers_due, monkeypatch, seconds):
    connection, late = twelve_timers_due, []
    with monkeypatch.context() as frozen:
        frozen.setattr(fold, "SLICE_SECONDS", seconds)
        frozen.setattr(folds, "commit", lambda _, folded: late.append(folded))
        take_a_turn(connection, fold.ClusterFold("default", "a"))
    take_a_turn(connection, fold.ClusterFold("default", "b"))
    assert not folds.commit(connection, late[0])
    assert len(StoredCluster(connection, "default").decisions(12)) == 1


def test_a_seal_does_not_undo_a_piece_that_was_stored_meanwhile(twelve_timers_due, monkeypatch):
    connection, turns = twelve_timers_due, [fold.ClusterFold("default", "older")]

    def load_and_be_overtaken(*given):
        loaded = state.load_engine(*given)
        if turns:
            take_a_turn(connection, turns.pop())
        return loaded

    monkeypatch.setattr(seals, "ENGINE_VERSION", seals.ENGINE_VERSION + 1)
    monkeypatch.setattr(state, "ENGINE_VERSION", seals.ENGINE_VERSION)
    monkeypatch.setattr(seals, "load_engine", load_and_be_overtaken)
    seals.seal(connection, "default")
    assert state.load_engine(connection, "default").engine.seq == 13


def test_short_slices_do_not_each_read_a_long_backlog(database_url, monkeypatch):
    limits = []
    monkeypatch.setattr(fold, "read_log", lambda *given: limits.append(given[-1]) or log.read_log(*given))
    with connect(database_url) as connection:
        log.append_entries(connection, "default", *[Report(node="a", code="E1")] * 8000)
        worker = fold.ClusterFold("default", "a")
        for seconds in (0, 0, 60, 60, 60, 60):
            monkeypatch.setattr(fold, "SLICE_SECONDS", seconds)
            worker.fold_slice(connection)
    assert limits == [5000, 250, 250, 1000, 4000, 5000]


@pytest.fixture
def backlog(database_url, monkeypatch):
    """Twenty faults that are folded four at a time, by a fold that has looked ahead once."""
    for size in ("SLICE_ENTRIES", "_WORTH_LOOKING_AHEAD", "_AHEAD_ENTRIES"):
        monkeypatch.setattr(fold, size, 4)
    with connect(database_url) as connection:
        fold.fold_to_end(connection, "default")
        start = folds.positions(connection, "default").folded
        log.append_entries(connection, "default", *(Report(node=f"n{number}", code="xid-79") for number in range(20)))
        yield connection, fold.ClusterFold("default", "a"), start


def isolated(connection):
    stored = StoredCluster(connection, "default")
    assert verify(stored).differences == []
    return [int(each["node"][1:]) for each in stored.decisions(0) if each["action"] == "isolate"]


def test_a_slice_that_is_folded_ahead_is_stored_only_in_its_turn(backlog):
    connection, worker, _ = backlog
    for done in range(4, 21, 4):
        assert worker.fold_slice(connection, look_ahead=True).entries == 4
        assert worker.is_ahead == (done < 20)
        assert isolated(connection) == list(range(done))


def test_what_was_folded_ahead_is_dropped_when_another_worker_goes_on(backlog):
    connection, worker, _ = backlog
    worker.fold_slice(connection, look_ahead=True)
    folds.free_lease(connection, "default", "a")
    fold.ClusterFold("default", "b").fold_slice(connection)
    folds.free_lease(connection, "default", "b")
    while worker.fold_slice(connection, look_ahead=True):
        pass
    assert isolated(connection) == list(range(20))


def test_what_was_folded_ahead_is_dropped_when_one_of_its_entries_is_skipped(backlog):
    connection, worker, start = backlog
    worker.fold_slice(connection, look_ahead=True)
    assert log.log_skip(connection, "default", Skip(target=start + 6))
    while worker.fold_slice(connection, look_ahead=True):
        pass
    assert isolated(connection) == [number for number in range(20) if number != 5]


def test_an_entry_that_breaks_the_fold_ahead_stops_it_at_that_entry(backlog, monkeypatch):
    connection, worker, start = backlog

    def decode(text):
        if b'"n6"' in text:
            raise KeyError("a bug")
        return decode_entry(text)

    monkeypatch.setattr(fold, "decode_entry", decode)
    while worker.fold_slice(connection, look_ahead=True):
        pass
    assert f"the fold fails at position {start + 7} " in worker.problem
    assert isolated(connection) == list(range(6))


def test_a_large_silence_ends_in_pieces_at_one_instant(monkeypatch):
    monkeypatch.setattr(silence, "_PIECE", 3)
    timeline = Timeline()
    timeline.add(0, "silence", node="*", name="all", for_=100)
    for number in range(8):
        timeline.occur(1, f"n{number}")
    assert len(timeline.add(50, "unsilence", name="all")) == 3
    assert len(timeline.occur(50, "new")) == 1
    timeline.until(51)
    assert timeline.seen() == [(50, "isolate")] * 9


def test_a_large_window_runs_out_in_pieces_at_one_instant(monkeypatch):
    monkeypatch.setattr(planned_work, "_PIECE", 4)
    timeline, nodes = Timeline(), list("abcde")
    for node in nodes:
        timeline.add(0, "node", node=node, checks=True)
    timeline.add(0, "window", nodes=nodes, for_=100)
    for node, code in [*product(nodes, ["E1"]), *product("c", ["E2", "E3", "E4", "E5"])]:
        timeline.occur(1, node, code, assertion="once")
    pieces = []
    for fired in range(1, 4):
        timeline.reload()
        timeline.engine.catch_up(fired)
        pieces.append("".join(decision["node"] for decision in timeline.collect()))
    assert pieces == ["ab", "c", "de"]
    assert timeline.seen()[5:] == [(100, "verify")] * 5
    assert not timeline.state.active and not timeline.state.table(planned_work.WindowRow)


def test_a_step_longer_than_the_lease_costs_neither_the_lease_nor_the_heartbeat(make_stack, monkeypatch):
    stack = make_stack(apis=0, workers=0)
    settings = ServiceSettings(database_url=stack.database_url, redis_url=stack.redis_url)
    worker, stepping, may_end = Worker(settings, Celery()), Event(), Event()
    monkeypatch.setattr(Engine, "apply", lambda *_: (stepping.set(), may_end.wait(120)))
    with connect(stack.database_url) as connection, ThreadPoolExecutor() as threads:
        log.append_entries(connection, "default", Tick())
        try:
            threads.submit(worker.keep_alive)
            threads.submit(worker.fold_once, "default")
            assert stepping.wait(60)
            [(first_end,)] = connection.execute("SELECT leased_until FROM ledger.folds")
            beats = "SELECT FROM ledger.workers WHERE seen_at > %s"
            eventually(lambda: connection.execute(beats, [first_end]).rowcount)
            renewed = "SELECT FROM ledger.folds WHERE leased_to = %s AND leased_until > %s + %s"
            eventually(lambda: connection.execute(renewed, [worker.name, first_end, folds.LEASE]).rowcount)
        finally:
            may_end.set()
            worker.stopping.set()


def test_slices_and_pages_are_bounded_in_bytes(cluster):
    labels = {f"label{number}": "x" * 4000 for number in range(250)}
    for batch in range(3):
        cluster.post(*({"node": f"n{batch}-{number}", "code": "E1", "labels": labels} for number in range(8)))
    with connect(cluster.service.database_url) as connection:
        assert len(log.read_log(connection, cluster.name, 2, 5000)) == 9
    sizes, after = [], 2
    while (page := cluster.get("/entries", after=after))["items"]:
        sizes.append(len(json.dumps(page)))
        after = page["next"]
    assert after >= 26 and max(sizes) < log.PAGE_BYTES / 2


def test_a_page_of_middling_entries_ends_early_and_one_of_ordinary_entries_does_not(cluster):
    labels = {"first": "x" * 4000, "second": "x" * 4000}
    last = cluster.post(*[{"node": "wordy", "code": "E1", "labels": labels}] * 600)["position"]
    assert 2_000_000 < len(json.dumps(cluster.get("/entries", after=2))) < 2_200_000
    cluster.post(*[{"node": "plain", "code": "E1", "message": "x" * 300}] * 10_000)
    assert len(cluster.get("/entries", after=last, limit=10_000)["items"]) == 10_000
