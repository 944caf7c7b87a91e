"""Compares the inventory with a scheduler's machines, and logs the difference."""

import threading
import time
from collections.abc import Callable
from typing import NoReturn

import msgspec

from faultledger.client import Client, Receipt, ServiceError
from faultledger.errors import UserError
from faultledger.formats.fields.hostlist import compress
from faultledger.logs import redact
from faultledger.model.view_types import InventoryView
from faultledger.schedulers.inventory.changes import Change, Source, changes
from faultledger.schedulers.scheduler import NodeUpdate

_BATCH = 1_000
_FOLD_SECONDS = 10
_RETRY_SECONDS = 10


class Keeper:
    """With `grouped`, nodes that changed alike are shown as one host list."""

    def __init__(
        self,
        client: Client,
        source: Source,
        source_name: str,
        *,
        dry_run: bool,
        may_guess: bool,
        grouped: bool,
        show: Callable[[NodeUpdate], None],
        warn: Callable[[str], None],
    ) -> None:
        self._client, self._source, self._source_name = client, source, source_name
        self._dry_run, self._grouped, self._show, self._warn = dry_run, grouped, show, warn
        self._may_guess = may_guess
        self._position = 0
        self._said: set[NodeUpdate] = set()

    def start(self, interval: float) -> None:
        """On a thread of its own, so that neither a slow read nor a failure holds up a drain."""
        threading.Thread(target=self.run, args=(interval,), daemon=True).start()

    def run(self, interval: float, *, is_alone: bool = False) -> NoReturn:
        problem = None
        while True:
            try:
                self.once()
            except Exception as error:  # if the thread ended, a count that had dipped would never be seen to return
                if is_alone and isinstance(error, ServiceError) and error.status < 500:
                    raise
                earlier, problem = problem, str(error) if isinstance(error, UserError) else redact(repr(error))
                if problem != earlier:
                    self._warn(f"the inventory is not kept current: {problem}; trying again")
            else:
                problem = None
            time.sleep(min(interval, _RETRY_SECONDS) if problem else interval)

    def once(self) -> bool:
        """True if the inventory now has all that the scheduler knows."""
        fleet, status = self._source(), self._client.status()
        if status["folded"] < min(self._position, status["position"]):
            raise UserError("the workers have yet to take in its last change")
        inventory = msgspec.convert(self._client.request("GET", "inventory")["items"], list[InventoryView])
        found = list(changes(fleet, inventory, may_guess=self._may_guess))
        refusals = {} if self._dry_run else self._send(found)
        updates = {
            NodeUpdate(
                change.entry["node"], "inventory", index not in refusals, refusals.get(index) or self._words(change)
            )
            for index, change in enumerate(found)
        }
        self._tell(updates - self._said)
        self._said = updates
        return not refusals

    def _send(self, found: list[Change]) -> dict[int, str]:
        refusals: dict[int, str] = {}
        for start in range(0, len(found), _BATCH):
            entries = ({**change.entry, "source": self._source_name} for change in found[start : start + _BATCH])
            try:
                receipt = self._client.append(entries, wait=_FOLD_SECONDS if start + _BATCH >= len(found) else None)
            except ServiceError as error:
                # Each of them is forbidden, as to move a node out of a window's rack is. Later batches may not be.
                if error.status != 403 or not error.problem.get("rejected"):
                    raise
                receipt = msgspec.convert(error.problem, Receipt)
            refusals |= {start + rejected.index: str(rejected) for rejected in receipt.rejected}
            self._position = receipt.position or self._position
        return refusals

    def _words(self, change: Change) -> str:
        entry = change.entry
        parts = [f"{entry['device_count']} devices"] if "device_count" in entry else []
        for key, value in (*entry.get("domains", {}).items(), *entry.get("labels", {}).items()):
            parts.append(f"{key}={value}" if value else f"no {key}")
        if "aliases" in entry:
            parts.append(f"also known as {' '.join(entry['aliases'])}")
        verb = ("would be " if self._dry_run else "") + ("added" if change.is_new else "changed")
        return f"{verb}: {', '.join(parts)}" if parts else verb

    def _tell(self, updates: set[NodeUpdate]) -> None:
        alike: dict[tuple[bool, str, str], list[str]] = {}
        for update in sorted(updates, key=lambda update: update.node):
            alike.setdefault((update.ok, update.message, "" if self._grouped else update.node), []).append(update.node)
        for (ok, message, _), nodes in alike.items():
            self._show(NodeUpdate(compress(nodes), "inventory", ok, message))
