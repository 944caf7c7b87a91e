"""The one JSON splitter, for files, pipes and request bodies: JSON Lines, an array, or values one after another.

It only finds where each value ends, and leaves the reading to msgspec. A JSON parser cannot do this part: it stops at
the first flaw, where one bad entry must not cost those after it.
"""

import math
import re
from collections.abc import Iterator

from faultledger.formats.options import FormatError, TooLarge
from faultledger.formats.sources.text import CHECKPOINT_START, MAX_RECORD_BYTES, TOO_LONG, Source

# None stands for a document over the limit.
Documents = Iterator[tuple[int, bytes | None]]

_MAX_DEPTH = 10_000  # far past what the parser takes

# These match text whose escapes are masked. No possessive repeats: before Python 3.11.5 they can end in a wrong place.
_OPEN_STRING = rb'"[^"\n]*'
_PLAIN = rb'[^"{}\[\]]*'
_TO_BRACKET = re.compile(_PLAIN + rb"(?:" + _OPEN_STRING + rb'"' + _PLAIN + rb"){0,1000}")
_BETWEEN = re.compile(rb"[\s,]*")
_SCALAR = re.compile(_OPEN_STRING + rb'"?|[^\s,"{}\[\]]+')
_REMARKS = re.compile(r"(?:\s*(?:#|//|```).*\n){0,100}")
_OBJECT_LINE = re.compile(r"^\{.*\}[ \t\r]*$", re.MULTILINE)
# A first line that leaves a value open, unless the next line starts another: then it is a JSON line that was cut.
_SPREAD_OUT = re.compile(r"\s*(\[|\{.*\[[ \t\r]*$|\{(.*\{)?[ \t\r]*$(?!\s*\{))", re.MULTILINE)
_OBJECTS_MEET = re.compile(rb"\}\s*\{")
_OBJECTS_LISTED = re.compile(rb"\}[\s,]*\{")


def without_remarks(text: str) -> str:
    """Drops the comments and Markdown fences at the start."""
    found = _REMARKS.match(text)
    return text[found.end() :] if found else text


def is_blank(text: bytes) -> bool:
    return text.isspace() or text.lstrip().startswith((b"#", b"//", b"```", b"\x1a"))


def _masked(text: bytes) -> bytes:
    """The same length of text, in which every quote opens or closes a string."""
    return text.replace(rb"\\", b"__").replace(rb"\"", b"__")


def _is_json_lines(start: str) -> bool:
    if start.startswith(CHECKPOINT_START):
        return True
    if _SPREAD_OUT.match(without_remarks(start)) or not (line := _OBJECT_LINE.search(start)):
        return False
    bare = re.sub(_OPEN_STRING + b'"?', b"", _masked(line[0].encode()))
    return not (_OBJECTS_MEET if b"[" in bare else _OBJECTS_LISTED).search(bare)


def documents(source: Source, max_brackets: float = math.inf) -> Documents:
    """Each object's text, with the line that it starts on. `max_brackets` bounds the work where lines are no help."""
    if _is_json_lines(source.first_text()):
        return enumerate(source.lines(), 1)
    return _Splitter(source, max_brackets).documents()


class _Splitter:
    """Counts brackets. A value's text is kept as it is, so that a code such as 80E01801 stays no float."""

    def __init__(self, source: Source, max_brackets: float) -> None:
        self._max_brackets = max_brackets
        self._brackets = 0
        self._chunks = source.chunks
        self._original = b""
        self._text = b""  # the original, masked
        self._start = 0
        self._line = 1

    def documents(self) -> Documents:
        array_line = None
        while self._skip_separators():
            first = self._byte(0)
            if first == b"[" and array_line is None:
                array_line = self._line
                self._take(1)
            elif first == b"]" and array_line is not None:
                array_line = None
                self._take(1)
            else:
                yield self._line, self._take(self._nested_size() if first in b"{[" else self._scalar_size())
        if array_line is not None:
            raise FormatError(f"line {array_line}: the array that starts here is never closed: the input is cut short")

    def _read_more(self) -> bool:
        if len(self._text) - self._start > MAX_RECORD_BYTES:
            raise FormatError(f"line {self._line}: the value that starts here {TOO_LONG}, or is never closed")
        if (chunk := next(self._chunks, None)) is None:
            return False
        kept = self._text[self._start :]
        if kept.endswith(b"\\"):  # an escape that two chunks share
            self._text = kept[:-1] + _masked(b"\\" + chunk)
        else:
            self._text = kept + _masked(chunk)
        self._original, self._start = self._original[self._start :] + chunk, 0
        return True

    def _take(self, size: int) -> bytes:
        taken = self._original[self._start : self._start + size]
        self._start += size
        self._line += taken.count(b"\n")
        return taken

    def _run(self, pattern: re.Pattern[bytes], offset: int = 0) -> int:
        found = pattern.match(self._text, self._start + offset)
        return found.end() - self._start if found else offset

    def _skip_separators(self) -> bool:
        while True:
            self._take(self._run(_BETWEEN))
            if self._start < len(self._text):
                return True
            if not self._read_more():
                return False

    def _byte(self, offset: int) -> bytes:
        return self._text[self._start + offset : self._start + offset + 1]

    def _scalar_size(self) -> int:
        """Stray text is taken up to a line's end, so that it gives one rejection and not one for each word."""
        size = max(self._run(_SCALAR), 1)
        if self._byte(size) in (b",", b"]"):
            return size
        if self._text.find(b"\n", self._start) < 0 and self._read_on(0):
            return self._scalar_size()
        return self._line_size(0)

    def _line_size(self, offset: int) -> int:
        while (end := self._text.find(b"\n", self._start + offset)) < 0 and self._read_on(offset):
            pass
        return (len(self._text) if end < 0 else end) - self._start

    def _count_bracket(self) -> None:
        self._brackets += 1
        if self._brackets > self._max_brackets:
            raise TooLarge(f"it has over {self._max_brackets:,} brackets: send it as JSON Lines, or in smaller parts")

    def _follows_brace(self, offset: int) -> bool:
        start = self._text.rfind(b"}", self._start, self._start + offset) + 1
        return not self._text[start : self._start + offset].strip()

    def _read_on(self, offset: int) -> bool:
        """Reads to a line's end, or until what follows `offset` has doubled: few scans, even of a long string."""
        waiting = len(self._text) - self._start - offset
        grew = False
        while self._read_more():
            grew = True
            if len(self._text) - offset >= 2 * waiting or self._text.find(b"\n", offset + waiting) >= 0:
                break
        return grew

    def _nested_size(self) -> int:
        size = depth = 0
        last = b""
        while True:
            before, size = size, self._run(_TO_BRACKET, size)
            stop = self._byte(size)
            if stop and stop != b'"':
                if last == b"}" and stop == b"{" and self._follows_brace(size):
                    return size  # The value lacks a brace, and the next one starts here.
                last = stop
                self._count_bracket()
                size += 1
                depth += 1 if stop in b"{[" else -1
                if not depth:
                    return size
                if depth > _MAX_DEPTH:
                    return self._line_size(size)
            elif size > before:
                continue
            elif (end := self._text.find(b"\n", self._start + size)) >= 0:
                size = end - self._start  # a string left open on its line: the parser will name it
            elif not self._read_on(size):
                return len(self._text) - self._start
