"""Targets on loopback."""

import email
import email.policy
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from aiosmtpd.controller import Controller

from tests.support.ports import free_port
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
        self.paths: list[str] = []  # of those, and of each GET
        self.requests = 0
        self.status = 200
        self.answer = b"ok"
        self.answering = threading.Event()
        self.answering.set()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.answering.set()
        self.shutdown()
        self.server_close()

    def status_for(self, body: Any) -> int:
        return self.status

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
        if (status := self.server.status_for(body)) == 200:
            self.server.received.append(body)
            self.server.paths.append(self.path)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(self.server.answer)

    def do_GET(self) -> None:
        self.server.paths.append(self.path)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


class MailServer:
    """It refuses the addresses in `closed`."""

    def __init__(self) -> None:
        self.closed: set[str] = set()
        self.refusals = 0
        self.mails: dict[str, list[email.message.EmailMessage]] = {}
        self._server = Controller(self, hostname="127.0.0.1", port=free_port(), ready_timeout=60)
        self.url = f"mailto://127.0.0.1:{self._server.port}?smtp=127.0.0.1&from=faults@site.example"

    def __enter__(self) -> Self:
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    def titles(self, address: str) -> list[str]:
        return [mail["Subject"].partition(": ")[2] for mail in self.mails.get(address, [])]

    async def handle_RCPT(self, server, session, envelope, address, options) -> str:
        if address in self.closed:
            self.refusals += 1
            return "550 5.1.1 No such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope) -> str:
        for address in envelope.rcpt_tos:
            mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
            self.mails.setdefault(address, []).append(mail)
        return "250 OK"


def nothing_else_comes(cluster, receiver: Receiver, count: int) -> None:
    """Messages keep their order, so one more that was due would come before, or with, this marker."""
    cluster.post({"node": "marker", "code": "marker", "level": "ManuallySeparateNPU"})
    receiver.message(count + 1)
    assert receiver.titles()[count:] == ["marker needs a person"], receiver.received
