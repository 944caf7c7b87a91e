"""The table of kernel messages that tell of a fault: the built-in one, and a site's own ahead of it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from faultledger.formats.kernel import disks
from faultledger.formats.options import FormatError
from faultledger.model import values
from faultledger.model.catalogue import builtin_codes
from faultledger.model.levels import LEVEL, SUB_HEALTH, parse_level
from faultledger.model.names import name_key
from faultledger.model.times import parse_duration

VARIABLE = "FAULTLEDGER_KERNEL_PATTERNS"
MAX_PATTERNS = 1000
MAX_FILE_BYTES = 2**20

_PCI = r"[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}\.[0-7]"
# What drivers put in front of their messages, over the kernel versions.
_SHORTHANDS = {
    "<amdgpu>": r"(?:amdgpu (?P<device><pci>): |amdgpu: |\[drm:amdgpu_\w+ \[amdgpu\]\] )(?:amdgpu: ){0,2}"
    r"(?:\[drm\] )?(?:\*ERROR\*)? *(?:\{\d+\} ?)?",
    "<nvrm>": r"NVRM: (?:GPU\d* )?(?:(?P<device><pci>): )?",
    "<mlx5>": r"mlx5_core(?: (?P<part><pci>))?(?: [\w.-]+)?: (?:\S{1,80}:\d+:\(pid \d+\): )?",
    "<efa>": r"(?:efa (?P<part><pci>)(?: \w+)?|infiniband \w+|efa_\d+|rdmap\w+): ",
    "<pcie>": r"[\w-]{1,40} (?P<pci><pci>): +(?:AER: +)?",
    "<hardware>": r"(?:mce: |\{\d+\})?\[Hardware Error\]: +",
    # Not loop, optical or network devices, whose errors say nothing of the node.
    "<disk>": r"(?P<part>nvme\w+|[sv]d[a-z]+\d*|xvd[a-z]+\d*|md\w+|bcache\d+|dm-\d+)",
    "<pci>": _PCI,
}
# Whatever a built-in pattern matches holds one of these. Looking for them is ten times as fast as the patterns.
CLUES = (
    *("NVRM: ", "nvidia", "amdgpu", "NEURON_HW_ERR", "mlx5_core", "NETDEV WATCHDOG", "orrect", "DPC", "ecovery "),
    *("pciehp", "BERT: ", "[Hardware Error]", "Kernel panic", "above threshold", "EDAC ", "Memory failure", "MCE"),
    *("nvme", " error, dev ", "I/O error", "md/raid", "-fs", "XFS", "BTRFS", "Remounting", "not responding"),
    *("BUG: ", "hard LOCKUP", "blocked for", "INFO: rcu_", "ut of memory"),
    *("efa ", "efa_", "efa: ", "infiniband ", "rdmap", *disks.CLUES),
)
_has_clue = re.compile("|".join(map(re.escape, CLUES))).search
_GROUP_NAME = re.compile(r"\(\?P<\w+>")
_catalogue = cache(builtin_codes)
_WORD_START = r"(?<![\w-])"


@dataclass(frozen=True)
class Pattern:
    expression: re.Pattern[str]
    code: str | None  # None passes the line over
    terms: dict[str, Any]  # the report's `level`, `repair` and `ttl`
    recover: bool
    unless_after: tuple[str, ...]
    is_builtin: bool = False

    @property
    def is_mild(self) -> bool:
        """Whether it is known to leave the node and its jobs alone."""
        return "level" in self.terms and LEVEL[self.terms["level"]].severity <= SUB_HEALTH.severity


class Patterns:
    def __init__(self, own: Sequence[Pattern] = ()) -> None:
        self._own = own
        self._builtin, self._any_builtin = _builtin()

    def may_match(self, text: str) -> bool:
        return _has_clue(text) is not None or bool(self._own)

    def find(self, message: str) -> tuple[Pattern, re.Match[str]] | None:
        """The pattern that matches at the start. Failing that, one that matches further on, behind unknown text."""
        for pattern in self._own:
            if found := pattern.expression.match(message):
                return pattern, found
        if _has_clue(message) and (place := self._any_builtin.search(message)):
            for pattern in self._builtin:
                if found := pattern.expression.match(message, place.start()):
                    return pattern, found
        for pattern in self._own:
            if pattern.code and (found := pattern.expression.search(message)):
                return pattern, found
        return None


def load_patterns(path: Path | None = None) -> Patterns:
    """The built-in patterns, after those of the file at `path`, or else of the one that the environment names."""
    if not (name := path or os.environ.get(VARIABLE)):
        return Patterns()
    try:
        with open(name, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ValueError(f"is larger than {MAX_FILE_BYTES // 2**20} MiB")
        return Patterns(_read_table(data, yaml.BaseLoader))
    except OSError as error:
        reason = f"cannot be read: {error.strerror}"
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        reason = f"{place}{error.problem}. Put an expression in single quotes"
    except RecursionError:
        reason = "is nested too deeply"
    except (yaml.YAMLError, ValueError) as error:
        reason = str(error).partition("\n")[0]
    raise FormatError(f"the kernel patterns in {name}: {reason}")


@cache
def _builtin() -> tuple[list[Pattern], re.Pattern[str]]:
    """Also one expression for all, since nearly every line matches none."""
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    table = _read_table(Path(__file__).with_suffix(".yaml").read_bytes(), loader)
    patterns = [replace(pattern, is_builtin=True) for pattern in table]
    # Saying each shorthand once, with all that may follow it, makes the search several times as fast.
    endings: dict[str, list[str]] = {}
    for pattern in patterns:
        text = pattern.expression.pattern
        start = next((start for start in map(_spelled_out, _SHORTHANDS) if text.startswith(start)), "")
        endings.setdefault(start, []).append(text.removeprefix(start))
    union = "|".join(f"{start}(?:{'|'.join(ends)})" for start, ends in endings.items())
    return patterns, re.compile(_WORD_START + f"(?:{_GROUP_NAME.sub('(?:', union)})")


def _spelled_out(expression: str) -> str:
    for shorthand, meaning in _SHORTHANDS.items():
        expression = meaning.join(re.split(rf"(?<!\(\?P){shorthand}", expression))
    return expression


def _expression(value: object) -> re.Pattern[str]:
    try:
        expression = re.compile(_spelled_out(values.text(value)))
    except (re.error, OverflowError) as error:
        raise ValueError(f"is not a regular expression: {getattr(error, 'msg', error)}") from None
    if expression.match(""):
        raise ValueError("matches every line")
    return expression


_read_row = values.fields(
    {
        "match": values.list_of(_expression, MAX_PATTERNS, least=1),
        "code": values.name,
        "level": parse_level,
        "repair": values.one_of("reset", "reboot"),
        "ttl": parse_duration,
        "recover": values.boolean,
        "ignore": values.boolean,
        "unless_after": values.list_of(lambda code: name_key(values.name(code)), MAX_PATTERNS),
    },
    required=["match"],
)


def _read_table(data: bytes, loader: Any) -> list[Pattern]:
    rows = yaml.load(data, loader) or []  # a base loader makes only text, lists and mappings
    if not isinstance(rows, list):
        raise ValueError("expected a list, in which each pattern starts with '- code:'")
    if len(rows) > MAX_PATTERNS:
        raise ValueError(f"has {len(rows):,} patterns; the limit is {MAX_PATTERNS:,}")
    patterns = []
    for number, given in enumerate(rows, 1):
        try:
            row = _read_row(given)
            if ("code" in row) == row.get("ignore", False):
                raise ValueError("needs either a code or 'ignore: true'")
        except ValueError as error:
            raise ValueError(f"pattern {number}: {error}") from None
        code = row.get("code")
        terms = known_terms(code or "")
        terms |= {key: row[key] for key in ("level", "repair", "ttl") if key in row}
        recover, unless_after = row.get("recover", False), row.get("unless_after", ())
        patterns += [Pattern(expression, code, terms, recover, unless_after) for expression in row["match"]]
    return patterns


def known_terms(code: str) -> dict[str, Any]:
    """A report repeats the catalogue, for a cluster whose logged catalogue is older than the code.

    It cannot say that the program is to blame, and without that a frequency rule would count such a level against
    the GPU. Its `ttl` would beat the policy's.
    """
    entry = _catalogue().get(name_key(code), {})
    return {} if entry.get("application") else {key: entry[key] for key in ("level", "repair") if key in entry}
