"""A mirror's list and watch, against a server that answers as kube-apiserver does and can be made to misbehave."""

import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from faultledger.kubernetes_api import KubernetesApi
from faultledger.schedulers.kubernetes.mirror import Mirror
from faultledger.schedulers.kubernetes.objects import read_node
from tests.support import eventually

END = None


def node(name, version, **metadata):
    return {"metadata": {"name": name, "resourceVersion": str(version), **metadata}, "spec": {}, "status": {}}


class Server(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.items, self.version, self.status = [node("a", 9)], "9", 200
        self.requests, self.watches = [], []

    def send(self, kind, body):
        self.watches[-1].put({"type": kind, "object": body})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, query, events = self.server, parse_qs(urlsplit(self.path).query), queue.Queue()
        self.send_response(server.status)
        self.end_headers()
        if "watch" not in query:
            server.requests.append("list")
            body = {"items": server.items, "metadata": {"resourceVersion": server.version}, "message": "forbidden"}
            self.wfile.write(json.dumps(body).encode())
            return
        server.watches.append(events)
        server.requests.append(f"watch {query['resourceVersion'][0]}")
        while (event := events.get()) is not END:
            self.wfile.write(json.dumps(event, ensure_ascii=False).encode() + b"\n")

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        server.warnings = []
        api = KubernetesApi(f"http://127.0.0.1:{server.server_port}", trust_env=False)
        server.mirror = Mirror(api, "/api/v1/nodes", read_node, server.warnings.append)
        yield server
        server.mirror.stop()
        server.shutdown()
        for events in server.watches:
            events.put(END)


def start(server):
    server.mirror.start()
    eventually(lambda: server.mirror.is_current and server.watches)


def has(server):
    return {each.key: each.version for each in server.mirror.all()}


def test_it_lists_once_and_goes_on_from_the_last_bookmark(server):
    start(server)
    server.send("ADDED", node("b", 10, annotations={"note": "a line break of Unicode's: \x85"}))
    server.send("ADDED", node("odd", 11, labels=["a list"]))
    server.send("DELETED", node("a", 12))
    server.send("BOOKMARK", {"metadata": {"resourceVersion": "70"}})
    server.watches[-1].put(END)

    eventually(lambda: server.requests == ["list", "watch 9", "watch 70"])
    assert has(server) == {"b": "10"} and "cannot be read" in server.warnings[0]


def test_whatever_reading_one_object_raises_hides_no_other():
    warnings = []
    Mirror(None, "/jobs", lambda _: int("9" * 5000), warnings.append).update(b"{}")
    assert "cannot be read, and is passed over" in warnings[0]


def test_an_older_event_does_not_undo_the_answer_to_our_own_patch(server):
    start(server)
    server.mirror.update(json.dumps(node("a", 100)).encode())
    server.mirror.update(json.dumps(node("deleted", 101)).encode())
    server.send("MODIFIED", node("a", 99))
    server.send("ADDED", node("b", 102))

    eventually(lambda: has(server) == {"a": "100", "b": "102"})


def test_after_an_expired_version_it_lists_again_and_tells_what_it_missed(server):
    start(server)
    changes = []
    server.mirror.listeners.append(lambda old, new: changes.append((old and old.key, new and new.key)))
    server.items, server.version = [node("b", 5)], "5"
    server.send("ERROR", {"kind": "Status", "reason": "Expired", "code": 410, "message": "too old resource version"})

    eventually(lambda: server.requests == ["list", "watch 9", "list", "watch 5"])
    assert changes == [(None, "b"), ("a", None)]


def test_a_silent_connection_is_given_up(server, monkeypatch):
    monkeypatch.setattr("faultledger.schedulers.kubernetes.mirror.WATCH_SECONDS", 0.1)
    server.mirror.start()
    eventually(lambda: server.watches)
    server.items = [node("a", 20)]

    eventually(lambda: has(server) == {"a": "20"})


@pytest.mark.parametrize(("status", "is_current", "warnings"), [(404, True, 0), (403, False, 1)])
def test_a_kind_that_is_not_installed_is_empty_and_one_that_is_refused_is_warned_of(
    server, status, is_current, warnings
):
    server.status = status
    server.mirror.start()
    server.mirror.wait()

    assert (has(server), server.mirror.is_current, len(server.warnings)) == ({}, is_current, warnings)
