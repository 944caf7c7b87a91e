"""A site's own task: a command of its settings, read as its health checks are, which may also give figures."""

from contextlib import suppress
from pathlib import Path

from faultledger.model import values
from faultledger.model.times import quoted
from faultledger.node.checks import site
from faultledger.node.checks.check import Healthy, Unsure
from faultledger.node.machine.host import Host
from faultledger.node.repairs.verdict import serious
from faultledger.node.settings import SiteCommand
from faultledger.node.tasks.folder import TaskAnswer, TaskAssignment

_MOST_FIGURES, _LARGEST_FIGURE = 64, 1e18  # the service refuses a result with more
_MOST_BYTES = 2**16


def run(host: Host, assignment: TaskAssignment, command: SiteCommand, values_file: Path) -> TaskAnswer:
    env = {"FAULTLEDGER_VALUES": str(values_file), "FAULTLEDGER_DECISION": str(assignment.task.decision)}
    if assignment.partner:
        env |= {"FAULTLEDGER_PARTNER": assignment.partner, "FAULTLEDGER_RANK": str(assignment.rank)}
    finding = site.run(host, command, env=env)
    figures, unread = read_figures((host.read_bytes(values_file, _MOST_BYTES) or b"").decode("utf-8-sig", "replace"))
    note = f"; left out of the figures, which are up to 64 lines of NAME=NUMBER: {quoted(unread[0])}" if unread else ""
    if isinstance(finding, Unsure):
        return TaskAnswer(None, finding.reason + note, figures)
    said = finding.detail if isinstance(finding, Healthy) else finding.message
    return TaskAnswer(not serious([finding]), (said or f"{command.name} passed") + note, figures)


def read_figures(text: str) -> tuple[dict[str, float], list[str]]:
    """Also the lines that are no figure."""
    figures: dict[str, float] = {}
    unread = []
    for line in filter(str.strip, text.splitlines()):
        name, _, number = line.partition("=")
        with suppress(ValueError):
            if abs(float(number)) <= _LARGEST_FIGURE and len(figures) < _MOST_FIGURES:
                figures[values.name(name.strip())] = float(number)
                continue
        unread.append(line)
    return figures, unread
