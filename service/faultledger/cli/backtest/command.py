"""Gathers the candidates, runs them here or on the fleet, and shows the result."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec.structs import replace

from faultledger.audit.refold import whole_log
from faultledger.cli import input_options as reading
from faultledger.cli.audit.sources import Remote, open_source
from faultledger.cli.backtest import page, summary
from faultledger.cli.common import ClusterOption, JsonOption, print_json, print_table, say, warn_of_older_rules
from faultledger.cli.history_input import read_history
from faultledger.cli.long_work import output_file, progress_bar, spare_the_collector
from faultledger.client import Client
from faultledger.core.engine import NewerEngine
from faultledger.errors import UserError
from faultledger.formats.policy_file import load_policy
from faultledger.offline.backtest.candidates import Variant, sweep
from faultledger.offline.backtest.compare import compare, last_policy
from faultledger.offline.backtest.results import Backtest, BacktestStatus
from faultledger.offline.history_file import HistoryFile
from faultledger.progress import Progress, watched

POLL_SECONDS = 0.25
NO_WORKER_SECONDS = 60

# Makes the candidates, given a way to get the latest policy in force.
Candidates = Callable[[Callable[[], dict[str, Any]]], list[Variant]]


@reading.with_reader_flags
def backtest(
    policies: Annotated[
        list[Path] | None, typer.Argument(metavar="POLICY", help="Default: the latest in force, to --vary.")
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B,C", help="Try each value, as in frequency.times=2,3. Repeat it for a grid."),
    ] = None,
    file: Annotated[
        str | None, typer.Option("--file", metavar="FILE", help="Use this history, and no service.")
    ] = None,
    in_force: Annotated[
        Path | None,
        typer.Option(metavar="POLICY", help="The file's policy. Default: an export's own, else the built-in one."),
    ] = None,
    local: Annotated[bool, typer.Option("--local", help="Fold the cluster's log here, not on the workers.")] = False,
    html: Annotated[str | None, typer.Option(metavar="FILE", help="Also write a report with plots.")] = None,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
    *,
    flags: reading.ReaderFlags,
) -> None:
    """Show what other policies would have decided, beside the one that was in force."""
    if not policies and not vary:
        raise UserError("name a policy file to try, or a setting to sweep with --vary KEY=A,B,C")
    if file is None and (in_force or flags.any_given()):
        raise UserError("--in-force and the options for reading go with --file; a cluster's log has its own policies")
    given = _load(policies or [])

    def candidates(latest: Callable[[], dict[str, Any]]) -> list[Variant]:
        return sweep(given or [Variant(name="", policy=latest())], vary or [])

    rejected = 0
    with nullcontext() if html is None else output_file(html) as report:
        try:
            if file is None:
                with progress_bar("Backtesting") as progress:
                    result = _on_cluster(cluster, candidates, local, progress)
            else:
                with read_history(file, flags) as history, progress_bar("Backtesting") as progress:
                    result = _on_file(
                        history, candidates, None if in_force is None else load_policy(in_force), progress
                    )
                rejected = history.rejected
        except NewerEngine as error:
            raise UserError(f"this log needs a newer faultledger: {error}") from None
        if report:
            report.write(page.render(result, cluster if file is None else Path(file).name).encode(errors="replace"))
    warn_of_older_rules(result.older_engine)
    if as_json:
        print_json(result)
    elif html != "-":
        _print_result(result)
    if rejected:
        raise UserError(f"{rejected:,} rejected, as listed above; the figures are those for the rest")


def _load(paths: list[Path]) -> list[Variant]:
    stems = [path.stem for path in paths]
    return [Variant(name=p.stem if stems.count(p.stem) == 1 else str(p), policy=load_policy(p)) for p in paths]


def _on_file(
    history: HistoryFile, candidates: Candidates, in_force: dict[str, Any] | None, progress: Progress
) -> Backtest:
    variants = candidates(lambda: last_policy(history.entries(policy=in_force), in_force or {}))
    log = history.entries(policy=in_force, progress=progress)
    return replace(compare(log, variants, in_force, history.count), older_engine=history.older_engine)


def _on_cluster(cluster: str, candidates: Candidates, local: bool, progress: Progress) -> Backtest:
    with open_source(cluster) as source:
        variants = candidates(source.policy)
        if isinstance(source, Remote) and not local:
            return _on_fleet(source.client, variants, progress)
        spare_the_collector()
        extent = source.extent()
        result = compare(watched(whole_log(source, extent), extent.length, progress), variants, length=extent.length)
        return replace(result, older_engine=result.older_engine or extent.older_engine)


def _on_fleet(client: Client, variants: list[Variant], progress: Progress) -> Backtest:
    client.retry_for = NO_WORKER_SECONDS
    status = client.post("backtests", BacktestStatus, {"candidates": variants})
    last_worked = time.monotonic()
    while status.result is None:
        if status.problem:
            raise UserError(f"the backtest failed: {status.problem}")
        if not status.fleet_idle:
            last_worked = time.monotonic()
        elif time.monotonic() > last_worked + NO_WORKER_SECONDS:
            raise UserError("no worker takes the backtest: see `faultledger status`, or run it here with --local")
        progress(status.done, status.total)
        time.sleep(POLL_SECONDS)
        status = client.get(f"backtests/{status.id}", BacktestStatus)
    return status.result


def _print_result(result: Backtest) -> None:
    say(summary.span(result))
    say("")
    print_table(summary.COLUMNS, summary.table(result))
    say("")
    say(summary.CAVEAT)
