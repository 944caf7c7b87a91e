"""No step, slice or page is larger than a commit or a process can bear."""

import json
from itertools import count

from faultledger.audit.rebuild import rebuild
from faultledger.audit.stored_cluster import StoredCluster
from faultledger.audit.verify import verify
from faultledger.core.rules import silence
from faultledger.model.entries import Report, Tick
from faultledger.runtime import fold
from faultledger.store import folds, log
from faultledger.store.database import connect
from tests.core.timeline import Timeline
from tests.support import eventually


def test_timers_that_fall_due_together_are_committed_in_pieces_by_any_worker(database_url, monkeypatch):
    with connect(database_url) as connection:
        faults = [Report(node=f"n{number}", code="E1", ttl=0.001) for number in range(12)]
        end = log.append_entries(connection, "default", *faults).position
        fold.fold_to_end(connection, "default")
        eventually(
            lambda: (
                log.log_time(connection).timestamp()
                > log.read_log(connection, "default", end - 1, 1)[0].at / 1e6 + 0.01
            )
        )
        log.append_entries(connection, "default", Tick())
        monkeypatch.setattr(fold, "SLICE_SECONDS", 0)
        stored, workers = StoredCluster(connection, "default"), [fold.ClusterFold("default", name) for name in "ab"]
        for number in count():
            worker = workers[number // 2 % 2]
            progress = worker.fold_slice(connection)
            folds.release(connection, "default", worker.worker)
            assert progress.decisions == 1 and verify(stored).differences == []
            if number == 5:
                rebuild(stored)
            if not progress.among_timers:
                break
        decisions = stored.decisions(12)
        assert [(each["action"], each["node"]) for each in decisions] == [("release", fault.node) for fault in faults]
        assert folds.positions(connection, "default").folded == end + 1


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
    assert after >= 26 and max(sizes) < 2.5 * log.PAGE_BYTES
