"""Targets on loopback."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from tests.support.waiting import eventually

QUICK = ("--burst", "1s", "--patience", "1s")


class Receiver(ThreadingHTTPServer):
    """Takes JSON while `status` is 200, and answers only while `answering` is set."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"json://{self.address}/hook/s3cr3t-path"
        self.received: list[Any] = []
        self.requests = 0
        self.status = 200
        self.answering = threading.Event()
        self.answering.set()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.answering.set()
        self.shutdown()
        self.server_close()

    def titles(self) -> list[str]:
        return [message["title"].partition(": ")[2] for message in self.received]

    def message(self, number: int) -> str:
        """Waits for it. The first is 1."""
        eventually(lambda: len(self.received) >= number)
        return "{title}\n{message}".format(**self.received[number - 1])


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests += 1
        self.server.answering.wait()
        if (status := self.server.status) == 200:
            self.server.received.append(body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_: object) -> None:
        pass


def nothing_else_comes(cluster, receiver: Receiver, count: int) -> None:
    """Messages keep their order, so one more that was due would come before, or with, this marker."""
    cluster.post({"node": "marker", "code": "marker", "level": "ManuallySeparateNPU"})
    receiver.message(count + 1)
    assert receiver.titles()[count:] == ["marker needs a person"], receiver.received
