"""What the agent must not lose in a restart: unsent entries, its place in the kernel log, and the repairs it began.

They share one file, so they always agree: a line is passed only with its report, and a repair ends with its answer.
"""

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from faultledger.node.reports import Entry
from faultledger.node.saved import SavedFile

FILE_NAME = "journal.json"
MAX_UNSENT = 1000

log = logging.getLogger(__name__)


class BegunRepair(Struct):
    decision: int
    since: datetime  # a restored database may give the number to another order
    method: str
    boot_id: str
    began: float
    refused: bool = False  # the reboot command failed, so the node is not going down


class JournalPage(Struct, omit_defaults=True):
    boot_id: str | None = None  # None until the agent has run once
    booted_at: float = 0
    owes_boot: bool = False  # the service has yet to hear of this boot
    kernel_record: int = -1  # the number of the last one read
    repeats: list[Entry] = []  # read, and not yet reported
    unsent: list[Entry] = []
    begun: list[BegunRepair] = []


class Journal:
    def __init__(self, path: Path) -> None:
        self._file = SavedFile(path, JournalPage, "the agent starts as if for the first time")
        self.page = self._file.load()
        self.is_saved = False
        self.has_news = threading.Event()
        self._lock = threading.RLock()
        self._depth = 0
        self._is_full = False

    @contextmanager
    def writing(self) -> Iterator[JournalPage]:
        """All the changes made inside reach the disk together."""
        with self._lock:
            self._depth += 1
            try:
                yield self.page
            finally:
                self._depth -= 1
            if not self._depth:
                self.is_saved = self._file.save(self.page)
                if self.page.unsent:
                    self.has_news.set()

    def add(self, entries: Iterable[Entry]) -> None:
        with self.writing() as page:
            page.unsent += entries
            if (excess := len(page.unsent) - MAX_UNSENT) > 0:
                if not self._is_full:
                    log.warning("over %d entries wait for the service, so older ones are dropped", MAX_UNSENT)
                self._is_full = True
                self._drop(_least_needed(page.unsent)[:excess])

    def oldest(self, count: int) -> list[Entry]:
        with self._lock:
            return self.page.unsent[:count]

    def sent(self, entries: list[Entry]) -> None:
        with self.writing() as page:
            self._drop(entries)
            self._is_full &= bool(page.unsent)

    def _drop(self, entries: list[Entry]) -> None:
        gone = set(map(id, entries))
        self.page.unsent = [entry for entry in self.page.unsent if id(entry) not in gone]


def _least_needed(entries: list[Entry]) -> list[Entry]:
    """First those that a later entry says again, then the other reports, each oldest first."""

    def subject(entry: Entry) -> tuple[object, ...]:
        return tuple(entry.get(key) for key in ("type", "device", "code", "assertion", "level", "decision"))

    latest = {subject(entry): entry for entry in entries}
    return sorted(entries, key=lambda entry: (latest[subject(entry)] is entry, entry["type"] != "report"))
