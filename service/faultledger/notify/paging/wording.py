"""The text of a message. It is plain, and holds nothing that a chat service would act on."""

import re
import shlex
import textwrap
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from faultledger.client.client import segment
from faultledger.formats.fields.hostlist import compress
from faultledger.notify.paging.state import FLEET_SILENT, KINDS, Condition, Facts, Kind

CONSOLE = "Console: "  # begins the line with the link

_LONGEST_NAME, _LONGEST_TITLE, _LONGEST_LINE = 80, 150, 300
_SECTIONS_SHOWN, _NAMES_SHOWN = 4, 8
# Apprise escapes each service's markup. A mention or a bare address is no markup, and would still ring or be a link.
_ESCAPES = str.maketrans({"@": "(at)", "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}", "`": "'"})
_EMPHASIS = re.compile(r"[*~]|\b_|_\b")  # it escapes no title
_LINK = re.compile(r":(?=//)|(?<=^Console):|(?<=\bwww)\.|(?<=\])\(", re.IGNORECASE)


class Text(NamedTuple):
    kind: Kind  # the worst
    title: str
    body: str
    link: str


def compose(cluster: str, console: str, opened: list[Condition], ended: list[Condition]) -> Text:
    groups = [*sorted(_grouped(opened), key=_rank), *sorted(_grouped(ended), key=_rank)]
    sections = ["\n".join(_section(cluster, group, is_first=group is groups[0])) for group in groups[:_SECTIONS_SHOWN]]
    if rest := groups[_SECTIONS_SHOWN:]:
        sections.append(_escaped("Also: " + "; ".join(map(_heading, rest)), 2 * _LONGEST_LINE))
    link = _link(console, cluster, groups)
    more = f" (and {len(groups) - 1} more)" if len(groups) > 1 else ""
    title = _escaped(_EMPHASIS.sub("·", f"{cluster}: {_heading(groups[0])}"), _LONGEST_TITLE - len(more)) + more
    sections[0] += f"\n{CONSOLE}{link}"  # early, since some services cut a long message short
    worst = min((condition.facts.kind for condition in opened or ended), key=KINDS.index)
    return Text(worst, title, "\n\n".join(sections), link)


def _escaped(text: str, longest: int = _LONGEST_LINE) -> str:
    if not text.isprintable():
        text = "".join(char if char.isprintable() else " " for char in text)
    text = _LINK.sub(lambda found: " (" if found[0] == "(" else f"[{found[0]}]", text.translate(_ESCAPES))
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _grouped(conditions: list[Condition]) -> Iterator[list[Condition]]:
    """Each incident, problem and campaign has a section to itself. Nodes and jobs share one for each kind."""
    for kind in KINDS:
        of_kind = [condition for condition in conditions if condition.facts.kind == kind]
        if kind in ("incident", "problem", "campaign"):
            yield from ([condition] for condition in of_kind)
        elif of_kind:
            yield of_kind


def _rank(group: list[Condition]) -> int:
    """A cause comes before its consequences, since the first group makes the title."""
    if group[0].facts.problem == FLEET_SILENT:
        return 0
    return 2 if all(condition.is_explained or condition.came_with for condition in group) else 1


def _merged(group: list[Condition], field: str) -> list[str]:
    return sorted({name for condition in group for name in getattr(condition.facts, field)})


def _some(names: Iterable[str], separator: str = ", ", shown: int = _NAMES_SHOWN) -> str:
    distinct = list(dict.fromkeys(names))
    return separator.join(distinct[:shown]) + (f" and {len(distinct) - shown:,} more" if len(distinct) > shown else "")


def _heading(group: list[Condition]) -> str:
    facts, nodes, jobs = group[0].facts, _merged(group, "nodes"), _merged(group, "jobs")
    device = f"/{facts.subject}" if facts.subject and len(group) == 1 else ""
    is_one = len(nodes) == 1
    who = _escaped(nodes[0] + device, _LONGEST_NAME) if is_one else f"{len(nodes):,} nodes"
    label = "The test is suspect" if facts.problem == "checks" else "Problem"
    heading = {
        "incident": f"Incident {facts.incident}: {facts.cause}",
        "guard": "The guard keeps faulty nodes in service",
        "problem": f"{label}: {textwrap.shorten(facts.cause, 100, placeholder='…')}",
        "campaign": facts.heading,
        "escalate": f"{who} {'needs' if is_one else 'need'} a person",
        "overdue": f"{who} {'is' if is_one else 'are'} overdue",
        "job": f"Job {_escaped(jobs[0], _LONGEST_NAME)} has failed"
        if len(jobs) == 1
        else f"{len(jobs):,} jobs have failed",
    }[facts.kind]
    heading = facts.heading or heading
    return heading if group[0].ended_at is None else f"Resolved: {heading}"


