"""A period's review as `faultledger report --since` prints it."""

from collections import Counter
from typing import get_args

import msgspec

from faultledger.cli.appending import counted
from faultledger.cli.common import print_fields, print_table, say, show, show_seconds, warn
from faultledger.store.history.results import Rows
from faultledger.store.history.review_types import Grouping, Line, Review

_TITLES: dict[Grouping, str] = {
    "cause": "By cause",
    "node": "The worst nodes",
    "job": "By job",
    "owner": "By owner",
    "account": "By account",
}


def as_rows(review: Review, grouping: Grouping) -> Rows:
    fields = [name for name in Line.__struct_fields__ if name != "position" or grouping == "job"]
    return Rows([grouping, *fields[1:]], [[getattr(line, name) for name in fields] for line in review.by[grouping]])


def warn_of_shadow(review: Review) -> None:
    if review.shadow_decisions:
        warn(
            f"{review.shadow_decisions:,} decisions were in shadow mode and are not counted: see `faultledger compare`"
        )


def print_review(review: Review) -> None:
    returns, assumed = review.returns, None
    if review.assumed_gpu_hours:
        assumed = (
            f"{review.assumed_gpu_hours:,.1f} GPU-hours, where the number of GPUs is not known. "
            f"A node counts as {review.gpus_per_node} there: see --gpus-per-node"
        )
    times = {"median": returns.median_seconds, "mean": returns.mean_seconds, "9 in 10 within": returns.p90_seconds}
    unattended = (
        f"{returns.no_person_share or 0:.0%}: {returns.no_person:,} of {returns.count:,} outages, "
        f"{returns.repaired:,} of them after a reset or reboot"
    )
    unsaved = (
        f"{review.unsaved_gpu_hours:,.1f} GPU-hours since the last checkpoint, "
        f"in the {counted(review.unsaved_known, 'interruption')} where that is known"
    )
    failed = f"{review.failed_runs:,}"
    if review.failed_run_gpu_hours:
        failed += (
            f", which lost up to {review.failed_run_gpu_hours:,.1f} GPU-hours of work where no checkpoint is known"
        )
    print_fields(
        {
            "Cluster": review.cluster,
            "Period": f"{show(review.since)} to {show(review.until)}",
            "GPU-hours lost": f"{review.gpu_hours:,.1f}",
            "  on nodes that were out": f"{review.out_gpu_hours:,.1f}",
            "  on stopped jobs' healthy nodes": f"{review.stopped_gpu_hours:,.1f}",
            "    in hangs, until they were found": _if_any(review.hung_gpu_hours),
            "    while requeued jobs waited": _if_any(review.queued_gpu_hours),
            "Work lost, apart": unsaved if review.unsaved_known else None,
            "Failed runs": failed if review.failed_runs else None,
            "Planned work, apart": f"{review.planned_gpu_hours:,.1f}",
            "Assumed": assumed,
            "Faults": f"{review.faults:,} on {counted(review.nodes_with_faults, 'node')}",
            "Outages begun": f"{review.outages:,}",
            "Node-days out": f"{review.node_days_out:,.2f}",
            "Most nodes out at once": f"{review.peak_nodes_out:,}",
            "Job interruptions": f"{review.interruptions:,}",
            "From fault to return": ", ".join(f"{name} {show_seconds(time or 0)}" for name, time in times.items())
            if returns.median_seconds is not None
            else "no node came back from a fault",
            "Ended with no person": unattended if returns.count else None,
        }
    )
    for grouping in get_args(Grouping):
        if any(line.name for line in review.by[grouping]):
            print_lines(review, grouping)
            if more := review.more[grouping]:
                say(f"And {more:,} more: --by {grouping} gives them all.")
    columns = ("Node", "Named", "Accused", "Proved", "Unproved", "Cleared", "Jobs", "Last at", "Last")
    print_table(columns, map(msgspec.structs.astuple, review.named), title="Nodes that jobs named")
    if review.more_named:
        say(f"And {review.more_named:,} more: --json gives them all.")


def _if_any(hours: float) -> str | None:
    return f"{hours:,.1f}" if hours else None


def print_lines(review: Review, grouping: Grouping) -> None:
    """Each table adds up to the whole."""
    lines = review.by[grouping]
    names = Counter(line.name for line in lines)
    columns = [grouping.title(), "GPU-hours", "Share", "Planned", "Outages", "Interruptions"]
    rows: list[list[object]] = [
        [
            (line.name or f"(no {grouping})") + (f" (entry {line.position})" if names[line.name] > 1 else ""),
            *_hours(review, line.gpu_hours, line.planned_gpu_hours),
            line.outages,
            line.interruptions,
        ]
        for line in lines
    ]
    optional = {
        "Unsaved work": review.unsaved_known and [f"{line.unsaved_gpu_hours:,.1f}" for line in lines],
        "Failed runs": review.failed_runs and [_failed_runs(line) for line in lines],
        "Chief cause": grouping != "cause" and [line.chief_cause for line in lines],
    }
    for name, cells in optional.items():
        if isinstance(cells, list):
            columns.append(name)
            rows = [[*row, cell] for row, cell in zip(rows, cells, strict=True)]
    rest = review.gpu_hours - sum(line.gpu_hours for line in lines)
    planned_rest = review.planned_gpu_hours - sum(line.planned_gpu_hours for line in lines)
    if max(rest, planned_rest) >= 0.05:
        rows.append(["(all others)", *_hours(review, max(rest, 0), max(planned_rest, 0))])
    print_table(columns, rows, title=_TITLES[grouping], empty="Nothing was lost.")


def _failed_runs(line: Line) -> str:
    return f"{line.failed_runs:,}" + (f" (up to {line.failed_run_gpu_hours:,.1f})" if line.failed_run_gpu_hours else "")


def _hours(review: Review, lost: float, planned: float) -> list[str]:
    return [f"{lost:,.1f}", f"{lost / (review.gpu_hours or 1):.0%}", f"{planned:,.1f}"]
