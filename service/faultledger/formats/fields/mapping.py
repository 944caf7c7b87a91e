"""What `--map` and `--default` say: the field that a column or key holds, and what its words stand for."""

import re
import shlex
from collections.abc import Callable
from difflib import get_close_matches
from typing import get_args

import msgspec

from faultledger.formats.fields.xid_codes import xid_kind
from faultledger.formats.options import FormatError, ReadOptions
from faultledger.model.entries import ENTRY_TYPES, Assertion
from faultledger.model.levels import SPELLINGS
from faultledger.model.names import nearest
from faultledger.model.times import quoted

FIELDS_OF = {
    tag: {"type", *(field.encode_name for field in msgspec.structs.fields(kind))} for tag, kind in ENTRY_TYPES.items()
}
XID_FIELDS = ("xid", "sxid")  # a code, in which a bare number is an Xid's
# No entry has `end` or an Xid field: a row's reader turns them into what an entry does have.
DEVICE_FIELDS = ("serial", "parent")  # in an inventory that has a row for each device
FIELDS = frozenset({"end", *DEVICE_FIELDS}).union(*FIELDS_OF.values())
# Never add to these. A history that has a column named like any other field was read with that column as a label, and
# must go on giving the same entries, or it would be no duplicate when it is sent again.
_RESERVED_NAMES = """
    action actor aliases assertion at attempt cluster code crash_retries decision defaults device devices discard
    end entry exclude filters for from id job kind labels level message name node nodes ok on_behalf_of operations
    past policy position present rack ranks reason recovery repair reschedule results rows seconds since source
    strategies strategy sub_health target time ttl type version wait_reschedule
"""
_RESERVED = frozenset(_RESERVED_NAMES.split())
TIME_FIELDS = ("time", "at", "from", "end")
IGNORED = ""

# The fields that take only our own words, and whose names other systems use for theirs.
WORDS = {
    "type": {*ENTRY_TYPES},
    "assertion": {*get_args(Assertion)},
    "level": {spelling.lower() for spelling in SPELLINGS},
    "repair": {"reset", "reboot"},
}
_EXAMPLES = {"assertion": "occur", "level": "SeparateNPU", "repair": "reboot"}


def field_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip("\ufeff\u200b \t\u00a0").lower())


def map_flag(left: str, right: str) -> str:
    """As it can be pasted into a shell."""
    return f"--map {shlex.quote(f'{left[:80]}={right}') if left.isprintable() else quoted(f'{left}={right}')}"


def is_foreign(field: str, word: str) -> bool:
    """Another system's word, and not one of ours that was mistyped."""
    word = word.strip().lower()[:64]
    return word not in WORDS[field] and not get_close_matches(word, WORDS[field], n=1, cutoff=0.8)


def word_advice(name: str, field: str, word: str) -> str:
    keep = f"keep it as a note with {map_flag(name, 'labels')}"
    if field not in _EXAMPLES:
        return keep
    return f"{keep}, or say what each word means, as in {map_flag(f'{field}:{word}', _EXAMPLES[field])}"


class Mapping:
    def __init__(self, options: ReadOptions) -> None:
        self.columns: dict[str, str] = {}  # in the order given, in which the parts of a code are joined
        self.optional: set[str] = set()  # what may have been meant as FIELD:WORD
        self.defaults = dict(options.defaults)
        self._words: dict[tuple[str, str], str] = {}
        for left, right in options.mapping:
            self._add(left, right, {field_key(column) for column, _ in options.mapping})
        self.code_parts = [key for key, field in self.columns.items() if field == "code"]
        for field, value in self.defaults.items():
            if field not in FIELDS:
                raise FormatError(f"default: {quoted(field)} is not a field{nearest(field, sorted(FIELDS))}")
            if value.lower() not in WORDS.get(field, {value.lower()}):
                raise FormatError(f"default: {quoted(value)} is no {field}{nearest(value, sorted(WORDS[field]))}")

    def _add(self, left: str, right: str, columns: set[str]) -> None:
        target = right.lower()
        owner, colon, word = left.partition(":")
        is_word = bool(colon) and field_key(owner) in {*FIELDS, *XID_FIELDS, *columns}
        if is_word:
            self._words[field_key(owner), word.strip().lower()] = right
            self.optional.add(field_key(left))
        if target in (IGNORED, *FIELDS, *XID_FIELDS):
            self.columns[field_key(left)] = target
        elif not is_word:
            field = next((field for field in ("assertion", "level") if target in WORDS[field]), None)
            if field is None:
                hint = nearest(target, sorted(FIELDS)) or ". To replace a word, use --map FIELD:WORD=WORD"
                raise FormatError(f"map: {quoted(target)} is not a field{hint}")
            self._words[field, left.lower()] = right

    def field_for(self, name: str) -> str | None:
        key = field_key(name)
        field = self.columns.get(key, key if key in FIELDS else None)
        return xid_kind(name) or field if field == "code" and len(self.code_parts) == 1 else field

    def is_spare(self, name: str, kind: str = "report") -> bool:
        """Whether a column that is named like a field is none, in a row of this type."""
        key = field_key(name.removeprefix("#"))
        if key in self.columns or key in _RESERVED or key not in FIELDS:
            return False
        return kind == "report" or key not in {*FIELDS_OF.get(kind, ()), *(DEVICE_FIELDS if kind == "node" else ())}

    def joined_code(self, parts: dict[str, str]) -> str | None:
        return "/".join(part for key in self.code_parts if (part := parts.get(key, "").strip())) or None

    def translator(self, name: str, field: str | None) -> Callable[[str], str] | None:
        """None for a column whose words all stand for themselves."""
        owners = (field_key(name), field, "code" if field in XID_FIELDS else None)
        words = {word: meaning for (owner, word), meaning in self._words.items() if owner in owners}
        return (lambda text: words.get(text.strip().lower(), text)) if words else None
