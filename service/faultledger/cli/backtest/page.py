"""A backtest as one HTML file, with its plots as inline SVG: no script and no outside asset."""

from dataclasses import dataclass
from math import ceil, floor, log10
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from faultledger.cli.backtest import summary
from faultledger.offline.backtest.results import Backtest

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b3fbf", "#8c6d31")
IN_FORCE_COLOUR = "#333a45"
LEFT, RIGHT, TOP, BOTTOM = 70, 920, 15, 270
DATE_TICKS = 5


@dataclass(frozen=True)
class Scale:
    """Maps values to pixels, between round numbers that enclose them."""

    ticks: list[float]
    near: int
    far: int

    @classmethod
    def around(cls, values: list[float], near: int, far: int) -> "Scale":
        low, high = min([0, *values]), max([1, *values])
        magnitude = 10 ** max(0, floor(log10((high - low) / 5)))
        step = next(factor * magnitude for factor in (1, 2, 5, 10) if (high - low) / (factor * magnitude) <= 6)
        return cls([index * step for index in range(floor(low / step), ceil(high / step) + 1)], near, far)

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.near + share * (self.far - self.near), 1)


def render(result: Backtest, source: str) -> str:
    runs = [result.in_force, *(candidate.figures for candidate in result.candidates)]
    costs = [(run.node_hours - result.in_force.node_hours) / 24 for run in runs]
    gains = [run.faults_while_out - result.in_force.faults_while_out for run in runs]
    nodes = Scale.around([value for run in runs for value in run.nodes_out], BOTTOM, TOP)
    length = result.end - result.start
    form = "%Y-%m-%d" if length.days >= DATE_TICKS else "%m-%d %H:%M:%S"
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    return templates.get_template("page.html").render(
        result=result,
        source=source,
        summary=summary,
        rows=summary.table(result),
        colours=[IN_FORCE_COLOUR, *(COLOURS[index % len(COLOURS)] for index in range(len(result.candidates)))],
        box={"left": LEFT, "right": RIGHT, "top": TOP, "bottom": BOTTOM},
        points=list(zip(costs, gains, strict=True)),
        cost=Scale.around(costs, LEFT, RIGHT),
        gain=Scale.around([*gains], BOTTOM, TOP),
        nodes=nodes,
        lines=[_line(run.nodes_out, nodes) for run in runs],
        dates=[
            (_across(index / DATE_TICKS), format(result.start + length * index / DATE_TICKS, form))
            for index in range(DATE_TICKS + 1)
        ],
    )


def _across(share: float) -> float:
    return round(LEFT + share * (RIGHT - LEFT), 1)


def _line(means: list[float], scale: Scale) -> str:
    return " ".join(f"{_across((index + 0.5) / len(means))},{scale(mean)}" for index, mean in enumerate(means))
