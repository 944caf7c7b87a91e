import gzip
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from faultledger.cli.send import BATCH_BYTES, BATCH_ENTRIES, EncodedEntry, batches
from faultledger.embedded.process import FAULTLEDGER
from tests.support import eventually, free_port, run_cli
from tests.support.programs import clean_environment, released_command

OCCUR = {"node": "a", "code": "E1", "level": "SeparateNPU"}


@pytest.fixture(autouse=True)
def _own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def lines(*entries):
    return "".join(json.dumps(entry) + "\n" for entry in entries)


def xid(node):
    return f"2026-03-01T00:00:00+00:00 {node} kernel: NVRM: Xid (PCI:0000:3b:00): 48, DBE\n"


def sent(cluster, path, **options):
    answer = json.loads(cluster.run("send", path, "--json", **options).stdout)
    return answer["accepted"], answer["duplicates"], [rejection["line"] for rejection in answer["rejected"]]


def reported(cluster):
    return [entry["node"] for entry in cluster.get("/entries")["items"] if entry["type"] == "report"]


def test_a_file_with_no_ids_adds_only_what_is_new(cluster, tmp_path):
    timed = OCCUR | {"node": "b", "time": "2026-03-01T00:00:00Z"}
    log = lines(OCCUR, OCCUR | {"assertion": "recover"}, OCCUR, timed, timed)
    (tmp_path / "log").write_text(log)
    assert sent(cluster, tmp_path / "log") == (5, 0, [])
    assert sent(cluster, tmp_path / "log") == (0, 5, [])
    (tmp_path / "log").write_text(log + lines(OCCUR))
    assert sent(cluster, tmp_path / "log") == (1, 5, [])


def test_the_same_words_down_a_pipe_are_news_each_time(cluster):
    assert sent(cluster, "-", input=lines(OCCUR)) == sent(cluster, "-", input=lines(OCCUR)) == (1, 0, [])


def test_rejections_by_the_reader_and_by_the_service_name_their_lines(cluster):
    log = lines(OCCUR | {"id": "1"}, {"node": "a"}, {"type": "hold", "node": "a"}, OCCUR | {"id": "1", "node": "b"})
    assert sent(cluster, "-", input=log, check=False) == (1, 0, [2, 3, 4])
    assert cluster.run("send", "-", input=log, check=False).returncode == 1


def test_a_file_larger_than_one_request(cluster, tmp_path):
    (tmp_path / "log.csv").write_text("node,code,level\n" + "a,E1,NotHandle\n" * 10_001)
    assert sent(cluster, tmp_path / "log.csv") == (10_001, 0, [])