def _section(cluster: str, group: list[Condition], *, is_first: bool) -> Iterator[str]:
    facts, nodes = group[0].facts, _merged(group, "nodes")
    causes = _some((condition.facts.cause for condition in group), "; ", 3)
    ends = [condition.ended_at for condition in group if condition.ended_at is not None]
    unnamed = [code for code in _merged(group, "codes") if code not in causes]
    lines = {
        "Cause": causes + (f" ({_some(unnamed)})" if unnamed else ""),
        "Nodes" if len(nodes) < 2 else f"Nodes ({len(nodes):,})": compress(nodes),
        "Suspects": compress(facts.suspects),
        "Jobs": _some(_merged(group, "jobs")),
        "Since": _moment(min(condition.since for condition in group)),
        "Ended": ends and _some(filter(None, [_moment(max(ends)), *(each.outcome for each in group)]), "; ", 3),
        "Next": not ends and (facts.advice or _next_step(cluster, group)),
    }
    if not is_first:
        yield _escaped(_heading(group))
    longest = _LONGEST_LINE * (3 if facts.kind == "problem" else 1)  # its text ends with what to do
    yield from (f"{label}: {_escaped(value, longest)}" for label, value in lines.items() if value)


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _next_step(cluster: str, group: list[Condition]) -> str:
    def run(*words: object) -> str:
        return shlex.join(["faultledger", *map(str, words), *(() if cluster == "default" else ("--cluster", cluster))])

    facts: Facts = group[0].facts
    nodes, jobs = _merged(group, "nodes"), _merged(group, "jobs")
    node = nodes[0] if len(nodes) == 1 else "NODE"
    match facts.kind:
        case "incident":
            close = run("incidents", facts.incident, "--close", "--reason", "WHY")
            shared = "all these nodes share" if facts.subject == "cluster" else f"{facts.subject} shares"
            return f"look at what {shared}. If its faults outlast the fix, run: {close}"
        case "guard":
            return "look for a common cause. Silence a false alarm, or raise the guard's cap in the policy"
        case "problem":
            return f"run: {run('status')}"
        case "campaign":
            return f"fix the cause, then run: {run('campaign', 'resume', facts.subject, '--reason', 'WHY')}. Or end it"
        case "escalate":
            release = run("release", node, "--reason", "WHY")
            return f"fix it, then run: {release}. A node with checks must then pass one. For a new part, use retire"
        case "overdue":
            explain = run("explain", node)
            return f"see what it waits for: {explain}. If only the scheduler has it down, fix it and resume it there"
        case "job":
            story = run("explain", "--decision", group[0].seq) if group[0].seq else run("job", "show", jobs[0])
            return f"submit it again once its cause is fixed. See: {story}"


def _link(console: str, cluster: str, groups: list[list[Condition]]) -> str:
    """To the page of what the title names, if that is the only one of its kind."""
    first, page = next((group for group in groups if group[0].facts.problem != FLEET_SILENT), groups[0]), ""
    facts, is_open = first[0].facts, first[0].ended_at is None
    alike = [group for group in groups if (group[0].facts.kind, group[0].ended_at is None) == (facts.kind, is_open)]
    if facts.kind == "incident" and len(alike) == 1:
        page = f"/incident/{facts.incident}"
    elif facts.kind in ("escalate", "overdue") and len(nodes := _merged(first, "nodes")) == 1:
        page = f"/node/{segment(nodes[0])}"
    elif facts.kind == "campaign":
        page = "/campaigns"
    elif facts.kind == "job":
        page = f"/job/{segment(jobs[0])}" if len(jobs := _merged(first, "jobs")) == 1 else "/jobs"
    return f"{console}#/{segment(cluster)}{page}"
