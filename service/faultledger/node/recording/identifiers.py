"""Finds identifiers in text, and gives each a random value of the same form."""

import itertools
import random
import re
import string
from collections.abc import Container

HOMES = re.compile("home[0-9]*|users", re.IGNORECASE)  # folders

_HEX = "[0-9a-f]"
_UUID = rf"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}"
_LABEL = (
    r"user.?(?:name|group)|serial|uuid|guid|unique.?id|boot.?id|asset.?tag|die.?id|node_desc|host.?name|system name"
)
_NO_VALUE = re.compile(r"[\W0_]{0,15}|n/?a|none|null|unknown|not .*", re.IGNORECASE)
# What says which kind of identifier it is.
_PREFIX = re.compile(r"(?:(?:GPU|MIG|NPU)-)*(?:0x)?", re.IGNORECASE)
_FORMS = {
    "version": r"""(?:version|driver)"?[ \t]*[:=][ \t]*"?[0-9.]+""",  # which may look like an IP address
    "json": rf'"(?:\w*(?:{_LABEL})\w*|v?die)"\s*:\s*"(?P<json_value>[^"\\]*)',
    "line": rf'(?:{_LABEL}|\bs/?n)(?:[ _]?(?:number|num|no))?[ \t]*[:=][ \t]*(?P<line_value>[^"\n]*)',
    "home": rf"/(?:{HOMES.pattern})/(?P<home_value>(?!kubernetes/)[\w.-]+)",
    "login": r"(?<![\w.-])[\w.-]+@[\w.-]+",
    "mig": r"(?-i:\bMIG-)(?P<mig_value>[\w-]+)",
    "uuid": _UUID,
    "interface": rf"\b(?:en|wl|ib|roce)x(?P<interface_value>{_HEX}{{12,16}})\b",
    "mac": rf"(?<![\w:]){_HEX}{{2}}(?::{_HEX}{{2}}){{5,}}(?![\w:])",
    "ipv6": rf"(?<![\w:])(?:{_HEX}{{1,4}}(?::{_HEX}{{1,4}}){{7}}|{_HEX}{{4}}(?::{_HEX}{{4}}){{3}}"
    rf"|(?:{_HEX}{{1,4}}:){{1,6}}(?::{_HEX}{{1,4}}){{1,6}})(?![\w:])",  # and GIDs and GUIDs
    "ipv4": r"(?<![\w.])(?!(?:0|127|255)\.)[0-9]{1,3}(?:\.[0-9]{1,3}){3}(?!\w|\.[0-9])",
}
_GROUPS_OF_AN_ADDRESS_KIND = re.compile("0*|ffff|fe80", re.IGNORECASE)
_WORD = re.compile(rf"{_UUID}|[^\W_]+", re.IGNORECASE)
# `gpu`, `node1` and `h100` are in files and paths that say nothing of the host.
_ORDINARY = re.compile(r"[a-z]{1,6}[0-9]?|hypervisor|[0-9]+|(?:ascend|mi|g[bh]|[abhltv])[0-9]{1,4}[a-z]?")
_LEAST_ANYWHERE, _LEAST_AS_A_WORD = 8, 5  # characters, for a known value to be replaced away from its label
_TRIES = 100


class Identifiers:
    """One value always gets the same replacement, in any case and with any separators. Nothing keeps the mapping."""

    def __init__(self) -> None:
        self._random = random.SystemRandom()
        self._replacements: dict[str, str] = {}
        self._addresses: dict[str, str] = {}
        self._known: set[str] = set()  # patterns
        self._hosts: set[str] = set()
        self._pattern: re.Pattern[str] | None = None

    def add_host(self, name: str, kernel_names: Container[str]) -> None:
        """Has `text` replace this name and the others of its domain, unless it is also an ordinary word."""
        short, _, domain = name.lower().partition(".")
        if "." in domain:
            self._know(rf"(?<![\w.-])(?:[\w-]+\.)*{re.escape(domain)}\b")
        elif domain:
            self._know(rf"\b{re.escape(name)}\b")
        self._hosts.add(short)
        if short and short not in kernel_names and not _ORDINARY.fullmatch(short):
            # A long word could still be a state, which has capitals, or a key.
            word = rf'(?-i:{re.escape(name[: len(short)])})(?!":)' if short.isalpha() else re.escape(short)
            self._know(rf"(?<![a-z0-9]){word}(?:\.[a-z][\w-]*)*(?![a-z0-9])")

    def value(self, value: str) -> str:
        """For one that is known to be an identifier. From now on `text` replaces it wherever it is."""
        prefix = _PREFIX.match(value := value.rstrip())
        start = prefix.end() if prefix else 0
        if _NO_VALUE.fullmatch(own := value[start:]):
            return value
        if len(own) >= (_LEAST_ANYWHERE if own.isalpha() else _LEAST_AS_A_WORD):
            self._know(re.escape(own) if len(own) >= _LEAST_ANYWHERE else rf"(?<![a-z0-9]){re.escape(own)}(?![a-z0-9])")
        return value[:start] + self.words(own)

    def text(self, text: str) -> str:
        if self._pattern is None:
            known = "|".join(sorted(self._known, key=len, reverse=True)) or "(?!)"
            forms = (f"(?P<{name}>{form})" for name, form in (_FORMS | {"known": known}).items())
            self._pattern = re.compile("|".join(forms), re.IGNORECASE)
        return self._pattern.sub(self._replace, text)

    def message(self, text: str) -> str:
        """For text that no check interprets, where even a host's ordinary name can go."""
        return _WORD.sub(
            lambda word: self._word(word[0]) if word[0].lower() in self._hosts else word[0], self.text(text)
        )

    def words(self, text: str) -> str:
        """Word by word, so that a host's name gets the same replacement alone and with its domain."""
        return _WORD.sub(lambda word: self._word(word[0]), text)

    def _replace(self, found: re.Match[str]) -> str:
        match form := found.lastgroup:
            case "version":
                return found[0]
            case "json" | "line" | "mig" | "interface" | "home":
                label, value = found.string[found.start() : found.start(f"{form}_value")], found[f"{form}_value"]
                return label + (self.words(value) if form == "home" else self.value(value))
            case "ipv6":
                groups = found[0].split(":")
                return ":".join(
                    each if _GROUPS_OF_AN_ADDRESS_KIND.fullmatch(each) else self._word(each) for each in groups
                )
            case "ipv4":
                number = len(self._addresses) + 1
                return self._addresses.setdefault(found[0], f"198.18.{number // 256 % 256}.{number % 256}")
        return self.words(found[0])

    def _word(self, word: str) -> str:
        if len(word) < _LEAST_ANYWHERE and not word.strip("0"):
            return word
        key = "".join(letter.lower()[0] for letter in word)
        if key not in self._replacements:
            letters = "abcdef" if set(key) <= set(f"{string.hexdigits}-") else string.ascii_lowercase
            taken = {key, "fe80", "ffff", *self._replacements.values()}
            for tries in itertools.count():
                form = key + key[-1] * (tries // _TRIES)  # a very short word may have no other of its form left
                new = "".join(
                    each if each == "-" else self._random.choice(string.digits if each.isdigit() else letters)
                    for each in form
                )
                if new not in taken and new.strip("0"):
                    break
            self._replacements[key] = new
        pairs = itertools.zip_longest(word, self._replacements[key], fillvalue="")
        return "".join(new.upper() if old.isupper() else new for old, new in pairs)

    def _know(self, pattern: str) -> None:
        if pattern not in self._known:
            self._known.add(pattern)
            self._pattern = None
