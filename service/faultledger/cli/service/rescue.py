"""`resync` and `skip`. They go through the API, or with FAULTLEDGER_DATABASE_URL and no token, to the servers."""

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from faultledger.cli.common import ClusterOption, JsonOption, connect, print_json, say
from faultledger.errors import UserError
from faultledger.model.answers import Logged

if TYPE_CHECKING:
    from faultledger.settings import ServiceSettings


def _without_api() -> bool:
    return bool(os.environ.get("FAULTLEDGER_DATABASE_URL")) and not os.environ.get("FAULTLEDGER_TOKEN")


@contextmanager
def _servers() -> Iterator["ServiceSettings"]:
    import psycopg

    from faultledger.settings import load_settings
    from faultledger.store.connection.database import describe

    try:
        yield load_settings(need_redis=False)
    except psycopg.Error as error:
        raise UserError(f"Postgres: {describe(error)}") from None


def _accept_clock(as_json: bool) -> None:
    from faultledger.store.connection import database
    from faultledger.store.ledger import clock

    with _servers() as settings, database.connect(settings.database_url) as connection:
        leap = clock.accept_clock(connection)
    if as_json:
        print_json({"seconds": leap})
    elif leap:
        say(f"Log time moved {leap:,.0f} s forward, to the database's clock.")
    else:
        say("Log time is not behind the database's clock. Nothing changed.")


def resync(
    cluster: ClusterOption = "default",
    past: Annotated[
        int | None,
        typer.Option(min=0, help="The highest seq that any consumer has seen. Give it if Redis lost its data too."),
    ] = None,
    clock: Annotated[
        bool,
        typer.Option(
            "--clock",
            help="Instead, accept a forward jump of the database's clock, in every cluster. "
            "Timers in between fire. Needs FAULTLEDGER_DATABASE_URL.",
        ),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """After a restore of Postgres: publish again, past every seq issued before, and tell consumers to reload."""
    if clock:
        _accept_clock(as_json)
        return
    if _without_api():
        from faultledger.runtime import rescue

        with _servers() as settings:
            position = rescue.resync(settings.database_url, settings.redis_url, cluster, getpass.getuser(), past)
    else:
        with connect(cluster) as client:
            position = client.post("resync", Logged, {"past": past}).position
    if as_json:
        print_json({"position": position})
    else:
        say(f"Logged a resync at position {position}. Consumers will be told to reload the current state.")


def skip(
    position: Annotated[int, typer.Argument(min=1, help="The position that `faultledger status` names.")],
    reason: Annotated[str, typer.Option(help="Why, for the log.")] = "the fold fails on it",
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Void an entry that breaks the fold, for replays too."""
    if _without_api():
        from faultledger.runtime import rescue

        with _servers() as settings:
            logged = rescue.skip(settings.database_url, cluster, position, getpass.getuser(), reason)
    else:
        with connect(cluster) as client:
            logged = client.post("skip", Logged, {"position": position, "reason": reason}).position
    if as_json:
        print_json({"position": logged})
    else:
        say(f"Position {position} is void. The skip is logged at position {logged}.")
