"""`faultledger replay`."""

import io
import os
import sys
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from faultledger.cli import input_options as reading
from faultledger.cli.common import JsonOption, decision_line, say, warn, warn_of_older_rules
from faultledger.cli.long_work import progress_bar, spare_the_collector
from faultledger.errors import UserError
from faultledger.formats.options import ReadOptions
from faultledger.model.decisions import as_json as decision_json
from faultledger.model.output import Issued
from faultledger.model.times import iso, parse_time, to_micros
from faultledger.offline import replay as offline
from faultledger.offline.history_file import HistoryFile
from faultledger.offline.read_aside import HistoryReadAside
from faultledger.progress import unwatched


@reading.with_reader_flags
def replay(
    file: reading.FileArgument,
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The policy. Default: an export's own, else the built-in one.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Where the clock stops. Default: at the last entry.")
    ] = None,
    as_json: JsonOption = False,
    *,
    flags: reading.ReaderFlags,
) -> None:
    """Show what would be decided for a file of reports, with no server."""
    stop = None if until is None else _stop_time(until, flags.options())
    rules = None if policy is None else _load_policy(policy)
    spare_the_collector()
    with HistoryReadAside(file, flags.format, flags.options(), reading.print_rejection) as history:
        with progress_bar("Reading") as progress:
            pieces, summary = offline.replay_while_reading(history, rules, stop, progress)
        if history.is_export and policy:
            warn(f"{policy} replaces the policies in this export, so decisions may differ from the cluster's.")
        warn_of_older_rules(history.older_engine, until_seal=history.has_seal and not policy)
        if history.count and not history.timed:
            warn("No entry has a time, so all are taken at 1970-01-01T00:00:00Z.")
        try:
            # On a terminal the decisions show the progress, and a bar would be drawn over them.
            with nullcontext(unwatched) if sys.stdout.isatty() else progress_bar("Replaying") as progress:
                for piece in pieces:
                    (_print_json if as_json else _print_table)(piece)
                    progress(summary.entries, history.count)
            if not as_json:
                _print_summary(summary, history)
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if history.rejected:
        raise UserError(f"{history.rejected:,} rejected, as listed above; the decisions are those for the rest")


def _stop_time(text: str, options: ReadOptions) -> int:
    try:
        moment = parse_time(text)
    except ValueError as error:
        raise UserError(f"--until: {error}") from None
    if options.timezone and "-" in text and not datetime.fromisoformat(text.strip().upper()).tzinfo:
        moment = moment.replace(tzinfo=options.timezone)
    return to_micros(moment)


def _load_policy(path: Path) -> dict[str, Any]:
    from faultledger.formats.policy_file import load_policy  # YAML is slow to import

    return load_policy(path)


def _print_json(decisions: list[Issued]) -> None:
    encode = msgspec.json.Encoder().encode
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:  # buffered, whatever PYTHONUNBUFFERED says
        output.writelines(encode(issued.decision) + b"\n" for issued in decisions)


def _print_table(decisions: list[Issued]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    colour = sys.stdout.isatty() and "NO_COLOR" not in os.environ
    for issued in decisions:
        print(decision_line(decision_json(issued.decision), colour=colour))


def _print_summary(summary: offline.ReplayTotals, history: HistoryFile) -> None:
    later = history.count - summary.entries - history.duplicates if summary.ended < history.last_at else 0
    left_out = {"after --until": later, "duplicates": history.duplicates, "rejected": history.rejected}
    entries = ", ".join([f"{summary.entries:,} taken", *(f"{n:,} {what}" for what, n in left_out.items() if n)])
    actions = ", ".join(f"{count:,} {action}" for action, count in summary.actions.most_common())
    fields = {
        "Entries": entries,
        "Period": f"{iso(summary.started)[:19]}Z to {iso(summary.ended)[:19]}Z" if summary.entries else "none",
        "Decisions": f"{summary.actions.total():,}" + (f" ({actions})" if actions else ""),
        "Outages": f"{summary.outages:,} ({summary.still_out:,} still open)",
        "Node-days out": f"{summary.node_days:,.2f}",
        "Peak": f"{summary.peak:,} {'node' if summary.peak == 1 else 'nodes'} out at once",
    }
    if summary.actions:
        say("")
    for label, value in fields.items():
        say(f"{label:<15}{value}")
