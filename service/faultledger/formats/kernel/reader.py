"""Kernel logs: NVIDIA Xids and SXids as `once` reports, and each new boot as a reboot."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from hashlib import blake2b
from typing import Any

from faultledger.formats.entry_ids import Occurrences, digest, identified
from faultledger.formats.kernel import xid
from faultledger.formats.kernel.prefixes import KernelLine, WallClock, split_line
from faultledger.formats.options import Items, ReadOptions, Rejection
from faultledger.formats.parsing import EntryError
from faultledger.formats.text import TOO_LONG, Source
from faultledger.model.entries import Entry
from faultledger.model.times import EPOCH, parse_time

SOURCE = "kernel"
TOGETHER_SECONDS = 5  # two notices of one GPU leaving the bus, or kernel lines that overtake each other
BOOT_SECONDS = 60  # the signs of one boot

_BOOT_MARK = re.compile(r"-- (Boot [0-9a-f]{32}|Reboot) --")
_BANNER = re.compile(r"Linux version \d")
_CLOCK_SET = re.compile(r"setting system clock to .{0,40}\((\d{10})\)")
_NO_HOST = (None, "localhost", "localhost.localdomain")
_MAX_UPTIMES = 100_000


@dataclass(slots=True)
class _Host:
    name: str | None
    line: KernelLine | None = None  # the latest with a prefix; a message's further lines have none
    uptime: float | None = None
    uptime_stamp: str | None = None
    boot_id: str | None = None
    booted: datetime | None = None  # a boot with no fault since
    boot_pending: bool = False
    origin: datetime = EPOCH  # where uptime 0 lies in a history, for a log with no wall clock
    notice: tuple[str, int] | None = None  # a GPU's address, and the lines left in which its notice must end
    off_bus: dict[str, tuple[bool, float | None]] = field(default_factory=dict)


def read(source: Source, options: ReadOptions) -> Items:
    log = _Log(options)
    number = 0
    for number, raw in enumerate(source.lines(), 1):
        if raw is None:
            yield number, Rejection(number, None, f"the line {TOO_LONG}")
        elif text := raw.decode(errors="replace").replace("\u00a0", " ").strip("\0\ufeff \t\r\n"):
            yield from _guarded(number, log.take(text))
    yield from _guarded(number, log.finish())


def _guarded(number: int, entries: Iterator[Entry]) -> Items:
    try:
        for entry in entries:
            yield number, entry
    except EntryError as error:
        yield number, Rejection(number, error.field, error.reason)
    except (ValueError, OverflowError) as error:
        yield number, Rejection(number, None, str(error))


class _Log:
    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._clock = WallClock(options)
        self._hosts: dict[str | None, _Host] = {}
        self._host: _Host | None = None
        self._boot_marked = False
        self._trail = blake2b(digest_size=16)  # all lines so far: what tells apart lines that have no stamp
        self._occurrences = Occurrences()
        self._uptimes: set[tuple[str | None, float]] = set()
        self._quotes_noted = False

    def take(self, text: str) -> Iterator[Entry]:
        self._trail.update(text.encode())
        if _BOOT_MARK.fullmatch(text):
            self._boot_marked = True
            return
        line = split_line(text)
        if line.stamp:
            self._clock.see(line.stamp)
        if not line.from_kernel:
            self._note_quote(line)
            return
        is_bare = line.host is None and line.stamp is None and line.uptime is None
        host = self._host = (is_bare and self._host) or self._host_named(line.host)
        if is_bare and host.line:
            line = KernelLine(line.message, line.host, host.line.stamp, host.line.uptime)
        host.line = line
        yield from self._boots(host, line)
        for message in line.message.replace("#012", "\n").replace("\\x0a", "\n").split("\n"):
            if (finding := self._finding(host, message.strip())) and not self._told_twice(host, line, finding):
                if host.boot_pending:
                    yield self._undated_boot(host, line)
                yield self._report(host, line, finding)

    def finish(self) -> Iterator[Entry]:
        for host in self._hosts.values():
            if host.boot_pending and host.line:
                yield self._undated_boot(host, host.line)

    def _host_named(self, name: str | None) -> _Host:
        if name in _NO_HOST:
            name = self._options.node or self._options.local_node or name
        return self._hosts.get(name) or self._hosts.setdefault(name, _Host(name))

    def _note_quote(self, line: KernelLine) -> None:
        """Any user can write to syslog, so only the kernel's own word takes a GPU out of service."""
        if not self._quotes_noted and xid.MENTION.search(line.message):
            self._quotes_noted = True
            self._options.note("Some lines quote an Xid but come from a program, not the kernel. They are left out.")

    def _finding(self, host: _Host, message: str) -> xid.Finding | None:
        if not message.startswith("NVRM: ") and "Xid" not in message and "off the bus" not in message:
            return None
        notice, host.notice = host.notice, None
        if address := xid.off_bus_address(message):
            if "fallen off the bus" in message:
                return xid.off_bus(address)
            host.notice = address, 2
        elif notice and message.startswith(xid.OFF_BUS_END):
            return xid.off_bus(notice[0])
        elif notice and notice[1]:
            host.notice = notice[0], notice[1] - 1
        return xid.find_fault(message)

    def _told_twice(self, host: _Host, line: KernelLine, finding: xid.Finding) -> bool:
        """The driver tells of a GPU that left the bus both with the number 79 and without. The first is kept."""
        if finding.fields["code"] != "xid-79":
            return False
        moment = self._clock.read(line.stamp).timestamp() if line.stamp else line.uptime
        numbered, earlier = host.off_bus.get(finding.fields["device"], (finding.numbered, None))
        if numbered != finding.numbered and abs((moment or 0) - (earlier or 0)) <= TOGETHER_SECONDS:
            return True
        host.off_bus[finding.fields["device"]] = finding.numbered, moment
        return False

    def _report(self, host: _Host, line: KernelLine, finding: xid.Finding) -> Entry:
        host.booted = None
        fields = {"assertion": "once", **finding.fields, **self._place(host, line)}
        if line.stamp is None and line.uptime is None:
            return identified(fields, self._trail.hexdigest())
        nth = self._occurrences.count(digest(host.name, line.stamp, line.uptime, finding.fields))
        # The same uptime is the same line read again. The same second may well hold two.
        return identified(fields, line.uptime, nth if line.uptime is None else 1)

    def _place(self, host: _Host, line: KernelLine) -> dict[str, Any]:
        """An uptime gives no `time`: worked out from this machine's clock, it would differ at every reading."""
        if host.name is None:
            raise EntryError("node", "the line names no host: give the node with --node")
        fields: dict[str, Any] = {"node": host.name, "source": SOURCE}
        if line.stamp:
            fields["time"] = self._clock.read(line.stamp)
        elif line.uptime is not None and self._options.history:
            fields["at"] = host.origin + timedelta(seconds=line.uptime)
        return fields

    def _boots(self, host: _Host, line: KernelLine) -> Iterator[Entry]:
        signs = self._boot_marked or _BANNER.match(line.message) is not None
        signs |= None not in (host.boot_id, line.boot_id) and host.boot_id != line.boot_id
        last_uptime, last_stamp = host.uptime or 0, host.uptime_stamp
        restarted = self._uptime_restarted(host, line)
        self._boot_marked, host.boot_id = False, line.boot_id or host.boot_id
        if signs or restarted:
            host.off_bus.clear()
        if line.stamp is None:
            if restarted:
                host.origin += timedelta(seconds=last_uptime)
            host.boot_pending |= signs or restarted
            yield from self._dated_by_later_line(host, line)
        elif signs:
            yield from self._dated_boot(host, self._clock.read(line.stamp))
        elif restarted and last_stamp and (before := self._clock.read(last_stamp)) <= self._clock.read(line.stamp):
            started = self._clock.read(line.stamp) - timedelta(seconds=line.uptime or 0)
            yield from self._dated_boot(host, max(before, started))

    def _uptime_restarted(self, host: _Host, line: KernelLine) -> bool:
        """An uptime that was seen before is no new boot: it is the same buffer, printed again."""
        if line.uptime is None:
            return False
        is_new = line.uptime == 0 or (host.name, line.uptime) not in self._uptimes
        restarted = is_new and line.uptime < (host.uptime or 0) - TOGETHER_SECONDS
        if len(self._uptimes) >= _MAX_UPTIMES:
            self._uptimes.clear()
        self._uptimes.add((host.name, line.uptime))
        host.uptime, host.uptime_stamp = line.uptime, line.stamp
        return restarted

    def _dated_boot(self, host: _Host, moment: datetime) -> Iterator[Entry]:
        if host.booted is None or abs((moment - host.booted).total_seconds()) > BOOT_SECONDS:
            host.booted = moment
            yield self._boot({**self._place(host, KernelLine("")), "time": moment})

    def _dated_by_later_line(self, host: _Host, line: KernelLine) -> Iterator[Entry]:
        """Every boot's banner is the same, so a later line must tell this boot from the last."""
        if not host.boot_pending:
            return
        if found := _CLOCK_SET.search(line.message):
            host.boot_pending = False
            moment = parse_time(found[1])
            host.origin = moment - timedelta(seconds=line.uptime or 0)
            yield self._boot({**self._place(host, line), "time": moment})
        elif (line.uptime or 0) > BOOT_SECONDS:
            yield self._undated_boot(host, line)

    def _undated_boot(self, host: _Host, line: KernelLine) -> Entry:
        host.boot_pending = False
        mark = self._trail.hexdigest() if line.uptime is None else (line.uptime, line.message)
        return self._boot(self._place(host, line), mark)

    def _boot(self, fields: dict[str, Any], *context: object) -> Entry:
        return identified({"type": "repair", "ok": True, "message": "the node booted", **fields}, *context)
