"""Restores, entries that break the fold, and workers of different versions."""

import subprocess

import pytest

from faultledger.core.engine import ENGINE_VERSION
from faultledger.model.entries import Report, Void
from faultledger.store.ledger.log import Prepared, iter_log
from tests.support import eventually, need_program
from tests.workers.ledger import Ledger, fault

RAISES = Report(node="a", code="E1", level="no such level")
UNSTORABLE = Report(node="nul\0", code="xid-54")


@pytest.mark.parametrize(
    "entry",
    [
        b'{"type":"report","node":"a","code":"E1","of_a_later_release":1}',
        b'{"type":"of_a_later_release"}',
        b'{"type":"policy","policy":{"of_a_later_release":1}}',
    ],
)
def test_an_entry_that_a_worker_cannot_read_calls_for_an_upgrade(ledger, entry):
    position = ledger.append(fault("a"), Prepared("report", entry))
    ledger.problem(f"cannot read position {position}")
    problem = ledger.status().problem
    assert "upgrade the workers" in problem and "skip" not in problem


@pytest.mark.parametrize("poison", [RAISES, UNSTORABLE], ids=["raises", "cannot be stored"])
def test_an_entry_that_breaks_the_fold_is_named_and_can_be_skipped(ledger, workers_only, poison):
    position = ledger.append(fault("a"), fault("b"), poison, fault("c")) - 1
    ledger.problem(f"fails at position {position}")
    assert ledger.until(lambda status: status.published == 2).folded == position - 1

    other = Ledger(workers_only, f"beside-{ledger.name}")
    other.append(fault("a"))
    other.assert_exact(1)

    for wrong, complaint in ((position - 1, "already folded"), (999, "no position 999")):
        refused = workers_only.run("skip", wrong, "--cluster", ledger.name, check=False)
        assert refused.returncode == 1 and complaint in refused.stderr
    workers_only.run("skip", position, "--cluster", ledger.name)
    ledger.assert_exact(3)
    with ledger.connect() as connection:
        assert isinstance(next(iter_log(connection, ledger.name, position - 1))[2], Void)


@pytest.mark.parametrize(("after_restore", "words"), [(0, "is ahead of Postgres"), (3, "differs from Postgres")])
def test_a_restore_stops_publishing_until_resync(stack, tmp_path, after_restore, words):
    def postgres_tool(name, *args):
        subprocess.run([need_program(name), f"--dbname={stack.database_url}", *args], check=True)

    ledger, worker = Ledger(stack), stack.workers[0]
    ledger.append(fault("kept"))
    ledger.settle()
    postgres_tool("pg_dump", "--format=custom", f"--file={tmp_path / 'dump'}")
    ledger.append(fault("lost-1"), fault("lost-2"))
    ledger.settle()
    issued = ledger.stream()

    # The worker lives through it, with the lost decisions in its cache.
    worker.freeze()
    stack.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'faultledger'")
    stack.sql("DROP SCHEMA IF EXISTS ledger, audit CASCADE")
    postgres_tool("pg_restore", "--single-transaction", tmp_path / "dump")
    ledger.append(*(fault(f"new-{n}") for n in range(after_restore)))
    worker.thaw()

    assert "faultledger resync" in ledger.problem(words)
    assert ledger.stream() == issued
    stack.run("resync", "--cluster", ledger.name)
    ledger.append(fault("lost-1"))
    ledger.settle()
    resync, isolate = ledger.stream()[3:]
    assert resync["action"] == "resync" and resync["seq"] > 4
    assert (isolate["node"], isolate["seq"]) == ("lost-1", resync["seq"] + 1)
    assert ledger.stored() == ledger.replayed()


def test_a_newer_worker_logs_its_version_and_the_older_one_stops_there(stack):
    ledger, newer = Ledger(stack), ENGINE_VERSION + 1
    ledger.append(fault("a"))
    ledger.settle()
    upgrade = f"import faultledger.core.upgrades as upgrades; upgrades.ENGINE_VERSION = {newer}"
    with ledger.patched_worker(upgrade):
        eventually(lambda: ledger.entries("engine")[-1]["entry"]["version"] == newer)
        ledger.append(fault("b"))
        ledger.until(lambda status: status.published == 2 and not status.problem)
    ledger.append(fault("c"))
    ledger.problem("every worker is older")
    assert ledger.status().decided == 2
    assert stack.workers[0].alive
