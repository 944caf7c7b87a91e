"""`faultledger verify`, `rebuild` and `archive`: the commands that fold a stored log again."""

from pathlib import Path
from typing import Annotated

import typer

from faultledger.audit import verify as verifying
from faultledger.cli.audit.sources import open_database, open_source
from faultledger.cli.common import ClusterOption, JsonOption, print_json, say, show, warn
from faultledger.cli.long_work import progress_bar, time_option


def verify(
    cluster: Annotated[
        str | None, typer.Option(envvar="FAULTLEDGER_CLUSTER", help="The cluster. Default: every one.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Fold the log again, and exit 0 only if the stored decisions, events and state match."""
    passed = [_verify_one(name, as_json) for name in (_every_cluster() if cluster is None else [cluster])]
    if not all(passed):
        raise typer.Exit(1)


def _every_cluster() -> list[str]:
    with open_source("default", prefer_database=True) as source:
        return source.cluster_names()


def _verify_one(cluster: str, as_json: bool) -> bool:
    with open_source(cluster, prefer_database=True) as source, progress_bar(f"Verifying {cluster}") as progress:
        verdict = verifying.verify(source, progress)
    if as_json:
        print_json(verdict)
    elif verdict.ok:
        _say_how(verdict)
        if verdict.unfolded:
            say(f"Not folded yet, and so not checked: the last {verdict.unfolded:,}.")
    else:
        for difference in verdict.differences:
            warn(f"{cluster} fails verification: {difference}")
    return verdict.ok


def _say_how(verdict: verifying.Verdict) -> None:
    if verdict.sealed < verdict.position or not verdict.sealed:
        source = _entries(verdict.archived, verdict.sealed, verdict.position)
        say(
            f"{verdict.cluster} is verified: {source} give exactly "
            f"the {verdict.decisions:,} stored decisions and the stored state."
        )
    else:
        say(f"{verdict.cluster} is verified. Today's rules have folded none of it.")
    if verdict.sealed:
        earlier = f"An earlier release decided up to entry {verdict.sealed:,}."
        if verdict.undigested:
            say(f"{earlier} That part has no full digest until a new worker has sealed it: its checksums hold.")
        else:
            say(f"{earlier} That part is sealed, and its entries and decisions match the seal's digest.")


def rebuild(cluster: ClusterOption = "default", as_json: JsonOption = False) -> None:
    """Make the state and the audit tables again from the log. The service can keep running."""
    from faultledger.audit import rebuild as rebuilding

    with open_database(cluster) as database, progress_bar("Rebuilding") as progress:
        rebuilt = rebuilding.rebuild(database, progress)
    if as_json:
        print_json(rebuilt)
        return
    source = _entries(rebuilt.archived, rebuilt.sealed, rebuilt.position)
    say(f"Rebuilt the state and the audit tables of {cluster} from {source}.")
    if rebuilt.restored_decisions:
        say(f"Missing decisions restored: {rebuilt.restored_decisions:,}.")


def _entries(archived: int, sealed: int, position: int) -> str:
    start, state = max((archived, "the archive's snapshot"), (sealed, "the seal's state"))
    if position <= start:
        return state if start else "no entries"
    return f"entries {start + 1:,} to {position:,}" + (f" and {state}" if start else "")


def archive(
    before: Annotated[str, typer.Option(metavar="DATE", help="Entries logged before this date or time are moved.")],
    to: Annotated[Path, typer.Option(metavar="FOLDER", help="Where the file goes.")] = Path("archive"),
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Move old entries to a file that `replay` reads. Decisions and audit records stay."""
    from faultledger.audit import archive as archiving

    moment = time_option("--before", before)
    with open_database(cluster) as database, progress_bar("Archiving") as progress:
        made = archiving.archive(database, moment, to, progress)
    if as_json:
        print_json(made)
    elif made is None:
        say(f"Nothing to archive in {cluster} before {show(moment)}.")
    else:
        say(f"Moved entries {made.first_position:,} to {made.position:,} of {cluster} to {made.file}")
        say("That file is now their only copy: back it up.")
