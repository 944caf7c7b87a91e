"""Reads a policy written in YAML or JSON, keeping codes as typed and knowing the line of every value."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from faultledger.core.policy import PolicyError, builtin_defaults, compile_policy
from faultledger.errors import UserError
from faultledger.formats.options import FormatError
from faultledger.formats.sources.text import as_utf8

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 32
MAX_VALUES = 200_000


def _keys_with(kind: type, settings: dict[str, Any]) -> set[str]:
    inner = (_keys_with(kind, value) for value in settings.values() if isinstance(value, dict))
    return {key for key, value in settings.items() if type(value) is kind}.union(*inner)


# Only these keys hold numbers or booleans. Any other scalar may be a code, and stays text, which every reader takes.
_NUMBER_KEYS = frozenset(
    {"after", "clear_after", "max_nodes", "max_share", "max_unlisted", "nodes", "per", "probation", "release_after"}
    | {"repair_timeout", "self_heal", "software_window", "times", "ttl", "within"}
    | _keys_with(int, builtin_defaults())
    | _keys_with(float, builtin_defaults())
)
_BOOLEAN_KEYS = frozenset({"await_apply"} | _keys_with(bool, builtin_defaults()))
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_NUMBER = re.compile(r"(0|[1-9][0-9]{0,14})(\.[0-9]{1,17})?")
_JSON_PAIR = re.compile(r"\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
_ESCAPED_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_EMPTY = "has nothing under it: remove the key to keep its default, or write `null` if you mean none, or off"
_EMPTY_ITEM = "has nothing after its `-`: remove that line too"
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

Place = tuple[str | int, ...]


class PolicyFileError(UserError):
    """A policy that cannot be used. `field` is its place, such as `frequency[0].within`."""

    def __init__(self, name: str, line: int | None, reason: str, place: Place = ()) -> None:
        self.line = line
        self.reason = reason
        self.field = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in place).removeprefix(".") or None
        where = name if line is None else f"{name}, line {line}"
        super().__init__(": ".join(filter(None, [where, self.field, reason])))


def load_policy(path: Path | str) -> dict[str, Any]:
    """The checked policy in a file."""
    return read_policy(read_file(path), str(path))


def load_document(path: Path) -> Any:
    """Any YAML or JSON file of settings, read as a policy is but not checked."""
    return read_document(read_file(path), str(path))


def read_document(data: bytes, name: str) -> Any:
    return _read(data, name)[0]


def read_file(path: Path | str, limit: int = MAX_BYTES) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise PolicyFileError(str(path), None, f"cannot be read: {error.strerror}") from None
    if len(data) > limit:
        raise PolicyFileError(str(path), None, f"is larger than {limit // 2**20} MiB")
    return data


def read_policy(data: bytes, name: str = "policy") -> dict[str, Any]:
    """The user's part of a policy, checked by the code that will run it. No content means the defaults."""
    policy, reader = _read(data, name)
    lines = reader.lines
    if policy is None:
        return {}
    if not isinstance(policy, dict):
        raise PolicyFileError(name, lines[()], "must be a mapping of settings, such as `self_heal: 60s`")
    if empty := reader.first_empty:
        # To YAML this is null, which turns a rule off. Far more often the lines under it were commented out.
        raise PolicyFileError(name, lines[empty], _EMPTY_ITEM if isinstance(empty[-1], int) else _EMPTY, empty)
    try:
        compile_policy(policy)
    except PolicyError as error:
        known = (error.path[:length] for length in range(len(error.path), -1, -1))
        line = next((lines[place] for place in known if place in lines), None)
        raise PolicyFileError(name, line, error.reason, error.path) from None
    return policy


def _read(data: bytes, name: str) -> tuple[Any, "_Reader"]:
    """The content, and the reader that knows its lines."""
    text = _text_of(data, name)
    reader = _Reader(name, yaml.parse(text, Loader=_LOADER))
    try:
        return reader.document(), reader
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(name, text, error) from None
    except yaml.reader.ReaderError as error:
        found = re.search(re.escape(chr(max(int(error.character), 0))), text)
        line = text.count("\n", 0, found.start()) + 1 if found else None
        raise PolicyFileError(name, line, "has a control character; is this a text file?") from None


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        # Quoted, so that no other YAML tool takes a code for a number.
        quoted = re.fullmatch("[0-9]+([eE][0-9]+)?", text) or not text.isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", text, style='"' if quoted else None)

    def represent_items(self, items: list[Any]) -> yaml.Node:
        flat = not any(isinstance(item, dict) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=flat)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_items)


def dump_policy(policy: dict[str, Any]) -> str:
    """YAML that gives the same policy when read again."""
    return yaml.dump(policy, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


def _text_of(data: bytes, name: str) -> str:
    if len(data) > MAX_BYTES:
        raise PolicyFileError(name, None, f"is larger than {MAX_BYTES // 2**20} MiB")
    try:
        text = as_utf8(data).decode()
    except FormatError as error:
        raise PolicyFileError(name, None, str(error)) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise PolicyFileError(name, line, "is not UTF-8 or UTF-16 text; save it as UTF-8") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if _is_json(text):
        # Where JSON is not YAML: a character in two escapes, and some that YAML allows only as an escape.
        text = _JSON_PAIR.sub(lambda m: m[0] if m[0] == "\\\\" else json.loads(f'"{m[0]}"'), text)
        text = _ESCAPED_IN_YAML.sub(lambda m: f"\\u{ord(m[0]):04x}", text)
    text = re.sub(r"(?m)^[ \t]+(?=#|$)", "", text)
    if not re.search(r"(?m)^ ", text):
        # YAML forbids tabs as indentation. Where no line starts with a space, their meaning is plain all the same.
        text = re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), text)
    return text


