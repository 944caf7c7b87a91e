"""`faultledger follow`, on a real service."""

import json
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import eventually
from tests.support.entries import fault, logged, recovery


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def started(part):
    eventually(lambda: "following cluster" in part.log())
    return part


def printed(cluster, *options):
    output = cluster.run("follow", "--once", "--json", *options).stdout
    return [json.loads(line) for line in output.splitlines()]


@pytest.fixture
def receiver():
    """Answers with the statuses in `planned`, then with 204."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.received.append((self.headers, body))
            self.send_response(server.planned.pop(0) if server.planned else 204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.planned = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/hook/s3cret"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_prints_new_decisions_only_and_no_control_codes(cluster, spawn):
    cluster.post(fault("old"))
    running = started(spawn(cluster, "follow"))

    cluster.post(fault("new", message="\x1b[2J"))

    eventually(lambda: "isolate" in running.log())
    running.stop()
    assert "new" in running.log() and "old" not in running.log() and "\x1b" not in running.log()
    assert running.child.returncode == 0


def test_json_filters_and_shadow(cluster):
    cluster.post(fault("a"), recovery("a"), fault("b", "RestartNPU"))
    live = cluster.decisions()
    cluster.put_policy({"shadow": True})
    cluster.post(fault("c"))

    assert printed(cluster, "--after", 0) == live
    assert [d["seq"] for d in printed(cluster, "--after", 1, "--action", "Release, repair")] == [2, 4]
    assert [d["node"] for d in printed(cluster, "--after", 0, "--shadow")] == ["c"]
    assert "shadow mode" in cluster.run("follow", "--once").stderr


def test_can_pick_out_what_needs_a_person(cluster):
    cluster.post(fault("a", "RestartNPU"), {"type": "repair", "node": "a", "ok": False})

    found = printed(cluster, "--after=0", "--action=escalate,overdue,incident_opened,job_failed")

    assert [decision["action"] for decision in found] == ["escalate"]


def test_a_command_gets_a_report_as_data(cluster, tmp_path):
    node = "$(touch ran); `touch ran` 'é\""
    cluster.post(fault(node, "RestartNPU", device="3", message="; touch ran"))
    command = 'cat > input; printf "%s\\n" "$FAULTLEDGER_NODE" "$FAULTLEDGER_DEVICE" "$FAULTLEDGER_METHOD" > variables'

    cluster.run("follow", "--once", "--after=0", "--action=repair", "--cursor=c", "--exec", command, cwd=tmp_path)

    assert json.loads((tmp_path / "input").read_text()) == cluster.decisions()[1]
    assert lines(tmp_path / "variables") == [node, "3", "reset"]
    assert not (tmp_path / "ran").exists()


def test_the_same_command_line_carries_on_where_it_stopped(cluster, spawn, tmp_path):
    seen, go = tmp_path / "seen", tmp_path / "go"
    command = f'echo "$FAULTLEDGER_SEQ" >> {seen}; until [ -e {go} ]; do sleep 0.05; done'
    running = started(spawn(cluster, "follow", "--exec", command))
    second = spawn(cluster, "follow", "--exec", command)
    eventually(lambda: "another follower is using the cursor" in second.log())

    running.kill()  # before any decision: its place is saved all the same
    cluster.post(fault("a"), fault("b"))
    running.start()
    eventually(lambda: lines(seen) == ["1"])
    running.ask_to_stop()  # in the middle of a delivery, which it finishes
    go.touch()
    running.wait_until_stopped()
    assert lines(seen) == ["1"]

    running.start()
    eventually(lambda: lines(seen) == ["1", "2"])


def test_a_command_that_fails_or_hangs_is_retried_and_given_up_only_if_asked(cluster, tmp_path):
    cluster.post(fault("fails"), fault("hangs"), fault("works"))
    command = 'echo "$FAULTLEDGER_NODE" >> seen; case "$FAULTLEDGER_NODE" in fails) exit 3;; hangs) sleep 600;; esac'
    options = ("--once", "--cursor=c", "--retries=1", "--timeout=2s", "--exec", command)

    done = cluster.run("follow", "--after=0", *options, cwd=tmp_path, check=False)
    cluster.run("follow", *options, cwd=tmp_path)

    assert lines(tmp_path / "seen") == ["fails", "fails", "hangs", "hangs", "works"]
    assert done.returncode == 1
    assert "decision 1: the command exited with 3; giving up" in done.stderr
    assert "decision 2: the command was stopped after 2 s; giving up" in done.stderr


def test_outstanding_skips_a_repair_that_is_no_longer_called_for(cluster):
    cluster.post(fault("mended", "RestartNPU"), recovery("mended"), fault("broken", "RestartNPU"))

    assert [d["node"] for d in printed(cluster, "--after=0", "--action=repair")] == ["mended", "broken"]
    assert [d["node"] for d in printed(cluster, "--after=0", "--action=repair", "--outstanding")] == ["broken"]


def handed(cluster, folder, *options):
    command = 'echo "$FAULTLEDGER_ACTION $FAULTLEDGER_NODE $FAULTLEDGER_METHOD"'
    done = cluster.run("follow", "--once", "--after=0", "--cursor=c", "--exec", command, *options, cwd=folder)
    return [line.strip() for line in done.stdout.splitlines()]


def hold(node):
    return {"type": "hold", "node": node, "reason": "a person is at work on it"}


def test_a_command_gets_only_those_orders_of_a_backlog_that_still_stand(cluster, tmp_path):
    cluster.put_policy({"guard": None})
    cluster.post(*(fault(node, "RestartNPU", device="0") for node in ("held", "fixed", "done", "worse", "broken")))
    cluster.post(hold("held"), recovery("fixed", device="0"), {"type": "repair", "node": "done", "ok": True})
    cluster.post({"node": "worse", "device": "0", "code": "xid-79", "assertion": "once"})
    for node in ("passed", "failed-again", "unchecked"):
        cluster.post({"type": "node", "node": node, "checks": True}, fault(node), recovery(node))
    cluster.post({"type": "check", "node": "passed", "ok": True}, fault("failed-again"))
    ordered = [decision["action"] for decision in cluster.decisions()]
    assert (ordered.count("repair"), ordered.count("verify")) == (6, 3)

    assert handed(cluster, tmp_path, "--action=repair,verify,cancel_repair") == [
        "repair broken reset",
        "cancel_repair held reset",
        "cancel_repair fixed reset",
        "repair worse reboot",
        "verify unchecked",
    ]
    assert not logged(cluster, "claim")


def test_a_webhook_is_not_tried_again_with_a_repair_that_was_cancelled_meanwhile(cluster, spawn, receiver):
    receiver.planned += [500] * 1000
    running = started(spawn(cluster, "follow", "--action=repair", "--webhook", receiver.url))
    cluster.post(fault("a", "RestartNPU"))
    eventually(lambda: receiver.received)

    cluster.post(hold("a"))

    eventually(lambda: "skipped, since that repair is no longer called for" in running.log())
    tries = len(receiver.received)
    receiver.planned.clear()
    cluster.post(fault("b", "RestartNPU"))
    assert [body["node"] for _, body in eventually(lambda: receiver.received[tries:])] == ["b"]


def test_a_repair_waits_for_the_fold_of_a_hold_that_is_logged(stack, spawn, tmp_path):
    cluster, seen = stack.cluster(), tmp_path / "seen"
    cluster.post(fault("held", "RestartNPU"), fault("broken", "RestartNPU"))
    stack.workers[0].kill()
    cluster.post(hold("held"), wait=None)

    running = spawn(cluster, "follow", "--after=0", "--action=repair", "--exec", f'echo "$FAULTLEDGER_NODE" >> {seen}')

    eventually(lambda: "waiting for a worker to fold the log" in running.log())
    assert lines(seen) == []
    stack.workers[0].start()
    assert eventually(lambda: lines(seen)) == ["broken"]


def test_a_hook_acts_only_on_the_repairs_that_it_has_claimed(cluster, tmp_path):
    cluster.post(fault("a", "RestartNPU"), fault("b", "RestartNPU"))
    cluster.post({"type": "claim", "node": "b", "decision": 4, "by": "agent"})

    def follow(cursor, *options, role="scheduler"):
        hook = ("--action=repair", "--outstanding", "--exec", 'echo "$FAULTLEDGER_NODE"', f"--cursor={cursor}")
        env = {"FAULTLEDGER_TOKEN": cluster.service.new_token(role)}
        return cluster.run("follow", "--once", "--after=0", *hook, *options, cwd=tmp_path, env=env)

    assert follow("watcher", "--no-claim").stdout.split() == ["a", "b"]
    first = follow("first")
    assert first.stdout.split() == ["a"] and "agent has claimed that repair" in first.stderr
    assert follow("second").stdout.split() == []
    assert follow("first").stdout.split() == ["a"], "as after a crash"
    reader = follow("reader", role="reader")
    assert reader.stdout.split() == ["a", "b"] and "cannot claim" in reader.stderr


def test_a_webhooks_timeout_bounds_an_answer_that_never_ends(cluster, tmp_path):
    def drip():
        with suppress(OSError), server.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while True:
                connection.sendall(b"a")
                time.sleep(0.05)

    cluster.post(fault("a"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=drip, daemon=True).start()
        hook = ("--webhook", f"http://127.0.0.1:{server.getsockname()[1]}", "--timeout=1s", "--retries=0")
        done = cluster.run("follow", "--once", "--after=0", "--cursor=c", *hook, cwd=tmp_path, check=False)

    assert "127.0.0.1 gave no answer in 1 s; giving up" in done.stderr


def test_a_webhook_gets_each_decision_in_order_through_its_failures(cluster, spawn, receiver):
    receiver.planned += [500, 302]
    running = started(spawn(cluster, "follow", "--webhook", receiver.url, "--header", "Authorization: Bearer key"))

    cluster.post(fault("a"), recovery("a"))

    eventually(lambda: len(receiver.received) == 4)
    first, second = cluster.decisions()
    assert [body for _, body in receiver.received] == [first, first, first, second]
    headers = receiver.received[-1][0]
    assert (headers["Authorization"], headers["Idempotency-Key"]) == ("Bearer key", second["id"])
    assert "answered 500" in running.log() and "s3cret" not in running.log()


def test_carries_on_through_an_outage_and_waits_for_resync_when_its_cursor_is_ahead(stack, spawn, tmp_path):
    cluster = stack.cluster()
    cursor = tmp_path / "cursor"
    cursor.write_text(json.dumps({"cluster": cluster.name, "seq": 3}))  # as after a restore that lost three decisions
    stack.apis[0].kill()
    running = spawn(cluster, "follow", "--cursor", cursor)
    eventually(lambda: "cannot reach the service" in running.log())
    stack.apis[0].start()
    eventually(lambda: "past the last decision" in running.log())

    eventually(lambda: cluster.http.post("/resync", json={"past": 3}).is_success)
    cluster.post(fault("late"))

    eventually(lambda: "late" in running.log())
    eventually(lambda: json.loads(cursor.read_text())["seq"] == cluster.get("/status")["decided"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--action", "isolat"], "did you mean 'isolate'"),
        (["--after", "5"], "past the newest decision, 0"),
        (["--webhook", "chat/hook"], "http:// or https://"),
        (["--exec", "true", "--timeout", "soon"], "--timeout: "),
        (["--header", "A: b"], "needs --webhook"),
        (["--cursor", "notes"], "is not a cursor"),
        (["--cursor", "other"], "cursor of cluster 'other'"),
    ],
)
def test_a_mistake_is_named(cluster, tmp_path, options, message):
    (tmp_path / "notes").write_text("keep me")
    (tmp_path / "other").write_text('{"cluster": "other", "seq": 0}')

    done = cluster.run("follow", "--once", *options, cwd=tmp_path, check=False)

    assert done.returncode == 1 and message in done.stderr
    assert (tmp_path / "notes").read_text() == "keep me"
