"""`faultledger report`."""

import csv
import io
import re
from datetime import datetime
from typing import Annotated

import msgspec
import typer

from faultledger.cli.appending import counted
from faultledger.cli.audit.review import as_rows, print_lines, print_review, warn_of_shadow
from faultledger.cli.audit.sources import open_history
from faultledger.cli.common import ClusterOption, JsonOption, clean, print_fields, print_json, print_table, say, show
from faultledger.cli.long_work import output_file, since_option
from faultledger.errors import UserError
from faultledger.store.history.results import Rows, Summary, TableName
from faultledger.store.history.review_types import MAX_GPUS_PER_NODE, Grouping, Review

TOP = 10
_TITLES: dict[TableName, str] = {"nodes": "Nodes with the most hardware faults", "codes": "Most frequent codes"}
# Where a cell can start: a spreadsheet set to another locale splits at a semicolon or a tab, and ignores our quotes.
_FORMULA = re.compile('(^|[;\t\r\n])(?=[\\s"]*[=+\\-@\uff1d\uff0b\uff0d\uff20])')


def report(
    since: Annotated[
        str | None, typer.Option(help="Review the GPU-hours lost from then on: a time, or a duration such as 7d.")
    ] = None,
    until: Annotated[str | None, typer.Option(help="The end of that period, in the same forms. Default: now.")] = None,
    by: Annotated[Grouping | None, typer.Option(help="Give all of this table of the review.")] = None,
    gpus_per_node: Annotated[
        int | None,
        typer.Option(min=1, max=MAX_GPUS_PER_NODE, help="In the review, for nodes that the inventory does not know."),
    ] = None,
    table: Annotated[TableName | None, typer.Option(help="Give all of this table, in place of the summary.")] = None,
    csv_file: Annotated[
        str | None,
        typer.Option("--csv", metavar="FILE", help="Write the table (default: nodes) as CSV. - is standard output."),
    ] = None,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Print a cluster's main figures, or review the GPU-hours that it lost in a period. Tables can be CSV."""
    if as_json and csv_file is not None:
        raise UserError("choose --csv or --json, not both")
    if (since, until, by, gpus_per_node) != (None, None, None, None):
        if table:
            raise UserError("--table covers the whole history: for a table of the review, use --by")
        start = None if since is None else since_option("--since", since)
        end = None if until is None else since_option("--until", until)
        with open_history(cluster) as source:
            is_brief = not (by or as_json) and csv_file is None
            _give_review(source.review(start, end, gpus_per_node, TOP if is_brief else None), by, csv_file, as_json)
        return
    with open_history(cluster) as source:
        summary = source.summary()
        if table or csv_file is not None:
            _give_table(source.table(table or "nodes"), csv_file, as_json)
        elif as_json:
            print_json(summary)
        else:
            _print_summary(summary)
            for name, title in _TITLES.items():
                rows = source.table(name, TOP + 1)
                _print_rows(Rows(rows.columns, rows.rows[:TOP]), title)
                if len(rows.rows) > TOP:
                    say(f"There are more: --table {name} gives them all.")


def _give_review(review: Review, by: Grouping | None, csv_file: str | None, as_json: bool) -> None:
    warn_of_shadow(review)
    if csv_file is not None or (by and as_json):
        _give_table(as_rows(review, by or "node"), csv_file, as_json)
    elif as_json:
        print_json(review)
    elif by:
        print_lines(review, by)
    else:
        print_review(review)


def _give_table(rows: Rows, csv_file: str | None, as_json: bool) -> None:
    if csv_file is not None:
        with output_file(csv_file) as file:
            if file.isatty():
                rows = Rows(rows.columns, [list(map(_printable, row)) for row in rows.rows])
            # Without the mark, Excel reads a file in its local code page.
            file.write(as_csv(rows).encode("utf-8" if csv_file == "-" else "utf-8-sig"))
    elif as_json:
        print_json([dict(zip(rows.columns, row, strict=True)) for row in rows.rows])
    else:
        _print_rows(rows)


def as_csv(rows: Rows) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([rows.columns, *(map(_inert, row) for row in rows.rows)])
    return text.getvalue()


def _printable(cell: object) -> object:
    return clean(cell) if isinstance(cell, str) else cell


def _inert(cell: object) -> object:
    if isinstance(cell, datetime):
        return msgspec.to_builtins(cell)
    return _FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell


def _print_summary(summary: Summary) -> None:
    actions = ", ".join(f"{count:,} {action}" for action, count in summary.decisions.items())
    recovery = summary.mean_seconds_to_recover
    print_fields(
        {
            "Cluster": summary.cluster,
            "Period": f"{show(summary.observed_from)} to {show(summary.observed_until)}",
            "Entries": f"{summary.entries:,}",
            "Faults": f"{summary.faults:,} on {counted(summary.nodes_with_faults, 'node')}",
            "Decisions": actions or "none",
            "In shadow": f"{summary.shadow_decisions:,} decisions" if summary.shadow_decisions else None,
            "Outages": f"{summary.outages:,} ({summary.nodes_out_now:,} still open)",
            "Node-days out": f"{summary.node_days_out:,.2f}",
            "Most nodes out at once": f"{summary.peak_nodes_out:,}",
            "Mean time to repair": None if summary.mttr_hours is None else f"{summary.mttr_hours:,.2f} h",
            "Job recoveries": f"{summary.recoveries:,}",
            "Mean time to recover": None if recovery is None else f"{recovery:,.1f} s",
        }
    )


def _print_rows(rows: Rows, title: str | None = None) -> None:
    cells = ([_readable(column, cell) for column, cell in zip(rows.columns, row, strict=True)] for row in rows.rows)
    headings = [column.replace("_", " ") for column in rows.columns]
    print_table(headings, cells, title=title, empty=None if title else "There are none.")


def _readable(column: str, cell: object) -> object:
    if not isinstance(cell, float):
        return cell
    return f"{cell:.2%}" if column == "availability" else f"{cell:,.1f}"
