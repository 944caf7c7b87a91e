"""How the two nodes of a pair find each other and keep in step. Their orders come up to a heartbeat apart.

The first listens on any free port of a small range, and greets with a digest of the order. The second tries each port
until it is so greeted, so neither another pair nor another program there is taken for the partner.
"""

import socket
import time
from contextlib import suppress
from hashlib import blake2b
from ipaddress import ip_address
from typing import TypeVar

import msgspec

from faultledger.node.tasks.folder import TaskAssignment

T = TypeVar("T")

PORTS = 16
MEET_SECONDS = 300
_GREETING_SECONDS = 5
_ANSWER_SECONDS = 1200  # longer than any step that the partner takes alone
_RETRY_SECONDS = 0.3
_LONGEST_LINE = 2**16


class NoPartner(Exception):
    """It did not come, or has left. That says nothing of the fabric."""


class Meeting:
    def __init__(self, connection: socket.socket, rank: int) -> None:
        connection.settimeout(_ANSWER_SECONDS)
        self._connection, self._lines, self.rank = connection, connection.makefile("rb"), rank
        self.own_address: str = connection.getsockname()[0]
        self.partner_address: str = connection.getpeername()[0]

    @property
    def addresses(self) -> tuple[str, str]:
        """By rank."""
        return self.by_rank(self.own_address, self.partner_address)

    def by_rank(self, own: T, partners: T) -> tuple[T, T]:
        return (partners, own) if self.rank else (own, partners)

    def exchange(self, own: T, kind: type[T]) -> tuple[T, T]:
        """Waits for the partner to come as far, and gives what each has said, by rank."""
        try:
            self._connection.sendall(msgspec.json.encode(own) + b"\n")
            return self.by_rank(own, msgspec.json.decode(self._lines.readline(_LONGEST_LINE), type=kind))
        except (OSError, msgspec.DecodeError) as error:
            raise NoPartner(f"its partner left during the test ({error})") from None

    def free_port(self) -> int:
        """One of the first node's, for a tool to listen on."""
        with socket.create_server((self.own_address, 0)) as probe:
            port: int = probe.getsockname()[1]
        return self.exchange(port, int)[0]

    def close(self) -> None:
        self._lines.close()
        self._connection.close()


def meet(assignment: TaskAssignment) -> Meeting:
    task, settings, rank = assignment.task, assignment.settings, assignment.rank
    addresses = [_resolve(settings.pair_host.replace("{node}", node)) for node in task.nodes]
    own, partner = addresses[rank], addresses[1 - rank]
    if ip_address(own).is_loopback and not ip_address(partner).is_loopback:
        own = ""  # Debian gives a host's own name such an address
    order = (task.decision, task.since.timestamp(), task.nodes)
    first, second = (blake2b(ascii((order, each)).encode(), digest_size=16).digest() for each in (0, 1))
    ports = range(settings.pair_port, settings.pair_port + PORTS)
    deadline = time.monotonic() + MEET_SECONDS
    found = (
        _call(own, partner, ports, first, second, deadline) if rank else _listen(own, ports, first, second, deadline)
    )
    if found is None:
        place = f"ports {ports[0]} to {ports[-1]} of {addresses[0]}"
        raise NoPartner(f"it did not meet {assignment.partner} in {MEET_SECONDS:g} s, on {place}")
    return Meeting(found, rank)


def _resolve(name: str) -> str:
    try:
        return socket.gethostbyname(name)
    except (OSError, UnicodeError) as error:
        raise NoPartner(f"{name} has no IPv4 address ({error}): see `pair_host` in the settings") from None


def _listen(own: str, ports: range, greeting: bytes, reply: bytes, deadline: float) -> socket.socket | None:
    with _server(own, ports) as server:
        while (left := deadline - time.monotonic()) > 0:
            server.settimeout(left)
            with suppress(OSError), server.accept()[0] as connection:
                connection.settimeout(_GREETING_SECONDS)
                connection.sendall(greeting)
                if _receives(connection, reply):
                    return connection.dup()
    return None


def _server(own: str, ports: range) -> socket.socket:
    for port in ports:
        try:
            return socket.create_server((own, port))
        except OSError as error:
            reason = error.strerror
    raise NoPartner(f"it can listen on none of the ports {ports[0]} to {ports[-1]}: {reason}")


def _call(own: str, partner: str, ports: range, greeting: bytes, reply: bytes, deadline: float) -> socket.socket | None:
    while time.monotonic() < deadline:
        for port in ports:
            with (
                suppress(OSError),
                socket.create_connection((partner, port), _GREETING_SECONDS, (own, 0)) as connection,
            ):
                if _receives(connection, greeting):
                    connection.sendall(reply)
                    return connection.dup()
        time.sleep(_RETRY_SECONDS)
    return None


def _receives(connection: socket.socket, expected: bytes) -> bool:
    received = b""
    while len(received) < len(expected) and (more := connection.recv(len(expected) - len(received))):
        received += more
    return received == expected
