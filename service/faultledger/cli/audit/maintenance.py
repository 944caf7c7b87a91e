"""`faultledger verify`, `rebuild` and `archive`: the commands that fold a stored log again."""

from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from faultledger.audit import verify as verifying
from faultledger.cli.audit.sources import open_database, open_source
from faultledger.cli.common import ClusterOption, JsonOption, print_json, say, show, warn
from faultledger.cli.long_work import progress_bar, since_option, spare_the_collector

if TYPE_CHECKING:
    from faultledger.store.ledger.archives import Archive


def verify(
    cluster: Annotated[
        str | None, typer.Option(envvar="FAULTLEDGER_CLUSTER", help="The cluster. Default: every one.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(help="Start from the last snapshot before this time, or a duration such as 1d, and trust it."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Fold the log again, and exit 0 only if the stored decisions, events and state match."""
    start = None if since is None else since_option("--since", since)
    spare_the_collector()
    passed = [_verify_one(name, start, as_json) for name in (_every_cluster() if cluster is None else [cluster])]
    if not all(passed):
        raise typer.Exit(1)


def _every_cluster() -> list[str]:
    with open_source("default", prefer_database=True) as source:
        return source.cluster_names()


def _verify_one(cluster: str, since: datetime | None, as_json: bool) -> bool:
    open_cluster = partial(open_source, cluster, prefer_database=True)
    with open_cluster() as source, progress_bar(f"Verifying {cluster}") as progress:
        verdict = verifying.verify(source, progress, since, open_cluster)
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
    if trusted := verdict.trusted:
        say(
            f"{verdict.cluster} is verified since {show(trusted.at)}: the snapshot at entry {trusted.position:,} and "
            f"the {verdict.position - trusted.position:,} entries after it give exactly "
            f"the {verdict.decisions:,} stored decisions and the stored state."
        )
        say("That snapshot was trusted, and nothing before it was checked. A verify with no --since proves both.")
        return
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

    spare_the_collector()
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
    before: Annotated[
        str,
        typer.Option(metavar="DATE", help="Entries logged before this time, or a duration such as 90d ago, are moved."),
    ],
    to: Annotated[Path, typer.Option(metavar="FOLDER", help="Where the file goes.")] = Path("archive"),
    drop_records: Annotated[
        bool,
        typer.Option("--drop-records", help="Also delete the decisions and audit records that had ended by then."),
    ] = False,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Move old entries to a file that `replay` reads. Decisions and audit records stay, unless told otherwise."""
    from faultledger.audit import archive as archiving

    moment = since_option("--before", before)
    if drop_records:
        archiving.check_age_of_records(moment)
    spare_the_collector()
    with open_database(cluster) as database:
        with progress_bar("Archiving") as progress:
            made = archiving.archive(database, moment, to, progress)
        _say_archived(made, cluster, moment, as_json)
        if drop_records:
            until = archiving.drop_records(database, moment)
            (warn if as_json else say)(
                f"Dropped the decisions and records of {cluster} that had ended by {show(until)}."
                if until
                else f"No archive of {cluster} ends before {show(moment)}, so no records were dropped."
            )


def _say_archived(made: "Archive | None", cluster: str, moment: datetime, as_json: bool) -> None:
    if as_json:
        print_json(made)
    elif made is None:
        say(f"Nothing to archive in {cluster} before {show(moment)}.")
    else:
        say(f"Moved entries {made.first_position:,} to {made.position:,} of {cluster} to {made.file}")
        say("That file is now their only copy: back it up.")
