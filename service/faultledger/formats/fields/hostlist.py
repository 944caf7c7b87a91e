"""Host lists as Slurm and pdsh write them: `gpu-[001-016,020],login1`."""

import itertools
import math
import re
from collections.abc import Iterable

from faultledger.errors import UserError
from faultledger.formats import budget
from faultledger.model.entries import MAX_DEVICES
from faultledger.model.names import name_key
from faultledger.model.times import quoted
from faultledger.model.values import MAX_NAME_BYTES

MAX_HOSTS = 100_000

_WORD = re.compile(r"(?:\[[^\[\]]*\]|[^\s,])+")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"\s*([0-9]{1,18})\s*(?:-\s*([0-9]{1,18})\s*)?")

_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,18})([^0-9]*)", re.DOTALL)

_Numbers = list[tuple[range, int]]  # each range, and the width to pad it to


class TooMany(UserError):
    """A list, or a product of lists, is past its limit."""


def expand(lists: str | Iterable[str], most: int = MAX_HOSTS) -> list[str]:
    """The names in order, each once. They are counted before any is made, so a huge range costs nothing."""
    words = [word for text in ([lists] if isinstance(lists, str) else lists) for word in _WORD.findall(text)]
    if not words:
        raise UserError("the host list is empty")
    if len(words) > most:
        raise TooMany(f"the host list has {len(words):,} words; the limit is {most:,}")
    parsed = [_parse(word) for word in words]
    count = sum(math.prod(sum(len(span) for span, _ in group) for group in groups) for _, groups in parsed)
    if count > most:
        raise TooMany(f"the host list stands for {count:,} names; the limit is {most:,}")
    budget.spend(budget.NAMES, count)
    names: dict[str, str] = {}
    for texts, groups in parsed:
        for name in _spelled(texts, groups):
            names.setdefault(name_key(name), name)
    return list(names.values())


def expand_devices(lists: Iterable[str]) -> list[str]:
    """An order's devices, of which no node has more than this."""
    try:
        return expand(lists, MAX_DEVICES)
    except TooMany as error:
        raise TooMany(f"devices: {error}") from None


def require_few_targets(nodes: int, devices: int) -> None:
    """For an order that is given to each of these devices on each of these nodes."""
    if nodes * devices > MAX_HOSTS:
        raise TooMany(f"that is {nodes * devices:,} targets; the limit is {MAX_HOSTS:,}")


def _spelled(texts: list[str], groups: list[_Numbers]) -> Iterable[str]:
    """A run of brackets with one number each is joined once, so that hundreds of them add no work for each name."""
    choices = [[texts[0]]]
    for group, text in zip(groups, texts[1:], strict=True):
        choices.append([str(number).zfill(width) + text for span, width in group for number in span])
    runs = itertools.groupby(choices, lambda pieces: len(pieces) == 1)
    joined = [each for is_fixed, run in runs for each in ([["".join(p[0] for p in run)]] if is_fixed else run)]
    return map("".join, itertools.product(*joined))


def compress(names: Iterable[str]) -> str:
    """The host list of these names, with ranges over the last number in each."""
    numbered: dict[tuple[str, str], list[str]] = {}
    for name in set(names):
        found = _LAST_NUMBER.fullmatch(name)
        before, digits, after = found.groups() if found else (name, "", "")
        numbered.setdefault((before, after), []).append(digits)
    words = []
    for (before, after), numbers in sorted(numbered.items()):
        if "" in numbers:
            numbers.remove("")
            words.append(before)
        if numbers:
            words.append(before + (f"[{_ranges(numbers)}]" if len(numbers) > 1 else numbers[0]) + after)
    return ",".join(words)


def _ranges(numbers: list[str]) -> str:
    runs: list[tuple[str, str]] = []
    for digits in sorted(numbers, key=lambda digits: (len(digits), digits)):
        if runs and digits == str(int(runs[-1][1]) + 1).zfill(len(runs[-1][0])):
            runs[-1] = runs[-1][0], digits
        else:
            runs.append((digits, digits))
    return ",".join(first if first == last else f"{first}-{last}" for first, last in runs)


def _parse(word: str) -> tuple[list[str], list[_Numbers]]:
    """The texts around the brackets, and the numbers in each pair of them."""
    pieces = _BRACKETS.split(word)
    texts = pieces[::2]
    if any("[" in text or "]" in text for text in texts):
        raise UserError(f"host list {quoted(word)}: its brackets do not pair up")
    if not "".join(texts).isprintable():
        raise UserError(f"host list {quoted(word)}: has a character that no name has")
    groups = [[_range(word, item) for item in inside.split(",")] for inside in pieces[1::2]]
    digits = sum(max(max(width, len(str(span[-1]))) for span, width in group) for group in groups)
    if len("".join(texts).encode()) + digits > MAX_NAME_BYTES:
        raise UserError(f"host list {quoted(word)}: a name is longer than {MAX_NAME_BYTES} bytes")
    return texts, groups


def _range(word: str, item: str) -> tuple[range, int]:
    found = _RANGE.fullmatch(item)
    if not found:
        raise UserError(f"host list {quoted(word)}: {quoted(item)} is neither a number nor a range such as 001-016")
    first, last = found[1], found[2] or found[1]
    if int(first) > int(last):
        raise UserError(f"host list {quoted(word)}: the range {first}-{last} runs backwards")
    if str(int(last)).zfill(len(first)) != last and last.startswith("0"):
        raise UserError(f"host list {quoted(word)}: the ends of {first}-{last} are padded to different widths")
    return range(int(first), int(last) + 1), len(first)