def test_batches_are_bounded_in_number_and_size():
    assert [len(batch) for batch in batches([EncodedEntry(1, b"{}")] * (BATCH_ENTRIES + 1))] == [BATCH_ENTRIES, 1]
    assert [len(batch) for batch in batches([EncodedEntry(1, b"x" * (BATCH_BYTES // 2))] * 3)] == [2, 1]


def test_send_and_ingest_agree_on_ids(cluster, tmp_path):
    assert cluster.http.post("/ingest/kernel", content=xid("a")).json()["accepted"] == 1
    assert sent(cluster, "-", input=xid("a") + xid("b")) == (1, 1, [])


def test_follow_loses_nothing_through_rotation_and_an_outage(stack, tmp_path):
    cluster, log = stack.cluster(), tmp_path / "kern.log"

    def append(path, text):
        with path.open("a") as file:
            file.write(text)

    log.write_text(xid("first") + xid("split")[:60])
    follower = stack.spawn("send", "--follow", log, "--cluster", cluster.name)
    eventually(lambda: reported(cluster) == ["first"])
    append(log, xid("split")[60:])
    eventually(lambda: reported(cluster) == ["first", "split"])

    stack.apis[0].kill()
    append(log, xid("away"))
    eventually(lambda: "nothing is lost" in follower.log())
    old = log.rename(tmp_path / "kern.log.1")
    log.touch()
    append(old, xid("late").rstrip())
    append(log, xid("renamed"))
    stack.apis[0].start()
    eventually(lambda: "renamed" in reported(cluster))

    log.write_text(xid("truncated-and-longer"))
    eventually(lambda: reported(cluster) == ["first", "split", "away", "late", "renamed", "truncated-and-longer"])
    follower.stop()
    assert "6 accepted, 0 duplicates, 0 rejected" in follower.log()


REBOOT = {"node": "a", "device": "0", "code": "xid-79", "assertion": "once"}


def rename(log):
    log.rename(f"{log}.1")


def copy_and_truncate(log):
    shutil.copy(log, f"{log}.1")
    log.write_text("")


def pack(log):
    Path(f"{log}.1.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()


def follow_until(cluster, log, marker, meanwhile=lambda: None):
    """Adds a line for the node `marker`, and stops the follower once that has arrived."""
    follower = cluster.service.spawn("send", "--follow", log, "--cluster", cluster.name)
    try:
        meanwhile()
        with log.open("a") as file:
            file.write(lines(OCCUR | {"node": marker, "id": marker}))
        eventually(lambda: marker in reported(cluster))
    finally:
        follower.stop()


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate])
def test_a_follower_restarted_after_it_saw_a_rotation_sends_no_line_again(cluster, tmp_path, rotate):
    log = tmp_path / "faults.log"
    log.write_text(lines(OCCUR | {"node": "old"}))

    def rotating():
        eventually(lambda: reported(cluster) == ["old"])
        rotate(log)
        log.write_text(lines(REBOOT))

    follow_until(cluster, log, "first", rotating)
    follow_until(cluster, log, "second")
    assert reported(cluster) == ["old", "a", "first", "second"]
    assert sent(cluster, log) == (0, 3, [])
    if rotate is rename:
        assert sent(cluster, f"{log}.1") == (0, 1, [])


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate, pack])
def test_the_same_line_is_news_after_a_rotation_that_no_follower_saw(cluster, tmp_path, rotate):
    log = tmp_path / "faults.log"
    log.write_text(lines(REBOOT))
    follow_until(cluster, log, "first")
    before = log.read_text()
    rotate(log)
    log.write_text(before)
    follow_until(cluster, log, "second")
    follow_until(cluster, log, "third")
    assert reported(cluster) == ["a", "first", "a", "second", "third"]


def test_a_kernel_line_with_no_stamp_is_sent_once_for_each_file(cluster, tmp_path):
    log, bare = tmp_path / "kern.log", "NVRM: Xid (PCI:0000:3b:00): 48, DBE\n"

    def run(marker, meanwhile=lambda: None):
        follower = cluster.service.spawn("send", "--follow", log, "--node", "a", "--cluster", cluster.name)
        meanwhile()
        with log.open("a") as file:
            file.write(xid(marker))
        eventually(lambda: marker in reported(cluster))
        follower.stop()

    def rotate(sent):
        eventually(lambda: reported(cluster).count("a") == sent)
        rename(log)
        log.write_text(bare)

    log.write_text(bare)
    run("first", lambda: rotate(1))
    run("second")
    rotate(2)
    run("third")
    assert reported(cluster) == ["a", "a", "first", "second", "a", "third"]


def test_what_the_first_release_sent_is_not_followed_again_even_after_a_touch(cluster, tmp_path):
    log = tmp_path / "faults.log"
    log.write_text(lines(REBOOT))
    env = clean_environment(cluster.service.env | {"FAULTLEDGER_CLUSTER": cluster.name})
    subprocess.run([released_command(), "send", log], env=env, check=True, capture_output=True)
    follow_until(cluster, log, "first")
    log.touch()
    done = cluster.run("send", log)
    assert "0 accepted, 2 duplicates" in done.stdout and "touched" in done.stderr


def test_a_follower_that_cannot_keep_its_notes_says_so_and_sends(cluster, tmp_path):
    (tmp_path / "state").touch()
    (tmp_path / "log").write_text(lines(REBOOT))
    follower = cluster.service.spawn("send", "--follow", tmp_path / "log", "--cluster", cluster.name)
    eventually(lambda: reported(cluster) == ["a"])
    follower.stop()
    assert follower.log().count("Set XDG_STATE_HOME") == 1


def follow_pipe(env):
    command = [*FAULTLEDGER, "send", "--follow", "-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, env=clean_environment(env), text=True, bufsize=1, **pipes)


def test_follow_sends_a_pipes_lines_as_they_come_and_ends_with_it(cluster):
    with follow_pipe(cluster.service.env | {"FAULTLEDGER_CLUSTER": cluster.name}) as follower:
        follower.stdin.write(xid("a"))
        eventually(lambda: reported(cluster) == ["a"])
        follower.communicate(xid("b"), timeout=60)
    assert (follower.returncode, reported(cluster)) == (0, ["a", "b"])


def test_a_follower_that_is_stopped_during_an_outage_saves_what_it_holds(cluster, tmp_path):
    away = {"FAULTLEDGER_URL": f"http://127.0.0.1:{free_port()}", "FAULTLEDGER_TOKEN": "x", "TMPDIR": str(tmp_path)}
    with follow_pipe(away) as follower:
        follower.stdin.write(xid("a"))
        assert "nothing is lost" in follower.stderr.readline()
        follower.send_signal(signal.SIGTERM)
        saved = Path(follower.stderr.readline().split()[-1])
    assert follower.returncode == 1
    assert sent(cluster, saved) == (1, 0, [])


def test_no_service_is_a_clear_error():
    away = {"FAULTLEDGER_URL": f"http://127.0.0.1:{free_port()}", "FAULTLEDGER_TOKEN": "x"}
    assert "cannot reach the service" in run_cli("send", "-", input=lines(OCCUR), env=away, check=False).stderr


def test_a_terminal_shows_a_progress_bar(cluster, tmp_path):
    (tmp_path / "log").write_text(lines(OCCUR))
    screen, terminal = os.openpty()
    env = clean_environment(cluster.service.env | {"FAULTLEDGER_CLUSTER": cluster.name, "TERM": "xterm"})
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
        subprocess.run([*FAULTLEDGER, "send", tmp_path / "log"], env=env, stderr=stderr, check=True, timeout=120)
        assert b"100%" in shown.read(65_536)
