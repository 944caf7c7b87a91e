"""What the commands share: options, the connection, and printing that no report's text can take over."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import dropwhile, zip_longest
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

if TYPE_CHECKING:
    from faultledger.client import Client
    from faultledger.model.view_types import SchedulerView

ClusterOption = Annotated[str, typer.Option("--cluster", envvar="FAULTLEDGER_CLUSTER", help="The cluster.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]

_COLOURS = {
    "release": "green",
    "recovered": "green",
    "guard_cleared": "green",
    "Healthy": "green",
    "degrade": "yellow",
    "SubHealthy": "yellow",
    "cordon": "magenta",
    "isolate": "red",
    "guard_tripped": "red",
    "job_failed": "red",
    "escalate": "red",
    "overdue": "red",
    "incident_opened": "red",
    "incident_closed": "green",
    "campaign_halted": "red",
    "halted": "red",
    "UnHealthy": "red",
}
# Control characters, line separators, surrogates, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_RAW_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_DECISION_DETAILS = (
    "method",
    "strategy",
    "scope",
    "verdict",
    "ranks",
    "nodes",
    "spares",
    "wanted",
    "failed",
    "domains",
    "untested",
)
_LIST_SHOWN = 8
_MOST_LAID_OUT = 200  # rows; rich takes about a millisecond for each, to wrap and colour it


def connect(cluster: str = "default", *, retry_for: float = 3) -> "Client":
    """A client that gives up soon, since a person is waiting."""
    from faultledger.client import Client

    return Client(cluster=cluster, retry_for=retry_for)


def clean(text: str) -> str:
    """The text on one line, with anything that a terminal would obey spelled out."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def show(value: object) -> str:
    """Any value as people read it."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"
    if isinstance(value, list | tuple):
        more = f" and {len(value) - _LIST_SHOWN:,} more" if len(value) > _LIST_SHOWN else ""
        return ", ".join(show(item) or "-" for item in value[:_LIST_SHOWN]) + more
    return clean(str(value))


def scheduler_bar(said: "SchedulerView | None") -> str | None:
    """Why a node takes no work, whatever its standing."""
    if said is None or not said.is_out:
        return None
    state = " and ".join(["down"] * said.down + ["drained"] * said.drained)
    return f"{state} in the scheduler" + (f": {show(said.message)}" if said.message else "")


def show_seconds(seconds: float) -> str:
    """In its two largest units, such as `6h 39m`."""
    minutes, rest = divmod(round(seconds), 60)
    parts = zip((minutes // 1440, minutes // 60 % 24, minutes % 60, rest), "dhms", strict=True)
    largest = list(dropwhile(lambda part: not part[0], parts))[:2]
    return " ".join(f"{count}{unit}" for count, unit in largest if count) or "0s"


def target(node: str | None, device: str | None) -> str:
    return (node or "") if device is None else f"{node}/{device}"


def say(text: str) -> None:
    print(clean(text), flush=True)


def warn(text: str) -> None:
    print(f"faultledger: {clean(text)}", file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    """One value on one line."""
    text = msgspec.json.encode(value).decode()
    print(_RAW_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text), flush=True)


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], *, title: str | None = None, empty: str | None = None
) -> None:
    """Prints `empty`, if given, when there are no rows. In a pipe no row is wrapped, so that grep works."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    headings, cells = list(map(clean, columns)), [list(map(show, row)) for row in rows]
    if not cells:
        if empty:
            say(empty)
        return
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    if title:
        console.print(Text(f"\n{clean(title)}", style="bold underline"))
    if len(cells) > _MOST_LAID_OUT:
        _print_long_table([headings, *cells])
        return
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(Text(heading), overflow="fold")
    for row in cells:
        table.add_row(*(Text(cell, style=_COLOURS.get(cell, "")) for cell in row))
    console.print(table)


def _print_long_table(rows: list[list[str]]) -> None:
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip_longest(*rows, fillvalue="")]
    for row in rows:
        print(
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=False)).rstrip()
        )


def print_fields(fields: Mapping[str, object]) -> None:
    """Labels and values, one pair a line. A value of None is left out."""
    width = max(map(len, fields), default=0)
    for label, value in fields.items():
        if value is not None:
            say(f"{label:<{width}}  {show(value)}")


def decision_line(decision: Mapping[str, Any], *, colour: bool = False) -> str:
    action = clean(decision["action"])
    padded = f"{action:<15}"
    if "job" in decision:
        subject = f"job {decision['job']} #{decision.get('recovery')}"
    elif "campaign" in decision:
        subject = f"campaign {decision['campaign']}"
    elif "incident" in decision:
        subject = f"#{decision['incident']} {decision['domain']}"
    else:
        subject = target(decision.get("node"), decision.get("device"))
    parts = [
        f"{decision['seq']:>6}",
        f"{clean(decision['time'][:19]).replace('T', ' ')}Z",
        typer.style(padded, fg=_COLOURS.get(action, "cyan")) if colour else padded,
        clean(subject),
        "(shadow)" if decision.get("shadow") else "",
        *(f"{key}: {show(decision[key])}" for key in _DECISION_DETAILS if decision.get(key)),
        show(decision.get("reason")),
    ]
    return "  ".join(filter(None, parts))


def print_decision(decision: Mapping[str, Any], *, as_json: bool = False) -> None:
    if as_json:
        print_json(decision)
    else:
        print(decision_line(decision, colour=sys.stdout.isatty()), flush=True)


def warn_of_older_rules(engine: int | None, *, until_seal: bool = False) -> None:
    if engine:
        part = " up to its last seal" if until_seal else ""
        warn(
            f"this log began under an older engine version, {engine}. It is folded under today's rules, "
            f"so the decisions{part} may differ from the cluster's"
        )
