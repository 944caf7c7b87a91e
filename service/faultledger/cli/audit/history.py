"""`faultledger import` and `faultledger export`."""

import gzip
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from faultledger.audit.refold import export_line, whole_log
from faultledger.cli import input_options as reading
from faultledger.cli.audit.sources import open_database, open_source
from faultledger.cli.common import ClusterOption, JsonOption, print_json, say, warn, warn_of_older_rules
from faultledger.cli.history_input import read_history
from faultledger.cli.long_work import output_file, progress_bar, time_option
from faultledger.errors import UserError
from faultledger.formats.policy_file import load_policy
from faultledger.model.times import to_micros
from faultledger.progress import watched


@reading.with_reader_flags
def import_history(
    file: reading.FileArgument,
    cluster: Annotated[str, typer.Option(help="The new cluster's name.")],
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
    """Load history into a new cluster, on its own clock, for SQL audits. Nothing is published."""
    from faultledger.audit import import_history as importing
    from faultledger.store.admin.clusters import check_cluster_is_new

    stop = None if until is None else to_micros(time_option("--until", until))
    rules = None if policy is None else load_policy(policy)
    with open_database(cluster) as database:
        check_cluster_is_new(database.connection, cluster)
        with read_history(file, flags) as history, progress_bar("Storing") as progress:
            warn_of_older_rules(history.older_engine)
            importing.store_log(database.connection, cluster, history, rules, stop, progress)
        with progress_bar("Folding") as progress:
            importing.fold_log(database.connection, cluster, progress)
        summary = database.summary()
    decisions = sum(summary.decisions.values()) + summary.shadow_decisions
    if as_json:
        left_out = {"duplicates": history.duplicates, "rejected": history.rejected}
        print_json({"cluster": cluster, "position": summary.entries, "decisions": decisions, **left_out})
    else:
        say(f"Imported into {cluster}: {summary.entries:,} log entries, {decisions:,} decisions.")
        if history.duplicates:
            say(f"Duplicates left out: {history.duplicates:,}.")
        say(f"See `faultledger report --cluster {cluster}`, or query the views in the schema audit.")
    if history.rejected:
        raise UserError(f"{history.rejected:,} rejected, as listed above; the rest were imported")


def export(
    file: Annotated[
        str, typer.Argument(metavar="[FILE]", help="Gzipped if it ends in .gz. - is standard output.")
    ] = "-",
    cluster: ClusterOption = "default",
) -> None:
    """Write a cluster's whole log as JSON Lines, which `replay`, `import` and `backtest` read."""
    with open_source(cluster, prefer_database=True) as source, ExitStack() as stack:
        extent = source.extent()
        if extent.archived:
            warn(f"entries up to {extent.archived:,} are archived, so the export starts from the state after them")
        write = (target := stack.enter_context(output_file(file))).write
        if file.endswith(".gz"):
            write = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=6, fileobj=target)).write
        log = whole_log(source, extent, with_seals=True)
        if not target.isatty():
            log = watched(log, extent.length, stack.enter_context(progress_bar("Exporting")))
        for logged in log:
            write(export_line(*logged))
