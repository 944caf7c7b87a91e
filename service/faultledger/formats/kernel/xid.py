"""What NVIDIA's drivers say in a numbered kernel message, or of a GPU that left the bus, as a report's fields."""

import re
from dataclasses import dataclass
from typing import Any

from faultledger.model import levels
from faultledger.model.names import device_key

MAX_MESSAGE_CHARACTERS = 2000

_MENTION = re.compile(r"NVRM: S?Xid|SXid \(|Xid \(PCI:|NVRM: [^\n]{0,160}fallen off the bus")
OFF_BUS_END = "NVRM: fallen off the bus"

_ADDRESS = r"(?:PCI:)?(?P<address>(?:[0-9a-fA-F]{4,8}:)?[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.[0-7])?)"
_NUMBERED = re.compile(
    rf"(?:NVRM: (?:GPU\d+ )?|(?P<switch>nvidia-nvswitch\d+): |(?=SXid))"
    rf"(?P<kind>S?Xid) \({_ADDRESS}(?: (?P<instance>[^)]{{1,40}}))?\): "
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
_LINK_EVENT = re.compile(r"NETIR_LINK_EVT .{0,60}\(0x([0-9a-fA-F]{8})")
_HARMLESS_LINK_EVENTS = (38, 40)  # logged as fatal, though NVIDIA's table says to ignore them
_HEARTBEAT_LOST = 19084  # logged as non-fatal, though NVIDIA says to reset all GPUs and switches

_WHOLE_NODE = {"level": levels.RESTART.name, "device": None}
# By nvmlDeviceGpuRecoveryAction_t. Any other number, such as 1 and 6 (reset the bus), resets the GPU.
_RECOVERY_ACTIONS: dict[int, dict[str, Any]] = {
    0: {"assertion": "recover"},
    2: _WHOLE_NODE,  # reboot the node
    3: {"level": levels.RESTART_BUSINESS.name, "ttl": "180s"},  # drain P2P: the processes that use it must end
    4: {"level": levels.FREE_RESTART.name},  # drain and reset
    5: {"level": levels.SUB_HEALTH.name, "ttl": "1h"},  # recover the IMEX domain: the GPU itself is sound
    7: _WHOLE_NODE,  # reboot the system
}


@dataclass(frozen=True)
class Finding:
    fields: dict[str, Any]
    numbered: bool = True
    mild: bool = False  # known to leave the node and its jobs alone


def off_bus_address(message: str) -> str | None:
    """The GPU that opens the three-line notice, which may go on to tell of another matter."""
    found = _OFF_BUS_START.match(message)
    return found["address"] if found else None


def off_bus(address: str | None) -> Finding:
    fields = {"code": "xid-79", "device": device_key(address) or None, "message": "GPU has fallen off the bus."}
    return Finding(fields, numbered=False)


def find_fault(message: str) -> Finding | None:
    if found := _NUMBERED.match(message):
        return _numbered(found)
    if found := _OFF_BUS.match(message):
        return off_bus(found["address"])
    return None


def is_mentioned(message: str) -> bool:
    return ("Xid" in message or "off the bus" in message) and _MENTION.search(message) is not None


def is_misshapen(message: str) -> bool:
    return is_mentioned(message) and not _NUMBERED.match(message)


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
        fields["device"] = None  # a switch serves every GPU of its node
        fields |= {"level": levels.FREE_RESTART.name} if number == _HEARTBEAT_LOST else _by_severity(text)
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
    link_event = _LINK_EVENT.match(text)
    is_harmless = severity[1] or (link_event and int(link_event[1], 16) >> 20 & 0x3F in _HARMLESS_LINK_EVENTS)
    return {"level": (levels.NOT_HANDLED if is_harmless else levels.RESTART).name}


def _by_needed_action(text: str) -> dict[str, Any]:
    """The number decides, since the words beside it differ between drivers."""
    if not (found := _NEEDED_ACTION.search(text)):
        return {}
    return _RECOVERY_ACTIONS.get(int(found[1], 16), {"level": levels.RESTART.name})
