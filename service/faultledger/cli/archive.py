"""`faultledger archive`."""

from pathlib import Path
from typing import Annotated

import typer

from faultledger.cli.common import ClusterOption, JsonOption, print_json, say, show
from faultledger.cli.long_work import progress_bar, time_option
from faultledger.cli.sources import open_database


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
