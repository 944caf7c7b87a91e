import gzip
import json
import os
from datetime import UTC, datetime
from pathlib import Path

import pytest

from faultledger.audit.archive import archive
from faultledger.audit.rebuild import rebuild
from faultledger.audit.stored_cluster import StoredCluster
from faultledger.audit.verify import verify
from faultledger.errors import UserError
from faultledger.store.admin.clusters import maintenance_lock
from faultledger.store.connection.database import connect
from faultledger.store.ledger import archives
from tests.audit.histories import REST_ONLY, live_through_a_day, read_lines, records, report, tamper
from tests.support import run_cli

ALL = datetime(2999, 1, 1, tzinfo=UTC)


@pytest.fixture
def stored(cluster):
    live_through_a_day(cluster)
    with connect(cluster.service.database_url) as connection:
        yield StoredCluster(connection, cluster.name)


def log(cluster):
    return cluster.sql("SELECT position, at, type FROM audit.entries WHERE cluster = %(cluster)s ORDER BY position")


def replayed(path):
    return read_lines(run_cli("replay", path, "--json").stdout)


def test_everything_goes_on_behind_two_archives(cluster, stored, tmp_path):
    before = records(cluster)
    hold = next(entry for entry in log(cluster) if entry["type"] == "hold")
    first = json.loads(cluster.run("archive", "--before", hold["at"].isoformat(), "--to", tmp_path, "--json").stdout)
    assert log(cluster)[0] == hold
    assert records(cluster) == before

    cluster.post(report("a", "xid-48", "recover", device="1"), report("h", "xid-63"))
    second = archive(stored, ALL, tmp_path)
    assert second.first_position == first["position"] + 1
    assert archive(stored, ALL, tmp_path) is None
    answer = cluster.post({"type": "unhold", "node": "f", "reason": "done"}, report("b", "xid-79", "recover"))
    assert "release" in {decision["action"] for decision in answer["decisions"]}

    assert "the archive's snapshot" in cluster.run("verify", env=REST_ONLY).stdout
    before = records(cluster)
    tamper(cluster, "DELETE FROM ledger.state WHERE true")
    rebuild(stored)
    assert records(cluster) == before
    assert verify(stored).ok

    assert "archived" in cluster.run("export", tmp_path / "rest.gz", env=REST_ONLY).stderr
    parts = [Path(first["file"]), Path(second.file), tmp_path / "rest.gz"]
    (whole := tmp_path / "whole.gz").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert [decision for part in parts for decision in replayed(part)] == replayed(whole) == cluster.decisions()

    assert "earlier files" in cluster.run("import", parts[1], "--cluster", f"{cluster.name}-2", check=False).stderr
    cluster.run("import", whole, "--cluster", f"{cluster.name}-2")

    why = cluster.get("/decisions/1/explain")
    assert (why["archived"], why["entries"], why["policy"]["reason"]) == ([6], [], "test")
    same = json.loads(cluster.run("backtest", "--vary", "probation=0s", "--json").stdout)
    assert same["candidates"][0]["figures"] == same["in_force"]
    assert same["in_force"]["peak_nodes"] == 2


def test_the_file_is_synced_before_anything_is_deleted(cluster, stored, tmp_path, monkeypatch):
    entries, synced, fsync = len(log(cluster)), [], os.fsync

    def watch(descriptor):
        synced.append((os.fstat(descriptor).st_ino, len(log(cluster)) >= entries))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", watch)
    made = archive(stored, ALL, tmp_path / "new")
    assert synced == [(path.stat().st_ino, True) for path in (Path(made.file), tmp_path / "new", tmp_path)]
    assert len(log(cluster)) < entries


def test_nothing_is_deleted_without_a_good_file(cluster, stored, tmp_path):
    entries = log(cluster)
    (tmp_path / "file").write_text("in the way")
    with pytest.raises(UserError, match="nothing was archived: cannot write"):
        archive(stored, ALL, tmp_path / "file")

    other = tmp_path / f"{cluster.name}-{1:012}-{3:012}.jsonl.gz"
    other.write_bytes(gzip.compress(b"another site's log"))
    with pytest.raises(UserError, match="a file of that name exists"):
        archive(stored, entries[3]["at"], tmp_path)
    assert gzip.decompress(other.read_bytes()) == b"another site's log"

    tamper(cluster, "UPDATE ledger.log SET entry = replace(entry, '570', '580') WHERE position = 6")
    with pytest.raises(UserError, match="entry 6 was altered"):
        archive(stored, ALL, tmp_path)
    assert log(cluster)[: len(entries)] == entries
    assert sorted(tmp_path.iterdir()) == sorted([tmp_path / "file", other])


@pytest.mark.parametrize("step", ["store_archive", "delete_archived"])
def test_an_archive_that_was_cut_short_can_be_run_again(cluster, stored, tmp_path, monkeypatch, step):
    before, real = log(cluster)[-2]["at"], getattr(archives, step)

    def crash_once_the_file_is_there(*arguments):
        if list(tmp_path.iterdir()):
            raise KeyboardInterrupt
        real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(archives, step, crash_once_the_file_is_there)
        archive(stored, before, tmp_path)
    assert log(cluster)[0]["position"] == 1
    assert verify(stored).ok

    archive(stored, before, tmp_path)
    [file] = tmp_path.iterdir()
    assert read_lines(gzip.decompress(file.read_bytes()).decode())[-1]["position"] + 1 == log(cluster)[0]["position"]
    assert verify(stored).ok


def test_one_archive_or_rebuild_at_a_time(cluster, stored, tmp_path):
    with maintenance_lock(stored.connection, stored.cluster):
        assert (
            "another archive" in cluster.run("archive", "--before", "2999-01-01", "--to", tmp_path, check=False).stderr
        )
