"""Output gathered from many machines: the headings that say whose it is, and the quoting around it."""

import json
import re
from dataclasses import dataclass
from typing import Any

from faultledger.formats.fields.hostlist import expand
from faultledger.formats.kernel.prefixes import NUMBERED_NAME

_NAME = r"[A-Za-z0-9][\w.-]{0,252}"
_RULE = re.compile(r"-{5,}")
_CLUSH_RULES = ("-" * 15, "-" * 16)  # clush -b and clubak, and dshbak
_HOST_LIST = re.compile(r"(?P<hosts>\w[\w.,\[\]-]*)(?: \(\d+\))?")
_HEADING = re.compile(
    rf"""(?P<ansible>{_NAME})\ \|\ (?:CHANGED|SUCCESS|FAILED|UNREACHABLE)!?
            (?:\ \|\ rc=-?\d+)?(?:\ >>|\ =>|\ \|\ \(stdout\)|:)?
       | (?:ok|changed|fatal|failed):\ \[(?P<playbook>{_NAME})(?:\ ->\ [^\]]*)?\](?::\ \w+!)?(?:\ =>|$)
       | \[\d+\]\ \d\d:\d\d:\d\d\ \[(?:SUCCESS|FAILURE)\]\ (?:\w+@)?(?P<pssh>{_NAME})(?::\d+)?
       | ==>\ (?P<file>.{{1,400}})\ <==$
       | (?:[=\#*-]{{2,}}|\#)\ ?(?:(?i:host|node):?\ )?(?P<banner>{NUMBERED_NAME}):?\ ?[=\#*-]*$
       | (?P<salt>{NUMBERED_NAME}):$
    """,
    re.VERBOSE | re.ASCII,
)
_OWN_FILE = re.compile(r"/var/log/[^/]+|(?:kern\.log|syslog|messages|dmesg)(?:\.\d+)?")
_QUOTED = re.compile(r'(?:"(?P<key>[\w.]+)": )?(?P<text>".*"),?')
_YAML_ITEM = re.compile(r"- (['\"]?)(?P<text>.*)\1")
_OUTPUT_KEYS = ("stdout", "msg")


@dataclass(frozen=True, eq=False)
class Heading:
    """Whose the lines below it are."""

    hosts: tuple[str, ...] = ()  # several, where their output was the same
    gathered: bool = False


class Headings:
    def __init__(self, *, may_guess: bool) -> None:
        self._may_guess = may_guess  # that a heading of no tool's, such as `=== a01 ===`, names a host
        self.current = Heading()
        self._before = self._last = ""
        self._may_be_quoted = False

    def pass_over(self) -> None:
        """A line that is known to be no part of a heading."""
        self._before = self._last = ""

    def take(self, text: str, *, indented: bool) -> list[str]:
        """The log's lines in this line of the file. A heading changes `current`."""
        before, last = self._before, self._last
        self._before, self._last = last, text
        if text == before and _RULE.fullmatch(text) and (found := _HOST_LIST.fullmatch(last)):
            if text in _CLUSH_RULES or (self._may_guess and re.match(NUMBERED_NAME, last.replace("[", ""))):
                self._last = ""  # this rule opens no heading
                self.current = Heading(gathered=True)  # stays if the list is refused
                self.current = Heading(tuple(expand(found["hosts"])), gathered=True)
            return []
        if not indented and (heading := _HEADING.match(text)):
            return self._open(heading, text[heading.end() :].strip())
        return _unquoted(text) if self._may_be_quoted else [text]

    def _open(self, heading: re.Match[str], rest: str) -> list[str]:
        if heading["file"]:
            self.current = Heading(gathered=not _OWN_FILE.fullmatch(heading["file"]))
        elif heading.lastgroup in ("banner", "salt") and not self._may_guess:
            self.current = Heading()
        else:
            self.current = Heading((heading[heading.lastgroup or ""],), gathered=True)
        self._may_be_quoted = heading.lastgroup in ("ansible", "playbook")
        if rest.startswith("{") and rest.endswith("}"):
            try:
                return _output_of(json.loads(rest))
            except (ValueError, RecursionError):
                return [rest]
        return [line for line in re.split(r"\\{1,2}n", rest) if line]  # ansible --one-line


def _output_of(result: Any) -> list[str]:
    """The lines in a task's result."""
    if isinstance(result, str):
        return result.splitlines()
    if isinstance(result, dict):
        result = next(([result[key]] for key in _OUTPUT_KEYS if result.get(key)), list(result.values()))
    return [line for item in result for line in _output_of(item)] if isinstance(result, list) else []


def _unquoted(text: str) -> list[str]:
    """One line of a task's result, as ansible spreads it out in JSON or YAML."""
    if quoted := _QUOTED.fullmatch(text):
        try:
            return [] if quoted["key"] == "cmd" else str(json.loads(quoted["text"])).splitlines()
        except ValueError:
            return [text]
    item = _YAML_ITEM.fullmatch(text)
    return [item["text"].replace("''", "'") if item else text]
