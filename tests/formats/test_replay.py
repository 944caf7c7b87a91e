import gzip
import json
import random
import subprocess
import sys
import tracemalloc

import pytest

from faultledger.model.times import SECOND
from faultledger.offline import history_file, repeated_ids
from faultledger.offline.history_file import HistoryFile
from tests.support import run_cli


def lines(entries):
    return "".join(json.dumps(entry) + "\n" for entry in entries)


def fault(node, **fields):
    return {"node": node, "code": "E1", "level": "SeparateNPU", **fields}


def ordered(tmp_path, entries):
    (tmp_path / "log").write_text(lines(entries))
    rejections = []
    with HistoryFile(tmp_path / "log", on_rejection=rejections.append) as history:
        taken = [(position, at / SECOND, entry.node) for position, at, entry in history.entries()]
        assert len(list(history.entries())) == len(taken)
    return taken, history.duplicates, [rejection.line for rejection in rejections]


def replayed(entries, *flags):
    done = run_cli("replay", "-", "--json", *flags, input=lines(entries))
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_log_time_is_at_else_time_else_that_of_the_line_before(tmp_path):
    log = [fault("lead"), fault("a", time=30), fault("b"), fault("c", at=10, time=99), fault("d", time=30)]
    assert ordered(tmp_path, log)[0] == [(1, 10, "lead"), (2, 10, "c"), (3, 30, "a"), (4, 30, "b"), (5, 30, "d")]


def test_the_sort_is_stable_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(history_file, "BATCH_ROWS", 300)
    chance = random.Random(1)
    log = [fault(f"n{number}", time=chance.randrange(1, 40)) for number in range(2000)]
    expected = [entry["node"] for entry in sorted(log, key=lambda entry: entry["time"])]
    assert [node for _, _, node in ordered(tmp_path, log)[0]] == expected


def test_a_repeated_id_is_a_duplicate_or_a_conflict_however_far_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(history_file, "BATCH_ROWS", 50)
    monkeypatch.setattr(repeated_ids, "MAX_REMEMBERED", 10)
    log = [fault(f"n{number}", id=number, at=number + 1) for number in range(500)]
    log += [fault("n0", id=0, at=900), fault("other", id=1), fault("n0", id=0, source="elsewhere")]
    taken, duplicates, conflicts = ordered(tmp_path, log)
    assert (taken[-1], duplicates, conflicts) == ((501, 900, "n0"), 1, [502])


def test_a_whole_file_twice_is_found_with_little_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(repeated_ids, "MAX_REMEMBERED", 10)
    log = [fault(f"n{number}", id=number, time=number + 1) for number in range(500)]
    assert ordered(tmp_path, log * 2)[:2] == (ordered(tmp_path, log)[0], 500)


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(history_file, "BATCH_ROWS", 1000)
    monkeypatch.setattr(repeated_ids, "HASHES_AT_ONCE", 1000)

    def peak(count):
        (tmp_path / "log").write_text(lines(fault("a", id=str(n), time="2026-03-01T00:00:00Z") for n in range(count)))
        tracemalloc.start()
        try:
            with HistoryFile(tmp_path / "log") as history:
                assert sum(1 for _ in history.entries()) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(30_000) < 1.5 * peak(5000)


def test_until_stops_the_clock_before_or_after_the_last_entry():
    log = [fault("a", time=100, ttl=10), fault("b", time=105)]

    def actions(*flags):
        return [(decision["action"], decision["node"]) for decision in replayed(log, *flags)]

    assert actions("--until", "104") == [("isolate", "a")]
    assert actions() == actions("--until", "110") == [("isolate", "a"), ("isolate", "b")]
    assert actions("--until", "1970-01-01T00:01:51Z")[2:] == [("release", "a")]


def test_bad_lines_are_named_and_fail_the_run_but_the_rest_is_replayed():
    done = run_cli("replay", "-", "--json", input=f'{{"nod": "a"}}\n\n{{oops\n{lines([fault("a")])}', check=False)
    assert done.returncode == 1
    assert "line 1: nod: unknown field 'nod' (did you mean 'node'?)" in done.stderr
    assert "line 3: not valid JSON" in done.stderr
    assert json.loads(done.stdout)["node"] == "a"


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["missing.jsonl"], "cannot read missing.jsonl"),
        (["-", "--until", "soon"], "--until: 'soon' is not a time"),
        (["-", "--format", "kernal"], "did you mean 'kernel'"),
        (["-", "--timezone", "Mars/Base"], "'Mars/Base' is unknown"),
    ],
)
def test_a_bad_flag_is_named(flags, reason):
    done = run_cli("replay", *flags, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert reason in done.stderr


def test_an_export_gives_the_clusters_own_decisions(service, tmp_path):
    cluster = service.cluster(policy={"codes": {"E1": "PreSeparateNPU"}})
    cluster.post(fault("a", id="1"), fault("b"), fault("a", assertion="recover"))
    export = cluster.get("/entries")["items"]
    assert replayed(export) == cluster.decisions()

    (tmp_path / "other.yaml").write_text("codes: {E1: SubHealthFault}")
    done = run_cli("replay", "-", "--json", "--policy", tmp_path / "other.yaml", input=lines(export))
    assert [json.loads(line)["action"] for line in done.stdout.splitlines()] == ["degrade", "degrade", "release"]
    assert "replaces the policies" in done.stderr


def test_the_recorded_trace(shared, tmp_path):
    trace = shared / "data/infinitehbd"
    (tmp_path / "twice.gz").write_bytes(gzip.compress((trace / "reports.jsonl").read_bytes() * 2))
    shown = run_cli("replay", tmp_path / "twice.gz", "--policy", trace / "as-recorded.yaml").stdout
    for figure in ("1,168 taken, 1,168 duplicates", "582 isolate", "582 release", "3,231.32", "35 nodes"):
        assert figure in shown


def test_replay_imports_neither_database_nor_http():
    script = "import sys, faultledger.cli.replay; print(*{'sqlalchemy', 'httpx', 'psycopg'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout == b"\n"


def test_an_entry_with_numbers_for_keys_can_be_a_duplicate(tmp_path):
    answer = {"id": "1", "type": "agent", "job": "j", "recovery": 1, "message": "tested", "results": {"0": 0}}
    (tmp_path / "log").write_text(lines([answer, answer]))
    with HistoryFile(tmp_path / "log") as history:
        assert (len(list(history.entries())), history.duplicates) == (1, 1)
