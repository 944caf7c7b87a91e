"""A Postgres that answers, and takes no writes."""

import errno
import subprocess
from contextlib import ExitStack

import pytest

from tests.failover.checks import decides, is_well, names_the_cause
from tests.support import Stack


def test_a_server_that_is_made_read_only_and_then_writable(stack):
    cluster = stack.cluster()
    decides(cluster)
    for change in ("SET default_transaction_read_only = on", "RESET default_transaction_read_only"):
        stack.sql(f"ALTER SYSTEM {change}")
        stack.sql("SELECT pg_reload_conf()")
        if change.startswith("SET"):
            names_the_cause(cluster, "default_transaction_read_only is on")
            assert f'faultledger_problem{{cluster="{cluster.name}"}} 1.0' in stack.http.get("/metrics").text
    decides(cluster)
    is_well(cluster)


@pytest.fixture
def small_disk(tmp_path):
    """A service whose tables, but not its WAL, are on a file system of their own."""
    with ExitStack() as closing:
        stack = Stack(tmp_path)
        disk = tmp_path / "postgres" / "base"
        tables = disk.rename(tmp_path / "tables")
        disk.mkdir()
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m,mode=700", "tmpfs", disk]).returncode:
            pytest.skip("this user may not mount a small file system")
        closing.callback(subprocess.run, ["umount", disk], check=True)
        subprocess.run(["cp", "-a", f"{tables}/.", disk], check=True)
        yield closing.enter_context(stack), disk


def test_a_full_disk_is_named_before_any_append_fails(small_disk):
    stack, disk = small_disk
    cluster = stack.cluster()
    decides(cluster)
    with pytest.raises(OSError) as full:
        (disk / "filler").write_bytes(bytes(64 << 20))
    assert full.value.errno == errno.ENOSPC
    names_the_cause(cluster, "disk is full")

    reports = [{"id": str(n), "node": f"n{n}", "code": "x", "level": "NotHandleFault"} for n in range(1000)]
    refused = cluster.http.post("/entries", json=reports)
    assert refused.status_code == 503 and "disk is full" in refused.json()["detail"]

    (disk / "filler").unlink()
    assert cluster.post(*reports)["accepted"] == 1000
    is_well(cluster)
    cluster.run("verify")
