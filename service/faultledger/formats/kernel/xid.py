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


@dataclass(frozen=True)
class RecoveryAction:
    """What the driver asks for, in Xid 154 or through NVML."""

    wish: str  # completes "the driver asks for"
    level: levels.Level
    reboot: bool = False
    whole_node: bool = False  # the operating system is in doubt, and not only this GPU


# By nvmlDeviceGpuRecoveryAction_t. 0 asks for nothing.
RECOVERY_ACTIONS = {
    1: RecoveryAction("a reset", levels.RESTART),
    2: RecoveryAction("a reboot", levels.RESTART, reboot=True, whole_node=True),
    # Jobs may finish. Once the traffic has ended, the driver withdraws the request or asks for another action.
    3: RecoveryAction("peer-to-peer traffic to be drained", levels.PRE_SEPARATE),
    4: RecoveryAction("a drain and a reset", levels.FREE_RESTART),
    # DCGM fails such a GPU, and no reset of it helps.
    5: RecoveryAction("its IMEX domain to be recovered", levels.PRE_SEPARATE),
    # An ordinary reset is of the function alone.
    6: RecoveryAction("a bus reset", levels.RESTART, reboot=True),
    7: RecoveryAction("a reboot of the system", levels.RESTART, reboot=True, whole_node=True),
}


@dataclass(frozen=True)
class XidFinding:
    fields: dict[str, Any]
    numbered: bool = True
    mild: bool = False  # known to leave the node and its jobs alone


def off_bus_address(message: str) -> str | None:
    """The GPU that opens the three-line notice, which may go on to tell of another matter."""
    found = _OFF_BUS_START.match(message)
    return found["address"] if found else None


def off_bus(address: str | None) -> XidFinding:
    fields = {"code": "xid-79", "device": device_key(address) or None, "message": "GPU has fallen off the bus."}
    return XidFinding(fields, numbered=False)


def find_fault(message: str) -> XidFinding | None:
    if found := _NUMBERED.match(message):
        return _numbered(found)
    if found := _OFF_BUS.match(message):
        return off_bus(found["address"])
    return None


def is_mentioned(message: str) -> bool:
    return ("Xid" in message or "off the bus" in message) and _MENTION.search(message) is not None


def is_misshapen(message: str) -> bool:
    return is_mentioned(message) and not _NUMBERED.match(message)


def _numbered(found: re.Match[str]) -> XidFinding | None:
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
    return XidFinding(fields)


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
    if not (number := int(found[1], 16)):
        return {"assertion": "recover"}
    action = RECOVERY_ACTIONS.get(number, RECOVERY_ACTIONS[1])
    terms: dict[str, Any] = {"level": action.level.name}
    if action.whole_node:
        return terms | {"device": None}
    if not action.level.repair:
        return terms | {"ttl": "1h"}  # the driver need not log that it has withdrawn the request
    return terms | {"repair": "reboot"} if action.reboot else terms
