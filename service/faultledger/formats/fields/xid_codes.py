"""The ways in which tables and monitors spell an Xid."""

import re

_XID = re.compile(r"(s?xid)?[-_: ]*0*(\d{1,6})(?:\.\w+)?", re.IGNORECASE | re.ASCII)


def xid_code(text: str, kind: str = "") -> str | None:
    """`xid-79` for `Xid 79` or `XID_79`. A bare `79` is one only where `kind` says that it is an `xid` or an `sxid`."""
    found = _XID.fullmatch(text.strip())
    return f"{(found[1] or kind).lower()}-{int(found[2])}" if found and (found[1] or kind) else None


def respelled(code: str, kind: str = "") -> str:
    """Any code, with an Xid in its usual spelling. One that differs only in case is kept, and so is its entry's id."""
    usual = xid_code(code, kind)
    return code if usual in (None, code.lower()) else str(usual)


def xid_kind(name: str) -> str:
    """What the numbers of a column or check of this name are: `xid`, `sxid`, or neither.

    The s that ends SysLogs, in SysLogsXIDError, does not make it a switch's check.
    """
    if re.search(r"S[Xx][Ii][Dd]|(?<![a-z])sxid", name):
        return "sxid"
    return "xid" if re.search(r"(?<![A-Za-z])xid|Xid|(?<![A-Z])XID|(?i:gpu|logs)(?i:xid)", name) else ""
