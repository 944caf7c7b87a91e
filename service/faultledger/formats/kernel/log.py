"""A kernel log, a line at a time: faults as `once` reports, and each new boot as a reboot.

    log = KernelLog(options)
    for text in lines:
        for item in log.take(text): ...  # an entry, or a Rejection
    for item in log.finish(): ...

A caller that knows more than the text says, such as the time and boot id of a record from /dev/kmsg, sets them on the
`split_line(text)` and gives that to `take_line`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta
from hashlib import blake2b
from typing import Any

from faultledger.errors import UserError
from faultledger.formats.fields.entry_ids import Occurrences, digest, identified
from faultledger.formats.kernel.boots import BOOT_MARK, Boot, Boots, Seen
from faultledger.formats.kernel.clock import WallClock
from faultledger.formats.kernel.findings import Findings, UnknownShapeOfNoise, tells_of_fault
from faultledger.formats.kernel.headings import Heading, Headings
from faultledger.formats.kernel.patterns import load_patterns
from faultledger.formats.kernel.prefixes import NO_HOST, KernelLine, names_a_process, plain_syslog_line, split_line
from faultledger.formats.kernel.records import lines_in
from faultledger.formats.kernel.xid import XidFinding
from faultledger.formats.options import BadRecord, ReadOptions
from faultledger.formats.parsing import EntryError, loads
from faultledger.model.entries import Entry
from faultledger.model.times import quoted

SOURCE = "kernel"

_PADDING = "\0\ufeff \t\r\n"
_JSON_OBJECT = re.compile(r'\{\s*["}]')
_LINE_BREAK = re.compile(r"\n|#012|\\x0a")
_SHORTEST_PREFIX = 16
_MAX_HELD = 1000

Results = Iterator[Entry | BadRecord]


@dataclass(slots=True)
class _HostState:
    names: tuple[str, ...]  # none where the log does not say, and several under a heading that lists them
    boots: Boots
    findings: Findings
    heading: Heading | None = None
    line: KernelLine | None = None  # the latest with a prefix; a message's further lines have none
    held: list[tuple[KernelLine, XidFinding]] = field(default_factory=list)  # mild faults that wait for their boot


class KernelLog:
    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._mapping = {key.lower(): target.lower() for key, target in options.mapping}
        self._patterns = load_patterns(options.patterns)
        self._clock = WallClock(options)
        self._headings = Headings(may_guess=options.node is None)
        self._hosts: dict[tuple[str, ...] | Heading, _HostState] = {}
        self._host: _HostState | None = None
        self._program_indent: int | None = None  # of the last line, if another program wrote it
        self._boot_marked = False
        self._trail = blake2b(digest_size=16)  # all lines so far: what tells apart lines that have no stamp
        self._rotation = ""
        self._occurrences = Occurrences()
        self._seen = Seen()
        self._counts: Counter[str] = Counter()
        self._noted: set[str] = set()
        self._number = 0

    def take(self, text: str, number: int | None = None) -> Results:
        """One line as it is in the file, or one JSON document. `number` is for its rejections."""
        self._number = number or self._number + 1
        text = text.replace("\u00a0", " ")
        if not (stripped := text.strip(_PADDING)):
            return
        if self._rotation != (rotation := self._options.rotation()):
            # A follower that is restarted reads only the new file, and must come to the same ids.
            self._rotation, self._trail = rotation, blake2b(ascii(rotation).encode(), digest_size=16)
        self._trail.update(stripped.encode())
        if self._passes_over(text):
            return
        try:
            lines = self._lines_in(stripped, indent=len(text) - len(text.lstrip(" \t")))
        except (ValueError, OverflowError, UserError) as error:
            self._counts.update(["read", "rejected"])
            yield self._rejection(error)
            return
        self._counts["read"] += not lines
        for line in lines:
            yield from self.take_line(line)

    def take_line(self, line: KernelLine) -> Results:
        self._counts["read"] += 1
        try:
            yield from self._entries(line)
        except UnknownShapeOfNoise as error:
            self._note_once("noise", f"line {self._number}: {error}. Such mild faults are passed over.")
        except (ValueError, OverflowError) as error:
            self._counts["rejected"] += 1
            yield self._rejection(error)

    def finish(self) -> Results:
        """What still waits for a later line."""
        for host in self._hosts.values():
            try:
                if host.line:
                    yield from self._boots(host, host.boots.settle(host.line))
            except (ValueError, OverflowError) as error:
                yield self._rejection(error)

    def summary(self) -> str:
        counts = self._counts
        passed = counts["read"] - counts["faults"] - counts["rejected"]
        reasons = {"repeating a fault": counts["repeats"], "from other programs": counts["programs"]}
        detail = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
        return (
            f"Kernel log: {counts['read']:,} lines read, {counts['faults']:,} reported, "
            + (f"{counts['rejected']:,} rejected, " if counts["rejected"] else "")
            + f"{passed:,} passed over{f' ({detail})' if detail else ''}. Boots: {counts['boots']:,}."
        )

    def _rejection(self, error: Exception) -> BadRecord:
        if isinstance(error, EntryError):
            return BadRecord(self._number, error.field, error.reason)
        return BadRecord(self._number, None, str(error))

    def _note_once(self, topic: str, text: str) -> None:
        if topic not in self._noted:
            self._noted.add(topic)
            self._options.note(text)

    def _passes_over(self, text: str) -> bool:
        """The first filter. Nearly all of a syslog file tells of no fault and no boot, and is done with here."""
        line = plain_syslog_line(text)
        if line is None or self._patterns.may_match(text) or "Xid" in text or "\x1b" in text:
            return False
        if line.from_kernel:
            host = self._hosts.get((line.host or "",))
            is_plain = line.host not in NO_HOST and not self._boot_marked and "]: " not in line.message
            if not (is_plain and host and host.heading is self._headings.current and host.boots.goes_on(line)):
                return False
            self._host, host.line, self._program_indent = host, line, None
        else:
            self._counts["programs"] += 1
            self._program_indent = 0
        self._counts["read"] += 1
        self._clock.see(line.stamp or "")
        self._headings.pass_over()
        return True

    def _lines_in(self, text: str, indent: int) -> list[KernelLine]:
        # journalctl indents the further lines of a message, and a program can put anything in them.
        if self._program_indent is not None and indent >= self._program_indent + _SHORTEST_PREFIX:
            return [KernelLine(text, from_kernel=False)]
        self._program_indent = None
        if BOOT_MARK.fullmatch(text):
            self._boot_marked = True
            return []
        lines: list[KernelLine] = []
        for inner in self._headings.take(text, indented=indent > 0):
            if _JSON_OBJECT.match(inner) and inner.endswith("}"):
                lines += lines_in(loads(inner), self._mapping)
            else:
                lines.append(split_line(inner.strip()))
                self._program_indent = None if lines[-1].from_kernel else indent
        return lines

    def _entries(self, line: KernelLine) -> Iterator[Entry]:
        if line.stamp:
            self._clock.see(line.stamp)
        if not line.from_kernel:
            self._pass_over_program(line)
            if line.boot_id:
                host = self._host_of(line)
                yield from self._follow_boots(host, line)
            return
        host, line = self._placed(line)
        if BOOT_MARK.fullmatch(line.message):  # behind a host's name
            host.boots.marked = True
            return
        host.boots.marked |= self._boot_marked
        self._boot_marked = False
        yield from self._follow_boots(host, line)
        if names_a_process(line.message):
            self._pass_over_program(line)
            return
        repeats, reported = host.findings.repeats, False
        for message in _LINE_BREAK.split(line.message):
            for finding in host.findings.take(message.strip(), lambda: self._moment(line)):
                yield from self._reports(host, line, finding)
                reported = True
        self._counts["faults"] += reported
        self._counts["repeats"] += host.findings.repeats > repeats and not reported

    def _pass_over_program(self, line: KernelLine) -> None:
        """Any user can write to syslog, so only the kernel's own line takes hardware out of service."""
        self._counts["programs"] += 1
        if "quotes" not in self._noted and tells_of_fault(line.message, self._patterns):
            text = "quote a fault but come from a program, not the kernel. They are left out."
            self._note_once("quotes", f"Some lines, the first at line {self._number}, {text}")

    def _placed(self, line: KernelLine) -> tuple[_HostState, KernelLine]:
        """A line with no prefix goes on from the one above."""
        above = self._host if self._host and self._host.heading is self._headings.current else None
        is_bare = not (line.host or line.stamp or line.gathered or line.unread_stamp) and line.uptime is None
        host = (is_bare and above) or self._host_of(line)
        # With no time in it, what looked like a prefix may have been part of a message.
        if is_bare or line.stamp or line.uptime is not None or line.message.startswith("NVRM: "):
            self._host = host
        if is_bare and above and host.line:
            line = replace(line, stamp=host.line.stamp, uptime=host.line.uptime)
        host.line = line
        return host, line

    def _host_of(self, line: KernelLine) -> _HostState:
        heading, options = self._headings.current, self._options
        if line.host not in NO_HOST:
            names: tuple[str, ...] = (line.host or "",)
        elif heading.hosts and heading.hosts[0] not in NO_HOST:
            names = heading.hosts
        else:
            is_own = not (line.gathered or (heading.gathered and not heading.hosts))
            name = options.node or (options.local_node if is_own else None) or line.host
            names = (name,) if name else ()
        key = heading if len(names) > 1 else names  # a long list is slow to hash
        if key not in self._hosts:
            self._hosts[key] = _HostState(names, Boots(self._clock, self._seen), Findings(self._patterns))
        return self._hosts[key]

    def _follow_boots(self, host: _HostState, line: KernelLine) -> Iterator[Entry]:
        # What was gathered piece by piece, or from files that are not named, may be in any order.
        follows_on = host.heading is self._headings.current and not (line.gathered and line.host is None)
        if line.uptime is not None or line.stamp or host.heading is None:
            host.heading = self._headings.current
        count = host.boots.count
        boots = list(host.boots.take(line, follows_on=follows_on))
        if host.boots.count > count:
            host.findings = Findings(self._patterns)
        if boots:
            yield from self._boots(host, boots)

    def _moment(self, line: KernelLine) -> float | None:
        return self._clock.read(line.stamp).timestamp() if line.stamp else line.uptime

    def _boots(self, host: _HostState, boots: Iterable[Boot]) -> Iterator[Entry]:
        for boot in boots:
            line, mark = boot.line or KernelLine(""), []
            if boot.time is None:
                mark = [self._trail.hexdigest() if line.uptime is None else (line.uptime, line.message)]
            for place in self._places(host, line):
                fields = {"type": "repair", "ok": True, "message": "the node booted", **place}
                self._counts["boots"] += 1
                yield identified(fields | ({"time": boot.time} if boot.time else {}), *mark)
            held, host.held = host.held, []
            for line, finding in held:
                yield from self._reports(host, line, finding)

    def _reports(self, host: _HostState, line: KernelLine, finding: XidFinding) -> Iterator[Entry]:
        if finding.mild and host.boots.pending and len(host.held) < _MAX_HELD:
            host.held.append((line, finding))
            return
        if not finding.mild:
            yield from self._boots(host, host.boots.before_fault(line))
        if line.unread_stamp:
            text = f"cannot tell the date in {quoted(line.unread_stamp)}. Such lines are taken as undated."
            self._note_once("undated", f"line {self._number}: {text}")
        for place in self._places(host, line):
            fields = {"assertion": "once", **finding.fields, **place}
            if line.stamp is None and line.uptime is None:
                yield identified(fields, self._trail.hexdigest())
                continue
            nth = self._occurrences.count(digest(place["node"], line.stamp, line.uptime, finding.fields))
            # The same uptime is the same line read again. The same second may well hold two.
            yield identified(fields, line.uptime, nth if line.uptime is None else 1)

    def _places(self, host: _HostState, line: KernelLine) -> list[dict[str, Any]]:
        """An uptime gives no `time`: worked out from this machine's clock, it would differ at every reading."""
        if not host.names:
            raise EntryError("node", "the line's prefix names no host that can be read: give the node with --node")
        fields: dict[str, Any] = {"source": SOURCE}
        if line.stamp:
            fields["time"] = self._clock.read(line.stamp)
        elif line.uptime is not None and self._options.history:
            fields["at"] = host.boots.origin + timedelta(seconds=line.uptime)
        return [fields | {"node": name} for name in host.names]
