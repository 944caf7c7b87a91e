"""The kernel's records, as /dev/kmsg gives them, and the faults that they tell of."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from faultledger.formats.kernel.disks import Disks
from faultledger.formats.kernel.findings import Findings, UnknownShape, UnknownShapeOfNoise
from faultledger.formats.kernel.patterns import Patterns
from faultledger.formats.kernel.prefixes import names_a_process
from faultledger.node.agent.reports import Entry

SOURCE = "kernel"

# Priority, number, microseconds since the boot, flags. Lines that start with a space are a record's properties.
_RECORD = re.compile(r"\d{1,9},(\d{1,20}),(\d{1,20}),[^;]*;(.*)")
_LINE_BREAK = "\\x0a"
_READ_BYTES = 2**16
_READS_A_TURN = 2000
_BYTES_A_TURN = 2**19

log = logging.getLogger(__name__)


class Kmsg:
    """One boot's. It starts at the oldest record that the kernel still has."""

    def __init__(self, path: Path, patterns: Patterns, disks: Disks | None = None) -> None:
        self._path, self._findings = path, Findings(patterns, disks)
        self._file: int | None = None
        self._rest = b""
        self._warned: set[str] = set()
        self.last_record = -1
        self.is_at_end = True
        self.has_caught_up = False  # all that was in the log when it was opened has been read

    def read(self) -> Iterator[tuple[int, Entry]]:
        """Reports, each with its record's number and `uptime`. In a storm it stops short, to let other work go on."""
        *lines, rest = (self._rest + self._bytes()).split(b"\n")
        self._rest = rest[:_READ_BYTES]
        for line in lines:
            if record := _RECORD.match(line.decode(errors="replace")):
                self.last_record = int(record[1])
                if not names_a_process(record[3]):
                    for message in record[3].split(_LINE_BREAK):
                        for report in self._reports(message.strip(), int(record[2]) / 1e6):
                            yield self.last_record, report | {"uptime": int(record[2])}
        self.has_caught_up |= self.is_at_end and self._file is not None

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def _reports(self, message: str, uptime: float) -> Iterator[Entry]:
        try:
            findings = self._findings.take(message, lambda: uptime)
        except UnknownShapeOfNoise:
            return
        except UnknownShape as error:
            self._warn_once(f"kernel log: {error}", f": {message[:300]!r}")
            return
        for finding in findings:
            fields = {key: value for key, value in finding.fields.items() if value is not None}
            yield {"type": "report", "assertion": "once", "source": SOURCE} | fields

    def _bytes(self) -> bytes:
        data, self.is_at_end = bytearray(), False
        for _ in range(_READS_A_TURN):  # the device gives one record to a read
            try:
                if self._file is None:
                    self._file = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
                chunk = os.read(self._file, _READ_BYTES)
            except BlockingIOError:
                chunk = b""
            except BrokenPipeError:
                self._warn_once("the kernel overwrote records before they were read")
                continue
            except OSError as error:
                self._warn_once(f"{self._path} cannot be read, so the kernel's faults go unseen: {error.strerror}")
                chunk = b""
            data += chunk
            self.is_at_end = not chunk
            if self.is_at_end or len(data) >= _BYTES_A_TURN:
                break
        return bytes(data)

    def _warn_once(self, text: str, detail: str = "") -> None:
        if text not in self._warned:
            self._warned.add(text)
            log.warning("%s%s", text, detail)
