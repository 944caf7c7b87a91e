"""What NVIDIA's drivers say in a kernel message, as the fields of a report."""

import re
from dataclasses import dataclass
from typing import Any

from faultledger.model import levels
from faultledger.model.names import device_key

MAX_MESSAGE_CHARACTERS = 2000

MENTION = re.compile(r"NVRM: S?Xid|SXid \(|NVRM: GPU [^\n]{0,40}fallen off the bus")
OFF_BUS_END = "NVRM: fallen off the bus"

_ADDRESS = r"(?:PCI:)?(?P<address>(?:[0-9a-fA-F]{4,8}:)?[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.[0-7])?)"
_NUMBERED = re.compile(
    rf"(?:NVRM: |(?P<switch>nvidia-nvswitch\d+): )(?P<kind>S?Xid) \({_ADDRESS}(?: (?P<instance>[^)]{{1,40}}))?\): "
    r"(?P<number>\d{1,9})(?:,\s*(?P<text>.*)|$)",
    re.ASCII | re.DOTALL,
)
_PROCESS = re.compile(r"pid=(?P<pid>[^,]{1,20})(?:, name=(?P<name>.{0,64}?))?(?:,\s*|$)")
_OFF_BUS = re.compile(rf"NVRM: GPU (?:at )?{_ADDRESS}:? (?:GPU )?has fallen off the bus")
_OFF_BUS_START = re.compile(rf"NVRM: The NVIDIA GPU {_ADDRESS}")
_SEVERITY = re.compile(r"\b(non-?)?fatal\b", re.IGNORECASE)
_SWITCH_DETAIL = re.compile(r"Data \{|Severity \d")
_NEEDED_ACTION = re.compile(r"\bto 0x([0-9a-fA-F]{1,8})\b")
_NVLINK5 = range(144, 151)
_RECOVERY_ACTION = 154
_NO_ACTION, _REBOOT, _DRAIN_AND_RESET = 0, 2, 4


@dataclass(frozen=True)
class Finding:
    fields: dict[str, Any]
    numbered: bool = True


def off_bus_address(message: str) -> str | None:
    """The GPU that opens the three-line notice, which may go on to tell of another matter."""
    found = _OFF_BUS_START.match(message)
    return found["address"] if found else None


def off_bus(address: str) -> Finding:
    fields = {"code": "xid-79", "device": device_key(address), "message": "GPU has fallen off the bus."}
    return Finding(fields, numbered=False)


def find_fault(message: str) -> Finding | None:
    """None for a message that tells of no fault. One that names an Xid in no known shape is a ValueError."""
    if found := _NUMBERED.match(message):
        return _numbered(found)
    if found := _OFF_BUS.match(message):
        return off_bus(found["address"])
    if MENTION.search(message):
        raise ValueError("the line tells of an Xid, but its prefix or its shape is not one that is known")
    return None


def _numbered(found: re.Match[str]) -> Finding | None:
    number, text, address = int(found["number"]), found["text"] or "", device_key(found["address"])
    labels = {"instance": found["instance"], "switch": found["switch"]}
    if process := _PROCESS.match(text):
        labels |= {key: value for key, value in process.groupdict().items() if "<unknown>" not in (value or "")}
        text = text[process.end() :]
    fields: dict[str, Any] = {"code": f"{found['kind'].lower()}-{number}", "device": address}
    if found["kind"] == "SXid":
        if _SWITCH_DETAIL.match(text):
            return None
        fields |= {"device": None, **_by_severity(text)}  # a switch serves every GPU of its node
    elif number in _NVLINK5:
        fields |= _by_severity(text)
    elif number == _RECOVERY_ACTION:
        fields |= _by_needed_action(text)
    if fields["device"] is None:
        labels["pci"] = address
    fields["message"] = text[:MAX_MESSAGE_CHARACTERS].replace("\0", "") or None
    fields["labels"] = {key: value.replace("\0", "") for key, value in labels.items() if value} or None
    return Finding(fields)


def _by_severity(text: str) -> dict[str, Any]:
    if not (severity := _SEVERITY.search(text)):
        return {}
    return {"level": (levels.NOT_HANDLED if severity[1] else levels.RESTART).name}


def _by_needed_action(text: str) -> dict[str, Any]:
    """The number decides, since the words beside it differ between drivers."""
    if not (found := _NEEDED_ACTION.search(text)):
        return {}
    action = int(found[1], 16)
    if action == _NO_ACTION:
        return {"assertion": "recover"}
    if action == _REBOOT:
        return {"level": levels.RESTART.name, "device": None}
    return {"level": (levels.FREE_RESTART if action == _DRAIN_AND_RESET else levels.RESTART).name}
