"""Puts what the checks and the kernel log show into the journal, and notices a new boot."""

import math
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from hashlib import blake2b

from faultledger.formats.kernel.disks import Disks
from faultledger.formats.kernel.patterns import Patterns
from faultledger.model.times import DAY, SECOND
from faultledger.model.view_types import DeviceView, OrdersView
from faultledger.node.agent.journal import IF_KNOWN, Journal
from faultledger.node.agent.repeats import RepeatFolder
from faultledger.node.agent.reports import Entry
from faultledger.node.checker import Checker
from faultledger.node.machine.disks import is_remote
from faultledger.node.machine.host import Host
from faultledger.node.machine.kmsg import Kmsg

_TURNS_TO_CATCH_UP = 200  # more than the kernel's largest usual buffer, yet an endless storm holds nothing up
_RECENT = 3600 * SECOND
_IDS_KNOWN = 6 * DAY  # the service knows an entry's id for seven
_BOOT_ID = re.compile(r"[0-9a-f-]{32,36}")


class NodeWatcher:
    def __init__(self, host: Host, checker: Checker, journal: Journal, patterns: Patterns) -> None:
        self._host, self._checker, self._journal, self._patterns = host, checker, journal, patterns
        self._kmsg = self._open_kmsg()
        self._earliest_line: float = 0  # an uptime. Lines before it that were there at the start are passed over.
        self._is_in_doubt = False  # whether those that are not passed over count is for the service to say
        self._repeats = RepeatFolder()
        self._withheld: list[Entry] | None = None
        self._devices: list[DeviceView] | None = None
        self._lock = threading.Lock()
        self.orders: OrdersView | None = None  # the service's latest answer; any thread may set it

    def start(self) -> None:
        boot_id, uptime = self._host.boot_id(), self._host.uptime()
        self._journal.clock.begin_boot(uptime)
        with self._lock, self._journal.writing() as page:
            self._journal.record(map(self._from_kernel, page.repeats))
            page.repeats = []
            now = self._journal.clock.uptime()
            for begun in page.begun:
                begun.uptime = now if begun.uptime is None else min(begun.uptime, now)
            is_damaged = _BOOT_ID.fullmatch(boot_id) and not _BOOT_ID.fullmatch(page.boot_id or "")
            if page.boot_id is None or is_damaged:
                self._earliest_line = self._earliest_without_memory(uptime * SECOND)
                self._is_in_doubt = self.orders is None and uptime * SECOND >= _RECENT
                page.boot_id, page.kernel_record = boot_id, -1
                page.owes_boot = bool(boot_id) and uptime * SECOND < _IDS_KNOWN  # or it might count twice
                page.boot_time, page.last_time = None, 0
        if not self._journal.is_saved:  # the place may be an old one, and only ids keep a line from counting twice
            self._earliest_line = max(self._earliest_line, now - _IDS_KNOWN)
        self.turn()
        with self._lock:
            for _ in range(_TURNS_TO_CATCH_UP):
                if self._kmsg.is_at_end:
                    break
                self._record([], flush=False)
            if self._is_in_doubt:  # nothing in doubt may be held past the service's answer, or be read after it
                self._record([], flush=True)
                self._earliest_line, self._is_in_doubt = now, False
            with self._journal.writing():
                self._keep_place()

    def turn(self, *, flush: bool = False) -> bool:
        """Returns whether the kernel log has more."""
        with self._lock:
            if (boot_id := self._host.boot_id()) and boot_id != self._journal.page.boot_id:
                self._begin_boot(boot_id)
            self._pass_on_devices()
            self._record(self._from_checks(), flush=flush)
            return not self._kmsg.is_at_end

    def expect(self, orders: OrdersView) -> None:
        """Tells the checks of the inventory's devices now, where setting `orders` leaves that to the next turn."""
        with self._lock:
            self.orders = orders
            self._pass_on_devices()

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
                self._journal.record(self._withheld or ())
                self._withheld = None

    def lasting_id(self, *what: object) -> str:
        """The same whenever this boot's event is told again, so that the service takes it once."""
        return blake2b(
            ascii((self._checker.node, self._journal.page.boot_id, what)).encode(), digest_size=16
        ).hexdigest()

    def _open_kmsg(self) -> Kmsg:
        return Kmsg(self._host.root / "dev/kmsg", self._patterns, Disks(partial(is_remote, self._host)))

    def _pass_on_devices(self) -> None:
        if (orders := self.orders) and orders.devices != self._devices:
            self._devices = orders.devices
            self._checker.expect(orders.devices)

    def _earliest_without_memory(self, uptime: float) -> float:
        """An old line's fault may have been fixed long ago, and the checks will tell. A fresh boot has no old line."""
        may_have_run_here = self.orders is None or self.orders.registered
        return uptime - _RECENT if may_have_run_here or uptime < _RECENT else math.inf

    def _record(self, entries: list[Entry], *, flush: bool) -> None:
        now, reports = time.monotonic(), []
        for report in self._new_lines():
            reports += self._repeats.take(report, now)
        reports += self._repeats.end() if flush else self._repeats.due(now)
        if entries or reports:
            with self._journal.writing():
                self._journal.record([*entries, *map(self._from_kernel, reports)])
                self._keep_place()

    def _new_lines(self) -> Iterator[Entry]:
        is_backlog, uptime = not self._kmsg.has_caught_up, self._journal.clock.uptime()
        for number, report in self._kmsg.read():
            if not is_backlog:
                report["uptime"] = uptime  # the kernel's stamps drift, by minutes in a year
            elif number <= self._journal.page.kernel_record or report["uptime"] < self._earliest_line:
                continue
            elif self._is_in_doubt:
                report[IF_KNOWN] = True
            yield report | {"id": self.lasting_id(number, report["code"], report.get("device"))}

    def _keep_place(self) -> None:
        page, read = self._journal.page, self._kmsg.last_record
        page.kernel_record = read if self._kmsg.has_caught_up and read >= 0 else max(page.kernel_record, read)
        page.repeats = self._repeats.held()

    def _from_checks(self) -> list[Entry]:
        entries = self._checker.poll()
        if self._withheld is None:
            return entries
        self._withheld += [entry for entry in entries if entry.get("assertion") == "occur"]
        return [entry for entry in entries if entry.get("assertion") != "occur"]

    def _from_kernel(self, report: Entry) -> Entry:
        return self._checker.stamped({"node": self._checker.node}) | self._checker.with_counters(report)

    def _begin_boot(self, boot_id: str) -> None:
        self._kmsg.close()
        self._kmsg, self._earliest_line = self._open_kmsg(), 0
        with self._journal.writing():
            self._journal.record(map(self._from_kernel, self._repeats.end()))
            self._journal.clock.begin_boot(self._host.uptime())
            self._journal.begin_boot(boot_id)
