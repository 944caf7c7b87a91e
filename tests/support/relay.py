"""A TCP relay on loopback, which can cut its connections or stop one of them at a chosen message."""

import re
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal, Self
from urllib.parse import urlsplit

from faultledger.embedded.ports import LOOPBACK
from tests.support import free_port

Moment = Literal["unsent", "half sent", "unanswered"]
_CATCH_SECONDS = 60


@dataclass
class _Trap:
    pattern: re.Pattern[bytes]
    moment: Moment
    cut: bool
    sprung: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)

    def hold(self) -> None:
        self.sprung.set()
        self.released.wait()
        if self.cut:
            raise ConnectionAbortedError


@dataclass(eq=False)
class _Link:
    client: socket.socket
    server: socket.socket
    awaited: _Trap | None = None

    def cut(self) -> None:
        for end in (self.client, self.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Relay:
    """`url` leads, through the relay, to the server at `target`. `port` picks one for each new connection."""

    def __init__(self, target: str, port: Callable[[], int] | None = None) -> None:
        first = urlsplit(target).port
        self._port = port or (lambda: first)
        self._listener = socket.create_server((LOOPBACK, free_port()))
        self.url = target.replace(f"{LOOPBACK}:{first}", f"{LOOPBACK}:{self._listener.getsockname()[1]}")
        self._links: set[_Link] = set()
        self._trap: _Trap | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def cut(self) -> None:
        for link in self._links.copy():
            link.cut()

    @contextmanager
    def catch(self, pattern: bytes, moment: Moment, *, cut: bool = False) -> Iterator[None]:
        """Holds the next request that matches, at that moment, during the block. Then it goes on, or is cut."""
        trap = self._trap = _Trap(re.compile(pattern), moment, cut)
        try:
            for _ in range(_CATCH_SECONDS):
                if trap.sprung.wait(1):
                    break
                self._trap = trap  # the request that took it may have lost its connection
            else:
                raise TimeoutError(f"no request matched {pattern!r} in {_CATCH_SECONDS} s")
            yield
        finally:
            self._trap = None
            trap.released.set()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError), socket.create_connection((LOOPBACK, self._port())) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._links.add(link := _Link(client, server))
            answers = threading.Thread(target=self._pass_answers, args=(link,), daemon=True)
            answers.start()
            with suppress(OSError):
                self._pass_requests(link)
            link.cut()
            answers.join()
            self._links.discard(link)

    def _pass_requests(self, link: _Link) -> None:
        while data := link.client.recv(1 << 18):
            trap = self._take_trap(data)
            if trap and trap.moment == "unanswered":
                link.awaited = trap
            elif trap:
                sent = len(data) // 2 if trap.moment == "half sent" else 0
                link.server.sendall(data[:sent])
                trap.hold()
                data = data[sent:]
            link.server.sendall(data)

    def _pass_answers(self, link: _Link) -> None:
        with suppress(OSError):
            while data := link.server.recv(1 << 18):
                if trap := link.awaited:
                    link.awaited = None
                    trap.hold()
                link.client.sendall(data)
        link.cut()

    def _take_trap(self, data: bytes) -> _Trap | None:
        with self._lock:
            trap = self._trap
            if trap is None or not trap.pattern.search(data):
                return None
            self._trap = None
            return trap
