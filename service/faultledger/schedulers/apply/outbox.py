"""The entries that `apply` owes the log. They are sent in order, and kept while the service is away."""

from collections.abc import Callable
from typing import Any

from faultledger.client import Client

_BATCH = 1_000


class Outbox:
    def __init__(self, client: Client, source: str, *, dry_run: bool, warn: Callable[[str], None]) -> None:
        self.source = source
        self._client = client
        self._dry_run = dry_run
        self._warn = warn
        self._unsent: dict[str, dict[str, Any]] = {}
        self._position = 0

    def add(self, id: str, entry: dict[str, Any]) -> None:
        if not self._dry_run:
            self._unsent[id] = entry

    def send(self) -> None:
        while ids := list(self._unsent)[:_BATCH]:
            receipt = self._client.append({**self._unsent[id], "id": id, "source": self.source} for id in ids)
            if receipt.rejected:
                self._warn(f"the service did not log what was done: {receipt.rejected[0]}")
            self._position = receipt.position or self._position
            for id in ids:
                del self._unsent[id]

    def is_folded(self) -> bool:
        """Whether the service's views include all that was added. They lag while no worker runs."""
        if self._unsent:
            return False
        status = self._client.status()
        return bool(status["folded"] >= min(self._position, status["position"]))  # a restore shortens the log
