"""What one process has learnt of the Postgres servers behind a URL: which takes writes, and which has failed it.

A URL may list several hosts, and one name or proxy may lead to another server tomorrow. So each new connection asks its
server whether it takes writes, and a connection is used only while that answer can be believed.
"""

import math
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

Arguments = TypeVar("Arguments", bound=Mapping[str, Any])
Address = tuple[str | None, str | None]

_READ_ONLY_SECONDS = 1.0  # how long a read-only server is used before a writable one is looked for again


def address_of(arguments: Mapping[str, Any]) -> Address:
    return arguments.get("hostaddr") or arguments.get("host"), arguments.get("port")


@dataclass(eq=False)
class Servers:
    primary: Address | None = None
    primary_started: float = 0  # tells the servers behind one address apart
    failed_at: dict[Address, float] = field(default_factory=dict)
    disk_full_at: float = -math.inf
    looking_for_successor: threading.Lock = field(default_factory=threading.Lock)

    def in_order(self, attempts: Iterable[Arguments]) -> list[Arguments]:
        """The likeliest first, since each host that is silent costs a timeout."""

        def rank(attempt: Arguments) -> tuple[bool, float]:
            address = address_of(attempt)
            return address != self.primary, self.failed_at.get(address, -math.inf)

        return sorted(attempts, key=rank)

    def follow(self, session: "Session") -> None:
        self.primary, self.primary_started = session.address, session.server_started

    def give_up_on(self, address: Address) -> None:
        """Outdates every connection to it, so that the idle ones do not each have to find out."""
        self.failed_at[address] = time.monotonic()
        if self.primary == address:
            self.primary = None


@cache
def servers_of(url: str) -> Servers:
    return Servers()


@dataclass
class Session:
    """One connection's place among the servers."""

    servers: Servers
    address: Address
    server_started: float = 0
    read_only: bool = False
    opened: float = field(default_factory=time.monotonic)

    @property
    def is_superseded(self) -> bool:
        primary, started = self.servers.primary, self.servers.primary_started
        return primary is not None and (primary != self.address or self.server_started not in (0, started))

    @property
    def is_outdated(self) -> bool:
        if self.read_only and time.monotonic() > self.opened + _READ_ONLY_SECONDS:
            return True
        return self.is_superseded or self.opened < self.servers.failed_at.get(self.address, -math.inf)

    def found_read_only(self) -> None:
        if not self.read_only:
            self.read_only = True
            self.servers.give_up_on(self.address)
