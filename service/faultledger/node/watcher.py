"""Puts what the checks and the kernel log show into the journal, and notices a new boot."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from faultledger.formats.kernel.patterns import Patterns
from faultledger.node.checker import Checker
from faultledger.node.host import Host
from faultledger.node.journal import Journal
from faultledger.node.kmsg import Kmsg
from faultledger.node.repeats import RepeatFolder
from faultledger.node.reports import Entry

_TURNS_TO_CATCH_UP = 200  # more than the kernel's largest usual buffer, yet an endless storm holds nothing up


class NodeWatcher:
    def __init__(self, host: Host, checker: Checker, journal: Journal, patterns: Patterns) -> None:
        self._host, self._checker, self._journal, self._patterns = host, checker, journal, patterns
        self._kmsg = Kmsg(host.root / "dev/kmsg", patterns)
        self._repeats = RepeatFolder()
        self._withheld: list[Entry] | None = None
        self._lock = threading.Lock()

    def start(self) -> None:
        with self._lock, self._journal.writing() as page:
            self._journal.add(map(self._from_kernel, page.repeats))
            page.repeats = []
            if page.boot_id is None:
                # What the kernel logged before the agent's time may have been mended long ago. The checks will tell.
                for _ in range(_TURNS_TO_CATCH_UP):
                    list(self._kmsg.read())
                    if self._kmsg.is_at_end:
                        break
                page.boot_id, page.kernel_record = self._host.boot_id(), self._kmsg.last_record
                page.booted_at = self._booted_at(unknown=0)
        self.turn()

    def turn(self, *, flush: bool = False) -> bool:
        """Returns whether the kernel log has more."""
        with self._lock:
            page, now = self._journal.page, time.monotonic()
            if (boot_id := self._host.boot_id()) and boot_id != page.boot_id:
                self._begin_boot(boot_id)
            entries = self._from_checks()
            reports = []
            for number, report in self._kmsg.read():
                if number > page.kernel_record:
                    reports += self._repeats.take(report, now)
            reports += self._repeats.end() if flush else self._repeats.due(now)
            if entries or reports:
                with self._journal.writing():
                    self._journal.add([*entries, *map(self._from_kernel, reports)])
                    page.kernel_record = max(page.kernel_record, self._kmsg.last_record)
                    page.repeats = self._repeats.held()
            return not self._kmsg.is_at_end

    def catch_up(self) -> None:
        """Before an answer: a line of before a repair that was sent after it would open the fault again."""
        for _ in range(_TURNS_TO_CATCH_UP):
            if not self.turn():
                break
        self.turn(flush=True)

    @contextmanager
    def withholding_faults(self) -> Iterator[None]:
        """While the node is verified. A fault that came before the verdict would withdraw the question.

        They are kept in memory alone, since after a restart the checks report every open fault again.
        """
        with self._lock:
            self._withheld = []
        try:
            yield
        finally:
            with self._lock:
                self._journal.add(self._withheld or ())
                self._withheld = None

    def _from_checks(self) -> list[Entry]:
        entries = self._checker.poll()
        if self._withheld is None:
            return entries
        self._withheld += [entry for entry in entries if entry.get("assertion") == "occur"]
        return [entry for entry in entries if entry.get("assertion") != "occur"]

    def _from_kernel(self, report: Entry) -> Entry:
        return self._checker.stamped(report | {"node": self._checker.node})

    def _begin_boot(self, boot_id: str) -> None:
        self._kmsg.close()
        self._kmsg = Kmsg(self._host.root / "dev/kmsg", self._patterns)
        with self._journal.writing() as page:
            self._journal.add(map(self._from_kernel, self._repeats.end()))
            # A stamp falls between the reports of the two boots, even if the clock came up wrong.
            stamp = self._checker.stamped({}, self._booted_at(unknown=time.time()))["time"]
            page.boot_id, page.booted_at, page.owes_boot = boot_id, datetime.fromisoformat(stamp).timestamp(), True
            page.kernel_record, page.repeats = -1, []

    def _booted_at(self, *, unknown: float) -> float:
        uptime = self._host.uptime()
        return time.time() - uptime if math.isfinite(uptime) else unknown
