"""What a benchmark is given, and what it gives back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

from tests.support import Stack


class WrongResult(Exception):
    """A figure is worthless if the work was not done."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise WrongResult(f"{what}: expected {wanted!r}, found {found!r}")


@dataclass(frozen=True)
class Plan:
    runs: int
    quick: bool
    scratch: Path
    history: Path | None = None  # in place of a synthetic one
    stack: type[Stack] = Stack  # or the last release's

    def size(self, full: int) -> int:
        return max(full // 50, 2) if self.quick else full

    def new_folder(self) -> Path:
        return Path(mkdtemp(dir=self.scratch))


@dataclass
class Figure:
    """One value for each run. A target is for their median."""

    name: str
    unit: str
    values: list[float] = field(default_factory=list)
    at_least: float | None = None
    at_most: float | None = None

    def cells(self) -> tuple[str, str, str, str]:
        middle, target = median(self.values), ""
        if self.at_least is not None:
            target = f"≥ {self.at_least:,g}: {'met' if middle >= self.at_least else 'missed'}"
        if self.at_most is not None:
            target = f"≤ {self.at_most:,g}: {'met' if middle <= self.at_most else 'missed'}"
        spread = f"{_rounded(min(self.values))} to {_rounded(max(self.values))}"
        return self.name, f"{_rounded(middle)} {self.unit}", spread, target


def ratio(
    name: str, over: Figure, under: Figure, at_least: float | None = None, at_most: float | None = None
) -> Figure:
    """Run by run, since neighbouring runs share the machine's mood."""
    values = [a / b for a, b in zip(over.values, under.values, strict=True)]
    return Figure(name, "times", values, at_least, at_most)


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1]


def _rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if abs(value) >= 100 else f"{value:.3g}"
