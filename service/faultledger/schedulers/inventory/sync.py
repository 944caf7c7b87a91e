"""Compares the inventory with a scheduler's machines, and logs the difference."""

import threading
import time
from typing import NoReturn

import msgspec
from msgspec.structs import replace

from faultledger.client import Receipt, ServiceError
from faultledger.consumers.retrying import WarnOnce
from faultledger.errors import UserError, redact
from faultledger.formats.fields.hostlist import compress
from faultledger.schedulers.apply.context import ApplyContext
from faultledger.schedulers.inventory.changes import InventoryChange, Source, changes
from faultledger.schedulers.scheduler import NodeUpdate

_BATCH = 1_000
_FOLD_SECONDS = 10
_RETRY_SECONDS = 10


class InventorySync:
    """With `grouped`, nodes that changed alike are shown as one host list."""

    def __init__(self, ctx: ApplyContext, source: Source, *, may_guess: bool, grouped: bool) -> None:
        self._ctx, self._source, self._may_guess, self._grouped = ctx, source, may_guess, grouped
        self._position = 0
        self._shown: set[NodeUpdate] = set()

    def start(self, interval: float) -> None:
        """On a thread of its own, so that neither a slow read nor a failure holds up a drain."""
        threading.Thread(target=self.run, args=(interval,), daemon=True).start()

    def run(self, interval: float, *, is_alone: bool = False) -> NoReturn:
        trouble = WarnOnce(self._ctx.warn)
        while True:
            problem = None
            try:
                self.once()
            except Exception as error:  # if the thread ended, a count that had dipped would never be seen to return
                if is_alone and isinstance(error, ServiceError) and error.status < 500:
                    raise
                problem = str(error) if isinstance(error, UserError) else redact(repr(error))
            trouble.update(problem and f"the inventory is not kept current: {problem}; trying again")
            time.sleep(min(interval, _RETRY_SECONDS) if problem else interval)

    def once(self) -> bool:
        """True if the inventory now has all that the scheduler knows."""
        fleet = self._source()
        if not self._ctx.client.cluster_status().has_folded(self._position):
            raise UserError("the workers have yet to take in its last change")
        found = list(changes(fleet, self._ctx.client.inventory(), may_guess=self._may_guess))
        refusals = {} if self._ctx.dry_run else self._send(found)
        updates = {
            NodeUpdate(
                change.entry.node, "inventory", index not in refusals, refusals.get(index) or self._describe(change)
            )
            for index, change in enumerate(found)
        }
        self._show_grouped(updates - self._shown)
        self._shown = updates
        return not refusals

    def _send(self, found: list[InventoryChange]) -> dict[int, str]:
        refusals: dict[int, str] = {}
        for start in range(0, len(found), _BATCH):
            entries = (replace(change.entry, source=self._ctx.source) for change in found[start : start + _BATCH])
            try:
                receipt = self._ctx.client.append(entries, wait=_FOLD_SECONDS if start + _BATCH >= len(found) else None)
            except ServiceError as error:
                # Each of them is forbidden, as to move a node out of a window's rack is. Later batches may not be.
                if error.status != 403 or not error.problem.get("rejected"):
                    raise
                receipt = msgspec.convert(error.problem, Receipt)
            refusals |= {start + rejected.index: str(rejected) for rejected in receipt.rejected}
            self._position = receipt.position or self._position
        return refusals

    def _describe(self, change: InventoryChange) -> str:
        entry = change.entry
        parts = [f"{entry.device_count} devices"] if entry.device_count is not None else []
        for key, value in (*(entry.domains or {}).items(), *(entry.labels or {}).items()):
            parts.append(f"{key}={value}" if value else f"no {key}")
        if entry.aliases:
            parts.append(f"also known as {' '.join(entry.aliases)}")
        verb = ("would be " if self._ctx.dry_run else "") + ("added" if change.is_new else "changed")
        return f"{verb}: {', '.join(parts)}" if parts else verb

    def _show_grouped(self, updates: set[NodeUpdate]) -> None:
        alike: dict[tuple[bool, str, str], list[str]] = {}
        for update in sorted(updates, key=lambda update: update.node):
            alike.setdefault((update.ok, update.message, "" if self._grouped else update.node), []).append(update.node)
        for (ok, message, _), nodes in alike.items():
            self._ctx.show(NodeUpdate(compress(nodes), "inventory", ok, message))
