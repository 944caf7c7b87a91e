"""Which of one machine's kernel messages are news of a fault. Drivers tell of one event in several lines."""

import re
from dataclasses import replace

from faultledger.formats.kernel import xid
from faultledger.formats.kernel.boots import TOGETHER_SECONDS
from faultledger.formats.kernel.disks import Disks, Moment
from faultledger.formats.kernel.patterns import Pattern, Patterns, known_terms
from faultledger.formats.kernel.recurrences import GarbledFaults, Lockups
from faultledger.formats.kernel.xid import MAX_MESSAGE_CHARACTERS, XidFinding
from faultledger.model.names import device_key, name_key

QUIET_SECONDS = 60  # between reports of the same mild fault, which a bad link can log a thousand times a second

_OF_A_DISK = ("nvme-", "disk-error", "filesystem-")


class UnknownShape(ValueError):
    def __init__(self, fault: str) -> None:
        super().__init__(f"the line tells of {fault}, but its prefix or its shape is not one that is known")


class UnknownShapeOfNoise(UnknownShape):
    """Worth a warning, but no reason for a command to fail."""


def tells_of_fault(message: str, patterns: Patterns) -> bool:
    """Of one that would matter, if the line were believed."""
    found = patterns.find(message[:MAX_MESSAGE_CHARACTERS])
    return bool(found and _matters(found[0])) or xid.is_mentioned(message)


def _matters(pattern: Pattern) -> bool:
    return bool(pattern.code) and not (pattern.is_mild or pattern.recover)


class Findings:
    """Of one machine, since its boot."""

    def __init__(self, patterns: Patterns, disks: Disks | None = None) -> None:
        self._patterns, self._disks = patterns, disks or Disks()
        self._lockups, self._garbled = Lockups(), GarbledFaults()
        self._notice: tuple[str, int] | None = None  # a GPU's address, and the lines left in which its notice must end
        self._off_bus: dict[str, tuple[bool, float | None]] = {}
        self._last_told: dict[str, float | None] = {}
        self._last_reported: dict[tuple[str, str | None, str | None], float] = {}
        self._failed_parts: dict[tuple[str, str | None], set[str | None]] = {}
        self.repeats = 0

    def take(self, message: str, moment: Moment) -> list[XidFinding]:
        """A message that tells of a fault behind unknown text is `UnknownShape`."""
        self._disks.see(message, moment)
        found = self._patterns.find(message[:MAX_MESSAGE_CHARACTERS])
        if found and found[1].start() == 0:
            if found[0].code == "kernel-lockup" and self._lockups.is_lasting(found[1].string, moment()):
                return [_of_the_node("cpu-stuck", message)]
            finding = self._from_pattern(*found, moment)
            return [finding] if finding else []
        if finding := self._from_nvidia(message):
            fields = finding.fields
            if fields["code"] == "xid-31" and self._garbled.has_spread(fields["device"], message, moment()):
                return [finding, _of_the_node("nvidia-garbled-faults", message)]
            return [finding] if self._unless_told_twice(finding, moment) else []
        if found and found[0].code and not found[0].recover:
            raise (UnknownShape if _matters(found[0]) else UnknownShapeOfNoise)(found[0].code)
        return []

    def _from_nvidia(self, message: str) -> XidFinding | None:
        if not message.startswith("NVRM: ") and "Xid" not in message and "off the bus" not in message:
            return None
        notice, self._notice = self._notice, None
        if address := xid.off_bus_address(message):
            if "fallen off the bus" in message:
                return xid.off_bus(address)
            self._notice = address, 2
        elif message.startswith(xid.OFF_BUS_END):
            return xid.off_bus(notice[0] if notice else None)  # grep may have left only this line of the three
        elif notice and notice[1]:
            self._notice = notice[0], notice[1] - 1
        if not (finding := xid.find_fault(message)) and xid.is_misshapen(message):
            raise UnknownShape("an Xid")
        return finding

    def _unless_told_twice(self, finding: XidFinding, moment: Moment) -> XidFinding | None:
        """The driver tells of a GPU that left the bus both with the number 79 and without. The first is kept."""
        code, device, now = finding.fields["code"], finding.fields["device"], moment()
        self._last_told[code] = now
        if code != "xid-79":
            return finding
        numbered, earlier = self._off_bus.get(device, (finding.numbered, None))
        if numbered != finding.numbered and _together(now, earlier):
            self.repeats += 1
            return None
        self._off_bus[device] = finding.numbered, now
        return finding

    def _from_pattern(self, pattern: Pattern, found: re.Match[str], moment: Moment) -> XidFinding | None:
        if pattern.code is None:
            return None
        labels = {name: value for name, value in found.groupdict().items() if value}
        device = device_key(labels.pop("device", None)) or None
        code, part, now = name_key(pattern.code), labels.get("part"), moment()
        if pattern.is_builtin and code.startswith(_OF_A_DISK) and self._disks.is_remote(part, moment):
            return None
        fields = {"code": pattern.code, "device": device, "message": found.string.replace("\0", "")}
        finding = XidFinding(fields | {"labels": labels or None}, mild=pattern.is_mild)
        if pattern.recover:
            return self._recovery(finding, code, device, part)
        is_echo = any(
            _together(now, self._last_told[cause]) for cause in pattern.unless_after if cause in self._last_told
        )
        self._last_told[code] = now
        if is_echo or (pattern.is_mild and self._was_just_reported((code, device, part or labels.get("pci")), now)):
            self.repeats += 1
            return None
        self._failed_parts.setdefault((code, device), set()).add(part)
        return replace(finding, fields=finding.fields | pattern.terms)

    def _was_just_reported(self, key: tuple[str, str | None, str | None], now: float | None) -> bool:
        if now is None:
            return False
        if key in self._last_reported and abs(now - self._last_reported[key]) < QUIET_SECONDS:
            return True
        self._last_reported[key] = now
        return False

    def _recovery(self, finding: XidFinding, code: str, device: str | None, part: str | None) -> XidFinding | None:
        """Two NICs make one fault of the node, which ends with the last of them."""
        parts = self._failed_parts.get((code, device), set())
        if part not in parts:
            return None
        parts.remove(part)
        self._last_reported.pop((code, device, part), None)
        return None if parts else replace(finding, fields=finding.fields | {"assertion": "recover"})


def _of_the_node(code: str, message: str) -> XidFinding:
    text = message[:MAX_MESSAGE_CHARACTERS].replace("\0", "")
    return XidFinding({"code": code, "device": None, "message": text} | known_terms(code))


def _together(one: float | None, other: float | None) -> bool:
    return abs((one or 0) - (other or 0)) <= TOGETHER_SECONDS
