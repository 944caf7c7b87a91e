"""Holds a header against the first rows: a column's name alone can mislead, and so can advice that rests on it."""

import re
from dataclasses import replace
from datetime import datetime

from faultledger.formats.csv.cells import is_blank
from faultledger.formats.csv.header import CODE_FIELDS, Header
from faultledger.formats.fields.dates import DateReader
from faultledger.formats.fields.mapping import WORDS, Mapping, field_key, is_foreign, map_flag, word_advice
from faultledger.formats.options import FormatError, ReadOptions
from faultledger.model import values
from faultledger.model.times import quoted

_ROWS_JUDGED = 200
_START = re.compile(r"(?:start(?:ed)?|begin)(?:_?(?:at|time|date))?")
_END = re.compile(r"end(?:ed)?(?:_?(?:at|time|date))?")
_CLOCK = re.compile(r"\d\d?:\d\d")
_MODEL = re.compile(r"(?:nvidia|tesla|amd|instinct) |g?[abhlv]\d{2,3}(?![\d:])|rtx|mi\d{3}|\d{3}[a-d]\d?$", re.I)
# A column named like one of these, kept as a mere label while that field is missing, would change the decisions.
_TELLING_FIELDS = ("node", "code", "device", "time", "assertion", "level")


class Columns:
    """With no rows to go by, as when a file is followed, a column is taken at its name."""

    def __init__(self, header: Header, rows: list[list[str]], mapping: Mapping, options: ReadOptions) -> None:
        self._header = replace(header, fields=list(header.fields))
        self._rows = rows[:_ROWS_JUDGED]
        self._mapping = mapping
        self._options = options

    def settled(self) -> Header:
        header = self._header
        if not header.is_inventory:
            self._find_start_and_end()
            self._refuse_foreign_words()
            self._refuse_lookalikes()
        elif "checks" in header.fields:
            index = header.fields.index("checks")
            if (words := self._values(index)) and not any(map(_is_yes_or_no, words)):
                header.fields[index] = None  # such as the date of the last ones
        if others := [index for index, name in enumerate(header.names) if name and header.fields[index] is None]:
            fate = "left out" if header.is_inventory else "kept as labels of the reports"
            names = ", ".join(quoted(header.names[index]) for index in others[:20])
            self._options.note(f"These columns are no fields, and are {fate}: {names}.{self._times_among(others)}")
        return header

    def _values(self, index: int) -> list[str]:
        translate = self._mapping.translator(self._header.names[index], self._header.fields[index]) or str
        cells = (translate(row[index]) for row in self._rows if index < len(row))
        return [cell for cell in cells if not is_blank(cell)]

    def _is_time(self, text: str) -> bool:
        try:
            moment: datetime = DateReader(self._options).read(text, in_sheet=True)
        except FormatError:
            return True  # a date, in whichever order
        except ValueError:
            return bool(_CLOCK.search(text))
        return moment.year >= 2000

    def _holds_times(self, index: int) -> bool:
        return any(map(self._is_time, self._values(index)[:5]))

    def _find_start_and_end(self) -> None:
        fields, keys = self._header.fields, [field_key(name) for name in self._header.names]
        for field, pattern in (("time", _START), ("end", _END)):
            named = [index for index, key in enumerate(keys) if fields[index] is None and pattern.fullmatch(key)]
            named = [index for index in named if self._holds_times(index) or not self._values(index)]
            if named and field not in fields and len(named) <= 2:
                if field == "time" and len(named) == 1 and "date" in keys and fields[keys.index("date")] is None:
                    named += [keys.index("date")] if all(_CLOCK.match(text) for text in self._values(named[0])) else []
                for index in named:
                    fields[index] = field

    def _refuse_foreign_words(self) -> None:
        """Where every row would be rejected for the same cause, one message says it better."""
        problems = []
        for index, (name, field) in enumerate(zip(self._header.names, self._header.fields, strict=True)):
            if field not in WORDS or len(words := self._values(index)) < max(len(self._rows), 1):
                continue
            if all(is_foreign(field, word) for word in set(words)):
                advice = word_advice(name, field, words[0])
                if field == "type" and CODE_FIELDS.isdisjoint(self._header.fields):
                    advice = f"read it as the code with {map_flag(name, 'code')}, or {advice}"
                problems.append(f"the column {quoted(name)} holds no {field} of ours, but {_some(words)}: {advice}")
        if problems:
            raise FormatError("\n".join(f"line {self._header.line}: {problem}" for problem in problems))

    def _refuse_lookalikes(self) -> None:
        header = self._header
        for field in _TELLING_FIELDS:
            if {*(CODE_FIELDS if field == "code" else [field])} & {*header.fields}:
                continue
            for index, is_usual in header.lookalikes(field):
                name, words = header.names[index], self._values(index)
                if words and field == "time" and not (is_usual or self._holds_times(index)):
                    continue  # such as an uptime
                if words and field == "device" and all(map(_MODEL.match, words)):
                    continue
                if field == "assertion" and "end" in header.fields:
                    continue  # the state of a ticket, which its end already tells
                reading = map_flag(name, field)
                if foreign := [word for word in words if field in WORDS and word.lower() not in WORDS[field]]:
                    reading += f" and a --map {field}:WORD=WORD for each of its words ({_some(foreign)})"
                raise FormatError(
                    f"line {header.line}: the column {quoted(name)} may be the {field}: "
                    f"settle it with {reading}, or keep it as a note with {map_flag(name, 'labels')}"
                )

    def _times_among(self, labels: list[int]) -> str:
        fields = self._header.fields
        lacking = "end" if {"time", "at"} & {*fields} else "time"
        if self._header.is_inventory or lacking in fields or (lacking == "end" and "assertion" in fields):
            return ""
        name = next((self._header.names[index] for index in labels[:20] if self._holds_times(index)), None)
        when = "ended" if lacking == "end" else "began"
        return "" if name is None else f" If {quoted(name)} is when a fault {when}, add {map_flag(name, lacking)}."


def _is_yes_or_no(word: str) -> bool:
    try:
        values.boolean(word)
    except ValueError:
        return False
    return True


def _some(words: list[str]) -> str:
    return ", ".join(map(quoted, list(dict.fromkeys(words))[:4]))
