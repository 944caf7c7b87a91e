"""From findings to entries: a fault is reported when it opens, changes or closes, and now and then while it lasts."""

import os
from collections.abc import Mapping
from typing import Any

from faultledger.model.times import SECOND, iso
from faultledger.node.checks.check import Code, Faulty, Finding, Healthy
from faultledger.node.state import ChecksState

SOURCE = "agent"
# An operator's `release` closes a fault in the service alone. If it is still true, this opens it again.
REMIND_SECONDS = 600
MAX_MESSAGE_CHARACTERS = 2000
_MOST_COUNTERS = 100

Entry = dict[str, Any]
Key = tuple[str, str]  # (device, code)


class Reports:
    def __init__(self, node: str, state: ChecksState) -> None:
        self._node, self._state = node, state
        # What was last sent of each open fault, and when. After a restart nothing is taken as sent.
        self._open: dict[Key, tuple[Code, float] | None] = dict.fromkeys(state.open_faults)
        self._closed: set[Key] = set()
        self._sightings: dict[str, dict[Key, int]] = {}
        self._waiting: list[Entry] = []

    def is_open(self, fault: Faulty) -> bool:
        return (fault.device, fault.code.name) in self._open

    def open_codes(self) -> dict[str, list[str]]:
        """By device."""
        codes: dict[str, list[str]] = {}
        for device, code in self._open:
            codes.setdefault(device, []).append(code)
        return codes

    def add_findings(self, check: str, findings: list[Finding], now: float, *, at_once: bool = False) -> None:
        """The findings of one scan. With `at_once`, a fault need not have been seen before."""
        earlier = self._sightings.get(check, {})
        sightings = self._sightings[check] = {}
        for finding in findings:
            if isinstance(finding, Faulty):
                key = finding.device, finding.code.name
                sightings[key] = earlier.get(key, 0) + 1
                if at_once or key in self._open or sightings[key] >= finding.code.scans:
                    self._occur(key, finding, now)
            elif isinstance(finding, Healthy) and (key := (finding.device, finding.code.name)) in self._open:
                del self._open[key]
                self._closed.add(key)
                self._report(key, now, {"assertion": "recover"})

    def close_device(self, device: str, now: float) -> None:
        """For one that is no longer expected, which no check will report on again."""
        for key in [key for key in self._open if key[0] == device]:
            del self._open[key]
            self._closed.add(key)
            self._report(key, now, {"assertion": "recover"})

    def add(self, entry: Entry, now: float) -> None:
        self._waiting.append(self.stamped(entry, now))

    def stamped(self, entry: Entry, now: float) -> Entry:
        # The service ignores a report older than the last, and a node's clock may step back, above all at a boot.
        self._state.last_report = max(round(now * SECOND), self._state.last_report + 1)
        return {"source": SOURCE} | entry | {"id": os.urandom(16).hex(), "time": iso(self._state.last_report)}

    def take(self) -> list[Entry]:
        """The entries since the last call.

        The state goes on listing a closed fault until the next call. So if the agent dies before it has stored these
        entries, it finds the fault again after its restart, or closes it again.
        """
        self._state.open_faults = sorted(self._open.keys() | self._closed)
        entries, self._waiting, self._closed = self._waiting, [], set()
        return entries

    def _occur(self, key: Key, fault: Faulty, now: float) -> None:
        code, sent = fault.code, self._open.get(key)
        if sent and sent[0] == code and 0 <= now - sent[1] < REMIND_SECONDS:
            return
        self._open[key] = code, now
        level = code.reported_as or code.level
        terms: Entry = {"assertion": "occur", "level": level.name, "message": storable(fault.message)}
        if fault.counters:
            terms["labels"] = counter_labels(fault.counters)
        self._report(key, now, terms | {"repair": "reboot"} if code.reboot else terms)

    def _report(self, key: Key, now: float, terms: Entry) -> None:
        device, code = key
        target = {"node": self._node, "device": device} if device else {"node": self._node}
        self.add({"type": "report", **target, "code": code, **terms}, now)


def counter_labels(counters: Mapping[str, int]) -> dict[str, str]:
    return {f"counter.{name}": str(count) for name, count in list(counters.items())[:_MOST_COUNTERS]}


def storable(message: str) -> str:
    """A program's output may hold anything, and the service refuses a NUL or a lone surrogate."""
    return message[:MAX_MESSAGE_CHARACTERS].replace("\0", "").encode(errors="replace").decode()
