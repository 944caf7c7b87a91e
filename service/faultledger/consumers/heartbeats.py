"""Heartbeats from a working loop. They stop when the loop does, which a timer's would not."""

import threading
import time
from collections.abc import Callable, Sequence

from faultledger.client import Client
from faultledger.errors import redact
from faultledger.model.abilities import Ability
from faultledger.model.entries import ComponentKind

_RETRY_SECONDS = 2


class Heartbeater:
    """`send` sends one heartbeat, and returns the seconds until the next is due."""

    def __init__(self, name: str, send: Callable[[], float], warn: Callable[[str], None] | None = None) -> None:
        self._name, self._send, self._warn = name, send, warn
        self._sending = threading.Lock()
        self._due = 0.0
        self._interval: float = _RETRY_SECONDS
        self._trouble: str | None = None

    def beat(self) -> None:
        """Call it as often as you like, from any thread. It returns at once, and never raises."""
        if time.monotonic() >= self._due and self._sending.acquire(blocking=False):
            try:
                threading.Thread(target=self._run, daemon=True).start()
            except RuntimeError:  # out of threads, or the interpreter is ending
                self._sending.release()

    def _run(self) -> None:
        began, trouble = time.monotonic(), None
        try:
            self._interval = pause = self._send()
        except Exception as error:
            trouble, pause = redact(str(error) or type(error).__name__), min(self._interval, _RETRY_SECONDS)
        earlier, self._trouble, self._due = self._trouble, trouble, began + pause
        self._sending.release()
        if self._warn and bool(trouble) != bool(earlier):
            self._warn(f"{self._name} failed: {trouble}; trying again" if trouble else f"{self._name} works again")


class ComponentHeartbeat(Heartbeater):
    """Tells the service that this `apply` or pager is working. `warn` is told when that fails, and when it is over."""

    def __init__(
        self,
        client: Client,
        kind: ComponentKind,
        warn: Callable[[str], None] | None = None,
        can: Sequence[Ability] = (),
    ) -> None:
        super().__init__("the heartbeat to the service", lambda: client.component_heartbeat(kind, can), warn)
