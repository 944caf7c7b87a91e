import select
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import psutil
import psycopg
import pytest

from faultledger.errors import UserError
from faultledger.model.entries import AgentAnswer, Report
from faultledger.store.admin.clusters import ImportedCluster, UnknownCluster, create_cluster
from faultledger.store.connection import wire
from faultledger.store.connection.database import connect
from faultledger.store.ledger import log
from faultledger.store.ledger.log import append_entries, iter_log, read_log
from tests.support import eventually


@pytest.fixture
def connection(database_url):
    with connect(database_url, query_timeout=60) as opened:
        yield opened


def report(id=None, node="a", **fields):
    return Report(id=id, node=node, code="x", **fields)


def reports_in(connection, cluster="default"):
    return [entry for _, _, entry in iter_log(connection, cluster) if isinstance(entry, Report)]


def test_each_entry_is_accepted_a_duplicate_or_a_conflict(connection):
    assert append_entries(connection, "default", report("1"), report("2")) == (4, "aa")
    batch = [
        report("1"),
        report("2", "other"),
        report("2"),
        report("3"),
        report("3"),
        report("3", "other"),
        report(),
        report(),
        report("1", source="elsewhere"),
    ]
    assert append_entries(connection, "default", *batch) == (8, "dcdadcaaa")
    assert reports_in(connection) == [report("1"), report("2"), batch[3], *batch[6:]]
    assert append_entries(connection, "default", report("1")) == (8, "d")


def test_a_repeat_within_one_new_batch_is_a_duplicate(connection):
    assert append_entries(connection, "default", report("1"), report("1")) == (3, "ad")


def test_the_order_of_labels_makes_no_conflict(connection):
    first, second = report("1", labels={"a": "1", "b": "2"}), report("1", labels={"b": "2", "a": "1"})
    assert append_entries(connection, "default", first, second).outcomes == "ad"


def test_an_entry_with_numbers_as_keys_can_have_an_id(connection):
    first, second = (AgentAnswer(id="1", job="j", message="tested", results=r) for r in ({0: 0, 1: 2}, {1: 2, 0: 0}))
    assert append_entries(connection, "default", first, second).outcomes == "ad"


def test_ids_belong_to_their_cluster(connection):
    assert create_cluster(connection, "other")
    assert not create_cluster(connection, "other")
    assert append_entries(connection, "default", report("1")).outcomes == "a"
    assert append_entries(connection, "other", report("1")).outcomes == "a"


def test_any_text_comes_back_as_it_was(connection):
    odd = report('{"NULL"},\\', message="line\nbreak \x1e \\u0000 %s ' é \U0001f525 \u2028")
    append_entries(connection, "default", odd, report())
    assert reports_in(connection) == [odd, report()]


def test_unknown_imported_and_misnamed_clusters_are_refused(connection):
    with pytest.raises(UnknownCluster):
        append_entries(connection, "nowhere", report())
    create_cluster(connection, "history", imported_at=datetime(2020, 1, 1, tzinfo=UTC))
    with pytest.raises(ImportedCluster):
        append_entries(connection, "history", report())
    with pytest.raises(UserError, match="letters"):
        create_cluster(connection, "a:b")


def test_concurrent_writers_leave_no_gap_and_a_follower_misses_nothing(database_url, connection):
    def write(writer):
        with connect(database_url) as own:
            batches = ([report(f"{writer}-{n}"), report(f"shared-{n}")] for n in range(150))
            return "".join(append_entries(own, "default", *batch).outcomes for batch in batches)

    followed = []
    with ThreadPoolExecutor(6) as pool:
        writers = [pool.submit(write, writer) for writer in range(6)]
        while True:
            finished = all(writer.done() for writer in writers)
            followed += read_log(connection, "default", followed[-1].position if followed else 0, 10_000)
            if finished:
                break
    outcomes = "".join(writer.result() for writer in writers)
    assert (outcomes.count("a"), outcomes.count("d")) == (7 * 150, 5 * 150)
    assert [row.position for row in followed] == list(range(1, len(followed) + 1))
    assert [row.at for row in followed] == sorted(row.at for row in followed)
    assert len({entry.id for entry in reports_in(connection)}) == len(reports_in(connection)) == 7 * 150


def test_a_client_that_never_reads_its_answer_blocks_nobody(database_url, connection):
    """The longest answer there is: a letter for each entry of the largest append."""
    batch = [log.prepare("default", report(str(n // 2))) for n in range(log.MAX_APPEND)]

    class Deaf(Exception):
        pass

    with connect(database_url) as frozen:

        def send_and_stop(steps, *_, **__):
            wanted = next(steps)
            while frozen.pgconn.flush():
                select.select([], [frozen.fileno()], [])
            raise Deaf(wanted)

        frozen.wait = send_and_stop
        with pytest.raises(Deaf):
            log.append(frozen, "default", batch)
        eventually(lambda: read_log(connection, "default", 2, 1))
        assert append_entries(connection, "default", report()).position > 2 + log.MAX_APPEND // 2
        frozen.close()


def test_a_frozen_server_is_given_up_on(database_url):
    with connect(database_url, query_timeout=0.3) as connection:
        backend = psutil.Process(connection.info.backend_pid)
        backend.suspend()
        try:
            with pytest.raises(psycopg.OperationalError, match="did not answer"):
                append_entries(connection, "default", report())
        finally:
            backend.resume()
        assert connection.closed


def test_duplicate_keys_last_over_a_week_and_are_then_pruned(connection):
    append_entries(connection, "default", report("old"))
    connection.execute("UPDATE ledger.entry_keys SET at = at - interval '2 days'")
    append_entries(connection, "default", report("recent"))
    connection.execute("UPDATE ledger.entry_keys SET at = at - interval '7 days 1 hour'")
    log.prune_entry_keys(connection)
    assert append_entries(connection, "default", report("old"), report("recent")).outcomes == "ad"


@pytest.mark.parametrize("at", [0, 946_684_799_999_999, 1_800_000_000_123_457, 32_503_679_999_999_999])
def test_a_time_in_binary_form_is_read_to_the_microsecond(connection, at):
    [sent] = connection.execute("SELECT timestamptz_send(ledger.from_micros(%s))", (at,)).fetchone()
    assert wire.micros(sent) == at
