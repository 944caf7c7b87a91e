"""How names are matched: without regard to case, and PCI addresses in any usual form."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache

WHOLE_NODE = ""
NODE_SILENT = "node-silent"  # the code that the service logs for a node whose heartbeats have stopped

_XID = re.compile(r"(s?xid)[ _:-]{0,3}0*([0-9]{1,6})")
_UUID = re.compile(r"^(GPU|MIG)-|[0-9a-f]{8}-[0-9a-f]{4}-", re.IGNORECASE)
_PCI = re.compile(r"(?:pci:)?(?:([0-9a-f]{1,8}):)?([0-9a-f]{2}):([0-9a-f]{2})(?:\.([0-7]))?")


def name_key(name: str) -> str:
    return name.strip().lower()


@lru_cache(maxsize=4096)
def device_key(device: str | None) -> str:
    key = name_key(device or "")
    if key == "ff":
        return WHOLE_NODE
    if address := _PCI.fullmatch(key):
        domain, bus, slot, function = address.groups()
        return f"{int(domain or '0', 16):04x}:{bus}:{slot}" + ("" if function in (None, "0") else f".{function}")
    return key


@lru_cache(maxsize=4096)
def code_key(code: str) -> str:
    """`Xid 79` and `XID_79` are `xid-79`."""
    key = name_key(code)
    return f"{xid[1]}-{xid[2]}" if (xid := _XID.fullmatch(key)) else key


def unique_pod_name(name: str, uid: str) -> str:
    """Some operators give a replacement the name of the pod that it replaces."""
    return f"{name[-100:]}.{uid[:8]}"


def is_uuid(name: str) -> bool:
    """Such a name is a part's own, and does not stay with its slot."""
    return _UUID.search(name) is not None


def xid_of_number(code: str) -> str | None:
    """A table's Xid column holds bare numbers, so a policy that names `79` means `xid-79` too."""
    return f"xid-{code}" if re.fullmatch(r"[1-9][0-9]{0,2}", code) else None


def row_key(*parts: str) -> str:
    """Joins names into one key that no other list of names gives."""
    joined = "/".join(parts)
    if "%" not in joined and joined.count("/") < len(parts):
        return joined
    return "/".join([part.replace("%", "%25").replace("/", "%2f") for part in parts])


def matches(pattern: str, text: str) -> bool:
    """Only `*` is special. Taking each piece at its first place needs no backtracking, whatever the pattern."""
    first, *rest = pattern.split("*")
    if not rest:
        return pattern == text
    *middle, last = rest
    if not text.startswith(first):
        return False
    place = len(first)
    for piece in middle:
        place = text.find(piece, place)
        if place < 0:
            return False
        place += len(piece)
    return len(text) - place >= len(last) and text.endswith(last)


def closest(word: str, choices: Iterable[str]) -> str | None:
    by_key = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word[:64].lower(), by_key, n=1, cutoff=0.5)
    return by_key[close[0]] if close else None


def nearest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word; empty when nothing is near."""
    return f" (did you mean '{close}'?)" if (close := closest(word, choices)) else ""