def _is_json(text: str) -> bool:
    try:
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def _syntax_error(name: str, text: str, error: yaml.MarkedYAMLError) -> PolicyFileError:
    reason = f"is not valid YAML or JSON: {error.problem}"
    if error.problem_mark is None:
        return PolicyFileError(name, None, reason)
    lines = text.split("\n")
    index = min(error.problem_mark.line, len(lines) - 1)
    if re.match(r" *\t", lines[index]):
        reason = "is indented with a tab, and other lines with spaces; use spaces only"
    elif re.search(r"[\s\[,]\*\s*([\],]|$)", lines[index]):
        reason = 'a * needs quotes in YAML: write "*"'
    elif comment := re.search(r"(?m)^\s*?(//|/\*|```)", "\n".join(lines[max(index - 1, 0) : index + 1])):
        reason += f"; {comment[1]} starts no comment, # does"
    elif "\xa0" in "".join(lines[max(index - 1, 0) : index + 1]):
        reason += "; this line or the one before has a no-break space, as text from a web page may"
    elif error.context_mark is not None and error.context_mark.line != index:
        reason += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    return PolicyFileError(name, index + 1, reason)


class _Reader:
    """Builds values from the parser's events, so that each limit is checked before the work that it bounds."""

    def __init__(self, name: str, events: Iterator[yaml.Event]) -> None:
        self.lines: dict[Place, int] = {}
        self.first_empty: Place = ()  # of the keys and items that have no value
        self._name = name
        self._events = events
        self._anchors: dict[str, Any] = {}
        self._line = 1
        self._values = 0
        self._characters = 0

    def document(self) -> Any:
        found = None
        for event in self._events:
            if not isinstance(event, yaml.NodeEvent):
                continue
            value = self._value(event, ())
            if value is None:
                continue
            if found is not None:
                raise self._refuse("has a second document after `---`; join the two")
            found = value
        return found

    def _refuse(self, reason: str, place: Place = ()) -> PolicyFileError:
        return PolicyFileError(self._name, self._line, reason, place)

    def _move_to(self, event: yaml.Event) -> None:
        if event.start_mark is not None:
            self._line = event.start_mark.line + 1

    def _count(self, value: object, depth: int) -> None:
        self._values += 1
        self._characters += len(value) if isinstance(value, str) else 0
        if depth > MAX_DEPTH:
            raise self._refuse(f"is nested more than {MAX_DEPTH} deep")
        if self._values > MAX_VALUES or self._characters > MAX_BYTES:
            raise self._refuse(
                f"has over {MAX_VALUES:,} values or {MAX_BYTES // 2**20} MiB of text once its aliases are expanded"
            )

    def _value(self, event: yaml.Event, place: Place) -> Any:
        self._move_to(event)
        self.lines.setdefault(place, self._line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refuse(f"the alias *{event.anchor} names no finished anchor; quote it if it is text", place)
            return self._copy(self._anchors[event.anchor], len(place))
        assert isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._refuse(f"YAML tags such as {event.tag} are not allowed", place)
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event, place)
        else:
            self._count(None, len(place))
            value = self._mapping(place) if isinstance(event, yaml.MappingStartEvent) else self._sequence(place)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _copy(self, value: Any, depth: int) -> Any:
        self._count(value, depth)
        if isinstance(value, dict):
            return {self._copy(key, depth): self._copy(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [self._copy(item, depth + 1) for item in value]
        return value

    def _text(self, event: yaml.ScalarEvent, place: Place) -> str:
        self._count(event.value, len(place))
        if _UNSTORABLE.search(event.value):
            raise self._refuse("has a NUL or a lone surrogate", place)
        return str(event.value)

    def _scalar(self, event: yaml.ScalarEvent, place: Place) -> Any:
        text = self._text(event, place)
        if event.style or event.tag:
            return text
        if not text:
            self.first_empty = self.first_empty or place
        if text in _NULLS:
            return None
        key = place[-1] if place else None
        if key in _BOOLEAN_KEYS:
            return _BOOLEANS.get(text.lower(), text)
        if key in _NUMBER_KEYS and _NUMBER.fullmatch(text):
            return json.loads(text)
        return text

    def _items(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _sequence(self, place: Place) -> list[Any]:
        return [self._value(event, (*place, index)) for index, event in enumerate(self._items())]

    def _mapping(self, place: Place) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        first_lines: dict[str, int] = {}
        for event in self._items():
            self._move_to(event)
            if not isinstance(event, yaml.ScalarEvent):
                raise self._refuse("a key must be plain text; quote a code that has brackets or a *", place)
            key = self._text(event, place)
            here, folded = (*place, key), key.strip().lower()
            if folded in first_lines:
                raise self._refuse(f"is given twice, first on line {first_lines[folded]}", here)
            first_lines[folded] = self.lines[here] = self._line
            value = self._value(next(self._events), here)
            if key == "<<" and not event.style:
                self._merge(value, mapping, here)
            else:
                mapping[key] = value
        return mapping

    def _merge(self, bases: Any, mapping: dict[str, Any], place: Place) -> None:
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise self._refuse("can merge only mappings", place)
            for key, value in base.items():
                mapping.setdefault(key, value)
