"""Notices that a machine has booted, from the lines of its log."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from faultledger.formats.kernel.clock import WallClock
from faultledger.formats.kernel.prefixes import KernelLine
from faultledger.model.times import EPOCH, parse_time

TOGETHER_SECONDS = 5  # lines about one event, or kernel lines that overtake each other
BOOT_SECONDS = 60  # the signs of one boot

BOOT_MARK = re.compile(r"-- (Boot [0-9a-f]{32}|Reboot) --")
_BANNER = re.compile(r"Linux version \d")
_CLOCK_SET = re.compile(r"setting system clock to .{0,40}\((\d{10})\)")
_MAX_REMEMBERED = 100_000


@dataclass(frozen=True)
class Boot:
    time: datetime | None = None
    line: KernelLine | None = None  # in a log with no wall clock, the line that tells this boot from the last


class Seen:
    """What many machines' lines have shown before. Only what is recent is remembered."""

    def __init__(self) -> None:
        self._keys: set[tuple[Any, ...]] = set()

    def is_new(self, *key: Any) -> bool:
        if key in self._keys:
            return False
        if len(self._keys) >= _MAX_REMEMBERED:
            self._keys.clear()
        self._keys.add(key)
        return True


class Boots:
    """One machine's."""

    def __init__(self, clock: WallClock, seen: Seen) -> None:
        self._clock = clock
        self._seen = seen
        self._uptime: float | None = None
        self._uptime_stamp: str | None = None
        self._boot_id: str | None = None
        self._booted: datetime | None = None  # a boot with no fault since
        self.count = 0  # of the signs of a boot
        self.marked = False  # journalctl has said that the next line is of a new boot
        self.pending = False  # a boot that no line has dated yet
        self.origin = EPOCH  # where uptime 0 lies in a history, for a log with no wall clock

    def take(self, line: KernelLine, *, follows_on: bool = True) -> Iterator[Boot]:
        """A line that does not follow on from the last, as the first under a heading, may have any uptime."""
        is_banner = line.from_kernel and _BANNER.match(line.message) is not None
        was_known, is_new_id = self._boot_id is not None, self._is_new_id(line)
        signs = (self.marked and line.from_kernel) or is_banner or (was_known and is_new_id)
        self.marked &= not line.from_kernel
        last_uptime, last_stamp = self._uptime or 0, self._uptime_stamp
        restarted = line.from_kernel and self._uptime_restarted(line) and (follows_on or is_banner)
        self.count += signs or restarted
        since_boot = line.uptime if line.since_boot is None else line.since_boot
        if line.stamp is None:
            if restarted:
                self.origin += timedelta(seconds=last_uptime)
            self.pending |= signs or restarted
            yield from self._dated_by_later_line(line)
        elif is_new_id and since_boot is not None and (not signs or since_boot > BOOT_SECONDS):
            # The boot's first lines are not in this log, but this one says how long ago it was.
            yield from self._dated(self._clock.read(line.stamp) - timedelta(seconds=since_boot))
        elif signs:
            yield from self._dated(self._clock.read(line.stamp))
        elif restarted and last_stamp and (before := self._clock.read(last_stamp)) <= self._clock.read(line.stamp):
            started = self._clock.read(line.stamp) - timedelta(seconds=line.uptime or 0)
            yield from self._dated(max(before, started))

    def goes_on(self, line: KernelLine) -> bool:
        """Takes a dated line, in place of `take`, if it is plainly a later one of the same boot."""
        if self.marked or line.uptime is None or line.uptime < (self._uptime or 0) or _BANNER.match(line.message):
            return False
        self._uptime_restarted(line)
        return True

    def before_fault(self, line: KernelLine) -> Iterator[Boot]:
        """A fault must follow its boot, and any sign after it is of another boot."""
        self._booted = None
        yield from self.settle(line)

    def settle(self, line: KernelLine) -> Iterator[Boot]:
        if self.pending:
            self.pending = False
            yield Boot(line=line)

    def _is_new_id(self, line: KernelLine) -> bool:
        if line.boot_id in (None, self._boot_id):
            return False
        self._boot_id = line.boot_id
        return self._seen.is_new(self, line.boot_id)

    def _uptime_restarted(self, line: KernelLine) -> bool:
        """An uptime that was seen before is no new boot: it is the same buffer, printed again."""
        if line.uptime is None:
            return False
        is_new = self._seen.is_new(self, line.uptime) or line.uptime == 0
        restarted = is_new and line.uptime < (self._uptime or 0) - TOGETHER_SECONDS
        self._uptime, self._uptime_stamp = line.uptime, line.stamp
        return restarted

    def _dated(self, moment: datetime) -> Iterator[Boot]:
        if self._booted is None or abs((moment - self._booted).total_seconds()) > BOOT_SECONDS:
            self._booted = moment
            yield Boot(moment)

    def _dated_by_later_line(self, line: KernelLine) -> Iterator[Boot]:
        """Every boot's banner is the same, so a later line must tell this boot from the last."""
        if not (self.pending and line.from_kernel):
            return
        if found := _CLOCK_SET.search(line.message):
            self.pending = False
            moment = parse_time(found[1])
            self.origin = moment - timedelta(seconds=line.uptime or 0)
            yield Boot(moment, line)
        elif (line.uptime or 0) > BOOT_SECONDS:
            yield from self.settle(line)
