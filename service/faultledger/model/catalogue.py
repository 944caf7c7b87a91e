"""What is known of each fault code. Each `policy` entry carries a copy, so a change here rewrites no history."""

from typing import Any


def _xids(*numbers: int) -> list[str]:
    return [f"xid-{number}" for number in numbers]


_CATALOGUE: list[tuple[list[str], dict[str, Any]]] = [
    (["80E01801"], {"level": "RestartBusiness", "retry": "uce"}),
    (["80C98009", "80CB8009"], {"level": "RestartRequest"}),
    (["40F84E00", "80E18005"], {"level": "RestartNPU"}),
    (["81078603", "8C1F8608", "4C1F8608", "8C1F8609", "8C1F860B"], {"level": "NotHandleFault"}),
    (_xids(13, 31, 32, 68, 69), {"level": "RestartBusiness", "ttl": "180s", "application": True}),
    (_xids(94), {"level": "RestartBusiness", "ttl": "180s"}),
    (_xids(43, 45, 63, 92, 121, 137, 157), {"level": "NotHandleFault", "ttl": "180s"}),
    (_xids(46, 48, 62, 64, 74, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158), {"level": "RestartNPU"}),
    (_xids(79, 151), {"level": "RestartNPU", "repair": "reboot"}),
    (_xids(54), {"level": "SeparateNPU"}),
]

_DESCRIPTIONS = {
    "80E01801": "memory error",
    "80C98009": "compute core error",
    "80CB8009": "compute core error",
    "40F84E00": "card dropped",
    "81078603": "link down",
    "xid-13": "graphics exception",
    "xid-31": "page fault",
    "xid-48": "double-bit ECC error",
    "xid-54": "auxiliary power",
    "xid-63": "row remapped",
    "xid-64": "row remap failed",
    "xid-74": "NVLink error",
    "xid-79": "fell off the bus",
    "xid-94": "contained memory error",
    "xid-95": "uncontained memory error",
    "xid-109": "context-switch timeout",
    "xid-119": "GSP timeout",
    "xid-120": "GSP error",
    "xid-140": "unrecovered ECC error",
}


def builtin_codes() -> dict[str, dict[str, Any]]:
    codes = {code: dict(entry) for group, entry in _CATALOGUE for code in group}
    for code, description in _DESCRIPTIONS.items():
        codes[code]["description"] = description
    return codes
