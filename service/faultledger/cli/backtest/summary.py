"""The figures of a backtest as text, for the terminal and the page alike."""

from faultledger.cli.appending import counted
from faultledger.offline.backtest.results import Backtest, Figures

IN_FORCE = "in force"
COLUMNS = (
    "Policy",
    "Decisions that differ",
    "Node-hours out",
    "Device-hours out",
    "Jobs interrupted",
    "Faults while out",
    "Incidents",
    "People called",
)
CAVEAT = (
    "A backtest cannot know how people and programs would have reacted. Agents' answers, operators' orders, job "
    "placements and the faults themselves are replayed as they were, even on hardware that a candidate had taken out."
)


def table(result: Backtest) -> list[list[str]]:
    base = _measures(result.in_force)
    rows = [[IN_FORCE, "", *(f"{value:,}" for value in base)]]
    for candidate in result.candidates:
        differing = f"+{candidate.added:,} -{candidate.removed:,}" if candidate.added or candidate.removed else "none"
        rows.append([candidate.name, differing, *map(_beside, _measures(candidate.figures), base)])
    return rows


def span(result: Backtest) -> str:
    return (
        f"{result.entries:,} entries from {result.start:%Y-%m-%d %H:%M} to {result.end:%Y-%m-%d %H:%M} UTC, "
        f"with {counted(result.in_force.faults, 'hardware fault')}"
    )


def _measures(figures: Figures) -> list[float]:
    hours = [round(value, 2 if value < 100 else None) for value in (figures.node_hours, figures.device_hours)]
    return [*hours, figures.jobs_interrupted, figures.faults_while_out, figures.incidents, figures.people_called]


def _beside(value: float, base: float) -> str:
    return f"{value:,}" if value == base else f"{value:,} ({round(value - base, 2):+,})"
