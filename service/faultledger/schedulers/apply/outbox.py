"""The entries that `apply` owes the log. They are sent in order, and kept while the service is away."""

from collections.abc import Callable

from msgspec.structs import replace

from faultledger.client import Client
from faultledger.model.entries import BaseEntry

_BATCH = 1_000


class ApplyOutbox:
    def __init__(self, client: Client, source: str, *, dry_run: bool, warn: Callable[[str], None]) -> None:
        self._source = source
        self._client = client
        self._dry_run = dry_run
        self._warn = warn
        self._unsent: dict[str, BaseEntry] = {}
        self._position = 0

    def add(self, id: str, entry: BaseEntry) -> None:
        if not self._dry_run:
            self._unsent[id] = replace(entry, id=id, source=self._source)

    def send(self) -> None:
        while ids := list(self._unsent)[:_BATCH]:
            receipt = self._client.append(self._unsent[id] for id in ids)
            if receipt.rejected:
                self._warn(f"the service did not log what was done: {receipt.rejected[0]}")
            self._position = receipt.position or self._position
            for id in ids:
                del self._unsent[id]

    def is_folded(self) -> bool:
        """Whether the service's views include all that was added. They lag while no worker runs."""
        return not self._unsent and self._client.cluster_status().has_folded(self._position)
